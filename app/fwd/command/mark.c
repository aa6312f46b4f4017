#include "command/mark.h"

#include <sockrx/stats.h>

#include "command/commands.h"
#include "fwd/base/clock.h"
#include "router/stats.h"

static bool is_counter(const char *key)
{
	static const char *const counters[] = {
		"received", "from_linux", "generated",   "sent",
		"punted",   "merged",     "consumed",    "dropped",
		"visits",   "quota_hits", "punts",       "drops",
		"missed",   "rx_errors",  "tx_errors",   "rx_bytes",
		"tx_bytes", "passed",     "busy_cycles", "bursts",
		"accepted", "errors",     "datagrams",   "reader_cpu_seconds",
		"added",    "removed",    "refused",     "resyncs",
		"samples",  "lost",       "unsent",
	};

	for (size_t i = 0; i < RTE_DIM(counters); i++) {
		if (strcmp(key, counters[i]) == 0)
			return true;
	}
	for (unsigned i = 0; i < SOCKRX_COUNTERS; i++) {
		if (strcmp(key, sockrx_counter_name(i)) == 0)
			return true;
	}
	return false;
}

/* A counter that is lower than at the mark has begun again since, from zero. */
static void subtract_number(json_t *now, const json_t *then)
{
	if (json_is_integer(now) && json_integer_value(now) >= json_integer_value(then))
		json_integer_set(now, json_integer_value(now) - json_integer_value(then));
	else if (json_is_real(now) && json_real_value(now) >= json_real_value(then))
		json_real_set(now, json_real_value(now) - json_real_value(then));
}

/* For a number, or an object or array of numbers. */
static void subtract(json_t *now, const json_t *then)
{
	const char *key;
	json_t *value;
	size_t index;

	subtract_number(now, then);
	json_object_foreach(now, key, value) {
		subtract_number(value, json_object_get(then, key));
	}
	json_array_foreach(now, index, value) {
		subtract_number(value, json_array_get(then, index));
	}
}

static void subtract_counters(json_t *now, const json_t *then)
{
	const char *key;
	json_t *value;

	json_object_foreach(now, key, value) {
		if (is_counter(key))
			subtract(value, json_object_get(then, key));
	}
}

/* The item of `list` with the same `identity`. Lists keep their order, so it starts at `next`. */
static const json_t *counterpart(const json_t *item, const json_t *list, const char *identity,
                                 size_t *next)
{
	for (size_t tried = 0, size = json_array_size(list); tried < size; tried++) {
		const json_t *candidate = json_array_get(list, (*next)++ % size);

		if (identity == NULL || json_equal(json_object_get(item, identity),
		                                   json_object_get(candidate, identity)))
			return candidate;
	}
	return NULL;
}

static void subtract_list(json_t *now, const json_t *then, const char *identity)
{
	size_t index, next = 0;
	json_t *item;

	json_array_foreach(now, index, item) {
		const json_t *earlier = counterpart(item, then, identity, &next);

		subtract_counters(item, earlier);
		subtract_counters(json_object_get(item, "xdp"), json_object_get(earlier, "xdp"));
	}
}

static json_t *with_age(const struct mark *mark, json_t *answer, struct error *error)
{
	if (mark->stats == NULL) {
		error_format(error, "no mark has been set since fwd started\n  run: fwdctl mark");
		json_decref(answer);
		return NULL;
	}
	json_object_set_new(answer, "mark_seconds",
	                    json_real(seconds_between(mark->time, clock_now())));
	return answer;
}

json_t *mark_subtract_stats(const struct mark *mark, json_t *stats, struct error *error)
{
	static const char *const objects[] = {"totals", "tcp", "flows", "sampling"};
	static const struct {
		const char *key, *identity;
	} lists[] = {{"ports", "name"},       {"bonds", "ifindex"}, {"vlans", "ifindex"},
	             {"macvlans", "ifindex"}, {"services", "name"}, {"workers", NULL}};

	for (size_t i = 0; i < RTE_DIM(objects); i++)
		subtract_counters(json_object_get(stats, objects[i]),
		                  json_object_get(mark->stats, objects[i]));
	for (size_t i = 0; i < RTE_DIM(lists); i++)
		subtract_list(json_object_get(stats, lists[i].key),
		              json_object_get(mark->stats, lists[i].key), lists[i].identity);
	return with_age(mark, stats, error);
}

json_t *mark_subtract_xstats(const struct mark *mark, json_t *xstats, struct error *error)
{
	const char *port = json_string_value(json_object_get(xstats, "port"));

	subtract(json_object_get(xstats, "counters"), json_object_get(mark->xstats, port));
	return with_age(mark, xstats, error);
}

json_t *command_mark(struct command_context *context, struct control_call *call __rte_unused,
                     struct error *error __rte_unused)
{
	struct router *router = context->router;
	struct mark *mark = &context->mark;

	if (port_states_are_busy(router))
		return NULL;
	json_decref(mark->stats);
	json_decref(mark->xstats);
	*mark = (struct mark){clock_now(), stats_snapshot(router), json_object()};
	for (unsigned i = 0; i < router->config->port_count; i++) {
		struct error unused;

		json_object_set_new(mark->xstats, router->ports[i].name,
		                    xstats_json(&router->ports[i], &unused));
	}
	return json_object();
}
