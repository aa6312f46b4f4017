"""Workloads with an nftables ruleset: a border filter, an access list, and a NAT gateway."""

import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_interface, ip_network
from socket import IPPROTO_TCP as TCP, IPPROTO_UDP as UDP
from typing import NamedTuple

from bench import prefixes
from bench.frames import port_addresses
from bench.prefixes import BITS, REGISTRY_BLOCKS, Prefix, Routes
from bench.whole_frames import Flow, Packet

PER_PORT, BLOCKED, ACL_RULES = 1 << 16, 100_000, 1000
WIDTH, IP = {4: 32, 6: 128}, {4: "ip", 6: "ip6"}
PROTOCOLS = {TCP: "tcp", UDP: "udp"}
EPHEMERAL = range(32768, 61000)

BOGONS = {4: ["172.16.0.0/12", "10.0.0.0/8", "100.64.0.0/10", "169.254.0.0/16", "192.0.0.0/24",
              "192.0.2.0/24", "192.168.0.0/16", "203.0.113.0/24", "240.0.0.0/4"],
          6: ["fc00::/7", "64:ff9b:1::/48", "100::/64", "2001:2::/48", "2001:10::/28", "2002::/16",
              "3ffe::/16", "5f00::/16", "fec0::/10"]}
REFLECTORS = [19, 111, 137, 161, 389, 1900, 3702, 11211]  # UDP ports that amplify floods

GATEWAY = """table inet gateway {
    chain input { type filter hook input priority filter; policy drop;
        ct state established,related accept
    }
    chain transit { type filter hook forward priority filter; policy drop;
        ct state vmap { established : accept, related : accept, invalid : drop }
        iifname "em0" oifname "em1" counter accept
    }
    chain out { type nat hook postrouting priority srcnat; oifname "em1" masquerade; }
}"""


@dataclass(frozen=True)
class Policy:
    ruleset: str
    l3fwd_lookup: str = "fib"
    l3fwd_rules: str = ""  # in place of the routes
    is_stateful: bool = False  # port 0's packets open connections, and port 1's are replies


class Scenario(NamedTuple):
    routes: Routes
    packets: list[Packet]
    policy: Policy


# From the family, the routes that the recipe has, and a scale of at most 1.
Maker = Callable[[int, Routes, float, random.Random], Scenario]


def address_text(family: int, address: int) -> str:
    return str(IPv4Address(address)) if family == 4 else IPv6Address(address).exploded


class Network(NamedTuple):
    """Unlike a Prefix, it has all the bits of an IPv6 address."""
    family: int
    first: int
    length: int

    @staticmethod
    def parse(text: str) -> "Network":
        network = ip_network(text)
        return Network(network.version, int(network.network_address), network.prefixlen)

    @staticmethod
    def of(family: int, prefix: Prefix) -> "Network":
        return Network(family, prefix[0] << WIDTH[family] - BITS[family], prefix[1])

    @staticmethod
    def around(family: int, address: int, length: int) -> "Network":
        return Network(family, address & -1 << WIDTH[family] - length, length)

    def __str__(self) -> str:
        return f"{address_text(self.family, self.first)}/{self.length}"

    def prefix(self) -> Prefix:
        return self.first >> WIDTH[self.family] - BITS[self.family], self.length

    def covers(self, address: int) -> bool:
        return (self.first ^ address) >> WIDTH[self.family] - self.length == 0

    def pick(self, rng: random.Random) -> int:
        return self.first | rng.getrandbits(WIDTH[self.family] - self.length)


def public(family: int, rng: random.Random) -> int:
    """An address that is no bogon."""
    if family == 6:
        return rng.choice(REGISTRY_BLOCKS[1:]) << 112 | rng.getrandbits(112)
    while True:
        address = rng.getrandbits(32)
        if prefixes.is_routable(4, address) and address >> 24 not in (10, 100, 172, 192, 203):
            return address


