"""Both ends of a connection, played frame by frame, and the router's entry for it."""

import itertools
import re
from ipaddress import ip_address
from socket import IPPROTO_ICMP, IPPROTO_ICMPV6
from typing import NamedTuple

from scapy.layers.inet import ICMP, IP, TCP, UDP
from scapy.layers.inet6 import ICMPv6EchoReply, ICMPv6EchoRequest, IPv6

from rig.frames import IPV4, arriving, header
from rig.plan import V4

REQUEST, REPLY = 0, 1
WINDOW_SCALE = 14  # a window of 1 GiB
_ports = itertools.cycle(range(20000, 60000))


class End(NamedTuple):
    address: str
    port: int  # or an echo's identifier


def packet_in(frame):
    return (IP if frame.data[12:14] == IPV4 else IPv6)(frame.data[14:])


def ends_of(frame):
    """The source and destination of a packet that has no options."""
    data = frame.data
    protocol, source, width = (data[23], 26, 4) if data[12:14] == IPV4 else (data[20], 22, 16)
    destination, ports = source + width, source + 2 * width
    offsets = (4, 4) if protocol in (IPPROTO_ICMP, IPPROTO_ICMPV6) else (0, 2)
    return tuple(End(str(ip_address(data[at:at + width])), int.from_bytes(data[ports + to:][:2]))
                 for at, to in zip((source, destination), offsets))


class Connection:
    """By default it comes in by em0, from a new source, for far network 1.

    No two have the same client port unless a test says so. Linux then keeps each port in
    translation, where it would otherwise draw one at random.
    """

    def __init__(self, family, server=None, dport=443, client=None, sport=None, into=0):
        self.family = family
        self.client = End(client or family.new_source(), sport or next(_ports))
        self.server = End(server or family.far(1), dport)
        self.into = into
        self.delivered = None  # the last request as it left the router

    def __repr__(self):
        return f"{self.name} {self.client} to {self.server}"

    def packet(self, direction, payload=b"some data", ip=(), **fields):
        """`ip` and `fields` override those of the two headers."""
        source, destination = ((self.client, self.server) if direction == REQUEST
                               else reversed(ends_of(self.delivered)))
        packet = header(self.family, destination.address, source.address, **dict(ip))
        packet.add_payload(  # `/` would copy both
            self._transport(direction, source.port, destination.port, payload, fields))
        return packet

    def frame(self, direction, packet=None, **keywords):
        return arriving(self.packet(direction, **keywords) if packet is None else packet,
                        self.into if direction == REQUEST else self.delivered.port)

    def opening(self):
        """The arguments of frame() for each packet that it takes to be established."""
        return [(REQUEST, {}), (REPLY, {})]

    def selector(self):
        """For the `conntrack` command."""
        return ["--family", self.family.name, "--orig-src", self.client.address,
                "--orig-dst", self.server.address]

    def entry(self, router):
        """Its line in the router's conntrack table, or None."""
        source = ip_address(self.client.address).exploded
        return next((line for line in router.inside.proc("nf_conntrack").splitlines()
                     if re.search(r"src=(\S+).*?(?:sport|id)=(\d+)", line).groups()
                     == (source, str(self.client.port))), None)

    def timeout(self, router):
        return int(self.entry(router).split()[4])


class Udp(Connection):
    name = "udp"

    def _transport(self, direction, sport, dport, payload, fields):
        return UDP(sport=sport, dport=dport, **fields) / payload


class Echo(Connection):
    name = "echo"

    def _transport(self, direction, identifier, _, payload, fields):
        if self.family is V4:
            return ICMP(type=(8, 0)[direction], id=identifier, **fields) / payload
        kind = (ICMPv6EchoRequest, ICMPv6EchoReply)[direction]
        return kind(id=identifier, data=payload, **fields)


class Tcp(Connection):
    """Each segment acknowledges all that the other end has sent."""

    name = "tcp"

    def __init__(self, *arguments, **keywords):
        super().__init__(*arguments, **keywords)
        self.next = [1000, 2**32 - 5]  # each direction's sequence number

    def opening(self):
        syn = {"payload": b"", "options": [("MSS", 1400), ("WScale", WINDOW_SCALE)]}
        return [(REQUEST, {"flags": "S", "ack": 0, **syn}), (REPLY, {"flags": "SA", **syn}),
                (REQUEST, {"payload": b""})]

    def state(self, router):
        return (entry := self.entry(router)) and entry.split()[5]

    def _transport(self, direction, sport, dport, payload, fields):
        """A segment with a `seq` of its own does not advance the connection."""
        segment = TCP(**{"sport": sport, "dport": dport, "flags": "A", "window": 0xffff,
                         "seq": self.next[direction] % 2**32,
                         "ack": self.next[1 - direction] % 2**32, **fields})
        if "seq" not in fields:
            self.next[direction] += len(payload) + bool(segment.flags.S or segment.flags.F)
        return segment / payload


PROTOCOLS = (Tcp, Udp, Echo)
