/*
 * Real threads on both sides of every hand-off. It is a plain program because Criterion cannot
 * start under ThreadSanitizer.
 */
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "client.h"

enum {
	CLIENTS = 4,
	WORKERS = 2,
	SIZE = 2000000,
	BURST = 16,
	RCVBUF = 32768,
	SLEEPER_WRITES = 3000
};

struct world {
	struct tcp_rig *rig;
	pthread_mutex_t lock; /* the clients and the clock */
	struct client clients[CLIENTS];
	atomic_uint next_worker;
	atomic_bool finished;
};

static void from_server(void *context, const struct test_packet *packet)
{
	struct world *world = context;

	pthread_mutex_lock(&world->lock);
	client_hear(&world->clients[packet->peer_port - world->rig->peers[0].port], packet,
	            world->rig->now);
	pthread_mutex_unlock(&world->lock);
}

static void *work(void *context)
{
	struct world *world = context;
	struct tcp_rig *rig = world->rig;
	struct sockrx_worker *worker = sockrx_worker(rig->stack, world->next_worker++);

	for (unsigned turn = 0; !world->finished; turn++) {
		struct client *client = &world->clients[turn % CLIENTS];
		struct rte_mbuf *burst[BURST];
		struct test_packet packet;
		unsigned count = 0;
		bool done = true;

		pthread_mutex_lock(&world->lock);
		uint64_t now = rig->now += MS / 100;

		while (count < BURST && client_speak(client, &packet, now))
			burst[count++] = packet_build(rig->pool, client->peer, &packet);
		for (unsigned i = 0; i < CLIENTS; i++)
			done &= client_is_done(&world->clients[i]);
		pthread_mutex_unlock(&world->lock);
		sockrx_input(worker, burst, count, now);
		if (!sockrx_poll(worker, now) && !count)
			usleep(20);
		if (done)
			world->finished = true;
	}
	return NULL;
}

/* WAITALL asks for more than the socket's buffer holds. */
static void *echo_blocking(void *socket)
{
	uint8_t buffer[3 * RCVBUF];
	int64_t at = 0;

	for (int turn = 0;; turn++) {
		int flags = turn % 2 ? SOCKRX_WAITALL : 0;
		ssize_t size = sockrx_recv(socket, buffer, sizeof(buffer), flags);

		RTE_VERIFY(size >= 0 && pattern_matches(buffer, at, size));
		at += size;
		RTE_VERIFY(!flags || size == sizeof(buffer) || at == SIZE);
		if (size == 0)
			break;
		RTE_VERIFY(sockrx_send(socket, buffer, size, 0) == size);
	}
	sockrx_close(socket);
	return NULL;
}

static void *echo_polled(void *poller)
{
	struct sockrx_event event;

	while (sockrx_poller_wait(poller, &event, 1, SOCKRX_FOREVER) == 1) {
		struct iovec piece;
		unsigned count = 1;
		ssize_t size = sockrx_borrow(event.context, &piece, &count, SOCKRX_DONTWAIT);

		if (size == 0)
			sockrx_close(event.context);
		if (size <= 0)
			continue;
		size = sockrx_send(event.context, piece.iov_base, size, SOCKRX_DONTWAIT);
		sockrx_release(event.context, RTE_MAX(size, 0));
		sockrx_watch(event.context, poller, size > 0 ? SOCKRX_READABLE : SOCKRX_WRITABLE,
		             event.context);
	}
	return NULL;
}

static void inspect(void *context __rte_unused, const struct sockrx_listener *listener __rte_unused,
                    struct sockrx_socket *socket)
{
	RTE_VERIFY(sockrx_get(socket, SOCKRX_UNREAD_BYTES) >= 0 && sockrx_state(socket));
}

static pthread_t spawn(void *(*run)(void *), void *context)
{
	pthread_t thread;

	RTE_VERIFY(pthread_create(&thread, NULL, run, context) == 0);
	return thread;
}

