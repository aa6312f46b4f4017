/*
 * Stands between the nftables thread and the fib's `firewall`, so that the watchdog can punt all
 * packets while that thread is behind Linux. Only these two threads take the lock.
 *
 * Each closing has a number. The gate opens when the thread shows a firewall for which it has
 * caught up with Linux after the latest closing.
 */
#pragma once

#include <pthread.h>

#include "fwd/policy/firewall.h"
#include "fwd/table/fib.h"

/* How far the thread has come, or has to come, in Linux's generation ids. */
struct nft_progress {
	uint32_t begun; /* it is applying this transaction, or has */
	uint32_t shown; /* workers have this one's elements, and its rules or a gap for them */
};

struct nft_gate {
	struct fib *fib;
	struct firewall *closed; /* all gap. It is also ready for when memory runs out */

	pthread_mutex_t lock;
	_Atomic uint32_t begun, shown;
	_Atomic uint64_t closings;
	_Atomic uint8_t gaps[IP_FAMILIES]; /* that workers see */
};

/* `gate` is zeroed. Returns 0 or -ENOMEM; it must be destroyed either way. */
int nft_gate_init(struct nft_gate *gate, struct fib *fib, const struct rule_counters *counters);
void nft_gate_destroy(struct nft_gate *gate);

/* `firewall` takes in all up to the generation `id`, and up to the closing `answered`. */
void nft_gate_show(struct nft_gate *gate, const struct firewall *firewall, uint32_t id,
                   uint64_t answered);

bool nft_gate_has_reached(const struct nft_gate *gate, struct nft_progress wanted);

/* Closes it, unless the thread has reached `wanted`, which may be NULL. Returns whether it did. */
bool nft_gate_close(struct nft_gate *gate, const struct nft_progress *wanted);
