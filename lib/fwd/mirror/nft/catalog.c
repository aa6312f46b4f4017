#include "fwd/mirror/nft/catalog.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "fwd/mirror/nft/elements.h"

struct kept_limit {
	struct limit limit;
	unsigned ordinal;
	struct kept_limit *next;
};

static const size_t item_sizes[] = {
	[ITEM_TABLE] = sizeof(struct nft_table), [ITEM_CHAIN] = sizeof(struct nft_chain),
	[ITEM_RULE] = sizeof(struct nft_item),   [ITEM_SET] = sizeof(struct nft_set),
	[ITEM_OBJECT] = sizeof(struct nft_item),
};

int catalog_init(struct catalog *catalog, unsigned workers, struct reclaim *reclaim)
{
	TAILQ_INIT(&catalog->tables);
	TAILQ_INIT(&catalog->retired);
	catalog->reclaim = reclaim;
	catalog->dump = 1; /* a new item's 0 is none */
	catalog->slot_count = NO_SLOT + 1;
	catalog->counts = calloc(RULE_SLOTS, sizeof(*catalog->counts));
	return catalog->counts != NULL ? rule_counters_init(&catalog->counters, workers) : -ENOMEM;
}

void catalog_destroy(struct catalog *catalog)
{
	if (catalog->reclaim == NULL)
		return;
	catalog->dump++;
	catalog_sweep(catalog, true);
	catalog_release(catalog);
	reclaim_wait(catalog->reclaim);
	rule_counters_destroy(&catalog->counters);
	free(catalog->counts);
	free(catalog->free_slots.items);
}

