"""Random matches in nft's language, with the sets that they need."""

from typing import Callable, NamedTuple

from rig.firewall.packets import GROUPS, HOP_BY_HOP, ICMP, OPTIONS, ROUTING, TCP, UDP
from rig.firewall.ruleset import address, address_bits, edges, prefix, weighted
from rig.plan import PORTS, ROUTER, V4, V6, mac

HAVE_INPUT = ("ingress", "prerouting", "input", "forward")
HAVE_OUTPUT = ("forward", "postrouting", "egress")


class Field(NamedTuple):
    expression: str
    bits: int
    draw: Callable
    aim: str = ""  # the field of a Packet that decides it
    type: str = ""  # if it may be the key of a named set, or part of one
    show: Callable = str
    is_ordered: bool = True


class Matches:
    """Makes the parts of one rule, which agree on a family and a protocol. Either may be None.

    So may `hook`, for a chain that several hooks lead to. `aim` fills with what packets need in
    order to match.
    """

    def __init__(self, table, hook, family, protocol):
        self.table, self.hook, self.family, self.protocol = table, hook, family, protocol
        self.chance, self.values = table.chance, table.values
        self.ip = {V4: "ip", V6: "ip6", None: None}[family]
        self.aim = {"family": [family]} if family else {}
        if protocol in ("tcp", "udp", "icmp"):
            self.aim["protocol"] = [{"tcp": TCP, "udp": UDP, "icmp": ICMP.get(family)}[protocol]]

    def address(self, name):
        family = self.family
        return Field(f"{self.ip} {name}", address_bits(family),
                     lambda: getattr(self.values, name)(family), name, f"{family}_addr",
                     lambda number: address(family, number))

    def port(self, name):
        return Field(f"{self.protocol} {name}", 16, self.values.port, name, "inet_service")

    def _network_fields(self):
        values, ip, is_v4 = self.values, self.ip, self.family is V4
        return [self.address("saddr"), self.address("daddr")] * 3 + [
            Field("ip ttl" if is_v4 else "ip6 hoplimit", 8, values.ttl, "ttl"),
            Field(f"{ip} dscp", 6, values.dscp, is_ordered=False),
            Field(f"{ip} length", 16, lambda: values.size() + 28),
            Field(f"@nh,{14 if is_v4 else 10},2", 2, lambda: self.chance.randrange(4),
                  is_ordered=False)]

    def _transport_fields(self):
        values = self.values
        if self.protocol == "icmp":
            icmp = "icmp" if self.family is V4 else "icmpv6"
            return [Field(f"{icmp} type", 8, lambda: values.icmp_type(self.family)),
                    Field(f"{icmp} code", 8, values.icmp_code)]
        data = 160 if self.protocol == "tcp" else 64
        return [self.port("sport"), self.port("dport")] * 3 + [
            Field(f"@th,{data},16", 16, values.word, "word")]

    def _interface_fields(self):
        names = self.table.interfaces
        # An interface that the hook lacks is asked for too, now and then.
        sides = [side for side, hooks in (("i", HAVE_INPUT), ("o", HAVE_OUTPUT))
                 if self.hook in hooks or self.chance.random() < 0.3]
        return [field for side in sides for field in (
            Field(f"{side}if", 0, lambda: self.chance.choice(PORTS), "", "iface_index",
                  names.__getitem__, False),
            Field(f"{side}ifname", 0, lambda: self.chance.randrange(4), "", "ifname",
                  lambda index: '"{}"'.format([*names, "em"][index]), False),
            Field(f"{side}ifgroup", 0, lambda: self.chance.choice((0, *GROUPS.values())),
                  is_ordered=False))]

    def fields(self):
        values = self.values
        fields = [Field("meta mark", 32, values.mark, type="mark"),
                  Field("meta length", 16, lambda: values.size() + 40), *self._interface_fields()]
        if self.family:
            fields += self._network_fields()
        if self.protocol:
            return fields + self._transport_fields()
        names = ["meta l4proto", *{V4: ["ip protocol"], V6: ["ip6 nexthdr"], None: []}[self.family]]
        return fields + [Field(self.chance.choice(names), 8,
                               lambda: values.protocol(self.family or V4), "", "inet_proto")]

    def _aim_at(self, field, low, high):
        if field.aim:
            self.aim.setdefault(field.aim, []).extend(edges(low, high, field.bits))

    def _shown(self, field, low, high):
        self._aim_at(field, low, high)
        return field.show(low) if low == high else f"{field.show(low)}-{field.show(high)}"

    def _spans(self, field, count, has_intervals):
        """Up to `count` ranges that do not overlap, though some touch."""
        points = sorted({field.draw() for _ in range(count)})
        if not (has_intervals and field.is_ordered):
            return [(point, point) for point in points]
        ends = [point - 1 for point in points[1:]] + [min(points[-1] + 9, (1 << field.bits) - 1)]
        return [(low, self.chance.choice((low, end, min(low + 3, end), (low + end) // 2)))
                for low, end in zip(points, ends)]

    def _elements(self, key, has_intervals, count):
        elements = []
        for span in self._spans(key[0], count, has_intervals):
            spans = [span] + [self.chance.choice(self._spans(field, 2, has_intervals))
                              for field in key[1:]]
            elements.append(" . ".join(self._shown(field, *span)
                                       for field, span in zip(key, spans)))
        return elements

    def lookup(self, value_type="", value=None):
        """Returns a key and a set, or a map in which `value` gives each element its value."""
        chance = self.chance
        is_named, parts = chance.random() < 0.5, chance.choice((1, 1, 1, 2, 2, 3))
        fields = [field for field in self.fields() if field.type or not is_named and parts == 1]
        key = list({field.expression: field for field in chance.choices(fields, k=parts)}.values())
        # nft 1.0.6 garbles ranges of what is in the host's byte order, within a concatenation.
        has_intervals = chance.random() < 0.5 and all(
            field.is_ordered and (len(key) == 1 or not field.expression.startswith("meta"))
            for field in key)
        elements = self._elements(key, has_intervals, chance.choice((2, 3, 5, 9, 40, 300)))
        if is_named and not has_intervals and chance.random() < 0.1:
            elements.append("*")
        if is_named:
            found = self.table.named_set(" . ".join(field.type for field in key), has_intervals,
                                         elements, value_type, value)
        else:
            found = "{ %s }" % ", ".join(f"{element} : {value()}" if value else element
                                         for element in elements)
        return " . ".join(field.expression for field in key), found

    def _negation(self):
        return "!= " if self.chance.random() < 0.15 else ""

    def _in_set(self):
        key, found = self.lookup()
        return f"{key} {self._negation()}{found}"

    def equal(self, field):
        value = field.draw()
        return f"{field.expression} {self._shown(field, value, value)}"

    def in_range(self, field, negation=""):
        low, high = sorted((field.draw(), field.draw()))
        return f"{field.expression} {negation}{self._shown(field, low, high)}"

    def in_prefix(self, field, negation=""):
        low, high, length = prefix(self.chance, self.family, field.draw())
        self._aim_at(field, low, high)
        return f"{field.expression} {negation}{field.show(low)}/{length}"

    def _comparison(self):
        chance = self.chance
        field = chance.choice(self.fields())
        form = chance.choice(("equal", "equal", "range", "order", "mask", "prefix", "prefix"))
        if form == "prefix" and field.type.endswith("_addr"):
            return self.in_prefix(field, self._negation())
        if form == "range" and field.is_ordered:
            return self.in_range(field, self._negation())
        value = field.draw()
        self._aim_at(field, value, value)
        if form == "mask" and field.is_ordered and field.type != "inet_proto":
            mask = chance.getrandbits(field.bits) & chance.getrandbits(field.bits) | 1
            return (f"{field.expression} & {field.show(mask)} {self._negation() or '== '}"
                    f"{field.show(value & mask)}")
        if form == "order" and field.is_ordered:
            return f"{field.expression} {chance.choice(('<', '<=', '>', '>='))} {field.show(value)}"
        return f"{field.expression} {self._negation()}{field.show(value)}"

    def _tcp_flags(self):
        flags, mask = self.values.flags(), self.chance.choice((0x02, 0x12, 0x17, 0x3f, 0xff))
        self.aim["flags"] = [flags]
        return self.chance.choice((f"tcp flags & {mask} {self._negation() or '== '}{flags & mask}",
                                   "tcp flags syn", "tcp flags { syn, syn | ack, rst }"))

    def _fragment(self):
        self.aim["fragment"] = ["", "first", "later"]
        if self.family is V4:
            return f"ip frag-off & {self.chance.choice(('0x1fff', '0x3fff', '0x4000'))} != 0"
        return self.chance.choice(("exthdr frag exists", "exthdr frag missing", "frag frag-off 0",
                                   "frag frag-off != 0", "frag more-fragments 1",
                                   "frag nexthdr { 6, 60 }"))

    def _extension_header(self):
        self.aim["extensions"] = [(ROUTING,), (OPTIONS,), (OPTIONS, ROUTING), (HOP_BY_HOP,)]
        return self.chance.choice(("rt type 0", "rt type != 0", "rt seg-left 0", "rt hdrlength 2",
                                   "exthdr rt exists", "exthdr dst exists", "exthdr dst missing",
                                   "exthdr hbh exists", "dst nexthdr { 6, 17 }", "dst nexthdr 43"))

    def _fib(self):
        choices = ["fib daddr type local", "fib daddr type != { local, broadcast, multicast }",
                   "fib saddr type unicast", "fib daddr type { blackhole, prohibit }",
                   "fib daddr type unreachable", "fib saddr type != unicast"]
        if self.hook in ("prerouting", "input", "forward"):
            choices += ["fib daddr . iif type local", "fib daddr . iif type unicast"]
        if self.hook == "prerouting":
            name = self.chance.choice(self.table.interfaces)
            choices += 2 * ["fib saddr . iif oif missing", "fib saddr . mark . iif oif exists",
                            "fib saddr oif 0", f"fib daddr oif {name}",
                            f'fib saddr oifname "{name}"']
        return self.chance.choice(choices)

    def _wildcard(self):
        name = self.chance.choice(("em", "em1", "e", "eth"))
        return f'{self.chance.choice("io")}ifname {self._negation()}"{name}*"'

    def _ethernet(self):
        return self.chance.choice((f"ether daddr {mac(self.chance.choice(PORTS), ROUTER)}",
                                   "ether saddr & 00:00:00:00:00:03 == 00:00:00:00:00:01"))

    def _other_meta(self):
        choices = ["meta pkttype host", "meta iiftype ether"]
        if self.family and self.table.family == "inet":
            choices.append(f"meta nfproto {self.family}")
        elif self.family:
            choices.append(f"meta protocol {self.ip}")
        return self.chance.choice(choices)

    def _limit(self):
        """Whether these match depends neither on time nor on the order of packets."""
        return self.chance.choice(("limit rate 1000/second burst 100000 packets",
                                   "limit rate over 1000/second burst 100000 packets",
                                   "limit rate 100 mbytes/second",
                                   "limit rate over 1 bytes/second"))

    def any(self):
        is_ip_hook = self.hook not in ("ingress", "egress", None)
        return weighted(self.chance, {
            self._comparison: 12, self._in_set: 7, self._wildcard: 1, self._limit: 0.5,
            self._other_meta: 0.5, self._fib: 2 * is_ip_hook,
            self._ethernet: 0.5 * (self.hook in HAVE_INPUT),
            self._tcp_flags: 3 * (self.protocol == "tcp"), self._fragment: bool(self.family),
            self._extension_header: 2 * (self.family is V6)})()
