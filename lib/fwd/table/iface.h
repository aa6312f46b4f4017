/*
 * The interfaces that the fast path knows. They stack in this order, and all but the first may be
 * left out:
 *
 *   port ▶ bond ▶ VLAN ▶ macvlan
 *
 * Any of them may be in a VRF, whose own device is an iface too, as the firewall sees it.
 *
 * An iface never changes once workers can reach it. The control thread publishes a changed copy,
 * and a worker may use the old one until its next quiescent state.
 */
#pragma once

#include "fwd/base/bounds.h"
#include "fwd/base/counter.h"
#include "fwd/base/ip.h"
#include "fwd/table/reclaim.h"

/* Each logical port has a row of ids, for itself and its VLANs. Two more rows follow. */
enum {
	MACVLAN_IDS_START = LOGICAL_PORTS * VLAN_IDS,
	VRF_IDS_START = MACVLAN_IDS_START + VLAN_IDS,
	IFACE_IDS = VRF_IDS_START + VLAN_IDS,

	IFACE_NAME_BYTES = 16,
	BOND_BUCKETS = 256,
	NO_MEMBER = UINT8_MAX,
};

/* What of a frame chooses a bond's member. */
enum bond_policy {
	BOND_LAYER2,
	BOND_LAYER2_3,
	BOND_LAYER3_4,
	BOND_VLAN_SOURCE_MAC,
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
 * One thread's count of a VLAN's or macvlan's frames, on the fast path or not. A port's frames are
 * counted a burst at a time, in struct port_counters, and a bond's are its members'.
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
	uint16_t vlan;    /* its own or the one below it, or 0 */
	uint8_t port;     /* the logical port at the bottom */
	uint16_t macvlan; /* of a macvlan: its number, from 1 to MACVLANS_MAX */
	bool up, promiscuous;
	bool has_macvlans;

	/* Of a port whose frames a bond takes, as from an active member: that logical port. Or 0.
	 */
	uint8_t bond;

	/* Of a bond. */
	uint8_t policy;   /* enum bond_policy */
	uint32_t members; /* a bit for each port that it sends by now */

	/* Its VRF, or zeros. The number is from 1 to VRFS_MAX. A VRF's own device has them too. */
	uint16_t vrf;
	bool is_vrf;
	uint32_t vrf_ifindex, vrf_table;

	/* What its packets need. The first four have a bit for each enum ip_family. */
	uint8_t fast_families;  /* its transit need not go to Linux */
	uint8_t plainly_routed; /* nor need a service's replies: the tables tell their way */
	uint8_t unjudged;       /* the firewall may see them changed, or on another interface */
	uint8_t unserved;       /* something that fwd cannot follow may keep them from a service */
	uint8_t rp_filter;      /* enum rp_filter */
	bool has_valid_mark;    /* src_valid_mark: ip rules see the mark when a source is checked */
	uint16_t mtu;

	/* How the firewall knows it. The name is padded with zeros. */
	uint32_t ifindex, group;
	char name[IFACE_NAME_BYTES];
};

/* The macvlans, sorted by what they are on and then by MAC. It is replaced whole. */
struct macvlan_list {
	size_t count;
	struct macvlan_entry {
		uint64_t mac; /* by mac_bits() */
		uint32_t lower, id;
	} entries[];
};

struct iface_table {
	const struct iface *_Atomic ifaces[IFACE_IDS]; /* NULL where there is none */
	struct macvlan_list *_Atomic macvlans;         /* or NULL */

	/* The port that carries each bucket of a bond's flows, or NO_MEMBER. */
	_Atomic uint8_t buckets[BONDS_MAX][BOND_BUCKETS];

