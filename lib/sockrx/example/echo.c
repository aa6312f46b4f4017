/*
 * An echo server on TCP port 7 of the first DPDK port, for any IPv4 or IPv6 address.
 *
 *   cc echo.c $(pkg-config --cflags --libs sockrx) -o echo
 *   ./echo --no-huge --no-pci --vdev net_tap0,iface=echo0
 *
 * It speaks neither ARP nor ND, so its one neighbour needs a static entry for it, with any MAC.
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>

#include <rte_ethdev.h>
#include <sockrx/driver.h>
#include <sockrx/stats.h>

enum {
	PORT = 0,
	BURST = 32,
	RING = 1024,
	MBUFS = 8191,
	ECHO_PORT = 7
};

static void require(bool done, const char *what)
{
	if (!done)
		rte_exit(EXIT_FAILURE, "cannot %s\n", what);
}

static uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

static void echo(struct sockrx_socket *socket)
{
	char buffer[65536];
	ssize_t size;

	while ((size = sockrx_recv(socket, buffer, sizeof(buffer), 0)) > 0 &&
	       sockrx_send(socket, buffer, size, 0) == size)
		;
	sockrx_close(socket);
}

/* One client at a time for each listener; a poller would serve many. */
static void *serve(void *listener)
{
	for (struct sockrx_socket *socket; sockrx_accept(listener, SOCKRX_FOREVER, &socket) == 0;)
		echo(socket);
	return NULL;
}

static pthread_t start_server(struct sockrx *stack, int family)
{
	struct sockrx_listen_config config = {.size = sizeof(config),
	                                      .address = {.family = family, .port = ECHO_PORT}};
	struct sockrx_listener *listener;
	pthread_t thread;

	require(sockrx_listen(stack, &config, &listener) == 0, "listen");
	require(rte_ctrl_thread_create(&thread, "echo", NULL, serve, listener) == 0,
	        "start a thread");
	return thread;
}

/* `context` is the Ethernet header of the last packet received. */
static void transmit(void *context, unsigned worker __rte_unused, struct rte_mbuf **packets,
                     unsigned count)
{
	const struct rte_ether_hdr *received = context;

	for (unsigned i = 0; i < count; i++) {
		bool ipv4 = *rte_pktmbuf_mtod(packets[i], uint8_t *) >> 4 == 4;
		struct rte_ether_hdr *header =
			(void *)rte_pktmbuf_prepend(packets[i], sizeof(*header));

		header->dst_addr = received->src_addr;
		header->src_addr = received->dst_addr;
		header->ether_type = htons(ipv4 ? RTE_ETHER_TYPE_IPV4 : RTE_ETHER_TYPE_IPV6);
	}
	unsigned sent = rte_eth_tx_burst(PORT, 0, packets, count);

	rte_pktmbuf_free_bulk(packets + sent, count - sent);
}

static unsigned receive(struct sockrx *stack, struct rte_ether_hdr *last, struct rte_mbuf **packets)
{
	unsigned count = rte_eth_rx_burst(PORT, 0, packets, BURST), kept = 0;

	for (unsigned i = 0; i < count; i++) {
		const struct rte_ether_hdr *header = rte_pktmbuf_mtod(packets[i], void *);

		if (rte_pktmbuf_adj(packets[i], sizeof(*header)) &&
		    (header->ether_type == htons(RTE_ETHER_TYPE_IPV4) ||
		     header->ether_type == htons(RTE_ETHER_TYPE_IPV6)) &&
		    sockrx_owns(stack, packets[i])) {
			*last = *header;
			packets[kept++] = packets[i];
		} else {
			rte_pktmbuf_free(packets[i]);
		}
	}
	return kept;
}

static void start_port(struct rte_mempool *pool)
{
	require(rte_eth_dev_configure(PORT, 1, 1, &(struct rte_eth_conf){0}) == 0 &&
	                rte_eth_rx_queue_setup(PORT, 0, RING, SOCKET_ID_ANY, NULL, pool) == 0 &&
	                rte_eth_tx_queue_setup(PORT, 0, RING, SOCKET_ID_ANY, NULL) == 0 &&
	                rte_eth_dev_start(PORT) == 0 && rte_eth_promiscuous_enable(PORT) == 0,
	        "start port 0: name one with --vdev or -a");
}

static void print_counters(struct sockrx *stack)
{
	uint64_t values[SOCKRX_COUNTERS];

	sockrx_counters(stack, values, SOCKRX_COUNTERS);
	for (unsigned i = 0; i < SOCKRX_COUNTERS; i++)
		if (values[i])
			printf("%s %" PRIu64 "\n", sockrx_counter_name(i), values[i]);
}

int main(int argc, char **argv)
{
	struct rte_ether_hdr last;
	struct sockrx_config config = {
		.size = sizeof(config), .context = &last, .output = transmit};
	struct sockrx *stack;
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	require(rte_eal_init(argc, argv) >= 0, "start DPDK");
	config.pool = rte_pktmbuf_pool_create("packets", MBUFS, 256, 0, RTE_MBUF_DEFAULT_BUF_SIZE,
	                                      SOCKET_ID_ANY);
	require(config.pool, "make a pool: give DPDK more memory");
	start_port(config.pool);
	require(sockrx_create(&config, &stack) == 0, "make the stack");
	pthread_t ipv4 = start_server(stack, AF_INET), ipv6 = start_server(stack, AF_INET6);
	struct sockrx_worker *worker = sockrx_worker(stack, 0);

	puts("echo: ready");
	fflush(stdout);
	for (unsigned turn = 0;
	     turn % 1024 || sigtimedwait(&signals, NULL, &(struct timespec){0}) < 0; turn++) {
		struct rte_mbuf *packets[BURST];
		unsigned count = receive(stack, &last, packets);

		sockrx_input(worker, packets, count, now_ns());
		sockrx_poll(worker, now_ns());
	}

	sockrx_stop(stack);
	pthread_join(ipv4, NULL);
	pthread_join(ipv6, NULL);
	sockrx_poll(worker, now_ns());
	print_counters(stack);
	sockrx_destroy(stack);
	rte_eth_dev_stop(PORT);
	rte_eth_dev_close(PORT);
	return rte_eal_cleanup();
}
