"""Ways to build the plan's three ports: on the twins themselves, on VLANs, on a bond and so on.

A topology changes the interfaces and nothing else, so probes that are written for the plan hold in
all of them. To compare another with Linux on every kind of packet, add it to TOPOLOGIES.
"""

import re
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from lab.waiting import wait_for

from rig import plan
from rig.cases import CASES
from rig.plan import FAMILIES, PORTS, ROUTER, mac
from rig.routers import SLOW_TIMERS

LOWER = 0xf1  # ends the MAC of a twin that has left its own to a macvlan


@dataclass
class Topology:
    # The interface that gets a port's addresses, where that is not its twin.
    interfaces: dict = field(default_factory=dict)
    # Lines for `ip` that make the interfaces. Whatever they add with `link add NAME` is deleted.
    links: list = field(default_factory=list)
    vlans: dict = field(default_factory=dict)  # as in Router
    macvlans: tuple = ()  # the ports whose MAC is a macvlan's, and so not their twin's
    vrf: str = ""  # gets the routes
    ruleset: str = ""  # for nft
    # Whether fwd must forward ordinary transit itself. If not, Linux must forward all of it.
    is_fast: bool = True
    leaves_traces: bool = False  # so that the routers cannot serve another test
    lost_cases: tuple = ()  # which Linux drops here, though not on the twins
    unpredictable_cases: tuple = ()

    def interface(self, port):
        return self.interfaces.get(port, f"em{port}")

    def translated(self, lines):
        """Lines for `ip` that were written for the twins."""
        lines = (re.sub(r"(?<=dev )em(\d)", lambda twin: self.interface(int(twin[1])), line)
                 for line in lines)
        return [f"{line} vrf {self.vrf}" if self.vrf and line.startswith("route") else line
                for line in lines]

    def probes(self):
        """Every case, by name, with what is to be expected of it here."""
        return {name: self._adapted(name, make()) for name, make in CASES.items()
                if name not in self.unpredictable_cases}

    def _adapted(self, name, probe):
        port, data = probe.frame
        if name in self.lost_cases:
            probe = probe._replace(outcome=[])
        # fwd looks behind a tag only for IP to its own MAC, and counts the rest as `vlan`.
        is_for_all = data[0] & 1 and probe.reason in ("broadcast", "multicast")
        if port in self.vlans and (is_for_all or probe.reason == "not_ip"):
            probe = probe._replace(reason="vlan")
        # A macvlan makes its twin promiscuous, and fwd takes only IP for the macvlan's MAC.
        is_for_macvlan = data[:6].hex(":") == mac(port, ROUTER)
        if port in self.macvlans and (probe.reason == "other_mac" or (
                is_for_macvlan and probe.reason in ("vlan", "not_ip"))):
            probe = probe._replace(reason="promiscuous")
        return probe

    @contextmanager
    def built_on(self, pair):
        for router in pair:
            self._build(router)
        try:
            yield pair
        finally:
            for router in pair:
                self._remove(router)

    def _build(self, router):
        router.inside.ip(*_without_addresses(),
                         *(f"link set em{port} address {mac(port, LOWER)}"
                           for port in self.macvlans), *self.links,
                         *(f"link set {self.interface(port)} up" for port in PORTS))
        names = self.interfaces.values()
        for line in self.links:
            if " type bridge" in line:
                _await_bridge(router, line.split()[2])
        router.inside.sysctl({f"ipv4/conf/{name}/forwarding": 1 for name in names} | {
            f"{family}/neigh/{name}/{key}": value
            for family in FAMILIES for name in names for key, value in SLOW_TIMERS.items()})
        router.inside.sysctl({"ipv4/conf/all/arp_ignore": 1} if self.macvlans else {})
        if self.ruleset:
            router.inside.run("nft", "--file", "-", stdin=self.ruleset)
        router.vlans = self.vlans
        router.ip(*self.translated(line for part in (plan.addresses, plan.neighbors, plan.routes)
                                   for port in PORTS for line in part(port)))
        router.exchange([])

    def _remove(self, router):
        added = [line.split()[2] for line in self.links if line.startswith("link add")]
        if self.ruleset:
            router.inside.run("nft", "flush ruleset")
        router.inside.ip(*(f"link delete {name}" for name in reversed(added)),
                         *(f"link set em{port} address {mac(port, ROUTER)}"
                           for port in self.macvlans),
                         *(f"link set em{port} up" for port in PORTS))
        router.inside.sysctl({"ipv4/conf/all/arp_ignore": 0} if self.macvlans else {})
        router.vlans = {}
        for port in PORTS:
            if any(f"em{port} master" in line for line in self.links):  # which took it down
                router.await_link(port, True)
        router.reset()
        router.exchange([])


