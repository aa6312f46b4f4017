#include "fwd/table/iface.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

void iface_table_init(struct iface_table *table, unsigned workers, struct reclaim *reclaim)
{
	table->workers = workers;
	table->reclaim = reclaim;
}

static void free_with_counters(void *owner __rte_unused, void *iface)
{
	free(((struct iface *)iface)->counters);
	free(iface);
}

void iface_table_destroy(struct iface_table *table)
{
	for (unsigned port = 0; port < PORTS_MAX; port++) {
		for (unsigned vlan = 0; vlan < VLAN_IDS; vlan++) {
			if (table->ifaces[port][vlan] != NULL)
				free_with_counters(NULL, (void *)table->ifaces[port][vlan]);
		}
	}
}

static struct iface_counters *make_counters(const struct iface_table *table)
{
	size_t size = (table->workers + 1) * sizeof(struct iface_counters);
	struct iface_counters *counters = aligned_alloc(_Alignof(struct iface_counters), size);

	return counters != NULL ? memset(counters, 0, size) : NULL;
}

int iface_set(struct iface_table *table, const struct iface *iface)
{
	const struct iface *old = table->ifaces[iface->port][iface->vlan];
	struct iface *copy = malloc(sizeof(*copy));

	if (copy != NULL) {
		*copy = *iface;
		copy->counters = old != NULL ? old->counters : make_counters(table);
	}
	if (copy == NULL || copy->counters == NULL) {
		free(copy);
		iface_remove(table, iface->port, iface->vlan);
		return -ENOMEM;
	}
	table->ifaces[iface->port][iface->vlan] = copy;
	if (old != NULL)
		reclaim_defer(table->reclaim, NULL, NULL, (void *)old);
	return 0;
}

void iface_remove(struct iface_table *table, unsigned port, unsigned vlan)
{
	const struct iface *old = atomic_exchange(&table->ifaces[port][vlan], NULL);

	if (old != NULL)
		reclaim_defer(table->reclaim, free_with_counters, NULL, (void *)old);
}

struct iface_counters iface_totals(const struct iface_table *table, unsigned port, unsigned vlan)
{
	const struct iface *iface = table->ifaces[port][vlan];
	struct iface_counters sum = {0};

	for (unsigned worker = 0; iface != NULL && worker < table->workers; worker++) {
		const struct iface_counters *part = &iface->counters[worker];

		counter_add(&sum.received.packets, part->received.packets);
		counter_add(&sum.received.bytes, part->received.bytes);
		counter_add(&sum.sent.packets, part->sent.packets);
		counter_add(&sum.sent.bytes, part->sent.bytes);
	}
	return sum;
}
