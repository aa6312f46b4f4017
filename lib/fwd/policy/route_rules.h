/*
 * A family's ip rules as workers run them, and the lookup of one packet through them, which is the
 * definition. route_column.h does the same for a slice.
 */
#pragma once

#include "fwd/packet/parse.h"
#include "fwd/policy/word_range.h"
#include "fwd/table/fib.h"

/* The words that rules read. Those of headers are big-endian numbers. */
enum route_field {
	ROUTE_SOURCE,
	ROUTE_DESTINATION = ROUTE_SOURCE + IP_ADDRESS_WORDS,
	ROUTE_FIRST_WORD = ROUTE_DESTINATION + IP_ADDRESS_WORDS, /* with the TOS and flow label */
	ROUTE_PROTOCOL,
	ROUTE_PORTS,
	ROUTE_MARK,
	ROUTE_IIF,
	ROUTE_OIF,
	ROUTE_VRF, /* its ifindex, or 0 */
	ROUTE_VRF_TABLE,
	ROUTE_FIELDS,

	ROUTE_TRANSPORT_BITS = 1 << ROUTE_PROTOCOL | 1 << ROUTE_PORTS,
	/* Among the unknown fields: whether a `throw` or a suppressed route is passed over. */
	ROUTE_PASSING_BIT = 1 << ROUTE_FIELDS,
};

/* What Linux calls a flow: all that a lookup may depend on. */
struct route_key {
	enum ip_family family;
	uint32_t unknown; /* a bit for each field; a packet whose way depends on one is punted */
	uint32_t fields[ROUTE_FIELDS];
};

enum {
	NOT_SHARED,
	SHARED_TESTS_MAX = 64,
};

struct route_test {
	uint16_t field;
	uint16_t shared; /* equal tests have the same number, or NOT_SHARED */
	struct word_range range;
};

enum {
	TABLE_ID_OF_VRF = 0, /* as a rule's `table` */
	SUPPRESSES_NOTHING = -1,
};

struct route_rule {
	const struct route_test *tests, *tests_end; /* all must hold, unless it is inverted */
	bool is_inverted;
	uint16_t verdict; /* a fixed nexthop; NEXTHOP_NONE for a lookup or a goto */
	int16_t suppress_length;
	uint32_t table;
	uint32_t target; /* of a goto: the index of a later rule, or the count. Otherwise 0 */
	uint32_t priority;

	/* How many of the next rules differ only in the prefix or value that their last test wants.
	 */
	uint32_t alternatives;
};

struct route_rules {
	uint32_t fields;       /* a bit for each that some rule reads */
	bool has_vrfs;         /* there is an l3mdev rule */
	bool concern_transit;  /* outside VRFs, it may get another answer than the main table's */
	bool read_transport;   /* Linux looks at the protocol and ports of what it receives */
	bool match_vrf_as_iif; /* which they do for what arrives in it, but not for what is sent in
	                          it */
	size_t count;
	struct route_rule rules[];
};

/* For `fwdctl`: what gave a lookup its answer. */
struct route_trace {
	bool has_rule;
	uint32_t priority;
	uint32_t table; /* or 0 */
};

/*
 * The nexthop for a key: NEXTHOP_NONE without a route, and NEXTHOP_SLOW if only Linux knows.
 * `rules` is what fib_rules() gave, and may be NULL, as may `trace`.
 */
uint16_t route_look_up(const struct fib *fib, const struct route_rules *rules,
                       const struct route_key *key, struct route_trace *trace);

/* Whether a lookup that is made for this iface's transit needs more than the main table. */
static inline bool route_needs_rules(const struct route_rules *rules, const struct iface *in)
{
	return in->vrf != 0 ||
	       (rules != NULL &&
	        (rules->concern_transit || (rules->has_vrfs && in->rp_filter != RP_FILTER_OFF)));
}

/* A VRF may be known before the rule that came with it. Its packets must not take the main table.
 */
static inline bool route_rules_know_vrf(const struct route_rules *rules, uint32_t vrf)
{
	return rules != NULL && (vrf == 0 || rules->has_vrfs);
}

/* Whether the next rule is tried after this one's table has given `nexthop`. */
static inline bool route_is_passed_over(const struct fib *fib, const struct route_rule *rule,
                                        unsigned nexthop)
{
	return nexthop == NEXTHOP_NONE || nexthop == NEXTHOP_THROW ||
	       (rule->suppress_length != SUPPRESSES_NOTHING &&
	        nexthop_is_suppressed(&fib->nexthops, nexthop, rule->suppress_length));
}

/* Where the TOS byte lies in ROUTE_FIRST_WORD. */
static inline unsigned route_tos_shift(enum ip_family family)
{
	return family == IPV4 ? 16 : 20;
}

/* The key of a packet's headers, with no mark, interface or VRF. */
struct route_key route_key_of(const struct ip_packet *packet);

void route_key_set_address(struct route_key *key, enum route_field field, const uint8_t *address);
struct ip_address route_key_address(const struct route_key *key, enum route_field field);

/* `iface` is a VRF's device or in a VRF; or in none, or NULL. */
static inline void route_key_set_vrf(struct route_key *key, const struct iface *iface)
{
	key->fields[ROUTE_VRF] = iface != NULL ? iface->vrf_ifindex : 0;
	key->fields[ROUTE_VRF_TABLE] = iface != NULL ? iface->vrf_table : 0;
}

/* For a packet that has arrived. IPv6 is routed as if it had come in by the VRF's device. */
static inline void route_key_set_arrival(struct route_key *key, const struct iface *in)
{
	key->fields[ROUTE_IIF] =
		key->family == IPV6 && in->vrf != 0 ? in->vrf_ifindex : in->ifindex;
	route_key_set_vrf(key, in);
}

/*
 * The key with which Linux checks the source of an IPv4 packet that it has routed by `key`. `out`
 * is NULL if the packet is for the router.
 */
struct route_key route_key_reversed(const struct route_rules *rules, const struct route_key *key,
                                    const struct iface *in, const struct iface *out);
