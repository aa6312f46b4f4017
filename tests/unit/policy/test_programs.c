/* Random rulesets judge random bursts as the reference judges each packet, on every variant. */
#include <criterion/criterion.h>

#include "fwd/policy/program.h"
#include "policy/reference.h"
#include "support/random.h"

enum {
	SAMPLES = 200,
	REGULAR_CHAINS = 3,
	EXPRESSIONS_MAX = 40,
	SLOTS_MAX = 8192,
};

TestSuite(programs, .init = rig_open, .fini = rig_close);

static struct random dice;
static struct rte_mbuf *samples[SAMPLES];
static struct rule_totals expected[SLOTS_MAX];

/* A rule in the making. It is run on a sample as it grows, so that it can be made to match. */
static struct {
	struct expression expressions[EXPRESSIONS_MAX];
	size_t count;
	struct reference_packet sample;
} draft;

static struct rte_mbuf *random_packet(enum ip_family family)
{
	static const uint16_t ports[] = {22, 53, 80, 443, 1023, 1024, 40000, 65535};
	static const uint8_t protocols[] = {IPPROTO_TCP, IPPROTO_UDP, IPPROTO_UDP, IPPROTO_GRE};
	const unsigned header = ip_fixed_header_size(family);
	const bool by_default = random_one_in(&dice, 2);
	char to[INET6_ADDRSTRLEN], from[INET6_ADDRSTRLEN];
	struct packet_spec spec = {
		to,
		from,
		.ttl = 2 + random_below(&dice, 3) * 126,
		.protocol = random_among(&dice, protocols),
		.source_port = random_among(&dice, ports),
		.destination_port = random_among(&dice, ports) + random_below(&dice, 2),
		.ip_length = header + random_below(&dice, random_one_in(&dice, 20) ? 20 : 3) +
	                     (random_one_in(&dice, 20) ? 0 : 32),
		.fragment = random_one_in(&dice, 40),
	};

	snprintf(to, sizeof(to), family == IPV4 ? "198.%d.%u.%u" : "2001:db8:1%d:%x::%x",
	         by_default ? 18 : 19, 8 + random_below(&dice, 4) * 60, random_below(&dice, 256));
	if (family == IPV6 && by_default)
		to[strlen("2001:db8:")] = '7';
	snprintf(from, sizeof(from), family == IPV4 ? "198.18.%u.%u" : "2001:db8:0:%x::%x",
	         2 + random_below(&dice, 4) * 60, random_below(&dice, 256));
	return lab_packet(&rig.lab, spec);
}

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
		bytes[at] = random_one_in(&dice, 4) ? random_next(&dice)
		                                    : random_among(&dice, likely_bytes);
}

/* These load a register, and return how many bytes. */

