/*
 * Runs in the kernel. fwd_steer picks out transit and the services' packets for the workers, and
 * fwd_reenter gives Linux those that they punt. fwd_dispatch, which dispatcher.h describes, is the
 * one that is attached to the interface.
 *
 * Steering is never needed for a right answer: what goes to a worker is checked there in full, and
 * what goes to Linux is forwarded there. So whatever is in doubt is passed.
 */
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/in6.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/pkt_cls.h>
#include <stdbool.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "maps.h"

enum {
	TAG_BYTES = 4,
	ICMP_BYTES = 8,
	ECHO_IDENTIFIER = 4,
	ICMP_UNREACHABLE = 3,
	ICMPV6_TOO_BIG = 2,
	FRAGMENT_BITS = 0x3fff,
	EXTENSION_UNIT = 8, /* RFC 8200 4: each header is a multiple of this many bytes */
	EXTENSIONS_MAX = 4, /* RFC 8200 4.1: hop-by-hop, destination, routing, destination */
};

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} slot SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_XSKMAP);
	__uint(max_entries, STEER_QUEUES_MAX);
	__type(key, __u32);
	__type(value, __u32);
} sockets SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct steer_settings);
} settings SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, STEER_LOCALS_MAX);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, struct steer_local);
	__type(value, __u32);
} locals SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, STEER_MACS_MAX);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, __u8[ETH_ALEN]);
	__type(value, struct steer_mac);
} macs SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, (1 << STEER_FLOW_BITS) / STEER_FLOWS_PER_ROW);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, __u32);
	__type(value, struct steer_flows);
} flows SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} passed SEC(".maps");

struct packet {
	struct steer_local destination;
	__u32 source;  /* its last four bytes */
	__u8 protocol; /* or 0 in a fragment */
	const __u8 *payload, *end;
};

static __always_inline void *only_entry(void *map)
{
	return bpf_map_lookup_elem(map, &(__u32){0});
}

/* These two return whether the header is there, and its destination is one that may be routed. */
static __always_inline bool read_ipv4(struct packet *packet, const struct iphdr *header)
{
	if ((const __u8 *)(header + 1) > packet->end)
		return false;
	__builtin_memcpy(packet->destination.address, &header->daddr, sizeof(header->daddr));
	packet->source = header->saddr;
	packet->protocol = header->frag_off & bpf_htons(FRAGMENT_BITS) ? 0 : header->protocol;
	packet->payload = (const __u8 *)header + 4L * header->ihl;
	return packet->destination.address[0] < 224;
}

static __always_inline bool read_ipv6(struct packet *packet, const struct ipv6hdr *header)
{
	if ((const __u8 *)(header + 1) > packet->end)
		return false;
	__builtin_memcpy(packet->destination.address, &header->daddr, sizeof(header->daddr));
	packet->destination.is_ipv6 = true;
	packet->source = header->saddr.in6_u.u6_addr32[3];
	packet->protocol = header->nexthdr;
	packet->payload = (const __u8 *)(header + 1);
	return packet->destination.address[0] != 0xff;
}

/* Stops at a fragment header: Linux gets fragments, as it does IPv4's. */
static __always_inline void skip_extension_headers(struct packet *packet)
{
	for (int count = 0; count < EXTENSIONS_MAX; count++) {
		const __u8 *extension = packet->payload;

		if ((packet->protocol != IPPROTO_HOPOPTS && packet->protocol != IPPROTO_DSTOPTS &&
		     packet->protocol != IPPROTO_ROUTING) ||
		    extension + EXTENSION_UNIT > packet->end)
			return;
		packet->protocol = extension[0];
		packet->payload = extension + EXTENSION_UNIT * (extension[1] + 1L);
	}
}

/* Where the router's own port is: in the packet, or in the segment that was too big for a path. */
static __always_inline const __u8 *find_port(struct packet *packet)
{
	const __u8 *payload = packet->payload;
	bool is_ipv6 = packet->destination.is_ipv6;

	if (packet->protocol == IPPROTO_TCP || packet->protocol == IPPROTO_UDP)
		return payload + sizeof(__be16);
	if (packet->protocol != (is_ipv6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP) ||
	    payload + ICMP_BYTES > packet->end ||
	    payload[0] != (is_ipv6 ? ICMPV6_TOO_BIG : ICMP_UNREACHABLE))
		return NULL;
	packet->protocol = IPPROTO_TCP;
	return payload + ICMP_BYTES + (is_ipv6 ? sizeof(struct ipv6hdr) : sizeof(struct iphdr));
}

