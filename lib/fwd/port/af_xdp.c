#include "fwd/port/af_xdp.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <linux/if_xdp.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <bpf/libbpf.h>

#include "fwd/port/probe.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

static const _Alignas(8) unsigned char stub[] = {
#include "fwd/port/xdp/stub.bytes"
};

/* What a step that runs in another namespace needs. */
struct step {
	struct af_xdp *device;
	unsigned queue;
	struct rte_mempool *pool;
	unsigned descriptors;
	struct error *error;
};

static int make_decoy(struct af_xdp *device)
{
	struct ifreq request = {.ifr_flags = IFF_TAP};

	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", device->site.interface);
	device->decoy_fd = netns_open_file(&device->private, "/dev/net/tun", O_RDWR);
	if (device->decoy_fd < 0)
		return device->decoy_fd;
	return ioctl(device->decoy_fd, TUNSETIFINDEX, &device->site.dummy_link) == 0 &&
	                       ioctl(device->decoy_fd, TUNSETIFF, &request) == 0
	               ? 0
	               : -errno;
}

static int probe_queue(void *context)
{
	const struct step *step = context;
	struct af_xdp *device = step->device;
	char devargs[128];
	uint16_t ethdev;
	bool is_virtual;
	int result;

	if (rte_eth_dev_count_total() == RTE_MAX_ETHPORTS)
		return error_set(step->error, E2BIG,
		                 "DPDK has room for %d ports, and each XDP queue counts as one\n"
		                 "  use fewer queues: ethtool -L %s combined N",
		                 RTE_MAX_ETHPORTS, device->site.interface);
	snprintf(devargs, sizeof(devargs),
	         "net_af_xdp%u,iface=%s,start_queue=%u,xdp_prog=/proc/self/fd/%d",
	         rte_eth_dev_count_total(), device->site.interface, step->queue, device->stub_fd);
	result = probe_device(devargs, &ethdev, &is_virtual, step->error);
	if (result == 0 && device->ethdevs++ == 0)
		device->first_ethdev = ethdev;
	return result;
}

int af_xdp_open(struct af_xdp **made, struct af_xdp_site site, struct error *error)
{
	struct af_xdp *device = *made = calloc(1, sizeof(*device));
	struct step step = {.device = device, .error = error};
	int result;

	if (device == NULL)
		return error_set(error, ENOMEM, "out of memory");
	device->site = site;
	device->decoy_fd = -1;
	device->stub_fd = memfd_create("stub", MFD_CLOEXEC);
	result = write(device->stub_fd, stub, sizeof(stub)) < 0 ? -errno : 0;
	result = result ?: netns_open_private(&device->private) ?: make_decoy(device);
	if (result != 0)
		return error_set(error, -result,
		                 "cannot make a private network namespace: %s\n"
		                 "  run fwd as root, or with CAP_SYS_ADMIN and CAP_NET_ADMIN",
		                 strerror(-result));
	for (; result == 0 && step.queue < site.queues; step.queue++)
		result = netns_run(&device->private, probe_queue, &step);
	return result;
}

static int close_queues(void *context)
{
	const struct af_xdp *device = context;

	for (unsigned queue = 0; queue < device->ethdevs; queue++) {
		rte_eth_dev_stop(device->first_ethdev + queue);
		rte_eth_dev_close(device->first_ethdev + queue);
	}
	return 0;
}

void af_xdp_close(struct af_xdp *device)
{
	if (device == NULL)
		return;
	if (device->ethdevs > 0)
		netns_run(&device->private, close_queues, device);
	if (device->decoy_fd >= 0)
		close(device->decoy_fd);
	if (device->stub_fd >= 0)
		close(device->stub_fd);
	netns_close(&device->private, false);
	free(device);
}

