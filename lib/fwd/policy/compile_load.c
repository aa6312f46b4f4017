/* The expressions that fill registers. Linux ends the rule if a packet lacks what they load. */
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <linux/netfilter/nf_conntrack_common.h>
#include <net/if_arp.h>

#include "fwd/packet/parse.h"
#include "fwd/policy/rule_compiler.h"

enum {
	TRANSPORT_FIELD_BYTES = 4 * (FIELD_PROTOCOL - FIELD_TRANSPORT),
	PAYLOAD_END_MAX = 2048,
	TCP_CHECKSUM = 16,
};

static enum rule_progress store(struct rule_compiler *compiler, unsigned to, struct operand operand)
{
	if (to >= REGISTERS || !operand.is_known)
		return rule_too_intricate(compiler);
	compiler->registers[to] = operand;
	return RULE_GOES_ON;
}

static struct operand computed(struct rule_compiler *compiler, struct field field)
{
	int found = program_field(compiler->program, field);

	return found >= 0 ? operand_of_field(found) : (struct operand){0};
}

/* A header, by the field that has its size; or by none, the Ethernet header. */
struct header_base {
	struct operand size;
	unsigned first_fixed, fixed_bytes; /* how much of it is in fixed fields */
};

static struct operand aligned_word(struct rule_compiler *compiler, struct header_base base,
                                   unsigned offset)
{
	if (offset < base.fixed_bytes)
		return operand_of_field(base.first_fixed + offset / 4);
	return computed(compiler,
	                (struct field){.kind = base.size.is_known ? FIELD_WORD : FIELD_LINK_WORD,
	                               .parent = base.size.field,
	                               .offset = offset});
}

/* The bytes from `offset` that `mask` has room for. They may lie in two words. */
static struct operand word_at(struct rule_compiler *compiler, struct header_base base,
                              unsigned offset, uint32_t mask)
{
	const unsigned skipped = offset % 4, start = offset - skipped;
	const uint32_t from_first = UINT32_MAX << 8 * skipped;
	struct operand first = operand_bitwise(
		operand_rotate(aligned_word(compiler, base, start), skipped), mask & from_first, 0);

	if ((mask & ~from_first) == 0)
		return first;
	return operand_xor(
		compiler->program, first,
		operand_bitwise(operand_rotate(aligned_word(compiler, base, start + 4), skipped),
	                        mask & ~from_first, 0));
}

static enum rule_progress load_bytes(struct rule_compiler *compiler, struct header_base base,
                                     const struct expression *expression, unsigned offset)
{
	enum rule_progress progress = RULE_GOES_ON;

	for (unsigned word = 0; word < words_for(expression->length) && progress == RULE_GOES_ON;
	     word++)
		progress = store(compiler, expression->to + word,
		                 word_at(compiler, base, offset + 4 * word,
		                         word_mask(expression->length, word)));
	return progress;
}

static bool overlaps(unsigned offset, unsigned end, unsigned first, unsigned count)
{
	return offset < first + count && end > first;
}

static enum rule_progress load_link(struct rule_compiler *compiler,
                                    const struct expression *expression, unsigned offset,
                                    unsigned end)
{
	if (end > FRAME_IP + TAG_BYTES)
		return rule_unsupported(compiler, "it reads past the Ethernet header");
	rule_test_trait(compiler, end > FRAME_IP ? TRAIT_SHOWS_TAG : TRAIT_LINK_KNOWN,
	                FAILURE_PUNTS);
	return load_bytes(compiler, (struct header_base){0}, expression, offset);
}

static enum rule_progress load_network(struct rule_compiler *compiler,
                                       const struct expression *expression, unsigned offset,
                                       unsigned end)
{
	struct header_base base = {computed(compiler, (struct field){.kind = FIELD_NETWORK_SIZE}),
	                           FIELD_NETWORK, ip_fixed_header_size(compiler->family)};
	enum rule_progress progress = RULE_GOES_ON;

	if (compiler->family == IPV4 && overlaps(offset, end, IPV4_CHECKSUM - FRAME_IP, 2))
		return rule_unsupported(compiler, "it reads the header's checksum");
	if (end > base.fixed_bytes) {
		rule_test_trait(compiler, TRAIT_UNTRANSLATED, FAILURE_PUNTS);
		progress = rule_test_range(compiler, base.size, end, UINT32_MAX, FAILURE_SKIPS);
	}
	return progress ?: load_bytes(compiler, base, expression, offset);
}

