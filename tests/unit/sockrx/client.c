#include "client.h"

#include <stdlib.h>

enum {
	LARGEST = 1400,
	FLIGHT = 40000
};

#define RETRY (30 * MS)

void client_init(struct client *client, struct peer *peer, int64_t size, unsigned seed)
{
	*client = (struct client){.peer = peer,
	                          .size = size,
	                          .sack = seed % 4,
	                          .timestamps = seed % 3,
	                          .seed = seed,
	                          .have = calloc(size + 2, sizeof(bool))};
}

void client_fini(struct client *client)
{
	free(client->have);
}

static void take_text(struct client *client, const struct test_packet *packet)
{
	int64_t end = packet->at + packet->length + !!(packet->flags & FIN);

	RTE_VERIFY(end <= client->size + 1);
	RTE_VERIFY(!(packet->flags & FIN) || end == client->size + 1);
	if (end > packet->at) {
		memset(client->have + packet->at, true, end - packet->at);
		client->newest = packet->at;
	}
	client->acks_owed += end > packet->at || packet->at < client->received;
	while (client->have[client->received])
		client->received++;
}

void client_hear(struct client *client, const struct test_packet *packet, uint64_t now)
{
	if (packet->flags & RST) {
		client->reset = true;
	} else if (packet->flags & SYN) {
		client->open = true;
		client->shift = packet->shift;
		client->window_end = RTE_MAX(client->window_end, packet->window);
		client->acks_owed++;
	} else {
		if (packet->ack > client->acked) {
			client->acked = packet->ack;
			client->retry_at = now + RETRY;
		}
		client->window_end = RTE_MAX(client->window_end,
		                             packet->ack + (packet->window << client->shift));
		take_text(client, packet);
	}
}

static void add_sack(const struct client *client, struct test_packet *packet)
{
	struct block block = {client->newest, client->newest};

	if (!client->sack || client->newest <= client->received)
		return;
	while (client->have[block.start - 1])
		block.start--;
	while (client->have[block.end])
		block.end++;
	packet->sack[packet->sack_count++] = block;
}

bool client_speak(struct client *client, struct test_packet *packet, uint64_t now)
{
	bool retry = now >= client->retry_at;

	*packet = (struct test_packet){.peer_port = client->peer->port,
	                               .timestamps = client->timestamps,
	                               .timestamp = now / MS,
	                               .ack = client->received};
	if (retry)
		client->retry_at = now + RETRY;
	if (!client->open) {
		packet->flags = SYN;
		packet->at = -1;
		packet->mss = LARGEST;
		packet->scale = true;
		packet->sack_permitted = client->sack;
		return retry;
	}
	int64_t limit = RTE_MIN(client->size, RTE_MIN(client->window_end, client->acked + FLIGHT));
	int64_t length = rand_r(&client->seed) % 4 ? LARGEST : 1 + rand_r(&client->seed) % LARGEST;

	packet->at = client->next = retry ? client->acked : RTE_MAX(client->next, client->acked);
	if (client->acks_owed && !retry) {
		client->acks_owed--;
		add_sack(client, packet);
		return true;
	}
	if (packet->at > client->size)
		return false;
	packet->length = RTE_MAX(0, RTE_MIN(length, limit - packet->at));
	client->next += packet->length;
	if (client->next == client->size) {
		packet->flags = FIN;
		client->next++;
	} else if (!packet->length) {
		packet->at--;
		return retry;
	}
	return true;
}

bool client_is_done(const struct client *client)
{
	return client->acked > client->size && client->received > client->size;
}
