#include "provision/undo_log.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct undo_log *undo_log_new(const struct provision *provision)
{
	size_t count =
		provision->addresses.count + provision->neighbors.count + provision->routes.count;
	struct undo_log *undo_log = calloc(1, sizeof(*undo_log) + count);

	if (undo_log == NULL)
		return NULL;
	undo_log->entry_count = count;
	undo_log->addresses = undo_log->states;
	undo_log->neighbors = undo_log->addresses + provision->addresses.count;
	undo_log->routes = undo_log->neighbors + provision->neighbors.count;
	return undo_log;
}

void undo_log_clear(struct undo_log *undo_log)
{
	while (undo_log->displaced.count > 0)
		free(undo_log->displaced.items[--undo_log->displaced.count]);
	memset(undo_log->states, ENTRY_ABSENT, undo_log->entry_count);
}

void undo_log_free(struct undo_log *undo_log)
{
	if (undo_log == NULL)
		return;
	undo_log_clear(undo_log);
	free(undo_log->displaced.items);
	free(undo_log);
}

void undo_log_swap(struct undo_log *a, struct undo_log *b)
{
	const struct undo_log first = *a;

	a->displaced = b->displaced;
	b->displaced = first.displaced;
	for (size_t i = 0; i < a->entry_count; i++) {
		uint8_t state = a->states[i];

		a->states[i] = b->states[i];
		b->states[i] = state;
	}
}

int undo_log_save_displaced(struct undo_log *undo_log, const struct nlmsghdr *dumped)
{
	struct nlmsghdr *copy = malloc(dumped->nlmsg_len);

	if (copy != NULL &&
	    array_push(&undo_log->displaced, memcpy(copy, dumped, dumped->nlmsg_len)))
		return 0;
	free(copy);
	return -ENOMEM;
}
