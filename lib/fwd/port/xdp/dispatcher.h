/*
 * The XDP program that fwd leaves on an interface. It runs the program in its one slot, and passes
 * every frame to Linux while that is empty.
 *
 * Intel's drivers reset the NIC when an interface gets its first XDP program or loses its last, and
 * some when one is replaced. So the dispatcher is attached once, and each fwd only fills the slot.
 * Linux empties the slot when its last descriptor is closed, however fwd ends.
 *
 * Every release must be able to use every other's dispatcher. That is any program named
 * fwd_dispatch that has one map. The map is a program array, and its first entry is the slot.
 */
#pragma once

#include "fwd/linux/link.h"

/*
 * Returns 0 if the link's XDP program is a dispatcher, -ENOENT if it is not or there is none, or
 * another -errno. Looking at a program takes CAP_SYS_ADMIN.
 */
int dispatcher_find(const struct link *link);

/* Returns a descriptor of the array of the dispatcher with this id, or -errno. */
int dispatcher_open_slot(uint32_t program_id);

/* Attaches the program `fd`, unless the interface has one. Returns 0 or -errno, as does the next.
 */
int dispatcher_attach(const struct netns *netns, int ifindex, int fd);

/* Detaches the program with this id, and never another that has taken its place. */
int dispatcher_detach(const struct netns *netns, int ifindex, uint32_t program_id);
