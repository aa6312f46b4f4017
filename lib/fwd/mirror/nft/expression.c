/* Decodes nftables' own expressions. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "fwd/mirror/nft/decoder.h"
#include "fwd/mirror/nft/definition.h"

enum {
	REGISTER_BYTES = sizeof(uint32_t),
	KNOWN_FIB_FLAGS = 2 * NFTA_FIB_F_PRESENT - 1,
};

/* Emits what stands for the expression, or returns false and emits nothing. */
typedef bool expression_decoder(struct rule_decoder *decoder, const struct nlattr *const *of);

void decoder_emit(struct rule_decoder *decoder, struct expression expression)
{
	if (!array_push(&decoder->rule->expressions, expression))
		decoder->result = -ENOMEM;
}

void decoder_emit_unsupported(struct rule_decoder *decoder, const char *name,
                              bool may_use_conntrack)
{
	struct expression expression = {.kind = EXPRESSION_UNSUPPORTED,
	                                .unsupported.may_use_conntrack = may_use_conntrack};

	snprintf(expression.unsupported.name, sizeof(expression.unsupported.name), "%s", name);
	decoder_emit(decoder, expression);
}

void decoder_emit_timeout_policy(struct rule_decoder *decoder)
{
	decoder_emit(decoder, (struct expression){.kind = EXPRESSION_UNSUPPORTED,
	                                          .unsupported = {"a timeout policy",
	                                                          .may_use_conntrack = true,
	                                                          .sets_timeouts = true}});
}

/* For a decoder's last line. */
static bool emit(struct rule_decoder *decoder, struct expression expression)
{
	decoder_emit(decoder, expression);
	return true;
}

static bool emit_unsupported(struct rule_decoder *decoder, const char *name, bool may_use_conntrack)
{
	decoder_emit_unsupported(decoder, name, may_use_conntrack);
	return true;
}

/* Linux has two ways to number registers: as four of 16 bytes, and as sixteen of 4. */
static bool read_register(const struct nlattr *attribute, uint32_t length, uint8_t *first)
{
	uint32_t number = nft_u32(attribute, NFT_REG_VERDICT);

	if (number >= NFT_REG_1 && number <= NFT_REG_4)
		*first = (number - NFT_REG_1) * (NFT_REG_SIZE / REGISTER_BYTES);
	else if (number >= NFT_REG32_00 && number <= NFT_REG32_15)
		*first = number - NFT_REG32_00;
	else
		return false;
	return length > 0 && length <= (uint32_t)(REGISTERS - *first) * REGISTER_BYTES;
}

static bool read_to(const struct nlattr *attribute, uint32_t length, struct expression *expression)
{
	expression->length = length;
	return read_register(attribute, length, &expression->to);
}

static bool read_from(const struct rule_decoder *decoder, const struct nlattr *attribute,
                      uint32_t length, struct expression *expression)
{
	expression->length = length;
	return read_register(attribute, length, &expression->from) &&
	       !(decoder->uses_scratch &&
	         expression->from * REGISTER_BYTES + length > SCRATCH_REGISTER * REGISTER_BYTES);
}

static bool is_verdict_register(const struct nlattr *attribute)
{
	return nft_u32(attribute, NFT_REG_1) == NFT_REG_VERDICT;
}

static bool decode_immediate(struct rule_decoder *decoder, const struct nlattr *const *of)
{
	struct expression load = {.kind = EXPRESSION_IMMEDIATE};
	struct nft_verdict verdict;

	if (!is_verdict_register(of[NFTA_IMMEDIATE_DREG]))
		return read_to(of[NFTA_IMMEDIATE_DREG],
		               nft_value(of[NFTA_IMMEDIATE_DATA], load.data, DATA_BYTES), &load) &&
		       emit(decoder, load);
	if (!catalog_verdict(decoder->catalog, decoder->item->key.table, of[NFTA_IMMEDIATE_DATA],
	                     &verdict))
		return false;
	return emit(decoder,
	            (struct expression){.kind = EXPRESSION_VERDICT, .verdict = verdict.word});
}

