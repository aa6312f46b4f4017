#include "fwd/port/af_xdp.h"

#include <sys/epoll.h>

struct af_xdp *af_xdp_create(struct af_xdp_site site, unsigned rx_descriptors,
                             unsigned tx_descriptors)
{
	struct af_xdp *device = calloc(1, sizeof(*device));

	if (device == NULL)
		return NULL;
	device->site = site;
	device->rings = (struct xdp_rings){rx_descriptors, tx_descriptors, site.nic->rx_ring};
	return device;
}

void af_xdp_close(struct af_xdp *device)
{
	for (unsigned queue = 0; device != NULL && queue < STEER_QUEUES_MAX; queue++)
		xdp_socket_close(device->sockets[queue]);
	free(device);
}

int af_xdp_start(struct af_xdp *device, struct rte_mempool *pool, struct error *error)
{
	const struct nic *nic = device->site.nic;

	for (unsigned queue = 0; queue < nic->queues; queue++) {
		int result = xdp_socket_open(&device->sockets[queue], device->site.netns,
		                             nic->link.name, queue, pool, device->rings);

		if (result != 0)
			return error_set(
				error, -result,
				"cannot open an AF_XDP socket on queue %u of %s: %s\n  %s", queue,
				nic->link.name, strerror(-result),
				result == -EBUSY
					? "stop the program that has one there"
					: "run fwd as root, or with CAP_NET_RAW and CAP_IPC_LOCK");
	}
	return 0;
}

const char *af_xdp_mode(const struct af_xdp *device)
{
	return xdp_socket_is_zero_copy(device->sockets[0]) ? "zero-copy" : "copy";
}

struct rte_eth_stats af_xdp_stats(const struct af_xdp *device)
{
	struct xdp_socket_counters sum = {0};

	for (unsigned queue = 0; queue < device->site.nic->queues; queue++)
		xdp_socket_add_counters(device->sockets[queue], &sum);
	return (struct rte_eth_stats){.imissed = sum.missed,
	                              .ierrors = sum.rx_errors,
	                              .oerrors = sum.tx_errors,
	                              .ibytes = sum.rx_bytes,
	                              .obytes = sum.tx_bytes};
}

void af_xdp_watch(struct af_xdp *device, unsigned queue, int epoll_fd, void *context)
{
	device->watches[queue].epdata = (struct rte_epoll_data){.event = EPOLLIN, .data = context};
	rte_epoll_ctl(epoll_fd, EPOLL_CTL_ADD, xdp_socket_fd(device->sockets[queue]),
	              &device->watches[queue]);
}
