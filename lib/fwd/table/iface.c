#include "fwd/table/iface.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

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
	return 0;
}

void iface_table_destroy(struct iface_table *table)
{
	for (unsigned port = 0; port < PORTS_MAX; port++) {
		for (unsigned vlan = 0; vlan < VLAN_IDS; vlan++)
			free((void *)table->ifaces[port][vlan]);
	}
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

static void replace(struct iface_table *table, unsigned port, unsigned vlan,
                    const struct iface *iface)
{
	const struct iface *old = atomic_exchange(&table->ifaces[port][vlan], iface);

	if (old != NULL)
		reclaim_defer(table->reclaim, NULL, NULL, (void *)old);
}

int iface_set(struct iface_table *table, const struct iface *iface)
{
	const struct published_iface *old = (const void *)table->ifaces[iface->port][iface->vlan];
	struct published_iface *copy = malloc(sizeof(*copy));
	uint32_t id = iface_id(iface->port, iface->vlan);

	if (copy == NULL) {
		iface_remove(table, iface->port, iface->vlan);
		return -ENOMEM;
	}
	touch_counters(table, id);
	*copy = (struct published_iface){*iface, old != NULL ? old->inherited
	                                                     : sum_over_workers(table, id)};
	replace(table, iface->port, iface->vlan, &copy->iface);
	return 0;
}

void iface_remove(struct iface_table *table, unsigned port, unsigned vlan)
{
	replace(table, port, vlan, NULL);
}

struct iface_totals iface_totals(const struct iface_table *table, unsigned port, unsigned vlan)
{
	const struct published_iface *published = (const void *)table->ifaces[port][vlan];
	struct iface_totals sum = sum_over_workers(table, iface_id(port, vlan));

	if (published == NULL)
		return (struct iface_totals){0};
	sum.received -= published->inherited.received;
	sum.received_bytes -= published->inherited.received_bytes;
	sum.sent -= published->inherited.sent;
	sum.sent_bytes -= published->inherited.sent_bytes;
	return sum;
}
