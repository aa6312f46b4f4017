#include <errno.h>

#include "fwd/mirror/cause/checks.h"

#define KIND(name) (1u << BYPASS_##name)
#define UNREADABLE "%s could not be read: %s"

static const struct check {
	check_function *run;
	const char *subject;
	unsigned kind;  /* its bits in `bypass`, or 0 if nothing lets transit escape it */
	bool is_polled; /* it can stop packets, input too, and Linux announces no change to it */
} checks[NAMESPACE_CHECKS] = {
	[CHECK_RULES] = {check_rules, "the ip rules", KIND(RULES), false},
	[CHECK_IPSEC] = {check_ipsec, "the IPsec policies", KIND(IPSEC), false},
	[CHECK_NFTABLES] = {check_nftables, "the nftables ruleset", KIND(FIREWALL), false},
	[CHECK_XTABLES] = {check_xtables, "iptables-legacy's tables", KIND(FIREWALL), true},
	[CHECK_IPVS] = {check_ipvs, "IPVS's services", KIND(FIREWALL), true},
	[CHECK_NETFILTER_BPF] = {check_netfilter_bpf, "netfilter's BPF programs", KIND(FIREWALL),
                                 true},
	[CHECK_MODULES] = {check_modules, "netfilter's hooks", KIND(FIREWALL) | KIND(MODULES),
                           false},
	[CHECK_NAT_ENTRIES] = {check_nat_entries, "conntrack's entries", KIND(FIREWALL), false},
	[CHECK_SYSCTLS] = {check_sysctls, "the sysctls", 0, false},
};

int check_ask(struct netlink *netlink, netlink_reader *reader, void *context)
{
	int result = netlink_dump(netlink, reader, context);

	return result == -EINVAL || result == -EOPNOTSUPP || result == -EAFNOSUPPORT ? 0 : result;
}

void finding_set_both(struct finding *finding, const char *text)
{
	for (int family = 0; family < IP_FAMILIES; family++)
		cause_inherit(&finding->causes[family], text);
}

/* Returns whether the finding has changed. */
static bool run_check(struct namespace_causes *causes, enum namespace_check which)
{
	struct finding *last = &causes->findings[which], found = {0};
	int result = checks[which].run(causes, &found);

	for (int family = 0; result != 0 && family < IP_FAMILIES; family++) {
		/* After a race the last finding stands too. The change brings another try. */
		found.has_nat_chain[family] |= last->has_nat_chain[family];
		if (result == -EAGAIN) {
			cause_inherit(&found.causes[family], cause_text(&last->causes[family]));
			cause_inherit(&found.input[family], cause_text(&last->input[family]));
			continue;
		}
		cause_set(&found.causes[family], UNREADABLE, checks[which].subject,
		          strerror(-result));
		if (checks[which].is_polled || which == CHECK_MODULES || which == CHECK_IPSEC)
			cause_set(&found.input[family], UNREADABLE, checks[which].subject,
			          strerror(-result));
	}
	if (memcmp(last, &found, sizeof(found)) == 0)
		return false;
	*last = found;
	return true;
}

bool namespace_causes_refresh(struct namespace_causes *causes)
{
	bool changed = false;

	for (int which = 0; which < NAMESPACE_CHECKS; which++)
		changed |= run_check(causes, which);
	causes->has_run = true;
	return changed;
}

bool namespace_causes_poll(struct namespace_causes *causes)
{
	bool changed = false;

	for (int which = 0; which < NAMESPACE_CHECKS; which++)
		changed |= checks[which].is_polled && run_check(causes, which);
	return changed;
}

static const char *first_cause(const struct namespace_causes *causes, enum ip_family family,
                               unsigned kinds, bool is_among)
{
	for (int which = 0; which < NAMESPACE_CHECKS; which++) {
		const char *text = cause_text(&causes->findings[which].causes[family]);

		if (text != NULL && ((checks[which].kind & kinds) != 0) == is_among)
			return text;
	}
	return NULL;
}

const char *namespace_cause(const struct namespace_causes *causes, enum ip_family family,
                            unsigned bypass)
{
	return first_cause(causes, family, bypass, false);
}

const char *namespace_cause_among(const struct namespace_causes *causes, enum ip_family family,
                                  unsigned kinds)
{
	return first_cause(causes, family, kinds, true);
}

const char *namespace_input_cause(const struct namespace_causes *causes, enum ip_family family,
                                  unsigned bypass)
{
	for (int which = 0; which < NAMESPACE_CHECKS; which++) {
		const char *text = cause_text(&causes->findings[which].input[family]);

		if (text != NULL && !(checks[which].kind & bypass))
			return text;
	}
	return NULL;
}
