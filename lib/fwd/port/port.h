/*
 * One DPDK port. These calls are the control thread's; workers use port_io.h. Once the router runs,
 * the calls that can take seconds are made through job.h.
 */
#pragma once

#include <net/if.h>
#include <stdatomic.h>

#include <rte_spinlock.h>

#include "fwd/base/bounds.h"
#include "fwd/linux/link.h"
#include "fwd/port/af_xdp.h"
#include "fwd/port/filter.h"
#include "fwd/port/negotiate.h"
#include "fwd/port/pool.h"
#include "fwd/port/quirks.h"

struct tx_lock {
	_Alignas(RTE_CACHE_LINE_SIZE) rte_spinlock_t spinlock;
};

/* The device's own counts since it was opened, which mean the same whatever the driver. */
struct device_counters {
	uint64_t missed; /* found no room in a receive ring or in the device */
	uint64_t rx_errors, tx_errors;
	uint64_t rx_bytes, tx_bytes; /* without the CRC */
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
	bool is_busy;                    /* a job has the device */
	atomic_bool wants_reset;         /* its driver has asked for one */
	bool is_broken;                  /* a reset has failed, and only another may be tried */
	bool link_is_forced_down;        /* and a start does not undo that */
	struct device_counters counters; /* as last read */
	struct device_counters cleared;  /* what the device had counted before it began again */

	struct link_speed speed;   /* as port_has_link() last saw it */
	_Atomic uint32_t megabits; /* the fastest that frames may arrive; 0 if unknown */
	bool has_interrupts;
	rte_spinlock_t interrupt_lock; /* among workers: queues may share a mask register */
	struct tx_lock tx_locks[WORKERS_MAX];
	struct port_filter filter;
};

/* Whether the control thread may call its driver now. */
static inline bool port_answers(const struct port *port)
{
	return !port->is_busy && !port->is_broken;
}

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

/* Configures and starts the device for `mtu`, and hands it to the workers. */
int port_start(struct port *port, struct pool_set *pools, unsigned mtu, struct error *error);

/*
 * The parts of that for a DPDK port. The first is slow, stops the device if need be, and may run
 * on any thread while `running` is false. The second is quick, and leaves `running` as it is.
 */
int port_start_device(struct port *port, struct pool_set *pools, unsigned mtu, struct error *error);
void port_finish_start(struct port *port, unsigned mtu);

/* These two are slow too. A stopped NIC's far end loses its link; after a reset, start it. */
void port_stop(struct port *port);
int port_reset(struct port *port, struct error *error);

/* Fails unless the port's pool has `needed` mbufs left, now that the receive rings are full. */
int port_check_pool(const struct port *port, unsigned needed, struct error *error);

/* Runs the timers that drivers have set, such as ena's watchdog. Call it a few times a second. */
void port_run_timers(void);

/* Adds a queue's interrupt, if it has one, to an epoll set for rte_epoll_wait(). */
void port_watch_queue(const struct port *port, unsigned queue, int epoll_fd, void *context);

/*
 * For a port that is not busy. It never waits for the link to settle, and also brings `speed` and
 * `megabits` up to date.
 */
bool port_has_link(struct port *port);

/* They stand still while the port does not answer, and go on through restarts and resets. */
struct device_counters port_device_counters(struct port *port);

/* How soon the smallest frames could fill a receive ring. Workers may call it too. */
uint64_t port_fill_nanoseconds(const struct port *port);
