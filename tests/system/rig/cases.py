"""The kinds of packet that every variant of the packet path must treat as Linux does.

A case is a function of the address family that gives a Probe for a router prepared with SETUP.
"""

from functools import partial

from scapy.layers.inet import IP, TCP, UDP, IPOption_NOP, IPOption_Router_Alert, IPOption_RR
from scapy.layers.inet import fragment
from scapy.layers.inet6 import (HBHOptUnknown, IPv6ExtHdrDestOpt, IPv6ExtHdrFragment,
                                IPv6ExtHdrHopByHop, RouterAlert)
from scapy.layers.l2 import LLC, STP, Dot1Q, Dot3, Ether

from rig.frames import (Advertisement, Frame, arriving, echo_request, header, leaving,
                        solicitation, udp, unfragmentable)
from rig.plan import FAMILIES, GATEWAY, HOST, ROUTER, V4, V6, mac, neighbor
from rig.probes import Probe, answered, forwarded, lost

BLACKHOLE, UNREACHABLE, PROHIBIT, NARROW = 10, 11, 12, 13
NARROW_MTU = 1300

# The default route gives a packet that must not be forwarded every chance to be.
SETUP = [neighbor("fe80::2", 0, mac(0, GATEWAY))] + [line for family in FAMILIES for line in (
    f"route add {family.default} via {family.gateway(2)}",
    f"route add blackhole {family.network(BLACKHOLE)}",
    f"route add unreachable {family.network(UNREACHABLE)}",
    f"route add prohibit {family.network(PROHIBIT)}",
    f"route add {family.network(NARROW)} via {family.gateway(1)} mtu lock {NARROW_MTU}",
)]

CASES = {}


def case(*families, **variations):
    """Each keyword makes a case of its own, whose value is the function's second argument."""
    def register(function):
        for family in families or FAMILIES:
            name = f"{family}_{function.__name__}"
            if not variations:
                CASES[name] = partial(function, family)
            for label, value in variations.items():
                CASES[f"{name}_{label}"] = partial(function, family, value)
        return function
    return register


def transit(family, **fields):
    return udp(family, family.far(1), **fields)


def resized(frame, size, filler=b"\0"):
    return Frame(frame.port, frame.data[:size].ljust(size, filler))


# Ordinary transit


@case(smallest=48, odd=101, full=1500)
def via_gateway(family, size):
    return forwarded(transit(family, size=size), 1)


@case()
def to_connected_host(family):
    return forwarded(udp(family, family.near(1, HOST)), 1, mac(1, HOST))


@case()
def by_default_route(family):
    return forwarded(udp(family, family.far(200)), 2)


@case()
def back_out_of_the_same_port(family):
    return forwarded(udp(family, family.new_source()), 0)


@case()
def from_another_port(family):
    return forwarded(udp(family, family.new_source(), src=family.far(1)), 0, into=1)


@case(two=2, most=255)
def with_ttl(family, ttl):
    return forwarded(transit(family, ttl=ttl), 1)


@case()
def with_every_header_bit_kept(family):
    bits = {"tos": 0xbb, "id": 0xffff, "flags": 6} if family is V4 else {"tc": 0xbb, "fl": 0xfedcb}
    return forwarded(transit(family, **bits), 1)


@case(none=0, wrong=0xdead)
def with_udp_checksum(family, value):
    return forwarded(header(family, family.far(1)) / UDP(dport=5000, chksum=value) / b"data", 1)


@case(ospf=89, unknown=253)
def of_protocol(family, number):
    fields = {"proto" if family is V4 else "nh": number}
    return forwarded(header(family, family.far(1), **fields) / bytes(30), 1)


@case(V4, feff=(0xfeff, 0x0000), ff00=(0xff00, 0x0001), fefe=(0xfefe, 0xfffe), zero=(0, 0x0100))
def with_header_checksum(family, values):
    """RFC 1624: where an incremental update carries."""
    before, after = values
    packet = transit(family, id=0)
    packet.id = (IP(bytes(packet)).chksum - before) % 0xffff
    probe = forwarded(packet, 1)
    assert probe.frame.data[24:26] == before.to_bytes(2)
    assert probe.outcome[0].data[24:26] == after.to_bytes(2)
    return probe


@case(to_minimum=60, with_trailer=200)
def padded(family, size):
    probe = forwarded(header(family, family.far(1)) / b"ab", 1) if family is V6 else \
        forwarded(header(family, family.far(1)) / TCP(flags="A"), 1)
    return probe._replace(frame=resized(probe.frame, size, b"\xee"))


