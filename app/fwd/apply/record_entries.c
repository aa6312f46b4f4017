/*
 * A file is a row of items, each a header and one of the provision's own structures. A route refers
 * to its spec by a slot, which an earlier item has filled, so it takes 36 bytes.
 */
#include "apply/record_entries.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "apply/difference.h"
#include "apply/survey.h"

enum {
	/* Raise it when a structure that is written here changes its meaning. */
	VERSION = 1,
	SPEC_SLOTS = 4093,
	ITEM_BYTES_MAX = BATCH_MESSAGE_BYTES_MAX,
	/* What precedes the metric is the spec and the line, which mean nothing to the next fwd. */
	ROUTE_START = offsetof(struct provision_route, metric),
	ROUTE_BYTES = sizeof(struct provision_route) - ROUTE_START,
};

enum item_kind {
	ITEM_ADDRESS,
	ITEM_NEIGHBOR,
	ITEM_SPEC,
	ITEM_ROUTE,
	ITEM_DISPLACED,
};

struct item {
	uint8_t kind;
	uint8_t is_owned;
	uint16_t slot;
	uint32_t size;
};

uint32_t record_entries_format(void)
{
	return VERSION << 24 |
	       (sizeof(struct provision_address) + sizeof(struct provision_neighbor) + ROUTE_BYTES +
	        route_spec_size(1));
}

static void put(FILE *file, struct item item, const void *payload)
{
	fwrite_unlocked(&item, sizeof(item), 1, file);
	fwrite_unlocked(payload, item.size, 1, file);
}

static bool is_listed(enum entry_state state, enum record_scope scope)
{
	return scope == RECORD_ALL || (state != ENTRY_FOUND && state != ENTRY_KEPT);
}

static struct item item_of(enum item_kind kind, size_t size, enum entry_state state,
                           enum record_scope scope)
{
	return (struct item){kind, scope != RECORD_ALL || state == ENTRY_ADDED, 0, size};
}

static size_t write_addresses_and_neighbors(FILE *file, const struct provision *provision,
                                            enum record_scope scope)
{
	const struct undo_log *undo_log = provision->undo_log;
	size_t count = 0;

	for (size_t i = 0; i < provision->addresses.count; i++) {
		if (!is_listed(undo_log->addresses[i], scope))
			continue;
		put(file,
		    item_of(ITEM_ADDRESS, sizeof(struct provision_address), undo_log->addresses[i],
		            scope),
		    &provision->addresses.items[i]);
		count++;
	}
	for (size_t i = 0; i < provision->neighbors.count; i++) {
		if (!is_listed(undo_log->neighbors[i], scope))
			continue;
		put(file,
		    item_of(ITEM_NEIGHBOR, sizeof(struct provision_neighbor),
		            undo_log->neighbors[i], scope),
		    &provision->neighbors.items[i]);
		count++;
	}
	return count;
}

static size_t write_routes(FILE *file, const struct provision *provision, enum record_scope scope)
{
	const struct route_spec *slots[SPEC_SLOTS] = {0};
	size_t count = 0;

	for (size_t i = 0; i < provision->routes.count; i++) {
		const struct provision_route *route = &provision->routes.items[i];
		enum entry_state state = provision->undo_log->routes[i];
		struct item item = item_of(ITEM_ROUTE, ROUTE_BYTES, state, scope);

		if (route->stage == STAGE_NEVER || !is_listed(state, scope))
			continue;
		item.slot = (uintptr_t)route->spec % SPEC_SLOTS;
		if (slots[item.slot] != route->spec)
			put(file,
			    (struct item){ITEM_SPEC, 0, item.slot,
			                  route_spec_size(route->spec->nexthop_count)},
			    route->spec);
		slots[item.slot] = route->spec;
		put(file, item, (const char *)route + ROUTE_START);
		count++;
	}
	return count;
}

size_t record_entries_write(FILE *file, const struct provision *provision, enum record_scope scope)
{
	const struct undo_log *undo_log = provision->undo_log;
	size_t count = 0;

	if (scope != RECORD_NEW_ROUTES)
		count += write_addresses_and_neighbors(file, provision, scope);
	if (scope != RECORD_NEW_ADDRESSES_AND_NEIGHBORS)
		count += write_routes(file, provision, scope);
	for (size_t i = 0; i < undo_log->displaced.count; i++)
		put(file,
		    (struct item){ITEM_DISPLACED, .size = undo_log->displaced.items[i]->nlmsg_len},
		    undo_log->displaced.items[i]);
	return count;
}