static int compare_numbers(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

static int compare_keys(const void *one, const void *other)
{
	const struct nft_key *a = one, *b = other;

	return compare_numbers((uintptr_t)a->table, (uintptr_t)b->table)
	               ?: compare_numbers(a->kind, b->kind)
	               ?: compare_numbers(a->type, b->type)
	               ?: a->kind == ITEM_RULE ? compare_numbers(a->handle, b->handle)
	                                       : strcmp(a->name, b->name);
}

void *catalog_find(const struct catalog *catalog, struct nft_key key)
{
	void *const *node = tfind(&key, &catalog->tree, compare_keys);

	return node != NULL ? *node : NULL;
}

struct nft_table *catalog_table_of(const struct catalog *catalog, const struct nlmsghdr *message,
                                   const struct nft_attributes *attributes)
{
	/* Every kind of message has the table's name as its first attribute. */
	return catalog_find(
		catalog, (struct nft_key){.kind = ITEM_TABLE,
	                                  .type = nft_message_family(message),
	                                  .name = netlink_text(attributes->of[NFTA_TABLE_NAME])});
}

void *catalog_named(const struct catalog *catalog, struct nft_table *table, enum nft_kind kind,
                    const struct nlattr *name)
{
	return catalog_find(
		catalog,
		(struct nft_key){.table = table, .kind = kind, .name = netlink_text(name)});
}

static bool needs_slot(const struct nft_key *key)
{
	return key->kind == ITEM_CHAIN || key->kind == ITEM_RULE ||
	       (key->kind == ITEM_OBJECT && key->type == NFT_OBJECT_COUNTER);
}

static uint32_t take_slot(struct catalog *catalog)
{
	uint32_t slot;

	if (catalog->free_slots.count > 0)
		slot = catalog->free_slots.items[--catalog->free_slots.count];
	else if (catalog->slot_count < RULE_SLOTS)
		slot = catalog->slot_count++;
	else
		return NO_SLOT;
	rule_counters_clear(&catalog->counters, slot);
	catalog->counts[slot] = (struct slot_counts){0};
	return slot;
}

static void free_item(void *owner, void *object)
{
	struct catalog *catalog = owner;
	struct nft_item *item = object;

	/* Without memory the slot is lost. */
	if (item->slot != NO_SLOT)
		(void)array_push(&catalog->free_slots, item->slot);
	for (struct kept_limit *limit = item->limits, *next; limit != NULL; limit = next) {
		next = limit->next;
		free(limit);
	}
	free((void *)item->key.name);
	free(item);
}

static struct nft_items *list_of(struct catalog *catalog, const struct nft_item *item)
{
	return item->key.table != NULL ? &item->key.table->items : &catalog->tables;
}

void *catalog_add(struct catalog *catalog, struct nft_key key)
{
	struct nft_item *item = calloc(1, item_sizes[key.kind]);

	if (item == NULL)
		return NULL;
	item->key = key;
	item->key.name = key.name != NULL ? strdup(key.name) : NULL;
	item->slot = needs_slot(&key) ? take_slot(catalog) : NO_SLOT;
	if ((key.name != NULL && item->key.name == NULL) ||
	    (needs_slot(&key) && item->slot == NO_SLOT) ||
	    tsearch(item, &catalog->tree, compare_keys) == NULL) {
		free_item(catalog, item);
		return NULL;
	}
	if (key.kind == ITEM_TABLE)
		TAILQ_INIT(&((struct nft_table *)item)->items);
	TAILQ_INSERT_TAIL(list_of(catalog, item), item, of_list);
	return item;
}

bool catalog_rename(struct catalog *catalog, struct nft_item *item, const char *name)
{
	char *copy = strdup(name);

	if (copy != NULL) {
		tdelete(item, &catalog->tree, compare_keys);
		free((void *)item->key.name);
		item->key.name = copy;
		if (tsearch(item, &catalog->tree, compare_keys) != NULL)
			return true;
	}
	catalog_retire(catalog, item);
	return false;
}

void catalog_retire(struct catalog *catalog, struct nft_item *item)
{
	if (item->key.kind == ITEM_TABLE) {
		struct nft_items *items = &((struct nft_table *)item)->items;

		while (!TAILQ_EMPTY(items))
			catalog_retire(catalog, TAILQ_FIRST(items));
	}
	if (item->key.kind == ITEM_SET)
		elements_abandon(catalog, (struct nft_set *)item);
	tdelete(item, &catalog->tree, compare_keys);
	TAILQ_REMOVE(list_of(catalog, item), item, of_list);
	TAILQ_INSERT_TAIL(&catalog->retired, item, of_list);
	catalog->retired_count++;
}

static void sweep(struct catalog *catalog, struct nft_items *items, bool with_rules)
{
	for (struct nft_item *item = TAILQ_FIRST(items), *next; item != NULL; item = next) {
		next = TAILQ_NEXT(item, of_list);
		if (item->dump != catalog->dump && (with_rules || item->key.kind != ITEM_RULE))
			catalog_retire(catalog, item);
		else if (item->key.kind == ITEM_TABLE)
			sweep(catalog, &((struct nft_table *)item)->items, with_rules);
	}
}

void catalog_sweep(struct catalog *catalog, bool with_rules)
{
	sweep(catalog, &catalog->tables, with_rules);
}

void catalog_release(struct catalog *catalog)
{
	struct nft_item *item;

	elements_drop_retired(catalog);
	TAILQ_FOREACH(item, &catalog->retired, of_list)
		reclaim_defer(catalog->reclaim, free_item, catalog, item);
	TAILQ_INIT(&catalog->retired);
	catalog->retired_count = 0;
}

static bool same_settings(const struct limit_settings *a, const struct limit_settings *b)
{
	return a->rate == b->rate && a->seconds == b->seconds && a->burst == b->burst &&
	       a->counts_bytes == b->counts_bytes && a->is_inverted == b->is_inverted;
}

/* The settings differ if the rule was replaced while notifications were lost. */
int catalog_limit(struct nft_item *item, unsigned ordinal, struct limit_settings settings,
                  struct limit **limit)
{
	struct kept_limit *kept = item->limits;

	while (kept != NULL &&
	       (kept->ordinal != ordinal || !same_settings(&kept->limit.settings, &settings)))
		kept = kept->next;
	if (kept == NULL) {
		/* Workers write to it, so it shares no cache line. */
		kept = aligned_alloc(RTE_CACHE_LINE_SIZE, RTE_CACHE_LINE_ROUNDUP(sizeof(*kept)));
		if (kept == NULL)
			return -ENOMEM;
		if (!limit_init(&kept->limit, settings)) {
			free(kept);
			return -EINVAL;
		}
		kept->ordinal = ordinal;
		kept->next = item->limits;
		item->limits = kept;
	}
	*limit = &kept->limit;
	return 0;
}

static enum rule_action action_of(int32_t code)
{
	switch (code) {
	case NF_ACCEPT:
		return ACTION_ACCEPT;
	case NF_DROP:
		return ACTION_DROP;
	case NFT_CONTINUE:
		return ACTION_CONTINUE;
	case NFT_RETURN:
		return ACTION_RETURN;
	case NFT_JUMP:
		return ACTION_JUMP;
	case NFT_GOTO:
		return ACTION_GOTO;
	default:
		return ACTION_PUNT;
	}
}

bool catalog_verdict(const struct catalog *catalog, struct nft_table *table,
                     const struct nlattr *data, struct nft_verdict *verdict)
{
	struct nft_attributes parts = nft_nested(nft_nested(data).of[NFTA_DATA_VERDICT]);
	int32_t code = (int32_t)nft_u32(parts.of[NFTA_VERDICT_CODE], NF_QUEUE);
	enum rule_action action =
		parts.highest > NFTA_VERDICT_CHAIN ? ACTION_PUNT : action_of(code);

	*verdict = (struct nft_verdict){rule_verdict(action, NO_SLOT), NULL};
	if (action != ACTION_JUMP && action != ACTION_GOTO)
		return true;
	verdict->chain = catalog_named(catalog, table, ITEM_CHAIN, parts.of[NFTA_VERDICT_CHAIN]);
	if (verdict->chain == NULL || verdict->chain->hook != CHAIN_REGULAR)
		return false;
	verdict->word = rule_verdict(action, verdict->chain->item.slot);
	return true;
}