@case(first=0, middle=1, last=2)
def as_fragment(family, index):
    if family is V4:
        return forwarded(fragment(transit(family, size=3000), 1000)[index], 1)
    piece = IPv6ExtHdrFragment(nh=17, id=77, offset=100 * index, m=index < 2)
    return forwarded(header(family, family.far(1)) / piece / bytes(800), 1)


@case(V6)
def with_destination_options(family):
    return forwarded(header(family, family.far(1)) / IPv6ExtHdrDestOpt() / UDP(dport=5000), 1)


@case()
def with_nothing_but_a_header(family):
    probe = forwarded(header(family, family.far(1)), 1)
    return probe._replace(frame=resized(probe.frame, 60))


@case()
def at_the_route_mtu(family):
    return forwarded(udp(family, family.far(NARROW), size=NARROW_MTU), 1)


# Transit that is Linux's work


@case(V4, padding=[IPOption_NOP()] * 4, alert=[IPOption_Router_Alert()])
def with_option(family, options):
    return forwarded(transit(family, options=options), 1, reason="ip_options")


@case(V4)
def with_record_route(family):
    sent = transit(family, options=[IPOption_RR(pointer=4, routers=["0.0.0.0"])])
    recorded = sent.copy()
    recorded.options = [IPOption_RR(pointer=8, routers=[family.near(1, ROUTER)])]
    return Probe(arriving(sent), [leaving(recorded, 1)], "ip_options")


def hop_by_hop(option):
    return header(V6, V6.far(1)) / IPv6ExtHdrHopByHop(options=[option]) / UDP(dport=5000)


@case(V6, alert=RouterAlert(value=1), skippable=HBHOptUnknown(otype=0x1e, optdata=b"ab"))
def with_hop_by_hop(_, option):
    return forwarded(hop_by_hop(option), 1, reason="ip_options")


@case(V6)
def with_hop_by_hop_that_must_be_understood(_):
    return answered(hop_by_hop(HBHOptUnknown(otype=0x9e, optdata=b"ab")), "parameter problem",
                    "ip_options")


@case(zero=0, one=1)
def expiring_with_ttl(family, ttl):
    return answered(transit(family, ttl=ttl), "time exceeded", "ttl_expired")


@case()
def over_the_route_mtu(family):
    packet = unfragmentable(family, family.far(NARROW), NARROW_MTU + 1)
    return answered(packet, "too big", "too_big", mtu=NARROW_MTU)


@case(V4)
def needing_fragments(family):
    packet = udp(family, family.far(NARROW), size=NARROW_MTU + 1)
    pieces = [leaving(piece, 1) for piece in fragment(packet, NARROW_MTU - 20)]
    return Probe(arriving(packet), pieces, "needs_fragmenting")


@case()
def to_blackhole(family):
    return lost(udp(family, family.far(BLACKHOLE)), "blackhole")


@case()
def to_unreachable(family):
    kind = "host unreachable" if family is V4 else "no route"
    return answered(udp(family, family.far(UNREACHABLE)), kind, "reject_route")


@case()
def to_prohibited(family):
    return answered(udp(family, family.far(PROHIBIT)), "prohibited", "reject_route")


# For the router


@case(near_side=0, far_side=1)
def with_ttl_1_to_the_router(family, port):
    return answered(echo_request(family, family.near(port, ROUTER), ttl=1), "echo reply", "local")


@case()
def to_a_closed_port(family):
    return answered(udp(family, family.near(0, ROUTER)), "port unreachable", "local")


@case(V6)
def to_subnet_router_anycast(family):
    return answered(echo_request(family, family.near(1, 0)), "echo reply", "local")


@case()
def asking_for_the_routers_mac(family):
    answer = Advertisement(0, family.near(0, ROUTER), mac(0, ROUTER))
    return Probe(solicitation(family, 0, HOST), [answer], "neighbor_discovery")


# Malformed


@case()
def with_version_5(family):
    return lost(transit(family, version=5), "bad_version")


@case()
def under_the_other_ethertype(family):
    data = arriving(transit(family)).data
    other = arriving(transit(V6 if family is V4 else V4)).data
    return lost(Frame(0, other[:14] + data[14:]), "bad_version")


@case(V4, zero=0, three=3, four=4)
def with_header_length(family, words):
    return lost(transit(family, ihl=words), "bad_header_length")


