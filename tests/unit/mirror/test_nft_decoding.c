/* What becomes of one rule's expressions. */
#include <endian.h>
#include <net/if.h>

#include "nft_rig.h"

#include <linux/netfilter/nf_tables_compat.h>
#include <linux/netfilter/xt_addrtype.h>
#include <linux/netfilter/xt_connmark.h>
#include <linux/netfilter/xt_conntrack.h>
#include <linux/netfilter/xt_multiport.h>
#include <linux/netfilter_ipv4/ip_tables.h>

static struct draft draft;
static const struct expression *decoded;

static void start(void)
{
	nft_rig_start();
	table_family = NFPROTO_IPV4;
}

static void stop(void)
{
	draft_free(&draft);
	nft_rig_stop();
}

TestSuite(decoding, .init = start, .fini = stop);

static void begin_rule(void)
{
	forget_kept();
	table_message(NFT_MSG_NEWTABLE, 1, 0);
	keep();
	chain_message(NFT_MSG_NEWCHAIN, "c", 1);
	keep();
	rule_message(NFT_MSG_NEWRULE, "c", 2);
}

/* Returns how many expressions there are. */
static size_t decode(void)
{
	struct draft_source source = kept_source();
	const struct rule *rule;

	keep();
	draft_free(&draft);
	draft = (struct draft){0};
	cr_assert_eq(draft_read(&draft, &state.catalog, &source), 0);
	rule = &draft.ruleset.chains.items[0].rules.items[0];
	decoded = rule->expressions.items;
	return rule->expressions.count;
}

static void assert_unsupported(const char *name, bool may_use_conntrack)
{
	cr_assert_eq(decode(), 1);
	cr_assert_eq(decoded->kind, EXPRESSION_UNSUPPORTED);
	cr_assert_str_eq(decoded->unsupported.name, name);
	cr_assert_eq(decoded->unsupported.may_use_conntrack, may_use_conntrack, "%s", name);
}

static void cmp(uint32_t from, uint32_t op, uint16_t value)
{
	expression("cmp");
	put_u32(NFTA_CMP_SREG, from);
	put_u32(NFTA_CMP_OP, op);
	put_value(NFTA_CMP_DATA, &(uint16_t){htobe16(value)}, 2);
}

static bool matches(const struct expression *range, uint16_t value)
{
	value = htobe16(value);
	cr_assert(range->kind == EXPRESSION_RANGE && range->length == 2);
	return (memcmp(&value, range->range.low, 2) >= 0 &&
	        memcmp(&value, range->range.high, 2) <= 0) != range->is_inverted;
}

static void xt(const char *name, uint32_t revision, const void *info, size_t size)
{
	expression(name[0] <= 'Z' ? "target" : "match");
	mnl_attr_put_strz(message, NFTA_MATCH_NAME, name);
	put_u32(NFTA_MATCH_REV, revision);
	mnl_attr_put(message, NFTA_MATCH_INFO, size, info);
}

#define BEGIN_XT_RULE(name, revision, type, ...) \
	(begin_rule(), xt(name, revision, &(struct type){__VA_ARGS__}, sizeof(struct type)))

Test(decoding, each_comparison_becomes_a_range)
{
	static const uint16_t values[] = {0, 255, 256, 257, UINT16_MAX};

	for (uint32_t op = NFT_CMP_EQ; op <= NFT_CMP_GTE; op++) {
		for (size_t i = 0; i < RTE_DIM(values) * RTE_DIM(values); i++) {
			uint16_t a = values[i / RTE_DIM(values)], b = values[i % RTE_DIM(values)];
			bool wanted[] = {a == b, a != b, (a < b), a <= b, (a > b), a >= b};

			begin_rule();
			cmp(NFT_REG_1, op, b);
			cr_assert_eq(decode(), 1);
			cr_assert_eq(matches(decoded, a), wanted[op], "%u, op %u, %u", a, op, b);
		}
	}
}

Test(decoding, registers_are_numbered_in_two_ways)
{
	begin_rule();
	cmp(NFT_REG_3, NFT_CMP_EQ, 1);
	cmp(NFT_REG32_09, NFT_CMP_EQ, 1);
	cr_assert_eq(decode(), 2);
	cr_assert(decoded[0].from == 8 && decoded[1].from == 9);
}