/* The payload of any item. */
union item_payload {
	struct provision_address address;
	struct provision_neighbor neighbor;
	struct route_spec spec;
	struct nlmsghdr displaced;
	char bytes[ITEM_BYTES_MAX];
};

static enum entry_state state_of(struct item item)
{
	return item.is_owned ? ENTRY_ADDED : ENTRY_FOUND;
}

static bool is_valid(const struct ip_address *address, const char device[IFNAMSIZ])
{
	return address->family < IP_FAMILIES && device[IFNAMSIZ - 1] == '\0';
}

static int read_address(struct record_reader *reader, struct item item,
                        struct provision_address *address)
{
	struct provision *provision = reader->provision;

	if (item.size != sizeof(*address) || !is_valid(&address->prefix.address, address->device) ||
	    address->prefix.length > ip_bits(address->prefix.address.family))
		return -EBADMSG;
	address->origin = (struct origin){0};
	if (!array_push(&reader->address_states, state_of(item)) ||
	    !array_push(&provision->addresses, *address))
		return -ENOMEM;
	return 0;
}

static int read_neighbor(struct record_reader *reader, struct item item,
                         struct provision_neighbor *neighbor)
{
	struct provision *provision = reader->provision;

	if (item.size != sizeof(*neighbor) || !is_valid(&neighbor->address, neighbor->device))
		return -EBADMSG;
	neighbor->origin = (struct origin){0};
	neighbor->order = provision->neighbors.count;
	if (!array_push(&reader->neighbor_states, state_of(item)) ||
	    !array_push(&provision->neighbors, *neighbor))
		return -ENOMEM;
	return 0;
}

static int read_spec(struct provision *provision, struct item item, struct route_spec *spec,
                     struct route_spec **slot)
{
	if (item.size < route_spec_size(0) || spec->nexthop_count > ROUTE_NEXTHOPS_MAX ||
	    item.size != route_spec_size(spec->nexthop_count) ||
	    !is_valid(&spec->source, spec->congestion_control))
		return -EBADMSG;
	for (unsigned i = 0; i < spec->nexthop_count; i++) {
		if (!is_valid(&spec->nexthops[i].gateway, spec->nexthops[i].device))
			return -EBADMSG;
	}
	spec->path = NULL;
	*slot = route_intern(provision, spec);
	return *slot != NULL ? 0 : -ENOMEM;
}

/* `earlier` routes came from other files. One that is in several files is taken once. */
static int read_route(struct record_reader *reader, struct item item, const char *bytes,
                      struct route_spec *spec, size_t earlier)
{
	struct provision *provision = reader->provision;
	struct provision_route route = {.spec = spec};
	const struct provision_route *other;

	memcpy((char *)&route + ROUTE_START, bytes, ROUTE_BYTES);
	if (item.size != ROUTE_BYTES || spec == NULL ||
	    route.prefix.address.family >= IP_FAMILIES || route.verb > VERB_REPLACE ||
	    route.stage >= STAGES)
		return -EBADMSG;
	for (size_t cursor = 0;
	     earlier > 0 && (other = route_next_in_place(provision, &route, &cursor)) != NULL;) {
		size_t index = other - provision->routes.items;

		if (routes_are_equal(other, &route)) {
			if (item.is_owned)
				reader->route_states.items[index] = ENTRY_ADDED;
			return 0;
		}
		reader->has_alternatives |= index < earlier;
	}
	return array_push(&reader->route_states, state_of(item)) ? route_append(provision, &route)
	                                                         : -ENOMEM;
}

static int read_displaced(struct record_reader *reader, struct item item,
                          const struct nlmsghdr *message)
{
	if (item.size < NLMSG_LENGTH(sizeof(struct rtmsg)) || message->nlmsg_len != item.size ||
	    (message->nlmsg_type != RTM_NEWROUTE && message->nlmsg_type != RTM_NEWNEIGH))
		return -EBADMSG;
	if (reader->displaced == NULL)
		reader->displaced = undo_log_new(&(struct provision){0});
	return reader->displaced != NULL ? undo_log_save_displaced(reader->displaced, message)
	                                 : -ENOMEM;
}

