#include "fwd/mirror/nft/draft.h"

#include <errno.h>
#include <stdlib.h>

#include "fwd/mirror/nft/counts.h"
#include "fwd/mirror/nft/decoder.h"
#include "fwd/mirror/nft/definition.h"
#include "fwd/mirror/nft/elements.h"

enum {
	DEVICE_PREFIX_ATTRIBUTE = 2, /* Linux 6.17's NFTA_DEVICE_PREFIX */
};

struct draft_reader {
	struct draft *draft;
	struct catalog *catalog;
	const struct draft_source *source;

	/* An entry for each chain. Its rules take their names from it, and it follows them. */
	ARRAY(struct firewall_entry) policies;
	size_t listed_policies;
};

const char *draft_keep_text(struct draft *draft, const char *text)
{
	char *copy = array_reserve(&draft->texts) ? strdup(text) : NULL;

	if (copy != NULL)
		draft->texts.items[draft->texts.count++] = copy;
	return copy;
}

static bool keep_comment(struct draft *draft, const char *comment, struct firewall_entry *entry)
{
	entry->comment = comment != NULL ? draft_keep_text(draft, comment) : NULL;
	return comment == NULL || entry->comment != NULL;
}

static const char *family_name(uint32_t family)
{
	return family == NFPROTO_IPV4   ? "ip"
	       : family == NFPROTO_IPV6 ? "ip6"
	       : family == NFPROTO_INET ? "inet"
	                                : "netdev";
}

/* Returns false without memory. */
static bool describe(struct draft *draft, const struct nft_item *item,
                     const struct nlattr *user_data, struct firewall_entry *entry)
{
	const struct nft_key *table = &item->key.table->item.key;

	entry->slot = item->slot;
	entry->handle = item->key.handle;
	entry->family = family_name(table->type);
	entry->table = draft_keep_text(draft, table->name);
	entry->name = draft_keep_text(draft, item->key.name);
	return entry->table != NULL && entry->name != NULL &&
	       keep_comment(draft, nft_comment(user_data), entry);
}

static void note_translation(struct draft *draft, uint8_t table_family)
{
	for (int family = 0; family < IP_FAMILIES; family++)
		draft->may_translate[family] |= nft_family_sees(table_family, family);
}

/* Linux 6.16 marks a wildcard by leaving out the final zero, and later ones by its type. */
static bool names_device(const struct nlattr *pattern, const struct nft_device *device)
{
	const char *text = mnl_attr_get_payload(pattern);
	size_t size = mnl_attr_get_payload_len(pattern), length = strnlen(text, size);
	bool is_prefix = length == size || mnl_attr_get_type(pattern) == DEVICE_PREFIX_ATTRIBUTE;

	return strncmp(text, device->name, length) == 0 &&
	       (is_prefix || device->name[length] == '\0');
}

static bool hooks_device(const struct nft_attributes *hook, const struct nft_device *device)
{
	if (hook->of[NFTA_HOOK_DEVS] == NULL)
		return hook->of[NFTA_HOOK_DEV] != NULL &&
		       netlink_says(hook->of[NFTA_HOOK_DEV], device->name);
	NFT_FOR_EACH(pattern, hook->of[NFTA_HOOK_DEVS])
	{
		if (names_device(pattern, device))
			return true;
	}
	return false;
}

static int read_hook(struct draft_reader *reader, const struct nft_chain *known,
                     const struct nft_attributes *attributes, struct chain *chain)
{
	struct nft_attributes hook = nft_nested(attributes->of[NFTA_CHAIN_HOOK]);
	const struct nft_devices *devices = reader->source->devices;
	struct hook_time hooked = definition_hook_time(known);

	chain->hook = known->hook;
	chain->is_nat = known->is_nat;
	chain->priority = (int32_t)nft_u32(hook.of[NFTA_HOOK_PRIORITY], 0);
	chain->hooked = hooked.order;
	chain->is_hooked_guessed = hooked.is_guessed;
	if (chain->is_nat)
		note_translation(reader->draft, chain->family);
	if (chain->hook != CHAIN_INGRESS && chain->hook != CHAIN_EGRESS)
		return 0;
	reader->draft->names_devices = true;
	for (size_t i = 0; i < devices->all.count; i++) {
		if (hooks_device(&hook, &devices->all.items[i]) &&
		    !array_push(&chain->ifindexes, devices->all.items[i].ifindex))
			return -ENOMEM;
	}
	return 0;
}

