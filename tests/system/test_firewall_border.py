"""The example in config/ does what its comments say, and all of it on the fast path."""

import pytest
from lab.daemon import TOP
from scapy.layers.inet import TCP
from scapy.layers.inet6 import IPv6ExtHdrRouting

from rig.firewall.checks import assert_counts_as_linux, dropped, dropped_on_input, rules_of
from rig.frames import Advertisement, arriving, echo_request, header, leaving, solicitation, udp
from rig.pair import xdp_only_if_long
from rig.plan import GATEWAY, ROUTER, V4, V6, mac
from rig.probes import Probe, answered, forwarded

pytestmark = xdp_only_if_long

BORDER = (TOP / "config/border.nft").read_text()
CUSTOMER = {V4: V4.far(1), V6: "2001:db8:100::7"}


@pytest.fixture
def pair(kind, pair):
    """With the routes of em.conf, and a default route to the uplink."""
    pair.ip(f"route add 2001:db8:100::/40 via {V6.gateway(1)}",
            *(f"route add {family.default} via {family.gateway(0)}" for family in CUSTOMER))
    pair.nft(BORDER)
    yield pair
    pair.nft("flush ruleset")


def test_no_rule_is_slow_and_it_loads_twice(pair):
    rules = len(rules_of(pair.fwd))
    pair.nft(BORDER)
    assert [rule["fast"] for rule in rules_of(pair.fwd)] == [True] * rules and rules > 25
    assert pair.fwd.stats()["notices"] == []


def test_transit(pair, family):
    customer, stranger, blocked = CUSTOMER[family], family.new_source(), family.new_source()
    bits = "tos" if family is V4 else "tc"
    pair.nft(f"add element inet border blocked{family.version} {{ {blocked} timeout 1h }}")
    pair.check(
        forwarded(udp(family, customer), 1), forwarded(udp(family, customer, sport=1900), 1),
        forwarded(udp(family, stranger, src=customer), 0, into=1),
        Probe(arriving(udp(family, customer, src=stranger, **{bits: 0xc1})),
              [leaving(udp(family, customer, src=stranger, **{bits: 1}), 1)], None),
        *map(dropped, (
            udp(family, customer, src=blocked), udp(family, customer, src=family.near(1, 9)),
            udp(family, customer, src="192.0.2.1" if family is V4 else "fd00::1"),
            udp(family, stranger), udp(family, customer, dport=445),
            header(family, customer) / TCP(flags="SF"),
            arriving(udp(family, stranger, src=family.new_source()), 1),
            header(V6, CUSTOMER[V6]) / IPv6ExtHdrRouting(type=0) / TCP())))
    assert_counts_as_linux(pair)


def test_the_router_itself(pair, family):
    own, peer = family.near(0, ROUTER), family.gateway(0)
    pair.check(
        answered(echo_request(family, own), "echo reply", "local"),
        Probe(solicitation(family, 0, GATEWAY), [Advertisement(0, own, mac(0, ROUTER))],
              "neighbor_discovery"),
        answered(udp(family, own, sport=53, dport=40000), "port unreachable", "local"),
        dropped_on_input(pair, header(family, own) / TCP(dport=179)),
        dropped_on_input(pair, header(family, own, peer) / TCP(dport=22)))
    for router in pair:
        assert len(router.exchange([arriving(header(family, own, peer) / TCP(dport=179))])) == 1
    assert_counts_as_linux(pair)
