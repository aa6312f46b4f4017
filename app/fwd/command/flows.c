/*
 * Lists connections a page at a time. Arguments: `within`, a prefix; `protocol`; `port`; `nat`; and
 * `from`, which is the `next` of the page before.
 */
#include "router/flows.h"

#include <inttypes.h>

#include "command/arguments.h"
#include "fwd/mirror/firewall.h"
#include "syntax/value.h"

enum {
	PAGE_ENTRIES = 256,
	BATCHES_MAX = 32, /* of that many, looked at for one page */
	ANY_PORT = UINT16_MAX + 1,
};

struct flow_filter {
	bool is_bounded, only_translated;
	struct ip_prefix within;
	const char *protocol; /* or NULL */
	uint32_t port;
};

static int read_filter(struct flow_filter *filter, const struct control_call *call,
                       struct error *error)
{
	static const char *const protocols[] = {"tcp", "udp", "icmp", NULL};
	const char *within = argument_text(call, "within");
	const char *protocol = argument_text(call, "protocol");
	int choice = protocol != NULL ? value_choice("protocol", protocol, protocols, error) : 0;

	*filter = (struct flow_filter){.is_bounded = within != NULL,
	                               .only_translated = argument_text(call, "nat") != NULL,
	                               .port = ANY_PORT};
	if (choice < 0 || (within != NULL && value_prefix(within, &filter->within, error) != 0))
		return -EINVAL;
	filter->within = ip_prefix_of(&filter->within.address, filter->within.length);
	filter->protocol = protocol != NULL ? protocols[choice] : NULL;
	return argument_number(call, "port", 0, UINT16_MAX, &filter->port, error);
}

static int read_cursor(uint64_t *cursor, const struct control_call *call, struct error *error)
{
	const char *from = argument_text(call, "from") ?: "0";
	char *end;

	*cursor = strtoull(from, &end, 10);
	if (end == from || *end != '\0')
		return error_set(error, EINVAL, "`from` must be the `next` of an earlier page");
	return 0;
}

static bool has_address(const struct flow_tuple *tuple, const struct ip_prefix *within)
{
	return ip_prefix_contains(within, &tuple->source) ||
	       ip_prefix_contains(within, &tuple->destination);
}

static bool has_port(const struct flow_tuple *tuple, uint32_t port)
{
	return !flow_tuple_is_echo(tuple) &&
	       (tuple->source_port == port || tuple->destination_port == port);
}

/* An address or port may be at either end, before translation or after it. */
static bool filter_takes(const struct flow_filter *filter, const struct flow_report *flow,
                         const struct conntrack_needs needs[IP_FAMILIES])
{
	const struct flow_tuple *original = &flow->tuples[FLOW_ORIGINAL];
	const struct flow_tuple *reply = &flow->tuples[FLOW_REPLY];

	return (!filter->is_bounded || has_address(original, &filter->within) ||
	        has_address(reply, &filter->within)) &&
	       (filter->port == ANY_PORT || has_port(original, filter->port) ||
	        has_port(reply, filter->port)) &&
	       (filter->protocol == NULL ||
	        strcmp(filter->protocol, flow_protocol_name(original)) == 0) &&
	       (!filter->only_translated || flow_report_is_translated(flow, needs));
}

json_t *command_flows(struct command_context *context, struct control_call *call,
                      struct error *error)
{
	struct firewall_status status = mirror_firewall_status(context->router->mirror);
	struct flow_report flows[PAGE_ENTRIES];
	size_t count = PAGE_ENTRIES;
	struct flow_filter filter;
	uint64_t cursor;
	json_t *entries;

	if (read_filter(&filter, call, error) != 0 || read_cursor(&cursor, call, error) != 0)
		return NULL;
	entries = json_array();
	/* A short batch has searched a long stretch of the table, or has come to its end. */
	for (int batch = 0; batch < BATCHES_MAX && count == PAGE_ENTRIES &&
	                    json_array_size(entries) < PAGE_ENTRIES;
	     batch++) {
		count = flows_list(context->router->fib, &cursor, flows, PAGE_ENTRIES);
		for (size_t i = 0; i < count; i++) {
			if (filter_takes(&filter, &flows[i], status.needs))
				json_array_append_new(entries, flow_json(&flows[i], status.needs));
		}
	}
	return json_pack("{s:o, s:o?}", "entries", entries, "next",
	                 cursor != FLOWS_END ? json_sprintf("%" PRIu64, cursor) : NULL);
}
