#include "sflow/sampling.h"

#include <sys/mman.h>

#include "fwd/base/clock.h"
#include "sflow/backoff.h"
#include "sflow/exporter.h"
#include "sflow/flow_sample.h"
#include "sflow/talkers.h"

#define LEASE (60 * NANOSECONDS_PER_SECOND)
#define FLUSH_PERIOD (200 * NANOSECONDS_PER_MILLISECOND)

struct sampled_port {
	struct backoff backoff;
	uint64_t received, lost; /* at the last turn */
	uint64_t samples;
	uint32_t sequence; /* of the last that was exported */
};

struct sampling {
	struct datapath *datapath;
	unsigned port_count;
	struct sflow_config config;
	bool feeds_dashboard;
	uint64_t leased_until; /* for `fwdctl talkers` */

	bool is_on;
	uint64_t drained_at, flushed_at;
	struct sampled_port ports[PORTS_MAX];
	struct sample_tables tables;
	struct exporter exporter;

	/* Each second of the interval has its share of the interfaces' counter samples. */
	uint32_t counter_round, counter_second;

	json_t *dashboard_talkers; /* or NULL; it is dropped every second */
	struct talkers talkers;
	struct doorbell bell;
	struct sample_ring rings[];
};

static size_t size_for(const struct datapath *datapath)
{
	return sizeof(struct sampling) + datapath->worker_count * sizeof(struct sample_ring);
}

static void read_counters(struct sampling *sampling)
{
	for (unsigned index = 0; index < sampling->port_count; index++) {
		struct sampled_port *port = &sampling->ports[index];

		port->received = port->lost = 0;
		for (unsigned worker = 0; worker < sampling->datapath->worker_count; worker++) {
			port->received +=
				sampling->datapath->workers[worker]->counters[index].received;
			port->lost += sampling->rings[worker].lost[index];
		}
	}
}

static void publish_rate(struct sampling *sampling, unsigned port)
{
	_Atomic uint32_t *published = &sampling->datapath->live.sampling.rates[port];
	const uint32_t rate = sampling->is_on ? sampling->ports[port].backoff.rate : 0;

	/* Store only a change, as every worker reads this cache line at every burst. */
	if (*published != rate)
		*published = rate;
}

static void skip_sample(const struct sample *sample __rte_unused, void *context __rte_unused)
{
}

/* Has Linux back the rings with memory, so that no worker waits for it, and empties them. */
static void prepare_rings(struct sampling *sampling)
{
	madvise(sampling, size_for(sampling->datapath), MADV_POPULATE_WRITE);
	for (unsigned worker = 0; worker < sampling->datapath->worker_count; worker++)
		sample_ring_drain(&sampling->rings[worker], skip_sample, NULL);
}

/* Starts or stops the workers' sampling, or gives it the configured rate afresh. */
static void apply(struct sampling *sampling)
{
	const uint64_t now = clock_now();
	const bool was_on = sampling->is_on;

	sampling->is_on =
		sampling->config.is_on || sampling->feeds_dashboard || now < sampling->leased_until;
	if (sampling->is_on && !was_on) {
		prepare_rings(sampling);
		talkers_reset(&sampling->talkers, now);
		sampling->drained_at = now;
	}
	read_counters(sampling);
	for (unsigned index = 0; index < sampling->port_count; index++) {
		struct sampled_port *port = &sampling->ports[index];

		port->backoff = backoff_start(sampling->config.rate, sampling->config.max_samples,
		                              now, port->received);
		publish_rate(sampling, index);
	}
}

static void take_sample(const struct sample *sample, void *context)
{
	struct sampling *sampling = context;
	struct sampled_port *port = &sampling->ports[sample->port];
	struct sflow_flow flow;

	port->samples++;
	talkers_add(&sampling->talkers, sample, sampling->drained_at);
	if (sampling->config.collector_count == 0 ||
	    !sample_describe(sample, &sampling->tables, &flow))
		return;
	flow.sequence = ++port->sequence;
	flow.pool = port->received;
	flow.lost = port->lost;
	datagram_add_flow(exporter_reserve(&sampling->exporter), &flow);
}

/* Takes the workers' samples, and fits each port's rate to its traffic. */
static void drain_rings(struct sampling *sampling)
{
	uint64_t now;

	if (!sampling->is_on)
		return;
	now = clock_now();
	read_counters(sampling);
	for (unsigned index = 0; index < sampling->port_count; index++) {
		struct sampled_port *port = &sampling->ports[index];

		backoff_update(&port->backoff, now, port->received);
		publish_rate(sampling, index);
	}
	for (unsigned worker = 0; worker < sampling->datapath->worker_count; worker++)
		sample_ring_drain(&sampling->rings[worker], take_sample, sampling);
	sampling->drained_at = now;
	if (now - sampling->flushed_at >= FLUSH_PERIOD) {
		exporter_flush(&sampling->exporter);
		sampling->flushed_at = now;
	}
}

