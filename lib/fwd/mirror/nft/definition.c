#include "fwd/mirror/nft/definition.h"

#include <errno.h>

#include "fwd/mirror/nft/conntrack_use.h"

/* What Linux has added since 6.1. */
enum {
	TABLE_PERSISTS = 4,
	LAST_SET_ATTRIBUTE = 20, /* NFTA_SET_COUNT, which like NFTA_SET_TYPE only informs */
};

enum {
	KNOWN_TABLE_FLAGS = NFT_TABLE_F_DORMANT | NFT_TABLE_F_OWNER | TABLE_PERSISTS,
	KNOWN_CHAIN_FLAGS = NFT_CHAIN_BASE | NFT_CHAIN_HW_OFFLOAD | NFT_CHAIN_BINDING,
	KNOWN_SET_FLAGS = 2 * NFT_SET_EXPR - 1,
	WORD_BYTES = sizeof(uint32_t),
};

/* Leaves room to order the chains of a table that wakes by their handles. */
#define HOOK_ORDER_STEP (UINT64_C(1) << 24)

static struct nft_key key_in(const struct catalog *catalog, const struct nlmsghdr *message,
                             const struct nft_attributes *attributes)
{
	const struct nlattr *const *of = attributes->of;
	struct nft_table *table = catalog_table_of(catalog, message, attributes);

	switch (nft_message_type(message)) {
	case NFT_MSG_NEWTABLE:
	case NFT_MSG_DELTABLE:
		return (struct nft_key){NULL, ITEM_TABLE, nft_message_family(message),
		                        netlink_text(of[NFTA_TABLE_NAME]),
		                        nft_u64(of[NFTA_TABLE_HANDLE], 0)};
	case NFT_MSG_NEWCHAIN:
	case NFT_MSG_DELCHAIN:
		return (struct nft_key){table, ITEM_CHAIN, 0, netlink_text(of[NFTA_CHAIN_NAME]),
		                        nft_u64(of[NFTA_CHAIN_HANDLE], 0)};
	case NFT_MSG_NEWSET:
	case NFT_MSG_DELSET:
		return (struct nft_key){table, ITEM_SET, 0, netlink_text(of[NFTA_SET_NAME]),
		                        nft_u64(of[NFTA_SET_HANDLE], 0)};
	case NFT_MSG_NEWOBJ:
	case NFT_MSG_DELOBJ:
		return (struct nft_key){table, ITEM_OBJECT, nft_u32(of[NFTA_OBJ_TYPE], 0),
		                        netlink_text(of[NFTA_OBJ_NAME]),
		                        nft_u64(of[NFTA_OBJ_HANDLE], 0)};
	default:
		return (struct nft_key){table, ITEM_RULE, 0, NULL,
		                        nft_u64(of[NFTA_RULE_HANDLE], 0)};
	}
}

struct nft_item *definition_find(const struct catalog *catalog, const struct nlmsghdr *message)
{
	struct nft_attributes attributes = nft_message_attributes(message);

	return catalog_find(catalog, key_in(catalog, message, &attributes));
}

/* A set or an object cannot go before the rules that use it, which tell for themselves. */
enum firewall_gap definition_concern(const struct nft_item *item)
{
	enum firewall_gap concern = GAP_NONE;
	const struct nft_item *inner;

	if (item != NULL && item->key.kind == ITEM_CHAIN)
		return ((const struct nft_chain *)item)->reach;
	if (item != NULL && item->key.kind == ITEM_TABLE) {
		TAILQ_FOREACH(inner, &((const struct nft_table *)item)->items, of_list)
			concern = RTE_MAX(concern, definition_concern(inner));
	}
	return concern;
}

static struct hook_time hook_now(struct catalog *catalog, bool is_announced)
{
	catalog->hook_order += HOOK_ORDER_STEP;
	return (struct hook_time){catalog->hook_order, !is_announced};
}

/* A table that wakes hooks in all its chains again, in the order in which they were made. */
struct hook_time definition_hook_time(const struct nft_chain *chain)
{
	struct hook_time woken = chain->item.key.table->woken;

	if (woken.order < chain->hooked.order)
		return chain->hooked;
	woken.order += chain->item.key.handle % HOOK_ORDER_STEP;
	return woken;
}

static int read_table(struct catalog *catalog, const struct nft_attributes *attributes,
                      bool is_announced, struct definition *definition)
{
	struct nft_table *table = (struct nft_table *)definition->item;
	uint32_t flags = nft_u32(attributes->of[NFTA_TABLE_FLAGS], 0),
		 family = table->item.key.type;
	bool is_dormant = flags & NFT_TABLE_F_DORMANT;

	if (!definition->is_new && is_dormant != table->is_dormant) {
		definition->concern = GAP_ALL;
		table->woken = hook_now(catalog, is_announced);
	}
	table->is_dormant = is_dormant;
	table->is_owned = flags & NFT_TABLE_F_OWNER;
	if (family != NFPROTO_IPV4 && family != NFPROTO_IPV6 && family != NFPROTO_INET &&
	    family != NFPROTO_NETDEV)
		return -EPROTO;
	return flags & ~KNOWN_TABLE_FLAGS ? -EPROTO : 0;
}