static int read_chain(struct draft_reader *reader, struct nft_chain *known,
                      const struct nft_attributes *attributes)
{
	const struct nft_table *table = known->item.key.table;
	struct draft *draft = reader->draft;
	struct firewall_entry policy = {
		.kind = FIREWALL_POLICY,
		.has_counter = counts_read(reader->catalog, &known->item, attributes),
		.drops_by_policy =
			nft_u32(attributes->of[NFTA_CHAIN_POLICY], NF_ACCEPT) != NF_ACCEPT,
	};
	struct chain chain = {
		.family = table->item.key.type,
		.table = table->item.key.handle,
		.slot = known->item.slot,
		.drops_by_policy = policy.drops_by_policy,
		.counts_policy = policy.has_counter,
	};

	known->place = draft->chains.count;
	if (!describe(draft, &known->item, attributes->of[NFTA_CHAIN_USERDATA], &policy) ||
	    !array_push(&reader->policies, policy) || !array_push(&draft->chains, known) ||
	    !array_push(&draft->ruleset.chains, chain))
		return -ENOMEM;
	if (known->hook == CHAIN_REGULAR || table->is_dormant)
		return 0;
	return read_hook(reader, known, attributes, &draft->ruleset.chains.items[known->place]);
}

static int read_object(struct draft_reader *reader, struct nft_item *object,
                       const struct nft_attributes *attributes)
{
	struct nft_attributes data = nft_nested(attributes->of[NFTA_OBJ_DATA]);
	struct firewall_entry entry = {.kind = FIREWALL_NAMED_COUNTER, .has_counter = true};
	struct limit_settings settings;

	object->named_limit = NULL;
	if (object->key.type == NFT_OBJECT_LIMIT && definition_read_limit(&data, &settings))
		return catalog_limit(object, 0, settings, &object->named_limit) == -ENOMEM ? -ENOMEM
		                                                                           : 0;
	if (object->key.type != NFT_OBJECT_COUNTER)
		return 0;
	counts_read(reader->catalog, object, attributes);
	return describe(reader->draft, object, attributes->of[NFTA_OBJ_USERDATA], &entry) &&
	                       array_push(&reader->draft->entries, entry)
	               ? 0
	               : -ENOMEM;
}

static int read_definition(struct draft_reader *reader, const struct nlmsghdr *message)
{
	struct nft_attributes attributes = nft_message_attributes(message);
	struct definition definition;
	int result = definition_read(reader->catalog, message, false, &definition);
	struct nft_item *item = definition.item;

	if (result != 0)
		return result == -ENOENT ? -EAGAIN : result;
	if (item->dump == reader->catalog->dump || definition.replaces_dumped)
		return -EAGAIN;
	item->dump = reader->catalog->dump;
	if (item->key.kind == ITEM_TABLE)
		reader->draft->has_owned_tables |= ((struct nft_table *)item)->is_owned;
	else if (item->key.table->item.dump != item->dump)
		return -EAGAIN;
	if (item->key.kind == ITEM_CHAIN)
		return read_chain(reader, (struct nft_chain *)item, &attributes);
	return item->key.kind == ITEM_OBJECT ? read_object(reader, item, &attributes) : 0;
}

static int use_set(void *context, struct nft_set *set)
{
	struct draft_reader *reader = context;

	if (set->used_in == reader->catalog->dump)
		return 0;
	set->used_in = reader->catalog->dump;
	set->place = reader->draft->sets.count;
	if (set->is_fixed && set->state == ELEMENTS_UNREAD && set->unsupported == NULL)
		reader->source->read_set(reader->source->context, set);
	return array_push(&reader->draft->sets, set) ? 0 : -ENOMEM;
}

/* Lists the policies of the base chains before the one at `end`. */
static int list_policies(struct draft_reader *reader, size_t end)
{
	for (; reader->listed_policies < end; reader->listed_policies++) {
		size_t place = reader->listed_policies;

		if (reader->draft->chains.items[place]->hook != CHAIN_REGULAR &&
		    !array_push(&reader->draft->entries, reader->policies.items[place]))
			return -ENOMEM;
	}
	return 0;
}

/* An array starts with room for more than most rules need, which adds up over 100,000. */
static void fit_expressions(struct rule *rule)
{
	size_t count = rule->expressions.count;
	struct expression *fitted =
		count > 0 ? reallocarray(rule->expressions.items, count, sizeof(*fitted)) : NULL;

	if (fitted != NULL) {
		rule->expressions.items = fitted;
		rule->expressions.room = count;
	}
}

static int add_rule(struct draft_reader *reader, const struct nft_chain *chain,
                    struct nft_item *item, const struct nft_attributes *attributes)
{
	struct draft *draft = reader->draft;
	__auto_type rules = &draft->ruleset.chains.items[chain->place].rules;
	struct rule_decoder decoder = {reader->catalog, item, NULL, use_set, .context = reader};
	struct firewall_entry entry = reader->policies.items[chain->place];
	int result;

