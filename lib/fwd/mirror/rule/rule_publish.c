#include "fwd/mirror/rule/rule_publish.h"

#include <errno.h>

#include "fwd/mirror/route/reached_tables.h"

/* What is made of a rule_list on its way to the workers. */
struct rule_draft {
	struct route_part *routes;
	enum ip_family family;
	ARRAY(struct ip_rule) rules;
	ARRAY(struct reached_table) tables;
	bool is_out_of_memory;
};

static bool reads_transport(const struct ip_rule *rule)
{
	return (rule->protocol | rule->source_port.mask | rule->destination_port.mask) != 0;
}

/* Whether a goto among the kept rules lands between the rule before and this one. */
static bool is_jumped_to(const struct rule_draft *draft, const struct ip_rule *rule)
{
	for (size_t i = 0; i < draft->rules.count; i++) {
		const struct ip_rule *earlier = &draft->rules.items[i];

		if (earlier->action == IP_RULE_GOTO && !earlier->never_matches &&
		    earlier->target > rule[-1].priority && earlier->target <= rule->priority)
			return true;
	}
	return false;
}

/* One for ports stays in any case, since it makes Linux read those of all packets. */
static void keep_useful_rules(struct rule_draft *draft, const struct rule_list *list)
{
	bool is_reached = true;

	for (size_t i = 0; i < list->rules.count; i++) {
		struct ip_rule rule = list->rules.items[i];

		is_reached = is_reached || is_jumped_to(draft, &list->rules.items[i]);
		if (!is_reached || (rule.never_matches && !rule.is_inverted)) {
			if (!reads_transport(&rule))
				continue;
			rule.never_matches = true;
			rule.is_inverted = false;
		}
		draft->is_out_of_memory |= !array_push(&draft->rules, rule);
		is_reached &= rule.action == IP_RULE_LOOKUP || !rule_is_unconditional(&rule);
	}
}

typedef void table_visitor(struct rule_draft *draft, struct ip_rule *rule, uint32_t id);

static void visit_tables(struct rule_draft *draft, table_visitor *visit)
{
	const struct interface_table *interfaces = draft->routes->selection.interfaces;

	for (size_t i = 0; i < draft->rules.count; i++) {
		struct ip_rule *rule = &draft->rules.items[i];
		const struct interface_view *vrf = NULL;

		if (rule->action != IP_RULE_LOOKUP || (rule->never_matches && !rule->is_inverted))
			continue;
		if (!rule->is_l3mdev)
			visit(draft, rule, rule->table);
		while (rule->is_l3mdev &&
		       (vrf = interface_next(interfaces, vrf, INTERFACE_VRF)) != NULL)
			visit(draft, rule, vrf->iface.vrf_table);
	}
}

static void note_reached(struct rule_draft *draft, struct ip_rule *rule, uint32_t id)
{
	const struct reached_table table = {id, rule->suppresses ? rule->suppress_length
	                                                         : SUPPRESSES_NOTHING};

	draft->is_out_of_memory |= !array_push(&draft->tables, table);
}

/*
 * Tables that only other users' sockets reach share nexthop objects with the rest, and so bear on
 * what IPv6's rules suppress: see ../route/cached_length.h.
 */
static void note_sharing_tables(struct rule_draft *draft, const struct rule_list *list)
{
	bool suppresses = false;

	for (size_t i = 0; draft->family == IPV6 && i < draft->tables.count; i++)
		suppresses |= draft->tables.items[i].suppress_length != SUPPRESSES_NOTHING;
	for (size_t i = 0; suppresses && i < list->rules.count; i++) {
		const struct ip_rule *rule = &list->rules.items[i];
		const struct reached_table table = {rule->table, SUPPRESSES_NOTHING};

		if (rule->table != 0 && !rule->is_l3mdev)
			draft->is_out_of_memory |= !array_push(&draft->tables, table);
	}
}

/* `local` has only fixed nexthops, which have no length, so it can never suppress. */
static void punt_if_unmarked(struct rule_draft *draft, struct ip_rule *rule, uint32_t id)
{
	if (rule->suppresses &&
	    (id == TABLE_ID_LOCAL ||
	     route_table_find(&draft->routes->selection.tables, id, draft->family)->marked_length <
	             rule->suppress_length))
		rule->action = IP_RULE_UNKNOWN;
}

static size_t count_lookups(const struct rule_draft *draft)
{
	size_t count = 0;

	for (size_t i = 0; i < draft->rules.count; i++)
		count += draft->rules.items[i].action == IP_RULE_LOOKUP;
	return count;
}

static void leave_out_default(struct rule_draft *draft)
{
	struct ip_rule *rules = draft->rules.items;
	size_t kept = 0;

	for (size_t i = 0; i < draft->rules.count; i++) {
		if (rules[i].action != IP_RULE_LOOKUP || rules[i].table != TABLE_ID_DEFAULT ||
		    reads_transport(&rules[i]))
			rules[kept++] = rules[i];
	}
	draft->rules.count = kept;
}

static int compile(struct fib *fib, enum ip_family family, const struct ip_rule *rules,
                   size_t count)
{
	struct route_rules *compiled;
	int result = route_rules_compile(rules, count, family, &compiled);

	if (result == 0)
		fib_set_rules(fib, family, compiled);
	return result;
}

static int publish_draft(struct rule_draft *draft, struct rule_family *rules)
{
	struct route_part *routes = draft->routes;
	size_t lookups;

	keep_useful_rules(draft, &rules->list);
	visit_tables(draft, note_reached);
	note_sharing_tables(draft, &rules->list);
	if (draft->is_out_of_memory ||
	    reach_tables(&routes->selection, &routes->resync, draft->family, draft->tables.items,
	                 draft->tables.count) != 0)
		return -ENOMEM;
	lookups = count_lookups(draft);
	visit_tables(draft, punt_if_unmarked);
	rules->awaits_marking = count_lookups(draft) != lookups;
	rules->skips_default = rules_may_skip_default(routes, draft->family);
	if (rules->skips_default)
		leave_out_default(draft);
	return compile(routes->selection.fib, draft->family, draft->rules.items,
	               draft->rules.count);
}

int rules_publish(struct rule_family *rules, struct route_part *routes, enum ip_family family)
{
	struct rule_draft draft = {.routes = routes, .family = family};
	int result = publish_draft(&draft, rules);

	free(draft.rules.items);
	free(draft.tables.items);
	return result;
}

int rules_publish_punt(struct fib *fib, enum ip_family family)
{
	return compile(fib, family, &(struct ip_rule){.action = IP_RULE_UNKNOWN}, 1);
}

bool rules_may_skip_default(const struct route_part *routes, enum ip_family family)
{
	const struct route_table *table =
		route_table_find(&routes->selection.tables, TABLE_ID_DEFAULT, family);

	return table != NULL && route_table_is_loaded(table) && table->rib.route_count == 0;
}
