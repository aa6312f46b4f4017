"""Unpatched BIRD and FRR peer across the twins, with the example configs."""

import signal
import socket
import time

import pytest
from lab.waiting import PATIENCE, wait_for
from scapy.layers.inet import TCP

from rig.bgp import Site
from rig.frames import arriving, header, udp
from rig.plan import FAMILIES, ROUTER, V4
from rig.routers import packet_socket

pytestmark = pytest.mark.slow
SHORT_HOLD, BGP = 3, 179


@pytest.fixture(scope="module", params=["bird", "frr"])
def site(request):
    with Site([request.param], SHORT_HOLD) as site:
        site.await_crossing()
        yield site


def test_traffic_follows_learned_routes_on_the_fast_path(site):
    router, = site.routers
    before = router.fast_packets()
    assert all(map(site.crosses, FAMILIES))
    assert router.fast_packets() == before + 4
    for command, action in (("disable", "no_route"), ("enable", "is forwarded")):
        site.tell_bird(1, f'{command} "static*"')
        for family in FAMILIES:
            wait_for(action, lambda: action in router.fwd.ask("route", "get", family.far(1)))
    site.await_crossing()
    assert router.fwd.ask("verify").startswith("fwd agrees")


def segment(family, number, flags):
    return header(family, family.near(0, ROUTER)) / TCP(sport=1024 + number, dport=BGP, flags=flags)


# Each flood's packets, and a counter that it must reach.
FLOODS = {
    "transit": (lambda family, number: udp(family, family.far(1, 100)), "sent"),
    "slow_transit": (lambda family, number: udp(V4, V4.far(1, 100), options=b"\1\1\1\1"), "punted"),
    "expiring": (lambda family, number: udp(family, family.far(1), ttl=1), "excess_icmp_error"),
    "unresolvable": (lambda family, number: udp(family, family.near(1, 100 + number)),
                     "excess_unresolved"),
    "syn": (lambda family, number: segment(family, number, "S"), "excess_local"),
    "ack": (lambda family, number: segment(family, number, "A"), "excess_local"),
}


@pytest.mark.parametrize("flood", FLOODS)
def test_a_session_with_a_3_second_hold_time_survives_a_flood(site, flood):
    def count():
        totals = router.fwd.stats()["totals"]
        return (totals | totals["drops"])[counter]

    router, = site.routers
    make, counter = FLOODS[flood]
    frames = [arriving(make(family, number)).data for number in range(50) for family in FAMILIES]
    sessions, before = router.sessions(), count()
    with packet_socket(site.west, "eth0", 0) as wire:
        end = time.monotonic() + SHORT_HOLD + 0.5
        while time.monotonic() < end:
            for frame in frames:
                wire.send(frame)
    assert count() > before + 1000
    site.await_crossing()
    assert router.sessions() == sessions and len(sessions) == 4


@pytest.mark.parametrize("suite", ["bird", "frr"])
def test_a_session_with_a_30_second_hold_time_survives_restarts(suite):
    with Site([suite], 30, keep_twins=30) as site:
        router, = site.routers
        site.await_crossing()
        sessions = router.sessions()
        for ending in (signal.SIGTERM, signal.SIGKILL):
            router.fwd.stop(ending)
            assert "NO-CARRIER" not in router.inside.ip("link show")
            router.start()
            site.await_crossing()
            assert router.fast_packets() > 0
        # Only a session that still works can carry these.
        site.tell_bird(1, 'disable "static*"')
        wait_for("a withdrawal", lambda: not site.west.ip(f"route show {V4.network(1)}"))
        assert router.sessions() == sessions and len(sessions) == 4


def send_flows(site, family):
    """Each of them must arrive."""
    kind = socket.AF_INET if family is V4 else socket.AF_INET6
    with site.east.open_socket(kind, socket.SOCK_DGRAM) as sink:
        sink.bind((family.far(1), 9))
        sink.settimeout(PATIENCE)
        for port in range(2000, 2100):
            with site.west.open_socket(kind, socket.SOCK_DGRAM) as flow:
                flow.bind((family.far(0), port))
                flow.sendto(b"", (family.far(1), 9))
            assert sink.recvfrom(1)[1][1] == port


def test_two_routers_share_the_load_and_one_carries_on_alone():
    with Site(["bird", "frr"], SHORT_HOLD) as site:
        for family in FAMILIES:
            for router in site.routers:
                wait_for("its route", lambda: "no_route" not in router.fwd.ask(
                    "route", "get", family.far(1)))
            before = [router.fast_packets() for router in site.routers]
            send_flows(site, family)
            assert all(router.fast_packets() > count + 20
                       for router, count in zip(site.routers, before))
        site.routers[0].fwd.stop(signal.SIGKILL)
        site.await_paths(1)
        for family in FAMILIES:
            send_flows(site, family)
