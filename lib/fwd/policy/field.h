/*
 * A field is one word that rules read of each packet, or of each interface. It becomes a column
 * when a rule first asks for it. Header words are big-endian numbers, and all else is the number
 * that Linux has.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Every program has these. Their columns last for the whole slice, and rules and NAT change them.
 */
enum {
	FIELD_NETWORK,                        /* the words of the fixed IP header */
	FIELD_TRANSPORT = FIELD_NETWORK + 10, /* the first four after the IP headers */
	FIELD_PROTOCOL = FIELD_TRANSPORT + 4,
	FIELD_MARK,
	FIELD_CT, /* see ct_word() */
	FIELD_CT_MARK,
	FIELD_RESULTS, /* what a rule's maps have given */
	FIXED_FIELDS = FIELD_RESULTS + 8,

	FIELDS_MAX = 256,

	IPV4_TTL_FIELD = FIELD_NETWORK + 2,
	IPV6_TTL_FIELD = FIELD_NETWORK + 1,
};

/* In a column: fwd cannot tell what Linux would find. */
#define FIELD_UNKNOWN UINT32_MAX

enum {
	CT_DIRECTION_SHIFT = 7,
	CT_STATUS_SHIFT = 8,
	CT_STATE_BITS = (1 << CT_DIRECTION_SHIFT) - 1,

	/* iptables' conntrack match has nftables' state bits, but for these. */
	XT_STATE_NAT_SHIFT = 2, /* from IPS_SRC_NAT and IPS_DST_NAT */
	XT_STATE_UNTRACKED = 1 << 8,
};

/* `state` is a bit of nftables' `ct state`, and `status` has conntrack's IPS_* bits. */
static inline uint32_t ct_word(unsigned state, bool is_reply, unsigned status)
{
	return status << CT_STATUS_SHIFT | is_reply << CT_DIRECTION_SHIFT | state;
}

/*
 * What a column has a lane for. A slice has few interfaces, so a match on one is made once for
 * each of them, and not for each packet.
 */
enum subject {
	SUBJECT_PACKET,
	SUBJECT_IN,
	SUBJECT_OUT,
	SUBJECTS
};

enum iface_attribute {
	IFACE_NAME, /* and the next three */
	IFACE_INDEX = IFACE_NAME + 4,
	IFACE_GROUP,
	IFACE_TYPE, /* 0 where there is no interface */
	IFACE_ATTRIBUTES
};

/* The other fields are computed from these, and again after any change to them. */
enum field_kind {
	FIELD_FIXED,
	FIELD_DERIVED,  /* `parent`, after the `derivation` */
	FIELD_XOR,      /* of `parent` and `other` */
	FIELD_PRESENCE, /* 1 where `parent` is not 0 */
	FIELD_XT_STATE, /* iptables' state bits, from FIELD_CT as its `parent` */
	FIELD_LENGTH,   /* `meta length` */

	/* These three are the bytes from a header to the packet's end, or 0 without that header. */
	FIELD_NETWORK_SIZE,
	FIELD_TRANSPORT_SIZE,
	LAST_FORMULA = FIELD_TRANSPORT_SIZE, /* up to here, a vector of lanes is filled at once */
	FIELD_EXTHDR_SIZE,                   /* of the type `detail`; may be FIELD_UNKNOWN */

	FIELD_IFACE,     /* the attribute `offset` */
	FIELD_SPREAD,    /* an interface's `parent`, for each of its packets */
	FIELD_WORD,      /* at `offset` in the header whose size is `parent` */
	FIELD_LINK_WORD, /* at `offset` in the Ethernet header */

	/* `detail` has NFTA_FIB_F_* flags. The last two are from the nexthops in `parent`. */
	FIELD_NEXTHOP,
	FIELD_ADDRESS_TYPE, /* RTN_*, or FIELD_UNKNOWN */
	FIELD_ROUTE_IFACE,  /* the attribute `offset`; its index may be FIELD_UNKNOWN */
};

/* In the `detail` of FIELD_NEXTHOP. Only the type of an IPv4 address is found without ip rules. */
#define FIB_BY_RULES 0x8000

/* A rotation to the left, a mask, a XOR, and then perhaps a reversal of the bytes. */
struct derivation {
	uint32_t mask, flips;
	uint8_t rotation;
	bool is_reversed;
	uint16_t unused; /* so that it has no padding, for memcmp() */
};

struct field {
	uint8_t kind, subject;
	uint8_t parent, other;
	uint16_t detail, offset;
	struct derivation derivation;
};

/* Whether it is the same in every lane, whatever `parent` is. */
static inline bool derivation_is_constant(struct derivation derivation)
{
	return derivation.mask == 0;
}

/* A `parent` of 0 is none, but for the two kinds that can be made from that field. */
static inline bool field_has_parent(const struct field *field)
{
	return field->parent != 0 || field->kind == FIELD_XOR ||
	       (field->kind == FIELD_DERIVED && !derivation_is_constant(field->derivation));
}
