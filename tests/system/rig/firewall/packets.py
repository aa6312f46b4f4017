"""The network and the packets of the firewall's trials. Scapy would build them too slowly."""

import struct
from dataclasses import dataclass, replace
from ipaddress import ip_network

from rig.plan import FAMILIES, HOST, PORTS, ROUTER, V4, V6, Family, mac
from rig.wire import Frame

TCP, UDP, SCTP, ESP, EXPERIMENTAL = 6, 17, 132, 50, 253
HOP_BY_HOP, ROUTING, FRAGMENT, AUTHENTICATION, NO_NEXT_HEADER, OPTIONS = 0, 43, 44, 51, 59, 60
ICMP = {V4: 1, V6: 58}
DHCP_PORTS = {67, 68, 546, 547}

# Far networks. NARROW is routed too, with an MTU of its own.
ROUTED, NARROW, BLACKHOLE, UNREACHABLE, PROHIBITED, UNROUTED = range(10), 9, 10, 11, 12, 13
NARROW_MTU = 1300
GROUPS = {1: 7, 2: 9}

SETUP = [line for family in FAMILIES for line in (
    *(f"route add {family.network(number)} via {family.gateway(2 - number % 2)}"
      + f" mtu lock {NARROW_MTU}" * (number == NARROW)
      for number in ROUTED if number not in (1, 2)),
    f"route add blackhole {family.network(BLACKHOLE)}",
    f"route add unreachable {family.network(UNREACHABLE)}",
    f"route add prohibit {family.network(PROHIBITED)}")] + [
    f"link set dev em{port} group {group}" for port, group in GROUPS.items()]


def _number(address):
    return int(ip_network(address)[0])


OWN = {family: [_number(family.near(port, ROUTER)) for port in PORTS] for family in FAMILIES}
HOSTS = {family: [_number(family.near(port, HOST)) for port in PORTS] for family in FAMILIES}
FAR = {family: [family.network(number) for number in range(UNROUTED + 1)] for family in FAMILIES}


def _is_in(address, network):
    return address & int(network.netmask) == int(network.network_address)


def _checksum(data):
    return (0xffff - int.from_bytes(data + bytes(len(data) % 2)) % 0xffff).to_bytes(2)


def _with_checksum(data, offset, pseudo_header=b""):
    return data[:offset] + _checksum(pseudo_header + data) + data[offset + 2:]


def number_of(data):
    """Of the packet in a frame that has not been routed."""
    return int.from_bytes(data[8:12])


def source_mac(number):
    return b"\x06\0" + number.to_bytes(4)


