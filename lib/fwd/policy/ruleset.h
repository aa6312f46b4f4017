/*
 * One generation of nftables, as the compiler reads it: chains of rules of expressions.
 *
 * Expressions are Linux's own, and work on sixteen registers of four bytes as there. A few more
 * kinds stand for what iptables' matches can say and those cannot. Whoever fills this in owns all
 * its memory, and a compiled program refers only to its limits.
 */
#pragma once

#include <netinet/in.h> /* before the next, which would bring a second copy */

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>

#include "fwd/base/array.h"
#include "fwd/base/ip.h"
#include "fwd/policy/limit.h"
#include "fwd/policy/rule_counters.h"
#include "fwd/policy/set.h"

enum {
	REGISTERS = 16,
	DATA_BYTES = 16,     /* the most that one expression compares or masks */
	ANY_RANGES_MAX = 15, /* as in iptables' multiport */

	/* A key for EXPRESSION_CT: the state bits of iptables' conntrack match, with SNAT and DNAT.
	 */
	CT_KEY_XT_STATE = 0x100,
};

/* `from` is the first register that an expression reads, and `to` the first that it writes. */
enum expression_kind {
	EXPRESSION_UNSUPPORTED, /* `unsupported`: packets that reach it are punted */

	/* These load `length` bytes into `to`, or what their key gives. */
	EXPRESSION_IMMEDIATE, /* `data` */
	EXPRESSION_PAYLOAD,   /* `payload` */
	EXPRESSION_EXTHDR,    /* `exthdr`, of IPv6 or an option of IPv4 */
	EXPRESSION_META,      /* `key`: NFT_META_* */
	EXPRESSION_CT,        /* `key`: NFT_CT_*, or CT_KEY_XT_STATE */
	EXPRESSION_FIB,       /* `fib` */

	/* These compute `length` bytes of `to` from `from`. */
	EXPRESSION_BITWISE,   /* `bitwise` */
	EXPRESSION_BYTEORDER, /* `unit`: reverses each group of so many bytes */

	/* These end the rule unless `length` bytes of `from` match, or do not if `is_inverted`. */
	EXPRESSION_RANGE,     /* `range`, by memcmp(). It stands for every cmp too */
	EXPRESSION_ANY_RANGE, /* `any`: up to four bytes, taken as a big-endian number */
	EXPRESSION_LOOKUP,    /* `lookup` */

	/* As iptables' port matches begin: a later fragment ends the rule, and a packet with under
	 * `length` bytes of transport header is punted, as Linux drops it. */
	EXPRESSION_TRANSPORT_HEADER,

	EXPRESSION_LIMIT,       /* `limit` */
	EXPRESSION_COUNTER,     /* `slot` */
	EXPRESSION_NOTRACK,     /* nothing */
	EXPRESSION_META_SET,    /* `key`, from `from` */
	EXPRESSION_CT_SET,      /* likewise */
	EXPRESSION_PAYLOAD_SET, /* `payload`, from `length` bytes of `from` */
	EXPRESSION_VERDICT,     /* `verdict` */
};

/* A verdict is one word, also as a map's value: an action, and above it a chain's slot. */
enum rule_action {
	ACTION_PUNT, /* any that fwd lacks, such as queue */
	ACTION_ACCEPT,
	ACTION_DROP,
	ACTION_CONTINUE, /* with the next rule */
	ACTION_RETURN,
	ACTION_JUMP,
	ACTION_GOTO,
};

enum {
	ACTION_BITS = 3
};

static inline uint32_t rule_verdict(enum rule_action action, uint32_t chain_slot)
{
	return chain_slot << ACTION_BITS | action;
}

static inline enum rule_action rule_verdict_action(uint32_t verdict)
{
	return verdict % (1 << ACTION_BITS);
}

static inline uint32_t rule_verdict_chain(uint32_t verdict)
{
	return verdict >> ACTION_BITS;
}

