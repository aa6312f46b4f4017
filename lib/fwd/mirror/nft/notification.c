/* Takes in Linux's notifications, and decides which packets each may concern. */
#include "fwd/base/clock.h"
#include "fwd/mirror/nft/conntrack_use.h"
#include "fwd/mirror/nft/definition.h"
#include "fwd/mirror/nft/elements.h"
#include "fwd/mirror/nft/state.h"

/*
 * An id that is known already belongs to a transaction that Linux was still applying when it was
 * asked. Some of its notifications may be from before fwd listened.
 */
static void end_transaction(struct nft_state *state, const struct nft_attributes *attributes)
{
	uint32_t id = nft_u32(attributes->of[NFTA_GEN_ID], 0);

	state->transaction_began = 0;
	if ((int32_t)(id - state->generation_id) <= 0) {
		nft_state_lose_step(state);
		return;
	}
	state->generation_id = id;
	nft_state_commit(state, clock_now());
}

/* An element that leads to a new chain cannot be shown to the old generation. */
static void follow_elements(struct nft_state *state, const struct nlmsghdr *message,
                            const struct nft_attributes *attributes, bool removes)
{
	struct catalog *catalog = &state->catalog;
	struct nft_set *set = catalog_named(catalog, catalog_table_of(catalog, message, attributes),
	                                    ITEM_SET, attributes->of[NFTA_SET_ELEM_LIST_SET]);

	if (set == NULL && !removes)
		nft_state_lose_step(state);
	else if (set != NULL &&
	         elements_take(catalog, set, message, removes ? ELEMENT_REMOVED : ELEMENT_ADDED,
	                       state->transaction_began) &&
	         set->used_in == catalog->dump)
		nft_state_outdate(state, nft_message_family(message), GAP_ALL);
}

/* A rule that is replaced keeps its handle, but not its counter or its bucket. */
static void follow_rule(struct nft_state *state, const struct nlmsghdr *message,
                        const struct nft_attributes *attributes)
{
	struct catalog *catalog = &state->catalog;
	struct nft_table *table = catalog_table_of(catalog, message, attributes);
	const struct nft_chain *chain =
		catalog_named(catalog, table, ITEM_CHAIN, attributes->of[NFTA_RULE_CHAIN]);
	struct nft_item *rule = definition_find(catalog, message);

	nft_state_outdate(state, nft_message_family(message),
	                  chain != NULL ? chain->reach : GAP_ALL);
	if (rule != NULL)
		catalog_retire(catalog, rule);
	elements_note_writers(catalog, table, attributes->of[NFTA_RULE_EXPRESSIONS]);
}

static void follow_definition(struct nft_state *state, const struct nlmsghdr *message)
{
	struct definition definition;

	if (definition_read(&state->catalog, message, true, &definition) != 0) {
		nft_state_lose_step(state);
		return;
	}
	if (definition.item->key.kind == ITEM_SET) {
		if (!definition.is_new)
			return;
		elements_start_empty(&state->catalog, (struct nft_set *)definition.item);
	}
	nft_state_outdate(state, nft_message_family(message), definition.concern);
}

static void follow_removal(struct nft_state *state, const struct nlmsghdr *message)
{
	struct nft_item *item = definition_find(&state->catalog, message);

	nft_state_outdate(state, nft_message_family(message), definition_concern(item));
	if (item != NULL)
		catalog_retire(&state->catalog, item);
}

static void follow(struct nft_state *state, const struct nlmsghdr *message,
                   const struct nft_attributes *attributes)
{
	unsigned type = nft_message_type(message);

	switch (type) {
	case NFT_MSG_NEWSETELEM:
	case NFT_MSG_DELSETELEM:
		follow_elements(state, message, attributes, type == NFT_MSG_DELSETELEM);
		break;
	case NFT_MSG_NEWRULE:
	case NFT_MSG_DELRULE:
		follow_rule(state, message, attributes);
		break;
	case NFT_MSG_NEWTABLE:
	case NFT_MSG_NEWCHAIN:
	case NFT_MSG_NEWSET:
	case NFT_MSG_NEWOBJ:
		follow_definition(state, message);
		break;
	case NFT_MSG_DELTABLE:
	case NFT_MSG_DELCHAIN:
	case NFT_MSG_DELSET:
	case NFT_MSG_DELOBJ:
		follow_removal(state, message);
		break;
	default:
		nft_state_outdate(state, nft_message_family(message), GAP_ALL);
		break;
	}
}

void nft_state_notify(const struct nlmsghdr *message, void *context)
{
	struct nft_attributes attributes = nft_message_attributes(message);
	unsigned type = nft_message_type(message);
	uint8_t tracked = conntrack_use_family(message);
	struct nft_state *state = context;

	if (type == NFT_MSG_NEWGEN) {
		end_transaction(state, &attributes);
		return;
	}
	if (nft_is_outside_transaction(message))
		return;
	if (tracked != NFPROTO_UNSPEC)
		nft_state_outdate(state, tracked, GAP_ALL);
	if (!nft_family_is_followed(nft_message_family(message)))
		return;
	if (state->transaction_began == 0) {
		state->transaction_began = clock_now();
		state->gate.begun = state->generation_id + 1;
	}
	if (state->is_in_step)
		follow(state, message, &attributes);
	else if (type != NFT_MSG_NEWSETELEM && type != NFT_MSG_DELSETELEM)
		nft_state_outdate(state, NFPROTO_INET, GAP_ALL);
}