@dataclass(frozen=True)
class Packet:
    family: Family
    number: int  # is in its source MAC, so that it is known again if it is punted
    port: int
    saddr: int
    daddr: int
    protocol: int
    sport: int
    dport: int
    flags: int  # TCP's
    icmp_type: int
    icmp_code: int
    ttl: int
    dscp: int
    ecn: int
    ident: int  # IPv4's ID, and IPv6's flow label and fragment ID
    word: int  # the first two bytes behind the transport header
    size: int  # of all that is behind it
    dont_fragment: bool = False
    fragment: str = ""  # "first", "later", or in IPv6 "atomic"
    extensions: tuple = ()  # of IPv6, but for the fragment header
    fragment_place: int = 0  # how many of those come before that
    has_options: bool = False  # of IPv4
    cut: int | None = None  # all that is left of the transport header
    padding: int = 0

    def __repr__(self):
        oddities = "".join(f"{name} {getattr(self, name)}, " for name in (
            "fragment", "extensions", "cut") if getattr(self, name) not in ("", (), None))
        return f"{oddities}{self.frame()!r}"

    def is_local(self):
        return self.daddr in OWN[self.family]

    def is_routed(self):
        family = self.family
        return self.daddr in HOSTS[family] or any(
            _is_in(self.daddr, network) for network in (family.sources, *FAR[family][:BLACKHOLE]))

    def is_blackholed(self):
        return _is_in(self.daddr, FAR[self.family][BLACKHOLE])

    def is_linuxs_to_judge(self):
        """Linux reads it before prerouting, a daemon may hear it, or its protocol is hidden."""
        return (self.has_options or self.extensions[:1] == (HOP_BY_HOP,)
                or self.fragment == "later" and self.fragment_place < len(self.extensions)
                or self.protocol == UDP and bool({self.sport, self.dport} & DHCP_PORTS))

    def is_later_fragment(self):
        return self.fragment == "later"

    def is_cut_short(self):
        return self.cut is not None

    def has_ipv6_address_of_unknown_type(self):
        """A prefix's first address may be anycast, and fwd keeps no type for rejecting routes."""
        return self.family is V6 and any(
            address % 256 == 0 or _is_in(address, FAR[V6][number])
            for address in (self.saddr, self.daddr) for number in (UNREACHABLE, PROHIBITED))

    def needs_linux_after_prerouting(self):
        """For an ICMP error, or to fragment or reassemble it."""
        if self.is_local():
            return self.family is V4 and bool(self.fragment)
        if not self.is_routed():
            return not self.is_blackholed()
        return self.ttl <= 1 or (_is_in(self.daddr, FAR[self.family][NARROW])
                                 and len(self.datagram()) > NARROW_MTU)

    def _addresses(self):
        size = 4 if self.family is V4 else 16
        return self.saddr.to_bytes(size) + self.daddr.to_bytes(size)

    def _transport(self):
        data = (self.word.to_bytes(2) + bytes(range(256)) * 6)[:self.size]
        ports = struct.pack("!HH", self.sport, self.dport)
        if self.protocol == TCP:
            whole, at = ports + struct.pack("!IIBBHI", 1, 2, 0x50, self.flags, 512, 0) + data, 16
        elif self.protocol == UDP:
            whole, at = ports + struct.pack("!HH", 8 + len(data), 0) + data, 6
        elif self.protocol == ICMP[self.family]:
            whole, at = bytes([self.icmp_type, self.icmp_code, 0, 0]) + ports + data, 2
        else:
            return ports + bytes(8) + data
        pseudo_header = self._addresses() + struct.pack("!HH", self.protocol, len(whole))
        return _with_checksum(whole, at, b"" if self.protocol == ICMP[V4] else pseudo_header)

    def _ipv4(self, payload):
        options = b"\1\1\1\1" * self.has_options
        fragment = {"": 0x4000 * self.dont_fragment, "first": 0x2000, "later": 4}[self.fragment]
        header = struct.pack("!BBHHHBBH", 0x45 + self.has_options, self.dscp << 2 | self.ecn,
                             20 + len(options) + len(payload), self.ident, fragment, self.ttl,
                             self.protocol, 0) + self._addresses() + options
        return _with_checksum(header, 10) + payload

    def _ipv6(self, payload):
        chain, following = list(self.extensions), self.protocol
        if self.fragment:
            chain.insert(self.fragment_place, FRAGMENT)
        for kind in reversed(chain):
            if kind == FRAGMENT:
                offset = {"first": 1, "later": 32, "atomic": 0}[self.fragment]
                rest = struct.pack("!BHI", 0, offset, self.ident << 16 | self.number)
            elif kind == ROUTING:
                rest = bytes([2, self.ident % 2 * 253, 0]) + bytes(20)
            elif kind == AUTHENTICATION:
                rest = b"\2" + bytes(14)
            else:
                rest = b"\0\1\4" + bytes(4)
            payload, following = bytes([following]) + rest + payload, kind
        first = 6 << 28 | self.dscp << 22 | self.ecn << 20 | self.ident
        return (struct.pack("!IHBB", first, len(payload), following, self.ttl) + self._addresses()
                + payload)

    def datagram(self):
        """A later fragment's data looks like a transport header, which no rule may take it for."""
        return (self._ipv4 if self.family is V4 else self._ipv6)(self._transport()[:self.cut])

    def frame(self):
        macs = bytes.fromhex(mac(self.port, ROUTER).replace(":", "")) + source_mac(self.number)
        ethertype = b"\x08\x00" if self.family is V4 else b"\x86\xdd"
        return Frame(self.port, macs + ethertype + self.datagram() + b"\x16" * self.padding)


