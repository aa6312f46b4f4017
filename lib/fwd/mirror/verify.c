#include "fwd/mirror/verify.h"

#include <errno.h>
#include <linux/rtnetlink.h>

#include "fwd/mirror/answer.h"
#include "fwd/mirror/mirror_parts.h"
#include "fwd/mirror/neighbor/neighbor_message.h"
#include "fwd/mirror/route/route_message.h"

enum {
	PREFIXES_PER_STEP = 256,
	SUSPECTS_MAX = 4096,
	/* Linux may just be a change ahead, so a difference must be seen in this many steps. */
	STRIKES = 5,
};

enum stage {
	STAGE_OWN_PREFIXES,
	STAGE_LINUX_ROUTES,
	STAGE_LINUX_NEIGHBORS,
	STAGE_SUSPECTS,
};

struct verification {
	const struct mirror *mirror;
	struct verify_report report;
	int result; /* of the first question that Linux did not answer */

	enum stage stage;
	struct ip_prefix cursor;
	size_t suspect_count;
	struct suspect {
		struct ip_address address;
		unsigned strikes;
	} suspects[SUSPECTS_MAX];

	struct answer in_fwd, in_linux;
	struct answer_memory memory;
	struct netlink questions, dump;
};

static bool agrees(struct verification *run, const struct ip_address *address, bool afresh)
{
	const struct route_selection *selection = &run->mirror->routes.selection;
	int result;

	answer_of_fwd(selection->fib, address, &run->in_fwd);
	if (run->in_fwd.kind == ANSWER_UNKNOWN)
		return true;
	result = answer_of_linux(&run->questions, selection->interfaces,
	                         afresh ? NULL : &run->memory, address, &run->in_linux);
	if (run->result == 0)
		run->result = result;
	return answers_equal(&run->in_fwd, &run->in_linux) ||
	       (run->in_linux.may_mislead &&
	        answer_takes_nexthop_of_linux(&run->questions, selection->interfaces, address,
	                                      &run->in_fwd));
}

/* For the address that was last asked about. */
static void record(struct verification *run, const struct ip_address *address)
{
	struct difference *shown = &run->report.shown[run->report.differences];

	if (run->report.differences++ >= DIFFERENCES_SHOWN)
		return;
	shown->address = *address;
	answer_describe(&run->in_linux, shown->in_linux, sizeof(shown->in_linux));
	answer_describe(&run->in_fwd, shown->in_fwd, sizeof(shown->in_fwd));
}

static void compare_at(struct verification *run, const struct ip_address *address)
{
	struct ip_prefix host = ip_host_prefix(address);

	if (select_is_reserved(&host) || run->report.skipped[address->family] != NULL)
		return;
	/* Passes over a host with a path MTU, which is no part of the route that Linux names. */
	if (path_mtu_find(&run->mirror->routes.selection.path_mtus, address) != 0)
		return;
	run->report.addresses++;
	if (agrees(run, address, false) || agrees(run, address, true))
		run->report.left_to_linux += run->in_fwd.kind == ANSWER_UNKNOWN;
	else if (run->suspect_count < SUSPECTS_MAX)
		run->suspects[run->suspect_count++] = (struct suspect){*address, 1};
	else
		record(run, address);
}

static void try_suspects(struct verification *run)
{
	for (size_t at = run->suspect_count; at-- > 0;) {
		struct suspect *suspect = &run->suspects[at];
		bool is_cleared = agrees(run, &suspect->address, true);

		if (!is_cleared && ++suspect->strikes < STRIKES)
			continue;
		if (!is_cleared)
			record(run, &suspect->address);
		*suspect = run->suspects[--run->suspect_count];
	}
}

/* Returns false for a prefix that reaches the family's last address. */
static bool address_past(const struct ip_prefix *prefix, struct ip_address *past)
{
	unsigned carry = 1u << (-prefix->length % 8u);

	*past = prefix->address;
	for (int at = (prefix->length + 7) / 8 - 1; at >= 0; at--) {
		carry += past->bytes[at];
		past->bytes[at] = carry;
		carry >>= 8;
	}
	return carry == 0;
}

