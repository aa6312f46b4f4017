/*
 * Connections that are still being translated after their NAT rules have gone. Conntrack keeps the
 * translation in each entry, and applies it for as long as the family has any NAT chain at all.
 *
 * The fast path does the same while it tracks transit and nftables has that chain. This is for the
 * rest: all NAT chains are empty, or what translates is an iptables-legacy table or a flowtable.
 * A flowtable applies its own copy. While fwd tracks connections, it knows each one's translation.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_conntrack.h>

#include "fwd/mirror/cause/checks.h"
#include "fwd/policy/route_rules.h"

struct nat_search {
	const struct fib *fib;
	enum ip_family family;
	bool found;
};

/* Whether the source, or else the destination, of an entry's tuple is the router itself. */
static bool is_own(const struct nat_search *search, const struct nlattr *tuple, bool source)
{
	const struct nlattr *parts[CTA_TUPLE_IP + 1], *ip[CTA_IP_V6_DST + 1];
	unsigned type = (search->family == IPV4 ? CTA_IP_V4_SRC : CTA_IP_V6_SRC) + !source;
	const struct route_rules *rules;
	struct ip_address address;
	const void *bytes;
	uint16_t nexthop;

	netlink_nested(tuple, parts, MNL_ARRAY_SIZE(parts));
	netlink_nested(parts[CTA_TUPLE_IP], ip, MNL_ARRAY_SIZE(ip));
	bytes = netlink_payload(ip[type], ip_bits(search->family) / 8);
	if (bytes == NULL)
		return false;
	address = ip_address_of(search->family, bytes);
	nexthop = table_lookup(&search->fib->tables[search->family], address.bytes);
	rules = fib_rules(search->fib, search->family);
	/* Loopback addresses are among the martians. Any other may be a host's in some VRF. */
	return nexthop == NEXTHOP_MARTIAN ||
	       (nexthop == NEXTHOP_LOCAL && (rules == NULL || !rules->has_vrfs));
}

/* What the router starts itself, or takes without a change of destination, is never transit. */
static void read_entry(const struct nlmsghdr *message, void *context)
{
	const struct nlattr *entry[CTA_STATUS + 1];
	struct nat_search *search = context;

	netlink_attributes(message, sizeof(struct nfgenmsg), entry, MNL_ARRAY_SIZE(entry));
	search->found |= ntohl(netlink_u32(entry[CTA_STATUS], 0)) & IPS_NAT_MASK &&
	                 !is_own(search, entry[CTA_TUPLE_ORIG], true) &&
	                 !(is_own(search, entry[CTA_TUPLE_ORIG], false) &&
	                   is_own(search, entry[CTA_TUPLE_REPLY], true));
}

/* Stops at the first entry that counts. The socket is its own, as closing one ends its dump. */
static int search_by_status(const struct netns *netns, uint32_t status, struct nat_search *search)
{
	struct netlink netlink;
	struct nfgenmsg *request;
	int result = netlink_open(&netlink, netns, NETLINK_NETFILTER);

	if (result != 0)
		return result;
	request = netlink_begin(&netlink, NFNL_SUBSYS_CTNETLINK << 8 | IPCTNL_MSG_CT_GET,
	                        NLM_F_DUMP, sizeof(*request));
	request->nfgen_family = ip_socket_family(search->family);
	mnl_attr_put_u32(netlink_message(&netlink), CTA_STATUS, htonl(status));
	mnl_attr_put_u32(netlink_message(&netlink), CTA_STATUS_MASK, htonl(status));
	result = netlink_send(&netlink) ?: 1;
	while (result > 0 && !search->found)
		result = netlink_read(&netlink, read_entry, search);
	netlink_close(&netlink);
	return result < 0 ? result : 0;
}

int check_nat_entries(struct namespace_causes *causes, struct finding *finding)
{
	const struct finding *nft = &causes->findings[CHECK_NFTABLES],
			     *legacy = &causes->findings[CHECK_XTABLES];

	for (int family = 0; family < IP_FAMILIES; family++) {
		struct nat_search search = {causes->fib, family, false};
		const struct conntrack_needs needs = causes->ruleset.needs[family];
		bool has_firewall = cause_text(&nft->causes[family]) != NULL ||
		                    cause_text(&legacy->causes[family]) != NULL;
		int result;

		if (has_firewall || (needs.tracks && needs.translates) ||
		    !(nft->has_nat_chain[family] || legacy->has_nat_chain[family]))
			continue;
		result = search_by_status(causes->netns, IPS_SRC_NAT, &search)
		                 ?: search_by_status(causes->netns, IPS_DST_NAT, &search);
		if (result != 0)
			return result;
		if (search.found)
			cause_set(&finding->causes[family],
			          "conntrack still has entries that NAT translates");
	}
	return 0;
}