/* CHAIN_REGULAR for one that fwd does not know. */
static enum chain_hook hook_of(uint32_t family, uint32_t number)
{
	static const uint8_t of_device[] = {
		[NF_NETDEV_INGRESS] = CHAIN_INGRESS,
		[NF_NETDEV_EGRESS] = CHAIN_EGRESS,
	};
	static const uint8_t of_ip[] = {
		[NF_INET_PRE_ROUTING] = CHAIN_PREROUTING,   [NF_INET_LOCAL_IN] = CHAIN_INPUT,
		[NF_INET_FORWARD] = CHAIN_FORWARD,          [NF_INET_LOCAL_OUT] = CHAIN_OUTPUT,
		[NF_INET_POST_ROUTING] = CHAIN_POSTROUTING, [NF_INET_INGRESS] = CHAIN_INGRESS,
	};

	if (family == NFPROTO_NETDEV)
		return number < RTE_DIM(of_device) ? of_device[number] : CHAIN_REGULAR;
	return number < RTE_DIM(of_ip) ? of_ip[number] : CHAIN_REGULAR;
}

/* A NAT chain on any hook puts the translations of conntrack's entries in force on all. */
enum firewall_gap definition_base_reach(const struct nft_chain *chain)
{
	if (chain->hook == CHAIN_REGULAR || chain->item.key.table->is_dormant)
		return GAP_NONE;
	return !chain->is_nat && (chain->hook == CHAIN_INPUT || chain->hook == CHAIN_OUTPUT)
	               ? GAP_LOCAL
	               : GAP_ALL;
}

static int read_chain(struct catalog *catalog, const struct nft_attributes *attributes,
                      bool is_announced, struct definition *definition)
{
	struct nft_chain *chain = (struct nft_chain *)definition->item;
	struct nft_table *table = chain->item.key.table;
	const struct nlattr *type = attributes->of[NFTA_CHAIN_TYPE];
	struct nft_attributes hook = nft_nested(attributes->of[NFTA_CHAIN_HOOK]);

	table->highest_chain = RTE_MAX(table->highest_chain, chain->item.key.handle);
	if (nft_u32(attributes->of[NFTA_CHAIN_FLAGS], 0) & ~KNOWN_CHAIN_FLAGS)
		return -EPROTO;
	if (attributes->of[NFTA_CHAIN_HOOK] == NULL)
		return 0;
	chain->hook =
		hook_of(table->item.key.type, nft_u32(hook.of[NFTA_HOOK_HOOKNUM], UINT32_MAX));
	chain->is_nat = netlink_says(type, "nat");
	if (definition->is_new)
		chain->hooked = hook_now(catalog, is_announced);
	else if (is_announced && hook.of[NFTA_HOOK_DEVS] != NULL)
		chain->hooked.is_guessed = true; /* a device that it has gained was hooked later */
	chain->reach = definition_base_reach(chain);
	definition->concern = RTE_MAX(definition->concern, (enum firewall_gap)chain->reach);
	if (chain->hook == CHAIN_REGULAR || hook.highest > NFTA_HOOK_DEVS)
		return -EPROTO;
	return chain->is_nat || netlink_says(type, "filter") || netlink_says(type, "route")
	               ? 0
	               : -EPROTO;
}

static unsigned words_for(uint32_t bytes)
{
	return (bytes + WORD_BYTES - 1) / WORD_BYTES;
}

/* Returns whether the fields add up to the key. Only intervals make them matter. */
static bool read_fields(const struct nlattr *description, struct set_shape *shape)
{
	const struct nlattr *fields = nft_nested(description).of[NFTA_SET_DESC_CONCAT];
	unsigned words = 0;

	if (fields == NULL || !shape->has_intervals) {
		shape->field_words[shape->field_count++] = shape->key_words;
		return true;
	}
	NFT_FOR_EACH(field, fields)
	{
		uint32_t bytes = nft_u32(nft_nested(field).of[NFTA_SET_FIELD_LEN], 0);

		if (bytes == 0 || bytes > (shape->key_words - words) * WORD_BYTES)
			return false;
		shape->field_words[shape->field_count++] = words_for(bytes);
		words += words_for(bytes);
	}
	return words == shape->key_words;
}

