#include "top/rates.h"

#include <string.h>

#include "answer.h"

struct span {
	json_t *before, *after;
	double seconds;
};

static struct span member(struct span span, const char *key)
{
	return (struct span){json_object_get(span.before, key), json_object_get(span.after, key),
	                     span.seconds};
}

static double rate(struct span span, const char *key)
{
	return growth(span.before, span.after, key) / span.seconds;
}

static json_t *reason_rates(struct span span)
{
	json_t *object = json_object(), *count;
	const char *reason;

	json_object_foreach(span.after, reason, count) {
		if (rate(span, reason) > 0)
			json_object_set_new(object, reason, json_real(rate(span, reason)));
	}
	return object;
}

static json_t *port_rates(struct span port)
{
	return json_pack("{s:s, s:f, s:f, s:f, s:f, s:f, s:f, s:f, s:o, s:o}", "name",
	                 text(port.after, "name"), "received", rate(port, "received"), "sent",
	                 rate(port, "sent"), "rx_bytes", rate(port, "rx_bytes"), "tx_bytes",
	                 rate(port, "tx_bytes"), "missed", rate(port, "missed"), "punted",
	                 rate(port, "punted"), "dropped", rate(port, "dropped"), "punts",
	                 reason_rates(member(port, "punts")), "drops",
	                 reason_rates(member(port, "drops")));
}

static json_int_t burst_count(json_t *worker)
{
	json_int_t sum = 0;
	json_t *count;
	size_t bucket;

	json_array_foreach(json_object_get(worker, "bursts"), bucket, count) {
		sum += json_integer_value(count);
	}
	return sum;
}

static double ratio(double dividend, double divisor)
{
	return divisor > 0 ? dividend / divisor : 0;
}

static json_t *worker_rates(struct span worker)
{
	double bursts = burst_count(worker.after) - burst_count(worker.before);

	return json_pack("{s:I, s:f, s:f, s:f, s:f}", "cpu", number(worker.after, "cpu"),
	                 "received", rate(worker, "received"), "load", real(worker.after, "load"),
	                 "cycles_per_packet", real(worker.after, "cycles_per_packet"), "mean_burst",
	                 ratio(growth(worker.before, worker.after, "received"), bursts));
}

static json_t *service_rates(struct span service)
{
	double reads = rate(service, "reads");

	return json_pack("{s:s, s:I, s:f, s:f, s:f, s:f}", "name", text(service.after, "name"),
	                 "connections", number(service.after, "connections"), "bytes_received",
	                 rate(service, "bytes_received"), "bytes_acked",
	                 rate(service, "bytes_acked"), "bytes_per_read",
	                 ratio(rate(service, "bytes_read"), reads), "locks_per_read",
	                 ratio(rate(service, "read_locks"), reads));
}

/* Finds the same item in the earlier sample. A reload may move a service to another index. */
static json_t *find_earlier(json_t *earlier, json_t *item, size_t own_index)
{
	json_t *candidate;
	size_t index;

	if (*text(item, "name") == '\0')
		return json_array_get(earlier, own_index);
	json_array_foreach(earlier, index, candidate) {
		if (strcmp(text(candidate, "name"), text(item, "name")) == 0)
			return candidate;
	}
	return NULL;
}

static json_t *each(struct span array, json_t *(*rates_of)(struct span))
{
	json_t *list = json_array(), *item;
	size_t index;

	json_array_foreach(array.after, index, item) {
		struct span span = {find_earlier(array.before, item, index), item, array.seconds};

		json_array_append_new(list, rates_of(span));
	}
	return list;
}

json_t *rates_between(json_t *before, json_t *after)
{
	struct span span = {before, after,
	                    real(after, "uptime_seconds") - real(before, "uptime_seconds")};

	if (before == NULL || span.seconds <= 0)
		return NULL;
	return json_pack("{s:f, s:o, s:o, s:o, s:O?}", "seconds", span.seconds, "ports",
	                 each(member(span, "ports"), port_rates), "workers",
	                 each(member(span, "workers"), worker_rates), "services",
	                 each(member(span, "services"), service_rates), "diagnosis",
	                 json_object_get(after, "diagnosis"));
}