@case(V4, just_past=101, far_past=0xffff, under_header=19, zero=0)
def with_length(family, length):
    return lost(transit(family, size=100, len=length), "bad_length")


@case(V6, just_past=61, far_past=0xffff)
def with_payload_length(family, length):
    return lost(transit(family, size=100, plen=length), "bad_length")


@case(V4, low_bit=25, in_the_address=29, in_the_id=18)
def with_bad_checksum(family, offset):
    data = bytearray(arriving(transit(family)).data)
    data[offset] ^= 1
    return lost(Frame(0, bytes(data)), "bad_checksum")


@case(after_ethernet=14, inside_header=33)
def cut_short(family, size):
    return lost(resized(arriving(transit(family)), size), "runt")


# Martians


@case(V4, loopback="127.0.0.1", unspecified="0.0.0.0", near_side_of_router=V4.near(0, ROUTER),
      far_side_of_router=V4.near(2, ROUTER))
@case(V6, loopback="::1", unspecified="::")
def from_suspect(family, source):
    return lost(transit(family, src=source), "suspect_source")


@case(V4, multicast="224.0.0.5", last_multicast="239.255.255.255", all_ones="255.255.255.255")
@case(V6, multicast="ff02::1")
def from_martian(family, source):
    return lost(transit(family, src=source), "martian_source")


@case(V4, network_zero="0.0.0.1", directed_broadcast=V4.near(1, 255))
def from_what_linux_allows(family, source):
    return forwarded(transit(family, src=source), 1, reason="suspect_source")


@case(V4, class_e="240.0.0.1")
@case(V6, the_router=V6.near(0, ROUTER))
def from_odd_but_valid(family, source):
    return forwarded(transit(family, src=source), 1)


@case(V6)
def from_link_local(family):
    return answered(transit(family, src="fe80::2"), "beyond scope", "suspect_source")


@case(V4, loopback="127.0.0.1", last_loopback="127.255.255.254", unspecified="0.0.0.0")
@case(V6, loopback="::1")
def to_suspect(family, destination):
    return lost(udp(family, destination), "suspect_destination")


@case(V4, limited="255.255.255.255", directed=V4.near(1, 255), own_subnet=V4.near(0, 255))
def to_broadcast(family, destination):
    return lost(udp(family, destination), "broadcast")


@case(V4, group="233.252.0.1")
@case(V6, group="ff0e::db8:0:1")
def to_multicast(family, destination):
    return lost(udp(family, destination), "multicast")


# Not for this router's MAC, and noise


@case(first_byte="06:00:00:00:00:01", last_byte=mac(0, 99), of_another_port=mac(1, ROUTER))
def for_another_mac(family, destination):
    return lost(arriving(transit(family), dst=destination), "other_mac")


@case(broadcast=("ff:ff:ff:ff:ff:ff", "broadcast"), multicast=("01:00:5e:7c:00:01", "multicast"))
def transit_for_link(family, destination):
    return lost(arriving(transit(family), dst=destination[0]), destination[1])


@case()
def on_an_unknown_vlan(family):
    frame = Ether(src=mac(0, GATEWAY), dst=mac(0, ROUTER)) / Dot1Q(vlan=7) / transit(family)
    return lost(Frame(0, bytes(frame)), "vlan")


@case()
def with_a_priority_tag(family):
    packet = transit(family)
    frame = Ether(src=mac(0, GATEWAY), dst=mac(0, ROUTER)) / Dot1Q(vlan=0, prio=5) / packet
    return Probe(Frame(0, bytes(frame)), [leaving(packet, 1)], "vlan")


@case(V4)
def dhcp_discover(family):
    packet = udp(family, "255.255.255.255", src="0.0.0.0", sport=68, dport=67, size=328)
    return lost(arriving(packet, dst="ff:ff:ff:ff:ff:ff"), "broadcast")


def not_ip(frame):
    return lost(resized(Frame(0, bytes(frame)), 60), "not_ip")


CASES["lldp"] = partial(not_ip, Ether(src=mac(0, HOST), dst="01:80:c2:00:00:0e", type=0x88cc))
CASES["stp"] = partial(not_ip, Dot3(src=mac(0, HOST), dst="01:80:c2:00:00:00") / LLC() / STP())
CASES["mpls"] = partial(not_ip, Ether(src=mac(0, HOST), dst=mac(0, ROUTER), type=0x8847))