static enum rule_progress load_transport(struct rule_compiler *compiler,
                                         const struct expression *expression, unsigned offset,
                                         unsigned end)
{
	const struct header_base base = {operand_of_field(FIELD_OF_TRANSPORT_SIZE), FIELD_TRANSPORT,
	                                 TRANSPORT_FIELD_BYTES};
	const unsigned length = expression->length;

	/* Linux inlines loads of an aligned number, and those had no check for later fragments. */
	if (compiler->ruleset->may_read_later_fragments) {
		if ((length == 1 || length == 2 || length == 4) && offset % length == 0)
			compiler->may_have_misread = true;
		else
			rule_test_trait(compiler, TRAIT_HAS_TRANSPORT, FAILURE_SKIPS);
	}
	if (end > compiler->transport_bytes) {
		rule_add_step(compiler, (struct step){.kind = STEP_TRANSPORT_BYTES, .index = end});
		compiler->transport_bytes = end;
	}
	/* NAT changes the ports' column, but not those with a checksum or an echo's identifier. */
	if (overlaps(offset, end, 4, 4) || overlaps(offset, end, TCP_CHECKSUM, 2))
		rule_test_trait(compiler, TRAIT_UNTRANSLATED, FAILURE_PUNTS);
	return load_bytes(compiler, base, expression, offset);
}

static enum rule_progress load_payload(struct rule_compiler *compiler,
                                       const struct expression *expression)
{
	const unsigned offset = expression->payload.offset, end = offset + expression->length;

	if (offset > PAYLOAD_END_MAX || end > PAYLOAD_END_MAX)
		return rule_too_intricate(compiler);
	switch (expression->payload.base) {
	case NFT_PAYLOAD_LL_HEADER:
		return load_link(compiler, expression, offset, end);
	case NFT_PAYLOAD_NETWORK_HEADER:
		return load_network(compiler, expression, offset, end);
	case NFT_PAYLOAD_TRANSPORT_HEADER:
		return load_transport(compiler, expression, offset, end);
	default:
		return rule_unsupported(compiler, "it reads past the transport header");
	}
}

static enum rule_progress punt_unknown(struct rule_compiler *compiler, struct operand operand)
{
	return rule_test_range(compiler, operand, 0, FIELD_UNKNOWN - 1, FAILURE_PUNTS);
}

/* One byte, 1 if the field is not zero. */
static struct operand presence(struct rule_compiler *compiler, struct operand operand)
{
	if (operand.is_known)
		operand = computed(compiler,
		                   (struct field){.kind = FIELD_PRESENCE, .parent = operand.field});
	return operand.is_known ? operand_of_number(operand.field, 0, 8) : operand;
}

/* A packet that has any option is Linux's in any case. */
static enum rule_progress load_ipv4_option(struct rule_compiler *compiler,
                                           const struct expression *expression)
{
	const uint32_t plain = (uint32_t)RTE_IPV4_VHL_DEF << 24;
	const struct operand version_and_length =
		operand_bitwise(operand_of_field(FIELD_NETWORK), word_mask(1, 0), 0);

	if (compiler->family != IPV4)
		return RULE_ENDS;
	return rule_test_range(compiler, version_and_length, plain, plain, FAILURE_PUNTS)
	               ?: expression->exthdr.tests_presence
	                  ? store(compiler, expression->to, operand_of_constant(0))
	                  : RULE_ENDS;
}

static enum rule_progress load_exthdr(struct rule_compiler *compiler,
                                      const struct expression *expression)
{
	const unsigned offset = expression->exthdr.offset;
	struct header_base base = {0};

	if (compiler->family != IPV6)
		return RULE_ENDS;
	base.size = computed(compiler, (struct field){.kind = FIELD_EXTHDR_SIZE,
	                                              .detail = expression->exthdr.type});
	if (punt_unknown(compiler, base.size) != RULE_GOES_ON)
		return RULE_UNSUPPORTED;
	if (expression->exthdr.tests_presence)
		return store(compiler, expression->to, presence(compiler, base.size));
	return rule_test_range(compiler, base.size, RTE_MAX(offset + expression->length, 1u),
	                       UINT32_MAX, FAILURE_SKIPS)
	               ?: load_bytes(compiler, base, expression, offset);
}

static enum rule_progress load_number(struct rule_compiler *compiler, unsigned to,
                                      struct operand operand)
{
	return store(compiler, to, operand_reverse(operand));
}

