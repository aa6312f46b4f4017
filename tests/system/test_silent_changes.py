"""What Linux changes without a notification is followed, and other interfaces cost no resync."""

import json

import pytest
from lab.waiting import wait_for
from scapy.layers.inet import ICMP, IP
from scapy.layers.inet6 import ICMPv6EchoReply, ICMPv6PacketTooBig, IPv6

from rig.frames import arriving, leaving, unfragmentable
from rig.pair import router_pair
from rig.plan import FAMILIES, ROUTER, V4, V6
from rig.probes import answered, forwarded

SIDE = 9  # the subnet on the veth, which is no port
ADD_VETH = "link add side0 up type veth peer name side1", "link set side1 up"


def numbered():
    return [f"address add {V4.address(SIDE)} dev side0",
            f"address add {V6.address(SIDE)} dev side0 nodad"]


def routed(*networks):
    return [f"route add {family.network(net)} via {family.gateway(SIDE)}"
            for family in FAMILIES for net in networks]


def resyncs(fwd):
    return fwd.stats()["tables"]["resyncs"]


def routes_in_linux(fwd, family):
    """Without the link-local and multicast routes of other interfaces, which fwd does not keep."""
    routes = json.loads(fwd.inside.run("ip", f"-{family.version}", "-json", "route", "show",
                                       "table", "all"))
    return sum(len(route["nexthops"]) if family is V6 and "nexthops" in route else 1
               for route in routes
               if not (route["dst"] in ("fe80::/64", "ff00::/8")
                       and route["dev"].startswith("side")))


def assert_in_step(fwd):
    """Waits, as IPv6 adds an address's routes a moment after the address."""
    wait_for("fwd to have the routes that Linux has", lambda: all(
        fwd.stats()["tables"][f"{family}_routes"] == routes_in_linux(fwd, family)
        for family in FAMILIES))
    fwd.daemon.ask("verify")


@pytest.mark.parametrize("ipv6_is_silent", [0, 1])
def test_a_veth_with_a_few_routes_comes_flaps_and_goes_without_a_resync(fwd, ipv6_is_silent):
    fwd.sysctl({"ipv6/route/skip_notify_on_dev_down": ipv6_is_silent})
    before = resyncs(fwd)
    for lines in (ADD_VETH, numbered(), routed(50, 51), ["link set side1 down"],
                  ["link set side0 down"], ["link set side1 up", "link set side0 up"],
                  [f"route add {V4.network(52)} via {V4.gateway(SIDE)}",
                   f"route add {V4.network(53)} dev side0 scope host"],
                  ["link set side0 down", "link set side0 up"], ["link delete side0"]):
        fwd.ip(*lines)
        assert_in_step(fwd)
    assert resyncs(fwd) == before


@pytest.mark.parametrize("routes, change", [
    pytest.param([f"route add {V4.far(50 + n // 200, n % 200)} via {V4.gateway(SIDE)}"
                  for n in range(600)], "link set side0 down", id="many_routes"),
    pytest.param([f"route add {V4.network(50)} nexthop via {V4.gateway(SIDE)} "
                  f"nexthop via {V4.gateway(1)}"], "link delete side0", id="multipath"),
    pytest.param([f"route add {V4.network(50)} via {V4.gateway(1)} src {V4.near(SIDE, ROUTER)}"],
                 "link delete side0", id="preferred_source"),
    pytest.param([f"route add {V4.network(50)} dev side0"],
                 f"address delete {V4.address(SIDE)} dev side0", id="last_address"),
    pytest.param([f"nexthop add id 5 via {V4.gateway(SIDE)} dev side0",
                  f"route add {V4.network(50)} nhid 5"], "link set side1 down", id="object"),
    pytest.param([f"nexthop add id 5 via {V4.gateway(SIDE)} dev side0",
                  f"route add {V4.network(50)} tos 4 nhid 5"], "nexthop delete id 5",
                 id="object_with_tos"),
])
def test_routes_that_go_in_silence_go_in_fwd_too(fwd, routes, change):
    fwd.ip(*ADD_VETH, *numbered())
    wait_for("the carrier", lambda: "state UP" in fwd.inside.ip("link show side0"))
    fwd.ip(*routes)
    assert_in_step(fwd)
    fwd.ip(change)
    wait_for("Linux to delete the route",
             lambda: not fwd.inside.ip(f"route show root {V4.network(50)}"))
    assert_in_step(fwd)


def test_an_ipv6_multipath_route_outlives_one_of_its_interfaces(fwd):
    fwd.sysctl({"ipv6/route/skip_notify_on_dev_down": 1})
    fwd.ip(*ADD_VETH, *numbered(), f"route add {V6.network(50)} nexthop via {V6.gateway(SIDE)} "
           f"nexthop via {V6.gateway(1)}")
    for change in ("link set side0 down", "link set side0 up", "link delete side0"):
        fwd.ip(change)
        assert_in_step(fwd)


def too_big_for_the_router(family, destination, mtu):
    """Tells the router that its own answer to a ping from `destination` was too big."""
    own, sender = family.near(1, ROUTER), family.gateway(1)
    if family is V4:
        return (IP(src=sender, dst=own) / ICMP(type=3, code=4, nexthopmtu=mtu)
                / IP(src=own, dst=destination, flags="DF") / ICMP(type=0))
    return (IPv6(src=sender, dst=own) / ICMPv6PacketTooBig(mtu=mtu)
            / IPv6(src=own, dst=destination) / ICMPv6EchoReply())


def test_a_learned_path_mtu_limits_ipv6_transit_and_not_ipv4():
    def is_punted(packet):
        return pair.fwd.exchange([arriving(packet)]) != [leaving(packet, 1)]

    with router_pair() as pair:
        for router in pair:
            for family in FAMILIES:
                router.exchange([arriving(too_big_for_the_router(family, family.far(1), 1300), 1)])
                wait_for("Linux to learn it",
                         lambda: "mtu 1300" in router.inside.ip(f"route get {family.far(1)}"))
        wait_for("fwd to learn it", lambda: is_punted(unfragmentable(V6, V6.far(1), 1301)))
        pair.check(answered(unfragmentable(V6, V6.far(1), 1301), "too big", "too_big", 1300),
                   forwarded(unfragmentable(V6, V6.far(1), 1300), 1),
                   forwarded(unfragmentable(V6, V6.far(1, 8), 1500), 1),
                   forwarded(unfragmentable(V4, V4.far(1), 1500), 1))
        for router in pair:
            router.exchange([arriving(too_big_for_the_router(V6, V6.far(1, 9), 1400), 1)])
            wait_for("Linux to learn it",
                     lambda: "mtu 1400" in router.inside.ip(f"route get {V6.far(1, 9)}"))
        pair.fwd.sync()
        pair.check(answered(unfragmentable(V6, V6.far(1, 9), 1401), "too big", "too_big", 1400))
        pair.fwd.daemon.ask("verify")
        pair.ip(f"route replace {V6.network(1)} via {V6.gateway(2)}")
        pair.check(forwarded(unfragmentable(V6, V6.far(1), 1300), 2))
