/* What makes Linux route a packet otherwise than the fast path would: rules, IPsec and a sysctl. */
#include <errno.h>
#include <fcntl.h>
#include <linux/xfrm.h>
#include <unistd.h>

#include "fwd/mirror/cause/checks.h"

/* The fast path follows ip rules. The operator's own are a finding only so that a bypass is shown.
 */
int check_rules(struct namespace_causes *causes, struct finding *finding)
{
	for (int family = 0; family < IP_FAMILIES; family++) {
		const struct rule_findings *rules = &causes->rules[family];

		if (rules->error == E2BIG)
			cause_set(&finding->causes[family], "there are more than 16,384 ip rules");
		else if (rules->error != 0)
			cause_set(&finding->causes[family],
			          "the ip rules could not be followed: %s", strerror(rules->error));
		if (rules->are_bypassed)
			cause_set(&finding->causes[family], "the namespace has its own ip rules");
	}
	return 0;
}

/* A service can check no policy, and Linux matches its replies without their protocol and ports. */
static void stop_services(struct finding *finding, const char *text)
{
	for (int family = 0; family < IP_FAMILIES; family++)
		cause_inherit(&finding->input[family], text);
}

static void read_policy_counts(const struct nlmsghdr *message, void *finding)
{
	const struct nlattr *attributes[XFRMA_SPD_INFO + 1];
	const struct xfrmu_spdinfo *counts;

	netlink_attributes(message, sizeof(uint32_t), attributes, MNL_ARRAY_SIZE(attributes));
	counts = netlink_payload(attributes[XFRMA_SPD_INFO], sizeof(*counts));
	if (counts != NULL && counts->outcnt + counts->fwdcnt > 0)
		finding_set_both(finding, "the namespace has IPsec policies");
	if (counts != NULL && counts->incnt + counts->outcnt > 0)
		stop_services(finding, "the namespace has IPsec policies for input or output");
}

static void read_default_policy(const struct nlmsghdr *message, void *finding)
{
	const struct xfrm_userpolicy_default *policy = netlink_header(message, sizeof(*policy));

	if (policy != NULL &&
	    (policy->fwd == XFRM_USERPOLICY_BLOCK || policy->out == XFRM_USERPOLICY_BLOCK))
		finding_set_both(finding, "IPsec's default policy is to block");
	if (policy != NULL && policy->in == XFRM_USERPOLICY_BLOCK)
		stop_services(finding, "IPsec's default policy is to block input");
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
