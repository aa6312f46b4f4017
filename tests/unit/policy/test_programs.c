/* Random rulesets judge random bursts as the reference judges each packet, on every variant. */
#include <criterion/criterion.h>

#include "fwd/policy/program.h"
#include "policy/random_ruleset.h"
#include "policy/reference.h"

enum {
	SAMPLES = 200,
	SLOTS_MAX = 8192,
};

TestSuite(programs, .init = rig_open, .fini = rig_close);

static struct random dice;
static struct rte_mbuf *samples[SAMPLES];
static struct rule_totals expected[SLOTS_MAX];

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

/* Returns how many packets were forwarded. */
static unsigned try_burst(const struct forward_variant *variant, unsigned seed)
{
	struct burst burst = {.count = 1 + random_below(&dice, random_one_in(&dice, 2) ? 8 : 200)};
	unsigned forwarded = 0;

	for (unsigned i = 0; i < burst.count; i++) {
		burst.packets[i] = lab_copy(&rig.lab, samples[random_below(&dice, SAMPLES)]);
		burst.packets[i]->dynfield1[0] = reference_verdict(burst.packets[i], expected);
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
	random_ruleset(&dice, samples, SAMPLES, acl_rules);
	cr_assert_str_empty(rig.slow_rule, "%s", rig.slow_rule);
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
