#include "fwd/packet/reason.h"

#define PUNT(name, class, meaning) \
	{ \
		name, meaning, class \
	}
#define DROP(name, meaning) \
	{ \
		name, meaning, PUNT_CLASSES \
	}

const struct reason_info reasons[REASONS] = {
	[PUNT_NEIGHBOR_DISCOVERY] =
		PUNT("neighbor_discovery", CLASS_NEIGHBOR, "ARP or IPv6 neighbour discovery"),
	[PUNT_ROUTING_PROTOCOL] =
		PUNT("routing_protocol", CLASS_ROUTING,
                     "A neighbour's OSPF, IS-IS, BFD, VRRP, RIP, Babel, PIM or LACP"),
	[PUNT_CONNECTION] =
		PUNT("connection", CLASS_CONNECTION, "Part of a TCP connection that Linux has"),
	[PUNT_LOCAL] = PUNT("local", CLASS_LOCAL, "Addressed to the router"),
	[PUNT_BROADCAST] = PUNT("broadcast", CLASS_LOCAL, "A link, limited or directed broadcast"),
	[PUNT_MULTICAST] = PUNT("multicast", CLASS_LOCAL, "Sent to a multicast MAC or IP address"),
	[PUNT_NOT_IP] = PUNT("not_ip", CLASS_LOCAL, "Neither IP nor ARP, such as LLDP or STP"),
	[PUNT_TTL_EXPIRED] =
		PUNT("ttl_expired", CLASS_ICMP_ERROR, "Transit with a TTL or hop limit under 2"),
	[PUNT_NO_ROUTE] = PUNT("no_route", CLASS_ICMP_ERROR, "No route covers the destination"),
	[PUNT_REJECT_ROUTE] =
		PUNT("reject_route", CLASS_ICMP_ERROR, "Matched an unreachable or prohibit route"),
	[PUNT_SUSPECT_SOURCE] =
		PUNT("suspect_source", CLASS_ICMP_ERROR,
                     "From an unspecified, loopback, IPv6 link-local or own address"),
	[PUNT_SUSPECT_DESTINATION] = PUNT("suspect_destination", CLASS_ICMP_ERROR,
                                          "To an unspecified or loopback address"),
	[PUNT_UNRESOLVED] =
		PUNT("unresolved", CLASS_UNRESOLVED, "The next hop's MAC address is not known"),
	[PUNT_TOO_BIG] =
		PUNT("too_big", CLASS_ICMP_ERROR, "Over the outgoing MTU and not to be fragmented"),
	[PUNT_NEEDS_FRAGMENTING] = PUNT("needs_fragmenting", CLASS_TRANSIT,
                                        "IPv4 over the outgoing MTU, without the DF flag"),
	[PUNT_IP_OPTIONS] = PUNT("ip_options", CLASS_TRANSIT,
                                 "Transit with IPv4 options or an IPv6 hop-by-hop header"),
	[PUNT_DHCP] = PUNT("dhcp", CLASS_TRANSIT,
                           "DHCP for another address, which a daemon may want to hear"),
	[PUNT_VLAN] = PUNT("vlan", CLASS_TRANSIT,
                           "Tagged, and not IP for a VLAN interface that fwd follows"),
	[PUNT_PROMISCUOUS] = PUNT("promiscuous", CLASS_TRANSIT,
                                  "For another MAC address, while the twin is promiscuous"),
	[PUNT_TUNNEL] =
		PUNT("tunnel", CLASS_TRANSIT, "A tunnel's outer packet, addressed to the router"),
	[PUNT_SLOW_ROUTE] = PUNT("slow_route", CLASS_TRANSIT,
                                 "Matched a route of a kind that only Linux follows"),
	[PUNT_SLOW_PORT] =
		PUNT("slow_port", CLASS_TRANSIT,
                     "A setting sends all transit from or to an interface through Linux"),
	[PUNT_FIREWALL] =
		PUNT("slow_rule", CLASS_TRANSIT, "Reached a firewall rule that only Linux can run"),
	[PUNT_CONNTRACK] = PUNT("conntrack", CLASS_TRANSIT,
                                "Tracked, and a fragment, an ICMP error or of another protocol"),
	[PUNT_NEW_FLOW] = PUNT("new_flow", CLASS_NEW_FLOW,
                               "Tracked, and of a connection that is not on the fast path yet"),
	[PUNT_FIRST_REPLY] = PUNT("first_reply", CLASS_FIRST_REPLY,
                                  "A SYN-ACK, or another first reply, of a tracked connection"),
	[PUNT_UNANSWERED] = PUNT("unanswered", CLASS_FIRST_REPLY,
                                 "Of a TCP connection whose other end has been silent so far"),
	[PUNT_FLOW] =
		PUNT("flow", CLASS_FLOW, "Of a known connection that is closing, or has a helper"),
	[PUNT_FLOW_RESET] = PUNT("flow_reset", CLASS_FLOW, "A RST that ends a known connection"),
	[PUNT_FLOW_REROUTED] =
		PUNT("flow_rerouted", CLASS_FLOW,
                     "Translated to the address of another interface than it would leave by"),
	[PUNT_REPLY_UNRESOLVED] =
		PUNT("reply_unresolved", CLASS_UNRESOLVED,
                     "From a service, while the next hop's MAC address is not known"),
	[PUNT_REPLY_SLOW_ROUTE] =
		PUNT("reply_slow_route", CLASS_TRANSIT,
                     "From a service, by a route or rule that only Linux follows"),

	[DROP_RUNT] = DROP("runt", "Too short for its Ethernet or IP header"),
	[DROP_GIANT] = DROP("giant", "Longer than a packet buffer"),
	[DROP_OTHER_MAC] = DROP("other_mac", "Sent to another station's MAC address"),
	[DROP_BAD_VERSION] = DROP("bad_version", "The IP version contradicts the EtherType"),
	[DROP_BAD_HEADER_LENGTH] =
		DROP("bad_header_length", "An IPv4 header length under 20 bytes"),
	[DROP_BAD_LENGTH] =
		DROP("bad_length", "The IP length is under the header or past the frame"),
	[DROP_BAD_CHECKSUM] = DROP("bad_checksum", "A wrong IPv4 header checksum"),
	[DROP_MARTIAN_SOURCE] = DROP("martian_source", "From a multicast or all-ones address"),
	[DROP_RP_FILTER] =
		DROP("rp_filter", "The route back to the source fails the check of rp_filter"),
	[DROP_BLACKHOLE] = DROP("blackhole", "Matched a blackhole route"),
	[DROP_FIREWALL] = DROP("firewall", "Dropped by a firewall rule or a chain's policy"),
	[DROP_BAD_RESET] =
		DROP("bad_reset", "A RST with a sequence number outside its connection's window"),
	[DROP_RULESET_CHANGING] = DROP(
		"ruleset_changing",
		"For a service, while a new ruleset was not yet in force. Linux would have refused it"),
	[DROP_PORT_DOWN] = DROP("port_down", "The port's twin is down, or the port is restarting"),
	[DROP_TX_FULL] = DROP("tx_full", "The outgoing port's transmit ring was full"),
	[DROP_NO_MBUF] =
		DROP("no_mbuf", "No packet buffer was free for a frame from Linux, or a held one"),
	[DROP_TWIN_REFUSED] = DROP("twin_refused", "Linux would not take the punted frame"),
	[DROP_REPLY_UNROUTABLE] =
		DROP("reply_unroutable", "From a service, with no route or over the route's MTU"),
	[DROP_EXCESS_NEIGHBOR] = DROP("excess_neighbor", "Too many punts of class neighbor"),
	[DROP_EXCESS_ROUTING] = DROP("excess_routing", "Too many punts of class routing"),
	[DROP_EXCESS_CONNECTION] = DROP("excess_connection", "Too many punts of class connection"),
	[DROP_EXCESS_LOCAL] = DROP("excess_local", "Too many punts of class local"),
	[DROP_EXCESS_ICMP_ERROR] = DROP("excess_icmp_error", "Too many punts of class icmp_error"),
	[DROP_EXCESS_UNRESOLVED] = DROP("excess_unresolved", "Too many punts of class unresolved"),
	[DROP_EXCESS_TRANSIT] = DROP("excess_transit", "Too many punts of class transit"),
	[DROP_EXCESS_FLOW] = DROP("excess_flow", "Too many punts of class flow"),
	[DROP_EXCESS_NEW_FLOW] = DROP("excess_new_flow", "Too many punts of class new_flow"),
	[DROP_EXCESS_FIRST_REPLY] =
		DROP("excess_first_reply", "Too many punts of class first_reply"),
};

const struct punt_class_info punt_classes[PUNT_CLASSES] = {
	[CLASS_NEIGHBOR] = {"neighbor", 10000, DROP_EXCESS_NEIGHBOR},
	[CLASS_ROUTING] = {"routing", 20000, DROP_EXCESS_ROUTING},
	[CLASS_CONNECTION] = {"connection", PUNT_RATE_MAX, DROP_EXCESS_CONNECTION},
	[CLASS_LOCAL] = {"local", 50000, DROP_EXCESS_LOCAL},
	[CLASS_ICMP_ERROR] = {"icmp_error", 5000, DROP_EXCESS_ICMP_ERROR},
	[CLASS_UNRESOLVED] = {"unresolved", 10000, DROP_EXCESS_UNRESOLVED},
	[CLASS_TRANSIT] = {"transit", PUNT_RATE_MAX, DROP_EXCESS_TRANSIT},
	[CLASS_FLOW] = {"flow", 200000, DROP_EXCESS_FLOW},
	[CLASS_NEW_FLOW] = {"new_flow", 100000, DROP_EXCESS_NEW_FLOW},
	[CLASS_FIRST_REPLY] = {"first_reply", 100000, DROP_EXCESS_FIRST_REPLY},
};
