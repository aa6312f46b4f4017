#include "policy/reference.h"

void reference_begin(struct reference_packet *packet, const struct rte_mbuf *frame)
{
	packet->family =
		read_be16(frame_of(frame) + FRAME_TYPE) == RTE_ETHER_TYPE_IPV4 ? IPV4 : IPV6;
	packet->length = ip_parse_frame(frame_of(frame), frame->data_len, packet->family).length;
	memcpy(packet->ip, frame_of(frame) + FRAME_IP, packet->length);
	packet->mark = 0;
	packet->in = &rig.lab.iface;
	packet->out = NULL;
}

static void store(uint8_t *to, const void *bytes, unsigned length)
{
	memset(to, 0, RTE_ALIGN_CEIL(length, 4));
	memcpy(to, bytes, length);
}

static bool load_payload(struct reference_packet *packet, const struct expression *expression,
                         uint8_t *to)
{
	const struct transport transport =
		ip_parse(packet->ip, packet->length, packet->family).transport;
	unsigned offset = expression->payload.offset;

	if (expression->payload.base == NFT_PAYLOAD_TRANSPORT_HEADER) {
		if (transport.is_later_fragment)
			return false;
		offset += transport.offset;
	}
	if (offset + expression->length > packet->length)
		return false;
	store(to, packet->ip + offset, expression->length);
	return true;
}

static uint32_t meta_number(const struct reference_packet *packet, uint32_t key)
{
	switch (key) {
	case NFT_META_LEN:
		return packet->length;
	case NFT_META_MARK:
		return packet->mark;
	case NFT_META_IIF:
		return packet->in->ifindex;
	case NFT_META_OIF:
		return packet->out != NULL ? packet->out->ifindex : 0;
	case NFT_META_NFPROTO:
		return packet->family == IPV4 ? NFPROTO_IPV4 : NFPROTO_IPV6;
	default:
		return ip_parse(packet->ip, packet->length, packet->family).transport.protocol;
	}
}

static void load_meta(const struct reference_packet *packet, uint32_t key, uint8_t *to)
{
	const struct iface none = {0}, *out = packet->out ?: &none;
	const uint32_t number = meta_number(packet, key);

	if (key == NFT_META_OIFNAME)
		store(to, out->name, sizeof(out->name));
	else
		store(to, &number, sizeof(number));
}

static void compute(const struct expression *expression, const uint8_t *from, uint8_t *to)
{
	const unsigned unit = expression->unit, shift = expression->bitwise.shift;
	uint8_t result[DATA_BYTES];

	if (expression->kind == EXPRESSION_BYTEORDER) {
		for (unsigned at = 0; at < expression->length; at++)
			result[at] = from[at / unit * unit + unit - 1 - at % unit];
	} else if (expression->bitwise.op == NFT_BITWISE_BOOL) {
		for (unsigned at = 0; at < expression->length; at++)
			result[at] = (from[at] & expression->bitwise.mask[at]) ^
			             expression->bitwise.xor [at];
	} else {
		*(loose_uint32_t *)result = expression->bitwise.op == NFT_BITWISE_LSHIFT
		                                    ? read_word(from) << shift
		                                    : read_word(from) >> shift;
	}
	store(to, result, expression->length);
}

static bool is_in_any(const struct expression *expression, const uint8_t *from)
{
	bool found = false;

	for (size_t which = 0; which <= expression->any.has_second; which++) {
		for (unsigned at = 0; at < expression->any.count; at++)
			found |= read_be16(from + 4 * which) >= expression->any.lows[at] &&
			         read_be16(from + 4 * which) <= expression->any.highs[at];
	}
	return found;
}

/* The last element that was added with the key, or NULL. */
static const struct set_element *look_up(const struct reference_packet *packet,
                                         const struct expression *expression)
{
	const struct rig_set *set = &rig.sets[expression->lookup.set];
	const unsigned words = rig.ruleset.sets.items[expression->lookup.set].shape.key_words;
	uint32_t key[SET_KEY_WORDS_MAX];

	for (size_t word = 0; word < words; word++)
		key[word] = __builtin_bswap32(
			read_word(packet->registers + 4 * (expression->from + word)));
	for (size_t at = set->elements.count; at-- > 0;) {
		if (memcmp(set->elements.items[at].low, key, words * sizeof(*key)) == 0)
			return &set->elements.items[at];
	}
	return NULL;
}

