/* The tables of iptables-legacy, of which netlink tells nothing. */
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <linux/netfilter_ipv4/ip_tables.h>
#include <linux/netfilter_ipv6/ip6_tables.h>

#include "fwd/mirror/cause/checks.h"

enum {
	/* A policy can be read only with its whole table, and that is done many times a second. */
	TABLE_BYTES_MAX = 2 << 20,
};

/* The families' requests differ only in their level, and in the size of an entry's header. */
static const struct dialect {
	const char *names;
	int level;
	size_t entry_size;
} dialects[IP_FAMILIES] = {
	{"/proc/thread-self/net/ip_tables_names", IPPROTO_IP, sizeof(struct ipt_entry)},
	{"/proc/thread-self/net/ip6_tables_names", IPPROTO_IPV6, sizeof(struct ip6t_entry)},
};

static const struct legacy_chain {
	unsigned hook;
	const char *name;
	bool sees_transit, sees_input;
} legacy_chains[] = {
	{NF_INET_PRE_ROUTING, "PREROUTING", true, true},
	{NF_INET_LOCAL_IN, "INPUT", false, true},
	{NF_INET_FORWARD, "FORWARD", true, false},
	{NF_INET_POST_ROUTING, "POSTROUTING", true, false},
};

struct legacy_causes {
	struct cause *transit, *input;
};

#define SEES \
	"an iptables-legacy chain sees %s: %s in table %s; " \
	"to switch, load the rules with iptables-nft-restore and flush these"

/* A chain's last entry, its underflow, holds its policy. */
static bool accepts(const struct dialect *dialect, const struct ipt_getinfo *info,
                    const struct ipt_get_entries *entries, unsigned hook)
{
	size_t policy = info->underflow[hook] + dialect->entry_size;
	const struct xt_standard_target *target =
		(const void *)((const char *)entries->entrytable + policy);

	return policy + sizeof(*target) <= info->size && target->verdict == -NF_ACCEPT - 1;
}

/* Looks for a chain that has rules; and, given the `entries`, for one that does not accept. */
static void check_chains(const struct dialect *dialect, const struct ipt_getinfo *info,
                         const struct ipt_get_entries *entries, struct legacy_causes causes)
{
	for (size_t i = 0; i < RTE_DIM(legacy_chains); i++) {
		const struct legacy_chain *chain = &legacy_chains[i];
		unsigned hook = chain->hook;

		if (!(info->valid_hooks >> hook & 1) ||
		    (info->hook_entry[hook] == info->underflow[hook] &&
		     (entries == NULL || accepts(dialect, info, entries, hook))))
			continue;
		if (chain->sees_transit)
			cause_set(causes.transit, SEES, "transit traffic", chain->name, info->name);
		if (chain->sees_input)
			cause_set(causes.input, SEES, "input", chain->name, info->name);
	}
}

/* Linux answers EAGAIN if the table has changed its size between the two requests. */
static int check_table(const struct dialect *dialect, int fd, const char *name,
                       struct legacy_causes causes)
{
	struct ipt_getinfo info = {0};
	socklen_t size = sizeof(info);
	struct ipt_get_entries *entries;
	int result = 0;

	snprintf(info.name, sizeof(info.name), "%s", name);
	if (getsockopt(fd, dialect->level, IPT_SO_GET_INFO, &info, &size) != 0)
		return -errno;
	check_chains(dialect, &info, NULL, causes);
	if (info.size > TABLE_BYTES_MAX) {
		cause_set(causes.transit, "iptables-legacy's table %s is too large to watch", name);
		cause_set(causes.input, "iptables-legacy's table %s is too large to watch", name);
	}
	if (cause_text(causes.transit) != NULL && cause_text(causes.input) != NULL)
		return 0;
	size = sizeof(*entries) + info.size;
	entries = calloc(1, size);
	if (entries == NULL)
		return -ENOMEM;
	memcpy(entries->name, info.name, sizeof(entries->name));
	entries->size = info.size;
	if (getsockopt(fd, dialect->level, IPT_SO_GET_ENTRIES, entries, &size) == 0)
		check_chains(dialect, &info, entries, causes);
	else
		result = -errno;
	free(entries);
	return result;
}

/* Only the tables that are listed are asked for, as asking for another would make it. */
static int check_family(const struct netns *netns, enum ip_family family, struct finding *finding)
{
	const struct dialect *dialect = &dialects[family];
	int fd = netns_open_file(netns, dialect->names, O_RDONLY), result;
	char names[256] = "", *rest = names, *name;

	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;
	result = read(fd, names, sizeof(names) - 1) < 0 ? -errno : 0;
	close(fd);
	if (names[0] == '\0')
		return result;
	fd = netns_socket(netns, ip_socket_family(family), SOCK_RAW, IPPROTO_RAW);
	if (fd < 0)
		return fd;
	while (result == 0 && (name = strsep(&rest, "\n")) != NULL && name[0] != '\0') {
		finding->has_nat_chain[family] |= strcmp(name, "nat") == 0;
		result = check_table(
			dialect, fd, name,
			(struct legacy_causes){&finding->causes[family], &finding->input[family]});
	}
	close(fd);
	return result;
}

int check_xtables(struct namespace_causes *causes, struct finding *finding)
{
	return check_family(causes->netns, IPV4, finding)
	               ?: check_family(causes->netns, IPV6, finding);
}
