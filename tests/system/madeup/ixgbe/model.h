/*
 * A model of an 82599 under DPDK 22.11's ixgbe driver, as no emulator has the chip.
 *
 * Preloaded into a program, it takes over the ethdev calls and stands in for each PCI device that
 * the EAL is allowed. Port N's cable ends at the TAP interface wireN. What the driver refuses, the
 * model refuses with the same error. What the driver would punish in silence, with lost packets or
 * its slow code, ends the program with a message.
 *
 * MODEL_DRIVER names another driver to pass for. The chip stays the same, with the one or two ways
 * in which that driver's source differs. MODEL_SWITCHES names a folder, where a file acts on port
 * N:
 *
 *   stallN        a start, or a reading of the transceiver, lasts as long as the file is there
 *   resetN        the device dies, and asks for a reset; the model removes the file
 *   pf_downN      a reset fails, and so does a change of the multicast or VLAN filter
 *   no_jumboN     a start with an MTU above 1500 fails
 *   transceiverN  holds the transceiver's memory
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/epoll.h>

#include <rte_ethdev.h>
#include <rte_interrupts.h>
#include <rte_timer.h>

enum {
	NICS_MAX = 8,
	QUEUES_MAX = 64,
	RING_MIN = 64,
	RING_MAX = 4096,
	BATCH = 32, /* of vector receive, and of freeing what was sent */
	FRAME_MAX = 15872,
	OVERHEAD = RTE_ETHER_HDR_LEN + RTE_ETHER_CRC_LEN,
};

struct driver {
	const char *name;
	bool is_untrusted_vf;     /* it gets only the groups and VLANs that it has named */
	bool sends_pause_frames;  /* after each start */
	bool maps_queue_counters; /* or a queue's drops are not reported */
	bool keeps_link;          /* when it is stopped */
	bool has_watchdog;        /* an rte_timer finds it dead. A start clears its counters */
	bool hoards;              /* no real driver: it takes every mbuf */
};

struct ring {
	struct nic *nic;
	unsigned size; /* 0: not set up */
	struct rte_mbuf *slots[RING_MAX];
	atomic_ulong filled, emptied;
	atomic_bool in_use; /* a thread is inside its burst function */

	/* For receiving. */
	struct rte_mempool *pool;
	bool drops_when_full;
	atomic_bool interrupt_armed; /* as far as the program knows */
	unsigned vector;
	int interrupt_fd;
	struct rte_epoll_event interrupt;
};

struct nic {
	unsigned id;
	const struct driver *driver;
	char address[32];
	struct rte_ether_addr own_mac;
	int wire_fd, control_fd;
	pthread_t receiver;
	struct rte_eth_conf conf;
	unsigned rx_count, tx_count;
	struct ring *rx[QUEUES_MAX], *tx[QUEUES_MAX];
	void *no_callbacks[QUEUES_MAX];
	atomic_bool started;
	atomic_bool is_stalled, is_dead, is_torn_down;
	_Atomic uint16_t interrupt_mask; /* EIMS: a bit for each vector that may fire */
	struct rte_timer watchdog;
	rte_eth_dev_cb_fn on_reset;
	void *on_reset_context;

	pthread_mutex_t lock; /* for all below, which the chip's side shares */
	unsigned mtu;
	struct rte_ether_addr mac;
	bool promiscuous, all_multicast;
	struct rte_ether_addr groups[30];
	unsigned group_count;
	bool vlans[RTE_ETHER_MAX_VLAN_ID + 1];
	enum rte_eth_fc_mode flow_control;
	uint64_t pause_frames;
	bool is_mapped[QUEUES_MAX];
	struct rte_eth_stats stats;
	uint64_t queue_drops[16]; /* rx_qN_errors; not in `imissed` */
};

extern struct nic nics[NICS_MAX];

/* Ends the program unless the condition holds. */
#define DEMAND(condition, ...) \
	do { \
		if (!(condition)) { \
			fprintf(stderr, "ixgbe model: " __VA_ARGS__); \
			fputc('\n', stderr); \
			abort(); \
		} \
	} while (0)

/* A call to the driver that does something to what the chip's side shares. It gives 0. */
#define LOCKED(port, ...) \
	({ \
		DEMAND(!nics[port].is_stalled, "two threads are in the driver at once"); \
		DEMAND(!nics[port].is_torn_down, "the driver was called after a failed reset"); \
		pthread_mutex_lock(&nics[port].lock); \
		__VA_ARGS__; \
		pthread_mutex_unlock(&nics[port].lock); \
		0; \
	})

bool switch_is_on(const struct nic *nic, const char *name);
const struct driver *driver_chosen(void);
void driver_stall(struct nic *nic);
void driver_start(struct nic *nic);
void driver_stop(struct nic *nic);

void rings_start(struct nic *nic);
void rings_stop(struct nic *nic);
uint16_t rings_receive(void *queue, struct rte_mbuf **packets, uint16_t count);
uint16_t rings_transmit(void *queue, struct rte_mbuf **packets, uint16_t count);

/* The next free buffer of a receive ring, or NULL. rings_complete() hands it to the program. */
struct rte_mbuf *rings_next_buffer(struct ring *ring);
void rings_complete(struct ring *ring);

void wire_plug(struct nic *nic);
void wire_unplug(struct nic *nic);
void wire_set_laser(const struct nic *nic, bool on);
bool wire_has_light(const struct nic *nic);
void wire_send(struct nic *nic, const struct rte_mbuf *packet);
