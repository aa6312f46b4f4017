"""Punts are policed by class, and what cannot be sent is counted."""

import socket
import tempfile

import pytest
from lab.daemon import Daemon
from lab.waiting import wait_for
from scapy.layers.inet import TCP
from scapy.layers.l2 import GRE, Ether

from rig.frames import (Advertisement, Icmp, arriving, echo_request, header, leaving, meaning,
                        solicitation, udp)
from rig.pair import assert_same, fwd_router
from rig.plan import HOST, ROUTER, V4, V6, mac, neighbor
from rig.routers import PUNT_CLASSES

BGP, BFD = 179, 3784
FLOOD = 3000


def segment(family, payload=b"", sport=40000, **fields):
    return arriving(header(family, family.near(0, ROUTER), family.gateway(0), ttl=1)
                    / TCP(sport=sport, dport=BGP, **fields) / payload)


def connect(router, family):
    """Opens a connection to Linux. Once fwd knows it, returns a bare ACK of it and Linux's end."""
    with router.inside.entered():
        listener = router.enter_context(socket.create_server(
            (family.near(0, ROUTER), BGP),
            family=socket.AF_INET if family is V4 else socket.AF_INET6))
    syn_ack = Ether(router.exchange([segment(family, flags="S", seq=0)])[0].data)[TCP]
    ack = segment(family, flags="A", seq=1, ack=(syn_ack.seq + 1) % 2**32)

    def known():
        router.exchange([ack])
        return router.reasons == {"connection": 1}

    wait_for("fwd to know of the connection", known)
    return ack, router.enter_context(listener.accept()[0])


def samples(router):
    """For each class: a frame, its punt reason, and what Linux makes of it."""
    source, own = V4.new_source(), V4.near(0, ROUTER)
    options = udp(V4, V4.far(1), options=b"\1\1\1\1")
    unresolved = arriving(udp(V4, V4.near(1, 30)))
    router.exchange([unresolved])
    return {
        "neighbor": (solicitation(V4, 0, HOST), "neighbor_discovery",
                     [Advertisement(0, own, mac(0, ROUTER))]),
        "routing": (arriving(udp(V4, own, src=V4.gateway(0), dport=BFD, ttl=255)),
                    "routing_protocol", [Icmp(0, V4.gateway(0), "port unreachable")]),
        "connection": (connect(router, V4)[0], "connection", []),
        "local": (arriving(echo_request(V4, own, src=source)), "local",
                  [Icmp(0, source, "echo reply")]),
        "icmp_error": (arriving(udp(V4, V4.far(1), src=source, ttl=1)), "ttl_expired",
                       [Icmp(0, source, "time exceeded")]),
        "unresolved": (unresolved, "unresolved", []),
        "transit": (arriving(options), "ip_options", [leaving(options, 1)]),
    }


