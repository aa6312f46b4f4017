/*
 * The interfaces that the fast path knows: the ports, and the VLANs on them.
 *
 * An iface never changes once workers can reach it. The control thread publishes a changed copy,
 * and a worker may use the old one until its next quiescent state.
 */
#pragma once

#include "fwd/base/bounds.h"
#include "fwd/base/counter.h"
#include "fwd/table/reclaim.h"

enum {
	IFACE_IDS = PORTS_MAX * VLAN_IDS,
	IFACE_NAME_BYTES = 16,
};

enum rp_filter {
	RP_FILTER_OFF,
	RP_FILTER_STRICT,
	RP_FILTER_LOOSE,
};

struct traffic {
	counter_t packets;
	counter_t bytes; /* of frames, without their tag and checksum */
};

/*
 * One thread's count of a VLAN's frames, on the fast path or not. A port's frames are counted a
 * burst at a time, in struct port_counters.
 */
struct iface_counters {
	struct traffic received;
	struct traffic sent; /* handed to the port */
};

struct iface_totals {
	uint64_t received, received_bytes, sent, sent_bytes;
};

struct iface {
	_Alignas(8) uint8_t mac[MAC_BYTES];
	uint16_t vlan; /* 0 for the port itself */
	uint8_t port;
	bool up, promiscuous;

	/* What its packets need. The first four have a bit for each enum ip_family. */
	uint8_t fast_families;  /* its transit need not go to Linux */
	uint8_t plainly_routed; /* nor need a service's replies: the tables tell their way */
	uint8_t unjudged;       /* the firewall may see them changed, or on another interface */
	uint8_t unserved;       /* something that fwd cannot follow may keep them from a service */
	uint8_t rp_filter;      /* enum rp_filter */
	uint16_t mtu;

	/* How the firewall knows it. The name is padded with zeros. */
	uint32_t ifindex, group;
	char name[IFACE_NAME_BYTES];
};

struct iface_table {
	const struct iface *_Atomic ifaces[PORTS_MAX][VLAN_IDS]; /* NULL where there is none */

	/*
	 * IFACE_IDS counters for each worker, and as many that are never read, for packets that are
	 * only tried out. They take memory only where there has been an iface.
	 */
	struct iface_counters *counters;
	unsigned workers;
	struct reclaim *reclaim;
};

static inline bool iface_is_fast(const struct iface *iface, unsigned family)
{
	return iface->fast_families >> family & 1;
}

static inline bool iface_is_plainly_routed(const struct iface *iface, unsigned family)
{
	return iface->plainly_routed >> family & 1;
}

static inline bool iface_is_judged(const struct iface *iface, unsigned family)
{
	return !(iface->unjudged >> family & 1);
}

static inline bool iface_is_served(const struct iface *iface, unsigned family)
{
	return !(iface->unserved >> family & 1);
}

/* The port's own iface, or NULL if its twin has gone. */
static inline const struct iface *iface_of_port(const struct iface_table *table, unsigned port)
{
	return atomic_load_explicit(&table->ifaces[port][0], memory_order_acquire);
}

/* NULL if the port has no such VLAN. A tag with id 0 carries only a priority, and names none. */
static inline const struct iface *iface_of_vlan(const struct iface_table *table, unsigned port,
                                                unsigned vlan)
{
	return vlan != 0 ? atomic_load_explicit(&table->ifaces[port][vlan], memory_order_acquire)
	                 : NULL;
}

static inline uint32_t iface_id(unsigned port, unsigned vlan)
{
	return port * VLAN_IDS + vlan;
}

/* A port's or a VLAN's, by iface_id(); or NULL. */
static inline const struct iface *iface_at(const struct iface_table *table, uint32_t id)
{
	return atomic_load_explicit(&table->ifaces[id / VLAN_IDS][id % VLAN_IDS],
	                            memory_order_acquire);
}

/* A worker's counters, by iface_id(). */
static inline struct iface_counters *iface_counters_of(const struct iface_table *table,
                                                       unsigned worker)
{
	return table->counters + (size_t)worker * IFACE_IDS;
}

static inline void traffic_count(struct traffic *traffic, unsigned bytes)
{
	counter_add(&traffic->packets, 1);
	counter_add(&traffic->bytes, bytes);
}

/* `table` is zeroed. Returns 0 or -ENOMEM. */
int iface_table_init(struct iface_table *table, unsigned workers, struct reclaim *reclaim);

/* Once no worker runs. */
void iface_table_destroy(struct iface_table *table);

/*
 * Publishes a copy of `iface`. Without memory it returns -ENOMEM and removes the old one, so that
 * no packet is judged by settings that no longer hold.
 */
int iface_set(struct iface_table *table, const struct iface *iface);
void iface_remove(struct iface_table *table, unsigned port, unsigned vlan);

/* The sums over all workers since the iface was made. Zero for a VLAN that is not there. */
struct iface_totals iface_totals(const struct iface_table *table, unsigned port, unsigned vlan);
