#include "fwd/linux/detour.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/fib_rules.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/rtnetlink.h>
#include <linux/xfrm.h>
#include <unistd.h>

struct rule_count {
	unsigned stock, other;
};

static void note(struct detours *detours, bool ipv4, bool ipv6, const char *cause)
{
	if (ipv4)
		detours->causes[IPV4] = cause;
	if (ipv6)
		detours->causes[IPV6] = cause;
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
	/* A kernel without policy routing refuses the request. */
	if (netlink_call(netlink, count_rule, &count) != 0 ||
	    (count.other == 0 && count.stock >= 2))
		return;
	detours->causes[family] = "the namespace has its own ip rules";
	detours->reroutes[family] = true;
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
	netlink_attributes_in(mnl_attr_get_payload(chain[NFTA_CHAIN_HOOK]),
	                      mnl_attr_get_payload_len(chain[NFTA_CHAIN_HOOK]), hook,
	                      MNL_ARRAY_SIZE(hook));
	point = ntohl(netlink_u32(hook[NFTA_HOOK_HOOKNUM], 0));
	family = header->nfgen_family;
	if (family != NFPROTO_NETDEV && (point == NF_INET_LOCAL_IN || point == NF_INET_LOCAL_OUT))
		return;
	note(detours, family == NFPROTO_NETDEV || family == NFPROTO_INET || family == NFPROTO_IPV4,
	     family == NFPROTO_NETDEV || family == NFPROTO_INET || family == NFPROTO_IPV6,
	     "an nftables chain sees transit traffic");
}

static void find_chains(struct netlink *netlink, struct detours *detours)
{
	netlink_begin(netlink, NFNL_SUBSYS_NFTABLES << 8 | NFT_MSG_GETCHAIN, NLM_F_DUMP,
	              sizeof(struct nfgenmsg));
	netlink_call(netlink, read_chain, detours);
}

static bool lists_anything(const struct netns *netns, const char *path)
{
	int fd = netns_open_file(netns, path, O_RDONLY);
	char first;
	bool found = fd >= 0 && read(fd, &first, 1) == 1;

	if (fd >= 0)
		close(fd);
	return found;
}

static void read_policy_counts(const struct nlmsghdr *message, void *context)
{
	struct detours *detours = context;
	const struct nlattr *attributes[XFRMA_SPD_INFO + 1];
	const struct xfrmu_spdinfo *counts;

	netlink_attributes(message, sizeof(uint32_t), attributes, MNL_ARRAY_SIZE(attributes));
	counts = netlink_payload(attributes[XFRMA_SPD_INFO], sizeof(*counts));
	if (counts == NULL || counts->outcnt + counts->fwdcnt == 0)
		return;
	note(detours, true, true, "the namespace has IPsec policies");
	detours->reroutes[IPV4] = detours->reroutes[IPV6] = true;
}

struct detours detours_find(const struct detour_sources *sources)
{
	struct detours detours = {0};

	note(&detours, lists_anything(sources->netns, "/proc/thread-self/net/ip_tables_names"),
	     lists_anything(sources->netns, "/proc/thread-self/net/ip6_tables_names"),
	     "iptables-legacy is in use");
	if (sources->netfilter->socket != NULL)
		find_chains(sources->netfilter, &detours);
	if (sources->xfrm->socket != NULL) {
		netlink_begin(sources->xfrm, XFRM_MSG_GETSPDINFO, 0, sizeof(uint32_t));
		netlink_call(sources->xfrm, read_policy_counts, &detours);
	}
	for (int family = 0; family < IP_FAMILIES; family++)
		find_rules(sources->route, family, &detours);
	return detours;
}
