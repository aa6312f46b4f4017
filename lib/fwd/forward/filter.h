/* The way through the pipeline for the packets of a family that has a firewall. */
#pragma once

#include "fwd/forward/columns.h"
#include "fwd/policy/firewall.h"

/*
 * Gives every packet its verdict. Or returns false, having changed nothing, if more than
 * `tolerance` of them are of another shape. It writes no verdict past the slice's.
 */
typedef bool filter_function(const struct forwarder *forwarder, const struct iface *port,
                             struct slice slice, struct shape shape,
                             const struct firewall *firewall, size_t tolerance);

filter_function filter_slice_baseline, filter_slice_avx2;
filter_function filter_full_slice_baseline, filter_full_slice_avx2; /* of COLUMN_LENGTH packets */

/* Whose firewall a frame is for. One that is not IP counts as IPv4, and is never judged. */
static inline enum ip_family family_of_frame(const struct rte_mbuf *mbuf)
{
	const uint8_t *frame = rte_pktmbuf_mtod(mbuf, const uint8_t *);

	return read_be16(frame + FRAME_TYPE + (frame_is_tagged(frame) ? TAG_BYTES : 0)) ==
	                       RTE_ETHER_TYPE_IPV6
	               ? IPV6
	               : IPV4;
}