struct sampling *sampling_create(const struct config *config, struct datapath *datapath,
                                 const struct fib *fib, const struct mirror *mirror)
{
	/* Mapped, so that the rings take no memory until something is sampled. */
	struct sampling *sampling = mmap(NULL, size_for(datapath), PROT_READ | PROT_WRITE,
	                                 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (sampling == MAP_FAILED)
		return NULL;
	if (doorbell_init(&sampling->bell) != 0) {
		munmap(sampling, size_for(datapath));
		return NULL;
	}
	sampling->datapath = datapath;
	sampling->port_count = config->port_count;
	sampling->config = config->sflow;
	sampling->feeds_dashboard = config->dashboard.shows_talkers;
	sampling->tables.ifaces = &fib->ifaces;
	sampling->tables.mirror = mirror;
	sampling->counter_round = 1;
	exporter_init(&sampling->exporter, &sampling->config);
	datapath->live.sampling.rings = sampling->rings;
	datapath->live.sampling.bell = &sampling->bell;
	apply(sampling);
	return sampling;
}

void sampling_destroy(struct sampling *sampling)
{
	if (sampling == NULL)
		return;
	drain_rings(sampling);
	exporter_close(&sampling->exporter);
	json_decref(sampling->dashboard_talkers);
	doorbell_destroy(&sampling->bell);
	munmap(sampling, size_for(sampling->datapath));
}

const struct sflow_config *sampling_config(const struct sampling *sampling)
{
	return &sampling->config;
}

void sampling_configure(struct sampling *sampling, const struct sflow_config *config)
{
	if (sflow_config_equal(config, &sampling->config))
		return;
	drain_rings(sampling);
	exporter_close(&sampling->exporter);
	if (config->interval != sampling->config.interval) {
		sampling->counter_round += sampling->counter_second != 0;
		sampling->counter_second = 0;
	}
	sampling->config = *config;
	apply(sampling);
}

int sampling_fd(const struct sampling *sampling)
{
	return sampling->bell.fd;
}

void sampling_work(struct sampling *sampling, bool is_readable)
{
	doorbell_disarm(&sampling->bell, is_readable);
	doorbell_arm(&sampling->bell);
	drain_rings(sampling);
}

bool sampling_wants_counters(const struct sampling *sampling)
{
	return sampling->config.collector_count > 0 && sampling->config.interval > 0;
}

static void export_counters(struct sampling *sampling, const struct if_entries *entries)
{
	for (size_t i = 0; i < entries->list.count; i++) {
		const struct if_entry *entry = &entries->list.items[i];

		if (entry->ifindex % sampling->config.interval == sampling->counter_second)
			datagram_add_counters(exporter_reserve(&sampling->exporter), entry,
			                      sampling->counter_round);
	}
	exporter_flush(&sampling->exporter);
	sampling->counter_second = (sampling->counter_second + 1) % sampling->config.interval;
	sampling->counter_round += sampling->counter_second == 0;
}

void sampling_tick(struct sampling *sampling, const struct if_entries *entries)
{
	if (!sampling->is_on)
		return;
	json_decref(sampling->dashboard_talkers);
	sampling->dashboard_talkers = NULL;
	memset(&sampling->tables.gateways, 0, sizeof(sampling->tables.gateways));
	if (sampling_wants_counters(sampling))
		export_counters(sampling, entries);
	if (!sampling->config.is_on && !sampling->feeds_dashboard &&
	    clock_now() >= sampling->leased_until)
		apply(sampling);
}

json_t *sampling_talkers(struct sampling *sampling, unsigned limit)
{
	if (!sampling->config.is_on)
		sampling->leased_until = clock_now() + LEASE;
	if (!sampling->is_on)
		apply(sampling);
	drain_rings(sampling);
	if (sampling->drained_at - sampling->talkers.started_at < NANOSECONDS_PER_SECOND)
		return NULL;
	return talkers_report(&sampling->talkers, sampling->drained_at, limit);
}

json_t *sampling_dashboard_talkers(struct sampling *sampling)
{
	if (!sampling->feeds_dashboard)
		return json_null();
	if (sampling->dashboard_talkers == NULL)
		sampling->dashboard_talkers =
			talkers_report(&sampling->talkers, sampling->drained_at, TALKERS_USUAL);
	return json_incref(sampling->dashboard_talkers) ?: json_null();
}

json_t *sampling_json(const struct sampling *sampling)
{
	json_int_t samples = 0, lost = 0;
	json_t *rates;

	if (!sampling->is_on)
		return json_null();
	rates = json_array();
	for (unsigned index = 0; index < sampling->port_count; index++) {
		samples += (json_int_t)sampling->ports[index].samples;
		lost += (json_int_t)sampling->ports[index].lost;
		json_array_append_new(rates, json_integer(sampling->ports[index].backoff.rate));
	}
	return json_pack("{s:o, s:I, s:I, s:I, s:I}", "rates", rates, "samples", samples, "lost",
	                 lost, "datagrams", (json_int_t)sampling->exporter.sent, "unsent",
	                 (json_int_t)sampling->exporter.unsent);
}
