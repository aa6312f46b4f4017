/*
 * Any ctnetlink messages are survived, and leave tables in which each entry is found by its two
 * tuples and by nothing else. The input is a stream of messages as Linux sends it. A message's
 * sequence number says how it came, how much time had passed, and what happens next.
 */
#include "fwd/mirror/conntrack/entries.h"
#include "input.h"

enum {
	MAX_FLOWS = 6,
	REQUESTER = 1,
	LOSES_EVENTS = 1 << 16,
	IS_USED = 1 << 17,
};

static struct reclaim reclaim;
static struct entry_mirror mirror;
static long steered;

static void steer(void *context __rte_unused, const struct flow_tuple *tuple __rte_unused,
                  int change)
{
	steered += change;
}

int LLVMFuzzerInitialize(int *argc __rte_unused, char ***argv __rte_unused)
{
	REQUIRE(reclaim_init(&reclaim, 1) == 0);
	mirror = (struct entry_mirror){{MAX_FLOWS, steer, NULL},
	                               .timeouts = conntrack_timeouts_default(),
	                               .requester = REQUESTER};
	for (int family = 0; family < IP_FAMILIES; family++)
		mirror.tables[family] = flow_table_create(family, MAX_FLOWS, &reclaim);
	return 0;
}

static void visit(struct flow_table *table, uint32_t number, bool is_used)
{
	for (int direction = 0; direction < FLOW_DIRECTIONS; direction++) {
		struct flow *flow = flow_of_entry(table, number, direction);
		const struct flow_tuple tuple = flow_tuple_of(flow, table->family);

		REQUIRE(flow_table_find(table, &tuple) == FLOW_DIRECTIONS * number + direction);
		REQUIRE(flow->gate & GATE_LINUX ||
		        !(table->entries[number].flags & (ENTRY_HELPED | ENTRY_CLOSING)));
		if (is_used)
			flow->used_at = mirror.now;
	}
	upkeep_visit(&mirror, table, number, false);
}

static void run_pass(bool is_used, bool removes)
{
	for (int family = 0; family < IP_FAMILIES; family++) {
		struct flow_table *table = mirror.tables[family];

		for (uint32_t number = 1; number < table->carved; number++) {
			if (!flow_table_has_entry(table, number))
				continue;
			visit(table, number, is_used);
			if (removes)
				entries_remove(&mirror, table, number);
		}
	}
}

static void send_requests(void)
{
	for (size_t at = 0; at < mirror.requests.count; at++) {
		const struct entry_request *request = &mirror.requests.items[at];
		_Alignas(8) char buffer[CONNTRACK_REQUEST_BYTES];

		REQUIRE(conntrack_put_request(buffer, &request->tuple, &request->what)->nlmsg_len <=
		        sizeof(buffer));
	}
	mirror.requests.count = 0;
	reclaim_wait(&reclaim);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	int left = (int)size;

	mirror.now = 1000;
	/* libmnl takes a length of 2 GiB or more for a negative one, which Linux never sends. */
	for (const struct nlmsghdr *message = (const void *)bytes;
	     mnl_nlmsg_ok(message, left) && message->nlmsg_len <= size;
	     message = mnl_nlmsg_next(message, &left)) {
		struct conntrack_entry found;

		mirror.now += message->nlmsg_seq >> 8 & UINT8_MAX;
		if (conntrack_read(message, &found))
			entries_follow(&mirror, &found, (uint8_t)message->nlmsg_seq % 3);
		if (message->nlmsg_seq & LOSES_EVENTS)
			entries_distrust(&mirror);
		run_pass(message->nlmsg_seq & IS_USED, false);
		send_requests();
		REQUIRE(entries_count(&mirror) <= MAX_FLOWS);
	}
	run_pass(false, true);
	send_requests();
	REQUIRE(entries_count(&mirror) == 0 && mirror.unannounced == 0 && steered == 0);
	return 0;
}