/* Returns why fwd cannot look in the set, or NULL. */
static const char *read_set(const struct nft_attributes *attributes, struct nft_set *set)
{
	const struct nlattr *const *of = attributes->of;
	uint32_t flags = nft_u32(of[NFTA_SET_FLAGS], 0),
		 key_bytes = nft_u32(of[NFTA_SET_KEY_LEN], 0);
	uint32_t value_bytes = flags & NFT_SET_MAP ? nft_u32(of[NFTA_SET_DATA_LEN], 0) : 0;

	set->is_fixed = flags & (NFT_SET_ANONYMOUS | NFT_SET_CONSTANT) && !(flags & NFT_SET_EVAL);
	set->gives_verdicts =
		flags & NFT_SET_MAP && nft_u32(of[NFTA_SET_DATA_TYPE], 0) == NFT_DATA_VERDICT;
	set->gives_timeout_policies = flags & NFT_SET_OBJECT &&
	                              nft_u32(of[NFTA_SET_OBJ_TYPE], 0) == NFT_OBJECT_CT_TIMEOUT;
	set->may_use_conntrack = conntrack_use_by_set(attributes) ||
	                         (flags & NFT_SET_OBJECT &&
	                          conntrack_use_by_object(nft_u32(of[NFTA_SET_OBJ_TYPE], 0)));
	if (set->gives_verdicts)
		value_bytes = WORD_BYTES;
	if (key_bytes == 0 || key_bytes > SET_KEY_WORDS_MAX * WORD_BYTES)
		return "its keys are too long";
	set->key_bytes = key_bytes;
	if (value_bytes > SET_VALUE_WORDS_MAX * WORD_BYTES)
		return "its values are too long";
	set->value_bytes = value_bytes;
	set->shape = (struct set_shape){.key_words = words_for(key_bytes),
	                                .value_words = words_for(value_bytes),
	                                .has_intervals = flags & NFT_SET_INTERVAL,
	                                .has_timeouts = flags & NFT_SET_TIMEOUT};
	if (flags & ~KNOWN_SET_FLAGS || attributes->highest > LAST_SET_ATTRIBUTE ||
	    !read_fields(of[NFTA_SET_DESC], &set->shape))
		return "it is of a kind that fwd does not know";
	if (set->shape.has_intervals && set->shape.field_count == 1 && key_bytes > DATA_BYTES)
		return "its keys are too long";
	if (flags & NFT_SET_OBJECT)
		return "it maps to objects";
	set->has_statements = of[NFTA_SET_EXPR] != NULL || of[NFTA_SET_EXPRESSIONS] != NULL;
	return NULL;
}

bool definition_read_limit(const struct nft_attributes *attributes, struct limit_settings *settings)
{
	uint32_t type = nft_u32(attributes->of[NFTA_LIMIT_TYPE], NFT_LIMIT_PKTS),
		 flags = nft_u32(attributes->of[NFTA_LIMIT_FLAGS], 0);

	*settings = (struct limit_settings){
		.rate = nft_u64(attributes->of[NFTA_LIMIT_RATE], 0),
		.seconds = nft_u64(attributes->of[NFTA_LIMIT_UNIT], 0),
		.burst = nft_u32(attributes->of[NFTA_LIMIT_BURST], 0),
		.counts_bytes = type == NFT_LIMIT_PKT_BYTES,
		.is_inverted = flags & NFT_LIMIT_F_INV,
	};
	return attributes->highest <= NFTA_LIMIT_PAD && type <= NFT_LIMIT_PKT_BYTES &&
	       !(flags & ~NFT_LIMIT_F_INV);
}

/* Handles only rise, so there is seldom a need to search. */
static struct nft_item *find_renamed(const struct nft_key *key)
{
	struct nft_item *item;

	if (key->kind != ITEM_CHAIN || key->handle > key->table->highest_chain)
		return NULL;
	TAILQ_FOREACH(item, &key->table->items, of_list) {
		if (item->key.kind == ITEM_CHAIN && item->key.handle == key->handle)
			return item;
	}
	return NULL;
}

static int enter(struct catalog *catalog, struct nft_key key, bool is_announced,
                 struct definition *definition)
{
	struct nft_item *item = catalog_find(catalog, key);

	/* Another of the same name has gone in silence. */
	if (item != NULL && item->key.handle != key.handle) {
		definition->concern = definition_concern(item);
		definition->replaces_dumped = item->dump == catalog->dump;
		catalog_retire(catalog, item);
		item = NULL;
	}
	if (item == NULL && is_announced && (item = find_renamed(&key)) != NULL &&
	    !catalog_rename(catalog, item, key.name))
		return -ENOMEM;
	definition->is_new = item == NULL;
	definition->item = item ?: catalog_add(catalog, key);
	return definition->item != NULL ? 0 : -ENOMEM;
}

int definition_read(struct catalog *catalog, const struct nlmsghdr *message, bool is_announced,
                    struct definition *definition)
{
	struct nft_attributes attributes = nft_message_attributes(message);
	struct nft_key key = key_in(catalog, message, &attributes);
	struct nft_set *set;
	int result;

	*definition = (struct definition){0};
	if (key.kind != ITEM_TABLE && key.table == NULL)
		return -ENOENT;
	result = enter(catalog, key, is_announced, definition);
	if (result != 0)
		return result;
	if (key.kind == ITEM_TABLE)
		return read_table(catalog, &attributes, is_announced, definition);
	if (key.kind == ITEM_CHAIN)
		return read_chain(catalog, &attributes, is_announced, definition);
	/* All that can change of a set is the timeout for future elements, and its size. */
	if (key.kind == ITEM_SET && definition->is_new) {
		set = (struct nft_set *)definition->item;
		set->unsupported = read_set(&attributes, set);
	}
	return 0;
}
