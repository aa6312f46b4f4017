#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "fwd/base/log.h"
#include "provision/request.h"
#include "provision/survey.h"
#include "provision/update.h"

/* Flags in `chosen` the routes to withdraw, and returns how many those are. */
static size_t choose_routes(const struct provision *provision, struct ledger *chosen)
{
	const struct ledger *ledger = provision->ledger;
	size_t count = 0;

	for (size_t i = 0; i < provision->route_count; i++) {
		if (ledger->routes[i] == ENTRY_ADDED && provision->routes[i].spec->leaves_twins)
			chosen->routes[i] = ENTRY_ADDED;
	}
	for (size_t i = 0; i < ledger->displaced_count; i++)
		survey_mark_displacers(provision, ledger->displaced[i], chosen);
	for (size_t i = 0; i < provision->route_count; i++)
		count += chosen->routes[i] == ENTRY_ADDED;
	return count;
}

/* Displaced neighbours stay saved, since fwd's own entries for them stay on the twins. */
static void restore_displaced_routes(struct ledger *ledger, struct batch *batch)
{
	size_t kept = 0;

	for (size_t i = 0; i < ledger->displaced_count; i++) {
		struct nlmsghdr *dumped = ledger->displaced[i];

		if (dumped->nlmsg_type == RTM_NEWROUTE) {
			request_dumped(batch, dumped, NLM_F_EXCL, i);
			free(dumped);
		} else {
			ledger->displaced[kept++] = dumped;
		}
	}
	ledger->displaced_count = kept;
}

static int withdraw(const struct provision *provision, const struct ledger *chosen,
                    struct record *record)
{
	struct ledger *owned = ledger_new(provision);
	struct batch *batch;
	int result = owned != NULL ? batch_open(&batch, record->netns) : -ENOMEM;

	if (result != 0) {
		ledger_free(owned);
		return result;
	}
	result = survey_owned_routes(provision, owned, batch);
	for (size_t i = 0; result == 0 && i < provision->route_count; i++) {
		if (chosen->routes[i] != ENTRY_ADDED)
			continue;
		if (owned->routes[i] != ENTRY_ABSENT)
			request_route(batch, REQUEST_DELETE, &provision->routes[i], i);
		provision->ledger->routes[i] = ENTRY_ABSENT;
	}
	if (result == 0) {
		restore_displaced_routes(provision->ledger, batch);
		batch_flush(batch);
		record_commit(record, provision);
	}
	batch_close(batch);
	ledger_free(owned);
	return result;
}

void provision_withdraw(const struct provision *provision, struct record *record)
{
	struct ledger *chosen = ledger_new(provision);
	int result = chosen == NULL ? -ENOMEM : 0;

	if (result == 0 && choose_routes(provision, chosen) > 0)
		result = withdraw(provision, chosen, record);
	if (result != 0)
		log_warning("cannot withdraw the configured routes: %s", strerror(-result));
	ledger_free(chosen);
}
