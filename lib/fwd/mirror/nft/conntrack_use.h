/*
 * What turns conntrack on, and with it the reassembly of fragments, though the compiler never sees
 * it: a rule in a bridge table, and an object or set that needs conntrack before any rule uses it.
 */
#pragma once

#include "fwd/mirror/nft/attribute.h"

/* The NFPROTO_* family for which the message's subject may do so, or NFPROTO_UNSPEC. */
uint8_t conntrack_use_family(const struct nlmsghdr *message);

/* Whether objects of an NFT_OBJECT_* type may, and whether the elements of a set may. */
bool conntrack_use_by_object(uint32_t type);
bool conntrack_use_by_set(const struct nft_attributes *attributes);
