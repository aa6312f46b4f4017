#include "fwd/mirror/nft/gate.h"

#include <errno.h>
#include <stdlib.h>

int nft_gate_init(struct nft_gate *gate, struct fib *fib, const struct rule_counters *counters)
{
	gate->fib = fib;
	gate->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	gate->closed = calloc(1, sizeof(*gate->closed));
	if (gate->closed == NULL)
		return -ENOMEM;
	memset(gate->closed->gaps, GAP_ALL, sizeof(gate->closed->gaps));
	gate->closed->counters = counters;
	return 0;
}

static void give_to_workers(struct nft_gate *gate, const struct firewall *firewall)
{
	/* A store would take the cache line from every worker. */
	if (gate->fib->firewall != firewall)
		gate->fib->firewall = firewall;
	for (int family = 0; family < IP_FAMILIES; family++)
		gate->gaps[family] = firewall != NULL ? firewall->gaps[family] : GAP_NONE;
}

void nft_gate_destroy(struct nft_gate *gate)
{
	give_to_workers(gate, NULL);
	free(gate->closed);
}

void nft_gate_show(struct nft_gate *gate, const struct firewall *firewall, uint32_t id,
                   uint64_t answered)
{
	pthread_mutex_lock(&gate->lock);
	give_to_workers(gate, answered == gate->closings ? firewall : gate->closed);
	gate->shown = id;
	if ((int32_t)(id - gate->begun) > 0)
		gate->begun = id;
	pthread_mutex_unlock(&gate->lock);
}

bool nft_gate_has_reached(const struct nft_gate *gate, struct nft_progress wanted)
{
	return (int32_t)(gate->shown - wanted.shown) >= 0 &&
	       (int32_t)(gate->begun - wanted.begun) >= 0;
}

bool nft_gate_close(struct nft_gate *gate, const struct nft_progress *wanted)
{
	bool closes;

	pthread_mutex_lock(&gate->lock);
	closes = wanted == NULL || !nft_gate_has_reached(gate, *wanted);
	if (closes) {
		gate->closings++;
		give_to_workers(gate, gate->closed);
	}
	pthread_mutex_unlock(&gate->lock);
	return closes;
}
