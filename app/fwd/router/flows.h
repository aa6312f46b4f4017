/* The connections that fwd has from conntrack, as programs are shown them. */
#pragma once

#include <jansson.h>

#include "fwd/mirror/flows.h"
#include "fwd/policy/firewall.h"
#include "router/router.h"

/* "tcp", "udp" or "icmp", which also stands for ICMPv6. */
const char *flow_protocol_name(const struct flow_tuple *tuple);

/* Without a NAT chain, Linux applies no entry's translation: `needs` tells that. */
bool flow_report_is_translated(const struct flow_report *flow,
                               const struct conntrack_needs needs[IP_FAMILIES]);

/* The tuple with which the packets of one direction leave, or null if they are not translated. */
json_t *flow_translation_json(const struct flow_report *flow, enum flow_direction direction,
                              const struct conntrack_needs needs[IP_FAMILIES]);

json_t *flow_json(const struct flow_report *flow, const struct conntrack_needs needs[IP_FAMILIES]);

/* The `flows` of `fwdctl stats`. */
json_t *flows_snapshot(const struct router *router);
