/*
 * Any sequence of segments, calls and silences: what is read is the stream that was sent, what the
 * stack sends is well formed and carries what was written, and at the end nothing has leaked.
 */
#include "input.h"
#include "rig.h"

enum {
	BURST = 32,
	CHUNK = 8192,
};

struct talk {
	struct peer *peer;
	int64_t read, written;
	int64_t next, heard; /* where the peer's next segment would begin, and what it would ack */
	bool was_accepted;
};

struct scene {
	struct tcp_rig *rig;
	struct talk talks[2];
	struct rte_mbuf *burst[BURST];
	unsigned count;
};

static void hear(void *context, const struct test_packet *packet)
{
	struct scene *scene = context;
	struct talk *talk = &scene->talks[packet->peer_port == scene->talks[1].peer->port];

	if (packet->flags & RST)
		return;
	talk->heard = packet->at + packet->length + ((packet->flags & (SYN | FIN)) != 0);
	talk->next = packet->ack;
}

/* Mostly none, as a segment that is far from what is expected gets little attention. */
static int64_t take_offset(struct input *input)
{
	uint8_t scale = take8(input);

	return scale < 128 ? 0 : (int64_t)(int8_t)take8(input) * (1 << scale % 16);
}

static struct rte_mbuf *take_segment(struct input *input, struct tcp_rig *rig, struct talk *talk)
{
	struct test_packet packet = {.flags = take8(input)};
	uint8_t extras = take8(input);
	char options[8];

	packet.at = talk->next + take_offset(input);
	packet.ack = talk->heard + take_offset(input);
	packet.length = take16(input) % (MSS + 1);
	packet.window = take16(input) - 1;
	packet.scale = extras & 1;
	packet.shift = extras / 16;
	packet.sack_permitted = extras & 2;
	packet.timestamps = extras & 4;
	packet.timestamp = take8(input) << (extras / 16 * 3 / 2);
	if (packet.flags & SYN) {
		packet.at = talk->was_accepted ? packet.at : -1;
		packet.mss = packet.length;
		packet.length = 0;
	} else if (extras & 8) {
		packet.sack_count = 1;
		packet.sack[0].start = talk->heard + take_offset(input);
		packet.sack[0].end = packet.sack[0].start + take16(input);
	}
	packet.options = options;
	packet.options_size = take8(input) % 32 / 24 * sizeof(options);
	take_bytes(input, options, packet.options_size);
	packet.piece = extras == 0xf0 ? 64 + take8(input) : 0;
	talk->next = packet.at + packet.length;
	return packet_build(rig->pool, talk->peer, &packet);
}

static void deliver(struct scene *scene)
{
	rig_input(scene->rig, scene->burst, scene->count);
	scene->count = 0;
	for (struct talk *talk = scene->talks; talk < scene->talks + 2; talk++) {
		struct sockrx_listener *listener = scene->rig->listeners[talk->peer->ipv6];

		if (!talk->was_accepted)
			talk->was_accepted = sockrx_accept(listener, 0, &talk->peer->socket) == 0;
	}
}

/* A burst of plain data, long enough for the worker to leave its checksums to the reader. */
static void deliver_run(struct input *input, struct scene *scene, struct talk *talk)
{
	const unsigned length = MSS - take8(input) * 4, spoilt = take8(input) % (2 * BURST);

	deliver(scene);
	for (; scene->count < BURST - length % 16; talk->next += length) {
		struct rte_mbuf *packet = packet_build(scene->rig->pool, talk->peer,
		                                       &(struct test_packet){.at = talk->next,
		                                                             .ack = talk->heard,
		                                                             .length = length});

		if (scene->count == spoilt)
			rte_pktmbuf_mtod(packet, uint8_t *)[packet->data_len - 1 - take8(input)] ^=
				1;
		scene->burst[scene->count++] = packet;
	}
}

static void call(struct input *input, struct talk *talk)
{
	struct sockrx_socket *socket = talk->peer->socket;
	uint8_t choice = take8(input), buffer[CHUNK];
	size_t size = take16(input) % CHUNK;
	ssize_t done;

	if (choice < 120) {
		done = sockrx_recv(socket, buffer, size, SOCKRX_DONTWAIT | (choice & SOCKRX_PEEK));
		REQUIRE(done <= 0 || pattern_matches(buffer, talk->read, done));
		talk->read += done > 0 && !(choice & SOCKRX_PEEK) ? done : 0;
	} else if (choice < 240) {
		pattern_fill(buffer, talk->written, size);
		done = sockrx_send(socket, buffer, size, SOCKRX_DONTWAIT);
		talk->written += RTE_MAX(done, 0);
	} else if (choice < 252) {
		sockrx_shutdown(socket, choice % 3);
	} else {
		sockrx_close(socket);
		talk->peer->socket = NULL;
	}
}

static void step(struct input *input, struct scene *scene)
{
	uint8_t choice = take8(input);
	struct talk *talk = &scene->talks[choice & 1];
	struct tcp_rig *rig = scene->rig;

	rig->worker = choice >> 1 & 1;
	if (choice < 160)
		scene->burst[scene->count++] = take_segment(input, rig, talk);
	else if (choice < 168)
		scene->burst[scene->count++] = packet_build_too_big(
			rig->pool, talk->peer, talk->heard - take8(input), take16(input));
	else if (choice < 176)
		deliver_run(input, scene, talk);
	else if (choice < 200)
		rig_wait(rig, MS << take8(input) % 17);
	else if (talk->peer->socket != NULL)
		call(input, talk);
	/* One byte of a header, which a checksum may or may not cover. */
	if (choice >= 152 && choice < 164) {
		struct rte_mbuf *last = scene->burst[scene->count - 1];
		unsigned at = take8(input) % RTE_MIN(last->data_len, 60);

		rte_pktmbuf_mtod(last, uint8_t *)[at] = take8(input);
	}
	if (choice >= 64 || scene->count == BURST)
		deliver(scene);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct input input = {bytes, size};
	uint8_t settings = take8(&input);
	struct scene scene = {
		.rig = rig_start_with(
			(struct sockrx_config){.workers = 2,
	                                       .flags = settings & 1 ? SOCKRX_NO_LRO : 0,
	                                       .max_connections = 4,
	                                       .max_half_open = 2,
	                                       .max_mbufs = settings & 2 ? 128 : 0},
			(struct sockrx_listen_config){.rcvbuf = (settings & 8 ? 128 : 16) << 10,
	                                              .sndbuf = 16 << 10,
	                                              .receive = settings >> 2 & 1}),
	};

	scene.rig->hear = hear;
	scene.rig->hear_context = &scene;
	for (int ipv6 = 0; ipv6 < 2; ipv6++)
		scene.talks[ipv6].peer = rig_peer(scene.rig, ipv6);
	while (input.left > 0)
		step(&input, &scene);
	deliver(&scene);
	rig_finish(scene.rig);
	return 0;
}
