/* Tells what a worker's sample means: its interfaces, its next hop, and why it was discarded. */
#pragma once

#include "fwd/mirror/gateways.h"
#include "fwd/worker/sampler.h"
#include "sflow/datagram.h"

/* Finds the IP packet behind any tags, as far as it was sampled. False if there is none. */
bool sample_parse(const struct sample *sample, struct ip_packet *packet);

/* Whether fwd dropped it, or punted it only for Linux to refuse. */
bool sample_is_discarded(const struct sample *sample);

struct sample_tables {
	const struct iface_table *ifaces;
	const struct mirror *mirror;
	struct gateway_cache gateways;
};

/*
 * Fills in all but the sequence, the pool and the lost samples. `flow` then points into `sample`.
 * Returns false if the port has lost its twin, and so its ifindex.
 */
bool sample_describe(const struct sample *sample, struct sample_tables *tables,
                     struct sflow_flow *flow);
