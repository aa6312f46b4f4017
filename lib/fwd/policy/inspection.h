/*
 * Up to 64 packets of one family on their way through a program. The pipeline describes them here,
 * and has base_chains.h run each place's chains on them.
 *
 * Rules change columns, never frames. What they count is only noted, since a packet that is punted
 * later on is counted by Linux.
 */
#pragma once

#include <net/if_arp.h>

#include "fwd/base/simd.h"
#include "fwd/policy/program.h"
#include "fwd/policy/route_rules.h"

enum {
	IFACE_ANSWERS = 256,
	MAP_ANSWERS = 32,
	CHAIN_ANSWERS = 32,
	ANSWER_COUNTERS_MAX = 11, /* so that an answer fills a cache line */
	TALLIES_MAX = 8192,       /* packets that would need more are punted */

	/* As a transport offset it leaves no bytes, and its low half is safe to read at. */
	NO_TRANSPORT = 1 << 16,
};

/* The different interfaces of a slice, and the packets of each. An iface may be NULL. */
struct iface_groups {
	size_t count;
	const struct iface *ifaces[COLUMN_LENGTH];
	uint64_t packets[COLUMN_LENGTH];
};

/* For a hook at which no packet has such an interface. */
static inline const struct iface_groups *iface_groups_none(void)
{
	static const struct iface_groups none = {1, {NULL}, {UINT64_MAX}};

	return &none;
}

/* A counter that some packets have passed. */
struct tally {
	uint64_t packets;
	uint32_t slot;
	uint32_t place; /* which says what a packet's length is */
};

/* What a test of an interface gave in an earlier slice. */
struct iface_answer {
	const struct step *step;
	uint64_t serial; /* the firewall's */
	uint32_t ifindex, group;
	char name[IFACE_NAME_BYTES];
	bool matches;
};

/* What a verdict map gave for a key of one word in an earlier slice. */
struct map_answer {
	const struct step *step;
	uint64_t serial;
	uint32_t key, verdict;
	bool is_found;
};

/* What a base chain did with the established packets of an earlier slice: see established.h. */
struct chain_answer {
	uint64_t serial;
	uint32_t chain;
	bool ends_in_policy; /* or else a rule has accepted them */
	uint32_t counter_count, counters[ANSWER_COUNTERS_MAX];
};

struct inspection {
	const struct fib *fib;
	const struct firewall *firewall;
	const struct program *program;
	const struct route_rules *rules; /* or NULL */
	enum ip_family family;
	size_t count;
	bool is_trial; /* take no tokens */

	/* Each packet is live, dropped or punted, or was never for the firewall to judge. */
	uint64_t live, dropped, punted;
	uint64_t traits[TRAITS];
	uint64_t tagged; /* they came in by a VLAN */
	uint64_t in_vrf;
	uint64_t routed_by_table; /* fwd's tables and ip rules tell their way */
	uint64_t opening;         /* a service's first packets: only they meet NAT chains */
	uint64_t edited;          /* a rule has stored their FIELD_NETWORK */
	uint64_t edited_late;     /* and that after routing */

	/* Every lane of the last vector is filled, whatever it is with. */
	uint8_t *headers[COLUMN_LENGTH]; /* the IP header */
	column_t lengths;                /* from there, without padding */
	column_t padded_lengths;         /* with it; only PLACE_INGRESS needs them */
	column_t transport_offsets;
	uint32_t least_transport; /* no live packet has fewer bytes of transport header */
	const struct adjacency *adjacencies[COLUMN_LENGTH]; /* once they are routed */

	/* Where they are. */
	enum place place;
	bool is_second_prerouting; /* a VRF's, so conntrack has been already */
	bool precedes_conntrack;   /* so `ct state` is invalid, or untracked */
	bool went_by_state;        /* the base chain has so far run only state rules */
	uint64_t scope;            /* those that this place was given */
	const struct iface_groups *ifaces[SUBJECTS];

	column_t deciders; /* the slot of the rule or chain that dropped or punted each */
	uint64_t now;      /* 0 until a rule needs it */

	uint64_t filled[FIELDS_MAX / 64]; /* a bit for each column */
	column_t columns[FIELDS_MAX];

	/* These alone outlast the slice. */
	struct iface_answer answers[IFACE_ANSWERS];
	struct map_answer map_answers[MAP_ANSWERS];
	_Alignas(64) struct chain_answer chain_answers[IP_FAMILIES][CHAIN_ANSWERS];

	size_t tally_count;
	struct tally tallies[TALLIES_MAX];
};

#ifndef ONLY_FULL_SLICES
#define ONLY_FULL_SLICES false /* a file that promises them gets loops of a constant count */
#endif

/* How many packets it has. */
static inline size_t inspection_count(const struct inspection *inspection)
{
	return ONLY_FULL_SLICES ? COLUMN_LENGTH : inspection->count;
}

/* How many lanes a subject's columns have. */
static inline size_t inspection_lanes(const struct inspection *inspection, enum subject subject)
{
	return subject == SUBJECT_PACKET ? inspection_count(inspection)
	                                 : inspection->ifaces[subject]->count;
}

/* What Linux has of each packet at this place, from the IP header on. */
static inline const uint32_t *inspection_sizes(const struct inspection *inspection,
                                               enum place place)
{
	return place == PLACE_INGRESS ? inspection->padded_lengths : inspection->lengths;
}

static inline bool inspection_has(const struct inspection *inspection, unsigned field)
{
	return inspection->filled[field / 64] >> field % 64 & 1;
}

/* To be called after any change to a fixed field, or of the place. */
static inline void inspection_forget(struct inspection *inspection)
{
	inspection->filled[0] &= (UINT64_C(1) << FIXED_FIELDS) - 1;
	for (size_t word = 1; word < RTE_DIM(inspection->filled); word++)
		inspection->filled[word] = 0;
}

/* Leaves to Linux those of the packets that are still live. `slot` is the rule's, or NO_SLOT. */
static inline void inspection_punt(struct inspection *inspection, uint64_t packets, uint32_t slot)
{
	packets &= inspection->live;
	inspection->live &= ~packets;
	inspection->punted |= packets;
	FOR_EACH_BIT(i, packets)
		inspection->deciders[i] = slot;
}

/* The field with the first word of the source address, or of the destination. */
static inline unsigned address_field(enum ip_family family, bool is_source)
{
	return FIELD_NETWORK + (family == IPV4 ? 4 - is_source : 6 - 4 * is_source);
}

static inline uint32_t iface_attribute(const struct iface *iface, unsigned attribute)
{
	if (iface == NULL)
		return 0;
	if (attribute < IFACE_INDEX)
		return __builtin_bswap32(
			((const loose_uint32_t *)iface->name)[attribute - IFACE_NAME]);
	return attribute == IFACE_INDEX   ? iface->ifindex
	       : attribute == IFACE_GROUP ? iface->group
	                                  : ARPHRD_ETHER;
}

/* One packet's address as rules see it now, from columns that are filled. */
struct ip_address inspection_address(const struct inspection *inspection, size_t i, bool is_source);

/* Fills a column of the kinds that no vector helps with. Those that it is made from are filled. */
void inspection_fill_singly(struct inspection *inspection, unsigned number);
