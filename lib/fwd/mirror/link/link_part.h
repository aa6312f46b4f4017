/*
 * The mirror's part for the followed interfaces, which interface_table.h lists, and for the
 * router's addresses. ../mirror.h describes the entry points that all parts have.
 *
 * A notification serves only as a hint to ask for the present state, so a late one can never undo
 * a newer one. One that concerns no followed interface leads to no request.
 */
#pragma once

#include "fwd/linux/subscription.h"
#include "fwd/mirror/cause/namespace.h"
#include "fwd/mirror/cause/stacked.h"
#include "fwd/mirror/link/link_changes.h"
#include "fwd/mirror/link/poller.h"

struct link_settings {
	int ifindexes[PORTS_MAX]; /* the twins' */
	bool is_xdp[PORTS_MAX];   /* so the XDP program on the twin is fwd's own */
	unsigned port_count;
	unsigned bypass; /* a bit for each enum bypass_kind that transit is to escape */
	struct bpf_watcher *bpf_watcher; /* NULL if fwd keeps CAP_SYS_ADMIN */
};

struct link_client {
	/*
	 * Called before the tables follow, so that a port is ready for what they then send it.
	 * Returns false if it has undone part of the change in Linux; the twin is then read again.
	 */
	bool (*twin_changed)(void *context, unsigned port, const struct interface_view *view);
	/* Whether `link` is still the port's twin, and not another that has come by its ifindex. */
	bool (*is_twin)(void *context, unsigned port, const struct link *link);
	void (*addresses_may_differ)(void *context); /* called at least once a tick */
	void *context;
	void (*interfaces_changed)(void *context,
	                           const struct interface_table *table); /* or NULL */
};

struct link_part {
	struct interface_table interfaces;
	struct link_changes changes;        /* for the owner to clear */
	struct cause bypassed[IP_FAMILIES]; /* as last logged */

	const struct netns *netns;
	struct fib *fib;
	const struct namespace_causes *causes;
	struct link_settings settings;
	struct link_client client;
	bool is_out_of_memory[IP_FAMILIES]; /* for routes */

	/* What has to be read, or derived, again. */
	struct {
		bool links;  /* the twins, their bonds, and the views that are marked */
		bool stacks; /* with them, all VLANs and macvlans */
		bool vrfs;   /* with them, all VRFs' devices */
		bool tc, stacking, views, addresses;
	} outdated;
	bool may_have[LINK_KINDS];
	bool is_incomplete;     /* the last reading failed, or lacked a twin or a number */
	unsigned crowded_kinds; /* a bit for each interface_kind that lacked a number */
	bool has_vrf_changers;  /* some view `is_changing_vrf` */
	ARRAY(int) new_vrfs;    /* announced, and not read yet */
	size_t vrf_changes;     /* announced since the last reading, and in no hurry */
	uint16_t last_numbers[INTERFACE_KINDS];
	struct bridged_macs bridged;
	size_t address_count, address_changes; /* as last read, and announced since */
	uint64_t awaited_round;                /* of the poller */

	struct link_poller poller;
	struct stacked_scan stacked_scan;
	struct netlink requests;
	struct subscription notifications;
};

int link_part_open(struct link_part *part, const struct netns *netns, struct fib *fib,
                   const struct namespace_causes *causes, const struct link_settings *settings,
                   struct link_client client, int epoll_fd);
void link_part_close(struct link_part *part);
void link_part_resync(struct link_part *part);
bool link_part_step(struct link_part *part);
void link_part_poll(struct link_part *part);
void link_part_tick(struct link_part *part);
bool link_part_is_settled(const struct link_part *part);

/* Returns the number that `poller.finished` reaches when a round has run that begins from now. */
uint64_t link_part_request_round(struct link_part *part);

/* What the other parts report. The second returns whether that is a change. */
void link_part_follow_causes(struct link_part *part);
bool link_part_follow_memory(struct link_part *part, enum ip_family family, bool has_run_out);

/*
 * An interface that changes its VRF is left to Linux in both directions until this call, which says
 * that the tables have all that Linux did to its routes. Returns whether any was waiting.
 */
bool link_part_follow_routes(struct link_part *part);

/* reading.c. Gives a new table, or after a failure the present one. */
struct interface_table link_part_read(struct link_part *part);

/*
 * placing.c. Gives the views of `found`, which have only their links, a kind and an iface's id, and
 * drops those that are not to be followed. Returns false if a twin or a number was lacking.
 */
bool link_part_place(struct link_part *part, struct interface_table *found);

/* refresh.c: reads what is outdated of the interfaces, and publishes what has changed. */
void link_part_refresh(struct link_part *part);

/* The entry of `table` for the same interface, or NULL. Its ifindex alone may by now be another's.
 */
const struct interface_view *view_counterpart(const struct interface_table *table,
                                              const struct interface_view *view);

/* view.c. A view's causes and iface are derived from the rest of one that was `found`. */
struct interface_view view_derive(const struct link_part *part, const struct interface_table *table,
                                  const struct interface_view *found);
void view_log_changes(const struct interface_table *table, const struct interface_view *old,
                      const struct interface_view *view);
void view_log_bypassed(struct link_part *part);
