/*
 * The ruleset as fwd knows it, and what workers are shown of it. It knows nothing of sockets.
 *
 * Linux announces a transaction once it is in force: a message for each change, and then NEWGEN.
 *  - A change of elements goes into its set at once, and shows at the NEWGEN.
 *  - Any other change opens a gap for the packets that it may concern, and makes the ruleset
 *    outdated. The gap closes when a dump has been installed during which no such change came.
 *
 * The other parts of the mirror act on the findings. While they have not acknowledged the latest,
 * all packets are in the gap. So none is forwarded untranslated when the last NAT rule has gone.
 */
#pragma once

#include "fwd/mirror/cause/ruleset.h"
#include "fwd/mirror/nft/gate.h"
#include "fwd/mirror/nft/generation.h"

struct nft_state {
	struct fib *fib;
	struct reclaim reclaim; /* over the fib's readers */
	struct catalog catalog;
	struct generation *generation; /* or NULL, and then all is in the gap */

	bool is_in_step;  /* the catalog has all that notifications can name */
	bool is_outdated; /* it needs a dump */
	uint64_t changes; /* counts what has made it so */
	uint8_t gaps[IP_FAMILIES];

	uint32_t generation_id;     /* Linux's, at the last NEWGEN */
	uint64_t transaction_began; /* or 0 between transactions */

	struct ruleset_findings findings;
	uint64_t findings_serial, acknowledged_serial;
	uint64_t compilations;
	uint64_t firewalls; /* made so far */

	const struct firewall_report *_Atomic report; /* other threads read it */

	bool needs_publishing;
	struct firewall
		*firewall; /* the last one published. Workers see it while the gate is open */
	struct nft_gate gate;
	uint64_t answered_closing; /* all that Linux had committed by then has been taken in */
};

/* `state` is zeroed. Returns 0 or -ENOMEM; it must be destroyed either way, once no worker runs. */
int nft_state_init(struct nft_state *state, struct fib *fib);
void nft_state_destroy(struct nft_state *state);

/* Shows workers what the functions below have changed. It must precede any poll of `reclaim`. */
void nft_state_publish(struct nft_state *state);

/* Something has changed that may concern these packets of tables of one NFPROTO_* family. */
void nft_state_outdate(struct nft_state *state, uint8_t table_family, enum firewall_gap concern);

/* Notifications were lost. Rules keep their slots, but every set must be read again. */
void nft_state_lose_step(struct nft_state *state);

/* Replaces the generation. Returns as generation_create() does, and there is then none. */
int nft_state_install(struct nft_state *state, const struct draft_source *source);

/* Gives up the generation, and leaves all to Linux until one is installed. `why` may be NULL. */
void nft_state_fail(struct nft_state *state, const char *why);

/* Between transactions: commits the sets that have changed. */
void nft_state_commit(struct nft_state *state, uint64_t now);

/* Whether the gate stays closed until the state has caught up with Linux. */
static inline bool nft_state_is_behind(const struct nft_state *state)
{
	return state->answered_closing != state->gate.closings;
}

void nft_state_acknowledge(struct nft_state *state, uint64_t findings_serial);

/* notification.c: a netlink_reader, whose context is the state. */
void nft_state_notify(const struct nlmsghdr *message, void *context);
