/*
 * Any sequence of iperf3 UDP tests, hellos, datagrams and silences, through a real worker: each
 * datagram counts as a plain list of numbers says, whatever leaves is well formed, was allowed and
 * goes to the client, and at the end nothing has leaked.
 */
#include "input.h"
#include "udp_rig.h"

enum {
	STREAMS = 4,
	FIRST_PORT = 1000,
	HELLO = 4,
	REMEMBERED = 512,
	SURE_WINDOW = 4000, /* as the manual promises */
};

struct client {
	enum ip_family family;
	struct iperf3_udp_test *test; /* or NULL */
	struct stream_model {
		unsigned count;
		uint64_t numbers[REMEMBERED]; /* that have arrived */
		uint64_t highest;             /* that has arrived, or left */
	} streams[STREAMS];
	bool was_garbled; /* so the model may have missed a datagram */
};

static unsigned free_mbufs;

int LLVMFuzzerInitialize(int *argc __rte_unused, char ***argv __rte_unused)
{
	udp_rig_open(CHECKSUMS_SOFTWARE);
	atexit(udp_rig_close);
	free_mbufs = rte_mempool_avail_count(rig.lab.pool);
	return 0;
}

static int stream_of(const struct client *client, uint16_t port)
{
	for (unsigned i = 0; client->test != NULL && i < client->test->count; i++) {
		if (client->test->ports[i] == port)
			return (int)i;
	}
	return -1;
}

static void check_departure(struct client *clients, const struct rte_mbuf *frame)
{
	struct client *client = &clients[udp_rig_read(frame, false).family];
	const struct iperf3_udp_test *test = client->test;

	REQUIRE(test != NULL);
	const struct test_datagram datagram = udp_rig_read(frame, test->plan.has_long_numbers);
	const int index = stream_of(client, datagram.port);

	REQUIRE(index >= 0);
	if (datagram.length == HELLO)
		return;
	REQUIRE(index >= (int)test->plan.inbound && datagram.length == test->plan.length);
	REQUIRE(datagram.number == ++client->streams[index].highest);
	REQUIRE(datagram.number <= test->streams[index].limit);
}

static void run_worker(struct client *clients)
{
	const struct fake_port *out = &rig.fakes[PORT_OUT];

	rig_run();
	for (unsigned i = 0; i < out->sent_count; i++)
		check_departure(clients, out->sent[i]);
	rig_collect(PORT_OUT);
	for (int class = 0; class < PUNT_CLASSES; class ++)
		rig_drain(class);
	rte_rcu_qsbr_quiescent(rig.worker->rcu, 0);
}

static void end_test(struct client *client)
{
	if (client->test != NULL)
		iperf3_udp_close(udp_rig.udp, client->test);
	*client = (struct client){.family = client->family};
}

static void begin_test(struct input *input, struct client *client)
{
	static const double rates[] = {0, 1, 1e3, 1e6, 1e9, 1e18};
	const uint8_t shape = take8(input);
	struct iperf3_udp_plan plan = {.inbound = shape % 3, .has_long_numbers = shape & 0x80};

	plan.outbound = shape / 3 % 2 + (plan.inbound == 0);
	plan.length = iperf3_stamp_bytes(plan.has_long_numbers) + take16(input) % 3000;
	plan.bit_rate = take_among(input, rates);
	end_test(client);
	client->test = udp_rig_test(client->family, plan);
	REQUIRE(client->test != NULL);
}

static uint16_t take_port(struct input *input)
{
	return FIRST_PORT + take8(input) % (STREAMS + 1);
}

static bool has_arrived(const struct stream_model *model, uint64_t number)
{
	bool found = false;

	for (unsigned i = 0; i < model->count; i++)
		found |= model->numbers[i] == number;
	return found;
}

