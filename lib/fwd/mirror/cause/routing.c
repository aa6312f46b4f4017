/* What makes Linux route a packet by more than its main table: rules, IPsec and a sysctl. */
#include <errno.h>
#include <fcntl.h>
#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>
#include <linux/xfrm.h>
#include <unistd.h>

#include "fwd/mirror/cause/checks.h"

struct rule_count {
	unsigned stock, other;
};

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

int check_rules(struct namespace_causes *causes, struct finding *finding)
{
	for (int family = 0; family < IP_FAMILIES; family++) {
		struct fib_rule_hdr *request =
			netlink_begin(causes->route, RTM_GETRULE, NLM_F_DUMP, sizeof(*request));
		struct rule_count count = {0};
		int result;

		request->family = ip_socket_family(family);
		result = netlink_call(causes->route, count_rule, &count);
		/* A kernel that is built without rules refuses the request. */
		if (result != 0 && result != -EOPNOTSUPP && result != -EAFNOSUPPORT)
			return result;
		if (result == 0 && (count.other > 0 || count.stock < 2))
			cause_set(&finding->causes[family], "the namespace has its own ip rules");
	}
	return 0;
}

static void read_policy_counts(const struct nlmsghdr *message, void *finding)
{
	const struct nlattr *attributes[XFRMA_SPD_INFO + 1];
	const struct xfrmu_spdinfo *counts;

	netlink_attributes(message, sizeof(uint32_t), attributes, MNL_ARRAY_SIZE(attributes));
	counts = netlink_payload(attributes[XFRMA_SPD_INFO], sizeof(*counts));
	if (counts != NULL && counts->outcnt + counts->fwdcnt > 0)
		finding_set_both(finding, "the namespace has IPsec policies");
}

static void read_default_policy(const struct nlmsghdr *message, void *finding)
{
	const struct xfrm_userpolicy_default *policy = netlink_header(message, sizeof(*policy));

	if (policy != NULL &&
	    (policy->fwd == XFRM_USERPOLICY_BLOCK || policy->out == XFRM_USERPOLICY_BLOCK))
		finding_set_both(finding, "IPsec's default policy is to block");
}

int check_ipsec(struct namespace_causes *causes, struct finding *finding)
{
	struct netlink *netlink = causes->xfrm;
	int result;

	if (netlink->socket == NULL)
		return 0;
	netlink_begin(netlink, XFRM_MSG_GETDEFAULT, 0, sizeof(struct xfrm_userpolicy_default));
	result = check_ask(netlink, read_default_policy, finding);
	netlink_begin(netlink, XFRM_MSG_GETSPDINFO, 0, sizeof(uint32_t));
	return result ?: check_ask(netlink, read_policy_counts, finding);
}

/* With this one on, a path MTU that the router has learned for itself limits IPv4 transit too. */
int check_sysctls(struct namespace_causes *causes, struct finding *finding)
{
	int fd = netns_open_file(causes->netns, "/proc/sys/net/ipv4/ip_forward_use_pmtu", O_RDONLY);
	char value = '0';
	int result;

	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;
	result = read(fd, &value, 1) < 0 ? -errno : 0;
	close(fd);
	if (value != '0')
		cause_set(&finding->causes[IPV4], "ip_forward_use_pmtu is on");
	return result;
}
