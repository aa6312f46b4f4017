"""Links, addresses, MTUs and MAC addresses change under a running router."""

import pytest
from lab.waiting import wait_for
from scapy.layers.inet import TCP, fragment

from rig.frames import Solicitation, arriving, echo_request, header, leaving, udp, unfragmentable
from rig.pair import router_pair
from rig.plan import FAMILIES, HOST, ROUTER, V4, V6, mac, neighbor
from rig.probes import Probe, answered, forwarded, lost


def transit(port, **how):
    """Packets for far network 1, expected on `port`."""
    return [forwarded(udp(family, family.far(1)), port, **how) for family in FAMILIES]


def add_fallback(pair):
    pair.ip(*(f"route add {family.network(1)} via {family.gateway(2)} metric 2000"
              for family in FAMILIES))


def sized(family, size):
    return unfragmentable(family, family.far(1), size)


def check_mtu(pair, mtu):
    pair.check(*(forwarded(sized(family, mtu), 1) for family in FAMILIES),
               *(answered(sized(family, mtu + 1), "too big", "too_big", mtu)
                 for family in FAMILIES))


def test_admin_down_takes_the_routes_away_for_good(own_pair):
    """Linux announces the loss of no IPv4 route here."""
    add_fallback(own_pair)
    own_pair.check(*transit(1))
    own_pair.set_admin(1, False)
    own_pair.check(*transit(2), *(answered(udp(family, family.near(1, HOST)), "no route",
                                           "no_route") for family in FAMILIES))
    own_pair.set_admin(1, True)
    own_pair.check(*transit(2))
    own_pair.restore(1)
    own_pair.check(*transit(1))


def test_a_port_that_is_admin_down_forwards_nothing(own_pair):
    if own_pair.fwd.xdp:
        pytest.skip("a veth that is down takes no frame")
    own_pair.set_admin(1, False)
    frames = [arriving(udp(family, family.far(2), src=family.far(1)), 1) for family in FAMILIES]
    assert own_pair.fwd.exchange(frames) == []
    assert own_pair.fwd.port_stats(1)["drops"]["port_down"] >= len(frames)


def test_deleting_an_address_takes_its_ipv4_routes_away(own_pair):
    """Nor does Linux announce these."""
    add_fallback(own_pair)
    own_pair.ip(f"address delete {V4.address(1)} dev em1")
    own_pair.check(forwarded(udp(V4, V4.far(1)), 2), forwarded(udp(V6, V6.far(1)), 1),
                   answered(udp(V4, V4.near(1, ROUTER)), "no route", "no_route"))


def test_deleting_an_address_takes_away_routes_that_had_it_as_source(own_pair):
    own_pair.ip(f"address add {V4.far(99)}/32 dev lo",
                f"route add {V4.network(50)} via {V4.gateway(1)} src {V4.far(99)}")
    own_pair.check(forwarded(udp(V4, V4.far(50)), 1))
    own_pair.ip(f"address delete {V4.far(99)}/32 dev lo")
    own_pair.check(answered(udp(V4, V4.far(50)), "no route", "no_route"))


@pytest.mark.parametrize("interface", ["em2", "lo"])
def test_a_new_address_is_the_routers_own_until_it_is_deleted(own_pair, interface):
    for family in FAMILIES:
        address = family.far(1)
        own_pair.ip(f"address add {address} dev {interface}")
        own_pair.check(Probe(arriving(header(family, address) / TCP(flags="R")), [], "local"))
        if family is V4:
            own_pair.check(lost(udp(V4, V4.far(2), src=address), "suspect_source"))
        own_pair.ip(f"address delete {address}/{family.subnet(0).max_prefixlen} dev {interface}")
        own_pair.check(forwarded(udp(family, address), 1),
                       forwarded(udp(family, family.far(2), src=address), 2))


def test_a_pulled_cable_moves_traffic_to_the_next_route(own_pair):
    add_fallback(own_pair)
    own_pair.set_cable(1, False)
    assert not own_pair.fwd.port_stats(1)["link"]
    own_pair.check(*transit(2))
    own_pair.set_cable(1, True)
    assert own_pair.fwd.port_stats(1)["link"]
    own_pair.check(*transit(1))