static bool decode_payload(struct rule_decoder *decoder, const struct nlattr *const *of)
{
	uint32_t length = nft_u32(of[NFTA_PAYLOAD_LEN], 0);
	bool sets = of[NFTA_PAYLOAD_SREG] != NULL;
	struct expression payload = {
		.kind = sets ? EXPRESSION_PAYLOAD_SET : EXPRESSION_PAYLOAD,
		.payload = {nft_u32(of[NFTA_PAYLOAD_BASE], UINT32_MAX),
	                    nft_u32(of[NFTA_PAYLOAD_OFFSET], UINT32_MAX),
	                    nft_u32(of[NFTA_PAYLOAD_CSUM_TYPE], 0),
	                    nft_u32(of[NFTA_PAYLOAD_CSUM_OFFSET], 0),
	                    nft_u32(of[NFTA_PAYLOAD_CSUM_FLAGS], 0)},
	};

	return payload.payload.offset <= UINT16_MAX &&
	       (sets ? read_from(decoder, of[NFTA_PAYLOAD_SREG], length, &payload)
	             : read_to(of[NFTA_PAYLOAD_DREG], length, &payload)) &&
	       emit(decoder, payload);
}

static bool decode_exthdr(struct rule_decoder *decoder, const struct nlattr *const *of)
{
	const uint8_t *type = netlink_payload(of[NFTA_EXTHDR_TYPE], 1);
	uint32_t offset = nft_u32(of[NFTA_EXTHDR_OFFSET], 0),
		 flags = nft_u32(of[NFTA_EXTHDR_FLAGS], 0),
		 op = nft_u32(of[NFTA_EXTHDR_OP], NFT_EXTHDR_OP_IPV6);
	struct expression load = {.kind = EXPRESSION_EXTHDR};

	if (op == NFT_EXTHDR_OP_TCPOPT)
		return emit_unsupported(decoder, "tcp option", false);
	if ((op != NFT_EXTHDR_OP_IPV6 && op != NFT_EXTHDR_OP_IPV4) || type == NULL ||
	    offset > UINT8_MAX || flags & ~NFT_EXTHDR_F_PRESENT || of[NFTA_EXTHDR_SREG] != NULL)
		return false;
	load.exthdr.type = *type;
	load.exthdr.offset = offset;
	load.exthdr.tests_presence = flags != 0;
	load.exthdr.is_ipv4_option = op == NFT_EXTHDR_OP_IPV4;
	return read_to(of[NFTA_EXTHDR_DREG], flags != 0 ? 1 : nft_u32(of[NFTA_EXTHDR_LEN], 0),
	               &load) &&
	       emit(decoder, load);
}

/* `expression` is of the kind that loads. */
static bool emit_load_or_set(struct rule_decoder *decoder, struct expression expression,
                             uint32_t length, const struct nlattr *to, const struct nlattr *from)
{
	if (from == NULL)
		return read_to(to, length, &expression) && emit(decoder, expression);
	expression.kind =
		expression.kind == EXPRESSION_META ? EXPRESSION_META_SET : EXPRESSION_CT_SET;
	return read_from(decoder, from, length, &expression) && emit(decoder, expression);
}

static bool decode_meta(struct rule_decoder *decoder, const struct nlattr *const *of)
{
	uint32_t key = nft_u32(of[NFTA_META_KEY], UINT32_MAX);
	bool is_name = key == NFT_META_IIFNAME || key == NFT_META_OIFNAME ||
	               key == NFT_META_IIFKIND || key == NFT_META_OIFKIND ||
	               key == NFT_META_SDIFNAME;

	return emit_load_or_set(decoder, (struct expression){.kind = EXPRESSION_META, .key = key},
	                        is_name ? IFACE_NAME_BYTES : REGISTER_BYTES, of[NFTA_META_DREG],
	                        of[NFTA_META_SREG]);
}

static bool decode_ct(struct rule_decoder *decoder, const struct nlattr *const *of)
{
	uint32_t key = nft_u32(of[NFTA_CT_KEY], UINT32_MAX);

	if (of[NFTA_CT_DIRECTION] != NULL)
		return emit_unsupported(decoder, "ct original or ct reply", true);
	return key < CT_KEY_XT_STATE &&
	       emit_load_or_set(decoder, (struct expression){.kind = EXPRESSION_CT, .key = key},
	                        REGISTER_BYTES, of[NFTA_CT_DREG], of[NFTA_CT_SREG]);
}

static bool decode_fib(struct rule_decoder *decoder, const struct nlattr *const *of)
{
	struct expression load = {
		.kind = EXPRESSION_FIB,
		.fib = {nft_u32(of[NFTA_FIB_FLAGS], 0), nft_u32(of[NFTA_FIB_RESULT], 0)},
	};
	bool is_name = load.fib.result == NFT_FIB_RESULT_OIFNAME;

	return !(load.fib.flags & ~KNOWN_FIB_FLAGS) && load.fib.result >= NFT_FIB_RESULT_OIF &&
	       load.fib.result <= NFT_FIB_RESULT_ADDRTYPE &&
	       read_to(of[NFTA_FIB_DREG], is_name ? IFACE_NAME_BYTES : REGISTER_BYTES, &load) &&
	       emit(decoder, load);
}