int record_entries_read(struct record_reader *reader, FILE *file)
{
	const size_t earlier = reader->provision->routes.count;
	struct route_spec *slots[SPEC_SLOTS] = {0};
	union item_payload payload = {0};
	struct item item;
	int result = 0;

	while (result == 0 && fread_unlocked(&item, sizeof(item), 1, file) == 1) {
		if (item.size > sizeof(payload) || item.slot >= SPEC_SLOTS ||
		    fread_unlocked(&payload, item.size, 1, file) != 1)
			return -EBADMSG;
		switch (item.kind) {
		case ITEM_ADDRESS:
			result = read_address(reader, item, &payload.address);
			break;
		case ITEM_NEIGHBOR:
			result = read_neighbor(reader, item, &payload.neighbor);
			break;
		case ITEM_SPEC:
			result = read_spec(reader->provision, item, &payload.spec,
			                   &slots[item.slot]);
			break;
		case ITEM_ROUTE:
			result = read_route(reader, item, payload.bytes, slots[item.slot], earlier);
			break;
		case ITEM_DISPLACED:
			result = read_displaced(reader, item, &payload.displaced);
			break;
		default:
			return -EBADMSG;
		}
	}
	return result;
}

static void drop_absent_duplicates(const struct provision *provision, const struct undo_log *owned)
{
	for (size_t i = 0; i < provision->routes.count; i++) {
		const struct provision_route *route = &provision->routes.items[i];
		struct provision_route *duplicate;

		if (owned->routes[i] == ENTRY_ABSENT)
			continue;
		for (size_t cursor = 0;
		     (duplicate = route_next_in_place(provision, route, &cursor)) != NULL;) {
			if (owned->routes[duplicate - provision->routes.items] == ENTRY_ABSENT)
				duplicate->stage = STAGE_NEVER;
		}
	}
}

/*
 * An update that was cut short has listed both the old and the new route of a place. Keeps the one
 * that Linux has, so that the next update can leave it or replace it in one step.
 */
static int choose_alternatives(const struct provision *provision, const struct netns *netns)
{
	struct undo_log *owned = undo_log_new(provision);
	struct request_batch *batch;
	int result = owned != NULL ? batch_open(&batch, netns) : -ENOMEM;

	if (result == 0) {
		result = survey_owned_routes(provision, owned, batch);
		batch_close(batch);
	}
	if (result == 0)
		drop_absent_duplicates(provision, owned);
	undo_log_free(owned);
	return result;
}

static int fill_undo_log(const struct record_reader *reader, struct undo_log *undo_log)
{
	const struct provision *provision = reader->provision;
	int result = 0;

	for (size_t i = 0; i < provision->addresses.count; i++)
		undo_log->addresses[i] = reader->address_states.items[i];
	for (size_t i = 0; i < provision->neighbors.count; i++)
		undo_log->neighbors[i] =
			reader->neighbor_states.items[provision->neighbors.items[i].order];
	for (size_t i = 0; i < provision->routes.count; i++)
		undo_log->routes[i] = reader->route_states.items[i];
	for (size_t i = 0; reader->displaced != NULL && i < reader->displaced->displaced.count; i++)
		result = result
		                 ?: undo_log_save_displaced(undo_log,
		                                            reader->displaced->displaced.items[i]);
	return result;
}

int record_entries_finish(struct record_reader *reader, const struct netns *netns)
{
	struct provision *provision = reader->provision;
	int result;

	neighbor_sort(provision);
	provision->undo_log = undo_log_new(provision);
	result = provision->undo_log != NULL ? fill_undo_log(reader, provision->undo_log) : -ENOMEM;
	free(reader->address_states.items);
	free(reader->neighbor_states.items);
	free(reader->route_states.items);
	undo_log_free(reader->displaced);
	if (result == 0 && reader->has_alternatives)
		result = choose_alternatives(provision, netns);
	return result;
}
