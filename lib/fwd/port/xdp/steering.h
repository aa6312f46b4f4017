/*
 * The programs of steer.bpf.c on one interface. Only the dispatcher outlives fwd, so however fwd
 * ends, Linux has all the traffic again at once. For the control thread.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "fwd/linux/netns.h"
#include "fwd/port/xdp/maps.h"
#include "fwd/table/flow.h"
#include "fwd/table/iface.h"

struct steering;

/*
 * Loads the programs, and leaves the interface as it is. `dispatcher_id` names the dispatcher that
 * it has, or is 0. Frames written to the TAP `inlet` will enter Linux as if by `ifindex`. Returns
 * NULL with an error.
 */
struct steering *steering_create(const struct netns *netns, int ifindex, uint32_t dispatcher_id,
                                 int inlet, struct error *error);

/*
 * Has the interface run them, and they pass everything until steering_follow(). An interface
 * without a dispatcher gets one, which may reset its NIC.
 */
int steering_attach(struct steering *steering, struct error *error);

/* Gives Linux all the traffic for good. This and the next take NULL. */
void steering_detach(struct steering *steering);

/* With `undo`, it also removes a dispatcher that steering_attach() has put there. */
void steering_destroy(struct steering *steering, bool undo);

/* The id by which Linux shows the XDP program on its interface, or 0 while that is to have none. */
uint32_t steering_program_id(const struct steering *steering);

int steering_set_socket(struct steering *steering, unsigned queue, int fd);

/* Takes the transit that `iface` has on the fast path, and what is for the listeners. */
void steering_follow(struct steering *steering, const struct iface *iface);

/* Replaces the port's other MACs, which it sorts. Linux keeps what does not fit. */
void steering_set_macs(struct steering *steering, struct steer_mac *macs, size_t count);

/* Replaces the set. What does not fit reaches Linux by way of the workers. Returns 0 or -errno. */
int steering_set_locals(struct steering *steering, const struct steer_local *locals, size_t count);

/*
 * Has the workers get a flow's packets even if they are addressed to the router: `change` is 1 as
 * it comes, and -1 as it goes. This one is for the conntrack thread.
 */
void steering_count_flow(struct steering *steering, const struct flow_tuple *tuple, int change);

/* How many frames have gone straight to Linux. */
uint64_t steering_passed(const struct steering *steering);