static bool decode_bitwise(struct rule_decoder *decoder, const struct nlattr *const *of)
{
	uint32_t length = nft_u32(of[NFTA_BITWISE_LEN], 0),
		 op = nft_u32(of[NFTA_BITWISE_OP], NFT_BITWISE_BOOL);
	struct expression step = {.kind = EXPRESSION_BITWISE, .bitwise.op = op};
	bool is_known = false;

	if (op == NFT_BITWISE_BOOL)
		is_known =
			nft_value(of[NFTA_BITWISE_MASK], step.bitwise.mask, DATA_BYTES) == length &&
			nft_value(of[NFTA_BITWISE_XOR], step.bitwise.xor, DATA_BYTES) == length;
	else if (op == NFT_BITWISE_LSHIFT || op == NFT_BITWISE_RSHIFT)
		is_known = nft_value(of[NFTA_BITWISE_DATA], &step.bitwise.shift, REGISTER_BYTES) ==
		                   REGISTER_BYTES &&
		           step.bitwise.shift < 8 * REGISTER_BYTES;
	return is_known && length <= DATA_BYTES &&
	       read_from(decoder, of[NFTA_BITWISE_SREG], length, &step) &&
	       read_to(of[NFTA_BITWISE_DREG], length, &step) && emit(decoder, step);
}

/* Linux leaves the bytes alone that make up no whole unit. nft does ask for that with one byte. */
static bool decode_byteorder(struct rule_decoder *decoder, const struct nlattr *const *of)
{
	uint32_t unit = nft_u32(of[NFTA_BYTEORDER_SIZE], 0),
		 length = nft_u32(of[NFTA_BYTEORDER_LEN], 0);
	struct expression step = {.kind = EXPRESSION_BYTEORDER, .unit = unit};

	if ((unit != 2 && unit != 4 && (unit != 8 || length > 8)) || length > DATA_BYTES ||
	    nft_u32(of[NFTA_BYTEORDER_OP], UINT32_MAX) > NFT_BYTEORDER_HTON)
		return false;
	length -= length % unit;
	return length == 0 ||
	       (read_from(decoder, of[NFTA_BYTEORDER_SREG], length, &step) &&
	        read_to(of[NFTA_BYTEORDER_DREG], length, &step) && emit(decoder, step));
}

/* `<` is the inverse of `>=`, and `>` of `<=`. */
static bool decode_cmp(struct rule_decoder *decoder, const struct nlattr *const *of)
{
	uint32_t op = nft_u32(of[NFTA_CMP_OP], UINT32_MAX);
	struct expression match = {
		.kind = EXPRESSION_RANGE,
		.is_inverted = op == NFT_CMP_NEQ || op == NFT_CMP_LT || op == NFT_CMP_GT,
	};
	size_t length = nft_value(of[NFTA_CMP_DATA], match.range.low, DATA_BYTES);

	memcpy(match.range.high, match.range.low, length);
	if (op == NFT_CMP_LT || op == NFT_CMP_GTE)
		memset(match.range.high, UINT8_MAX, length);
	if (op == NFT_CMP_GT || op == NFT_CMP_LTE)
		memset(match.range.low, 0, length);
	return op <= NFT_CMP_GTE && read_from(decoder, of[NFTA_CMP_SREG], length, &match) &&
	       emit(decoder, match);
}

static bool decode_range(struct rule_decoder *decoder, const struct nlattr *const *of)
{
	uint32_t op = nft_u32(of[NFTA_RANGE_OP], UINT32_MAX);
	struct expression match = {.kind = EXPRESSION_RANGE, .is_inverted = op == NFT_RANGE_NEQ};
	size_t length = nft_value(of[NFTA_RANGE_FROM_DATA], match.range.low, DATA_BYTES);

	return op <= NFT_RANGE_NEQ &&
	       nft_value(of[NFTA_RANGE_TO_DATA], match.range.high, DATA_BYTES) == length &&
	       read_from(decoder, of[NFTA_RANGE_SREG], length, &match) && emit(decoder, match);
}

static struct nft_set *set_named(const struct rule_decoder *decoder, const struct nlattr *name)
{
	return catalog_named(decoder->catalog, decoder->item->key.table, ITEM_SET, name);
}

static bool has_sound_result(const struct nft_set *set, const struct nlattr *to,
                             struct expression *lookup)
{
	if (lookup->is_inverted || is_verdict_register(to) != set->gives_verdicts)
		return false;
	return set->gives_verdicts || set->unsupported != NULL ||
	       read_register(to, set->value_bytes, &lookup->to);
}