def per_port(scale: float, full: int = PER_PORT) -> int:
    return max(1024, 1 << (int(scale * full) - 1).bit_length())


def listed(items: Iterable[object]) -> str:
    return f"{{ {', '.join(map(str, items))} }}"


def edge(family: int, routes: Routes, scale: float, rng: random.Random) -> Scenario:
    """One packet in a hundred meets each of four kinds of rule that drop."""
    networks = [Network.of(family, prefix) for prefix in rng.choices(
        list(routes), k=24 + 2 * per_port(scale))]
    guarded = [(network, rng.choice((22, 23, 445, 3306, 3389))) for network in networks[:24]]
    blocked = sorted({public(family, rng) for _ in range(int(scale * BLOCKED))})
    ip, kind = IP[family], f"type ipv{family}_addr"
    ruleset = f"""table inet edge {{
    set bogons {{ {kind}; flags interval; elements = {listed(BOGONS[family])} }}
    set blocked {{ {kind}; elements = {listed(address_text(family, one) for one in blocked)} }}
    chain early {{ type filter hook prerouting priority raw;
        iifname {{ "em0", "em1" }} {ip} saddr @bogons counter drop
        {ip} saddr @blocked counter drop
    }}
    chain guarded {{
        {"; ".join(f"{ip} daddr {network} tcp dport {port} counter drop"
                   for network, port in guarded)}
    }}
    chain transit {{ type filter hook forward priority filter; policy drop;
        udp sport {listed(REFLECTORS)} counter drop
        tcp flags & (syn | fin) == syn | fin counter drop
        meta l4proto tcp counter jump guarded
        oifname {{ "em0", "em1" }} counter accept
    }}
}}"""
    packets, is_blocked = [], set(blocked).__contains__
    bogon, hop_of = Network.parse(BOGONS[family][0]), prefixes.longest_match(family, routes)
    for network in networks[24:]:
        flow = Flow(public(family, rng), network.pick(rng), rng.choice(EPHEMERAL),
                    rng.choice((53, 80, 443, 443, 443, 8080)), rng.choice((TCP, TCP, UDP)))
        fault = rng.randrange(100)
        if fault == 0:
            flow = flow._replace(source=rng.choice(blocked))
        elif fault == 1:
            flow = flow._replace(source=bogon.pick(rng))
        elif fault == 2:
            flow = flow._replace(protocol=UDP, sport=rng.choice(REFLECTORS))
        elif fault == 3:
            network, port = rng.choice(guarded)
            flow = flow._replace(protocol=TCP, destination=network.pick(rng), dport=port)
        packets.append(Packet(flow, flow, hop_of(flow.destination >> WIDTH[family] - BITS[family]),
                              fault > 3 and not is_blocked(flow.source)))
    return Scenario(routes, packets, Policy(ruleset))


class Rule(NamedTuple):
    source: Network
    destination: Network
    dports: tuple[int, int]
    protocol: int
    accepts: bool
    hop: int

    def matches(self, flow: Flow) -> bool:
        return (flow.protocol == self.protocol and self.dports[0] <= flow.dport <= self.dports[1]
                and self.source.covers(flow.source) and self.destination.covers(flow.destination))

    def for_nft(self) -> str:
        ip, dports = IP[self.source.family], "-".join(map(str, sorted(set(self.dports))))
        return (f"{ip} saddr {self.source} {ip} daddr {self.destination} "
                f"{PROTOCOLS[self.protocol]} dport {dports} "
                f"counter {'accept' if self.accepts else 'drop'}\n")

    def for_l3fwd(self) -> str:
        match = (f"{self.source} {self.destination} 0 : 65535 {self.dports[0]} : {self.dports[1]} "
                 f"{self.protocol:#x}/0xff")
        return f"R{match} {self.hop}\n" if self.accepts else f"@{match}\n"


