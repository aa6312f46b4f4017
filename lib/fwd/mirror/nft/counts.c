#include "fwd/mirror/nft/counts.h"

static const struct nlattr *counter_in(const struct nft_item *item,
                                       const struct nft_attributes *attributes)
{
	if (item->key.kind == ITEM_CHAIN)
		return attributes->of[NFTA_CHAIN_COUNTERS];
	if (item->key.kind == ITEM_OBJECT)
		return attributes->of[NFTA_OBJ_DATA];
	NFT_FOR_EACH(expression, attributes->of[NFTA_RULE_EXPRESSIONS])
	{
		if (strcmp(nft_expression_name(expression), "counter") == 0)
			return nft_nested(expression).of[NFTA_EXPR_DATA];
	}
	return NULL;
}

bool counts_read(struct catalog *catalog, const struct nft_item *item,
                 const struct nft_attributes *attributes)
{
	const struct nlattr *nest = item->slot != NO_SLOT ? counter_in(item, attributes) : NULL;
	struct slot_counts *counts = &catalog->counts[item->slot];
	struct nft_attributes counter = nft_nested(nest);
	uint64_t packets = nft_u64(counter.of[NFTA_COUNTER_PACKETS], 0);

	if (nest == NULL)
		return false;
	if (packets < counts->linux_packets) {
		struct rule_totals totals = rule_counters_sum(&catalog->counters, item->slot);

		counts->reset_packets = totals.packets;
		counts->reset_bytes = totals.bytes;
	}
	counts->linux_packets = packets;
	counts->linux_bytes = nft_u64(counter.of[NFTA_COUNTER_BYTES], 0);
	return true;
}

/* Another thread may find a slot half cleared for its next user. */
static uint64_t since(uint64_t earlier, uint64_t count)
{
	return count > earlier ? count - earlier : 0;
}

struct firewall_counts counts_of(const struct catalog *catalog, uint32_t slot)
{
	const struct slot_counts *counts = &catalog->counts[slot];
	struct rule_totals totals = rule_counters_sum(&catalog->counters, slot);
	struct firewall_counts sum = {.linux_packets = counts->linux_packets,
	                              .linux_bytes = counts->linux_bytes,
	                              .punted = totals.punted,
	                              .unserved = totals.unserved};

	sum.packets = sum.linux_packets + since(counts->reset_packets, totals.packets);
	sum.bytes = sum.linux_bytes + since(counts->reset_bytes, totals.bytes);
	return sum;
}

static bool ranks_above(const struct ranked_rule *a, const struct ranked_rule *b)
{
	return a->rate != b->rate ? a->rate > b->rate : a->total > b->total;
}

static void rank(struct rule_ranking *ranking, uint32_t slot, uint64_t total, uint64_t *last,
                 double seconds)
{
	struct ranked_rule rule = {slot, total, (double)since(*last, total) / seconds};
	unsigned at = ranking->count;

	*last = total;
	if (total == 0)
		return;
	for (; at > 0 && ranks_above(&rule, &ranking->rules[at - 1]); at--) {
		if (at < RANKED_RULES_MAX)
			ranking->rules[at] = ranking->rules[at - 1];
	}
	if (at < RANKED_RULES_MAX)
		ranking->rules[at] = rule;
	ranking->count += ranking->count < RANKED_RULES_MAX;
}

void counts_rank(struct catalog *catalog, const struct firewall_report *report, double seconds,
                 struct firewall_status *status)
{
	status->busiest.count = status->punting.count = status->unserved.count = 0;
	for (size_t i = 0; i < report->count; i++) {
		uint32_t slot = report->entries[i].slot;
		struct firewall_counts counts = counts_of(catalog, slot);
		struct slot_counts *last = &catalog->counts[slot];

		rank(&status->busiest, slot, counts.packets, &last->ranked_packets, seconds);
		rank(&status->punting, slot, counts.punted, &last->ranked_punts, seconds);
		rank(&status->unserved, slot, counts.unserved, &last->ranked_unserved, seconds);
	}
}
