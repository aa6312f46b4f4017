/*
 * What becomes of the TCP and UDP ports of the router's own addresses. It only chooses a packet's
 * punt class, so it may lag, and is changed in place.
 */
#pragma once

#include "fwd/table/flow.h"

enum port_use {
	PORT_LISTENS,  /* a TCP socket of Linux's */
	PORT_IS_BOUND, /* a UDP socket */
	PORT_TUNNELS,  /* and that is a tunnel's */
	PORT_USES
};

enum {
	PORT_SSH = 22,
	PORT_BGP = 179,
	PORT_WORDS = (UINT16_MAX + 1) / 64,
	FORWARDED_EPOCH_TICKS = 30 * FLOW_TICKS_PER_SECOND,
};

struct local_ports {
	/* The control thread's: a bit for each port. */
	_Atomic uint64_t uses[PORT_USES][PORT_WORDS];
	bool lacks_udp; /* the kernel cannot list those sockets */

	/* The conntrack thread's: the stamp of the last connection that DNAT took from each port.
	 */
	_Atomic uint32_t forwarded[UINT16_MAX + 1];
};

static inline bool local_port_has_use(const struct local_ports *ports, uint16_t port,
                                      enum port_use use)
{
	return atomic_load_explicit(&ports->uses[use][port / 64], memory_order_relaxed) >>
	               port % 64 &
	       1;
}

/* A hash of the destination and the protocol, plus the time in epochs. */
static inline uint32_t forwarded_stamp(const struct flow_tuple *tuple, uint32_t now)
{
	uint32_t hash = tuple->protocol;

	for (size_t at = 0; at < IP_ADDRESS_BYTES; at++)
		hash = (hash + tuple->destination.bytes[at]) * UINT32_C(0x01000193);
	return hash + now / FORWARDED_EPOCH_TICKS;
}

/* `tuple` is the original one of a connection that was translated to another host. */
static inline void local_port_note_forwarded(struct local_ports *ports,
                                             const struct flow_tuple *tuple, uint32_t now)
{
	atomic_store_explicit(&ports->forwarded[tuple->destination_port],
	                      forwarded_stamp(tuple, now), memory_order_relaxed);
}

/*
 * Whether a socket of Linux's is likely to get the packet. A port that was forwarded in this epoch
 * or the last may have a socket too, such as Docker's proxy. ssh and BGP count as listening even
 * before the next poll has found them.
 */
static inline bool local_port_is_served(const struct local_ports *ports,
                                        const struct flow_tuple *tuple, uint32_t now)
{
	const uint16_t port = tuple->destination_port;
	const bool has_socket = tuple->protocol == IPPROTO_TCP
	                                ? port == PORT_SSH || port == PORT_BGP ||
	                                          local_port_has_use(ports, port, PORT_LISTENS)
	                                : local_port_has_use(ports, port, PORT_IS_BOUND);

	return has_socket &&
	       forwarded_stamp(tuple, now) -
	                       atomic_load_explicit(&ports->forwarded[port], memory_order_relaxed) >
	               1;
}
