/* What the flow stage does for one packet at a time. */
#pragma once

#include "fwd/forward/filter_pass.h"
#include "fwd/forward/flow_packet.h"

static inline void flow_note_segment(struct flow *flow, uint32_t ack, uint32_t end)
{
	atomic_store_explicit(&flow->ack, ack, memory_order_relaxed);
	atomic_store_explicit(&flow->end, end, memory_order_relaxed);
}

/* A TCP flow that has been used has its numbers, so those come first. */
static inline void flow_use(struct flow *flow, uint32_t length, uint32_t now)
{
	narrow_counter_add(&flow->packets, 1);
	counter_add(&flow->bytes, length);
	atomic_store_explicit(&flow->used_at, now, memory_order_release);
}

/*
 * Does conntrack's work for a tracked packet: finds its flow and gives it the state, or punts it
 * if Linux must see it, or leaves it unknown. The column FIELD_CT is filled.
 */
void flow_pass_track(struct filter_pass *pass, size_t i);

/* For a routed packet whose flow is not known to be right for its way out. It may choose another.
 */
void flow_pass_check_uplink(struct filter_pass *pass, size_t i);

/* Punts a packet that would leave by another way than its flow's, for Linux to judge that way. */
void flow_pass_try_uplink(struct filter_pass *pass, size_t i);

/* For a live packet that has a flow. */
void flow_pass_punt(struct filter_pass *pass, size_t i, enum reason reason);

/* Once every packet has its verdict: gives those that are conntrack's to give. */
void flow_pass_settle(struct filter_pass *pass);
