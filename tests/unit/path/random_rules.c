#include "path/random_rules.h"

#include "fwd/policy/ip_rule.h"

enum {
	RULES_MAX = 10,
	FIRST_TABLE = 1001, /* the VRFs' come first */
	TABLES = RANDOM_VRFS + 2,
	UNKEPT_TABLE = 7,
};

void iface_join_vrf(struct iface *iface, unsigned vrf)
{
	iface->vrf = vrf;
	iface->vrf_ifindex = 5000 + vrf;
	iface->vrf_table = FIRST_TABLE + vrf - 1;
}

static const struct naive_route *draw_route(struct random *random, const struct naive *main)
{
	return &main->routes[random_below(random, main->count)];
}

static uint16_t draw_nexthop(struct lab *lab, struct random *random, const struct naive *main,
                             const struct ip_prefix *prefix)
{
	const uint16_t drawn = draw_route(random, main)->nexthop;
	uint16_t nexthop;

	if (random_one_in(random, 10))
		return NEXTHOP_THROW;
	if (!random_one_in(random, 4) && !nexthop_is_own(drawn))
		return drawn;
	nexthop = lab_nexthop(lab, random_one_in(random, 4)
	                                   ? (struct adjacency){.kind = ADJACENCY_VRF, .vrf = 1}
	                                   : lab_neighbor(0, 9, 1500));
	nexthop_set_length(&lab->fib->nexthops, nexthop, prefix->length);
	return nexthop;
}

static void add_table(struct lab *lab, struct random *random, const struct naive *main, uint32_t id)
{
	struct table *table = fib_add_table(lab->fib, main->routes[0].prefix.address.family, id);

	for (size_t at = 0; at < main->count; at++) {
		const struct naive_route *route = &main->routes[at];

		if (id == TABLE_ID_LOCAL ? nexthop_is_own(route->nexthop)
		                         : !random_one_in(random, 3))
			RTE_VERIFY(fib_set_in(lab->fib, id, &route->prefix,
			                      id == TABLE_ID_LOCAL
			                              ? route->nexthop
			                              : draw_nexthop(lab, random, main,
			                                             &route->prefix)) == 0);
	}
	table->is_whole = true;
}

void random_tables_add(struct lab *lab, struct random *random, const struct naive main[IP_FAMILIES])
{
	for (int family = 0; family < IP_FAMILIES; family++) {
		const struct ip_prefix own =
			prefix(family == IPV4 ? "198.18.0.1/32" : "2001:db8::1/128");

		for (uint32_t id = FIRST_TABLE; id < FIRST_TABLE + TABLES; id++)
			add_table(lab, random, &main[family], id);
		add_table(lab, random, &main[family], TABLE_ID_LOCAL);
		RTE_VERIFY(fib_set_in(lab->fib, TABLE_ID_LOCAL, &own, NEXTHOP_LOCAL) == 0);
	}
	for (unsigned vrf = 1; vrf <= RANDOM_VRFS; vrf++) {
		struct iface device = {.is_vrf = true, .up = true, .mtu = UINT16_MAX};

		iface_join_vrf(&device, vrf);
		device.ifindex = device.vrf_ifindex;
		RTE_VERIFY(iface_set(&lab->fib->ifaces, &device) == 0);
	}
}

static struct ip_prefix draw_selector(struct random *random, const struct naive *main)
{
	const struct ip_prefix *near = &draw_route(random, main)->prefix;

	return ip_prefix_of(&near->address,
	                    random_below(random, random_one_in(random, 3) ? near->length + 1u : 4));
}

static void add_selector(struct ip_rule *rule, struct random *random, const struct naive *main)
{
	switch (random_below(random, 10)) {
	case 0:
	case 1:
		rule->from = draw_selector(random, main);
		break;
	case 2:
	case 3:
		rule->to = draw_selector(random, main);
		break;
	case 4:
		rule->iif = 1 + random_below(random, 4);
		break;
	case 5:
		rule->protocol = random_one_in(random, 2) ? IPPROTO_UDP : IPPROTO_ICMP;
		break;
	case 6:
		rule->source_port = (struct port_selector){UINT16_MAX, 200, 700};
		break;
	case 7:
		rule->destination_port = (struct port_selector){UINT16_MAX, 62, 70};
		break;
	case 8:
		rule->tos_mask = 0x1c;
		rule->tos = 4 * random_below(random, 2);
		break;
	default:
		rule->mark_mask = 1;
		rule->mark = random_below(random, 2);
	}
}

static struct ip_rule draw_rule(struct random *random, const struct naive *main, uint32_t priority)
{
	struct ip_rule rule = {
		.priority = priority,
		.action = random_one_in(random, 4) ? random_below(random, IP_RULE_UNKNOWN + 1)
	                                           : IP_RULE_LOOKUP,
		.table = FIRST_TABLE + random_below(random, TABLES),
		.target = priority + 1 + random_below(random, RULES_MAX),
		.suppresses = random_one_in(random, 4),
		.suppress_length = random_below(random, 40),
		.is_inverted = random_one_in(random, 8),
	};

	if (random_one_in(random, 6))
		rule.table = random_one_in(random, 5) ? UNKEPT_TABLE : TABLE_ID_MAIN;
	do
		add_selector(&rule, random, main);
	while (random_one_in(random, 2));
	return rule;
}

void random_rules_set(struct lab *lab, struct random *random, const struct naive *main,
                      enum ip_family family)
{
	const unsigned count = 3 + random_below(random, RULES_MAX - 2);
	const unsigned local = random_one_in(random, 3) ? random_below(random, count - 1) : 0;
	const unsigned l3mdev = random_below(random, count - 1);
	struct ip_rule rules[RULES_MAX];
	struct route_rules *compiled;

	for (unsigned at = 0; at < count; at++) {
		rules[at] = draw_rule(random, main, at);
		if (at == local || at == count - 1)
			rules[at] = (struct ip_rule){at, .table = at == local ? TABLE_ID_LOCAL
			                                                      : TABLE_ID_MAIN};
		else if (at == l3mdev)
			rules[at] = (struct ip_rule){at, .is_l3mdev = true};
	}
	RTE_VERIFY(route_rules_compile(rules, count, family, &compiled) == 0);
	fib_set_rules(lab->fib, family, compiled);
}
