#include "policy/random_ruleset.h"

#include "policy/reference.h"

enum {
	REGULAR_CHAINS = 3,
	EXPRESSIONS_MAX = 40,
};

static struct random *dice;
static struct rte_mbuf *const *samples;
static unsigned sample_count;

/* A rule in the making. It is run on a sample as it grows, so that it can be made to match. */
static struct {
	struct expression expressions[EXPRESSIONS_MAX];
	size_t count;
	struct reference_packet sample;
} draft;

static void add(struct expression expression)
{
	draft.expressions[draft.count++] = expression;
	if (expression.kind < EXPRESSION_RANGE)
		reference_step(&draft.sample, &expression);
}

static void random_bytes(uint8_t *bytes, unsigned count)
{
	static const uint8_t likely_bytes[] = {0, 0, 0xff, 0xff, 0xf0, 0x0f, 0xfc};

	for (unsigned at = 0; at < count; at++)
		bytes[at] = random_one_in(dice, 4) ? random_next(dice)
		                                   : random_among(dice, likely_bytes);
}

/* These load a register, and return how many bytes. */

static unsigned load_anything(unsigned to, unsigned most)
{
	static const uint32_t keys[] = {NFT_META_LEN, NFT_META_MARK, NFT_META_L4PROTO,
	                                NFT_META_IIF, NFT_META_OIF,  NFT_META_OIFNAME};
	const uint32_t key = keys[random_below(dice, RTE_DIM(keys) - (most < DATA_BYTES))];
	const bool is_network = random_one_in(dice, 2);
	unsigned length = 1 + random_below(dice, random_one_in(dice, 4) ? most : 4);
	unsigned offset = random_below(dice, is_network ? 40 : 20);

	if (random_one_in(dice, 3)) {
		add((struct expression){EXPRESSION_META, .to = to, .key = key});
		return key == NFT_META_OIFNAME ? IFACE_NAME_BYTES : key == NFT_META_L4PROTO ? 1 : 4;
	}
	if (is_network && offset < 12 && offset + length > 10) /* IPv4's checksum */
		offset = 12;
	add((struct expression){
		EXPRESSION_PAYLOAD, .to = to, .length = length,
		.payload = {is_network ? NFT_PAYLOAD_NETWORK_HEADER : NFT_PAYLOAD_TRANSPORT_HEADER,
	                    offset}});
	return length;
}

static unsigned load_and_compute(unsigned to, unsigned most)
{
	const unsigned length = load_anything(to, most);

	while (random_one_in(dice, 3) && draft.count < EXPRESSIONS_MAX / 2) {
		struct expression change = {EXPRESSION_BITWISE, to, to, length};

		if (length % 2 == 0 && random_one_in(dice, 3)) {
			change.kind = EXPRESSION_BYTEORDER;
			change.unit = length % 4 == 0 && random_one_in(dice, 2) ? 4 : 2;
		} else if (length == 4 && random_one_in(dice, 2)) {
			change.bitwise.op = NFT_BITWISE_LSHIFT + random_below(dice, 2);
			change.bitwise.shift = random_below(dice, 32);
		} else {
			random_bytes(change.bitwise.mask, length);
			random_bytes(change.bitwise.xor, random_one_in(dice, 3) ? length : 0);
		}
		add(change);
	}
	return length;
}

/* Tests register 0 for the sample's value, or for a range that ends there or near it. */
static void add_range(unsigned length, unsigned odds_of_inversion)
{
	struct expression test = {EXPRESSION_RANGE, .length = length,
	                          .is_inverted = random_one_in(dice, odds_of_inversion)};
	const unsigned kept = random_one_in(dice, 2) ? length : random_below(dice, length);

	memcpy(test.range.low, draft.sample.registers, length);
	memcpy(test.range.high, draft.sample.registers, length);
	if (random_one_in(dice, 2))
		random_bytes(test.range.low + kept, length - kept);
	else
		random_bytes(test.range.high + kept, length - kept);
	if (memcmp(test.range.low, test.range.high, length) > 0 && !random_one_in(dice, 20)) {
		memcpy(test.range.low, test.range.high, length);
		memcpy(test.range.high, draft.sample.registers, length);
	}
	add(test);
}

static void add_any_range(void)
{
	struct expression test = {EXPRESSION_ANY_RANGE, .length = 2,
	                          .is_inverted = random_one_in(dice, 3),
	                          .any = {{53, 1000}, {80, 1023}, 2, random_one_in(dice, 2)}};

	add((struct expression)LOAD(TRANSPORT, 0, 2));
	add((struct expression){EXPRESSION_PAYLOAD, .to = 1, .length = 2,
	                        .payload = {NFT_PAYLOAD_TRANSPORT_HEADER, 2}});
	add(test);
}

/* One of an access list's tests, which a classifier can take. */
static void add_acl_test(void)
{
	const unsigned kind = random_below(dice, 4), is_ipv4 = draft.sample.family == IPV4;
	const unsigned length = kind < 2 ? (is_ipv4 ? 4 : 16) : 2;
	const unsigned bits = 8 * length - random_below(dice, 3) * random_below(dice, 6);
	struct expression prefix = {EXPRESSION_BITWISE, .length = length};

	if (kind >= 2) {
		add((struct expression)LOAD(TRANSPORT, 2 * (kind - 2), 2));
		add_range(length, 30);
		return;
	}
	add((struct expression)LOAD(NETWORK, is_ipv4 ? 12 + 4 * kind : 8 + 16 * kind, length));
	for (unsigned bit = 0; bit < bits; bit++)
		prefix.bitwise.mask[bit / 8] |= 0x80 >> bit % 8;
	add(prefix);
	add_range(length, 30);
}

