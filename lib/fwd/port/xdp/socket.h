/*
 * The AF_XDP socket on one queue of an interface. Its buffers are a pool's mbufs, one to a page, so
 * a frame passes from one XDP port to another without a copy.
 *
 * In zero-copy mode, Linux's own frames arrive in these buffers too. Two things keep them coming
 * while a worker is overloaded or stopped, so that a full receive ring drops only transit:
 *  - The socket is bound without XDP_USE_NEED_WAKEUP. With it, Intel's drivers stop the whole queue
 *    at the first frame that finds the ring full.
 *  - The kernel has enough buffers to fill the receive ring and the NIC's ring at once, and is
 *    given a new one before a worker takes any.
 */
#pragma once

#include <rte_mbuf.h>

#include "fwd/base/counter.h"
#include "fwd/linux/netns.h"

struct xdp_socket;

struct xdp_rings {
	unsigned rx, tx; /* the socket's, each a power of two */
	unsigned nic;    /* the NIC's own receive ring, or 0 if it has none */
};

struct xdp_socket_counters {
	uint64_t missed, rx_errors, tx_errors, rx_bytes, tx_bytes;
};

/* The most mbufs that such a socket holds. */
unsigned xdp_socket_mbufs(struct xdp_rings rings);

/*
 * `pool` has one mbuf in each page of one stretch of memory. Returns 0 or -errno, and `*made` needs
 * closing either way.
 */
int xdp_socket_open(struct xdp_socket **made, const struct netns *netns, const char *interface,
                    unsigned queue, struct rte_mempool *pool, struct xdp_rings rings);

/* The mbufs that it holds never return to the pool. Takes NULL. */
void xdp_socket_close(struct xdp_socket *socket);

int xdp_socket_fd(const struct xdp_socket *socket);
bool xdp_socket_is_zero_copy(const struct xdp_socket *socket);
void xdp_socket_add_counters(const struct xdp_socket *socket, struct xdp_socket_counters *sum);

/*
 * As rte_eth_rx_burst() and rte_eth_tx_burst(), for up to BURST_MAX packets. One thread may receive
 * while another transmits.
 */
unsigned xdp_socket_receive(struct xdp_socket *socket, struct rte_mbuf **packets, unsigned wanted);
unsigned xdp_socket_transmit(struct xdp_socket *socket, struct rte_mbuf **packets, unsigned count);
