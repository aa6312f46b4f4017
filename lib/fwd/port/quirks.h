/*
 * What DPDK's drivers need or do, and do not advertise. An unlisted driver is taken at its word,
 * but its interrupts are not used.
 */
#pragma once

#include <stdbool.h>

struct quirks {
	const char *driver;

	/* Queues. */
	bool queues_in_pairs;       /* it insists on as many transmit queues as receive queues */
	bool queues_power_of_two;   /* it takes no other number of them */
	bool spreads_without_rss;   /* its host gives each flow a queue */
	unsigned small_table_reach; /* the most queues that an RSS table of 128 entries can name */
	bool has_spare_tx_queues;   /* they need no receive queue beside them */
	bool drops_by_queue; /* it can spare other queues when one is full; see queue_drops.h */
	bool maps_queue_counters; /* it reports those drops only for queues that it is told of */

	/* Rings. A driver refuses another size, rounds it up, or leaves its vector code. */
	bool rx_ring_power_of_two, tx_ring_power_of_two;
	unsigned rx_ring_step, tx_ring_step;
	bool fills_two_rings;  /* for each receive queue */
	bool keeps_rx_buffers; /* they stay in its rings through a stop and a start */

	/* Filters. */
	bool promiscuous_for_vlans; /* it drops tagged frames unless it is promiscuous */
	bool filters_vlans;         /* it has to be given each VLAN's id */
	unsigned multicast_slots;   /* it may ignore all-multicast, and takes this many groups */

	/* The link. */
	bool stop_drops_link;
	bool shares_with_linux; /* Linux keeps an interface for it, which goes down with the link */
	bool sends_pause_frames; /* after every start, until told not to */

	bool interrupts_work;    /* a packet has been seen to wake a worker, every time */
	bool checks_in_software; /* asked for any checksum, it adds up all of every packet */
	bool judges_transport; /* asked to check TCP and UDP, it does no more than give a verdict */
	bool counts_crc;       /* in its byte counters */
};

const struct quirks *quirks_of(const char *driver);
