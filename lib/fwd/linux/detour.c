#include "fwd/linux/detour.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/fib_rules.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/rtnetlink.h>
#include <linux/xfrm.h>

#include "fwd/linux/xtables.h"

struct rule_count {
	unsigned stock, other;
};

static void note(struct detours *detours, enum detour_kind kind, bool ipv4, bool ipv6,
                 const char *cause)
{
	if (ipv4)
		detours->causes[IPV4][kind] = cause;
	if (ipv6)
		detours->causes[IPV6][kind] = cause;
}

/*
 * Returns whether the answer was whole. A kernel without the subsystem refuses the request; after
 * any other failure, transit has to be taken to need the detour.
 */
static bool ask(struct netlink *netlink, netlink_reader *reader, void *context,
                struct detours *detours, enum detour_kind kind)
{
	int result = netlink_call(netlink, reader, context);

	if (result != 0 && result != -EINVAL && result != -EOPNOTSUPP && result != -EAFNOSUPPORT)
		note(detours, kind, true, true,
		     "Linux would not list its rules, chains or policies");
	detours->interrupted |= netlink->interrupted;
	return result == 0;
}

static bool selects_everything(const struct nlmsghdr *message, const struct fib_rule_hdr *rule)
{
	const struct nlattr *attribute;

	mnl_attr_for_each(attribute, message, sizeof(*rule)) {
		uint16_t type = mnl_attr_get_type(attribute);
		bool is_unset =
			type == FRA_SUPPRESS_PREFIXLEN && netlink_u32(attribute, 0) == UINT32_MAX;

		if (type != FRA_TABLE && type != FRA_PRIORITY && type != FRA_PROTOCOL && !is_unset)
			return false;
	}
	return rule->dst_len == 0 && rule->src_len == 0 && rule->tos == 0 && rule->flags == 0;
}

/* Linux starts with rules that try the tables local, main and, for IPv4, default, in that order. */
static void count_rule(const struct nlmsghdr *message, void *context)
{
	static const uint8_t stock[] = {RT_TABLE_LOCAL, RT_TABLE_MAIN, RT_TABLE_DEFAULT};
	const struct fib_rule_hdr *rule = netlink_header(message, sizeof(*rule));
	struct rule_count *count = context;

	if (rule != NULL && count->stock < sizeof(stock) && rule->table == stock[count->stock] &&
	    rule->action == FR_ACT_TO_TBL && selects_everything(message, rule))
		count->stock++;
	else
		count->other++;
}

static void find_rules(struct netlink *netlink, enum ip_family family, struct detours *detours)
{
	struct fib_rule_hdr *request =
		netlink_begin(netlink, RTM_GETRULE, NLM_F_DUMP, sizeof(*request));
	struct rule_count count = {0};

	request->family = ip_socket_family(family);
	if (ask(netlink, count_rule, &count, detours, DETOUR_RULES) &&
	    (count.other > 0 || count.stock < 2))
		detours->causes[family][DETOUR_RULES] = "the namespace has its own ip rules";
}

static void read_chain(const struct nlmsghdr *message, void *detours)
{
	const struct nfgenmsg *header = netlink_header(message, sizeof(*header));
	const struct nlattr *chain[NFTA_CHAIN_USE + 1], *hook[NFTA_HOOK_HOOKNUM + 1];
	uint32_t point;
	uint8_t family;

	netlink_attributes(message, sizeof(*header), chain, MNL_ARRAY_SIZE(chain));
	if (header == NULL || chain[NFTA_CHAIN_HOOK] == NULL)
		return;
	/* iptables makes all of a table's chains, also those that it leaves empty. */
	if (netlink_u32(chain[NFTA_CHAIN_USE], 1) == 0 &&
	    ntohl(netlink_u32(chain[NFTA_CHAIN_POLICY], 0)) == NF_ACCEPT)
		return;
	netlink_nested(chain[NFTA_CHAIN_HOOK], hook, MNL_ARRAY_SIZE(hook));
	point = ntohl(netlink_u32(hook[NFTA_HOOK_HOOKNUM], 0));
	family = header->nfgen_family;
	if (family != NFPROTO_NETDEV && (point == NF_INET_LOCAL_IN || point == NF_INET_LOCAL_OUT))
		return;
	note(detours, DETOUR_FIREWALL,
	     family == NFPROTO_NETDEV || family == NFPROTO_INET || family == NFPROTO_IPV4,
	     family == NFPROTO_NETDEV || family == NFPROTO_INET || family == NFPROTO_IPV6,
	     "an nftables chain sees transit traffic");
}