def test_a_pulled_cable_uncovers_a_shorter_prefix(own_pair):
    own_pair.ip(*(f"route add {family.default} via {family.gateway(2)}" for family in FAMILIES))
    own_pair.set_cable(1, False)
    own_pair.check(*transit(2),
                   *(forwarded(udp(family, family.near(1, HOST)), 2) for family in FAMILIES))


def test_all_comes_back_unaided_after_ten_flaps(own_pair):
    own_pair.ip(neighbor("fe80::2", 0, mac(0, 2)))
    for _ in range(10):
        own_pair.set_cable(0, False)
        own_pair.set_cable(0, True)
    for router in own_pair:
        router.await_addresses()
    own_pair.check(*transit(1),
                   *(forwarded(udp(family, family.new_source(), src=family.far(1)), 0, into=1)
                     for family in FAMILIES),
                   answered(echo_request(V6, "fe80::ff:fe00:1", src="fe80::2"), "echo reply",
                            "local"))


def test_jumbo_frames(workers):
    with router_pair(mtu=9000, jumbo=True, workers=workers) as pair:
        pair.check(*(forwarded(udp(family, family.far(1), size=size), 1) for family in FAMILIES
                     for size in (64, 1501, 2033, 2034, 2035, 2049, 4096, 8999, 9000)),
                   at_once=True)
        options = udp(V4, V4.far(1), size=9000, options=b"\1\1\1\1")
        pair.check(forwarded(options, 1, reason="ip_options"))

        pair.ip("link set em1 mtu 1500")
        check_mtu(pair, 1500)
        jumbo = udp(V4, V4.far(1), size=9000)
        pair.check(Probe(arriving(jumbo), [leaving(piece, 1) for piece in fragment(jumbo, 1480)],
                         "needs_fragmenting"))


def test_the_mtu_is_lowered(own_pair):
    for mtu in (1280, 1499):
        own_pair.ip(f"link set em1 mtu {mtu}")
        check_mtu(own_pair, mtu)


def test_the_mtu_is_raised(workers):
    with router_pair(jumbo=True, workers=workers) as pair:
        for port, mtu in enumerate((9000, 8000)):
            pair.ip(f"link set em{port} mtu {mtu}")
            for router in pair:
                router.await_link(port, True)
            assert pair.fwd.port_stats(port)["mtu"] == mtu
        check_mtu(pair, 8000)


def test_an_mtu_that_the_port_cannot_carry_is_put_back(own_pair):
    own_pair.fwd.ip("link set em1 mtu 20000")
    assert " mtu 1500 " in own_pair.fwd.inside.ip("link show em1")
    assert "20000" in own_pair.fwd.daemon.log()
    own_pair.check(*(forwarded(sized(family, 1500), 1) for family in FAMILIES))


def test_ipv6_has_an_mtu_of_its_own(own_pair):
    """Linux announces no change to this sysctl."""
    own_pair.sysctl({"ipv6/conf/em1/mtu": 1400})
    too_big = answered(sized(V6, 1401), "too big", "too_big", 1400)
    wait_for("fwd to notice",
             lambda: [frame.port for frame in own_pair.fwd.exchange([too_big.frame])] == [0])
    own_pair.check(too_big, forwarded(sized(V6, 1400), 1),
                   forwarded(sized(V4, 1500), 1))


def test_a_new_mac_is_used_in_both_directions(own_pair):
    new = mac(1, 99)
    own_pair.ip(f"link set em1 address {new}")
    assert own_pair.fwd.port_stats(1)["mac"] == new
    own_pair.restore(1)
    for router in own_pair:
        router.exchange([])
    for family in FAMILIES:
        outward, inward = udp(family, family.far(1)), udp(family, family.far(2), src=family.far(1))
        own_pair.check(Probe(arriving(outward), [leaving(outward, 1, src=new)], None),
                       Probe(arriving(inward, 1, new), [leaving(inward, 2)], None),
                       lost(arriving(inward, 1), "other_mac"))


def test_a_new_mac_makes_linux_forget_the_neighbors(own_pair):
    own_pair.ip(f"link set em1 address {mac(1, 99)}")
    own_pair.check(*(Probe(arriving(udp(family, family.far(1))),
                           [Solicitation(1, family.gateway(1))], "unresolved")
                     for family in FAMILIES))
