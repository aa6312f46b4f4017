/* `talkers`, with the argument `limit`; and `interfaces`, which fwd-snmp asks. */
#include "command/arguments.h"
#include "sflow/talkers.h"

enum {
	TALKERS_MAX = 1000
};

json_t *command_talkers(struct command_context *context, struct control_call *call,
                        struct error *error)
{
	uint32_t limit = TALKERS_USUAL;

	if (argument_number(call, "limit", 1, TALKERS_MAX, &limit, error) != 0)
		return NULL;
	return sampling_talkers(context->router->exports.sampling, limit);
}

static json_t *entry_json(const struct if_entry *entry)
{
	const uint8_t *mac = entry->mac;
	const struct {
		const char *name;
		uint64_t value;
	} numbers[] = {
		{"ifindex", entry->ifindex},       {"mtu", entry->mtu},
		{"megabits", entry->megabits},     {"in_packets", entry->in.packets},
		{"in_octets", entry->in.octets},   {"in_discards", entry->in.discards},
		{"in_errors", entry->in.errors},   {"out_packets", entry->out.packets},
		{"out_octets", entry->out.octets}, {"out_discards", entry->out.discards},
		{"out_errors", entry->out.errors},
	};
	json_t *object =
		json_pack("{s:o, s:b, s:[iiiiii]}", "name", control_text(entry->name), "is_up",
	                  entry->is_up, "mac", mac[0], mac[1], mac[2], mac[3], mac[4], mac[5]);

	for (size_t i = 0; i < RTE_DIM(numbers); i++)
		json_object_set_new(object, numbers[i].name, json_integer(numbers[i].value));
	return object;
}

json_t *command_interfaces(struct command_context *context, struct control_call *call __rte_unused,
                           struct error *error)
{
	struct if_entries entries;
	json_t *array = if_entries_list(context->router, &entries) ? json_array() : NULL;

	for (size_t i = 0; i < entries.list.count; i++) {
		if (!entries.list.items[i].is_known_to_linux)
			json_array_append_new(array, entry_json(&entries.list.items[i]));
	}
	free(entries.list.items);
	if (array == NULL)
		error_format(error, "out of memory");
	return array;
}
