#include "fwd/policy/route_rules.h"

enum match {
	MATCH_NO,
	MATCH_YES,
	MATCH_UNKNOWN,
};

void route_key_set_address(struct route_key *key, enum route_field field, const uint8_t *address)
{
	for (unsigned word = 0; word < ip_bits(key->family) / 32; word++)
		key->fields[field + word] =
			__builtin_bswap32(read_word(address + sizeof(uint32_t) * word));
}

struct ip_address route_key_address(const struct route_key *key, enum route_field field)
{
	struct ip_address address = {.family = key->family};

	for (unsigned word = 0; word < ip_bits(key->family) / 32; word++)
		((loose_uint32_t *)address.bytes)[word] =
			__builtin_bswap32(key->fields[field + word]);
	return address;
}

/* As Linux's flow dissector finds them. No fragment has ports, not even the first. */
static void set_transport(struct route_key *key, const struct ip_packet *packet)
{
	const uint8_t *ports = ip_transport(packet, sizeof(uint32_t));
	const uint8_t protocol = packet->transport.fragment_protocol;

	key->fields[ROUTE_PROTOCOL] = protocol;
	if (packet->transport.is_fragment)
		return;
	switch (protocol) {
	case IPPROTO_TCP:
	case IPPROTO_UDP:
	case IPPROTO_UDPLITE:
	case IPPROTO_SCTP:
	case IPPROTO_DCCP:
		key->fields[ROUTE_PORTS] = ports != NULL ? __builtin_bswap32(read_word(ports)) : 0;
		break;
	case IPPROTO_ESP:
	case IPPROTO_AH: /* some kernels take the SPI for ports */
		key->unknown |= 1 << ROUTE_PORTS;
		break;
	default:
		if (key->family == IPV6 && ipv6_is_extension_header(protocol))
			key->unknown |= ROUTE_TRANSPORT_BITS;
	}
}

struct route_key route_key_of(const struct ip_packet *packet)
{
	struct route_key key = {.family = packet->family};

	route_key_set_address(&key, ROUTE_SOURCE, packet->source);
	route_key_set_address(&key, ROUTE_DESTINATION, packet->destination);
	key.fields[ROUTE_FIRST_WORD] = __builtin_bswap32(read_word(packet->header));
	set_transport(&key, packet);
	return key;
}

struct route_key route_key_reversed(const struct route_rules *rules, const struct route_key *key,
                                    const struct iface *in, const struct iface *out)
{
	const uint32_t ports = key->fields[ROUTE_PORTS];
	struct route_key back = *key;

	back.fields[ROUTE_SOURCE] = key->fields[ROUTE_DESTINATION];
	back.fields[ROUTE_DESTINATION] = key->fields[ROUTE_SOURCE];
	back.fields[ROUTE_PORTS] = ports << 16 | ports >> 16;
	if (rules == NULL || !rules->read_transport) {
		back.fields[ROUTE_PROTOCOL] = back.fields[ROUTE_PORTS] = 0;
		back.unknown &= ~ROUTE_TRANSPORT_BITS;
	}
	if (!in->has_valid_mark)
		back.fields[ROUTE_MARK] = 0;
	back.fields[ROUTE_IIF] = out != NULL ? out->ifindex : LOOPBACK_IFINDEX;
	route_key_set_vrf(&back, in->vrf != 0 ? in : out);
	return back;
}

static enum match match(const struct route_rule *rule, const struct route_key *key)
{
	bool is_known = true;

	for (const struct route_test *test = rule->tests; test < rule->tests_end; test++) {
		if (key->unknown >> test->field & 1)
			is_known = false;
		else if (!word_is_in_range(key->fields[test->field], test->range))
			return rule->is_inverted ? MATCH_YES : MATCH_NO;
	}
	if (!is_known)
		return MATCH_UNKNOWN;
	return rule->is_inverted ? MATCH_NO : MATCH_YES;
}

/* Whether the main table has a fixed answer for it, which no rule changes. */
static bool is_reserved(const struct route_key *key)
{
	const uint32_t *words = &key->fields[ROUTE_DESTINATION];

	if (key->family == IPV4)
		return words[0] >> 24 == 0 || words[0] >> 24 == IN_LOOPBACKNET ||
		       IN_MULTICAST(words[0]) || words[0] == INADDR_BROADCAST;
	return words[0] >> 24 == 0xff || words[0] >> 22 == 0xfe80 >> 6 ||
	       (words[0] | words[1] | words[2] | words[3] >> 1) == 0;
}

/* One lookup on its way down the rules. */
struct rule_walk {
	const struct fib *fib;
	const struct route_key *key;
	struct ip_address destination;
	bool has_missed_local; /* so what the main table gives is not from `local` */
};

/* NEXTHOP_NONE if the next rule is to be tried. */
static uint16_t try_table(struct rule_walk *walk, const struct route_rule *rule, uint32_t id)
{
	const struct table *table = fib_table(walk->fib, walk->key->family, id);
	uint16_t nexthop;

	if (id == TABLE_ID_OF_VRF) /* an inverted l3mdev rule, outside VRFs */
		return NEXTHOP_NONE;
	if (table == NULL)
		return NEXTHOP_SLOW;
	nexthop = table_lookup(table, walk->destination.bytes);
	walk->has_missed_local |= id == TABLE_ID_LOCAL && nexthop == NEXTHOP_NONE;
	if (id == TABLE_ID_MAIN && nexthop_is_own(nexthop) && !walk->has_missed_local)
		return NEXTHOP_SLOW;
	if (!route_is_passed_over(walk->fib, rule, nexthop))
		return nexthop;
	return nexthop != NEXTHOP_NONE && walk->key->unknown & ROUTE_PASSING_BIT ? NEXTHOP_SLOW
	                                                                         : NEXTHOP_NONE;
}

uint16_t route_look_up(const struct fib *fib, const struct route_rules *rules,
                       const struct route_key *key, struct route_trace *trace)
{
	struct rule_walk walk = {fib, key, route_key_address(key, ROUTE_DESTINATION), false};

	if (trace != NULL)
		*trace = (struct route_trace){0};
	if (is_reserved(key) || (rules == NULL && key->fields[ROUTE_VRF] == 0))
		return table_lookup(&fib->tables[key->family], walk.destination.bytes);
	if (!route_rules_know_vrf(rules, key->fields[ROUTE_VRF]))
		return NEXTHOP_SLOW;
	for (size_t at = 0; at < rules->count;) {
		const struct route_rule *rule = &rules->rules[at++];
		const enum match matches = match(rule, key);
		uint16_t nexthop = matches == MATCH_UNKNOWN ? NEXTHOP_SLOW : rule->verdict;
		uint32_t id = 0;

		if (matches == MATCH_NO)
			continue;
		if (nexthop == NEXTHOP_NONE && rule->target != 0) {
			at = rule->target;
		} else if (nexthop == NEXTHOP_NONE) {
			id = rule->table ?: key->fields[ROUTE_VRF_TABLE];
			nexthop = try_table(&walk, rule, id);
		}
		if (nexthop == NEXTHOP_NONE)
			continue;
		if (trace != NULL)
			*trace = (struct route_trace){true, rule->priority, id};
		return nexthop;
	}
	return NEXTHOP_NONE;
}