/* Loads the four words of a name, each from a field like `field`. */
static enum rule_progress load_name(struct rule_compiler *compiler, unsigned to, struct field field)
{
	enum rule_progress progress = RULE_GOES_ON;

	for (unsigned word = 0; word < IFACE_NAME_BYTES / 4 && progress == RULE_GOES_ON; word++) {
		field.offset = IFACE_NAME + word;
		progress = store(compiler, to + word, computed(compiler, field));
	}
	return progress;
}

/* Without an interface, the index is 0 and the name empty, but there is no type or group. */
static enum rule_progress load_iface(struct rule_compiler *compiler, unsigned to,
                                     enum subject subject, enum iface_attribute attribute)
{
	struct field field = {FIELD_IFACE, subject, .offset = IFACE_TYPE};

	if (attribute == IFACE_NAME)
		return load_name(compiler, to, field);
	if (attribute != IFACE_INDEX && rule_test_range(compiler, computed(compiler, field), 1,
	                                                UINT32_MAX, FAILURE_SKIPS) != RULE_GOES_ON)
		return RULE_UNSUPPORTED;
	field.offset = attribute;
	return load_number(compiler, to, computed(compiler, field));
}

/*
 * Despite its name, `iiftype` is the type of the device that holds the packet, also on its way out.
 * Linux may have none yet for a packet of the router's own.
 */
static enum rule_progress load_device_type(struct rule_compiler *compiler, unsigned to)
{
	const struct field in = {FIELD_IFACE, SUBJECT_IN, .offset = IFACE_TYPE};

	if (compiler->chain->family != NFPROTO_NETDEV &&
	    rule_test_range(compiler, computed(compiler, in), 1, UINT32_MAX, FAILURE_PUNTS) !=
	            RULE_GOES_ON)
		return RULE_UNSUPPORTED;
	return load_number(compiler, to, operand_of_constant(ARPHRD_ETHER));
}

static enum rule_progress load_meta(struct rule_compiler *compiler, unsigned to, uint32_t key)
{
	const unsigned ip_protocol = compiler->family == IPV4 ? NFPROTO_IPV4 : NFPROTO_IPV6;

	switch (key) {
	case NFT_META_LEN:
		return load_number(compiler, to, operand_of_field(FIELD_OF_LENGTH));
	case NFT_META_MARK:
		return load_number(compiler, to, operand_of_field(FIELD_MARK));
	case NFT_META_L4PROTO:
		return store(compiler, to, operand_of_number(FIELD_PROTOCOL, 0, 8));
	case NFT_META_PROTOCOL:
		return store(compiler, to,
		             operand_of_constant((uint32_t)ether_type_of(compiler->family) << 16));
	case NFT_META_NFPROTO:
		return load_number(compiler, to,
		                   operand_of_constant(compiler->chain->family == NFPROTO_NETDEV
		                                               ? NFPROTO_NETDEV
		                                               : ip_protocol));
	case NFT_META_PKTTYPE: /* frames for any other MAC address are not judged here */
		return load_number(compiler, to, operand_of_constant(PACKET_HOST));
	case NFT_META_IIF:
	case NFT_META_OIF:
		return load_iface(compiler, to, key == NFT_META_IIF ? SUBJECT_IN : SUBJECT_OUT,
		                  IFACE_INDEX);
	case NFT_META_IIFNAME:
	case NFT_META_OIFNAME:
		return load_iface(compiler, to, key == NFT_META_IIFNAME ? SUBJECT_IN : SUBJECT_OUT,
		                  IFACE_NAME);
	case NFT_META_IIFTYPE:
		return load_device_type(compiler, to);
	case NFT_META_OIFTYPE:
		return load_iface(compiler, to, SUBJECT_OUT, IFACE_TYPE);
	case NFT_META_IIFGROUP:
	case NFT_META_OIFGROUP:
		return load_iface(compiler, to, key == NFT_META_IIFGROUP ? SUBJECT_IN : SUBJECT_OUT,
		                  IFACE_GROUP);
	default:
		return rule_unsupported(compiler, "it reads meta key %u", key);
	}
}

