#include "fwd/mirror/nft/state.h"

#include <errno.h>
#include <stdlib.h>

#include "fwd/mirror/nft/elements.h"

enum {
	/* Under changes so frequent that no dump succeeds, retired items would pile up. */
	RETIRED_MAX = 4 * RULES_MAX,
};

static const struct firewall_report empty_report;

int nft_state_init(struct nft_state *state, struct fib *fib)
{
	state->fib = fib;
	state->reclaim.readers = fib->reclaim.readers;
	state->report = &empty_report;
	if (nft_gate_init(&state->gate, fib, &state->catalog.counters) != 0 ||
	    catalog_init(&state->catalog, fib->ifaces.workers, &state->reclaim) != 0)
		return -ENOMEM;
	nft_state_lose_step(state);
	nft_state_publish(state);
	return 0;
}

static void show(struct nft_state *state, struct firewall *firewall)
{
	struct firewall *old = state->firewall;

	state->firewall = firewall;
	nft_gate_show(&state->gate, firewall, state->generation_id, state->answered_closing);
	if (old != firewall && old != NULL && old != state->gate.closed)
		reclaim_defer(&state->reclaim, NULL, NULL, old);
}

static void replace_generation(struct nft_state *state, struct generation *generation)
{
	if (state->generation != NULL)
		reclaim_defer(&state->reclaim, generation_destroy, NULL, state->generation);
	state->generation = generation;
	state->report = generation != NULL ? &generation->report : &empty_report;
	state->needs_publishing = true;
	catalog_release(&state->catalog);
}

void nft_state_destroy(struct nft_state *state)
{
	if (state->fib == NULL)
		return;
	/* Workers may run on, and must not get the closed gate's firewall, which is about to be
	 * freed. */
	state->answered_closing = state->gate.closings;
	show(state, NULL);
	if (state->generation != NULL)
		replace_generation(state, NULL);
	catalog_destroy(&state->catalog);
	nft_gate_destroy(&state->gate);
	state->reclaim.readers = NULL;
	reclaim_destroy(&state->reclaim);
}

static bool filters_nothing(const struct nft_state *state)
{
	for (int family = 0; family < IP_FAMILIES; family++) {
		if (state->generation->programs[family] != NULL || state->gaps[family] != GAP_NONE)
			return false;
	}
	return true;
}

static struct firewall *make_firewall(struct nft_state *state)
{
	const struct generation *generation = state->generation;
	size_t sets = generation->draft.sets.count;
	struct firewall *firewall = malloc(sizeof(*firewall) + sets * sizeof(struct set_version *));

	if (firewall == NULL)
		return NULL;
	for (int family = 0; family < IP_FAMILIES; family++) {
		firewall->programs[family] = generation->programs[family];
		firewall->gaps[family] = state->gaps[family];
	}
	firewall->counters = &state->catalog.counters;
	firewall->serial = ++state->firewalls;
	for (size_t i = 0; i < sets; i++)
		firewall->sets[i] = generation->draft.sets.items[i]->version;
	return firewall;
}

void nft_state_publish(struct nft_state *state)
{
	struct firewall *firewall = state->gate.closed;

	if (state->catalog.retired_count > RETIRED_MAX)
		replace_generation(state, NULL);
	if (!state->needs_publishing && !state->catalog.has_lost_version) {
		show(state, state->firewall);
		return;
	}
	state->needs_publishing = state->catalog.has_lost_version = false;
	if (state->generation != NULL && state->acknowledged_serial == state->findings_serial) {
		firewall = filters_nothing(state) ? NULL : make_firewall(state) ?: firewall;
		state->needs_publishing = firewall == state->gate.closed;
	}
	show(state, firewall);
}

void nft_state_outdate(struct nft_state *state, uint8_t table_family, enum firewall_gap concern)
{
	state->is_outdated = true;
	state->changes++;
	for (int family = 0; family < IP_FAMILIES; family++) {
		if (nft_family_sees(table_family, family) && state->gaps[family] < concern) {
			state->gaps[family] = concern;
			state->needs_publishing = true;
		}
	}
}

void nft_state_lose_step(struct nft_state *state)
{
	struct nft_item *table, *item;

	nft_state_outdate(state, NFPROTO_INET, GAP_ALL);
	state->answered_closing = state->gate.closings;
	state->is_in_step = false;
	state->transaction_began = 0;
	TAILQ_FOREACH(table, &state->catalog.tables, of_list) {
		TAILQ_FOREACH(item, &((struct nft_table *)table)->items, of_list) {
			if (item->key.kind == ITEM_SET)
				elements_forget(&state->catalog, (struct nft_set *)item);
		}
	}
}

static void set_findings(struct nft_state *state, const struct ruleset_findings *findings)
{
	if (memcmp(findings, &state->findings, sizeof(*findings)) == 0)
		return;
	state->findings = *findings;
	state->findings_serial++;
}

void nft_state_fail(struct nft_state *state, const char *why)
{
	struct ruleset_findings findings = state->findings;

	nft_state_lose_step(state);
	replace_generation(state, NULL);
	if (why != NULL) {
		findings.failure = (struct cause){0};
		cause_inherit(&findings.failure, why);
		set_findings(state, &findings);
	}
}

int nft_state_install(struct nft_state *state, const struct draft_source *source)
{
	struct ruleset_findings findings = {0};
	struct generation *generation;
	int result = generation_create(&state->catalog, source, &generation);

	if (result != 0) {
		nft_state_fail(state, NULL);
		return result;
	}
	generation->report.compilations = ++state->compilations;
	replace_generation(state, generation);
	for (int family = 0; family < IP_FAMILIES; family++) {
		if (generation->programs[family] != NULL)
			findings.needs[family] = program_needs(generation->programs[family]);
		findings.may_translate[family] = generation->draft.may_translate[family];
		state->gaps[family] = GAP_NONE;
	}
	set_findings(state, &findings);
	state->is_in_step = true;
	state->is_outdated = false;
	return 0;
}

void nft_state_commit(struct nft_state *state, uint64_t now)
{
	if (state->transaction_began == 0)
		state->needs_publishing |= elements_commit(&state->catalog, now);
}

void nft_state_acknowledge(struct nft_state *state, uint64_t findings_serial)
{
	state->needs_publishing |= state->acknowledged_serial != findings_serial;
	state->acknowledged_serial = findings_serial;
}
