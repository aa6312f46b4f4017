/* Echoes through a seeded network that loses, delays, reorders and repeats, on a virtual clock. */
#include <stdlib.h>

#include <criterion/criterion.h>

#include "client.h"

enum {
	CLIENTS = 4,
	SIZE = 300000,
	IN_FLIGHT = 2048,
	SEEDS = 40,
	PIECES = 8
};

struct flight {
	uint64_t lands_at;
	bool to_server;
	struct test_packet packet;
};

struct simulation {
	struct tcp_rig *rig;
	unsigned seed, loss_percent;
	struct client clients[CLIENTS];
	int64_t echoed[CLIENTS];
	unsigned flying, closed;
	struct flight flights[IN_FLIGHT];
};

static unsigned roll(struct simulation *world, unsigned sides)
{
	return rand_r(&world->seed) % sides;
}

static unsigned index_of(const struct simulation *world, uint16_t port)
{
	return port - world->rig->peers[0].port;
}

static void launch(struct simulation *world, const struct test_packet *packet, bool to_server)
{
	for (int copies = 1 + (roll(world, 100) < 3); copies && world->flying < IN_FLIGHT;
	     copies--) {
		uint64_t delay = MS + (roll(world, 100) < 5 ? roll(world, 8 * MS) : 0);

		if (roll(world, 100) >= world->loss_percent)
			world->flights[world->flying++] =
				(struct flight){world->rig->now + delay, to_server, *packet};
	}
}

static void from_server(void *world, const struct test_packet *packet)
{
	launch(world, packet, false);
}

static void land(struct simulation *world)
{
	struct tcp_rig *rig = world->rig;
	struct rte_mbuf *arrivals[IN_FLIGHT];
	unsigned count = 0, kept = 0;

	for (unsigned i = 0; i < world->flying; i++) {
		struct flight *flight = &world->flights[i];
		struct client *client = &world->clients[index_of(world, flight->packet.peer_port)];

		if (flight->lands_at > rig->now) {
			world->flights[kept++] = *flight;
		} else if (flight->to_server) {
			flight->packet.piece = roll(world, 10) ? 0 : 300 + roll(world, 500);
			arrivals[count++] = packet_build(rig->pool, client->peer, &flight->packet);
		} else {
			client_hear(client, &flight->packet, rig->now);
		}
	}
	world->flying = kept;
	for (unsigned at = 0, burst; at < count; at += burst) {
		burst = RTE_MIN(1 + roll(world, 32), count - at);
		rig->worker = roll(world, rig->workers);
		rig_input(rig, arrivals + at, burst);
	}
}

static void echo_some(struct simulation *world, unsigned index)
{
	struct peer *peer = world->clients[index].peer;
	struct iovec pieces[PIECES];
	unsigned count = 1 + roll(world, PIECES);
	ssize_t lent = sockrx_borrow(peer->socket, pieces, &count, SOCKRX_DONTWAIT), done = 0;

	RTE_VERIFY(lent >= 0 || lent == -EAGAIN);
	for (unsigned i = 0; i < count; i++) {
		ssize_t size = pieces[i].iov_len;

		RTE_VERIFY(pattern_matches(pieces[i].iov_base, world->echoed[index] + done, size));
		ssize_t sent = sockrx_send(peer->socket, pieces[i].iov_base, size, SOCKRX_DONTWAIT);

		done += RTE_MAX(sent, 0);
		if (sent < size)
			break;
	}
	world->echoed[index] += done;
	if (lent > 0)
		sockrx_release(peer->socket, done);
	if (lent == 0) {
		cr_assert_eq(world->echoed[index], SIZE);
		sockrx_close(peer->socket);
		peer->socket = NULL;
		world->closed++;
	}
}

/* Returns whether every client is done. */
static bool step(struct simulation *world)
{
	struct tcp_rig *rig = world->rig;
	struct sockrx_socket *socket;
	struct test_packet packet;
	bool done = true;

	land(world);
	for (int ipv6 = 0; ipv6 < 2; ipv6++)
		while (sockrx_accept(rig->listeners[ipv6], 0, &socket) == 0)
			rig->peers[index_of(world, sockrx_peer_address(socket).port)].socket =
				socket;
	for (unsigned i = 0; i < CLIENTS; i++) {
		/* Each reader stops for a while, so that windows shut. */
		if (rig->peers[i].socket && (rig->now / (100 * MS) + i) % 4)
			echo_some(world, i);
		while (client_speak(&world->clients[i], &packet, rig->now))
			launch(world, &packet, true);
		done &= client_is_done(&world->clients[i]);
	}
	rig_wait(rig, MS / 2);
	return done;
}

static void simulate(unsigned seed, uint64_t *totals)
{
	struct simulation *world = calloc(1, sizeof(*world));
	struct tcp_rig *rig =
		rig_start_with((struct sockrx_config){.workers = 1 + seed % 2,
	                                              .flags = seed % 5 ? 0 : SOCKRX_NO_LRO,
	                                              .max_mbufs = seed % 7 ? 0 : 128},
	                       (struct sockrx_listen_config){.rcvbuf = 8192 << seed % 6,
	                                                     .sndbuf = 8192 << seed % 5});

	*world = (struct simulation){.rig = rig, .seed = seed, .loss_percent = seed % 11};
	rig->hear = from_server;
	rig->hear_context = world;
	for (unsigned i = 0; i < CLIENTS; i++)
		client_init(&world->clients[i], rig_peer(rig, i % 2), SIZE, seed + i);
	while (!step(world))
		if (rig->now > 600 * SECONDS)
			cr_assert_fail("seed %u stalled", seed);
	cr_assert_eq(world->closed, CLIENTS);
	cr_assert_eq(rig_counter(rig, SOCKRX_BYTES_RECEIVED), CLIENTS * SIZE);
	for (unsigned i = 0; i < SOCKRX_COUNTERS; i++)
		totals[i] += rig_counter(rig, i);
	rig_finish(rig);
	for (unsigned i = 0; i < CLIENTS; i++)
		client_fini(&world->clients[i]);
	free(world);
}

Test(simulation, every_byte_arrives_exactly_once_and_no_mbuf_leaks)
{
	static const enum sockrx_counter exercised[] = {
		SOCKRX_OUT_OF_ORDER, SOCKRX_DROP_DUPLICATE, SOCKRX_FAST_RECOVERIES,
		SOCKRX_TIMEOUTS,     SOCKRX_TAIL_PROBES,    SOCKRX_BYTES_COPIED,
		SOCKRX_HANDOFFS,     SOCKRX_LIMIT_MBUFS,    SOCKRX_DROP_REASSEMBLY};
	const char *wanted = getenv("SOCKRX_SEEDS");
	uint64_t totals[SOCKRX_COUNTERS] = {0};

	for (unsigned seed = 1; seed <= (wanted ? strtoul(wanted, NULL, 10) : SEEDS); seed++)
		simulate(seed, totals);
	for (unsigned i = 0; i < RTE_DIM(exercised); i++)
		cr_assert_gt(totals[exercised[i]], 0, "%s", sockrx_counter_name(exercised[i]));
}
