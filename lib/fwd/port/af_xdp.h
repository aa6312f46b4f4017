/*
 * A Linux interface's AF_XDP sockets, behind DPDK's net_af_xdp: a device for each queue, since that
 * driver takes several only from a NIC that has "combined" ones.
 *
 * The driver acts as if it owned the interface. It attaches a program of its own that would outlive
 * SIGKILL, detaches whatever is attached when it closes, and turns promiscuous mode off. So it is
 * shown a decoy: an interface of the same name in a private namespace, whose index is that of
 * `dummy_link` in the real one. Only its sockets, which it opens by name, reach the real interface.
 */
#pragma once

#include <net/if.h>

#include <rte_ethdev.h>
#include <rte_interrupts.h>

#include "fwd/linux/netns.h"
#include "fwd/port/xdp/maps.h"

enum {
	/* The driver keeps this many mbufs in each fill ring, and as many may await completion. */
	AF_XDP_STASH = 2 * 2048
};

struct af_xdp_site {
	const struct netns *netns;
	const char *interface;
	unsigned queues;
	int dummy_link; /* an interface that ends with fwd, where an XDP program does no harm */
};

struct af_xdp {
	struct af_xdp_site site;
	struct netns private;
	int decoy_fd, stub_fd;
	uint16_t first_ethdev, ethdevs;
	int sockets[STEER_QUEUES_MAX];
	struct rte_epoll_event watches[STEER_QUEUES_MAX];
};

/* `*made` needs closing even after a failure. The site's pointers are kept. */
int af_xdp_open(struct af_xdp **made, struct af_xdp_site site, struct error *error);
void af_xdp_close(struct af_xdp *device);

/* Once only. `pool` is one of POOL_PAGES. */
int af_xdp_start(struct af_xdp *device, struct rte_mempool *pool, unsigned descriptors,
                 struct error *error);

/* "zero-copy" where the driver has it, else "copy". */
const char *af_xdp_mode(const struct af_xdp *device);

/* Of all its queues together. */
struct rte_eth_stats af_xdp_stats(const struct af_xdp *device);

void af_xdp_watch(struct af_xdp *device, unsigned queue, int epoll_fd, void *context);
