#include "fwd/table/iface.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "fwd/base/hash.h"
#include "fwd/packet/headers.h"

struct published_iface {
	struct iface iface;
	struct iface_totals inherited; /* what earlier ifaces of the same id had counted */
};

static size_t counters_size(const struct iface_table *table)
{
	return (table->workers + 1) * sizeof(struct iface_counters[IFACE_IDS]);
}

int iface_table_init(struct iface_table *table, unsigned workers, struct reclaim *reclaim)
{
	void *counters;

	table->workers = workers;
	table->reclaim = reclaim;
	counters = mmap(NULL, counters_size(table), PROT_READ | PROT_WRITE,
	                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (counters == MAP_FAILED)
		return -ENOMEM;
	madvise(counters, counters_size(table), MADV_NOHUGEPAGE);
	table->counters = counters;
	memset((void *)table->buckets, NO_MEMBER, sizeof(table->buckets));
	return 0;
}

void iface_table_destroy(struct iface_table *table)
{
	for (uint32_t id = 0; id < IFACE_IDS; id++)
		free((void *)table->ifaces[id]);
	free(table->macvlans);
	if (table->counters != NULL)
		munmap(table->counters, counters_size(table));
}

static struct iface_totals sum_over_workers(const struct iface_table *table, uint32_t id)
{
	struct iface_totals sum = {0};

	for (unsigned worker = 0; worker < table->workers; worker++) {
		const struct iface_counters *part = &iface_counters_of(table, worker)[id];

		sum.received += part->received.packets;
		sum.received_bytes += part->received.bytes;
		sum.sent += part->sent.packets;
		sum.sent_bytes += part->sent.bytes;
	}
	return sum;
}

/* Writes to an id's counters without changing them, so that no worker has to wait for the page. */
static void touch_counters(struct iface_table *table, uint32_t id)
{
	for (unsigned worker = 0; worker < table->workers; worker++)
		atomic_fetch_add(&iface_counters_of(table, worker)[id].sent.packets, 0);
}

static int compare_macvlans(const void *left, const void *right)
{
	const struct macvlan_entry *a = left, *b = right;

	if (a->lower != b->lower)
		return a->lower > b->lower ? 1 : -1;
	return (a->mac > b->mac) - (a->mac < b->mac);
}

static struct macvlan_entry macvlan_entry_of(const struct iface *macvlan)
{
	return (struct macvlan_entry){mac_bits(macvlan->mac),
	                              iface_id(macvlan->port, macvlan->vlan), iface_id_of(macvlan)};
}

/* The list only leads to a macvlan. That is checked itself, so an outdated list misleads none. */
const struct iface *iface_of_macvlan(const struct iface_table *table, const struct iface *lower,
                                     const uint8_t *mac)
{
	const struct macvlan_list *list =
		atomic_load_explicit(&table->macvlans, memory_order_acquire);
	const struct macvlan_entry wanted = {mac_bits(mac), .lower = iface_id_of(lower)};
	const struct macvlan_entry *entry = list != NULL
	                                            ? bsearch(&wanted, list->entries, list->count,
	                                                      sizeof(wanted), compare_macvlans)
	                                            : NULL;
	const struct iface *macvlan = entry != NULL ? iface_at(table, entry->id) : NULL;

	return macvlan != NULL && macvlan->up && mac_bits(macvlan->mac) == wanted.mac &&
	                       iface_id(macvlan->port, macvlan->vlan) == wanted.lower
	               ? macvlan
	               : NULL;
}

const struct iface *iface_of_frame(const struct iface_table *table, const struct iface *port,
                                   const uint8_t *frame)
{
	const struct iface *lower =
		frame_is_tagged(frame) ? iface_of_vlan(table, port->port, frame_vlan(frame)) : port;

	return lower != NULL ? iface_of_mac(table, lower, frame) : NULL;
}

/* Linux lets macvlans share a MAC while all but one are down, so those are left out. */
static int list_macvlans(struct iface_table *table)
{
	struct macvlan_list *list = malloc(sizeof(*list) + MACVLANS_MAX * sizeof(*list->entries));

	if (list == NULL)
		return -ENOMEM;
	list->count = 0;
	for (unsigned number = 1; number <= MACVLANS_MAX; number++) {
		const struct iface *macvlan = iface_at(table, MACVLAN_IDS_START + number);

		if (macvlan != NULL && macvlan->up)
			list->entries[list->count++] = macvlan_entry_of(macvlan);
	}
	qsort(list->entries, list->count, sizeof(*list->entries), compare_macvlans);
	reclaim_defer(table->reclaim, NULL, NULL, atomic_exchange(&table->macvlans, list));
	table->has_unlisted_macvlans = false;
	return 0;
}

void iface_begin_batch(struct iface_table *table)
{
	table->is_in_batch = true;
}

int iface_end_batch(struct iface_table *table)
{
	table->is_in_batch = false;
	return table->has_unlisted_macvlans ? list_macvlans(table) : 0;
}

/* Each member bids for every bucket, so one that comes or goes moves only its own flows. */
static void share_buckets(_Atomic uint8_t buckets[BOND_BUCKETS], uint32_t members)
{
	for (unsigned bucket = 0; bucket < BOND_BUCKETS; bucket++) {
		uint8_t winner = NO_MEMBER;
		uint64_t highest = 0;

		for (unsigned port = 0; port < PORTS_MAX; port++) {
			const uint64_t bid = hash_scramble(hash_scramble(port + 1) + bucket);

			if (members >> port & 1 && bid >= highest) {
				highest = bid;
				winner = port;
			}
		}
		atomic_store_explicit(&buckets[bucket], winner, memory_order_relaxed);
	}
}

static void replace(struct iface_table *table, uint32_t id, const struct iface *iface)
{
	const struct iface *old = atomic_exchange(&table->ifaces[id], iface);

	if (id >= iface_id(PORTS_MAX, 0) && id < MACVLAN_IDS_START && id % VLAN_IDS == 0)
		share_buckets(table->buckets[id / VLAN_IDS - PORTS_MAX],
		              iface != NULL ? iface->members : 0);
	if (old != NULL)
		reclaim_defer(table->reclaim, NULL, NULL, (void *)old);
}

int iface_set(struct iface_table *table, const struct iface *iface)
{
	const uint32_t id = iface_id_of(iface);
	const struct published_iface *old = (const void *)iface_at(table, id);
	struct published_iface *copy = malloc(sizeof(*copy));

	if (copy != NULL) {
		touch_counters(table, id);
		*copy = (struct published_iface){*iface, old != NULL ? old->inherited
		                                                     : sum_over_workers(table, id)};
		replace(table, id, &copy->iface);
	}
	table->has_unlisted_macvlans |= iface->macvlan != 0;
	if (copy != NULL &&
	    (iface->macvlan == 0 || table->is_in_batch || list_macvlans(table) == 0))
		return 0;
	iface_remove(table, id);
	return -ENOMEM;
}

void iface_remove(struct iface_table *table, uint32_t id)
{
	replace(table, id, NULL);
}

struct iface_totals iface_totals(const struct iface_table *table, uint32_t id)
{
	const struct published_iface *published = (const void *)iface_at(table, id);
	struct iface_totals sum = sum_over_workers(table, id);

	if (published == NULL)
		return (struct iface_totals){0};
	sum.received -= published->inherited.received;
	sum.received_bytes -= published->inherited.received_bytes;
	sum.sent -= published->inherited.sent;
	sum.sent_bytes -= published->inherited.sent_bytes;
	return sum;
}
