/*
 * What DPDK's drivers need or do, and do not advertise. An unlisted driver is taken at its word,
 * but its interrupts are not used.
 */
#pragma once

#include <stdbool.h>

struct quirks {
	const char *driver;
	bool queues_in_pairs;       /* it insists on as many transmit queues as receive queues */
	bool rx_ring_power_of_two;  /* any other size turns its vector code off */
	unsigned tx_ring_step;      /* it refuses a ring that is no whole number of its batches */
	unsigned small_table_reach; /* the most queues that an RSS table of 128 entries can name */
	bool interrupts_work;       /* a packet has been seen to wake a worker, every time */
	bool checks_in_software;    /* asked for any checksum, it adds up all of every packet */
	bool judges_transport; /* asked to check TCP and UDP, it does no more than give a verdict */
	bool counts_crc;       /* in its byte counters */
	bool drops_by_queue;   /* it can spare other queues when one is full; see queue_drops.h */
	bool sends_pause_frames;  /* after every start, until told not to */
	bool has_spare_tx_queues; /* they need no receive queue beside them */
};

const struct quirks *quirks_of(const char *driver);
