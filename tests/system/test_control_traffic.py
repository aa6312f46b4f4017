"""The routing class is for neighbours alone, and packet sockets hear what they would on Linux."""

import select

import pytest
from scapy.layers.dhcp import BOOTP, DHCP
from scapy.layers.inet import UDP

from rig.firewall.checks import chain
from rig.frames import arriving, header, udp
from rig.pair import fwd_router, xdp_only_if_long
from rig.plan import HOST, ROUTER, V4
from rig.probes import Probe, forwarded, lost
from rig.routers import packet_socket

BFD, BFD_ECHO, BFD_MULTIHOP, RIP, BABEL = 3784, 3785, 4784, 520, 6696
OSPF, VRRP, PIM = 89, 112, 103
ETH_P_IP = 0x0800


def message(family, protocol, dst, src, ttl):
    if protocol > 255:
        return arriving(udp(family, dst, src=src, dport=protocol, ttl=ttl))
    return arriving(header(family, dst, src, ttl, **{"proto" if family is V4 else "nh": protocol})
                    / bytes(24))


def reason_for(fwd, *what):
    fwd.exchange([message(*what)])
    return next(iter(fwd.reasons), None)


def test_what_a_neighbour_sends_gets_the_routing_class(fwd, family):
    own, near = family.near(0, ROUTER), family.gateway(0)
    group = "224.0.0.5" if family is V4 else "ff02::5"
    for protocol, dst, ttl in [(BFD, own, 255), (BFD_MULTIHOP, own, 255), (OSPF, group, 1),
                               (OSPF, own, 1), (OSPF, own, 255), (VRRP, group, 255),
                               (VRRP, own, 255), (PIM, group, 1), (RIP, own, 64),
                               (BABEL, group, 1), (BFD_ECHO, own, 254)]:
        assert reason_for(fwd, family, protocol, dst, near, ttl) == "routing_protocol", protocol


def test_what_has_come_through_a_router_does_not(fwd, family):
    own = family.near(0, ROUTER)
    for protocol in (BFD, BFD_ECHO, BFD_MULTIHOP, RIP, BABEL, OSPF, VRRP, PIM):
        for src, ttl in [(family.new_source(), 50), (family.new_source(), 1),
                         (family.new_source(), 254), (family.near(0, HOST), 50)]:
            assert reason_for(fwd, family, protocol, own, src, ttl) == "local", (protocol, src, ttl)


@pytest.mark.parametrize("reason", ["slow_rule", "slow_port"])
def test_nor_does_transit_that_linux_must_filter(fwd, family, reason):
    if reason == "slow_rule":
        fwd.inside.run("nft", chain("forward", "log drop"))
    else:
        fwd.inside.run(f"ip{'' if family is V4 else 6}tables-legacy", "-w", "-P", "FORWARD", "DROP")
    fwd.sync()
    near = family.gateway(0)
    for protocol in (BFD, BFD_ECHO, BFD_MULTIHOP, RIP, OSPF, VRRP):
        for ttl in (64, 255):
            assert reason_for(fwd, family, protocol, family.far(1), near, ttl) == reason
    assert reason_for(fwd, family, BFD_ECHO, near, near, 255) == "routing_protocol"


def test_a_flood_to_bfds_port_from_afar_costs_no_real_hello():
    own = V4.near(0, ROUTER)
    with fwd_router(sections={"punt": {"routing": 500, "local": 10}}) as fwd:
        flood = [message(V4, BFD, own, V4.new_source(), 50)] * 300
        fwd.exchange((flood + [message(V4, BFD, own, V4.gateway(0), 255)]) * 10, at_once=True)
        assert fwd.reasons["routing_protocol"] == 10 and "excess_routing" not in fwd.reasons


def offer(dst, src):
    return (header(V4, dst, src) / UDP(sport=67, dport=68) / BOOTP(op=2, yiaddr=dst)
            / DHCP(options=[("message-type", "offer"), "end"]))


def assert_heard(pair, probe):
    listeners = [router.enter_context(packet_socket(router.inside, "em0", ETH_P_IP))
                 for router in pair]
    pair.check(probe)
    for listener in listeners:
        assert select.select([listener], [], [], 0)[0] and listener.recv(2000) == probe.frame.data


@xdp_only_if_long
def test_a_dhcp_client_hears_an_offer_whatever_ip_does_with_it(own_pair):
    own_pair.ip(f"route add default via {V4.gateway(2)}", f"route add blackhole {V4.network(7)}")
    assert_heard(own_pair, forwarded(offer(V4.far(50), V4.gateway(0)), 2, reason="dhcp"))
    assert_heard(own_pair, lost(offer(V4.far(7), V4.gateway(0)), "dhcp"))
    own_pair.sysctl({"ipv4/conf/em0/rp_filter": 1})
    assert_heard(own_pair, lost(offer(V4.far(50), V4.far(50, 1)), "dhcp"))
    assert_heard(own_pair, lost(offer(V4.near(0, ROUTER), V4.far(50, 1)),
                                "local" if own_pair.fwd.xdp else "dhcp"))


@xdp_only_if_long
def test_a_bfd_daemon_hears_its_echo_under_rp_filter(own_pair):
    own_pair.sysctl({"ipv4/conf/em0/rp_filter": 1})
    own = V4.near(0, ROUTER)
    assert_heard(own_pair, Probe(message(V4, BFD_ECHO, own, own, 254), [], "routing_protocol"))
