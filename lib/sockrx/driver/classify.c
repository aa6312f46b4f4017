/* Tells a firewall what a packet is to the stack, before the stack is given it. */
#include "sockrx/stack/flows.h"
#include "sockrx/tcp/tcp.h"

static bool has_valid_cookie(const struct sockrx *stack, const struct segment *ack, int64_t now)
{
	struct tcp_negotiated negotiated = {.local_isn = ack->ack - 1,
	                                    .peer_isn = ack->sequence - 1};

	return listener_expects_cookies(stack, &ack->flow.local, now) &&
	       tcp_check_cookie(stack, now, &ack->flow, &negotiated);
}

static bool is_connected(const struct sockrx *stack, const struct sockrx_worker *caller,
                         const struct tcp_flow *flow)
{
	return (caller && caller->recent && flow_equal(&caller->recent->flow, flow)) ||
	       flows_have(stack, flow);
}

enum sockrx_class sockrx_classify(const struct sockrx *stack, const struct sockrx_worker *caller,
                                  const struct rte_mbuf *packet, uint64_t now_ns)
{
	struct segment segment;
	enum parse_result result = segment_parse((struct rte_mbuf *)packet, &segment);

	if (result == PARSE_FOREIGN || !listener_exists(stack, &segment.flow.local))
		return SOCKRX_CLASS_FOREIGN;
	if (result != PARSE_OK)
		return SOCKRX_CLASS_STRAY;
	if (segment.too_big_mtu)
		return is_connected(stack, caller, &segment.flow) ? SOCKRX_CLASS_RELATED
		                                                  : SOCKRX_CLASS_STRAY;
	uint8_t flags = segment.flags & (RTE_TCP_SYN_FLAG | RTE_TCP_RST_FLAG | RTE_TCP_ACK_FLAG);

	/* A SYN is new even in TIME-WAIT, where it would open the next connection. */
	if (flags == RTE_TCP_SYN_FLAG)
		return segment.flags & RTE_TCP_FIN_FLAG ? SOCKRX_CLASS_STRAY : SOCKRX_CLASS_NEW;
	if (is_connected(stack, caller, &segment.flow) ||
	    (flags == RTE_TCP_ACK_FLAG && has_valid_cookie(stack, &segment, now_ns)))
		return SOCKRX_CLASS_ESTABLISHED;
	return SOCKRX_CLASS_STRAY;
}
