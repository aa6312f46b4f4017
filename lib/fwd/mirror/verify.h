/*
 * Compares the tables that workers read with Linux's own answers, a step at a time.
 *
 * A longest-prefix search changes its answer only where a prefix begins or has just ended. So to
 * ask both sides at those addresses, for every prefix of either, is to compare them at every
 * address. Under ip rules that is done for each table, with a packet that reaches it.
 */
#pragma once

#include "fwd/mirror/mirror.h"

enum {
	DIFFERENCES_SHOWN = 16
};

struct difference {
	struct ip_address address;
	char packet[160]; /* all else that was asked, if there are ip rules; or empty */
	char in_linux[160], in_fwd[160];
};

struct verify_report {
	size_t addresses;     /* that were compared */
	size_t left_to_linux; /* of those, how many fwd would punt as a slow route */
	size_t differences;
	struct difference shown[DIFFERENCES_SHOWN]; /* the first of them */
	const char *skipped[IP_FAMILIES];           /* why a family was left out, or NULL */
};

struct verification;

/* Returns NULL with an error. */
struct verification *verify_begin(const struct mirror *mirror, struct error *error);

/*
 * Works for a few milliseconds. Call it straight after a turn of the mirror that was not BUSY.
 * Returns 1 if there is more to do, 0 once the report is whole, or -errno with an error.
 */
int verify_step(struct verification *run, struct error *error);

const struct verify_report *verify_report(const struct verification *run);
void verify_end(struct verification *run);
