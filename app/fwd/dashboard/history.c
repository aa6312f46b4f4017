#include "dashboard/history.h"

#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

/* Each list ends with NULL. */
static const char *const PORT_FIELDS[] = {
	"name", "received", "sent", "rx_bytes", "tx_bytes", "missed", "punted", "dropped", NULL,
};
static const char *const WORKER_FIELDS[] = {"load", "bursts", NULL};
static const char *const SERVICE_FIELDS[] = {
	"name", "bytes_received", "bytes_acked", "bytes_read", "reads", "read_locks", NULL,
};
static const char *const FLOW_FIELDS[] = {"added", "removed", NULL};

static json_t *excerpt(const json_t *object, const char *const *fields)
{
	json_t *result = json_object();

	for (const char *const *field = fields; *field != NULL; field++)
		json_object_set(result, *field, json_object_get(object, *field));
	return result;
}

static json_t *excerpts(const json_t *objects, const char *const *fields)
{
	json_t *result = json_array(), *object;
	size_t i;

	json_array_foreach(objects, i, object) {
		json_array_append_new(result, excerpt(object, fields));
	}
	return result;
}

static json_t *without_zeros(json_t *counters)
{
	json_t *result = json_object(), *count;
	const char *name;

	json_object_foreach(counters, name, count) {
		if (json_integer_value(count) != 0)
			json_object_set(result, name, count);
	}
	return result;
}

static json_t *with_reasons(json_t *sample, const json_t *counters)
{
	json_object_set_new(sample, "drops", without_zeros(json_object_get(counters, "drops")));
	json_object_set_new(sample, "punts", without_zeros(json_object_get(counters, "punts")));
	return sample;
}

static json_t *port_samples(const json_t *ports)
{
	json_t *samples = json_array(), *port;
	size_t i;

	json_array_foreach(ports, i, port) {
		json_array_append_new(samples, with_reasons(excerpt(port, PORT_FIELDS), port));
	}
	return samples;
}

static json_t *sample_of(const json_t *snapshot)
{
	json_t *sample = json_object();

	json_object_set(sample, "uptime_seconds", json_object_get(snapshot, "uptime_seconds"));
	with_reasons(sample, json_object_get(snapshot, "totals"));
	json_object_set_new(sample, "ports", port_samples(json_object_get(snapshot, "ports")));
	json_object_set_new(sample, "workers",
	                    excerpts(json_object_get(snapshot, "workers"), WORKER_FIELDS));
	json_object_set_new(sample, "services",
	                    excerpts(json_object_get(snapshot, "services"), SERVICE_FIELDS));
	json_object_set_new(sample, "flows",
	                    excerpt(json_object_get(snapshot, "flows"), FLOW_FIELDS));
	return sample;
}

static json_int_t unix_microseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

void history_add(struct history *history, const json_t *snapshot)
{
	char **slot = &history->samples[history->count % HISTORY_SAMPLES];
	json_t *sample = sample_of(snapshot);
	char *text = json_dumps(sample, JSON_COMPACT | JSON_REAL_PRECISION(13));

	json_decref(sample);
	if (text == NULL)
		return;
	free(*slot);
	*slot = text;
	if (history->count++ == 0)
		history->run = unix_microseconds();
}

void history_write(const struct history *history, uint64_t first, FILE *out)
{
	if (history->count > HISTORY_SAMPLES && first < history->count - HISTORY_SAMPLES)
		first = history->count - HISTORY_SAMPLES;
	fprintf(out, "{\"run\":%" JSON_INTEGER_FORMAT ",\"next\":%" PRIu64 ",\"samples\":[",
	        history->run, history->count);
	for (uint64_t number = first; number < history->count; number++)
		fprintf(out, "%s%s", number > first ? "," : "",
		        history->samples[number % HISTORY_SAMPLES]);
	fputs("]}", out);
}

void history_free(struct history *history)
{
	for (unsigned i = 0; i < HISTORY_SAMPLES; i++)
		free(history->samples[i]);
}
