"""Equal paths and nexthop objects stay on the fast path."""

from collections import Counter

import pytest
from lab.waiting import wait_for
from scapy.layers.inet import ICMP, UDP, fragment
from scapy.layers.inet6 import ICMPv6PacketTooBig, IPv6ExtHdrFragment, fragment6

from rig.frames import arriving, header, leaving, udp, unfragmentable
from rig.pair import xdp_only_if_long
from rig.plan import GATEWAY, HOST, V4, V6, mac, neighbor
from rig.probes import answered, forwarded, lost

pytestmark = xdp_only_if_long

NET = 50
ONE, TWO, THREE = PATHS = [(1, GATEWAY), (2, GATEWAY), (2, HOST)]


def by_nexthops(family, weights):
    return [f"route replace {family.network(NET)} " + " ".join(
        f"nexthop via {family.near(*path)} weight {weight}" for path, weight in weights.items())]


def objects(family, paths=PATHS):
    return [f"nexthop replace id {1 + PATHS.index(path)} via {family.near(*path)} dev em{path[0]}"
            for path in paths]


def by_group(family, weights):
    members = "/".join(f"{1 + PATHS.index(path)},{weight}" for path, weight in weights.items())
    return [*objects(family, weights), f"nexthop replace id 9 group {members}",
            f"route replace {family.network(NET)} nhid 9"]


@pytest.fixture(params=[by_nexthops, by_group])
def route(request):
    return request.param


def flows(family, count=64):
    return [udp(family, family.far(NET, 1 + n % 250), size=60) for n in range(count)]


def paths_taken(router, packets):
    """Each packet must leave once, exactly as Linux would send it by one of the paths."""
    before = router.inside.forwarded()
    seen = Counter(router.exchange([arriving(packet) for packet in packets]))
    assert seen.total() == len(packets)
    assert router.name == "Linux" or router.inside.forwarded() == before
    return [next(path for path in PATHS if seen[leaving(packet, path[0], mac(*path))])
            for packet in packets]


def test_each_flow_is_sent_once_and_every_path_is_used(pair, family, route):
    pair.ip(*route(family, dict.fromkeys(PATHS, 1)))
    for router in pair:
        assert set(paths_taken(router, flows(family))) == set(PATHS)


def test_paths_share_flows_by_weight(pair, family, route):
    pair.ip(*route(family, {ONE: 1, TWO: 4}))
    packets = flows(family, 400)
    for router in pair:
        assert 40 < paths_taken(router, packets).count(ONE) < 120


def test_only_a_paths_own_flows_move_when_it_goes_and_comes(pair, family, route):
    packets = flows(family)
    pair.ip(*route(family, dict.fromkeys(PATHS, 1)))
    first = paths_taken(pair.fwd, packets)
    pair.ip(*route(family, {THREE: 1, ONE: 1}))
    for before, after in zip(first, paths_taken(pair.fwd, packets)):
        assert after != TWO and before in (after, TWO)
    pair.ip(*route(family, dict.fromkeys(PATHS[::-1], 1)))
    assert paths_taken(pair.fwd, packets) == first


@pytest.mark.parametrize("policy", [0, 1])
def test_ports_tell_flows_apart_if_linux_is_told_so(own_pair, family, policy):
    own_pair.sysctl({f"{family}/fib_multipath_hash_policy": policy})
    own_pair.ip(*by_nexthops(family, {ONE: 1, TWO: 1}))
    source = family.new_source()
    packets = [udp(family, family.far(NET), src=source, sport=n) for n in range(1000, 1040)]
    # Linux does not announce this setting.
    for router in own_pair:
        wait_for("the policy", lambda: len(set(paths_taken(router, packets))) == 1 + policy)


def test_a_datagrams_fragments_share_a_path(pair, family):
    pair.ip(*by_nexthops(family, {ONE: 1, TWO: 1}))
    for host in range(1, 13):
        if family is V4:
            pieces = fragment(udp(V4, V4.far(NET, host), size=3000), 1000)
        else:
            whole = header(V6, V6.far(NET, host)) / IPv6ExtHdrFragment() / UDP() / bytes(3000)
            pieces = fragment6(whole, 1280)
        assert len(set(paths_taken(pair.fwd, pieces))) == 1


def test_an_icmp_error_follows_the_flow_that_it_is_about(pair, family):
    pair.ip(*by_nexthops(family, dict.fromkeys(PATHS, 1)))
    packets = flows(family, 24)
    message = ICMP(type=3, code=4) if family is V4 else ICMPv6PacketTooBig()
    errors = [header(family, packet.dst) / message / udp(family, packet.src, src=packet.dst)
              for packet in packets]
    assert paths_taken(pair.fwd, errors) == paths_taken(pair.fwd, packets)