	if (!array_push(rules, ((struct rule){.slot = item->slot})))
		return -ENOMEM;
	decoder.rule = &rules->items[rules->count - 1];
	result = decode_rule(&decoder, attributes->of[NFTA_RULE_EXPRESSIONS])
	                 ?: list_policies(reader, chain->place);
	fit_expressions(decoder.rule);
	elements_note_writers(reader->catalog, item->key.table,
	                      attributes->of[NFTA_RULE_EXPRESSIONS]);
	entry.kind = FIREWALL_RULE;
	entry.has_counter = counts_read(reader->catalog, item, attributes);
	entry.drops_by_policy = false;
	entry.slot = item->slot;
	entry.handle = item->key.handle;
	if (!keep_comment(draft, nft_comment(attributes->of[NFTA_RULE_USERDATA]) ?: decoder.comment,
	                  &entry) ||
	    !array_push(&draft->entries, entry))
		return -ENOMEM;
	return result;
}

static int read_rule(struct draft_reader *reader, const struct nlmsghdr *message)
{
	struct nft_attributes attributes = nft_message_attributes(message);
	struct catalog *catalog = reader->catalog;
	struct nft_key key = {catalog_table_of(catalog, message, &attributes), ITEM_RULE,
	                      .handle = nft_u64(attributes.of[NFTA_RULE_HANDLE], 0)};
	const struct nft_chain *chain =
		catalog_named(catalog, key.table, ITEM_CHAIN, attributes.of[NFTA_RULE_CHAIN]);
	struct nft_item *item;

	if (chain == NULL || reader->policies.items == NULL)
		return -EAGAIN;
	item = catalog_find(catalog, key) ?: catalog_add(catalog, key);
	if (item == NULL)
		return -ENOMEM;
	if (item->dump == catalog->dump)
		return -EAGAIN;
	item->dump = catalog->dump;
	return add_rule(reader, chain, item, &attributes);
}

/* The compiler only borrows the targets. */
static int describe_sets(struct draft *draft, const struct catalog *catalog)
{
	for (size_t i = 0; i < draft->sets.count; i++) {
		const struct nft_set *known = draft->sets.items[i];
		struct ruleset_set set = {
			.shape = known->shape,
			.table = known->item.key.table->item.key.handle,
			.gives_verdicts = known->gives_verdicts,
			.has_statements = known->has_statements,
			.unsupported = elements_obstacle(catalog, known),
			.targets = {known->targets.items, known->targets.count, 0},
			.may_change = !known->is_fixed || known->state != ELEMENTS_KNOWN,
		};

		if (!array_push(&draft->ruleset.sets, set))
			return -ENOMEM;
	}
	return 0;
}

/* What the dump lacks is swept away between the two rounds, so that no rule can refer to it. */
static int read_messages(struct draft_reader *reader)
{
	const struct nft_dump *dump = reader->source->dump;
	const struct nlmsghdr *message = NULL;
	int result = 0;

	while (result == 0 && (message = nft_dump_next(dump, message)) != NULL) {
		unsigned type = nft_message_type(message);

		if (type == NFT_MSG_NEWFLOWTABLE)
			note_translation(reader->draft, nft_message_family(message));
		else if (type == NFT_MSG_NEWTABLE || type == NFT_MSG_NEWCHAIN ||
		         type == NFT_MSG_NEWSET || type == NFT_MSG_NEWOBJ)
			result = read_definition(reader, message);
	}
	if (result == 0)
		catalog_sweep(reader->catalog, false);
	while (result == 0 && (message = nft_dump_next(dump, message)) != NULL) {
		if (nft_message_type(message) == NFT_MSG_NEWRULE)
			result = read_rule(reader, message);
	}
	if (result == 0)
		catalog_sweep(reader->catalog, true);
	return result;
}

int draft_read(struct draft *draft, struct catalog *catalog, const struct draft_source *source)
{
	struct draft_reader reader = {draft, catalog, .source = source};
	int result;

	catalog->dump++;
	draft->ruleset.may_read_later_fragments = source->may_read_later_fragments;
	for (int family = 0; family < IP_FAMILIES; family++)
		draft->ruleset.is_conntrack_on[family] = source->dump->uses_conntrack[family];
	result = read_messages(&reader)
	                 ?: list_policies(&reader, reader.policies.count) ?: describe_sets(draft, catalog);
	free(reader.policies.items);
	return result;
}

void draft_free_ruleset(struct draft *draft)
{
	for (size_t i = 0; i < draft->ruleset.chains.count; i++) {
		struct chain *chain = &draft->ruleset.chains.items[i];

		for (size_t at = 0; at < chain->rules.count; at++)
			free(chain->rules.items[at].expressions.items);
		free(chain->rules.items);
		free(chain->ifindexes.items);
	}
	free(draft->ruleset.chains.items);
	free(draft->ruleset.sets.items);
	draft->ruleset = (struct ruleset){0};
}

void draft_free(struct draft *draft)
{
	draft_free_ruleset(draft);
	for (size_t i = 0; i < draft->texts.count; i++)
		free(draft->texts.items[i]);
	free(draft->texts.items);
	free(draft->entries.items);
	free(draft->chains.items);
	free(draft->sets.items);
}
