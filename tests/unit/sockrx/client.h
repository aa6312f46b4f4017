/*
 * A small TCP client that sends the pattern, expects it back, and closes. It is reliable but not
 * clever: after a silence it sends everything again, cut differently.
 */
#pragma once

#include "rig.h"

struct client {
	struct peer *peer;
	int64_t size;
	bool sack, timestamps;
	unsigned seed;

	bool open, reset;
	unsigned shift;
	int64_t acked, next, window_end;
	uint64_t retry_at;

	bool *have; /* each byte of the echo, and its FIN */
	int64_t received, newest;
	unsigned acks_owed;
};

void client_init(struct client *client, struct peer *peer, int64_t size, unsigned seed);
void client_fini(struct client *client);
void client_hear(struct client *client, const struct test_packet *packet, uint64_t now);

/* Returns false if it has nothing to send yet. */
bool client_speak(struct client *client, struct test_packet *packet, uint64_t now);
bool client_is_done(const struct client *client);
