#include "fwd/mirror/verify.h"

#include <errno.h>
#include <linux/rtnetlink.h>

#include "fwd/mirror/mirror_parts.h"
#include "fwd/mirror/neighbor/neighbor_message.h"
#include "fwd/mirror/route/route_message.h"
#include "fwd/mirror/viewpoint.h"

enum {
	PREFIXES_PER_STEP = 256,
	PREFIXES_SAMPLED = 32, /* by a viewpoint that does not take all */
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
	struct viewpoints viewpoints;
	size_t viewpoint,
		walked; /* the index of the present one, and how many prefixes it has had */
	struct ip_prefix cursor;
	size_t suspect_count;
	struct suspect {
		struct question question;
		unsigned strikes;
	} suspects[SUSPECTS_MAX];

	struct answer in_fwd, in_linux;
	struct answer_memory memory;
	struct netlink questions, dump;
};

static bool agrees(struct verification *run, const struct question *question, bool afresh)
{
	const struct route_selection *selection = &run->mirror->routes.selection;
	int result;

	answer_of_fwd(selection->fib, question, &run->in_fwd);
	if (run->in_fwd.kind == ANSWER_UNKNOWN)
		return true;
	result = answer_of_linux(&run->questions, selection->interfaces,
	                         afresh ? NULL : &run->memory, question, &run->in_linux);
	if (run->result == 0)
		run->result = result;
	if (answers_equal(&run->in_fwd, &run->in_linux) ||
	    (run->in_linux.may_mislead &&
	     answer_takes_nexthop_of_linux(&run->questions, selection->interfaces, question,
	                                   &run->in_fwd)))
		return true;
	return run->in_linux.kind == ANSWER_REFUSED;
}

/* For the question that was last asked. */
static void record(struct verification *run, const struct question *question)
{
	struct difference *shown = &run->report.shown[run->report.differences];

	if (run->report.differences++ >= DIFFERENCES_SHOWN)
		return;
	shown->address = route_key_address(&question->key, ROUTE_DESTINATION);
	if (fib_rules(run->mirror->fib, question->key.family) != NULL)
		question_describe(question, &run->mirror->links.interfaces, shown->packet,
		                  sizeof(shown->packet));
	answer_describe(&run->in_linux, shown->in_linux, sizeof(shown->in_linux));
	answer_describe(&run->in_fwd, shown->in_fwd, sizeof(shown->in_fwd));
}

static void compare_at(struct verification *run, const struct viewpoint *viewpoint,
                       const struct ip_address *address)
{
	struct ip_prefix host = ip_host_prefix(address);
	struct question question = viewpoint->question;

	/* Passes over a host with a path MTU, which is no part of the route that Linux names. */
	if (select_is_reserved(&host) ||
	    path_mtu_find(&run->mirror->routes.selection.path_mtus, address) != 0)
		return;
	route_key_set_address(&question.key, ROUTE_DESTINATION, address->bytes);
	if (!agrees(run, &question, false) && !agrees(run, &question, true)) {
		if (run->suspect_count < SUSPECTS_MAX)
			run->suspects[run->suspect_count++] = (struct suspect){question, 1};
		else
			record(run, &question);
	} else if (run->in_fwd.kind == ANSWER_UNKNOWN) {
		run->report.left_to_linux++;
	} else if (run->in_linux.kind == ANSWER_REFUSED) {
		return;
	}
	run->report.addresses++;
}