static bool decode_lookup(struct rule_decoder *decoder, const struct nlattr *const *of)
{
	struct nft_set *set = set_named(decoder, of[NFTA_LOOKUP_SET]);
	uint32_t flags = nft_u32(of[NFTA_LOOKUP_FLAGS], 0);
	struct expression lookup = {.kind = EXPRESSION_LOOKUP,
	                            .is_inverted = flags & NFT_LOOKUP_F_INV,
	                            .lookup.has_result = of[NFTA_LOOKUP_DREG] != NULL};

	if (set == NULL || flags & ~NFT_LOOKUP_F_INV ||
	    !read_from(decoder, of[NFTA_LOOKUP_SREG], set->key_bytes, &lookup) ||
	    (lookup.lookup.has_result && !has_sound_result(set, of[NFTA_LOOKUP_DREG], &lookup)))
		return false;
	decoder->result = decoder->result ?: decoder->use_set(decoder->context, set);
	lookup.lookup.set = set->place;
	if (set->may_use_conntrack)
		decoder_emit_unsupported(decoder, "ct count", true);
	return emit(decoder, lookup);
}

static bool decode_dynset(struct rule_decoder *decoder, const struct nlattr *const *of)
{
	struct nft_set *set = set_named(decoder, of[NFTA_DYNSET_SET_NAME]);
	bool may_use_conntrack =
		set == NULL || set->may_use_conntrack ||
		strcmp(nft_expression_name(of[NFTA_DYNSET_EXPR]), "connlimit") == 0;

	NFT_FOR_EACH(inner, of[NFTA_DYNSET_EXPRESSIONS])
	may_use_conntrack |= strcmp(nft_expression_name(inner), "connlimit") == 0;
	return emit_unsupported(decoder, "add, update or delete on a set", may_use_conntrack);
}

bool decoder_emit_limit(struct rule_decoder *decoder, struct limit_settings settings)
{
	struct expression limit = {.kind = EXPRESSION_LIMIT};
	int result = catalog_limit(decoder->item, decoder->limits++, settings, &limit.limit);

	if (result == -ENOMEM)
		decoder->result = result;
	return result == 0 && emit(decoder, limit);
}

static bool decode_limit(struct rule_decoder *decoder, const struct nlattr *const *of __rte_unused)
{
	struct nft_attributes attributes = nft_expression_attributes(decoder->current);
	struct limit_settings settings;

	return definition_read_limit(&attributes, &settings) &&
	       decoder_emit_limit(decoder, settings);
}

/* A rule has one slot, and only its first counter is reported. */
static bool decode_counter(struct rule_decoder *decoder,
                           const struct nlattr *const *of __rte_unused)
{
	if (!decoder->has_counter)
		decoder_emit(decoder, (struct expression){.kind = EXPRESSION_COUNTER,
		                                          .slot = decoder->item->slot});
	decoder->has_counter = true;
	return true;
}

static bool decode_objref(struct rule_decoder *decoder, const struct nlattr *const *of)
{
	const struct nft_set *map = set_named(decoder, of[NFTA_OBJREF_SET_NAME]);
	uint32_t type = nft_u32(of[NFTA_OBJREF_IMM_TYPE], NFT_OBJECT_UNSPEC);
	const struct nft_item *object = catalog_find(
		decoder->catalog, (struct nft_key){decoder->item->key.table, ITEM_OBJECT, type,
	                                           netlink_text(of[NFTA_OBJREF_IMM_NAME]), 0});

	if (type == NFT_OBJECT_CT_TIMEOUT || (map != NULL && map->gives_timeout_policies)) {
		decoder_emit_timeout_policy(decoder);
		return true;
	}
	if (of[NFTA_OBJREF_SET_NAME] != NULL)
		return emit_unsupported(decoder, "a map of objects",
		                        map == NULL || map->may_use_conntrack);
	if (object != NULL && type == NFT_OBJECT_COUNTER)
		return emit(decoder,
		            (struct expression){.kind = EXPRESSION_COUNTER, .slot = object->slot});
	if (object != NULL && object->named_limit != NULL)
		return emit(decoder, (struct expression){.kind = EXPRESSION_LIMIT,
		                                         .limit = object->named_limit});
	if (type == NFT_OBJECT_QUOTA || type == NFT_OBJECT_LIMIT)
		return emit_unsupported(decoder, type == NFT_OBJECT_QUOTA ? "quota" : "limit",
		                        false);
	return emit_unsupported(
		decoder, type == NFT_OBJECT_CT_HELPER ? "ct helper set" : "a named object", true);
}