def test_the_others_carry_the_flows_of_a_path_whose_cable_is_pulled(own_pair, family, route):
    own_pair.ip(*route(family, {ONE: 1, TWO: 1}))
    own_pair.set_cable(1, False)
    own_pair.check(*(forwarded(packet, 2) for packet in flows(family)))


def test_the_others_carry_the_flows_of_a_path_whose_gateway_is_dead(pair, family, route):
    pair.ip(*route(family, {ONE: 1, TWO: 1}))
    pair.ip(f"neighbor replace {family.gateway(1)} dev em1 nud failed")
    seen = pair.fwd.exchange([arriving(packet) for packet in flows(family)])
    assert sum(frame.port == 2 for frame in seen) == 64
    pair.ip(neighbor(family.gateway(1), 1, mac(*ONE)))
    pair.fwd.exchange([])  # fwd may have had Linux solicit the dead one meanwhile
    assert set(paths_taken(pair.fwd, flows(family))) == {ONE, TWO}


def test_a_multipath_routes_own_mtu_holds(pair, family):
    pair.ip(by_nexthops(family, {ONE: 1, TWO: 1})[0].replace("nexthop", "mtu 1300 nexthop", 1))
    pair.check(answered(unfragmentable(family, family.far(NET), 1301), "too big", "too_big", 1300))
    assert paths_taken(pair.fwd, [unfragmentable(family, family.far(NET), 1300)])


@pytest.mark.parametrize("compat_mode", [1, 0])
def test_routes_follow_their_object_until_it_is_deleted(own_pair, family, compat_mode):
    packet = udp(family, family.far(NET))
    own_pair.sysctl({"ipv4/nexthop_compat_mode": compat_mode})
    own_pair.ip(f"route add {family.default} via {family.gateway(0)}", *objects(family, [ONE]),
                f"route add {family.network(NET)} nhid 1")
    own_pair.check(forwarded(packet, 1))
    own_pair.ip(f"nexthop replace id 1 via {family.gateway(2)} dev em2")
    own_pair.check(forwarded(packet, 2))
    own_pair.ip("nexthop delete id 1", *objects(family, [ONE]))
    own_pair.check(forwarded(packet, 0))


@pytest.mark.parametrize("compat_mode", [1, 0])
def test_a_group_shrinks_and_goes_with_its_members(own_pair, family, compat_mode):
    packets = flows(family, 16)
    own_pair.sysctl({"ipv4/nexthop_compat_mode": compat_mode})
    own_pair.ip(f"route add {family.default} via {family.gateway(0)}",
                *by_group(family, {ONE: 1, TWO: 1}))
    assert set(paths_taken(own_pair.fwd, packets)) == {ONE, TWO}
    own_pair.ip("nexthop delete id 1")
    own_pair.check(*(forwarded(packet, 2) for packet in packets))
    own_pair.set_cable(2, False)
    own_pair.check(*(forwarded(packet, 0) for packet in packets))


def test_an_object_can_become_a_blackhole_and_a_gateway_again(pair):
    packet = udp(V4, V4.far(NET))
    pair.ip(*objects(V4, [ONE]), f"route add {V4.network(NET)} nhid 1",
            "nexthop replace id 1 blackhole")
    pair.check(lost(packet, "blackhole"))
    pair.ip(*objects(V4, [ONE]))
    pair.check(forwarded(packet, 1))


def test_a_route_that_came_as_a_blackhole_follows_its_object(own_pair):
    packet = udp(V4, V4.far(NET))
    own_pair.sysctl({"ipv4/nexthop_compat_mode": 0})
    own_pair.ip("link set lo up", "nexthop add id 1 blackhole",
                f"route add {V4.network(NET)} nhid 1")
    own_pair.check(lost(packet, "blackhole"))
    own_pair.ip(*objects(V4, [ONE]))
    own_pair.check(forwarded(packet, 1))


def test_ipv4_takes_a_group_of_ipv6_link_local_gateways(pair):
    pair.ip(*(line for port in (1, 2) for line in (
        neighbor("fe80::1", port, mac(port, GATEWAY)),
        f"nexthop add id {port} via fe80::1 dev em{port}")),
        "nexthop add id 9 group 1/2", f"route add {V4.network(NET)} nhid 9")
    for router in pair:
        assert set(paths_taken(router, flows(V4))) == {ONE, TWO}


def test_a_resilient_group_is_a_group(pair, family):
    pair.ip(*objects(family), "nexthop add id 9 group 1/2 type resilient buckets 32",
            f"route add {family.network(NET)} nhid 9")
    assert set(paths_taken(pair.fwd, flows(family))) == {ONE, TWO}
