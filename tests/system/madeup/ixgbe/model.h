/*
 * A model of an 82599 under DPDK 22.11's ixgbe driver, as no emulator has the chip.
 *
 * Preloaded into a program, it takes over the ethdev calls and stands in for each PCI device that
 * the EAL is allowed. Port N's cable ends at the TAP interface wireN. What the driver refuses, the
 * model refuses with the same error. What the driver would punish in silence, with lost packets or
 * its slow code, ends the program with a message.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/epoll.h>

#include <rte_ethdev.h>
#include <rte_interrupts.h>

enum {
	NICS_MAX = 8,
	QUEUES_MAX = 64,
	RING_MIN = 64,
	RING_MAX = 4096,
	BATCH = 32, /* of vector receive, and of freeing what was sent */
	FRAME_MAX = 15872,
	OVERHEAD = RTE_ETHER_HDR_LEN + RTE_ETHER_CRC_LEN,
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
	atomic_bool interrupt_armed;
	int interrupt_fd;
	struct rte_epoll_event interrupt;
};

struct nic {
	unsigned id;
	char address[32];
	int wire_fd, control_fd;
	pthread_t receiver;
	struct rte_eth_conf conf;
	unsigned rx_count, tx_count;
	struct ring *rx[QUEUES_MAX], *tx[QUEUES_MAX];
	void *no_callbacks[QUEUES_MAX];
	atomic_bool started;

	pthread_mutex_t lock; /* for all below, which the chip's side shares */
	unsigned mtu;
	struct rte_ether_addr mac;
	bool promiscuous, all_multicast;
	struct rte_eth_stats stats;
	uint64_t queue_drops[16]; /* rx_qN_errors; not in `imissed` */
};

/* Ends the program unless the condition holds. */
#define DEMAND(condition, ...) \
	do { \
		if (!(condition)) { \
			fprintf(stderr, "ixgbe model: " __VA_ARGS__); \
			fputc('\n', stderr); \
			abort(); \
		} \
	} while (0)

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