	/*
	 * IFACE_IDS counters for each worker, and as many that are never read, for packets that are
	 * only tried out. They take memory only where there has been an iface.
	 */
	struct iface_counters *counters;
	unsigned workers;
	bool is_in_batch, has_unlisted_macvlans;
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

static inline uint64_t mac_bits(const void *mac)
{
	return *(const loose_uint64_t *)mac & UINT64_C(0xffffffffffff);
}

/* The id of a logical port, or of a VLAN on it. */
static inline uint32_t iface_id(unsigned port, unsigned vlan)
{
	return port * VLAN_IDS + vlan;
}

static inline uint32_t iface_id_of(const struct iface *iface)
{
	if (iface->is_vrf)
		return VRF_IDS_START + iface->vrf;
	return iface->macvlan != 0 ? (uint32_t)MACVLAN_IDS_START + iface->macvlan
	                           : iface_id(iface->port, iface->vlan);
}

/* NULL if there is none. */
static inline const struct iface *iface_at(const struct iface_table *table, uint32_t id)
{
	return atomic_load_explicit(&table->ifaces[id], memory_order_acquire);
}

/* A logical port's own iface, or NULL if that has gone. */
static inline const struct iface *iface_of_port(const struct iface_table *table, unsigned port)
{
	return iface_at(table, iface_id(port, 0));
}

/* NULL if the port has no such VLAN. A tag with id 0 carries only a priority, and names none. */
static inline const struct iface *iface_of_vlan(const struct iface_table *table, unsigned port,
                                                unsigned vlan)
{
	return vlan != 0 ? iface_at(table, iface_id(port, vlan)) : NULL;
}

/* The device of the VRF that `iface` is in. NULL if it is in none, or that has just gone. */
static inline const struct iface *iface_vrf(const struct iface_table *table,
                                            const struct iface *iface)
{
	const struct iface *vrf = iface_at(table, VRF_IDS_START + iface->vrf);

	return vrf != NULL && vrf->ifindex == iface->vrf_ifindex ? vrf : NULL;
}

/* The bond that takes a twin's frames, or else the twin. NULL if that bond has just gone. */
static inline const struct iface *iface_above_twin(const struct iface_table *table,
                                                   const struct iface *twin)
{
	return twin->bond != 0 ? iface_of_port(table, twin->bond) : twin;
}

/* The macvlan on `lower` that is up and has this MAC, or NULL. Eight bytes are read at `mac`. */
const struct iface *iface_of_macvlan(const struct iface_table *table, const struct iface *lower,
                                     const uint8_t *mac);

/* Which of `lower` and its macvlans is up and takes frames for this MAC, or NULL. */
static inline const struct iface *iface_of_mac(const struct iface_table *table,
                                               const struct iface *lower, const uint8_t *mac)
{
	if (!lower->up)
		return NULL;
	if (mac_bits(mac) == mac_bits(lower->mac))
		return lower;
	return lower->has_macvlans ? iface_of_macvlan(table, lower, mac) : NULL;
}

/*
 * The iface to which a frame that came in by a logical port is addressed, by its tag and unicast
 * MAC; or NULL. Sixteen bytes are read.
 */
const struct iface *iface_of_frame(const struct iface_table *table, const struct iface *port,
                                   const uint8_t *frame);

/* A worker's counters, by id. */
static inline struct iface_counters *iface_counters_of(const struct iface_table *table,
                                                       unsigned worker)
{
	return table->counters + (size_t)worker * IFACE_IDS;
}

static inline void traffic_add(struct traffic *traffic, unsigned packets, unsigned bytes)
{
	counter_add(&traffic->packets, packets);
	counter_add(&traffic->bytes, bytes);
}

static inline void traffic_count(struct traffic *traffic, unsigned bytes)
{
	traffic_add(traffic, 1, bytes);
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
void iface_remove(struct iface_table *table, uint32_t id);

/*
 * Between these, iface_set() does not make the list of macvlans anew for each of them. Until an end
 * returns 0 and not -ENOMEM, frames do not find the new ones.
 */
void iface_begin_batch(struct iface_table *table);
int iface_end_batch(struct iface_table *table);

/* The sums over all workers since the iface was made. Zero for one that is not there. */
struct iface_totals iface_totals(const struct iface_table *table, uint32_t id);
