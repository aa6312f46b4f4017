"""Endless random changes to a router's interfaces, routes and neighbours."""

import random
import re
from ipaddress import ip_network

from rig.plan import FAMILIES, mac

HOSTS = range(30, 34)
OBJECTS, GROUPS = range(1, 9), range(11, 14)


class Churn:
    """Changes at random, on em1 and em2. Linux refuses those that make no sense at the time."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.prefixes = {
            family: [ip_network((family.far(self.rng.randrange(8, 12), self.rng.randrange(256)),
                                 self.rng.choice(lengths)), strict=False) for _ in range(40)]
            for family, lengths in zip(FAMILIES, ((22, 23, 24, 25, 27, 30, 32),
                                                  (46, 47, 48, 64, 121, 126, 128)))}

    def via(self, family):
        port = self.rng.choice((1, 2))
        return f"via {family.near(port, self.rng.choice(HOSTS))} dev em{port}"

    def change(self):
        pick = self.rng.choice
        family, port, host = pick(FAMILIES), pick((1, 2)), pick(HOSTS)
        route = f"{pick(self.prefixes[family])} metric {pick((1, 2, 3))}"
        base, neighbor = 100 * family.version, f"{family.near(port, host)} dev em{port}"
        members = "/".join(str(base + number) for number in self.rng.sample(OBJECTS, 2))
        lines, weights = zip(
            (f"route replace {route} {self.via(family)}", 20),
            (f"route append {route} {self.via(family)}", 4),
            (f"route replace {route} nexthop {self.via(family)} nexthop {self.via(family)}", 6),
            (f"route replace {route} nhid {base + pick([*OBJECTS, *GROUPS])}", 12),
            (f"route replace blackhole {route}", 3),
            (f"route del {route}", 15),
            (f"nexthop replace id {base + pick(OBJECTS)} {self.via(family)}", 12),
            (f"nexthop replace id {base + pick(GROUPS)} group {members}", 5),
            (f"nexthop del id {base + pick([*OBJECTS, *GROUPS])}", 2),
            (f"neighbor replace {neighbor} lladdr {mac(pick((1, 2)), host)}", 20),
            (f"neighbor replace {neighbor} nud none\nneighbor del {neighbor}", 2),
            (f"address replace {family.address(port)} dev em{port}", 6),
            (f"address del {family.address(port)} dev em{port}", 0.3),
            (f"link set em{port} mtu {pick((1400, 1500))}", 1),
            (f"link set em{port} down", 0.2),
            (f"link set em{port} up", 4))
        return self.rng.choices(lines, weights)[0]


class PolicyChurn(Churn):
    """Also spreads the routes over tables, and changes rules and the interfaces above the twins."""

    VRFS = {"red": 1000, "blue": 70_000}

    def __init__(self, seed, has_vrfs_and_bonds=False):
        super().__init__(seed)
        self.has_vrfs_and_bonds = has_vrfs_and_bonds
        self.tables = ["main", "main", "default", 7, *self.VRFS.values()]
        self.interfaces = {1: ["em1", "em1", "top1"], 2: ["em2", "em2", "top2"]}
        if has_vrfs_and_bonds:
            self.interfaces[2] += ["bond0", "bond0"]
        self.present = []

    def _link_change(self):
        pick = self.rng.choice
        port, vrf = pick((1, 2)), pick(list(self.VRFS))
        changes = {f"link add top{port} link em{port} up type macvlan mode bridge": 6,
                   f"link del top{port}": 1}
        if self.has_vrfs_and_bonds:
            name = pick(self.interfaces[port])
            changes |= {f"link add {vrf} up type vrf table {self.VRFS[vrf]}": 8,
                        f"link del {vrf}": 0.5, f"link set {name} master {vrf}": 4,
                        f"link set {name} nomaster": 1,
                        "link add bond0 up type bond mode balance-xor": 3, "link del bond0": 0.5,
                        "link set em2 down\nlink set em2 master bond0\nlink set em2 up": 2}
        return self.rng.choices(list(changes), changes.values())[0]

    def change(self):
        names = {str(port): self.rng.choice([name for name in some if name in self.present])
                 for port, some in self.interfaces.items()}
        line = re.sub(r"(via \S+ )?dev em(\d)", lambda found: (
            f"{found[1]}dev {names[found[2]]} onlink" if found[1] else f"dev {names[found[2]]}"),
            super().change())
        line = line.replace("blackhole", self.rng.choice(("blackhole", "throw")))
        return line.replace(" metric", f" table {self.rng.choice(self.tables)} metric")

    def rule_change(self, family):
        pick = self.rng.choice
        priority = f"priority {pick(range(500, 1600, 200))}"
        if self.rng.random() < 0.45:
            return f"rule del {priority}"
        selector = pick(("", "fwmark 1", "fwmark 2", "not fwmark 1", f"from {family.sources}",
                         f"iif {pick(self.interfaces[pick((1, 2))])}", "ipproto tcp dport 80",
                         f"to {pick(self.prefixes[family])}"))
        suppress = pick(("", "", f"suppress_prefixlength {pick(self.prefixes[family]).prefixlen}"))
        return f"rule add {priority} {selector} lookup {pick(self.tables)} {suppress}"

    def _change_links(self, fwd):
        """Apart from the rest, as `ip` ends a batch at the name of a missing interface."""
        lines = [self._link_change() for _ in range(3)]
        shown = fwd.inside.run("sh", "-c", "".join(
            f"ip {line}; " for line in "\n".join([*lines, "-brief link"]).splitlines()))
        self.present = re.findall(r"(?m)^\w+", shown)

    def check(self, fwd, rounds, changes):
        """After each round of changes, fwd must have Linux's own answers."""
        compared = 0
        for _ in range(rounds):
            for family in FAMILIES:
                self._change_links(fwd)
                _force(fwd, [self.rule_change(family) for _ in range(4)], f"-{family.version}")
                _force(fwd, [self.change() for _ in range(changes // 2)])
            _force(fwd, ["link set em1 up", "link set em2 up"])
            for port in (1, 2):
                fwd.await_link(port, True)
            agreed = re.match(r"fwd agrees with Linux at (\d+) addresses, and leaves (\d+)",
                              fwd.daemon.ask("verify"))
            compared += int(agreed[1]) - int(agreed[2])
        assert compared > 50 * rounds and fwd.stats()["tables"]["kept"] > 0


def _force(router, lines, *options):
    assert router.inside.run("ip", *options, "-force", "-batch", "-", check=False,
                             stdin="\n".join([*lines, "link show lo\n"])), "ip gave up halfway"
