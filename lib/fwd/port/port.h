/* One DPDK port. These calls are the control thread's; workers use port_io.h. */
#pragma once

#include <net/if.h>
#include <stdatomic.h>

#include <rte_spinlock.h>

#include "fwd/base/bounds.h"
#include "fwd/linux/link.h"
#include "fwd/port/af_xdp.h"
#include "fwd/port/negotiate.h"
#include "fwd/port/pool.h"
#include "fwd/port/quirks.h"

struct tx_lock {
	_Alignas(RTE_CACHE_LINE_SIZE) rte_spinlock_t spinlock;
};

struct port {
	/* Workers leave a port alone, from their next quiescent state, while this is false. */
	atomic_bool running;
	bool shares_tx; /* it may have fewer transmit queues than there are workers */
	uint16_t ethdev;
	struct af_xdp *xdp; /* or NULL. If set, DPDK has no `ethdev` for it */
	struct rte_mempool *pool;
	struct port_negotiated negotiated;

	char name[IFNAMSIZ];
	const char *driver;
	const struct quirks *quirks;
	bool opened, started;
	bool is_virtual;
	char tap_peer[IFNAMSIZ]; /* for net_tap: the Linux interface at the far end of its cable */
	unsigned node;
	unsigned mtu; /* as the device was started; Linux's own may since have been lowered */
	uint8_t mac[MAC_BYTES];
	bool promiscuous;     /* asked for */
	bool filter_is_wrong; /* it refused our MAC or all multicast, so must take everything */

	struct link_speed speed;   /* as port_has_link() last saw it */
	_Atomic uint32_t megabits; /* the fastest that frames may arrive; 0 if unknown */
	bool has_interrupts;
	rte_spinlock_t interrupt_lock; /* among workers: queues may share a mask register */
	struct tx_lock tx_locks[WORKERS_MAX];
};

/* The device's own counts since it was opened, which mean the same whatever the driver. */
struct device_counters {
	uint64_t missed; /* found no room in a receive ring or in the device */
	uint64_t rx_errors, tx_errors;
	uint64_t rx_bytes, tx_bytes; /* without the CRC */
};

/* Finds the device and negotiates with it. `port` is zeroed. */
int port_open(struct port *port, const char *name, const char *devargs, struct port_request request,
              struct error *error);

/*
 * The same for an XDP port.
 * Its MAC, MTU, filters and link stay Linux's, and it starts only once.
 */
int port_open_xdp(struct port *port, const char *name, struct af_xdp_site site,
                  struct port_request request, struct error *error);
void port_close(struct port *port);

/* The mbufs that all its rings can hold. */
unsigned port_descriptors(const struct port *port);

/* Configures and starts the device for `mtu`, restarting it if need be. `running` must be false. */
int port_start(struct port *port, struct pool_set *pools, unsigned mtu, struct error *error);

/* On a NIC, the far end loses its link. `running` must be false. */
void port_stop(struct port *port);

void port_set_mac(struct port *port, const uint8_t mac[MAC_BYTES]);
void port_set_promiscuous(struct port *port, bool promiscuous);

/* Adds a queue's interrupt, if it has one, to an epoll set for rte_epoll_wait(). */
void port_watch_queue(const struct port *port, unsigned queue, int epoll_fd, void *context);

/* Never waits for the link to settle. It also brings `speed` and `megabits` up to date. */
bool port_has_link(struct port *port);

struct device_counters port_device_counters(const struct port *port);

/* How soon the smallest frames could fill a receive ring. Workers may call it too. */
uint64_t port_fill_nanoseconds(const struct port *port);