@pytest.mark.parametrize("flooded", PUNT_CLASSES)
def test_a_flood_in_one_class_starves_no_other(workers, flooded):
    with fwd_router(workers=workers, sections={"punt": {flooded: 10}}) as router:
        others = samples(router)
        flood, flood_reason, flood_outcome = others.pop(flooded)
        transit = udp(V4, V4.far(2))
        others["fast"] = (arriving(transit), None, [leaving(transit, 2)])
        rounds = 10

        seen = router.exchange(
            ([flood] * (FLOOD // rounds) + [frame for frame, _, _ in others.values()]) * rounds,
            at_once=True)

        passed = router.reasons[flood_reason]
        assert passed < FLOOD / 2
        assert dict(router.reasons) == {
            **{reason: rounds for _, reason, _ in others.values() if reason},
            **({flood_reason: passed} if passed else {}), f"excess_{flooded}": FLOOD - passed}
        assert_same("the answers", map(meaning, seen), flood_outcome * passed + [
            item for _, _, outcome in others.values() for item in outcome] * rounds)

        def admitted_again():
            router.exchange([flood])
            return router.reasons == {flood_reason: 1}

        wait_for("the class to recover", admitted_again)


def test_with_the_default_rates_a_flood_of_slow_transit_starves_no_other_class():
    with fwd_router(sections={"punt": dict.fromkeys(PUNT_CLASSES, [])}) as router:
        others = samples(router)
        del others["transit"], others["unresolved"]
        flood = arriving(udp(V4, V4.far(1), size=1500, options=b"\1\1\1\1"))
        router.exchange([flood] * FLOOD + [frame for frame, _, _ in others.values()], at_once=True)
        assert set(router.reasons) - {"excess_transit"} == {
            "ip_options", *(reason for _, reason, _ in others.values())}


def test_the_outer_packets_of_tunnels_count_as_transit(fwd, family):
    def reason(packet):
        fwd.exchange([arriving(packet)])
        return [*fwd.reasons]

    own = family.near(0, ROUTER)
    with fwd.inside.open_socket(socket.AF_INET6, socket.SOCK_DGRAM) as server:
        server.bind(("", 7001))
        fwd.ip(f"link add tunnel up type vxlan id 1 local {own} dstport 7000")
        wait_for("fwd to know the port", lambda: reason(udp(family, own, dport=7000)) == ["tunnel"])
        assert reason(udp(family, own, dport=7001)) == ["local"]
    assert reason(header(family, own) / GRE()) == ["tunnel"]


def test_a_flood_on_one_port_does_not_starve_its_class_on_another():
    with fwd_router(sections={"punt": {"local": 10}}) as router:
        flood, quiet = (arriving(echo_request(V4, V4.near(port, ROUTER), src=V4.gateway(port)),
                                 port) for port in (0, 1))
        router.exchange([flood] * FLOOD)
        seen = router.exchange([flood] * 100 + [quiet], at_once=True)
        assert Icmp(1, V4.gateway(1), "echo reply") in map(meaning, seen)
        excess = [port["drops"]["excess_local"] for port in router.stats()["ports"]]
        assert excess[0] > 0 and excess[1:] == [0, 0]


def test_a_whole_ring_of_a_connections_segments_reaches_linux(fwd):
    ack, _ = connect(fwd, V4)
    full = segment(V4, b"x" * 1460, flags="A", seq=1, ack=Ether(ack.data)[TCP].ack)
    fwd.exchange([full] * 1024, at_once=True)
    assert fwd.reasons == {"connection": 1024}


def test_an_ack_flag_does_not_make_a_connection(fwd, family):
    connect(fwd, family)
    fwd.exchange([segment(family, sport=40001, flags="A")])
    assert fwd.reasons == {"local": 1}


def test_a_connection_that_linux_has_half_closed_keeps_its_class(fwd):
    ack, end = connect(fwd, V4)
    end.shutdown(socket.SHUT_WR)
    last_ack = segment(V4, flags="A", seq=1, ack=(Ether(ack.data)[TCP].ack + 1) % 2**32)
    fwd.exchange([last_ack])
    assert "FIN-WAIT-2" in fwd.inside.run("ss", "-Htn")
    connect(fwd, V6)  # so that fwd has read the connections again
    fwd.exchange([last_ack])
    assert fwd.reasons == {"connection": 1}


@pytest.fixture
def short_path():
    """DPDK 24.11 takes at most 127 characters of arguments for a virtual device."""
    with tempfile.TemporaryDirectory(prefix="fwd-") as folder:
        yield folder


def test_what_a_full_ring_refuses_is_counted_and_freed(workers, tmp_path, short_path):
    """A second fwd at the far end of a 16-slot memif stops taking packets."""
    memif = f"net_memif0,rsize=4,socket={short_path}/memif,socket-abstract=no"
    narrow = {"device": f"{memif},role=server", "address": V4.address(3)}
    with fwd_router(workers=workers, sections={"port em3": {**narrow, "rx_queues": 1}}) as router, \
            Daemon(router.outside, tmp_path,
                   {"port far": {"device": f"{memif},role=client"}}) as far_end:
        router.inside.sysctl({"ipv6/conf/em3/disable_ipv6": 1})
        wait_for("the memif's link", lambda: "LOWER_UP" in router.inside.ip("link show em3"))
        router.ip(neighbor(V4.gateway(3), 3, mac(3, 2)))
        frames = [arriving(udp(V4, V4.gateway(3))) for _ in range(32)]

        def gets_through():
            router.exchange(frames[:1])
            return not router.reasons

        wait_for("a packet to cross the memif", gets_through)
        with far_end.paused():
            before = router.at_rest()
            for _ in range(20):
                router.exchange(frames, at_once=True)
            after = router.at_rest()

        sent = after["ports"][3]["sent"] - before["ports"][3]["sent"]
        refused = after["ports"][3]["drops"]["tx_full"] - before["ports"][3]["drops"]["tx_full"]
        assert sent <= 16 and sent + refused == 20 * 32
        wait_for("the mbufs to be freed",
                 lambda: router.stats()["mbufs"]["in_use"] <= before["mbufs"]["in_use"])
        wait_for("the port to carry packets again", gets_through)