static __always_inline bool is_for_service(struct packet *packet)
{
	struct steer_local *listener = &packet->destination;
	const __u8 *port = find_port(packet);

	if (port == NULL || port + sizeof(__be16) > packet->end)
		return false;
	listener->port = *(const __be16 *)port;
	listener->protocol = packet->protocol;
	if (bpf_map_lookup_elem(&locals, listener) != NULL)
		return true;
	__builtin_memset(listener->address, 0, sizeof(listener->address));
	return bpf_map_lookup_elem(&locals, listener) != NULL;
}

static __always_inline bool may_be_translated(const struct packet *packet)
{
	const __u8 *payload = packet->payload;
	const struct steer_flows *row;
	__u32 place;

	if (payload + ICMP_BYTES > packet->end)
		return false;
	if (packet->protocol == IPPROTO_TCP || packet->protocol == IPPROTO_UDP)
		place = steer_flow_place(packet->source, *(const __u32 *)payload);
	else if (packet->protocol == IPPROTO_ICMP || packet->protocol == IPPROTO_ICMPV6)
		place = steer_flow_place(packet->source,
		                         *(const __u16 *)(payload + ECHO_IDENTIFIER));
	else
		return false;
	row = bpf_map_lookup_elem(&flows, &(__u32){place / STEER_FLOWS_PER_ROW});
	return row != NULL && row->counts[place % STEER_FLOWS_PER_ROW] != 0;
}

/* Whether the workers take each family's transit for the frame's MAC. NULL if it is not theirs. */
static __always_inline const __u8 *transit_taken(const __u8 *frame)
{
	const struct steer_settings *port = only_entry(&settings);
	const struct steer_mac *stacked;
	__u8 mac[ETH_ALEN];

	if (port != NULL && *(const __u32 *)frame == *(const __u32 *)port->mac &&
	    *(const __u16 *)(frame + 4) == *(const __u16 *)(port->mac + 4))
		return port->takes_transit;
	__builtin_memcpy(mac, frame, sizeof(mac));
	stacked = bpf_map_lookup_elem(&macs, mac);
	return stacked != NULL ? stacked->takes_transit : NULL;
}

static __always_inline bool is_for_workers(const __u8 *frame, const __u8 *end)
{
	const __be16 *type = (const __be16 *)(frame + 2L * ETH_ALEN);
	struct packet packet = {.end = end};
	const __u8 *taken;
	bool takes_transit;

	if (frame + ETH_HLEN + TAG_BYTES > end || (taken = transit_taken(frame)) == NULL)
		return false;
	if (*type == bpf_htons(ETH_P_8021Q))
		type += TAG_BYTES / sizeof(*type);
	if (!(*type == bpf_htons(ETH_P_IP) && read_ipv4(&packet, (const void *)(type + 1))) &&
	    !(*type == bpf_htons(ETH_P_IPV6) && read_ipv6(&packet, (const void *)(type + 1))))
		return false;
	takes_transit = packet.destination.is_ipv6 ? taken[1] : taken[0];
	if (bpf_map_lookup_elem(&locals, &packet.destination) == NULL)
		return takes_transit;
	if (packet.destination.is_ipv6)
		skip_extension_headers(&packet);
	return (takes_transit && may_be_translated(&packet)) || is_for_service(&packet);
}

/* NOLINTBEGIN(performance-no-int-to-ptr): the kernel turns these fields into pointers. */
SEC("xdp")
int fwd_steer(struct xdp_md *context)
{
	__u64 *count;

	/* A queue without a socket is Linux's. */
	if (is_for_workers((const __u8 *)(long)context->data,
	                   (const __u8 *)(long)context->data_end) &&
	    bpf_redirect_map(&sockets, context->rx_queue_index, XDP_PASS) == XDP_REDIRECT)
		return XDP_REDIRECT;
	count = only_entry(&passed);
	if (count != NULL)
		++*count;
	return XDP_PASS;
}
/* NOLINTEND(performance-no-int-to-ptr) */

SEC("xdp")
int fwd_dispatch(struct xdp_md *context)
{
	bpf_tail_call(context, &slot, 0);
	return XDP_PASS;
}

SEC("tc")
int fwd_reenter(struct __sk_buff *frame __attribute__((unused)))
{
	const struct steer_settings *port = only_entry(&settings);

	return port != NULL ? (int)bpf_redirect(port->ifindex, BPF_F_INGRESS) : TC_ACT_SHOT;
}