class Values:
    """What packets carry and rules ask for. Both draw from few values, so that they often meet."""

    def __init__(self, chance):
        self.chance = chance
        self.ports = [0, 22, 53, 80, 255, 256, 443, 1024, 32768, 65535,
                      *chance.sample(range(65536), 4)]
        self.sources = {family: [self.within(family.sources) for _ in range(8)]
                        for family in FAMILIES}
        self.far = {family: [self.within(FAR[family][number]) for number in ROUTED]
                    for family in FAMILIES}

    def within(self, network):
        """Near its start as often as not, where addresses share long prefixes."""
        span = self.chance.choice((64, network.num_addresses, 1 << self.chance.randint(6, 80)))
        return int(network.network_address) + self.chance.randrange(
            min(span, network.num_addresses))

    def _one_of(self, *weighted):
        weights, choices = zip(*weighted)
        return self.chance.choice(self.chance.choices(choices, weights)[0])

    def saddr(self, family):
        return self._one_of((8, self.sources[family]), (4, [self.within(family.sources)]),
                            (3, self.far[family]), (1, HOSTS[family]),
                            (1, [self.within(self.chance.choice(FAR[family]))]))

    def daddr(self, family):
        return self._one_of((8, self.far[family]), (2, self.sources[family]), (1, HOSTS[family]),
                            (4, [self.within(self.chance.choice(FAR[family][:BLACKHOLE]))]))

    def protocol(self, family):
        return self._one_of((7, [TCP, UDP]), (2, [ICMP[family]]), (1, [SCTP, ESP, EXPERIMENTAL]))

    def port(self):
        return self._one_of((3, self.ports), (1, range(65536)))

    def flags(self):
        return self.chance.choice((0x02, 0x02, 0x12, 0x10, 0x18, 0x04, 0x11, 0, 0x03, 0x29, 0xc2))

    def icmp_type(self, family):
        """None of these makes the router learn anything, or tell the time."""
        return self.chance.choice((0, 3, 8, 8, 11) if family is V4 else (1, 3, 128, 128, 129))

    def icmp_code(self):
        return self.chance.choice((0, 0, 1, 3))

    def ttl(self):
        return self.chance.choice((2, 3, 63, 64, 64, 65, 254, 255))

    def dscp(self):
        return self.chance.choice((0, 0, 8, 10, 46, 48, 63))

    def mark(self):
        return self.chance.choice((0, 1, 2, 3, 0x100, 0x102, 0x10000, 0x80000001))

    def word(self):
        return self.chance.choice((0, 0x1616, 0x1603, 0xffff))

    def size(self):
        return self._one_of((6, (0, 1, 2, 18, 32, 33)), (3, range(200)), (1, range(1000, 1360)))

    def packet(self, family, number, port):
        return Packet(family, number, port, self.saddr(family), self.daddr(family),
                      self.protocol(family), self.port(), self.port(), self.flags(),
                      self.icmp_type(family), self.icmp_code(), self.ttl(), self.dscp(),
                      self.chance.randrange(4), self.chance.randrange(1, 65536), self.word(),
                      self.size(), dont_fragment=self.chance.random() < 0.5)

    def oddity(self, packet):
        """Returns changes that take a packet off the beaten track."""
        chance, family = self.chance, packet.family
        shared = [{"daddr": chance.choice(OWN[family])}] * 4 + [
            {"daddr": self.within(chance.choice(FAR[family][BLACKHOLE:]))},
            {"daddr": self.within(FAR[family][BLACKHOLE])},
            {"daddr": self.within(FAR[family][NARROW]), "size": NARROW_MTU},
            {"ttl": 1}, {"padding": chance.randint(1, 24)}, {"padding": 18, "size": 0},
            {"cut": chance.choice((0, 1, 2, 3, 4, 7, 8, 13, 14, 19))},
            {"fragment": "first"}, {"fragment": "later"}]
        if family is V4:
            return chance.choice([*shared, {"has_options": True}])
        chain = tuple(chance.choices((OPTIONS, OPTIONS, ROUTING, AUTHENTICATION),
                                     k=chance.randint(1, 3)))
        return chance.choice([
            *shared, {"fragment": "atomic"}, {"extensions": chain}, {"extensions": chain},
            {"extensions": chain, "fragment": chance.choice(("first", "later")),
             "fragment_place": chance.randint(0, len(chain))},
            {"extensions": (HOP_BY_HOP, *chain[1:]), "fragment_place": 1},
            {"protocol": NO_NEXT_HEADER}])


def _aimed(values, packet, aim):
    """An aim lists, for some fields of a packet, the values on both sides of a rule's edges."""
    return replace(packet, **{name: values.chance.choice(choices) for name, choices in aim.items()
                              if name not in ("family", "port")})


def traffic(values, aims, count, run=64):
    """Comes in runs that fill a vector, some of them with one family and no exceptions."""
    chance, packets = values.chance, []
    aims_of = {family: [aim for aim in aims if family in aim.get("family", FAMILIES)] or [{}]
               for family in FAMILIES}
    while len(packets) < count:
        families = chance.choice(([V4], [V6], FAMILIES))
        port, odd_share = chance.choice((0, 0, 1, 2)), chance.choice((0, 0.1, 0.4, 0.6))
        for _ in range(run):
            packet = values.packet(chance.choice(families), len(packets), port)
            for _ in range(chance.choice((0, 1, 1, 1, 2))):
                packet = _aimed(values, packet, chance.choice(aims_of[packet.family]))
            while chance.random() < odd_share:
                packet = replace(packet, **values.oddity(packet))
            packets.append(_harmless(values, packet))
    return packets


def _harmless(values, packet):
    """Keeps a packet from what would make Linux's answer depend on time or chance."""
    family = packet.family
    if packet.saddr in OWN[family] or (
            packet.saddr not in HOSTS[family] and not any(
                _is_in(packet.saddr, network) for network in (family.sources, *FAR[family]))):
        packet = replace(packet, saddr=values.saddr(family))
    if packet.is_local():  # the fragments of a long answer would have a random ID
        return replace(packet, size=min(packet.size, 1000))
    if packet.is_routed() or packet.is_blackholed():
        return packet
    # The destination may be on a link, and Linux sends few "unreachable" errors to one address.
    is_far = any(_is_in(packet.daddr, network) for network in FAR[family])
    return replace(packet, daddr=packet.daddr if is_far else values.within(FAR[family][UNROUTED]),
                   saddr=int(family.sources[values.chance.randrange(32768)]))
