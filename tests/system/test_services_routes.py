"""A service's replies that Linux has to send take the way that those of its own sockets take."""

import fcntl
import os
import select
import socket
import struct
from contextlib import ExitStack, contextmanager

import pytest
from lab.waiting import PATIENCE, wait_for
from scapy.layers.inet import IP, TCP
from scapy.layers.inet6 import IPv6

from rig.hosts import HOST
from rig.plan import FAMILIES, ROUTER, V4, V6
from rig.policies import rules
from rig.probes import tc
from rig.served import ECHO, ServingRouter, echoes, service

LINUX = ECHO + 1  # the port of a socket of Linux's, under the same rules
BY_PORT, BY_PROTOCOL = f"ipproto tcp sport {ECHO}-{LINUX}", "ipproto tcp"
BY_IPV6 = f"via inet6 {V6.near(0, HOST)} dev em0"
TUNSETIFF, IFF_TUN_WITHOUT_HEADER = 0x400454ca, 0x1001


@contextmanager
def serving_router():
    """The clients are in the west, and only table 9 will lead to them."""
    with ServingRouter({"echo": service("echo", ECHO)}) as router:
        for family in FAMILIES:
            router.west.ip(f"address add {family.far(60)} dev eth0")
        with router.inside.entered():
            router.enter_context(socket.create_server(("", LINUX), family=socket.AF_INET6,
                                                      dualstack_ipv6=True))
        yield router


@pytest.fixture(scope="module")
def router():
    with serving_router() as router:
        yield router


@contextmanager
def routed(router, family, selector, way):
    route = f"{family.far(60)} {way} table 9"
    router.ip(f"route add {route}")
    rules([router], family, f"add priority 100 {selector} lookup 9")
    try:
        yield
    finally:
        rules([router], family, "delete priority 100")
        router.ip(f"route delete {family.far(60)} table 9")


@contextmanager
def shaped(router):
    """Linux then sends all that leaves by em0."""
    tc([router], "qdisc add dev em0 root pfifo limit 100")
    try:
        yield
    finally:
        tc([router], "qdisc delete dev em0 root")


@contextmanager
def calling(router, family, port):
    with router.client(family) as client:
        client.bind((family.far(60), 0))
        client.setblocking(False)
        client.connect_ex((family.near(0, ROUTER), port))
        client.settimeout(PATIENCE)
        yield client


def assert_both_answer(router, family):
    with calling(router, family, ECHO) as client:
        assert echoes(client)
    with calling(router, family, LINUX) as client:
        client.sendall(b"connected")


def assert_linux_sends_for_both(router, family):
    before = router.stats()["totals"]["punts"]["reply_slow_route"]
    assert_both_answer(router, family)
    assert router.stats()["totals"]["punts"]["reply_slow_route"] > before


def encapsulated(family):
    """Ethernet ignores this encapsulation, but fwd does not know that."""
    return f"encap ip id 1 dst {V4.far(61)} via {family.near(0, HOST)} dev em0"


def test_a_rule_for_the_protocol_leads_to_a_route_with_encap(router, family):
    with routed(router, family, BY_PROTOCOL, encapsulated(family)):
        assert_linux_sends_for_both(router, family)


def test_a_rule_for_the_protocol_leads_to_an_ipv6_gateway(router):
    with routed(router, V4, BY_PROTOCOL, BY_IPV6), shaped(router):
        assert_linux_sends_for_both(router, V4)


def test_a_rule_for_the_port_leads_to_an_onlink_gateway_that_main_routes_elsewhere(router):
    detour = f"{V4.far(60)} via {V4.gateway(0)}"
    router.ip(f"route add {detour}")
    with routed(router, V4, BY_PORT, f"via {V4.far(60)} dev em0 onlink"), shaped(router):
        assert_linux_sends_for_both(router, V4)
    router.ip(f"route delete {detour}")


@pytest.mark.parametrize("family, gateway", [(V4, V6.near(0, HOST + 1)), (V6, V6.far(63))],
                         ids=["via_inet6", "onlink"])
def test_a_rule_for_the_port_leads_to_a_gateway_that_is_not_resolved(router, family, gateway):
    router.west.ip(f"address add {gateway} dev eth0 nodad preferred_lft 0")
    with routed(router, family, BY_PORT, f"via inet6 {gateway} dev em0 onlink"):
        assert_both_answer(router, family)


def test_a_rule_for_the_port_leads_into_a_tunnel(router, family):
    def hears_syn_ack(port):
        if not select.select([tunnel], [], [], 0)[0]:
            return False
        data = os.read(tunnel, 2000)
        packet = (IP if data[0] >> 4 == 4 else IPv6)(data)
        return TCP in packet and (packet.src, packet.dst, packet[TCP].sport, packet[TCP].flags) \
            == (family.near(0, ROUTER), family.far(60), port, "SA")

    with ExitStack() as stack:
        with router.inside.entered():
            tunnel = os.open("/dev/net/tun", os.O_RDWR)
            stack.callback(os.close, tunnel)
            fcntl.ioctl(tunnel, TUNSETIFF, struct.pack("16sH22x", b"tun0", IFF_TUN_WITHOUT_HEADER))
        router.ip("link set tun0 addrgenmode none", "link set tun0 up",
                  f"address add {family.far(62)} dev tun0")
        stack.enter_context(routed(router, family, BY_PORT, "dev tun0"))
        for port in (LINUX, ECHO):
            with calling(router, family, port):
                wait_for(f"port {port} to answer in the tunnel", lambda: hears_syn_ack(port))


def test_the_log_gives_the_rule_that_a_route_with_encap_needs():
    """On a router of its own, as the warning comes at most once a minute."""
    family, own = V4, V4.near(0, ROUTER)
    with serving_router() as router, routed(router, family, BY_PORT, encapsulated(family)), \
            calling(router, family, ECHO) as client:
        router.daemon.await_log(f"without ports for that table, such as one with `from {own}`")
        rules([router], family, f"add priority 101 from {own} lookup 9")
        assert echoes(client)
        rules([router], family, "delete priority 101")
