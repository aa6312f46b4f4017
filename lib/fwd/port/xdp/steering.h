/*
 * The programs of steer.bpf.c on one interface. They are attached only through descriptors, so
 * however fwd ends, Linux has all the traffic again at once. For the control thread.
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
 * Attaches the programs, which pass everything until steering_follow(). Frames written to the TAP
 * `inlet` then enter Linux as if by `ifindex`. Returns NULL with an error, having changed nothing.
 */
struct steering *steering_attach(const struct netns *netns, int ifindex, int inlet,
                                 struct error *error);

/* Gives Linux all the traffic for good. The next two take NULL. */
void steering_detach(struct steering *steering);
void steering_destroy(struct steering *steering);

/* The id by which Linux shows the XDP program on its interface. */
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
