#include "fwd/linux/xtables.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <linux/netfilter_ipv4/ip_tables.h>
#include <linux/netfilter_ipv6/ip6_tables.h>

/* The families' requests differ only in their level, and in the size of an entry's header. */
static const struct dialect {
	const char *names;
	int level;
	size_t entry_size;
} dialects[IP_FAMILIES] = {
	{"/proc/thread-self/net/ip_tables_names", IPPROTO_IP, sizeof(struct ipt_entry)},
	{"/proc/thread-self/net/ip6_tables_names", IPPROTO_IPV6, sizeof(struct ip6t_entry)},
};

/* A chain's last entry, its underflow, holds its policy. */
static bool is_harmless(const struct dialect *dialect, const struct ipt_getinfo *info,
                        const struct ipt_get_entries *entries, unsigned hook)
{
	size_t policy = info->underflow[hook] + dialect->entry_size;
	const struct xt_standard_target *target;

	if (!(info->valid_hooks >> hook & 1))
		return true;
	if (info->hook_entry[hook] != info->underflow[hook] ||
	    policy + sizeof(*target) > info->size)
		return false;
	target = (const void *)((const char *)entries->entrytable + policy);
	return target->verdict == -NF_ACCEPT - 1;
}

static bool table_sees_transit(const struct dialect *dialect, int fd, struct ipt_getinfo *info)
{
	socklen_t size = sizeof(*info);
	struct ipt_get_entries *entries;
	bool harmless;

	if (getsockopt(fd, dialect->level, IPT_SO_GET_INFO, info, &size) != 0)
		return true;
	size = sizeof(*entries) + info->size;
	entries = calloc(1, size);
	if (entries == NULL)
		return true;
	memcpy(entries->name, info->name, sizeof(entries->name));
	entries->size = info->size;
	harmless = getsockopt(fd, dialect->level, IPT_SO_GET_ENTRIES, entries, &size) == 0 &&
	           is_harmless(dialect, info, entries, NF_INET_PRE_ROUTING) &&
	           is_harmless(dialect, info, entries, NF_INET_FORWARD) &&
	           is_harmless(dialect, info, entries, NF_INET_POST_ROUTING);
	free(entries);
	return !harmless;
}

bool xtables_sees_transit(const struct netns *netns, enum ip_family family)
{
	const struct dialect *dialect = &dialects[family];
	int fd = netns_open_file(netns, dialect->names, O_RDONLY);
	char names[256] = "", *rest = names, *name;
	bool sees = false;

	if (fd < 0)
		return fd != -ENOENT;
	/* Asking for a table that is not listed would make it. */
	sees = read(fd, names, sizeof(names) - 1) < 0;
	close(fd);
	if (names[0] == '\0')
		return sees;
	fd = netns_socket(netns, ip_socket_family(family), SOCK_RAW, IPPROTO_RAW);
	if (fd < 0)
		return true;
	while (!sees && (name = strsep(&rest, "\n")) != NULL && name[0] != '\0') {
		struct ipt_getinfo info = {0};

		snprintf(info.name, sizeof(info.name), "%s", name);
		sees = table_sees_transit(dialect, fd, &info);
	}
	close(fd);
	return sees;
}
