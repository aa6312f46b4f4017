"""Macvlans on the twins, as VRRP daemons make them. test_guest_bonds.py stacks them higher."""

from contextlib import contextmanager

import pytest
from lab.namespace import Namespace

from rig.cases import SETUP
from rig.frames import arriving, echo_request, routed, udp
from rig.plan import FAMILIES, GATEWAY, HOST, ROUTER, V4, mac
from rig.probes import DROP, Probe, assert_told, forwarded, lost, tc
from rig.topologies import ON_MACVLANS

VIRTUAL = "00:00:5e:00:01:07"

pytestmark = pytest.mark.parametrize("kind", ["1_worker", "xdp"], indirect=True)


@contextmanager
def virtual_router(pair, mode="private"):
    """A macvlan beside the twin's own addresses. It has none itself."""
    pair.ip(f"link add vrrp link em0 address {VIRTUAL} type macvlan mode {mode}",
            "link set vrrp addrgenmode none", "link set vrrp up")
    yield
    pair.ip("link delete vrrp")


def to_the_virtual_mac(family, reason=None, is_forwarded=True):
    frame = arriving(udp(family, family.far(1)), dst=VIRTUAL)
    return Probe(frame, [routed(frame, 1)] * is_forwarded, reason)


def test_every_kind_of_packet(pair):
    with ON_MACVLANS.built_on(pair):
        pair.ip(*ON_MACVLANS.translated(SETUP))
        pair.check(*ON_MACVLANS.probes().values())


@pytest.mark.parametrize("mode", ["private", "bridge"])
def test_a_virtual_mac_is_fast_while_its_macvlan_is_up(pair, mode):
    with virtual_router(pair, mode):
        pair.check(*map(to_the_virtual_mac, FAMILIES),
                   *(forwarded(udp(family, family.far(1)), 1) for family in FAMILIES))
        pair.ip("link set vrrp down")
        pair.check(*(to_the_virtual_mac(family, "promiscuous", False) for family in FAMILIES))
    pair.check(*(to_the_virtual_mac(family, "other_mac", False) for family in FAMILIES))


def test_a_macvlan_has_sysctls_and_filters_of_its_own(pair):
    plain = forwarded(udp(V4, V4.far(1)), 1)
    with virtual_router(pair):
        pair.sysctl({"ipv4/conf/vrrp/rp_filter": 1})
        pair.check(to_the_virtual_mac(V4, "rp_filter", False), plain)
        pair.sysctl({"ipv4/conf/vrrp/rp_filter": 0})
        tc(pair, "qdisc add dev vrrp clsact")
        tc(pair, "filter add dev vrrp ingress", *DROP)
        pair.check(to_the_virtual_mac(V4, "slow_port", False), plain)
        assert_told(pair.fwd, "vrrp has a tc bpf filter on ingress")


def test_a_sibling_in_source_mode_takes_a_macvlans_frames_too(pair):
    with virtual_router(pair):
        pair.ip("link add thief link em0 type macvlan mode source nodst",
                f"link set thief type macvlan macaddr add {mac(0, GATEWAY)}")
        pair.sysctl({"ipv4/conf/thief/forwarding": 0, "ipv6/conf/thief/disable_ipv6": 1})
        pair.ip("link set thief up")
        pair.check(to_the_virtual_mac(V4, "slow_port", False))
        assert_told(pair.fwd, "the macvlan interface thief takes frames from em0")
        pair.ip("link delete thief")
        pair.check(to_the_virtual_mac(V4))


def test_what_is_for_a_sibling_in_bridge_mode_never_reaches_the_wire(pair, family):
    with ON_MACVLANS.built_on(pair), Namespace("container") as one, Namespace("container") as other:
        containers = dict(zip(pair, (one, other)))
        for router, container in containers.items():
            container.silence()
            router.ip(f"link add eth0 link em1 address {mac(1, HOST)} netns {container.name} "
                      "type macvlan mode bridge")
            container.ip("link set eth0 up")
        pair.fwd.sync()
        pair.check(lost(udp(family, family.near(1, HOST)), "slow_route"),
                   forwarded(udp(family, family.far(1)), 1))
        for container in containers.values():
            assert container.proc("dev").partition("eth0:")[2].split()[1] == "1", "packets"
            container.ip("link delete eth0")
        pair.fwd.sync()
        pair.check(forwarded(udp(family, family.near(1, HOST)), 1, mac(1, HOST)))


def test_fwdctl_shows_a_macvlan_and_counts_both_paths(pair):
    def counts():
        return {one["name"]: (one["received"], one["sent"])
                for one in pair.fwd.stats()["macvlans"]}

    if pair.fwd.xdp:
        pytest.skip("what is for the router itself never comes to a worker")
    with ON_MACVLANS.built_on(pair):
        pair.fwd.sysctl({"ipv6/conf/top0/disable_ipv6": 1, "ipv6/conf/top1/disable_ipv6": 1})
        pair.fwd.exchange([])
        before = counts()
        pair.fwd.exchange([arriving(udp(V4, V4.far(1)))] * 3
                          + [arriving(echo_request(V4, V4.near(0, ROUTER)))])
        assert {name: (received - before[name][0], sent - before[name][1])
                for name, (received, sent) in counts().items()} == {"top0": (4, 1), "top1": (0, 3)}
        assert ["top0", "up", "1500", mac(0, ROUTER), "IPv4", "fast", "macvlan", "on", "em0"] \
            in [line.split() for line in pair.fwd.daemon.ask("ports").splitlines()]
