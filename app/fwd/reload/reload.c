#include "reload/reload.h"

#include "control/socket.h"
#include "fwd/base/clock.h"
#include "fwd/base/log.h"
#include "reload/needs_restart.h"
#include "router/locals.h"
#include "router/stats.h"
#include "router/twins.h"

static void *read_files(void *argument)
{
	struct reload *reload = argument;

	reload->result = config_load(reload->fresh, reload->options, &reload->error);
	return NULL;
}

static void *provision(void *argument)
{
	struct reload *reload = argument;
	struct router *router = reload->router;

	reload->result =
		waiting_entries_set_aside(&reload->waiting, router->config,
	                                  router_provision(router), reload->fresh, &reload->error)
			?: provision_update(router_provision(router), &reload->fresh->provision,
	                                    &router->record, &reload->changes, &reload->error);
	return NULL;
}

static void free_config(struct config *config)
{
	if (config != NULL)
		config_free(config);
	free(config);
}

static void end(struct reload *reload, json_t *report)
{
	free_config(reload->fresh);
	reload->fresh = NULL;
	json_decref(reload->report);
	reload->report = report;
	reload->draft = NULL;
	reload->ended = reload->begun;
	reload->phase = RELOAD_IDLE;
}

static void refuse(struct reload *reload)
{
	services_cancel(reload->router->services);
	if (reload->phase == RELOAD_PROVISIONING)
		mtus_cancel(&reload->mtus, reload->router);
	reload->refusal = reload->error;
	error_prefix(&reload->refusal, "reload refused, and nothing has changed:\n");
	log_warning("%s", reload->refusal.text);
	end(reload, NULL);
}

static bool launch(struct reload *reload, void *(*step)(void *))
{
	int code = pthread_create(&reload->thread, NULL, step, reload);

	if (code != 0)
		error_format(&reload->error, "cannot start a thread: %s", strerror(code));
	return code == 0;
}

static json_t *tally_json(struct provision_tally tally)
{
	return json_pack("{s:I, s:I, s:I}", "added", (json_int_t)tally.added, "changed",
	                 (json_int_t)tally.changed, "removed", (json_int_t)tally.removed);
}

static void log_report(json_t *report)
{
	json_t *needs_restart = json_object_get(report, "needs_restart");
	json_t *failed = json_object_get(report, "failed"), *value;
	const char *file = json_string_value(json_object_get(report, "file")), *kind;
	size_t index;

	json_object_foreach(report, kind, value) {
		json_int_t added, changed, removed;

		if (json_unpack(value, "{s:I, s:I, s:I}", "added", &added, "changed", &changed,
		                "removed", &removed) == 0 &&
		    added + changed + removed > 0)
			log_info("%s: %lld added, %lld changed, %lld removed", kind, added, changed,
			         removed);
	}
	json_array_foreach(json_object_get(report, "applied"), index, value) {
		log_info("applied: %s", json_string_value(value));
	}
	json_array_foreach(needs_restart, index, value) {
		log_warning("needs a restart: %s", json_string_value(value));
	}
	json_array_foreach(failed, index, value) {
		log_warning("%s", json_string_value(value));
	}
	if (json_array_size(needs_restart) + json_array_size(failed) == 0)
		log_info("reloaded %s", file);
	else
		log_warning("applied only part of %s", file);
}

static void list_ports_without_twins(const struct router *router, json_t *needs_restart)
{
	for (unsigned i = 0; i < router->config->port_count; i++) {
		if (!router->views[i].link.exists)
			json_array_append_new(needs_restart,
			                      json_sprintf("[port %s], whose twin has gone",
			                                   router->config->ports[i].name));
	}
}

static void commit_punt_rates(struct router *router, const struct config *fresh, json_t *applied)
{
	for (int class = 0; class < PUNT_CLASSES; class ++) {
		uint32_t rate = fresh->punt_rates[class];

		if (rate == router->settings.punt_rates[class])
			continue;
		router->settings.punt_rates[class] = rate;
		punt_exchange_set_rate(router->datapath.exchange, class, rate,
		                       NANOSECONDS_PER_SECOND);
		json_array_append_new(
			applied, json_sprintf("[punt] %s = %u", punt_classes[class].name, rate));
	}
}

static void commit_bypass(struct router *router, const struct config *fresh,
                          struct reload_lists lists)
{
	struct error error;

	if (fresh->bypass == mirror_bypass(router->mirror))
		return;
	if (mirror_set_bypass(router->mirror, fresh->bypass, &error) != 0) {
		error_prefix(&error, "[fwd] bypass: ");
		json_array_append_new(lists.failed, control_text(error.text));
		return;
	}
	json_array_append_new(
		lists.applied,
		json_sprintf("[fwd] bypass = %s",
	                     transcript_value(&fresh->transcript, "fwd", "bypass") ?: "none"));
}

static void list_lost_entries(const struct provision_changes *changes, json_t *failed)
{
	struct error error = changes->first_lost;

	if (changes->lost > 1)
		error_prefix(&error, "%zu entries are missing, and the first is at ",
		             changes->lost);
	if (changes->lost > 0)
		json_array_append_new(failed, control_text(error.text));
}