static void find_chains(struct netlink *netlink, struct detours *detours)
{
	netlink_begin(netlink, NFNL_SUBSYS_NFTABLES << 8 | NFT_MSG_GETCHAIN, NLM_F_DUMP,
	              sizeof(struct nfgenmsg));
	ask(netlink, read_chain, detours, detours, DETOUR_FIREWALL);
}

static void read_policy_counts(const struct nlmsghdr *message, void *context)
{
	struct detours *detours = context;
	const struct nlattr *attributes[XFRMA_SPD_INFO + 1];
	const struct xfrmu_spdinfo *counts;

	netlink_attributes(message, sizeof(uint32_t), attributes, MNL_ARRAY_SIZE(attributes));
	counts = netlink_payload(attributes[XFRMA_SPD_INFO], sizeof(*counts));
	if (counts != NULL && counts->outcnt + counts->fwdcnt > 0)
		note(detours, DETOUR_IPSEC, true, true, "the namespace has IPsec policies");
}

static void read_default_policy(const struct nlmsghdr *message, void *detours)
{
	const struct xfrm_userpolicy_default *policy = netlink_header(message, sizeof(*policy));

	if (policy != NULL &&
	    (policy->fwd == XFRM_USERPOLICY_BLOCK || policy->out == XFRM_USERPOLICY_BLOCK))
		note(detours, DETOUR_IPSEC, true, true, "IPsec's default policy is to block");
}

static void find_policies(struct netlink *netlink, struct detours *detours)
{
	netlink_begin(netlink, XFRM_MSG_GETDEFAULT, 0, sizeof(struct xfrm_userpolicy_default));
	ask(netlink, read_default_policy, detours, detours, DETOUR_IPSEC);
	netlink_begin(netlink, XFRM_MSG_GETSPDINFO, 0, sizeof(uint32_t));
	ask(netlink, read_policy_counts, detours, detours, DETOUR_IPSEC);
}

struct detours detours_find(const struct detour_sources *sources)
{
	struct detours detours = {0};

	note(&detours, DETOUR_FIREWALL, xtables_sees_transit(sources->netns, IPV4),
	     xtables_sees_transit(sources->netns, IPV6),
	     "an iptables-legacy chain sees transit traffic, or could not be read");
	if (sources->netfilter->socket != NULL)
		find_chains(sources->netfilter, &detours);
	if (sources->xfrm->socket != NULL)
		find_policies(sources->xfrm, &detours);
	for (int family = 0; family < IP_FAMILIES; family++)
		find_rules(sources->route, family, &detours);
	return detours;
}

void detours_add(struct detours *detours, const struct detours *more)
{
	for (int family = 0; family < IP_FAMILIES; family++) {
		for (int kind = 0; kind < DETOUR_KINDS; kind++)
			detours->causes[family][kind] =
				detours->causes[family][kind] ?: more->causes[family][kind];
	}
}

const char *detours_cause(const struct detours *detours, enum ip_family family, unsigned kinds)
{
	for (int kind = 0; kind < DETOUR_KINDS; kind++) {
		if (kinds >> kind & 1 && detours->causes[family][kind] != NULL)
			return detours->causes[family][kind];
	}
	return NULL;
}
