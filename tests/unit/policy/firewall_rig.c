#include "policy/firewall_rig.h"

#include <stdio.h>

#include "fwd/base/clock.h"

struct firewall_rig rig;

void rig_open(void)
{
	struct iface *iface = &rig.lab.iface;

	lab_open(&rig.lab);
	rig.lab.forwarder.pass = filter_pass_create();
	RTE_VERIFY(rule_counters_init(&rig.counters, 1) == 0);
	for (int port = 2; port >= 0; port--) {
		iface->port = port;
		iface->ifindex = 10 + port;
		iface->mtu = RTE_ETHER_MTU;
		snprintf(iface->name, sizeof(iface->name), "em%d", port);
		lab_vlan(&rig.lab, 0, *iface);
	}
}

static void withdraw(void)
{
	rig.lab.fib->firewall = NULL;
	for (int family = 0; rig.firewall != NULL && family < IP_FAMILIES; family++)
		program_destroy((struct program *)rig.firewall->programs[family]);
	free(rig.firewall);
	rig.firewall = NULL;
}

void rig_flush(void)
{
	withdraw();
	for (size_t index = 0; index < rig.ruleset.chains.count; index++) {
		struct chain *chain = rig_chain_at(index);

		for (size_t at = 0; at < chain->rules.count; at++)
			free(chain->rules.items[at].expressions.items);
		free(chain->rules.items);
		free(chain->ifindexes.items);
	}
	for (size_t index = 0; index < rig.ruleset.sets.count; index++) {
		set_destroy(rig.sets[index].set);
		free(rig.sets[index].elements.items);
	}
	reclaim_wait(&rig.lab.fib->reclaim);
	free(rig.ruleset.chains.items);
	free(rig.ruleset.sets.items);
	rig.ruleset = (struct ruleset){0};
	for (; rig.slots > 0; rig.slots--)
		rule_counters_clear(&rig.counters, rig.slots);
}

void rig_close(void)
{
	rig_flush();
	rule_counters_destroy(&rig.counters);
	free(rig.lab.forwarder.pass);
	lab_close(&rig.lab);
}

size_t rig_chain(enum chain_hook hook, int priority)
{
	const uint32_t slot = ++rig.slots;
	struct chain chain = {NFPROTO_INET,         slot,          slot, .hook = hook,
	                      .priority = priority, .hooked = slot};

	RTE_VERIFY(array_push(&rig.ruleset.chains, chain));
	return rig.ruleset.chains.count - 1;
}

struct chain *rig_chain_at(size_t chain)
{
	return &rig.ruleset.chains.items[chain];
}

uint32_t rig_set(struct set_shape shape, bool gives_verdicts)
{
	const uint32_t index = rig.ruleset.sets.count;

	shape.field_count = 1;
	shape.field_words[0] = shape.key_words;
	rig.sets[index] = (struct rig_set){set_create(&shape, &rig.lab.fib->reclaim)};
	RTE_VERIFY(array_push(&rig.ruleset.sets,
	                      ((struct ruleset_set){shape, .gives_verdicts = gives_verdicts})));
	return index;
}

void rig_element(uint32_t set, struct set_element element)
{
	element.expires = SET_NEVER;
	RTE_VERIFY(set_add(rig.sets[set].set, &element) == 0 &&
	           array_push(&rig.sets[set].elements, element));
}

uint32_t rig_add_rule(size_t chain, const struct expression *expressions, size_t count)
{
	struct rule rule = {++rig.slots};

	for (size_t at = 0; at < count; at++) {
		struct expression expression = expressions[at];

		if (expression.kind == EXPRESSION_COUNTER)
			expression.slot = rule.slot;
		RTE_VERIFY(array_push(&rule.expressions, expression));
	}
	RTE_VERIFY(array_push(&rig_chain_at(chain)->rules, rule));
	return rule.slot;
}

static void note_slow_rule(void *context __rte_unused, uint32_t slot, const char *why)
{
	snprintf(rig.slow_rule, sizeof(rig.slow_rule), "%u: %s", slot, why);
}

void rig_commit(void)
{
	withdraw();
	rig.slow_rule[0] = '\0';
	rig.firewall = calloc(1, sizeof(struct firewall) + RIG_SETS * sizeof(void *));
	rig.firewall->counters = &rig.counters;
	rig.firewall->serial = ++rig.commits;
	for (size_t index = 0; index < rig.ruleset.sets.count; index++)
		rig.firewall->sets[index] = set_commit(rig.sets[index].set, clock_now());
	for (int family = 0; family < IP_FAMILIES; family++)
		RTE_VERIFY(program_compile(&rig.ruleset, family, note_slow_rule, NULL,
		                           (struct program **)&rig.firewall->programs[family]) ==
		           0);
	rig.lab.fib->firewall = rig.firewall;
}
