/* Which packets a capture wants. */
#pragma once

#include <pcap/pcap.h>

#include "capture/rule_watch.h"
#include "fwd/base/bounds.h"
#include "fwd/base/error.h"
#include "fwd/forward/forward.h"
#include "fwd/worker/observer.h"
#include "protocol/capture.h"

struct capture_selection {
	bool ports[PORTS_MAX];
	bool arriving, leaving;
	bool reasons[REASONS];
	struct rule_watch rule; /* may narrow DROP_FIREWALL to one rule */
	uint32_t snaplen;
	unsigned filter_length; /* 0: no filter */
	struct bpf_insn filter[CAPTURE_FILTER_MAX];
};

/* Takes the bytes of a program in hex, and refuses one that a worker could not safely run. */
int selection_set_filter(struct capture_selection *selection, const char *hex, struct error *error);

static inline bool selection_covers(const struct capture_selection *selection,
                                    struct capture_point point)
{
	if (!selection->ports[point.port])
		return false;
	if (point.reason != REASON_NONE)
		return selection->reasons[point.reason];
	return point.leaving ? selection->leaving : selection->arriving;
}

static inline bool selection_matches(const struct capture_selection *selection,
                                     struct capture_point point, const struct rte_mbuf *packet)
{
	if (point.reason == DROP_FIREWALL && selection->rule.is_for_one_rule &&
	    dropping_slot(packet) != selection->rule.slot)
		return false;
	return selection->filter_length == 0 ||
	       bpf_filter(selection->filter, rte_pktmbuf_mtod(packet, const uint8_t *),
	                  packet->pkt_len, packet->data_len) != 0;
}