Test(decoding, a_load_past_the_last_register_is_unsupported)
{
	begin_rule();
	expression("payload");
	put_u32(NFTA_PAYLOAD_DREG, NFT_REG32_15);
	put_u32(NFTA_PAYLOAD_OFFSET, 0);
	put_u32(NFTA_PAYLOAD_LEN, 5);
	assert_unsupported("payload", false);
}

Test(decoding, so_is_an_unknown_attribute_operator_or_flag)
{
	begin_rule();
	cmp(NFT_REG_1, NFT_CMP_EQ, 1);
	put_u32(NFTA_CMP_DATA + 1, 0);
	assert_unsupported("cmp", false);
	begin_rule();
	cmp(NFT_REG_1, NFT_CMP_GTE + 1, 1);
	assert_unsupported("cmp", false);
	begin_rule();
	limit_expression(1);
	put_u32(NFTA_LIMIT_FLAGS, 2);
	assert_unsupported("limit", false);
}

Test(decoding, only_what_is_known_to_leave_conntrack_off_says_so)
{
	static const struct {
		const char *name;
		bool may_use_conntrack;
	} cases[] = {{"log", false}, {"reject", false}, {"nat", true}, {"novel", true}};

	for (size_t i = 0; i < RTE_DIM(cases); i++) {
		begin_rule();
		expression(cases[i].name);
		assert_unsupported(cases[i].name, cases[i].may_use_conntrack);
	}
	BEGIN_XT_RULE("REJECT", 0, xt_multiport_v1);
	assert_unsupported("xt target REJECT/0", false);
	BEGIN_XT_RULE("connlimit", 1, xt_multiport_v1);
	assert_unsupported("xt match connlimit/1", true);
}

Test(decoding, what_follows_an_unsupported_expression_is_still_read)
{
	begin_rule();
	expression("log");
	expression("masq");
	cr_assert_eq(decode(), 2);
	cr_assert(decoded[1].unsupported.may_use_conntrack);
}

Test(decoding, a_rule_counts_once)
{
	begin_rule();
	counter_expression(0);
	counter_expression(0);
	cr_assert_eq(decode(), 1);
	cr_assert_eq(decoded->slot, draft.entries.items[0].slot);
}

Test(decoding, flow_add_only_turns_conntrack_on)
{
	begin_rule();
	expression("flow_offload");
	counter_expression(0);
	cr_assert_eq(decode(), 1);
	cr_assert_eq(decoded->kind, EXPRESSION_CT);
	begin_rule();
	expression("flow_offload");
	verdict_expression(NF_ACCEPT, NULL);
	decode();
	cr_assert_eq(decoded->kind, EXPRESSION_UNSUPPORTED);
}

Test(decoding, rules_share_a_named_limit)
{
	begin_rule();
	for (int i = 0; i < 2; i++) {
		expression("objref");
		put_u32(NFTA_OBJREF_IMM_TYPE, NFT_OBJECT_LIMIT);
		mnl_attr_put_strz(message, NFTA_OBJREF_IMM_NAME, "l");
	}
	keep();
	begin_message(NFT_MSG_NEWOBJ);
	mnl_attr_put_strz(message, NFTA_OBJ_NAME, "l");
	put_u32(NFTA_OBJ_TYPE, NFT_OBJECT_LIMIT);
	open_nest(NFTA_OBJ_DATA);
	put_u64(NFTA_LIMIT_RATE, 7);
	put_u64(NFTA_LIMIT_UNIT, 60);
	cr_assert_eq(decode(), 2);
	cr_assert_eq(decoded[0].limit, decoded[1].limit);
	cr_assert_eq(decoded->limit->settings.rate, 7);
}

Test(decoding, a_comment_comes_from_user_data_or_from_iptables_match)
{
	begin_rule();
	close_nest();
	mnl_attr_put(message, NFTA_RULE_USERDATA, 8, "\1\1x\0\3hi");
	decode();
	cr_assert_str_eq(draft.entries.items[0].comment, "hi");
	begin_rule();
	xt("comment", 0, (char[256]){"ho"}, 256);
	cr_assert_eq(decode(), 0);
	cr_assert_str_eq(draft.entries.items[0].comment, "ho");
}

