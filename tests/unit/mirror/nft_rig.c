#include "nft_rig.h"

#include <endian.h>

struct nft_state state;
struct nlmsghdr *message;
uint8_t table_family = NFPROTO_INET;

static struct nft_dump kept;
static struct nlattr *nests[8];
static unsigned depth;

void nft_rig_start(void)
{
	RTE_VERIFY(nft_state_init(&state, fib_create(1)) == 0);
	install();
}

void nft_rig_stop(void)
{
	nft_state_destroy(&state);
	fib_destroy(state.fib);
	forget_kept();
}

void put_u32(unsigned type, uint32_t value)
{
	mnl_attr_put_u32(message, type, htobe32(value));
}

void put_u64(unsigned type, uint64_t value)
{
	mnl_attr_put_u64(message, type, htobe64(value));
}

void open_nest(unsigned type)
{
	nests[depth++] = mnl_attr_nest_start(message, type);
}

void close_nest(void)
{
	mnl_attr_nest_end(message, nests[--depth]);
}

void put_value(unsigned type, const void *bytes, size_t size)
{
	open_nest(type);
	mnl_attr_put(message, NFTA_DATA_VALUE, size, bytes);
	close_nest();
}

void put_verdict(unsigned type, int code, const char *chain)
{
	open_nest(type);
	open_nest(NFTA_DATA_VERDICT);
	put_u32(NFTA_VERDICT_CODE, code);
	if (chain != NULL)
		mnl_attr_put_strz(message, NFTA_VERDICT_CHAIN, chain);
	close_nest();
	close_nest();
}

void put_hook(uint32_t number, const char *type, const char *device)
{
	mnl_attr_put_strz(message, NFTA_CHAIN_TYPE, type);
	open_nest(NFTA_CHAIN_HOOK);
	put_u32(NFTA_HOOK_HOOKNUM, number);
	if (device != NULL)
		mnl_attr_put_strz(message, NFTA_HOOK_DEV, device);
	close_nest();
}

void begin_message(unsigned type)
{
	static _Alignas(8) char buffer[NETLINK_DATAGRAM_BYTES];
	struct nfgenmsg *header;

	message = mnl_nlmsg_put_header(buffer);
	message->nlmsg_type = NFNL_SUBSYS_NFTABLES << 8 | type;
	message->nlmsg_pid = 1;
	header = mnl_nlmsg_put_extra_header(message, sizeof(*header));
	header->nfgen_family = table_family;
	if (type != NFT_MSG_NEWGEN)
		mnl_attr_put_strz(message, NFTA_TABLE_NAME, "t");
}

void table_message(unsigned type, uint64_t handle, uint32_t flags)
{
	begin_message(type);
	put_u64(NFTA_TABLE_HANDLE, handle);
	put_u32(NFTA_TABLE_FLAGS, flags);
}

void chain_message(unsigned type, const char *name, uint64_t handle)
{
	begin_message(type);
	mnl_attr_put_strz(message, NFTA_CHAIN_NAME, name);
	put_u64(NFTA_CHAIN_HANDLE, handle);
}

void set_message(const char *name, uint64_t handle, uint32_t flags, uint32_t key_bytes)
{
	begin_message(NFT_MSG_NEWSET);
	mnl_attr_put_strz(message, NFTA_SET_NAME, name);
	put_u64(NFTA_SET_HANDLE, handle);
	put_u32(NFTA_SET_FLAGS, flags);
	put_u32(NFTA_SET_KEY_LEN, key_bytes);
	if (flags & NFT_SET_MAP)
		put_u32(NFTA_SET_DATA_TYPE, NFT_DATA_VERDICT);
}

void rule_message(unsigned type, const char *chain, uint64_t handle)
{
	begin_message(type);
	mnl_attr_put_strz(message, NFTA_RULE_CHAIN, chain);
	put_u64(NFTA_RULE_HANDLE, handle);
	open_nest(NFTA_RULE_EXPRESSIONS);
}

