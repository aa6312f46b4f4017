/*
 * Answers for fwd's interfaces in IF-MIB's ifTable and ifXTable (RFC 2863). Part of fwd-snmp.
 *
 * Each cell is registered by itself. That is more specific than snmpd's own registration of the
 * tables, so it takes precedence (RFC 2741 7.1.4.1), and every other cell stays snmpd's.
 */
#pragma once

#include <jansson.h>
#include <stdint.h>

/* Starts zeroed, but for the first. */
struct if_mib {
	const char *control_socket;
	json_t *entries;      /* fwd's latest answer, as an object whose keys are ifindexes */
	uint64_t fresh_until; /* when to ask again, if snmpd does */
	json_t *registered;   /* an object with the same keys */
};

/* Asks fwd for its interfaces, registers those that have come and withdraws those that have gone.
 */
void if_mib_follow(struct if_mib *mib);