/* The driver tells nobody its sockets. Each is found once, as one that is not yet non-blocking. */
static int claim_new_socket(void)
{
	DIR *folder = opendir("/proc/self/fd");
	const struct dirent *entry;
	int found = -ENOENT;

	if (folder == NULL)
		return -errno;
	while (found < 0 && (entry = readdir(folder)) != NULL) {
		int fd = (int)strtol(entry->d_name, NULL, 10), domain;

		if (getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){sizeof(domain)}) ==
		            0 &&
		    domain == AF_XDP && !(fcntl(fd, F_GETFL) & O_NONBLOCK))
			found = fcntl(fd, F_SETFL, O_NONBLOCK) == 0 ? fd : -errno;
	}
	closedir(folder);
	return found;
}

/* The driver never frees the program that it loads here. */
static int set_up_receiving(uint16_t ethdev, const struct step *step)
{
	int result;

#ifdef __SANITIZE_ADDRESS__
	__lsan_disable();
#endif
	result = rte_eth_rx_queue_setup(ethdev, 0, step->descriptors, SOCKET_ID_ANY, NULL,
	                                step->pool);
#ifdef __SANITIZE_ADDRESS__
	__lsan_enable();
#endif
	return result;
}

static int open_socket(void *context)
{
	const struct step *step = context;
	struct af_xdp *device = step->device;
	uint16_t ethdev = device->first_ethdev + step->queue;
	int result = rte_eth_dev_configure(ethdev, 1, 1, &(struct rte_eth_conf){0});

	result = result ?: set_up_receiving(ethdev, step);
	/* To make room for the next queue's. */
	bpf_xdp_detach(device->site.dummy_link, 0, NULL);
	result =
		result ?: rte_eth_tx_queue_setup(ethdev, 0, step->descriptors, SOCKET_ID_ANY, NULL);
	device->sockets[step->queue] = result ?: claim_new_socket();
	return RTE_MIN(device->sockets[step->queue], 0);
}

static int start_queue(void *context)
{
	const struct step *step = context;

	return rte_eth_dev_start(step->device->first_ethdev + step->queue);
}

int af_xdp_start(struct af_xdp *device, struct rte_mempool *pool, unsigned descriptors,
                 struct error *error)
{
	struct step step = {.device = device, .pool = pool, .descriptors = descriptors};

	/* Those of any net_af_xdp device that the config names itself. */
	while (claim_new_socket() >= 0)
		continue;
	for (; step.queue < device->ethdevs; step.queue++) {
		int result = netns_run(device->site.netns, open_socket, &step)
		                     ?: netns_run(&device->private, start_queue, &step);

		if (result != 0)
			return error_set(
				error, -result,
				"cannot open an AF_XDP socket on queue %u of %s\n"
				"  stop any program that has one there, and give fwd CAP_NET_RAW and CAP_IPC_LOCK",
				step.queue, device->site.interface);
	}
	return 0;
}

const char *af_xdp_mode(const struct af_xdp *device)
{
	struct xdp_options options = {0};

	getsockopt(device->sockets[0], SOL_XDP, XDP_OPTIONS, &options,
	           &(socklen_t){sizeof(options)});
	return options.flags & XDP_OPTIONS_ZEROCOPY ? "zero-copy" : "copy";
}

struct rte_eth_stats af_xdp_stats(const struct af_xdp *device)
{
	struct rte_eth_stats sum = {0};

	for (unsigned queue = 0; queue < device->ethdevs; queue++) {
		struct xdp_statistics socket = {0};
		struct rte_eth_stats driver = {0};

		rte_eth_stats_get(device->first_ethdev + queue, &driver);
		getsockopt(device->sockets[queue], SOL_XDP, XDP_STATISTICS, &socket,
		           &(socklen_t){sizeof(socket)});
		sum.ibytes += driver.ibytes;
		sum.obytes += driver.obytes;
		sum.imissed += socket.rx_dropped + socket.rx_ring_full;
		sum.ierrors += socket.rx_invalid_descs;
		sum.oerrors += socket.tx_invalid_descs;
	}
	return sum;
}

void af_xdp_watch(struct af_xdp *device, unsigned queue, int epoll_fd, void *context)
{
	device->watches[queue].epdata = (struct rte_epoll_data){.event = EPOLLIN, .data = context};
	rte_epoll_ctl(epoll_fd, EPOLL_CTL_ADD, device->sockets[queue], &device->watches[queue]);
}
