"""Random tables for iptables-nft and ip6tables-nft."""

from itertools import count

from rig.firewall.packets import ICMP, OPTIONS, ROUTING, TCP, UDP
from rig.firewall.ruleset import DOORSTEP, Line, address, address_bits, edges, prefix, weighted
from rig.plan import V4

BUILT_IN = {"raw": ["PREROUTING"], "filter": ["INPUT", "FORWARD"],
            "mangle": ["PREROUTING", "INPUT", "FORWARD", "POSTROUTING"]}
FLAG_NAMES = ("FIN", "SYN", "RST", "PSH", "ACK", "URG")


def _flags(bits):
    return ",".join(name for bit, name in enumerate(FLAG_NAMES) if bits >> bit & 1) or "NONE"


class Options:
    """Makes the options of one rule. `aim` fills with what packets need in order to match."""

    def __init__(self, table, hook, protocol):
        self.table, self.hook, self.protocol = table, hook, protocol
        self.chance, self.values, self.family = table.chance, table.values, table.family
        self.aim = {"family": [self.family]}
        self.words = []
        if protocol:
            self.aim["protocol"] = [protocol]
            self.words.append(f"-p {protocol}")

    def _not(self):
        return "! " if self.chance.random() < 0.15 else ""

    def _span(self, name, draw, bits):
        low, high = sorted((draw(), draw())) if self.chance.random() < 0.5 else [draw()] * 2
        self.aim.setdefault(name, []).extend(edges(low, high, bits))
        return low, high

    def _prefix(self, name):
        low, high, length = prefix(self.chance, self.family,
                                   getattr(self.values, name)(self.family))
        self.aim[name] = edges(low, high, address_bits(self.family))
        return f"{self._not()}-{name[0]} {address(self.family, low)}/{length}"

    def source(self):
        return self._prefix("saddr")

    def destination(self):
        return self._prefix("daddr")

    def _ports(self, name):
        low, high = self._span(name, self.values.port, 16)
        return str(low) if low == high else f"{low}:{high}"

    def source_port(self):
        return f"{self._not()}--sport {self._ports('sport')}"

    def destination_port(self):
        return f"{self._not()}--dport {self._ports('dport')}"

    def _multiport(self):
        option = self.chance.choice(("sports", "dports", "ports"))
        names = [option[:-1]] if option != "ports" else ["sport", "dport"]
        ports = [self._ports(self.chance.choice(names)) for _ in range(self.chance.randint(1, 7))]
        return f"-m multiport {self._not()}--{option} {','.join(ports)}"

    def _tcp_flags(self):
        flags, mask = self.values.flags(), self.chance.choice((0x02, 0x12, 0x17, 0x3f))
        self.aim["flags"] = [flags]
        return f"{self._not()}--tcp-flags {_flags(mask)} {_flags(flags & mask)}"

    def _icmp_type(self):
        kind = str(self.values.icmp_type(self.family))
        kinds = [kind, f"{kind}/{self.values.icmp_code()}", "any" if self.family is V4 else kind]
        option = "--icmp-type" if self.family is V4 else "--icmpv6-type"
        return f"{self._not()}{option} {self.chance.choice(kinds)}"

    def _interface(self, option):
        name = self.chance.choice([*self.table.interfaces, "em+", "em1+", "eth+"])
        return f"{self._not()}{option} {name}"

    def _input(self):
        return self._interface("-i")

    def _output(self):
        return self._interface("-o")

    def _iprange(self):
        words = "-m iprange"
        for name, option in self.chance.sample((("saddr", "src"), ("daddr", "dst")),
                                               self.chance.randint(1, 2)):
            span = self._span(name, lambda: getattr(self.values, name)(self.family),
                              address_bits(self.family))
            ends = "-".join(address(self.family, end) for end in span)
            words += f" {self._not()}--{option}-range {ends}"
        return words

    def _addrtype(self):
        kinds, is_limited = ["LOCAL", "LOCAL", "MULTICAST"], False
        if self.family is V4:
            kinds += ["UNICAST", "UNICAST,LOCAL", "UNREACHABLE", "BROADCAST", "BLACKHOLE,PROHIBIT"]
            is_limited = self.hook in ("PREROUTING", "INPUT") and self.chance.random() < 0.3
        return (f"-m addrtype {self._not()}--{self.chance.choice(('src', 'dst', 'dst'))}-type "
                f"{self.chance.choice(kinds)}{' --limit-iface-in' * is_limited}")

    def _ttl(self):
        name, test = "ttl" if self.family is V4 else "hl", self.chance.choice(("eq", "lt", "gt"))
        return f"-m {name} {self._not() if test == 'eq' else ''}--{name}-{test} {self.values.ttl()}"

    def _mark(self):
        mask = self.chance.choice((0xffffffff, 0xff, 0x101))
        return f"-m mark {self._not()}--mark {self.values.mark() & mask}/{mask}"

    def _fragment(self):
        self.aim["fragment"] = ["", "first", "later"]
        return f"{self._not()}-f"

    def _routing_header(self):
        self.aim["extensions"] = [(ROUTING,), (OPTIONS, ROUTING), (OPTIONS,)]
        return f"-m rt {self._not()}{self.chance.choice(('--rt-type 0', '--rt-segsleft 0:1'))}"

    def _length(self):
        low, high = sorted(self.values.size() + 40 for _ in range(2))
        return f"-m length {self._not()}--length {low}:{high}"

    def _dscp(self):
        return f"-m dscp {self._not()}--dscp {self.values.dscp()}"

    def _limit(self):
        return "-m limit --limit 1000/second --limit-burst 10000"

    def _comment(self):
        return '-m comment --comment "a remark"'

    def add_some(self, how_many):
        has_ports = self.protocol in (TCP, UDP)
        choices = {
            self.source: 3, self.destination: 3, self.source_port: 2 * has_ports,
            self.destination_port: 3 * has_ports, self._tcp_flags: 3 * (self.protocol == TCP),
            self._icmp_type: 9 * (self.protocol == ICMP[self.family]),
            self._input: 2 * (self.hook != "POSTROUTING"),
            self._output: 2 * (self.hook not in ("PREROUTING", "INPUT")),
            self._fragment: self.family is V4, self._multiport: 4 * has_ports, self._iprange: 2,
            self._addrtype: 2, self._ttl: 2, self._mark: 2, self._limit: 0.5, self._comment: 0.5,
            self._routing_header: self.family is not V4, self._length: 1, self._dscp: 1}
        chosen = {weighted(self.chance, choices) for _ in range(how_many)}
        # In this order, as the protocol's own options must come before any other match.
        self.words += [option() for option in choices if option in chosen]