static void commit_services(struct router *router, const struct config *fresh,
                            struct reload_lists lists)
{
	const char *waiting = services_tcp_needing_restart(router->services, &fresh->tcp);
	struct error error;

	if (waiting != NULL)
		json_array_append_new(lists.needs_restart, json_string(waiting));
	if (services_commit(router->services, &error) != 0)
		json_array_append_new(lists.failed, control_text(error.text));
	locals_publish(router);
	locals_warn_of_unreachable_listeners(router);
}

static void commit(struct reload *reload)
{
	struct router *router = reload->router;
	struct config *fresh = reload->fresh;
	struct polling polling = config_polling(fresh);
	bool polling_changes = !polling_equal(polling, router->datapath.live.polling);
	struct service_changes services = services_pending(router->services);
	struct export_changes exports = exports_configure(&router->exports, fresh);
	struct reload_lists lists = {json_array(), needs_restart_list(router->config, fresh),
	                             json_array()};
	json_t *report = json_object();

	list_ports_without_twins(router, lists.needs_restart);
	waiting_entries_report(&reload->waiting, lists.needs_restart);
	list_lost_entries(&reload->changes, lists.failed);
	commit_bypass(router, fresh, lists);
	commit_punt_rates(router, fresh, lists.applied);
	commit_services(router, fresh, lists);
	mtus_commit(&reload->mtus, router, lists);
	datapath_set_polling(&router->datapath, polling);
	reload->fresh = router->reloaded;
	router->reloaded = fresh;
	json_object_set_new(report, "file", control_text(fresh->path));
	json_object_set_new(report, "polling",
	                    polling_changes ? stats_polling(router) : json_null());
	json_object_set_new(report, "addresses", tally_json(reload->changes.addresses));
	json_object_set_new(report, "neighbors", tally_json(reload->changes.neighbors));
	json_object_set_new(report, "routes", tally_json(reload->changes.routes));
	json_object_set_new(report, "services",
	                    tally_json((struct provision_tally){services.added, services.changed,
	                                                        services.removed}));
	json_object_set_new(report, "sflow", tally_json(exports.sflow));
	json_object_set_new(report, "snmp", tally_json(exports.snmp));
	json_object_set_new(report, "applied", lists.applied);
	json_object_set_new(report, "needs_restart", lists.needs_restart);
	json_object_set_new(report, "failed", lists.failed);
	reload->draft = report;
	reload->lists = lists;
	reload->phase = RELOAD_SETTLING;
}

static void settle(struct reload *reload)
{
	if (!mtus_have_settled(&reload->mtus, reload->router, reload->lists))
		return;
	log_report(reload->draft);
	end(reload, reload->draft);
}

static void begin(struct reload *reload)
{
	reload->begun++;
	reload->phase = RELOAD_READING;
	reload->changes = (struct provision_changes){0};
	reload->fresh = calloc(1, sizeof(*reload->fresh));
	if (reload->fresh == NULL)
		error_format(&reload->error, "out of memory");
	if (reload->fresh == NULL || !launch(reload, read_files))
		refuse(reload);
}

static void after_reading(struct reload *reload)
{
	struct router *router = reload->router;

	if (exports_check(reload->fresh, &reload->error) != 0 ||
	    services_prepare(router->services, reload->fresh, &reload->error) != 0) {
		refuse(reload);
		return;
	}
	reload->phase = RELOAD_PROVISIONING;
	twins_list_in_record(router);
	if (mtus_prepare(&reload->mtus, router, reload->fresh, &reload->error) != 0 ||
	    !launch(reload, provision))
		refuse(reload);
}

static void after_thread(struct reload *reload)
{
	if (reload->result != 0)
		refuse(reload);
	else if (reload->phase == RELOAD_READING)
		after_reading(reload);
	else
		commit(reload);
}

bool reload_work(struct reload *reload)
{
	/* Begin the next reload a turn after the last ended, so its callers get its report. */
	if (reload->phase == RELOAD_IDLE && reload->wanted > reload->begun)
		begin(reload);
	else if (reload->phase == RELOAD_SETTLING)
		settle(reload);
	else if (reload->phase != RELOAD_IDLE && pthread_tryjoin_np(reload->thread, NULL) == 0)
		after_thread(reload);
	return reload->phase != RELOAD_IDLE || reload->wanted > reload->begun;
}

uint64_t reload_request(struct reload *reload)
{
	reload->wanted = reload->begun + 1;
	return reload->wanted;
}

json_t *reload_outcome(const struct reload *reload, uint64_t ticket, struct error *error)
{
	if (reload->ended < ticket)
		return NULL;
	if (reload->report == NULL)
		*error = reload->refusal;
	return json_incref(reload->report);
}

void reload_stop(struct reload *reload)
{
	if (reload->phase == RELOAD_READING && pthread_tryjoin_np(reload->thread, NULL) != 0) {
		pthread_detach(reload->thread);
		return;
	}
	/* Finish a reload that is changing Linux, so that the exit withdraws the right routes. */
	if (reload->phase == RELOAD_PROVISIONING) {
		pthread_join(reload->thread, NULL);
		after_thread(reload);
	}
	json_decref(reload->draft);
	end(reload, NULL);
}