static void try_suspects(struct verification *run)
{
	for (size_t at = run->suspect_count; at-- > 0;) {
		struct suspect *suspect = &run->suspects[at];
		bool is_cleared = agrees(run, &suspect->question, true);

		if (!is_cleared && ++suspect->strikes < STRIKES)
			continue;
		if (!is_cleared)
			record(run, &suspect->question);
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
static void compare_edges(struct verification *run, const struct viewpoint *viewpoint,
                          const struct ip_prefix *prefix, const struct ip_prefix *next)
{
	struct ip_address past;

	compare_at(run, viewpoint, &prefix->address);
	if (address_past(prefix, &past) && memcmp(&past, &next->address, sizeof(past)) != 0)
		compare_at(run, viewpoint, &past);
}

/* Returns false once the viewpoint has had its last prefix. */
static bool compare_next_prefix(struct verification *run, const struct viewpoint *viewpoint)
{
	const enum ip_family family = viewpoint->question.key.family;
	const struct table *table = fib_table(run->mirror->fib, family, viewpoint->table);
	struct ip_prefix prefix;
	bool has_more;

	if (run->walked++ == 0) {
		run->cursor = (struct ip_prefix){.address.family = family};
		if (viewpoint->to.length > 0)
			compare_edges(run, viewpoint, &viewpoint->to, &viewpoint->to);
	}
	prefix = run->cursor;
	has_more = table != NULL && (viewpoint->takes_all || run->walked < PREFIXES_SAMPLED) &&
	           table_next(table, &run->cursor);
	compare_edges(run, viewpoint, &prefix, has_more ? &run->cursor : &prefix);
	return has_more;
}

static bool walk_own_prefixes(struct verification *run)
{
	for (unsigned count = 0; count < PREFIXES_PER_STEP; count++) {
		if (run->viewpoint == run->viewpoints.sorted.count)
			return true;
		if (!compare_next_prefix(run, &run->viewpoints.sorted.items[run->viewpoint])) {
			run->viewpoint++;
			run->walked = 0;
		}
	}
	return false;
}

static uint32_t table_of_interface(const struct verification *run, int ifindex)
{
	const struct interface_view *view = interface_find(&run->mirror->links.interfaces, ifindex);

	return view != NULL && view->iface.vrf != 0 ? view->iface.vrf_table : TABLE_ID_MAIN;
}

static void compare_dumped(const struct nlmsghdr *message, void *context)
{
	struct verification *run = context;
	const struct viewpoint *viewpoint;
	const struct table *table;
	struct route_message route;
	struct neighbor_entry neighbor;
	struct ip_prefix prefix;
	uint32_t id;

	if (message->nlmsg_type == RTM_NEWROUTE && route_message_open(&route, message)) {
		prefix = route.prefix;
		id = route.table;
	} else if (message->nlmsg_type == RTM_NEWNEIGH && neighbor_read(message, &neighbor)) {
		prefix = ip_host_prefix(&neighbor.address);
		id = table_of_interface(run, neighbor.ifindex);
	} else {
		return;
	}
	/* A route that is missing from `default` would leave workers without rules. */
	viewpoint = viewpoint_of_table(&run->viewpoints, id, prefix.address.family);
	if (viewpoint == NULL && id == RT_TABLE_DEFAULT)
		viewpoint =
			viewpoint_of_table(&run->viewpoints, TABLE_ID_MAIN, prefix.address.family);
	if (viewpoint == NULL)
		return;
	table = fib_table(run->mirror->fib, prefix.address.family, id);
	if (table == NULL || table_get(table, &prefix) == NEXTHOP_NONE)
		compare_edges(run, viewpoint, &prefix, &prefix);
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

static const char *reason_to_skip(const struct mirror *mirror, enum ip_family family)
{
	const struct rule_family *rules = &mirror->rules.families[family];

	if (mirror->routes.resync.families[family].is_untrusted)
		return "memory for routes has run out";
	if (rules->error != 0)
		return "the ip rules could not be followed";
	return mirror->rules.is_bypassed && rules->is_custom
	               ? "the namespace has its own ip rules, which fwd is told to bypass"
	               : NULL;
}

static int prepare(struct verification *run, const struct mirror *mirror)
{
	run->mirror = mirror;
	for (int family = 0; family < IP_FAMILIES; family++) {
		run->report.skipped[family] = reason_to_skip(mirror, family);
		if (run->report.skipped[family] == NULL &&
		    !viewpoints_add(&run->viewpoints, &mirror->rules, family))
			return -ENOMEM;
	}
	return netlink_open(&run->questions, mirror->netns, NETLINK_ROUTE)
	               ?: netlink_open(&run->dump, mirror->netns, NETLINK_ROUTE);
}

struct verification *verify_begin(const struct mirror *mirror, struct error *error)
{
	struct verification *run = calloc(1, sizeof(*run));
	int result = run != NULL ? prepare(run, mirror) : -ENOMEM;

	if (result == 0)
		return run;
	verify_end(run);
	error_format(error, "cannot ask Linux for its routes: %s", strerror(-result));
	return NULL;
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
	free(run->viewpoints.sorted.items);
	free(run);
}