static bool decode_notrack(struct rule_decoder *decoder,
                           const struct nlattr *const *of __rte_unused)
{
	return emit(decoder, (struct expression){.kind = EXPRESSION_NOTRACK});
}

/*
 * `flow add` ends the rule for all but the one packet that offloads its flow, and fwd offloads
 * none. What remains of it is that it turns conntrack on, which a load of the state says.
 */
static bool decode_flow_add(struct rule_decoder *decoder,
                            const struct nlattr *const *of __rte_unused)
{
	for (const struct nlattr *next = nft_next(decoder->list, decoder->current); next != NULL;
	     next = nft_next(decoder->list, next)) {
		if (strcmp(nft_expression_name(next), "counter") != 0)
			return emit_unsupported(decoder, "a statement after flow add", true);
	}
	decoder->has_ended = true;
	return emit(decoder, (struct expression){.kind = EXPRESSION_CT,
	                                         .length = REGISTER_BYTES,
	                                         .key = NFT_CT_STATE});
}

/* Those without a decoder are listed because they are known to leave conntrack off. */
static const struct expression_type {
	const char *name;
	expression_decoder *decode;
	unsigned last_attribute;
	bool may_use_conntrack;
} types[] = {
	{"payload", decode_payload, NFTA_PAYLOAD_CSUM_FLAGS, false},
	{"cmp", decode_cmp, NFTA_CMP_DATA, false},
	{"meta", decode_meta, NFTA_META_SREG, false},
	{"immediate", decode_immediate, NFTA_IMMEDIATE_DATA, false},
	{"counter", decode_counter, NFTA_COUNTER_PAD, false},
	{"bitwise", decode_bitwise, NFTA_BITWISE_DATA, false},
	{"range", decode_range, NFTA_RANGE_TO_DATA, false},
	{"lookup", decode_lookup, NFTA_LOOKUP_FLAGS, true},
	{"ct", decode_ct, NFTA_CT_SREG, true},
	{"byteorder", decode_byteorder, NFTA_BYTEORDER_SIZE, false},
	{"exthdr", decode_exthdr, NFTA_EXTHDR_SREG, false},
	{"fib", decode_fib, NFTA_FIB_FLAGS, false},
	{"limit", decode_limit, NFTA_LIMIT_PAD, false},
	{"objref", decode_objref, NFTA_OBJREF_SET_ID, true},
	{"notrack", decode_notrack, 0, false},
	{"dynset", decode_dynset, NFTA_DYNSET_EXPRESSIONS, true},
	{"flow_offload", decode_flow_add, NFTA_FLOW_TABLE_NAME, true},
	{.name = "dup"},
	{.name = "fwd"},
	{.name = "hash"},
	{.name = "last"},
	{.name = "log"},
	{.name = "numgen"},
	{.name = "osf"},
	{.name = "queue"},
	{.name = "quota"},
	{.name = "reject"},
	{.name = "rt"},
	{.name = "socket"},
	{.name = "xfrm"},
};

static const struct expression_type *type_named(const char *name)
{
	for (size_t i = 0; i < RTE_DIM(types); i++) {
		if (strcmp(types[i].name, name) == 0)
			return &types[i];
	}
	return NULL;
}

bool decoder_may_use_conntrack(const char *name)
{
	const struct expression_type *type = type_named(name);

	return type == NULL || type->may_use_conntrack;
}

static void decode_expression(struct rule_decoder *decoder)
{
	struct nft_attributes attributes = nft_expression_attributes(decoder->current);
	const char *name = nft_expression_name(decoder->current);
	const struct expression_type *type = type_named(name);

	if (strcmp(name, "match") == 0 || strcmp(name, "target") == 0) {
		decode_xt(decoder, &attributes, name[0] == 't');
		return;
	}
	if (type == NULL)
		decoder_emit_unsupported(decoder, strcmp(name, "masq") == 0 ? "masquerade" : name,
		                         true);
	else if (type->decode == NULL || attributes.highest > type->last_attribute ||
	         !type->decode(decoder, attributes.of))
		decoder_emit_unsupported(decoder, name, type->may_use_conntrack);
}

int decode_rule(struct rule_decoder *decoder, const struct nlattr *list)
{
	decoder->list = list;
	NFT_FOR_EACH(expression, list)
	{
		decoder->current = expression;
		if (!decoder->has_ended)
			decode_expression(decoder);
	}
	return decoder->result;
}
