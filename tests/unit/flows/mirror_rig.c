#include "flows/mirror_rig.h"

#include <criterion/criterion.h>

#include "fwd/table/node_pool.h"

struct reclaim reclaim;
struct entry_mirror mirror;
struct flow_table *table;
int steered;
bool is_out_of_memory;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names. */
__typeof__(array_make_room) __real_array_make_room, __wrap_array_make_room;
__typeof__(sparse_map) __real_sparse_map, __wrap_sparse_map;

bool __wrap_array_make_room(void **items, size_t count, size_t *room, size_t item_size)
{
	return !is_out_of_memory && __real_array_make_room(items, count, room, item_size);
}

void *__wrap_sparse_map(size_t bytes, int protection, int advice)
{
	return is_out_of_memory ? NULL : __real_sparse_map(bytes, protection, advice);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void steer(void *context __rte_unused, const struct flow_tuple *tuple __rte_unused,
                  int change)
{
	steered += change;
}

void open_mirror(void)
{
	const struct interface_address own = {UPLINK, outside_address(IPV4)};

	RTE_VERIFY(reclaim_init(&reclaim, 1) == 0);
	table = flow_table_create(IPV4, 10, &reclaim);
	mirror = (struct entry_mirror){{10, steer},
	                               {table},
	                               .timeouts = conntrack_timeouts_default(),
	                               .requester = REQUESTER,
	                               .now = 1000 * SECOND,
	                               .pass_ticks = 3};
	RTE_VERIFY(array_push(&mirror.addresses.sorted, own));
}

void close_mirror(void)
{
	reclaim_wait(&reclaim);
	flow_table_destroy(table);
	reclaim_destroy(&reclaim);
	free(mirror.requests.items);
	free(mirror.addresses.sorted.items);
}

struct conntrack_entry entry_of(uint8_t protocol)
{
	const struct tuple_pair pair = masqueraded(IPV4, protocol, 1);
	struct conntrack_entry entry = {
		{pair.of[0], pair.of[1]}, 1, REPLIED, .timeout = 30, .has_timeout = true};

	if (protocol == IPPROTO_TCP) {
		entry.status |= IPS_ASSURED;
		entry.tcp_state = TCP_CONNTRACK_ESTABLISHED;
		entry.timeout = 432000;
	}
	return entry;
}

void tell(struct conntrack_entry entry, enum entry_source source)
{
	mirror.requests.count = 0;
	entries_follow(&mirror, &entry, source);
}

void echo(struct conntrack_entry entry)
{
	entry.sender = REQUESTER;
	entry.is_liberal = entry.tcp_state != TCP_CONNTRACK_NONE;
	tell(entry, SOURCE_EVENT);
}

struct conntrack_entry offload(uint8_t protocol)
{
	struct conntrack_entry entry = entry_of(protocol);

	tell(entry, SOURCE_EVENT);
	echo(entry);
	entry.is_liberal = protocol == IPPROTO_TCP;
	return entry;
}

struct flow *flow(enum flow_direction direction)
{
	return flow_of_entry(table, table->carved - 1, direction);
}

bool is_open(enum flow_direction direction)
{
	return !(flow(direction)->gate & (GATES_SHUT | GATE_GONE));
}

bool asks_after(uint32_t ticks)
{
	mirror.now += ticks;
	mirror.requests.count = 0;
	upkeep_visit(&mirror, table, table->carved - 1, false);
	return mirror.requests.count == 1 && mirror.requests.items[0].what.is_question;
}

struct conntrack_request only_request(void)
{
	cr_assert_eq(mirror.requests.count, 1);
	return mirror.requests.items[0].what;
}