Test(decoding, multiport_has_ports_and_ranges)
{
	BEGIN_XT_RULE("multiport", 1, xt_multiport_v1, XT_MULTIPORT_EITHER, 3, {22, 80, 90}, {0, 1},
	              1);
	cr_assert_eq(decode(), 4);
	cr_assert_eq(decoded[0].kind, EXPRESSION_TRANSPORT_HEADER);
	cr_assert(decoded[2].payload.offset == 2 && decoded[2].to == decoded[3].from + 1);
	cr_assert(decoded[3].is_inverted && decoded[3].any.has_second && decoded[3].any.count == 2);
	cr_assert(decoded[3].any.highs[0] == 22 && decoded[3].any.lows[1] == 80 &&
	          decoded[3].any.highs[1] == 90);
}

Test(decoding, another_revision_or_a_short_structure_is_unsupported)
{
	BEGIN_XT_RULE("multiport", 2, xt_multiport_v1);
	assert_unsupported("xt match multiport/2", false);
	BEGIN_XT_RULE("multiport", 1, xt_multiport);
	assert_unsupported("xt match multiport/1", false);
}

Test(decoding, an_inverted_icmp_match_inverts_type_and_code_together)
{
	BEGIN_XT_RULE("icmp", 0, ipt_icmp, 3, {1, 2}, IPT_ICMP_INV);
	cr_assert_eq(decode(), 3);
	cr_assert(matches(&decoded[2], 0x0300) && !matches(&decoded[2], 0x0302) &&
	          matches(&decoded[2], 0x0401));
}

Test(decoding, a_conntrack_match_is_lowered_only_where_that_is_exact)
{
	const uint16_t both = XT_CONNTRACK_STATE | XT_CONNTRACK_STATUS;

	BEGIN_XT_RULE("conntrack", 3, xt_conntrack_mtinfo3, .match_flags = both,
	              .state_mask = XT_CONNTRACK_STATE_DNAT);
	cr_assert_eq(decode(), 6);
	cr_assert(decoded[0].key == CT_KEY_XT_STATE && decoded[3].key == NFT_CT_STATUS);
	BEGIN_XT_RULE("conntrack", 3, xt_conntrack_mtinfo3, .match_flags = both,
	              .state_mask = XT_CONNTRACK_STATE_INVALID);
	assert_unsupported("xt match conntrack/3", true);
	BEGIN_XT_RULE("conntrack", 3, xt_conntrack_mtinfo3, .match_flags = XT_CONNTRACK_ORIGDST);
	assert_unsupported("xt match conntrack/3", true);
}

Test(decoding, so_are_connmark_and_ipv6s_addrtype)
{
	BEGIN_XT_RULE("CONNMARK", 1, xt_connmark_tginfo1, 0, 0xff, UINT32_MAX, XT_CONNMARK_RESTORE);
	cr_assert_eq(decode(), 3);
	cr_assert_eq(decoded[2].kind, EXPRESSION_META_SET);
	BEGIN_XT_RULE("CONNMARK", 1, xt_connmark_tginfo1, 0, 0xff, 0xff, XT_CONNMARK_RESTORE);
	assert_unsupported("xt target CONNMARK/1", true);
	table_family = NFPROTO_IPV6;
	BEGIN_XT_RULE("addrtype", 1, xt_addrtype_info_v1, .dest = XT_ADDRTYPE_LOCAL);
	cr_assert_eq(decode(), 2);
	BEGIN_XT_RULE("addrtype", 1, xt_addrtype_info_v1, .dest = XT_ADDRTYPE_UNICAST);
	assert_unsupported("xt match addrtype/1", false);
}

Test(decoding, a_register_that_an_xt_match_has_borrowed_cannot_be_read)
{
	BEGIN_XT_RULE("icmp", 0, ipt_icmp, 8);
	cmp(NFT_REG_4, NFT_CMP_EQ, 1);
	cr_assert_eq(decode(), 4);
	cr_assert_eq(decoded[3].kind, EXPRESSION_UNSUPPORTED);
}
