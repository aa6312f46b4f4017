/* A Linux interface's AF_XDP sockets, one for each queue, as the device of an XDP port. */
#pragma once

#include <rte_ethdev.h>
#include <rte_interrupts.h>

#include "fwd/port/xdp/maps.h"
#include "fwd/port/xdp/nic.h"
#include "fwd/port/xdp/socket.h"

struct af_xdp_site {
	const struct netns *netns;
	const struct nic *nic;
};

struct af_xdp {
	struct xdp_socket *sockets[STEER_QUEUES_MAX];
	struct af_xdp_site site;
	struct xdp_rings rings;
	struct rte_epoll_event watches[STEER_QUEUES_MAX];
};

/* Keeps the site's pointers. Returns NULL if memory has run out. */
struct af_xdp *af_xdp_create(struct af_xdp_site site, unsigned rx_descriptors,
                             unsigned tx_descriptors);
void af_xdp_close(struct af_xdp *device);

/* Opens the sockets, once only. `pool` is one of POOL_PAGES. */
int af_xdp_start(struct af_xdp *device, struct rte_mempool *pool, struct error *error);

/* "zero-copy" where the driver has it, else "copy". */
const char *af_xdp_mode(const struct af_xdp *device);

/* Of all its queues together. */
struct rte_eth_stats af_xdp_stats(const struct af_xdp *device);

void af_xdp_watch(struct af_xdp *device, unsigned queue, int epoll_fd, void *context);