void elements_message(unsigned type, const char *set)
{
	begin_message(type);
	mnl_attr_put_strz(message, NFTA_SET_ELEM_LIST_SET, set);
	open_nest(NFTA_SET_ELEM_LIST_ELEMENTS);
}

void element(void)
{
	while (depth > 1)
		close_nest();
	open_nest(NFTA_LIST_ELEM);
}

void expression(const char *name)
{
	element();
	mnl_attr_put_strz(message, NFTA_EXPR_NAME, name);
	open_nest(NFTA_EXPR_DATA);
}

void verdict_expression(int code, const char *chain)
{
	expression("immediate");
	put_u32(NFTA_IMMEDIATE_DREG, NFT_REG_VERDICT);
	put_verdict(NFTA_IMMEDIATE_DATA, code, chain);
}

void lookup_expression(const char *set, bool gives_verdict)
{
	expression("meta");
	put_u32(NFTA_META_KEY, NFT_META_MARK);
	put_u32(NFTA_META_DREG, NFT_REG_1);
	expression("lookup");
	mnl_attr_put_strz(message, NFTA_LOOKUP_SET, set);
	put_u32(NFTA_LOOKUP_SREG, NFT_REG_1);
	if (gives_verdict)
		put_u32(NFTA_LOOKUP_DREG, NFT_REG_VERDICT);
}

void limit_expression(uint64_t rate)
{
	expression("limit");
	put_u64(NFTA_LIMIT_RATE, rate);
	put_u64(NFTA_LIMIT_UNIT, 1);
}

void counter_expression(uint64_t packets)
{
	expression("counter");
	put_u64(NFTA_COUNTER_PACKETS, packets);
}

const struct nlmsghdr *finish(void)
{
	while (depth > 0)
		close_nest();
	return message;
}

static void publish(void)
{
	nft_state_publish(&state);
	reclaim_wait(&state.reclaim);
}

void announce(void)
{
	nft_state_notify(finish(), &state);
	publish();
}

void keep(void)
{
	nft_dump_add(finish(), &kept);
}

void create(void)
{
	announce();
	keep();
}

void forget_kept(void)
{
	free(kept.words.items);
	kept = (struct nft_dump){0};
}

void commit(void)
{
	begin_message(NFT_MSG_NEWGEN);
	put_u32(NFTA_GEN_ID, state.generation_id + 1);
	announce();
}

static void leave_unread(void *context __rte_unused, struct nft_set *set __rte_unused)
{
}

struct draft_source kept_source(void)
{
	static struct nft_device ports[] = {{2, "em0"}, {3, "em1"}, {4, "em1.7"}};
	static const struct nft_devices devices = {{ports, RTE_DIM(ports), 0}};

	return (struct draft_source){&kept, &devices, false, leave_unread, NULL};
}

void install(void)
{
	struct draft_source source = kept_source();

	RTE_VERIFY(nft_state_install(&state, &source) == 0);
	nft_state_acknowledge(&state, state.findings_serial);
	publish();
}

void create_table(void)
{
	table_message(NFT_MSG_NEWTABLE, table_family, 0);
	create();
}

void create_chain(const char *name, uint64_t handle, int hook)
{
	chain_message(NFT_MSG_NEWCHAIN, name, handle);
	if (hook != NO_HOOK)
		put_hook(hook, "filter", NULL);
	create();
}

void create_jump(const char *chain, uint64_t handle, const char *target)
{
	rule_message(NFT_MSG_NEWRULE, chain, handle);
	verdict_expression(NFT_JUMP, target);
	create();
}

void *item_named(enum nft_kind kind, const char *name)
{
	struct nft_table *table =
		catalog_find(&state.catalog, (struct nft_key){NULL, ITEM_TABLE, table_family, "t"});

	return catalog_find(&state.catalog, (struct nft_key){table, kind, 0, name});
}

enum firewall_gap gap_of(enum ip_family family)
{
	return state.fib->firewall != NULL ? state.fib->firewall->gaps[family] : GAP_NONE;
}
