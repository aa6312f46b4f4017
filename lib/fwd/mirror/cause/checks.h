/*
 * The checks of namespace.h. Each fills in a zeroed finding, and returns 0, -EAGAIN if its dump
 * raced a change and may have gaps, or another -errno if it could not read its subject.
 */
#pragma once

#include "fwd/mirror/cause/namespace.h"

typedef int check_function(struct namespace_causes *causes, struct finding *finding);

check_function check_rules, check_ipsec, check_nftables, check_xtables, check_ipvs,
	check_netfilter_bpf, check_modules, check_nat_entries, check_sysctls;

/* As netlink_call(), with a check's results. A kernel without the subsystem has nothing to show. */
int check_ask(struct netlink *netlink, netlink_reader *reader, void *context);

/* Gives both families the same cause. */
void finding_set_both(struct finding *finding, const char *text);
