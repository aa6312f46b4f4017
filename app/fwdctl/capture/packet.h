/* A captured packet, with the names for its numbers. */
#pragma once

#include <jansson.h>

#include "protocol/capture.h"

struct captured_packet {
	struct capture_record record;
	const uint8_t *bytes;
	const char *port;
	const char *reason, *meaning; /* "" unless it was punted or dropped */
	json_t *rule;                 /* that dropped it, or NULL */
};

/* One line on standard output, for people or as JSON. */
void packet_print(const struct captured_packet *packet);
void packet_print_json(const struct captured_packet *packet);