/* Meanwhile this thread does what a control thread would. */
static void manage(struct world *world)
{
	struct sockrx_listen_config config = {.size = sizeof(config), .address = {AF_INET, 9, {0}}};
	struct sockrx_listener *listener;

	while (!world->finished) {
		sockrx_list(world->rig->stack, inspect, NULL);
		RTE_VERIFY(rig_counter(world->rig, SOCKRX_BYTES_READ) <= CLIENTS * SIZE);
		RTE_VERIFY(sockrx_listen(world->rig->stack, &config, &listener) == 0);
		usleep(500);
		sockrx_listener_close(listener);
	}
}

static void readers_echo_exactly(enum sockrx_receive receive)
{
	struct tcp_rig *rig =
		rig_start_with((struct sockrx_config){.workers = WORKERS},
	                       (struct sockrx_listen_config){.rcvbuf = RCVBUF, .receive = receive});
	struct world world = {.rig = rig, .lock = PTHREAD_MUTEX_INITIALIZER};
	pthread_t threads[WORKERS + CLIENTS];
	struct sockrx_poller *poller;
	unsigned count = 0;

	rig->hear = from_server;
	rig->hear_context = &world;
	for (unsigned i = 0; i < CLIENTS; i++) {
		struct test_packet syn;

		/* The rig learns sequence numbers from SYN-ACKs, without a lock. */
		client_init(&world.clients[i], rig_peer(rig, false), SIZE, i);
		client_speak(&world.clients[i], &syn, rig->now);
		rig->worker = i % WORKERS;
		rig_burst(rig, &rig->peers[i], &syn, 1);
	}
	RTE_VERIFY(sockrx_poller_create(rig->stack, &poller) == 0);
	pthread_t polling = spawn(echo_polled, poller);

	while (count < WORKERS)
		threads[count++] = spawn(work, &world);
	for (unsigned i = 0; i < CLIENTS; i++) {
		struct sockrx_socket *socket;

		RTE_VERIFY(sockrx_accept(rig->listeners[0], SOCKRX_FOREVER, &socket) == 0);
		if (i % 2)
			threads[count++] = spawn(echo_blocking, socket);
		else
			sockrx_watch(socket, poller, SOCKRX_READABLE, socket);
	}
	manage(&world);
	sockrx_poller_interrupt(poller);
	pthread_join(polling, NULL);
	while (count)
		pthread_join(threads[--count], NULL);
	RTE_VERIFY(rig_counter(rig, SOCKRX_BYTES_READ) == CLIENTS * SIZE);
	RTE_VERIFY(rig_counter(rig, SOCKRX_HANDOFFS) && rig_counter(rig, SOCKRX_WAKEUPS));
	if (receive == SOCKRX_STREAM)
		RTE_VERIFY(rig_counter(rig, SOCKRX_READ_LOCKS) == rig_counter(rig, SOCKRX_READS));
	rig_finish(rig);
	for (unsigned i = 0; i < CLIENTS; i++)
		client_fini(&world.clients[i]);
}

struct sleeper {
	struct tcp_rig *rig;
	sem_t wakeup;
	atomic_bool asleep, finished;
	atomic_uint sleeps;
	_Atomic int64_t heard;
};

static void ring_if_asleep(void *context)
{
	struct sleeper *sleeper = context;

	if (atomic_exchange(&sleeper->asleep, false))
		sem_post(&sleeper->wakeup);
}

static void note_heard(void *context, const struct test_packet *packet)
{
	((struct sleeper *)context)->heard = packet->at + packet->length;
}

/* The clock stands still, so no timer makes up for a lost wake-up. */
static void *work_and_sleep(void *context)
{
	struct sleeper *sleeper = context;
	struct tcp_rig *rig = sleeper->rig;

	while (!sleeper->finished) {
		rig_poll(rig);
		say(rig, &rig->peers[0], .ack = sleeper->heard);
		sleeper->asleep = true;
		if (sockrx_deadline(sockrx_worker(rig->stack, 0)) > rig->now &&
		    !sleeper->finished) {
			sleeper->sleeps++;
			sem_wait(&sleeper->wakeup);
		}
		sleeper->asleep = false;
	}
	return NULL;
}

