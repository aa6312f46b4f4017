/*
 * An echo server on TCP port 7 of the first DPDK port, for any IPv4 or IPv6 address.
 *
 *   cc echo.c $(pkg-config --cflags --libs sockrx) -o echo
 *   ./echo --no-huge --no-pci --vdev net_tap0,iface=echo0
 *
 * The main thread is the worker, and sleeps when it has nothing to do. A second thread serves all
 * clients from a poller, which it waits on with epoll beside a descriptor of its own.
 *
 * It speaks neither ARP nor ND, so its one neighbour needs a static entry for it, with any MAC.
 */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <time.h>

#include <rte_ethdev.h>
#include <sockrx/driver.h>
#include <sockrx/stats.h>

enum {
	PORT = 0,
	BURST = 32,
	RING = 1024,
	MBUFS = 8191,
	ECHO_PORT = 7,
	PIECES = 64,
	LONGEST_NAP_MS = 1 /* the port cannot wake the worker, so its ring must bridge a nap */
};

struct echo_server {
	struct sockrx *stack;
	struct sockrx_poller *poller;
	struct sockrx_listener *listeners[2];
	int signals;
	atomic_bool has_stopped;

	struct rte_ether_hdr last; /* of the last packet received */
	int bell;                  /* an eventfd that ends the worker's nap */
	atomic_bool is_napping;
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

/* Sends bytes back from where they lie. Those that do not fit stay unread until there is room. */
static void echo(struct sockrx_poller *poller, struct sockrx_socket *socket)
{
	struct iovec pieces[PIECES];
	unsigned count = PIECES;
	ssize_t lent = sockrx_borrow(socket, pieces, &count, SOCKRX_DONTWAIT), sent = lent;

	if (lent > 0) {
		sent = sockrx_sendv(socket, pieces, count, SOCKRX_DONTWAIT);
		sockrx_release(socket, sent > 0 ? sent : 0);
	}
	if (sent > 0 || sent == -EAGAIN) {
		sockrx_watch(socket, poller, sent < lent ? SOCKRX_WRITABLE : SOCKRX_READABLE,
		             socket);
		return;
	}
	if (sockrx_error(socket))
		fprintf(stderr, "echo: lost a client: %s\n", strerror(-sockrx_error(socket)));
	sockrx_close(socket);
}

/* An event's context is a listener or a socket. */
static void serve_event(struct echo_server *server, void *handle)
{
	struct sockrx_socket *socket;

	if (handle != server->listeners[0] && handle != server->listeners[1])
		echo(server->poller, handle);
	else if (sockrx_accept(handle, 0, &socket) == 0)
		sockrx_watch(socket, server->poller, SOCKRX_READABLE, socket);
}

static void add_to_epoll(int epoll, int fd)
{
	struct epoll_event event = {.events = EPOLLIN, .data.fd = fd};

	require(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) == 0, "wait on a descriptor");
}

static void *serve(void *context)
{
	struct echo_server *server = context;
	int epoll = epoll_create1(0);
	struct epoll_event ready = {.data.fd = -1};

	add_to_epoll(epoll, sockrx_poller_fd(server->poller));
	add_to_epoll(epoll, server->signals);
	while (epoll_wait(epoll, &ready, 1, -1) < 0 || ready.data.fd != server->signals) {
		struct sockrx_event events[BURST];
		int count = sockrx_poller_wait(server->poller, events, BURST, 0);

		for (int i = 0; i < count; i++)
			serve_event(server, events[i].context);
	}
	sockrx_stop(server->stack);
	server->has_stopped = true;
	return NULL;
}

static pthread_t start_serving(struct echo_server *server)
{
	pthread_t thread;

	require(sockrx_poller_create(server->stack, &server->poller) == 0, "make a poller");
	for (int i = 0; i < 2; i++) {
		struct sockrx_listen_config config = {
			.size = sizeof(config),
			.address = {.family = i == 0 ? AF_INET : AF_INET6, .port = ECHO_PORT}};

		require(sockrx_listen(server->stack, &config, &server->listeners[i]) == 0,
		        "listen");
		sockrx_watch_listener(server->listeners[i], server->poller, server->listeners[i]);
	}
	require(pthread_create(&thread, NULL, serve, server) == 0, "start a thread");
	return thread;
}

static void wake(void *context, unsigned worker __rte_unused)
{
	struct echo_server *server = context;

	if (atomic_exchange(&server->is_napping, false))
		eventfd_write(server->bell, 1);
}

/* Sets the flag first. Then either the deadline shows new work, or wake() sees the flag. */
static void nap(struct echo_server *server, const struct sockrx_worker *worker)
{
	struct pollfd bell = {.fd = server->bell, .events = POLLIN};
	eventfd_t rings;

	server->is_napping = true;
	if (sockrx_deadline(worker) > now_ns() && poll(&bell, 1, LONGEST_NAP_MS) > 0)
		eventfd_read(server->bell, &rings);
	server->is_napping = false;
}

static void transmit(void *context, unsigned worker __rte_unused, struct rte_mbuf **packets,
                     unsigned count)
{
	const struct rte_ether_hdr *received = &((struct echo_server *)context)->last;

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
	static struct echo_server server;
	struct sockrx_config config = {
		.size = sizeof(config), .context = &server, .output = transmit, .wake = wake};
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	server.signals = signalfd(-1, &signals, 0);
	server.bell = eventfd(0, 0);
	require(server.signals >= 0 && server.bell >= 0, "open descriptors");
	require(rte_eal_init(argc, argv) >= 0, "start DPDK");
	config.pool = rte_pktmbuf_pool_create("packets", MBUFS, 256, 0, RTE_MBUF_DEFAULT_BUF_SIZE,
	                                      SOCKET_ID_ANY);
	require(config.pool, "make a pool: give DPDK more memory");
	start_port(config.pool);
	require(sockrx_create(&config, &server.stack) == 0, "make the stack");
	pthread_t thread = start_serving(&server);
	struct sockrx_worker *worker = sockrx_worker(server.stack, 0);

	puts("echo: ready");
	fflush(stdout);
	while (!server.has_stopped) {
		struct rte_mbuf *packets[BURST];
		unsigned count = receive(server.stack, &server.last, packets);

		sockrx_input(worker, packets, count, now_ns());
		if (!sockrx_poll(worker, now_ns()) && count == 0)
			nap(&server, worker);
	}

	pthread_join(thread, NULL);
	sockrx_poll(worker, now_ns());
	print_counters(server.stack);
	sockrx_destroy(server.stack);
	rte_eth_dev_stop(PORT);
	rte_eth_dev_close(PORT);
	return rte_eal_cleanup();
}
