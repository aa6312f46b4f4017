/*
 * nftables, which includes iptables-nft, is a cause only while ../nft/ cannot follow it. With
 * `bypass = firewall` that part is off, and this looks for what the fast path then ignores.
 */
#include <arpa/inet.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>

#include "fwd/mirror/cause/checks.h"

static bool sees_family(uint8_t table_family, enum ip_family family)
{
	return table_family == NFPROTO_NETDEV || table_family == NFPROTO_INET ||
	       table_family == (family == IPV4 ? NFPROTO_IPV4 : NFPROTO_IPV6);
}

static bool chain_sees_transit(uint8_t table_family, const struct nlattr *const *chain)
{
	const struct nlattr *hook[NFTA_HOOK_HOOKNUM + 1];
	uint32_t point;

	/* iptables makes all of a table's chains, also those that it leaves empty. */
	if (netlink_u32(chain[NFTA_CHAIN_USE], 1) == 0 &&
	    ntohl(netlink_u32(chain[NFTA_CHAIN_POLICY], 0)) == NF_ACCEPT)
		return false;
	netlink_nested(chain[NFTA_CHAIN_HOOK], hook, MNL_ARRAY_SIZE(hook));
	point = ntohl(netlink_u32(hook[NFTA_HOOK_HOOKNUM], 0));
	return table_family == NFPROTO_NETDEV ||
	       (point != NF_INET_LOCAL_IN && point != NF_INET_LOCAL_OUT);
}

static void read_chain(const struct nlmsghdr *message, void *context)
{
	const struct nfgenmsg *header = netlink_header(message, sizeof(*header));
	const struct nlattr *chain[NFTA_CHAIN_TYPE + 1];
	struct finding *finding = context;

	netlink_attributes(message, sizeof(*header), chain, MNL_ARRAY_SIZE(chain));
	if (header == NULL || chain[NFTA_CHAIN_HOOK] == NULL)
		return;
	for (int family = 0; family < IP_FAMILIES; family++) {
		if (!sees_family(header->nfgen_family, family))
			continue;
		finding->has_nat_chain[family] |= netlink_says(chain[NFTA_CHAIN_TYPE], "nat");
		if (chain_sees_transit(header->nfgen_family, chain))
			cause_set(&finding->causes[family],
			          "an nftables chain sees transit traffic: %s in table %s",
			          netlink_text(chain[NFTA_CHAIN_NAME]),
			          netlink_text(chain[NFTA_CHAIN_TABLE]));
	}
}

/* A flowtable goes on forwarding and translating its flows after the rule that added them. */
static void read_flowtable(const struct nlmsghdr *message, void *context)
{
	const struct nfgenmsg *header = netlink_header(message, sizeof(*header));
	const struct nlattr *flowtable[NFTA_FLOWTABLE_NAME + 1];
	struct finding *finding = context;

	netlink_attributes(message, sizeof(*header), flowtable, MNL_ARRAY_SIZE(flowtable));
	for (int family = 0; header != NULL && family < IP_FAMILIES; family++) {
		if (sees_family(header->nfgen_family, family))
			cause_set(&finding->causes[family],
			          "an nftables flowtable sees transit traffic: %s in table %s",
			          netlink_text(flowtable[NFTA_FLOWTABLE_NAME]),
			          netlink_text(flowtable[NFTA_FLOWTABLE_TABLE]));
	}
}

static int dump(struct netlink *netlink, uint8_t type, netlink_reader *reader,
                struct finding *finding)
{
	netlink_begin(netlink, NFNL_SUBSYS_NFTABLES << 8 | type, NLM_F_DUMP,
	              sizeof(struct nfgenmsg));
	return check_ask(netlink, reader, finding);
}

int check_nftables(struct namespace_causes *causes, struct finding *finding)
{
	for (int family = 0; family < IP_FAMILIES; family++) {
		finding->causes[family] = finding->input[family] = causes->ruleset.failure;
		finding->has_nat_chain[family] = causes->ruleset.may_translate[family];
	}
	if (!causes->bypasses_firewall || causes->netfilter->socket == NULL)
		return 0;
	return dump(causes->netfilter, NFT_MSG_GETCHAIN, read_chain, finding)
	               ?: dump(causes->netfilter, NFT_MSG_GETFLOWTABLE, read_flowtable, finding);
}
