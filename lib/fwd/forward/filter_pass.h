/* What the stages of filter_slice.h share: one slice on its way through netfilter's hooks. */
#pragma once

#include "fwd/forward/filter.h"
#include "fwd/forward/flow_columns.h"
#include "fwd/forward/forward_scalar.h"
#include "fwd/policy/inspection.h"

struct filter_pass {
	const struct forwarder *forwarder;
	const struct iface *port;
	struct slice slice;

	/* What was found on arrival. */
	uint64_t plain;     /* sound transit as far as the parse and ingress stages can tell */
	uint64_t entered;   /* as in struct columns */
	uint64_t fragments; /* first and later ones */
	uint64_t for_linux; /* Linux does something with them even if the firewall drops them */
	bool has_padding, needs_rules, has_rp_filter;        /* any of the plain ones */
	bool may_have_fragments, may_have_suspect_transport; /* any at all; the latter by the NIC */
	column_t destinations;                               /* theirs, as in struct columns */

	/* What routing has found. Each of the others has its verdict, unless the firewall drops it.
	 */
	uint64_t outgoing;  /* they have an adjacency, so Linux would run its forward hook */
	uint64_t transit;   /* and fwd can send them by it */
	uint64_t direct;    /* and that takes no more than new addresses */
	uint64_t local;     /* Linux would run its input hook */
	uint64_t discarded; /* by a blackhole, say */
	const struct adjacency *routes[COLUMN_LENGTH]; /* as in struct packet, unless direct */
	const struct adjacency *sole_way; /* if the direct ones share it, and have their verdicts */
	column_t ways_out;                /* each one's adjacency_iface_id() */
	uint64_t bonded; /* the firewall has judged them for their lane of `members` */
	uint8_t members[COLUMN_LENGTH];

	uint64_t offered, claimed; /* to the services, and by them */
	uint64_t strays;           /* those of the claimed that are of no connection */

	bool expects_flows; /* the last slice was tracked, so the search for them starts early */
	struct flow_columns flows;
	struct iface_groups ins, outs;
	struct iface_groups routed_ins; /* `ins`, with each VRF in place of its members */
	struct iface_groups devices;    /* those whose netdev hook is being run */
	struct inspection inspection;
};

static inline uint64_t bit_of(size_t i)
{
	return UINT64_C(1) << i;
}

/* The interface by which a packet came in. */
const struct iface *filter_pass_in(const struct filter_pass *pass, size_t i);

static inline void iface_groups_add(struct iface_groups *groups, const struct iface *iface,
                                    uint64_t packets)
{
	size_t group = 0;

	while (group < groups->count && groups->ifaces[group] != iface)
		group++;
	if (group == groups->count) {
		groups->ifaces[groups->count++] = iface;
		groups->packets[group] = 0;
	}
	groups->packets[group] |= packets;
}

/* Checks an exception. It joins the live packets if it is sound IP, or else gets its verdict. */
void filter_pass_admit(struct filter_pass *pass, size_t i);

/* Fills in the lanes of a packet with IPv4 options, IPv6 extension headers, or a fragment's. */
void filter_pass_parse(struct filter_pass *pass, size_t i);

/* Whether a packet is for the router, as far as the firewall has changed it yet. */
bool filter_pass_is_local(const struct filter_pass *pass, size_t i);

/* Routes a packet for which the column of nexthops does not settle it. */
void filter_pass_route(struct filter_pass *pass, size_t i);

/* Asks the services about a packet for the router, unless that has been done. */
enum service_claim filter_pass_offer(struct filter_pass *pass, size_t i);

/* Writes what rules have stored of the IP header's first word. */
void filter_pass_edit(const struct filter_pass *pass, size_t i);

/* Rewrites a transit packet that is not `direct`, or that a rule has changed. */
void filter_pass_send(struct filter_pass *pass, size_t i);
