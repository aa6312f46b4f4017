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

int ledger_save_displaced(struct ledger *ledger, const struct nlmsghdr *route)
{
	struct nlmsghdr **grown = grow(ledger->displaced, ledger->displaced_count, sizeof(void *));
	struct nlmsghdr *copy;

	if (grown == NULL)
		return -ENOMEM;
	ledger->displaced = grown;
	copy = malloc(route->nlmsg_len);
	if (copy == NULL)
		return -ENOMEM;
	grown[ledger->displaced_count++] = memcpy(copy, route, route->nlmsg_len);
	return 0;
}