class Table:
    """Adds itself to `ruleset`."""

    def __init__(self, ruleset, values, family, name, interfaces, slow_share):
        self.ruleset, self.values, self.chance = ruleset, values, values.chance
        self.family, self.name = family, name
        self.interfaces, self.slow_share = interfaces, slow_share
        self.names = count()
        self._add(f"-N {DOORSTEP}")
        self._add(f"-A {DOORSTEP} -j DROP")

    def _add(self, words, slow_end=""):
        tool = "iptables-nft" if self.family is V4 else "ip6tables-nft"
        self.ruleset.lines.append(Line(tool, words, self.name, slow_end))

    def _slow_end(self):
        return self.chance.choice(["-j LOG"] + ["-j REJECT"] * (self.name == "filter"))

    def _target(self, targets, drops):
        target, mark = self.chance.choice(targets or [None]), self.values.mark()
        return weighted(self.chance, {
            "": 5, "-j ACCEPT": 2, "-j DROP": drops, "-j RETURN": 1,
            f"-j {target}": 5 * bool(target), f"-g {target}": 2 * bool(target),
            f"-j MARK --set-mark {mark}": 1, f"-j MARK --set-xmark {mark}/0xff00": 1,
            f"-j DSCP --set-dscp {self.values.dscp()}": 2 * (self.name == "mangle"),
            "-j CT --notrack": self.name == "raw"})

    def _rule(self, chain, hook, targets, is_five_tuple=False):
        chance = self.chance
        protocol = chance.choice((TCP, UDP) if is_five_tuple else
                                 (TCP, TCP, UDP, ICMP[self.family], None, None))
        options = Options(self, hook, protocol)
        if is_five_tuple:
            options.words += [options.source(), options.destination(), options.destination_port()]
        else:
            options.add_some(chance.choice((1, 1, 2, 2, 3)))
        self.ruleset.aims.append(options.aim)
        words = f"-A {chain} {' '.join(options.words)}"
        if chance.random() < self.slow_share / (8 if is_five_tuple else 1):
            self._add(words, self._slow_end())
        else:
            self._add(f"{words} {self._target(targets, len(options.words) - 0.8)}")

    def _fill(self, chain, hook, targets, run=0):
        for is_five_tuple, rules in ((False, self.chance.randint(1, 5)), (True, run), (False, 1)):
            for _ in range(rules):
                self._rule(chain, hook, targets, is_five_tuple)

    def add_base_chain(self, run):
        hook, targets = self.chance.choice(BUILT_IN[self.name]), []
        for _ in range(self.chance.randint(0, 2)):
            name = f"c{next(self.names)}"
            self._add(f"-N {name}")
            self._fill(name, hook, targets)
            targets.append(name)
        self._fill(hook, hook, targets, run)
        if self.chance.random() < 0.15:
            self._add(f"-A {hook} {'-m ttl --ttl-gt' if self.family is V4 else '-m hl --hl-gt'} 3 "
                      "-j ACCEPT")
            self._add(f"-P {hook} DROP")
