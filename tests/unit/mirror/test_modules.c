/* Hooks of out-of-tree modules. No kernel that the tests run on lists them, so this file does. */
#include <arpa/inet.h>
#include <criterion/criterion.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_hook.h>

#include "fwd/mirror/cause/checks.h"

/* The made-up kernel has one hook. Of its modules, only `foreign` is from outside the tree. */
static struct made_up_hook {
	const char *module;
	uint8_t protocol;
	uint32_t number;
	const char *interface;
} hook;
static const char *tainted = "12288\n";
static int refusal;
static unsigned requests;

int fake_open_file(const struct netns *netns, const char *path,
                   int flags) __asm__("__wrap_netns_open_file");
int fake_dump(struct netlink *netlink, netlink_reader *reader,
              void *context) __asm__("__wrap_netlink_dump");

int fake_open_file(const struct netns *netns __rte_unused, const char *path, int flags __rte_unused)
{
	const char *text = strcmp(path, "/proc/sys/kernel/tainted") == 0      ? tainted
	                   : strcmp(path, "/sys/module/foreign/taint") == 0   ? "OE\n"
	                   : strcmp(path, "/sys/module/nf_tables/taint") == 0 ? "E\n"
	                                                                      : NULL;
	int ends[2];

	if (text == NULL)
		return -ENOENT;
	RTE_VERIFY(pipe(ends) == 0 && dprintf(ends[1], "%s", text) > 0);
	close(ends[1]);
	return ends[0];
}

int fake_dump(struct netlink *netlink, netlink_reader *reader, void *context)
{
	const struct nfgenmsg *header = mnl_nlmsg_get_payload(netlink_message(netlink));
	struct nlmsghdr *answer = mnl_nlmsg_put_header(netlink->reply);
	const struct nlattr *asked[NFNLA_HOOK_DEV + 1];

	requests++;
	netlink_attributes(netlink_message(netlink), sizeof(*header), asked, RTE_DIM(asked));
	if (refusal != 0 || header->nfgen_family != hook.protocol ||
	    ntohl(netlink_u32(asked[NFNLA_HOOK_HOOKNUM], UINT32_MAX)) != hook.number ||
	    strcmp(netlink_text(asked[NFNLA_HOOK_DEV]), hook.interface ?: "") != 0)
		return refusal;
	mnl_nlmsg_put_extra_header(answer, sizeof(*header));
	if (hook.module != NULL)
		mnl_attr_put_strz(answer, NFNLA_HOOK_MODULE_NAME, hook.module);
	reader(answer, context);
	return 0;
}

static struct fib fib;
static struct finding finding;
static struct netlink netfilter = {.socket = (void *)&netfilter};
static struct namespace_causes causes = {.fib = &fib, .netfilter = &netfilter};

/* A bit for each family that the hook slows, or -errno. */
static int slowed_by(struct made_up_hook one)
{
	static const struct iface port = {.name = "em0"}, vlan = {.name = "em0.10"};

	fib.ifaces.ifaces[0] = &port;
	fib.ifaces.ifaces[10] = &vlan;
	hook = one;
	finding = (struct finding){0};
	return check_modules(&causes, &finding)
	               ?: (strstr(finding.causes[IPV4].text, "module foreign") != NULL) << IPV4 |
	                          (strstr(finding.causes[IPV6].text, "module foreign") != NULL)
	                                  << IPV6;
}

#define SLOWED_BY(...) slowed_by((struct made_up_hook){__VA_ARGS__})

Test(modules, a_hook_on_transit_slows_its_family)
{
	cr_assert_eq(SLOWED_BY("foreign", NFPROTO_IPV4, NF_INET_PRE_ROUTING), 1 << IPV4);
	cr_assert_eq(SLOWED_BY("foreign", NFPROTO_IPV4, NF_INET_FORWARD), 1 << IPV4);
	cr_assert_eq(SLOWED_BY("foreign", NFPROTO_IPV6, NF_INET_POST_ROUTING), 1 << IPV6);
	cr_assert_eq(SLOWED_BY("foreign", NFPROTO_NETDEV, NF_NETDEV_INGRESS, "em0"), 3);
	cr_assert_eq(SLOWED_BY("foreign", NFPROTO_NETDEV, NF_NETDEV_EGRESS, "em0.10"), 3);
}

Test(modules, a_hook_on_input_stops_services_and_slows_no_transit)
{
	cr_assert_eq(SLOWED_BY("foreign", NFPROTO_IPV6, NF_INET_LOCAL_IN), 0);
	cr_assert(cause_text(&finding.input[IPV6]) && !cause_text(&finding.input[IPV4]));
	SLOWED_BY("foreign", NFPROTO_NETDEV, NF_NETDEV_INGRESS, "em0");
	cr_assert(cause_text(&finding.input[IPV6]) && cause_text(&finding.input[IPV4]));
	SLOWED_BY("foreign", NFPROTO_IPV4, NF_INET_FORWARD);
	cr_assert_null(cause_text(&finding.input[IPV4]));
}

Test(modules, other_hooks_are_no_cause)
{
	cr_assert_eq(SLOWED_BY("foreign", NFPROTO_IPV4, NF_INET_LOCAL_OUT), 0);
	cr_assert_eq(SLOWED_BY("foreign", NFPROTO_NETDEV, NF_NETDEV_INGRESS, "eth0"), 0);
	cr_assert_eq(SLOWED_BY("nf_tables", NFPROTO_IPV4, NF_INET_FORWARD), 0);
	cr_assert_eq(SLOWED_BY(NULL, NFPROTO_IPV4, NF_INET_FORWARD), 0);
}

Test(modules, what_cannot_be_read_is_an_error)
{
	cr_assert_eq(SLOWED_BY("hidden", NFPROTO_IPV4, NF_INET_FORWARD), -ENOENT);
	refusal = -ENOMEM;
	cr_assert_eq(SLOWED_BY(NULL), -ENOMEM);
}

Test(modules, an_untainted_kernel_is_never_asked)
{
	tainted = "512\n";
	cr_assert_eq(SLOWED_BY(NULL), 0);
	cr_assert_eq(requests, 0);
}

Test(modules, a_kernel_that_lists_no_hooks_is_asked_once)
{
	refusal = -EINVAL;
	cr_assert_eq(SLOWED_BY(NULL), 0);
	cr_assert_eq(SLOWED_BY(NULL), 0);
	cr_assert_eq(requests, 1);
}