static uint32_t random_verdict(size_t chain)
{
	static const uint8_t actions[] = {ACTION_ACCEPT, ACTION_ACCEPT, ACTION_DROP, ACTION_RETURN,
	                                  ACTION_JUMP,   ACTION_JUMP,   ACTION_GOTO};
	const size_t first = RTE_MAX(chain + 1, rig.ruleset.chains.count - REGULAR_CHAINS);
	const enum rule_action action = random_among(dice, actions);

	if (action < ACTION_JUMP || first == rig.ruleset.chains.count)
		return action < ACTION_JUMP ? action : ACTION_ACCEPT;
	return rule_verdict(
		action,
		rig_chain_at(first + random_below(dice, rig.ruleset.chains.count - first))->slot);
}

/* A set, a map to a word, or a verdict map, with the keys of some samples. Returns which. */
static unsigned add_lookup(size_t chain)
{
	const size_t first = draft.count;
	const unsigned kind = random_below(dice, 3), words = 1 + random_below(dice, 2);
	const uint32_t set = rig_set((struct set_shape){words, kind > 0}, kind == 2);

	for (unsigned word = 0; word < words; word++)
		load_and_compute(word, 4);
	for (unsigned count = random_below(dice, RIG_ELEMENTS); count > 0; count--) {
		struct set_element element = {
			.value = {kind == 2 ? random_verdict(chain) : random_below(dice, 4)}};

		reference_begin(&draft.sample, samples[random_below(dice, sample_count)]);
		draft.sample.out = iface_of_port(&rig.lab.fib->ifaces, 1 + random_below(dice, 2));
		for (size_t at = first; at < draft.count; at++)
			reference_step(&draft.sample, &draft.expressions[at]);
		for (size_t word = 0; word < words; word++)
			element.low[word] =
				__builtin_bswap32(read_word(draft.sample.registers + 4 * word));
		rig_element(set, element);
	}
	add((struct expression){EXPRESSION_LOOKUP,
	                        .is_inverted = kind == 0 && random_one_in(dice, 3),
	                        .lookup = {set, kind > 0}});
	if (kind == 1)
		add((struct expression){EXPRESSION_META_SET, .key = NFT_META_MARK});
	return kind;
}

static void add_rule(size_t chain, bool is_acl)
{
	draft.count = 0;
	reference_begin(&draft.sample, samples[random_below(dice, sample_count)]);
	draft.sample.out = iface_of_port(&rig.lab.fib->ifaces, 1 + random_below(dice, 2));
	if (is_acl) {
		add((struct expression){EXPRESSION_META, .key = NFT_META_NFPROTO});
		add((struct expression)EQUALS(1, draft.sample.registers[0]));
	}
	for (unsigned count = is_acl ? 3 + random_below(dice, 2) : 0; count > 0; count--)
		add_acl_test();
	if (!is_acl || random_one_in(dice, 60))
		random_one_in(dice, 8) ? add_any_range()
				       : add_range(load_and_compute(0, DATA_BYTES), 6);
	if (!is_acl && random_one_in(dice, 8)) {
		load_and_compute(2, 4);
		add((struct expression){EXPRESSION_META_SET, 2, .key = NFT_META_MARK});
	}
	if (!random_one_in(dice, 4))
		add((struct expression)COUNTER);
	if (rig.ruleset.sets.count < RIG_SETS && random_one_in(dice, is_acl ? 200 : 6) &&
	    add_lookup(chain) == 2) {
		rig_add_rule(chain, draft.expressions, draft.count);
		return;
	}
	if (random_one_in(dice, is_acl ? 2 : 4))
		add((struct expression){EXPRESSION_VERDICT, .verdict = random_verdict(chain)});
	rig_add_rule(chain, draft.expressions, draft.count);
}

void random_ruleset(struct random *random, struct rte_mbuf *const *packets, unsigned count,
                    unsigned acl_rules)
{
	static const enum chain_hook hooks[] = {CHAIN_PREROUTING, CHAIN_FORWARD, CHAIN_FORWARD,
	                                        CHAIN_POSTROUTING};

	dice = random;
	samples = packets;
	sample_count = count;
	for (size_t at = 0; at < RTE_DIM(hooks) + REGULAR_CHAINS; at++) {
		size_t chain = rig_chain(at < RTE_DIM(hooks) ? hooks[at] : CHAIN_REGULAR, (int)at);

		rig_chain_at(chain)->drops_by_policy =
			at < RTE_DIM(hooks) && random_one_in(dice, 20);
	}
	for (size_t chain = 0; chain < rig.ruleset.chains.count; chain++) {
		for (unsigned left = chain == 1 ? acl_rules : 0; left > 0; left--)
			add_rule(chain, true);
		for (unsigned left = random_below(dice, 6); left > 0; left--)
			add_rule(chain, false);
	}
	rig_commit();
}