def _await_bridge(router, name):
    """It forwards only once Linux has got round to its port's carrier, and then to its own."""
    def forwards():
        ports = router.inside.run("ip", "-details", "link", "show", "master", name)
        return "state forwarding" in ports and "state DOWN" not in router.inside.ip(
            f"link show {name}")

    wait_for(f"{name} to forward", forwards)


def _without_addresses():
    """Linux keeps an IPv6 route whose gateway is no longer on a subnet of the router."""
    return [*(f"route delete {family.network(port) if port else family.sources}"
              for family in FAMILIES for port in PORTS),
            *(f"address delete {family.address(port)} dev em{port}"
              for family in FAMILIES for port in PORTS)]


def on_vlans(vlans):
    """`vlans` gives a twin's number and a tag for some of the ports."""
    names = {port: f"em{twin}.{tag}" for port, (twin, tag) in vlans.items()}
    return Topology(names, vlans=vlans, links=[
        f"link add {names[port]} link em{twin} address {mac(port, ROUTER)} type vlan id {tag}"
        for port, (twin, tag) in vlans.items()])


def bond(name, options, *ports):
    """Lines that make a bond. It gets the MAC of the first of its ports."""
    return [f"link add {name} up type bond num_grat_arp 0 {options}",
            *(f"link set em{port} {step}" for port in ports for step in ("down", f"master {name}"))]


def macvlan(port, lower, mode="private"):
    return f"link add top{port} link {lower} address {mac(port, ROUTER)} type macvlan mode {mode}"


def in_a_vrf(topology):
    """Its ip rule stays, and Linux checks sources in full from a namespace's first rule on."""
    return replace(
        topology, vrf="red", leaves_traces=True,
        links=[*topology.links, "link add red up type vrf table 1000",
               *(f"link set {topology.interface(port)} master red" for port in PORTS)],
        lost_cases=("ipv4_from_what_linux_allows_directed_broadcast",
                    "ipv6_to_subnet_router_anycast"),
        # Linux looks for the sender on whichever of the VRF's links has the first fe80::/64.
        unpredictable_cases=("ipv6_from_link_local",))


ON_MACVLANS = Topology({0: "top0", 1: "top1"}, macvlans=(0, 1),
                       links=[macvlan(0, "em0"), macvlan(1, "em1", "bridge")])

VLANS_ON_BONDS = [
    *bond("bond0", "mode balance-xor", 0), "link add bond0.10 link bond0 up type vlan id 10",
    *bond("bond1", "mode active-backup", 1), "link add bond1.20 link bond1 up type vlan id 20"]

# All the levels that there can be.
STACKED = Topology({0: "top0", 1: "top1"}, vlans={0: (0, 10), 1: (1, 20)}, macvlans=(0, 1), links=[
    *VLANS_ON_BONDS, macvlan(0, "bond0.10"), macvlan(1, "bond1.20", "vepa")])

TOPOLOGIES = {
    "twins": Topology(),
    "from_a_vlan": on_vlans({0: (0, 10)}),
    "to_two_vlans_of_one_twin": on_vlans({1: (1, 20), 2: (1, 4094)}),
    "between_vlans": on_vlans({0: (0, 10), 1: (1, 10), 2: (2, 1)}),
    "between_bonds": Topology({0: "bond0", 1: "bond1"}, links=[
        *bond("bond0", "mode balance-xor", 0), *bond("bond1", "mode active-backup", 1)]),
    "on_macvlans_on_vlans_on_bonds": STACKED,
    "behind_a_firewall": Topology(ruleset="""table inet filter {
        chain transit { type filter hook forward priority 0; udp dport 666 drop; }
    }"""),
    "in_a_vrf": in_a_vrf(Topology()),
    # Transit passes only if it has met prerouting by its interface, and then by the VRF's device.
    "on_vlans_on_bonds_in_a_vrf_behind_a_firewall": in_a_vrf(Topology(
        {0: "bond0.10", 1: "bond1.20"}, VLANS_ON_BONDS, STACKED.vlans, ruleset="""table inet t {
        chain early { type filter hook prerouting priority 0;
            iifname { "bond0.10", "bond1.20" } meta mark set 1
            iifname "red" meta mark 1 meta mark set 2; }
        chain transit { type filter hook forward priority 0; policy drop;
            iifname "red" meta mark 2 oifname { "bond0.10", "bond1.20", "em2" } accept; }
    }""")),
}
