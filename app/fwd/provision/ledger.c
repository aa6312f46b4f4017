#include "provision/ledger.h"

#include <errno.h>
#include <string.h>

#include "provision/grow.h"

struct ledger *ledger_new(const struct provision *provision)
{
	size_t count =
		provision->address_count + provision->neighbor_count + provision->route_count;
	struct ledger *ledger = calloc(1, sizeof(*ledger) + count);

	if (ledger == NULL)
		return NULL;
	ledger->entry_count = count;
	ledger->addresses = ledger->states;
	ledger->neighbors = ledger->addresses + provision->address_count;
	ledger->routes = ledger->neighbors + provision->neighbor_count;
	return ledger;
}

void ledger_clear(struct ledger *ledger)
{
	while (ledger->displaced_count > 0)
		free(ledger->displaced[--ledger->displaced_count]);
	memset(ledger->states, ENTRY_ABSENT, ledger->entry_count);
}

void ledger_free(struct ledger *ledger)
{
	if (ledger == NULL)
		return;
	ledger_clear(ledger);
	free(ledger->displaced);
	free(ledger);
}

void ledger_swap(struct ledger *a, struct ledger *b)
{
	const struct ledger first = *a;

	a->displaced = b->displaced;
	a->displaced_count = b->displaced_count;
	b->displaced = first.displaced;
	b->displaced_count = first.displaced_count;
	for (size_t i = 0; i < a->entry_count; i++) {
		uint8_t state = a->states[i];

		a->states[i] = b->states[i];
		b->states[i] = state;
	}
}

int ledger_save_displaced(struct ledger *ledger, const struct nlmsghdr *dumped)
{
	struct nlmsghdr **grown = grow(ledger->displaced, ledger->displaced_count, sizeof(void *));
	struct nlmsghdr *copy;

	if (grown == NULL)
		return -ENOMEM;
	ledger->displaced = grown;
	copy = malloc(dumped->nlmsg_len);
	if (copy == NULL)
		return -ENOMEM;
	grown[ledger->displaced_count++] = memcpy(copy, dumped, dumped->nlmsg_len);
	return 0;
}
