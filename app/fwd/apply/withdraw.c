#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "apply/request.h"
#include "apply/survey.h"
#include "apply/update.h"
#include "fwd/base/log.h"

/* Flags in `chosen` the routes to withdraw, and returns how many those are. */
static size_t choose_routes(const struct provision *provision, struct undo_log *chosen)
{
	const struct undo_log *undo_log = provision->undo_log;
	size_t count = 0;

	for (size_t i = 0; i < provision->routes.count; i++) {
		if (undo_log->routes[i] == ENTRY_ADDED &&
		    provision->routes.items[i].spec->leaves_twins)
			chosen->routes[i] = ENTRY_ADDED;
	}
	for (size_t i = 0; i < undo_log->displaced.count; i++)
		survey_mark_displacers(provision, undo_log->displaced.items[i], chosen);
	for (size_t i = 0; i < provision->routes.count; i++)
		count += chosen->routes[i] == ENTRY_ADDED;
	return count;
}

/* Displaced neighbours stay saved, since fwd's own entries for them stay on the twins. */
static void restore_displaced_routes(struct undo_log *undo_log, struct request_batch *batch)
{
	size_t kept = 0;

	for (size_t i = 0; i < undo_log->displaced.count; i++) {
		struct nlmsghdr *dumped = undo_log->displaced.items[i];

		if (dumped->nlmsg_type == RTM_NEWROUTE) {
			request_dumped(batch, dumped, NLM_F_EXCL, i);
			free(dumped);
		} else {
			undo_log->displaced.items[kept++] = dumped;
		}
	}
	undo_log->displaced.count = kept;
}

static int withdraw(const struct provision *provision, const struct undo_log *chosen,
                    struct record *record)
{
	struct undo_log *owned = undo_log_new(provision);
	struct request_batch *batch;
	int result = owned != NULL ? batch_open(&batch, record->netns) : -ENOMEM;

	if (result != 0) {
		undo_log_free(owned);
		return result;
	}
	batch->twins = record->twins;
	result = survey_owned_routes(provision, owned, batch);
	for (size_t i = 0; result == 0 && i < provision->routes.count; i++) {
		if (chosen->routes[i] != ENTRY_ADDED)
			continue;
		if (owned->routes[i] != ENTRY_ABSENT)
			request_route(batch, REQUEST_DELETE, &provision->routes.items[i], i);
		provision->undo_log->routes[i] = ENTRY_ABSENT;
	}
	if (result == 0) {
		restore_displaced_routes(provision->undo_log, batch);
		batch_flush(batch);
		record_commit(record, provision);
	}
	batch_close(batch);
	undo_log_free(owned);
	return result;
}

void provision_withdraw(const struct provision *provision, struct record *record)
{
	struct undo_log *chosen = undo_log_new(provision);
	int result = chosen == NULL ? -ENOMEM : 0;

	if (result == 0 && choose_routes(provision, chosen) > 0)
		result = withdraw(provision, chosen, record);
	if (result != 0)
		log_warning("cannot withdraw the configured routes: %s", strerror(-result));
	undo_log_free(chosen);
}