static enum rule_progress load_ct(struct rule_compiler *compiler, unsigned to, uint32_t key)
{
	if (key != NFT_CT_STATE && key != CT_KEY_XT_STATE && key != NFT_CT_STATUS &&
	    key != NFT_CT_DIRECTION && key != NFT_CT_MARK)
		return rule_unsupported(compiler, "it reads ct key %u", key);
	rule_test_trait(compiler, TRAIT_CT_KNOWN, FAILURE_PUNTS);
	if (key == NFT_CT_STATE)
		return store(compiler, to, operand_of_number(FIELD_CT, 0, CT_DIRECTION_SHIFT));
	if (key == CT_KEY_XT_STATE)
		return load_number(compiler, to,
		                   computed(compiler, (struct field){.kind = FIELD_XT_STATE,
		                                                     .parent = FIELD_CT}));
	rule_test_trait(compiler, TRAIT_CT_ENTRY, FAILURE_SKIPS);
	compiler->program->reads_ct_mark |= key == NFT_CT_MARK;
	if (key == NFT_CT_MARK)
		return load_number(compiler, to, operand_of_field(FIELD_CT_MARK));
	return store(compiler, to,
	             key == NFT_CT_STATUS
	                     ? operand_of_number(FIELD_CT, CT_STATUS_SHIFT, 32 - CT_STATUS_SHIFT)
	                     : operand_of_number(FIELD_CT, CT_DIRECTION_SHIFT, 1));
}

static enum rule_progress load_fib(struct rule_compiler *compiler,
                                   const struct expression *expression)
{
	const uint32_t flags = expression->fib.flags, result = expression->fib.result;
	const uint32_t address = flags & (NFTA_FIB_F_SADDR | NFTA_FIB_F_DADDR),
		       iface = flags & (NFTA_FIB_F_IIF | NFTA_FIB_F_OIF);
	const uint32_t by_rules = result != NFT_FIB_RESULT_ADDRTYPE || compiler->family == IPV6
	                                  ? FIB_BY_RULES | iface | (flags & NFTA_FIB_F_MARK)
	                                  : 0;
	struct operand nexthop = computed(
		compiler, (struct field){.kind = FIELD_NEXTHOP, .detail = address | by_rules});
	struct field field = {
		.kind = result == NFT_FIB_RESULT_ADDRTYPE ? FIELD_ADDRESS_TYPE : FIELD_ROUTE_IFACE,
		.parent = nexthop.field,
		.detail = address | iface | (flags & NFTA_FIB_F_PRESENT),
		.offset = IFACE_INDEX,
	};
	struct operand answer = nexthop.is_known ? computed(compiler, field) : nexthop;

	if ((flags & ~(address | iface | NFTA_FIB_F_MARK | NFTA_FIB_F_PRESENT)) != 0 ||
	    result < NFT_FIB_RESULT_OIF || result > NFT_FIB_RESULT_ADDRTYPE)
		return rule_unsupported(compiler, "it uses an unknown kind of fib lookup");
	if (punt_unknown(compiler, answer) != RULE_GOES_ON)
		return RULE_UNSUPPORTED;
	if (result != NFT_FIB_RESULT_ADDRTYPE && flags & NFTA_FIB_F_PRESENT)
		return store(compiler, expression->to, presence(compiler, answer));
	return result == NFT_FIB_RESULT_OIFNAME ? load_name(compiler, expression->to, field)
	                                        : load_number(compiler, expression->to, answer);
}

static enum rule_progress load_immediate(struct rule_compiler *compiler,
                                         const struct expression *expression)
{
	enum rule_progress progress =
		expression->length <= DATA_BYTES ? RULE_GOES_ON : rule_too_intricate(compiler);

	for (unsigned word = 0; word < words_for(expression->length) && progress == RULE_GOES_ON;
	     word++)
		progress = store(
			compiler, expression->to + word,
			operand_of_constant(word_of(expression->data, expression->length, word)));
	return progress;
}

enum rule_progress compile_load(struct rule_compiler *compiler, const struct expression *expression)
{
	switch (expression->kind) {
	case EXPRESSION_PAYLOAD:
		return load_payload(compiler, expression);
	case EXPRESSION_EXTHDR:
		return expression->exthdr.is_ipv4_option ? load_ipv4_option(compiler, expression)
		                                         : load_exthdr(compiler, expression);
	case EXPRESSION_META:
		return load_meta(compiler, expression->to, expression->key);
	case EXPRESSION_CT:
		return load_ct(compiler, expression->to, expression->key);
	case EXPRESSION_FIB:
		return load_fib(compiler, expression);
	default:
		return load_immediate(compiler, expression);
	}
}