struct expression {
	uint8_t kind; /* enum expression_kind */
	uint8_t from, to, length;
	bool is_inverted;
	union {
		struct {
			char name[32]; /* for the operator: "reject", "xt match recent/1" */
			bool may_use_conntrack; /* true unless it is known not to */
			bool sets_timeouts;     /* of the packet's conntrack entry */
		} unsupported;
		uint8_t data[DATA_BYTES];
		struct {
			uint32_t base, offset;                       /* NFT_PAYLOAD_*_HEADER */
			uint32_t csum_type, csum_offset, csum_flags; /* when it is set */
		} payload;
		struct {
			uint8_t type, offset;
			bool tests_presence; /* it loads one byte, 1 or 0 */
			bool is_ipv4_option;
		} exthdr;
		uint32_t key;
		struct {
			uint32_t flags, result; /* NFTA_FIB_F_*, NFT_FIB_RESULT_* */
		} fib;
		struct {
			uint32_t op; /* NFT_BITWISE_BOOL, LSHIFT or RSHIFT */
			uint32_t shift;
			uint8_t mask[DATA_BYTES], xor[DATA_BYTES];
		} bitwise;
		uint8_t unit;
		struct {
			uint8_t low[DATA_BYTES], high[DATA_BYTES]; /* both are in the range */
		} range;
		struct {
			uint16_t lows[ANY_RANGES_MAX], highs[ANY_RANGES_MAX];
			uint8_t count;
			bool has_second; /* the register after `from` may match in its place */
		} any;
		struct {
			uint32_t set;    /* its place in the ruleset's `sets` */
			bool has_result; /* a map's value goes to `to`, or is the verdict */
		} lookup;
		struct limit *limit;
		uint32_t slot;
		uint32_t verdict;
	};
};

struct rule {
	uint32_t slot; /* of its own rule_counter, which counts what it punts */
	ARRAY(struct expression) expressions;
};

enum chain_hook {
	CHAIN_REGULAR, /* only jumps lead to it */
	CHAIN_INGRESS,
	CHAIN_PREROUTING,
	CHAIN_INPUT,
	CHAIN_FORWARD,
	CHAIN_OUTPUT,
	CHAIN_POSTROUTING,
	CHAIN_EGRESS,
};

struct chain {
	uint8_t family; /* its table's: NFPROTO_IPV4, IPV6, INET or NETDEV */
	uint64_t table; /* that table's handle */

	/* Names it in verdicts. For a base chain it also counts the packets that get the policy. */
	uint32_t slot;
	ARRAY(struct rule) rules;

	/* The rest is for a base chain. One of a dormant table is CHAIN_REGULAR. */
	uint8_t hook; /* enum chain_hook */
	bool is_nat, drops_by_policy, counts_policy;
	int32_t priority;
	ARRAY(int) ifindexes; /* of ingress and egress */

	/*
	 * Of two with one priority, the one that was hooked in later runs first. It has the greater
	 * `hooked`. Dumps do not tell that across tables: then it is a guess from the handles.
	 */
	uint64_t hooked;
	bool is_hooked_guessed;
};

struct ruleset_set {
	struct set_shape shape;
	uint64_t table;
	bool gives_verdicts;
	const char *unsupported; /* why its lookups are punted, or NULL: "packets write to it" */

	/* The chains to which a verdict map may lead, by slot. With `may_change`, any of its table.
	 */
	ARRAY(uint32_t) targets;
	bool may_change;
	bool has_statements; /* Linux runs an element's own, such as a counter, when it is found */
};

struct ruleset {
	ARRAY(struct chain) chains;
	ARRAY(struct ruleset_set) sets;

	/* Until Linux 7.3, a port match could read a later fragment's data as if it were a header.
	 */
	bool may_read_later_fragments;

	bool is_conntrack_on[IP_FAMILIES]; /* for something else than these chains' rules */
};
