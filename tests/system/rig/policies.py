"""Random ip rules and tables with their packets, through plain Linux and through fwd."""

import random
from ipaddress import ip_address, ip_network

from rig.firewall.packets import ESP, EXPERIMENTAL, ICMP, SCTP, TCP, UDP, Packet
from rig.frames import Icmp, Solicitation, comparable, meaning
from rig.pair import assert_same
from rig.plan import FAMILIES, HOST, PORTS, ROUTER, V4

TABLES = (7, 100, 1000, 4_000_000_000)
PORT_NUMBERS = (22, 53, 80, 443, 1024, 40000)
MARKS = (1, 2, 3, 0x100, 0x102)
NETWORKS = range(1, 8)
REASSEMBLY_TIMEOUTS = ("11/1", "3/1")


def ip_of(router, family, lines):
    """`ip rule` takes no hint of the family from its addresses."""
    router.inside.run("ip", f"-{family.version}", "-batch", "-",
                      stdin="".join(f"{line}\n" for line in lines))


def rules(routers, family, *lines):
    for router in routers:
        ip_of(router, family, [f"rule {line}" for line in lines])
        router.sync()


def via(family, port):
    """Linux looks for any other gateway through the rules."""
    return f"via {family.gateway(port)} dev em{port} onlink"


class Policy:
    """A `tame` one has only what the fast path can always decide.

    `vrfs` gives the name and table of each VRF, which the caller makes and gives its ports.
    """

    def __init__(self, seed, is_tame, vrfs=()):
        self.chance, self.is_tame, self.vrfs = random.Random(seed), is_tame, dict(vrfs)
        self.tables = [*self.chance.sample(TABLES, 3), *self.vrfs.values()]
        self.routes = {family: {} for family in FAMILIES}  # by prefix and table
        self.rules = {family: {} for family in FAMILIES}  # by priority
        self.moves_local = not is_tame and self.chance.random() < 0.3
        self.log, self._packets_made = [], 0

    def _destination(self, family):
        network = family.network(self.chance.choice(NETWORKS))
        return self.chance.choice((
            network, network, network.supernet(2), next(network.subnets(1)),
            list(network.subnets(2))[1], ip_network(network[7]), ip_network(family.default),
            ip_network(family.default), family.sources))

    def _source(self, family):
        return self.chance.choice((*family.sources.subnets(2), family.sources, family.network(1),
                                   family.network(2), family.subnet(0)))

    def _route(self, family):
        """Returns its table and prefix, its type, and the rest of its words."""
        pick = self.chance.choice
        table = pick([*self.tables, *self.tables, "main", *["default"] * (family is V4)])
        port, prefix = pick(PORTS), self._destination(family)
        if self.chance.random() < 0.1 and table != "main":
            return table, family.subnet(port), "", f"dev em{port}"
        rare = [("local", "dev lo")] * (not self.is_tame and prefix.prefixlen > 0)
        rare += [("", f"dev {name}") for name in self.vrfs if not self.is_tame]
        return table, prefix, *pick([*[("", via(family, port))] * 12, ("throw", ""), ("throw", ""),
                                     ("blackhole", ""), ("unreachable", ""), *rare])

    def _selectors(self, family):
        pick = self.chance.choice
        low = pick(PORT_NUMBERS)
        ports = pick((f"{low}", f"{low}-{low + 1000}"))
        interfaces = [*(f"em{port}" for port in PORTS), "lo", "absent",
                      *(self.vrfs if not self.is_tame else ())]
        usual = [f"from {self._source(family)}", f"to {self._destination(family)}",
                 f"iif {pick(interfaces)}", f"fwmark {pick(MARKS)}{pick(('', '', '/0xff', '/2'))}",
                 f"tos {pick((0x04, 0x10, 0x1c) if family is V4 else (0x04, 0x10, 0xb8)):#x}",
                 f"ipproto {pick((TCP, UDP, ICMP[family], EXPERIMENTAL))}", f"sport {ports}",
                 f"dport {ports}"]
        rare = [f"uidrange {pick(('0-0', '0-99', '1000-2000'))}", f"oif em{pick(PORTS)}"]
        chosen = self.chance.sample(usual, pick((0, 1, 1, 1, 1, 2, 2, 3)))
        return chosen + [pick(rare)] * (self.chance.random() < 0.1)

    def _rule(self, family, priority):
        pick = self.chance.choice
        selectors = self._selectors(family)
        lookup = f"lookup {pick([*self.tables, 'main'])}"
        length = pick((0, 0, family.network(1).prefixlen, family.subnet(0).prefixlen, 23))
        actions = [*[lookup] * 10, *[f"{lookup} suppress_prefixlength {length}"] * 4, "nop",
                   *[f"goto {priority + 100 * pick((1, 2, 3, 5))}"] * 3, "goto 32766"]
        if selectors:
            actions += ["blackhole", "unreachable", "prohibit"]
        if not self.is_tame:
            actions.append(f"{lookup} suppress_ifgroup {pick((0, 9))}")
        inverted = "not " * (self.chance.random() < 0.15)
        return f"{inverted}{' '.join(selectors)} {pick(actions)}"

    def _change_routes(self, family, count):
        routes = self.routes[family]
        for _ in range(count):
            table, prefix, kind, rest = self._route(family)
            if (prefix, table) in routes:
                yield f"route delete {routes.pop((prefix, table))}"
            else:  # The metric sets it apart from the plan's own.
                routes[prefix, table] = f"{kind} {prefix} table {table} metric 5"
                yield f"route add {routes[prefix, table]} {rest}"

    def _change_rules(self, family, count):
        """The VRFs' own rule has priority 1000."""
        for _ in range(count):
            priority = 100 * self.chance.randint(1, 16) + 1
            if self.rules[family].pop(priority, None):
                yield f"rule delete priority {priority}"
            else:
                self.rules[family][priority] = self._rule(family, priority)
                yield f"rule add priority {priority} {self.rules[family][priority]}"

    def _ruleset(self):
        pick = self.chance.choice
        marking = [f"meta l4proto {pick(('tcp', 'udp'))} th {pick(('sport', 'dport'))} "
                   f"{pick(PORT_NUMBERS)} meta mark set {mark}" for mark in MARKS]
        marking.append(f"iif em{pick(PORTS)} meta mark set meta mark or 2")
        checks = ["fib saddr . iif oif missing", "fib saddr . mark . iif oif missing",
                  "fib saddr oif 0", f"fib daddr . mark oif em{pick(PORTS)}",
                  f"fib daddr oifname em{pick(PORTS)}", "fib daddr type blackhole",
                  "fib daddr . iif type unicast", "fib daddr type local"]
        judging = [f"meta l4proto {pick(('tcp', 'udp'))} {check} drop"
                   for check in self.chance.sample(checks, 0 if self.is_tame else 2)]
        return "\n".join([
            "table inet marks { chain early { type filter hook prerouting priority -150;",
            *marking, *judging[:1], "}", "chain late { type filter hook forward priority 0;",
            *judging[1:], "}", "}", ""]) if self.chance.random() < 0.6 else ""

    def _packet(self, family, port):
        pick = self.chance.choice
        behind = family.network(port) if port else family.sources
        self._packets_made += 1
        source = pick([*[family.new_source() if port == 0 else behind[pick(range(1, 200))]] * 6,
                       family.near(port, HOST), family.far(pick(NETWORKS)),
                       *[family.near(pick(PORTS), ROUTER)] * (family is V4 and not self.is_tame
                                                              and not self.moves_local)])
        destination = pick([*[family.network(pick(NETWORKS))[pick((7, 9, 70, 200))]] * 8,
                            family.near(pick(PORTS), HOST), family.sources[pick(range(1, 99))],
                            *[family.near(pick(PORTS), ROUTER)] * (not self.is_tame)])
        odd = not self.is_tame and self.chance.random() < 0.1
        return Packet(
            family, self._packets_made, port, int(ip_address(source)), int(ip_address(destination)),
            protocol=pick((UDP, UDP, TCP, TCP, ICMP[family], SCTP, EXPERIMENTAL, *[ESP] * odd)),
            sport=pick(PORT_NUMBERS), dport=pick(PORT_NUMBERS), flags=0x04, icmp_code=0,
            icmp_type=0 if family is V4 else 129, ttl=64, dscp=pick((0, 0, 1, 4, 7, 12, 46)),
            ecn=pick((0, 0, 1, 2)), ident=self._packets_made, word=0, size=24,
            fragment=pick(("first", "later")) if odd else "")

    def _packets(self, count):
        """In runs of one family and port, as the vector code wants them."""
        packets = []
        while len(packets) < count:
            family, port = self.chance.choice(FAMILIES), self.chance.choice((0, 0, 1, 2))
            packets += [self._packet(family, port) for _ in range(self.chance.choice((1, 8, 40)))]
        return packets

    def _apply(self, pair, lines):
        for family in FAMILIES:
            self.log += [f"ip -{family.version} {line}" for line in lines[family]]
            for router in pair:
                ip_of(router, family, lines[family])
        pair.fwd.sync()

    def _begin(self, pair):
        settings = {f"ipv4/conf/em{port}/{key}": self.chance.choice(values) for port in PORTS
                    for key, values in (("rp_filter", (0, 0, 1, 2)), ("src_valid_mark", (0, 1)))}
        ruleset = self._ruleset()
        self.log += [str(settings), ruleset]
        pair.sysctl(settings)
        pair.nft(f"flush ruleset\n{ruleset}")
        if self.moves_local:
            self._apply(pair, dict.fromkeys(FAMILIES, [
                "rule add priority 32765 lookup local", "rule delete priority 0"]))

    def _end(self, pair):
        back = ["rule add priority 0 lookup local", "rule delete priority 32765"]
        self._apply(pair, {family: [
            *(f"rule delete priority {priority}" for priority in self.rules[family]),
            *back * self.moves_local,
            *(f"route delete {route}" for route in self.routes[family].values())]
            for family in FAMILIES})
        pair.sysctl({f"ipv4/conf/em{port}/rp_filter": 0 for port in PORTS})
        pair.nft("flush ruleset")

    def _compare(self, pair, packets):
        """Returns how many packets plain Linux forwarded, and how many the fast path did."""
        frames = [packet.frame() for packet in packets]
        wanted = _outcome(pair.linux.exchange(frames))
        by_linux, fast = pair.fwd.inside.forwarded(), _fast_packets(pair.fwd)
        seen = _outcome(pair.fwd.exchange(frames, True))
        counted = f"it counted {dict(pair.fwd.reasons)}"
        assert_same(f"fwd differs from Linux; {counted}", seen, wanted)
        assert not self.is_tame or pair.fwd.inside.forwarded() == by_linux, \
            f"Linux forwarded some behind fwd; {counted}"
        assert pair.fwd.daemon.ask("verify").startswith("fwd agrees")
        return sum(meaning(frame) == frame for frame in wanted), _fast_packets(pair.fwd) - fast

    def check(self, pair, steps=3, packets=300):
        """Returns what _compare() does, summed over the steps."""
        forwarded = fast = 0
        try:
            self._begin(pair)
            for step in range(steps):
                self._apply(pair, {family: [*self._change_routes(family, 8 if step else 24),
                                            *self._change_rules(family, 4 if step else 6)]
                                   for family in FAMILIES})
                counts = self._compare(pair, self._packets(packets))
                forwarded, fast = forwarded + counts[0], fast + counts[1]
        except Exception as error:
            error.add_note("\n".join(self.log))
            raise
        finally:
            self._end(pair)
        return forwarded, fast


def _fast_packets(fwd):
    totals = fwd.at_rest()["totals"]
    return totals["sent"] - totals["from_linux"]


def _outcome(frames):
    """Without what depends on time: Linux sends few errors to one address, and solicits once."""
    def is_steady(gist):
        if isinstance(gist, Icmp):
            return gist.kind not in REASSEMBLY_TIMEOUTS and any(
                ip_address(gist.to) in family.sources for family in FAMILIES)
        return not isinstance(gist, Solicitation)

    return [comparable(frame) for frame in frames if is_steady(meaning(frame))]
