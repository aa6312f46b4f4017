#include "setups.h"

#include <stdio.h>

#include "fwd/policy/ip_rule.h"
#include "nic.h"

enum {
	RULES = 8,
	FIRST_TABLE = 100,
};

static void set_iface(struct lab *lab, struct iface iface, unsigned port)
{
	iface.port = port;
	iface.ifindex = 2 + iface_id_of(&iface);
	RTE_VERIFY(iface_set(&lab->fib->ifaces, &iface) == 0);
}

static void set_ports(struct lab *lab, struct iface iface)
{
	for (unsigned port = 0; port < NIC_PORTS; port++)
		set_iface(lab, iface, port);
}

static struct ip_prefix numbered(const char *form, unsigned number)
{
	char text[sizeof(struct ip_text)];

	snprintf(text, sizeof(text), form, number);
	return prefix(text);
}

static void set_route(struct lab *lab, uint32_t table, struct ip_prefix to, uint16_t nexthop)
{
	if (table != TABLE_ID_MAIN)
		fib_add_table(lab->fib, to.address.family, table)->is_whole = true;
	RTE_VERIFY(fib_set_in(lab->fib, table, &to, nexthop) == 0);
}

static void add_own_addresses(struct lab *lab, uint32_t table)
{
	set_route(lab, table, prefix("198.18.0.1/32"), NEXTHOP_LOCAL);
	set_route(lab, table, prefix("2001:db8::1/128"), NEXTHOP_LOCAL);
}

/* Every other route leads to each of the two logical ports. */
static void add_routes(struct lab *lab, uint32_t table, unsigned one, unsigned other)
{
	const uint16_t nexthops[] = {lab_nexthop(lab, lab_neighbor(one, 2, RTE_ETHER_MTU)),
	                             lab_nexthop(lab, lab_neighbor(other, 3, RTE_ETHER_MTU))};

	for (unsigned at = 0; at < NIC_ROUTES; at++) {
		set_route(lab, table, numbered("198.19.%u.0/24", at), nexthops[at % 2]);
		set_route(lab, table, numbered("2001:db8:f%02u::/48", at), nexthops[at % 2]);
	}
}

/* Puts the rules between Linux's own. */
static void set_rules(struct lab *lab, enum ip_family family, const struct ip_rule *own,
                      size_t count)
{
	struct ip_rule rules[RULES + 2] = {{.table = TABLE_ID_LOCAL}};
	struct route_rules *compiled;

	memcpy(&rules[1], own, count * sizeof(*own));
	rules[count + 1].table = TABLE_ID_MAIN;
	add_own_addresses(lab, TABLE_ID_LOCAL);
	RTE_VERIFY(route_rules_compile(rules, count + 2, family, &compiled) == 0);
	fib_set_rules(lab->fib, family, compiled);
}

static void build_plain(struct lab *lab)
{
	set_ports(lab, lab->iface);
	add_own_addresses(lab, TABLE_ID_MAIN);
	add_routes(lab, TABLE_ID_MAIN, 0, 1);
}

static void build_bond(struct lab *lab)
{
	struct iface member = lab->iface, bond = lab->iface;

	member.bond = PORTS_MAX;
	bond.policy = BOND_LAYER3_4;
	bond.members = (1 << NIC_PORTS) - 1;
	set_iface(lab, bond, PORTS_MAX);
	set_ports(lab, member);
	add_own_addresses(lab, TABLE_ID_MAIN);
	add_routes(lab, TABLE_ID_MAIN, PORTS_MAX, PORTS_MAX);
}

static void build_vrf(struct lab *lab)
{
	struct iface member = lab->iface;

	member.vrf = 1;
	member.vrf_ifindex = member.vrf_table = FIRST_TABLE;
	set_ports(lab, member);
	add_routes(lab, FIRST_TABLE, 0, 1);
	add_own_addresses(lab, FIRST_TABLE);
	for (int family = 0; family < IP_FAMILIES; family++)
		set_rules(lab, family, &(struct ip_rule){.is_l3mdev = true}, 1);
}

/* Half the sources have a rule. */
static void add_rules(struct lab *lab, unsigned tables)
{
	build_plain(lab);
	for (unsigned at = 0; at < tables; at++)
		add_routes(lab, FIRST_TABLE + at, 1, 0);
	for (int family = 0; family < IP_FAMILIES; family++) {
		struct ip_rule rules[RULES];

		for (unsigned at = 0; at < RULES; at++)
			rules[at] = (struct ip_rule){
				.table = FIRST_TABLE + at % tables,
				.from = numbered(family == IPV4 ? "198.18.%u.0/24"
			                                        : "2001:db8:e%02u::/48",
			                         NIC_SOURCES + at)};
		set_rules(lab, family, rules, RULES);
	}
}

static void build_rules(struct lab *lab)
{
	add_rules(lab, 1);
}

static void build_rules_and_tables(struct lab *lab)
{
	add_rules(lab, RULES);
}

/* The frames are for the virtual MAC. */
static void build_macvlan(struct lab *lab)
{
	struct iface lower = lab->iface, macvlan = lab->iface;

	build_plain(lab);
	lower.mac[MAC_BYTES - 1]++;
	lower.has_macvlans = true;
	set_ports(lab, lower);
	for (unsigned port = 0; port < NIC_PORTS; port++) {
		macvlan.macvlan = port + 1;
		set_iface(lab, macvlan, port);
	}
}

const struct setup setups[] = {
	{"plain", build_plain},
	{"a bond", build_bond},
	{"a VRF", build_vrf},
	{"eight rules", build_rules},
	{"eight rules with a table each", build_rules_and_tables},
	{"a macvlan", build_macvlan},
	{NULL, NULL},
};
