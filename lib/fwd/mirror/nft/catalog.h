/*
 * What outlives a generation: the tables, chains, rules, sets and objects that Linux has, each with
 * its slot, its buckets or its elements. Both notifications and dumps keep it up to date.
 *
 * An item that Linux has dropped is retired. It is then no longer found, but stays whole until the
 * generation that may refer to it has been replaced, and a grace period has passed.
 */
#pragma once

#include <sys/queue.h>

#include "fwd/mirror/nft/attribute.h"
#include "fwd/policy/firewall.h"

enum nft_kind {
	ITEM_TABLE,
	ITEM_CHAIN,
	ITEM_RULE,
	ITEM_SET,
	ITEM_OBJECT,
};

/* A rule is found by its handle, and all else by name. */
struct nft_key {
	struct nft_table *table; /* NULL for a table */
	enum nft_kind kind;
	uint32_t type; /* a table's family, or an object's NFT_OBJECT_* */
	const char *name;
	uint64_t handle;
};

struct nft_item {
	struct nft_key key;
	uint32_t slot; /* of a chain, rule or named counter */
	uint32_t dump; /* the last one that showed it */
	struct kept_limit *limits;
	struct limit *named_limit; /* the one of those that a limit object has now, or NULL */
	TAILQ_ENTRY(nft_item) of_list;
};

TAILQ_HEAD(nft_items, nft_item);

/* When something was hooked in, on the scale of struct chain's `hooked`. */
struct hook_time {
	uint64_t order;
	bool is_guessed;
};

struct nft_table {
	struct nft_item item;
	struct nft_items items;
	bool is_dormant;
	bool is_owned;          /* it goes with its owner's socket, and without a notification */
	struct hook_time woken; /* when it last stopped being dormant */
	uint64_t highest_chain; /* handle */
};

struct nft_chain {
	struct nft_item item;
	uint8_t hook; /* enum chain_hook */
	bool is_nat;
	struct hook_time hooked;

	/* In the generation that is in force. */
	bool is_compiled;
	uint8_t reach; /* enum firewall_gap: what a change of its rules concerns */
	uint32_t place;
};

enum elements_state {
	ELEMENTS_UNREAD,
	ELEMENTS_READING,
	ELEMENTS_KNOWN,   /* and notifications keep them so */
	ELEMENTS_REFUSED, /* until `retry_at` */
};

struct nft_set {
	struct nft_item item;
	struct set_shape shape;
	uint8_t key_bytes, value_bytes;
	bool gives_verdicts, gives_timeout_policies;
	bool is_fixed; /* anonymous or constant: its elements cannot change while a rule uses it */
	bool may_use_conntrack;
	bool has_statements; /* each element has its own, such as a counter */
	const char *unsupported;
	uint32_t written_in; /* the last dump in or after which a rule had packets write to it */
	uint32_t used_in;    /* the last dump in which a rule looked in it */
	uint32_t place;      /* in that dump's ruleset */

	/* elements.h keeps the rest. */
	enum elements_state state;
	struct set *set;
	const struct set_version *version; /* NULL unless the elements are known */
	size_t count;
	ARRAY(uint32_t) targets; /* of a fixed verdict map */
	struct intervals *intervals;
	struct set_reading *reading;
	const char *refusal;
	uint64_t retry_at;
	bool is_changed;
	SLIST_ENTRY(nft_set) of_changed;
};

/* What has been counted in a slot besides the workers' counters. Any thread may read it. */
struct slot_counts {
	counter_t linux_packets, linux_bytes;
	counter_t reset_packets, reset_bytes; /* the workers' sums when Linux's were last reset */
	uint64_t ranked_packets, ranked_punts, ranked_unserved; /* at the last ranking */
};

struct catalog {
	void *tree;
	struct nft_items tables, retired;
	size_t retired_count;
	uint32_t dump; /* counts them */
	uint64_t hook_order;
	size_t elements;                    /* in all sets */
	SLIST_HEAD(, nft_set) changed_sets; /* since the last commit */
	bool has_lost_version;              /* some set has, since the last publication */

	struct rule_counters counters;
	struct slot_counts *counts; /* by slot */
	uint32_t slot_count;        /* no slot from here on has been handed out */
	ARRAY(uint32_t) free_slots;
	struct reclaim *reclaim;
};

/* `catalog` is zeroed. Returns 0 or -ENOMEM; it must be destroyed either way. */
int catalog_init(struct catalog *catalog, unsigned workers, struct reclaim *reclaim);

/* Once nothing refers to any item. */
void catalog_destroy(struct catalog *catalog);

/* They return the struct of the key's kind, or NULL. A new one is zeroed, and copies the name. */
void *catalog_find(const struct catalog *catalog, struct nft_key key);
void *catalog_add(struct catalog *catalog, struct nft_key key);

/* The table that a message names, and something in a table, which may be NULL. */
struct nft_table *catalog_table_of(const struct catalog *catalog, const struct nlmsghdr *message,
                                   const struct nft_attributes *attributes);
void *catalog_named(const struct catalog *catalog, struct nft_table *table, enum nft_kind kind,
                    const struct nlattr *name);

/* Returns false without memory, and has then retired the item. */
bool catalog_rename(struct catalog *catalog, struct nft_item *item, const char *name);

/* A table takes all that is in it along. */
void catalog_retire(struct catalog *catalog, struct nft_item *item);

/* Retires what the dump that has just been read did not show. */
void catalog_sweep(struct catalog *catalog, bool with_rules);

/* Has the retired items freed. No new reader may be able to reach them. */
void catalog_release(struct catalog *catalog);

/* The item's bucket number `ordinal`, made full at first. Returns 0, -EINVAL or -ENOMEM. */
int catalog_limit(struct nft_item *item, unsigned ordinal, struct limit_settings settings,
                  struct limit **limit);

/* Reads the verdict in an NFTA_DATA nest. Returns false if it names an unknown chain. */
struct nft_verdict {
	uint32_t word; /* from rule_verdict() */
	struct nft_chain *chain;
};
bool catalog_verdict(const struct catalog *catalog, struct nft_table *table,
                     const struct nlattr *data, struct nft_verdict *verdict);