bool reference_step(struct reference_packet *packet, const struct expression *expression)
{
	const uint8_t *from = packet->registers + 4L * expression->from;
	uint8_t *to = packet->registers + 4L * expression->to;
	const struct set_element *element;

	switch (expression->kind) {
	case EXPRESSION_PAYLOAD:
		return load_payload(packet, expression, to);
	case EXPRESSION_META:
		load_meta(packet, expression->key, to);
		return true;
	case EXPRESSION_BITWISE:
	case EXPRESSION_BYTEORDER:
		compute(expression, from, to);
		return true;
	case EXPRESSION_RANGE:
		return (memcmp(from, expression->range.low, expression->length) >= 0 &&
		        memcmp(from, expression->range.high, expression->length) <= 0) !=
		       expression->is_inverted;
	case EXPRESSION_ANY_RANGE:
		return is_in_any(expression, from) != expression->is_inverted;
	case EXPRESSION_LOOKUP:
		element = look_up(packet, expression);
		if (element != NULL && expression->lookup.has_result)
			*(loose_uint32_t *)to = __builtin_bswap32(element->value[0]);
		return (element != NULL) != expression->is_inverted;
	case EXPRESSION_META_SET:
		packet->mark = read_word(from);
		return true;
	default:
		packet->counters[expression->slot].packets++;
		packet->counters[expression->slot].bytes += packet->length;
		return true;
	}
}

static uint32_t run_rule(struct reference_packet *packet, const struct rule *rule)
{
	for (size_t at = 0; at < rule->expressions.count; at++) {
		const struct expression *expression = &rule->expressions.items[at];

		if (expression->kind == EXPRESSION_VERDICT)
			return expression->verdict;
		if (expression->kind == EXPRESSION_LOOKUP &&
		    rig.ruleset.sets.items[expression->lookup.set].gives_verdicts) {
			const struct set_element *element = look_up(packet, expression);

			return element != NULL ? element->value[0] : ACTION_CONTINUE;
		}
		if (!reference_step(packet, expression))
			break;
	}
	return ACTION_CONTINUE;
}

/* Returns accept, drop or return. */
/* NOLINTNEXTLINE(misc-no-recursion): chains jump only to later ones. */
static enum rule_action run_chain(struct reference_packet *packet, uint32_t slot)
{
	const struct chain *chain = rig.ruleset.chains.items;

	while (chain->slot != slot)
		chain++;
	for (size_t at = 0; at < chain->rules.count; at++) {
		const uint32_t verdict = run_rule(packet, &chain->rules.items[at]);
		const enum rule_action action = rule_verdict_action(verdict);
		enum rule_action outcome = action >= ACTION_JUMP
		                                   ? run_chain(packet, rule_verdict_chain(verdict))
		                                   : action;

		if (outcome != ACTION_CONTINUE &&
		    (action != ACTION_JUMP || outcome != ACTION_RETURN))
			return outcome;
	}
	return ACTION_RETURN;
}

bool reference_hook(struct reference_packet *packet, enum chain_hook hook)
{
	for (size_t index = 0; index < rig.ruleset.chains.count; index++) {
		const struct chain *chain = rig_chain_at(index);
		enum rule_action action =
			chain->hook == hook ? run_chain(packet, chain->slot) : ACTION_ACCEPT;

		if (action == ACTION_DROP || (action == ACTION_RETURN && chain->drops_by_policy))
			return false;
	}
	return true;
}

verdict_t reference_verdict(const struct rte_mbuf *frame, struct rule_totals *counters)
{
	struct reference_packet packet = {.counters = counters};
	const struct fib *fib = rig.lab.fib;
	unsigned port;

	reference_begin(&packet, frame);
	port = nexthop_adjacency(&fib->nexthops,
	                         table_lookup(&fib->tables[packet.family],
	                                      frame_of(frame) + destination_offset(packet.family)))
	               ->port;
	if (!reference_hook(&packet, CHAIN_PREROUTING))
		return verdict_of_reason(DROP_FIREWALL);
	packet.ip[(packet.family == IPV4 ? IPV4_TTL : IPV6_HOP_LIMIT) - FRAME_IP]--;
	packet.out = iface_of_port(&fib->ifaces, port);
	return reference_hook(&packet, CHAIN_FORWARD) && reference_hook(&packet, CHAIN_POSTROUTING)
	               ? port
	               : verdict_of_reason(DROP_FIREWALL);
}