static void a_sleeping_worker_misses_no_write(void)
{
	struct sleeper sleeper = {.rig = rig_start()};
	struct tcp_rig *rig = sleeper.rig;
	struct peer *peer = rig_connect(rig);

	sem_init(&sleeper.wakeup, 0, 0);
	rig->hear = note_heard;
	rig->wake = ring_if_asleep;
	rig->hear_context = &sleeper;
	pthread_t worker = spawn(work_and_sleep, &sleeper);

	/* Some writes race the worker on its way to sleep, and some find it there. */
	for (int64_t at = 0; at < SLEEPER_WRITES; at++) {
		uint8_t byte;

		pattern_fill(&byte, at, 1);
		RTE_VERIFY(sockrx_send(peer->socket, &byte, 1, 0) == 1);
		for (unsigned spin = 0; sleeper.heard <= at || (at % 16 == 0 && !sleeper.asleep);
		     spin++)
			if (spin > 2000)
				usleep(1);
	}
	sleeper.finished = true;
	sem_post(&sleeper.wakeup);
	pthread_join(worker, NULL);
	RTE_VERIFY(sleeper.sleeps > 0);
	rig->wake = NULL;
	rig_finish(rig);
	sem_destroy(&sleeper.wakeup);
}

static void *read_much(void *socket)
{
	uint8_t buffer[RCVBUF];

	RTE_VERIFY(sockrx_recv(socket, buffer, sizeof(buffer), 0) == 5000);
	RTE_VERIFY(sockrx_recv(socket, buffer, sizeof(buffer), 0) == -ESHUTDOWN);
	return NULL;
}

static void *write_much(void *socket)
{
	uint8_t buffer[RCVBUF];

	pattern_fill(buffer, 0, sizeof(buffer));
	RTE_VERIFY(sockrx_send(socket, buffer, sizeof(buffer), 0) == 4096);
	RTE_VERIFY(sockrx_send(socket, buffer, sizeof(buffer), 0) == -ESHUTDOWN);
	return NULL;
}

static void *accept_none(void *listener)
{
	struct sockrx_socket *socket;

	RTE_VERIFY(sockrx_accept(listener, SOCKRX_FOREVER, &socket) == -ESHUTDOWN);
	return NULL;
}

static void await_counter(struct tcp_rig *rig, enum sockrx_counter counter, uint64_t value)
{
	while (rig_counter(rig, counter) < value)
		sched_yield();
}

static void a_reader_sleeps_to_its_low_water_mark_and_a_stop_ends_every_wait(void)
{
	struct tcp_rig *rig = rig_start_with((struct sockrx_config){0},
	                                     (struct sockrx_listen_config){.sndbuf = 4096});
	struct peer *peer = rig_connect(rig);
	struct sockrx_poller *poller;

	sockrx_set(peer->socket, SOCKRX_LOW_WATER, 5000);
	RTE_VERIFY(sockrx_poller_create(rig->stack, &poller) == 0);
	pthread_t threads[] = {spawn(read_much, peer->socket), spawn(write_much, peer->socket),
	                       spawn(accept_none, rig->listeners[0]), spawn(echo_polled, poller)};

	await_counter(rig, SOCKRX_READS, 1);
	for (int at = 0; at < 5000; at += 10)
		say(rig, peer, .at = at, .length = 10);
	await_counter(rig, SOCKRX_READS, 2);
	await_counter(rig, SOCKRX_BYTES_WRITTEN, 4096);
	RTE_VERIFY(rig_counter(rig, SOCKRX_WAKEUPS) <= 1);
	sockrx_stop(rig->stack);
	for (unsigned i = 0; i < RTE_DIM(threads); i++)
		pthread_join(threads[i], NULL);
	RTE_VERIFY(rig_poll(rig).flags & RST);
	rig_finish(rig);
}

enum {
	RECORD = 3000,
	RECORDS = 600
};

