/* The UDP discard services. They run wholly on the workers, so no queue can lose a datagram. */
#pragma once

#include <rte_mbuf.h>

#include "config/service.h"
#include "fwd/forward/forward.h"
#include "fwd/port/counters.h"

/* One worker's. Each datagram that the service gets adds to exactly one of the last five. */
struct udp_counters {
	_Alignas(RTE_CACHE_LINE_SIZE) counter_t bytes;
	counter_t bytes_sent, datagrams_sent;
	counter_t datagrams;
	counter_t not_allowed, bad_checksums, malformed, fragments;
};

struct udp_entry {
	const struct service_settings *settings;
	struct udp_counters *counters; /* for each worker */
	struct iperf3_udp *iperf3;     /* or NULL */
};

/* The services that take datagrams. Workers only read it. The control thread replaces it whole. */
struct udp_table {
	unsigned count, iperf3_count;
	struct udp_entry entries[SERVICES_MAX]; /* of discard services */
	struct udp_entry iperf3[SERVICES_MAX];
};

static inline void udp_table_add(struct udp_table *table, struct udp_entry entry)
{
	if (entry.iperf3 != NULL)
		table->iperf3[table->iperf3_count++] = entry;
	else
		table->entries[table->count++] = entry;
}

/* Counts a packet, which starts at its IP header, if it is for a service. Says whether it was. */
bool udp_discard(const struct udp_table *table, unsigned worker, const struct rte_mbuf *packet,
                 bool verify);

/* A service never answers, so each of its datagrams is new. */
enum service_claim udp_discard_claim(const struct udp_table *table, const struct ip_packet *packet);