/* Sends a sound datagram on an inbound stream, and checks how it is counted. */
static void send_numbered(struct input *input, struct client *clients, struct client *client)
{
	const struct iperf3_udp_test *test = client->test;
	const unsigned index = take8(input) % STREAMS, shift = take8(input) % 24;

	if (test == NULL || index >= RTE_MIN(test->count, test->plan.inbound))
		return;
	const struct iperf3_udp_stream *stream = &test->streams[index];
	struct stream_model *model = &client->streams[index];
	const int64_t number = (int64_t)model->highest + (int8_t)take8(input) * (1L << shift);
	const uint64_t received = stream->received, duplicates = stream->duplicates;

	if (number < 1 || model->count == REMEMBERED)
		return;
	udp_rig_arrive((struct test_datagram){.family = client->family,
	                                      .port = test->ports[index],
	                                      .length = 16,
	                                      .has_long_number = test->plan.has_long_numbers,
	                                      .number = number,
	                                      .sent_at = (uint64_t)take16(input) << 2 * shift});
	run_worker(clients);
	if (client->was_garbled)
		return;
	REQUIRE(stream->received + stream->duplicates == received + duplicates + 1);
	if (!has_arrived(model, number))
		REQUIRE(stream->received > received);
	else if (model->highest - number <= SURE_WINDOW)
		REQUIRE(stream->duplicates > duplicates);
	model->numbers[model->count++] = number;
	model->highest = RTE_MAX(model->highest, (uint64_t)number);
	REQUIRE(stream->highest == model->highest && stream->reordered <= stream->received);
}

/* Any number and length, and any few bytes but the destination, which would make it transit. */
static void send_garbled(struct input *input, struct client *client)
{
	struct test_datagram datagram = {.family = client->family, .has_long_number = true};
	const unsigned destination = destination_offset(client->family);

	datagram.port = take_port(input);
	datagram.length = take8(input) % 40;
	take_bytes(input, &datagram.number, sizeof(datagram.number));
	take_bytes(input, &datagram.sent_at, sizeof(datagram.sent_at));
	struct rte_mbuf *packet = udp_rig_arrive(datagram);
	uint8_t *frame = frame_of(packet);

	/* Without a checksum, a change gets further. */
	if (client->family == IPV4)
		write_be16(frame + IPV4_PAYLOAD + UDP_HEADER - sizeof(uint16_t), 0);
	for (unsigned changes = take8(input) % 4; changes > 0; changes--) {
		unsigned at = FRAME_IP + take8(input) % (packet->data_len - FRAME_IP);

		if (at < destination || at >= destination + ip_bits(client->family) / 8)
			frame[at] = take8(input);
	}
	if (client->family == IPV4)
		set_ipv4_checksum(frame);
	client->was_garbled = true;
}

static void step(struct input *input, struct client *clients)
{
	static const char *const strangers[] = {
		[IPV4] = "198.19.0.10", [IPV6] = "2001:db8:100::10"};
	const uint8_t choice = take8(input);
	struct client *client = &clients[choice & 1];

	if (choice < 16)
		begin_test(input, client);
	else if (choice < 20)
		end_test(client);
	else if (choice < 64)
		udp_rig_arrive((struct test_datagram){
			.family = client->family,
			.port = take_port(input),
			.length = HELLO,
			.from = choice < 28 ? strangers[client->family] : NULL});
	else if (choice < 160)
		send_numbered(input, clients, client);
	else if (choice < 192)
		send_garbled(input, client);
	else if (choice < 224)
		rig.now += MICROSECOND << take8(input) % 24;
	else if (choice < 232)
		rig.fakes[PORT_OUT].tx_room = take8(input) % 40;
	else if (client->test != NULL && client->test->count > 0)
		client->test->streams[choice / 2 % client->test->count].limit += take8(input);
	run_worker(clients);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	static struct client clients[] = {[IPV4] = {.family = IPV4}, [IPV6] = {.family = IPV6}};
	struct input input = {bytes, size};

	while (input.left > 0)
		step(&input, clients);
	for (int family = 0; family < IP_FAMILIES; family++)
		end_test(&clients[family]);
	run_worker(clients);
	REQUIRE(rte_mempool_avail_count(rig.lab.pool) == free_mbufs);
	return 0;
}