static unsigned load_anything(unsigned to, unsigned most)
{
	static const uint32_t keys[] = {NFT_META_LEN, NFT_META_MARK, NFT_META_L4PROTO,
	                                NFT_META_IIF, NFT_META_OIF,  NFT_META_OIFNAME};
	const uint32_t key = keys[random_below(&dice, RTE_DIM(keys) - (most < DATA_BYTES))];
	const bool is_network = random_one_in(&dice, 2);
	unsigned length = 1 + random_below(&dice, random_one_in(&dice, 4) ? most : 4);
	unsigned offset = random_below(&dice, is_network ? 40 : 20);

	if (random_one_in(&dice, 3)) {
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

	while (random_one_in(&dice, 3) && draft.count < EXPRESSIONS_MAX / 2) {
		struct expression change = {EXPRESSION_BITWISE, to, to, length};

		if (length % 2 == 0 && random_one_in(&dice, 3)) {
			change.kind = EXPRESSION_BYTEORDER;
			change.unit = length % 4 == 0 && random_one_in(&dice, 2) ? 4 : 2;
		} else if (length == 4 && random_one_in(&dice, 2)) {
			change.bitwise.op = NFT_BITWISE_LSHIFT + random_below(&dice, 2);
			change.bitwise.shift = random_below(&dice, 32);
		} else {
			random_bytes(change.bitwise.mask, length);
			random_bytes(change.bitwise.xor, random_one_in(&dice, 3) ? length : 0);
		}
		add(change);
	}
	return length;
}

/* Tests register 0 for the sample's value, or for a range that ends there or near it. */
static void add_range(unsigned length, unsigned odds_of_inversion)
{
	struct expression test = {EXPRESSION_RANGE, .length = length,
	                          .is_inverted = random_one_in(&dice, odds_of_inversion)};
	const unsigned kept = random_one_in(&dice, 2) ? length : random_below(&dice, length);

	memcpy(test.range.low, draft.sample.registers, length);
	memcpy(test.range.high, draft.sample.registers, length);
	if (random_one_in(&dice, 2))
		random_bytes(test.range.low + kept, length - kept);
	else
		random_bytes(test.range.high + kept, length - kept);
	if (memcmp(test.range.low, test.range.high, length) > 0 && !random_one_in(&dice, 20)) {
		memcpy(test.range.low, test.range.high, length);
		memcpy(test.range.high, draft.sample.registers, length);
	}
	add(test);
}

static void add_any_range(void)
{
	struct expression test = {EXPRESSION_ANY_RANGE, .length = 2,
	                          .is_inverted = random_one_in(&dice, 3),
	                          .any = {{53, 1000}, {80, 1023}, 2, random_one_in(&dice, 2)}};

	add((struct expression)LOAD(TRANSPORT, 0, 2));
	add((struct expression){EXPRESSION_PAYLOAD, .to = 1, .length = 2,
	                        .payload = {NFT_PAYLOAD_TRANSPORT_HEADER, 2}});
	add(test);
}

/* One of an access list's tests, which a classifier can take. */
static void add_acl_test(void)
{
	const unsigned kind = random_below(&dice, 4), is_ipv4 = draft.sample.family == IPV4;
	const unsigned length = kind < 2 ? (is_ipv4 ? 4 : 16) : 2;
	const unsigned bits = 8 * length - random_below(&dice, 3) * random_below(&dice, 6);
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
	const enum rule_action action = random_among(&dice, actions);

	if (action < ACTION_JUMP || first == rig.ruleset.chains.count)
		return action < ACTION_JUMP ? action : ACTION_ACCEPT;
	return rule_verdict(
		action,
		rig_chain_at(first + random_below(&dice, rig.ruleset.chains.count - first))->slot);
}

/* A set, a map to a word, or a verdict map, with the keys of some samples. Returns which. */
static unsigned add_lookup(size_t chain)
{
	const size_t first = draft.count;
	const unsigned kind = random_below(&dice, 3), words = 1 + random_below(&dice, 2);
	const uint32_t set = rig_set((struct set_shape){words, kind > 0}, kind == 2);

	for (unsigned word = 0; word < words; word++)
		load_and_compute(word, 4);
	for (unsigned count = random_below(&dice, RIG_ELEMENTS); count > 0; count--) {
		struct set_element element = {
			.value = {kind == 2 ? random_verdict(chain) : random_below(&dice, 4)}};

		reference_begin(&draft.sample, samples[random_below(&dice, SAMPLES)]);
		draft.sample.out = iface_of_port(&rig.lab.fib->ifaces, 1 + random_below(&dice, 2));
		for (size_t at = first; at < draft.count; at++)
			reference_step(&draft.sample, &draft.expressions[at]);
		for (size_t word = 0; word < words; word++)
			element.low[word] =
				__builtin_bswap32(read_word(draft.sample.registers + 4 * word));
		rig_element(set, element);
	}
	add((struct expression){EXPRESSION_LOOKUP,
	                        .is_inverted = kind == 0 && random_one_in(&dice, 3),
	                        .lookup = {set, kind > 0}});
	if (kind == 1)
		add((struct expression){EXPRESSION_META_SET, .key = NFT_META_MARK});
	return kind;
}

static void add_rule(size_t chain, bool is_acl)
{
	draft.count = 0;
	reference_begin(&draft.sample, samples[random_below(&dice, SAMPLES)]);
	draft.sample.out = iface_of_port(&rig.lab.fib->ifaces, 1 + random_below(&dice, 2));
	if (is_acl) {
		add((struct expression){EXPRESSION_META, .key = NFT_META_NFPROTO});
		add((struct expression)EQUALS(1, draft.sample.registers[0]));
	}
	for (unsigned count = is_acl ? 3 + random_below(&dice, 2) : 0; count > 0; count--)
		add_acl_test();
	if (!is_acl || random_one_in(&dice, 60))
		random_one_in(&dice, 8) ? add_any_range()
					: add_range(load_and_compute(0, DATA_BYTES), 6);
	if (!is_acl && random_one_in(&dice, 8)) {
		load_and_compute(2, 4);
		add((struct expression){EXPRESSION_META_SET, 2, .key = NFT_META_MARK});
	}
	if (!random_one_in(&dice, 4))
		add((struct expression)COUNTER);
	if (rig.ruleset.sets.count < RIG_SETS && random_one_in(&dice, is_acl ? 200 : 6) &&
	    add_lookup(chain) == 2) {
		rig_add_rule(chain, draft.expressions, draft.count);
		return;
	}
	if (random_one_in(&dice, is_acl ? 2 : 4))
		add((struct expression){EXPRESSION_VERDICT, .verdict = random_verdict(chain)});
	rig_add_rule(chain, draft.expressions, draft.count);
}

static void make_ruleset(unsigned acl_rules)
{
	static const enum chain_hook hooks[] = {CHAIN_PREROUTING, CHAIN_FORWARD, CHAIN_FORWARD,
	                                        CHAIN_POSTROUTING};

	for (size_t at = 0; at < RTE_DIM(hooks) + REGULAR_CHAINS; at++) {
		size_t chain = rig_chain(at < RTE_DIM(hooks) ? hooks[at] : CHAIN_REGULAR, (int)at);

		rig_chain_at(chain)->drops_by_policy =
			at < RTE_DIM(hooks) && random_one_in(&dice, 20);
	}
	for (size_t chain = 0; chain < rig.ruleset.chains.count; chain++) {
		for (unsigned count = chain == 1 ? acl_rules : 0; count > 0; count--)
			add_rule(chain, true);
		for (unsigned count = random_below(&dice, 6); count > 0; count--)
			add_rule(chain, false);
	}
	rig_commit();
	cr_assert_str_empty(rig.slow_rule, "%s", rig.slow_rule);
}

static verdict_t expected_verdict(const struct rte_mbuf *frame)
{
	struct reference_packet packet = {.counters = expected};
	const struct fib *fib = rig.lab.fib;
	unsigned port;

	reference_begin(&packet, frame);
	port = nexthop_adjacency(&fib->nexthops,
	                         table_lookup(&fib->tables[packet.family],
	                                      frame_of(frame) + destination_offset(packet.family)))
	               ->port;
	if (!reference_hook(&packet, CHAIN_PREROUTING))
		return verdict_of_reason(DROP_FIREWALL);
	packet.ip[(packet.family == IPV4 ? IPV4_TTL : IPV6_HOP_LIMIT) - FRAME_IP]--;
	packet.out = iface_of_port(&fib->ifaces, port);
	return reference_hook(&packet, CHAIN_FORWARD) && reference_hook(&packet, CHAIN_POSTROUTING)
	               ? port
	               : verdict_of_reason(DROP_FIREWALL);
}

/* Returns how many packets were forwarded. */
static unsigned try_burst(const struct forward_variant *variant, unsigned seed)
{
	struct burst burst = {.count = 1 + random_below(&dice, random_one_in(&dice, 2) ? 8 : 200)};
	unsigned forwarded = 0;

	for (unsigned i = 0; i < burst.count; i++) {
		burst.packets[i] = lab_copy(&rig.lab, samples[random_below(&dice, SAMPLES)]);
		burst.packets[i]->dynfield1[0] = expected_verdict(burst.packets[i]);
	}
	variant->forward(&rig.lab.forwarder, &rig.lab.iface, &burst);
	for (unsigned i = 0; i < burst.count; i++) {
		cr_assert_eq(burst.verdicts[i], burst.packets[i]->dynfield1[0],
		             "seed %u, %s: verdict %u, not %u", seed, variant->name,
		             burst.verdicts[i], burst.packets[i]->dynfield1[0]);
		forwarded += verdict_is_port(burst.verdicts[i]);
	}
	rte_pktmbuf_free_bulk(burst.packets, burst.count);
	return forwarded;
}

/* Returns how many packets were forwarded. */
static unsigned try_ruleset(unsigned seed, unsigned acl_rules)
{
	static const char *const names[] = {"scalar", "baseline", "avx2", "baseline", "avx2"};
	unsigned forwarded = 0;

	dice = random_seeded(seed);
	for (size_t at = 0; at < SAMPLES; at++)
		samples[at] = random_packet(seed % 3 == 2 ? at % 2 : seed % 3);
	make_ruleset(acl_rules);
	memset(expected, 0, sizeof(expected));
	for (size_t at = 0; at < RTE_DIM(names); at++) {
		if (forward_variant_find(names[at]) != NULL)
			forwarded += try_burst(forward_variant_find(names[at]), seed);
	}
	for (uint32_t slot = 1; slot <= rig.slots; slot++) {
		struct rule_totals totals = rule_counters_sum(&rig.counters, slot);

		if (memcmp(&totals, &expected[slot], sizeof(totals)) != 0)
			cr_assert_fail("seed %u: slot %u has %lu packets, not %lu", seed, slot,
			               totals.packets, expected[slot].packets);
	}
	rte_pktmbuf_free_bulk(samples, SAMPLES);
	return forwarded;
}

Test(programs, short_chains_of_any_expressions_judge_and_count_as_the_reference)
{
	unsigned forwarded = 0;

	for (unsigned seed = 0; seed < 600; seed++) {
		forwarded += try_ruleset(seed, 0);
		rig_flush();
	}
	cr_assert_gt(forwarded, 10000);
}

Test(programs, long_access_lists_get_classifiers_and_judge_and_count_as_the_reference)
{
	static const unsigned sizes[] = {160, 255, 256, 511, 512, 1023, 1024, 2500};
	unsigned forwarded = 0;

	for (unsigned seed = 0; seed < 3 * RTE_DIM(sizes); seed++) {
		const struct program *program;
		size_t classified = 0;

		forwarded += try_ruleset(seed, sizes[seed / 3]);
		program = rig.firewall->programs[seed % 3 == IPV6];
		for (size_t at = 0; at < program->rules.count; at++) {
			const struct classifier *classifier = program->rules.items[at].classifier;

			classified += classifier != NULL ? classifier->rule_count : 0;
		}
		cr_assert_gt(classified, sizes[seed / 3] / 3, "seed %u: %zu", seed, classified);
		rig_flush();
	}
	cr_assert_gt(forwarded, 500);
}