struct rival_threads {
	struct sockrx_socket *socket;
	atomic_uint readings[RECORDS];
};

/* WAITALL keeps the lock until a record is whole. */
static void *read_records(void *context)
{
	struct rival_threads *rivals = context;
	uint8_t record[RECORD];
	unsigned at = 0;

	while (sockrx_recv(rivals->socket, record, RECORD, SOCKRX_WAITALL) == RECORD) {
		while (!pattern_matches(record, (int64_t)at * RECORD, RECORD))
			RTE_VERIFY(++at < RECORDS);
		rivals->readings[at++]++;
	}
	return NULL;
}

static void two_readers_of_one_socket_get_each_byte_once(void)
{
	struct tcp_rig *rig = rig_start();
	struct peer *peer = rig_connect(rig);
	struct rival_threads rivals = {.socket = peer->socket};
	pthread_t threads[] = {spawn(read_records, &rivals), spawn(read_records, &rivals)};

	for (int at = 0; at < RECORDS * RECORD; at += RECORD / 3) {
		say(rig, peer, .at = at, .length = RECORD / 3);
		if (at % (10 * RECORD) == 0)
			await_counter(rig, SOCKRX_BYTES_READ, at);
	}
	say(rig, peer, .at = RECORDS * RECORD, .flags = FIN);
	for (unsigned i = 0; i < RTE_DIM(threads); i++)
		pthread_join(threads[i], NULL);
	for (unsigned at = 0; at < RECORDS; at++)
		RTE_VERIFY(rivals.readings[at] == 1);
	rig_finish(rig);
}

struct bystander {
	const struct sockrx *stack;
	struct rte_mbuf *connected, *stranger;
	atomic_uint looks;
	atomic_bool finished;
};

static void *classify_both(void *context)
{
	struct bystander *bystander = context;

	for (; !bystander->finished; bystander->looks++) {
		RTE_VERIFY(sockrx_classify(bystander->stack, NULL, bystander->connected, 0) ==
		           SOCKRX_CLASS_ESTABLISHED);
		RTE_VERIFY(sockrx_classify(bystander->stack, NULL, bystander->stranger, 0) ==
		           SOCKRX_CLASS_STRAY);
	}
	return NULL;
}

/* The table has 16 buckets, so many of the passing connections share the steady one's. */
static void another_thread_finds_a_connection_while_others_come_and_go(void)
{
	struct tcp_rig *rig =
		rig_start_with((struct sockrx_config){.max_connections = 1, .max_half_open = 8},
	                       (struct sockrx_listen_config){0});
	struct peer *steady = rig_peer(rig, false);
	struct bystander bystander = {.stack = rig->stack};

	say(rig, steady, .flags = SYN, .at = -1);
	bystander.connected = packet_build(rig->pool, steady, &(struct test_packet){0});
	bystander.stranger =
		packet_build(rig->pool, rig_peer(rig, false), &(struct test_packet){0});
	pthread_t thread = spawn(classify_both, &bystander);

	while (bystander.looks == 0)
		sched_yield();
	for (unsigned i = 0; i < 2000; i++) {
		struct peer *passing = rig_peer(rig, false);

		say(rig, passing, .flags = SYN, .at = -1);
		say(rig, passing, .flags = RST);
	}
	bystander.finished = true;
	pthread_join(thread, NULL);
	RTE_VERIFY(rig_counter(rig, SOCKRX_RESETS_IN) == 2000);
	rte_pktmbuf_free(bystander.connected);
	rte_pktmbuf_free(bystander.stranger);
	rig_finish(rig);
}

int main(void)
{
	readers_echo_exactly(SOCKRX_STREAM);
	readers_echo_exactly(SOCKRX_GENERIC);
	a_reader_sleeps_to_its_low_water_mark_and_a_stop_ends_every_wait();
	a_sleeping_worker_misses_no_write();
	two_readers_of_one_socket_get_each_byte_once();
	another_thread_finds_a_connection_while_others_come_and_go();
	puts("6 passed, 0 failed");
	return 0;
}