/* Its end is left for the prefix that comes `next`, if that begins there. */
static void compare_edges(struct verification *run, const struct ip_prefix *prefix,
                          const struct ip_prefix *next)
{
	struct ip_address past;

	compare_at(run, &prefix->address);
	if (address_past(prefix, &past) && memcmp(&past, &next->address, sizeof(past)) != 0)
		compare_at(run, &past);
}

static bool walk_own_prefixes(struct verification *run)
{
	const struct fib *fib = run->mirror->fib;

	for (unsigned count = 0; count < PREFIXES_PER_STEP; count++) {
		struct ip_prefix prefix = run->cursor;
		bool is_last = !table_next(&fib->tables[prefix.address.family], &run->cursor);

		if (is_last)
			run->cursor = (struct ip_prefix){.address.family = IPV6};
		compare_edges(run, &prefix, &run->cursor);
		if (is_last && prefix.address.family == IPV6)
			return true;
	}
	return false;
}

static void compare_dumped(const struct nlmsghdr *message, void *context)
{
	struct verification *run = context;
	struct route_message route;
	struct neighbor_entry neighbor;
	struct ip_prefix prefix;

	if (message->nlmsg_type == RTM_NEWROUTE && route_message_open(&route, message) &&
	    (route.table == RT_TABLE_MAIN || route.table == RT_TABLE_LOCAL))
		prefix = route.prefix;
	else if (message->nlmsg_type == RTM_NEWNEIGH && neighbor_read(message, &neighbor))
		prefix = ip_host_prefix(&neighbor.address);
	else
		return;
	if (fib_get(run->mirror->fib, &prefix) == NEXTHOP_NONE)
		compare_edges(run, &prefix, &prefix);
}

static int enter_next_stage(struct verification *run)
{
	if (++run->stage == STAGE_SUSPECTS)
		return 0;
	/* Both requests begin with the family, and none stands for all. */
	netlink_begin(&run->dump, run->stage == STAGE_LINUX_ROUTES ? RTM_GETROUTE : RTM_GETNEIGH,
	              NLM_F_DUMP, sizeof(struct rtmsg));
	return netlink_send(&run->dump);
}

int verify_step(struct verification *run, struct error *error)
{
	int result = 1;

	try_suspects(run);
	if (run->stage == STAGE_OWN_PREFIXES)
		result = !walk_own_prefixes(run);
	else if (run->stage != STAGE_SUSPECTS)
		result = netlink_read(&run->dump, compare_dumped, run);
	if (result == 0)
		result = enter_next_stage(run);
	if (result < 0 || run->result < 0) {
		result = result < 0 ? result : run->result;
		return error_set(error, -result, "Linux would not show its routes: %s\n  try again",
		                 strerror(-result));
	}
	return run->stage != STAGE_SUSPECTS || run->suspect_count > 0;
}

struct verification *verify_begin(const struct mirror *mirror, struct error *error)
{
	struct verification *run = calloc(1, sizeof(*run));
	int result =
		run == NULL ? -ENOMEM : netlink_open(&run->questions, mirror->netns, NETLINK_ROUTE);

	if (result == 0)
		result = netlink_open(&run->dump, mirror->netns, NETLINK_ROUTE);
	if (result != 0) {
		verify_end(run);
		error_format(error, "cannot ask Linux for its routes: %s", strerror(-result));
		return NULL;
	}
	run->mirror = mirror;
	/* Skips a family that has rules, which would have Linux answer from other tables. */
	for (int family = 0; family < IP_FAMILIES; family++)
		run->report.skipped[family] =
			mirror->routes.resync.families[family].is_untrusted
				? "memory for routes has run out"
			: namespace_cause_among(&mirror->causes.causes, family,
		                                1 << BYPASS_RULES) != NULL
				? "the namespace has its own ip rules"
				: NULL;
	return run;
}

const struct verify_report *verify_report(const struct verification *run)
{
	return &run->report;
}

void verify_end(struct verification *run)
{
	if (run == NULL)
		return;
	netlink_close(&run->questions);
	netlink_close(&run->dump);
	free(run);
}