def acl(family: int, routes: Routes, scale: float, rng: random.Random) -> Scenario:
    """Half of the packets are made to match a rule, and the rest come from anywhere."""
    source_lengths, destination_lengths = (
        ((12, 16, 20, 24, 24, 32), (24, 26, 28, 32, 32)) if family == 4
        else ((29, 32, 40, 48, 48, 128), (48, 56, 64, 128, 128)))
    clients, ports = [public(family, rng) for _ in range(200)], rng.sample(range(20, 10000), 60)
    subnets = {Network.of(family, prefix): hop for prefix, hop in routes.items()}
    rules = [
        Rule(Network.around(family, rng.choice(clients), rng.choice(source_lengths)),
             Network.around(family, subnet.pick(rng), rng.choice(destination_lengths)),
             rng.choice(((port, port),) * 6 + ((port, port + 50), (1024, 65535))),
             rng.choice((TCP, TCP, UDP)), rng.random() > 0.15, subnets[subnet])
        for subnet, port in zip(rng.choices(list(subnets), k=ACL_RULES),
                                rng.choices(ports, k=ACL_RULES))]
    in_subnet = {subnet: [rule for rule in rules if subnet.covers(rule.destination.first)]
                 for subnet in subnets}
    rivals = {rule: some for some in in_subnet.values() for rule in some}
    packets = []
    for rule in rng.choices(rules, k=2 * per_port(scale)):
        flow = Flow(rule.source.pick(rng) if rng.random() < 0.5 else public(family, rng),
                    rule.destination.pick(rng), rng.choice(EPHEMERAL), rng.randint(*rule.dports),
                    rule.protocol)
        packets.append(Packet(flow, flow, rule.hop, next(
            (rival.accepts for rival in rivals[rule] if rival.matches(flow)), True)))
    ruleset = (f"table {IP[family]} acl {{\nchain transit {{ type filter hook forward priority "
               f"filter;\n{''.join(map(Rule.for_nft, rules))}}}\n}}")
    return Scenario(routes, packets, Policy(ruleset, "acl", "".join(
        [*map(Rule.for_l3fwd, rules),
         *(acl_route(subnet, hop) for subnet, hop in subnets.items())])))


def acl_route(network: Network, port: int) -> str:
    return f"R{Network(network.family, 0, 0)} {network} 0 : 65535 0 : 65535 0x0/0x0 {port}\n"


def exact_route(family: int, flow: Flow, port: int) -> str:
    return (f"R{address_text(family, flow.destination)} {address_text(family, flow.source)} "
            f"{flow.dport} {flow.sport} {flow.protocol} {port}\n")


def masqueraded(family: int, count: int, rng: random.Random) -> tuple[Routes, list[Packet]]:
    """A packet from each of so many connections. No two need the same port, so none changes."""
    clients, servers = map(Network.parse, ("198.19.0.0/20", "198.19.128.0/17") if family == 4
                           else ("2001:db8:f00::/48", "2001:db8:f01::/48"))
    outside = int(ip_interface(port_addresses(1)[family == 6]).ip)
    flows = (Flow(clients.pick(rng), servers.first + (draw & 0x7fff), EPHEMERAL[draw >> 15], 443)
             for draw in rng.sample(range(len(EPHEMERAL) << 15), count))
    return ({clients.prefix(): 0, servers.prefix(): 1},
            [Packet(flow, flow._replace(source=outside), 1) for flow in flows])


def reply_to(request: Packet) -> Packet:
    return Packet(request.leaves.reply(), request.arrives.reply(), 0)


def nat(family: int, _: Routes, scale: float, rng: random.Random) -> Scenario:
    routes, packets = masqueraded(family, per_port(scale), rng)
    packets += map(reply_to, rng.sample(packets, len(packets)))
    tuples = "".join(exact_route(family, packet.arrives, packet.hop) for packet in packets)
    return Scenario(routes, packets, Policy(GATEWAY, "em", tuples, is_stateful=True))
