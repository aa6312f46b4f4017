"""Qdiscs, filters, BPF programs and stacked interfaces slow only the transit that passes them."""

from contextlib import ExitStack, contextmanager

import pytest
from lab.namespace import Namespace
from lab.process import Process
from lab.waiting import wait_for

from rig import bpf, plan
from rig.control import answer
from rig.frames import arriving, leaving, udp
from rig.pair import fwd_router, xdp_only_if_long
from rig.plan import FAMILIES, V4, mac, neighbor
from rig.probes import (DROP, SMALL_BUCKET, Probe, assert_fast, assert_slow, assert_told, forwarded,
                        lost, others_are_fast, tc)
from rig.unnamed import UnnamedNamespace

pytestmark = xdp_only_if_long


@contextmanager
def on_both(pair, attach):
    with ExitStack() as stack:
        for router in pair:
            stack.enter_context(attach(router.inside))
        yield
    pair.fwd.sync()


def test_a_shaper_gets_what_leaves_by_its_port_and_nothing_else(own_pair):
    own_pair.sysctl({"ipv4/conf/all/rp_filter": 1})
    tc(own_pair, f"qdisc add dev em1 {SMALL_BUCKET}")
    for family in FAMILIES:
        own_pair.check(lost(udp(family, family.far(1), size=1400), "slow_port"),
                       forwarded(udp(family, family.far(1)), 1, reason="slow_port"),
                       forwarded(udp(family, family.far(2), size=1400), 2),
                       *others_are_fast(family))
    assert_told(own_pair.fwd, "em1 has a tbf qdisc")
    assert answer(own_pair.fwd, "route", "get", V4.far(1))["cause"] == "em1 has a tbf qdisc"
    assert own_pair.fwd.daemon.ask("verify").startswith("fwd agrees")
    tc(own_pair, "qdisc del dev em1 root")
    assert_fast(own_pair, *FAMILIES)
    assert own_pair.fwd.stats()["notices"] == []


def test_a_shaper_on_one_of_several_equal_paths_gets_its_share(own_pair):
    fwd = own_pair.fwd
    fwd.ip(f"route add {V4.network(5)} nexthop via {V4.gateway(1)} nexthop via {V4.gateway(2)}")
    tc([fwd], f"qdisc add dev em1 {SMALL_BUCKET}")
    seen = fwd.exchange([arriving(udp(V4, V4.far(5), size=1400)) for _ in range(64)])
    assert fwd.reasons == {"slow_port": 64}
    assert {frame.port for frame in seen} == {2} and len(seen) < 64


@pytest.mark.parametrize("place", ["em0 ingress", "em1 egress"])
def test_a_tc_filter(own_pair, place):
    tc(own_pair, f"qdisc add dev {place[:3]} clsact")
    assert_fast(own_pair, *FAMILIES)
    tc(own_pair, f"filter add dev {place} protocol ip", *DROP)
    own_pair.check(lost(udp(V4, V4.far(1)), "slow_port"), *others_are_fast(V4))
    assert_told(own_pair.fwd, f"{place[:3]} has a tc bpf filter on {place[4:]}")
    tc(own_pair, f"filter del dev {place}")
    assert_fast(own_pair, *FAMILIES)


def test_a_filter_in_a_shared_block(own_pair):
    tc(own_pair, "qdisc add dev em0 ingress_block 5 ingress")
    tc(own_pair, "filter add block 5 protocol ip", *DROP)
    assert_slow(own_pair, V4, lost(udp(V4, V4.far(1)), "slow_port"))


def test_a_tcx_program(own_pair):
    if not bpf.has_tcx():
        pytest.skip("needs Linux 6.6")
    with on_both(own_pair, lambda inside: bpf.in_tcx(inside, "em0", "ingress", bpf.TCX_DROP)):
        own_pair.fwd.daemon.await_log("em0 has a tcx program on ingress")
        assert_slow(own_pair, V4, lost(udp(V4, V4.far(1)), "slow_port"), *others_are_fast(V4))
    with on_both(own_pair, lambda inside: bpf.in_tcx(inside, "em1", "egress", bpf.TCX_PASS)):
        own_pair.fwd.daemon.await_log("em1 has a tcx program on egress")
        own_pair.check(forwarded(udp(V4, V4.far(1)), 1, reason="slow_port"), *others_are_fast(V4))
    assert_fast(own_pair, *FAMILIES)


def test_an_xdp_program_on_a_twin(own_pair):
    fwd = own_pair.fwd
    if fwd.xdp:
        with pytest.raises(OSError), bpf.dropping_in_xdp(fwd.inside, "em0"):
            pass  # Linux allows one, and the port has fwd's
        return
    with on_both(own_pair, lambda inside: bpf.dropping_in_xdp(inside, "em0")):
        fwd.daemon.await_log("em0 has an XDP program")
        assert_slow(own_pair, V4, lost(udp(V4, V4.far(1)), "slow_port"), *others_are_fast(V4))
    assert_fast(own_pair, *FAMILIES)


def test_the_bypass_key_keeps_transit_from_qdiscs_and_filters(kind):
    packet = udp(V4, V4.far(1), size=1400)
    with fwd_router(sections={"fwd": {"bypass": "tc"}}, **kind) as fwd:
        tc([fwd], f"qdisc add dev em1 {SMALL_BUCKET}")
        tc([fwd], "qdisc add dev em0 clsact")
        tc([fwd], "filter add dev em0 ingress protocol ip", *DROP)
        assert (fwd.exchange([arriving(packet)]), fwd.reasons) == ([leaving(packet, 1)], {})
        assert "bypasses that, as configured" in fwd.daemon.ask("stats")


@pytest.mark.parametrize("place", ["beside_it", "moved_out", "made_elsewhere"])
def test_an_interface_that_takes_a_twins_frames(own_pair, place):
    with Namespace("container") as container:
        container.silence()
        for number, router in enumerate(own_pair):
            router.inside.sysctl({"ipv6/conf/default/disable_ipv6": 1,
                                  "ipv4/conf/default/forwarding": 0})
            elsewhere = f"netns {container.name}" if place == "made_elsewhere" else ""
            router.ip(f"link add top{number} link em0 {elsewhere} type macvlan mode passthru")
            if place == "moved_out":
                router.ip(f"link set top{number} netns {container.name}")
            (router.inside if place == "beside_it" else container).ip(f"link set top{number} up")
        own_pair.fwd.sync()
        assert_slow(own_pair, V4, lost(udp(V4, V4.far(1)), "slow_port"), *others_are_fast(V4))
        assert_told(own_pair.fwd, "the macvlan interface top1")
        for number, router in enumerate(own_pair):
            (router.inside if place == "beside_it" else container).ip(f"link del top{number}")
    own_pair.fwd.sync()
    assert_fast(own_pair, *FAMILIES)


def test_a_macvlan_with_a_mac_of_its_own_is_no_cause(own_pair):
    own_pair.ip(f"link add top link em0 address {mac(0, 99)} type macvlan mode bridge")
    assert_fast(own_pair, *FAMILIES)


def test_an_interface_in_a_namespace_that_cannot_be_reached_is_a_cause(own_pair):
    with UnnamedNamespace("container") as container:
        container.silence()
        with own_pair.fwd.daemon.paused():  # or the process of `ip` would lead fwd there
            for number, router in enumerate(own_pair):
                router.inside.ip(f"link add top{number} link em0 netns {container.name} "
                                 "type macvlan mode passthru")
                container.ip(f"link set top{number} up")
        own_pair.fwd.sync()
        assert_slow(own_pair, V4, lost(udp(V4, V4.far(1)), "slow_port"), *others_are_fast(V4))
        assert_told(own_pair.fwd, "a namespace that fwd cannot read takes frames from em0")
    wait_for("the fast path", lambda: not own_pair.fwd.stats()["notices"])
    assert_fast(own_pair, *FAMILIES)


def test_a_harmless_macvlan_hides_no_other(own_pair):
    own_pair.ip(f"link add top link em0 address {mac(0, 99)} type macvlan mode bridge")
    with UnnamedNamespace("container") as container:
        container.silence()
        with own_pair.fwd.daemon.paused():
            own_pair.fwd.inside.ip(
                f"link add top1 link em0 netns {container.name} type macvlan mode source")
            container.ip("link set top1 up")
        own_pair.fwd.sync()
        assert_told(own_pair.fwd, "a namespace that fwd cannot read takes frames from em0")


def test_a_macvlan_is_followed_in_a_namespace_that_only_a_process_leads_to(own_pair, tmp_path):
    with (UnnamedNamespace("container") as container,
          Process(container, ["sleep", "infinity"], tmp_path / "sleep.log")):
        container.silence()
        own_pair.fwd.ip(f"link add top link em0 netns {container.name} type macvlan mode bridge")
        container.ip("link set top up")
        own_pair.fwd.sync()
        assert_fast(own_pair, *FAMILIES)
        for mode in ("source", "bridge") * 2:
            container.ip(f"link set top type macvlan mode {mode}")
            own_pair.fwd.sync()
            assert bool(own_pair.fwd.port_stats(0)["slow_path"]["ipv4"]) == (mode == "source")
        container.ip("link set top type macvlan mode source")
        wait_for("the slow path", lambda: own_pair.fwd.stats()["notices"])
        assert_told(own_pair.fwd, "the macvlan interface top, in another namespace")


def test_a_macvlan_that_is_down_is_found_beside_a_harmless_one(own_pair, tmp_path):
    """With `nodst` it takes the frames of its sources even so."""
    own_pair.ip(f"link add top link em0 address {mac(0, 99)} type macvlan mode bridge")
    with (UnnamedNamespace("container") as container,
          Process(container, ["sleep", "infinity"], tmp_path / "sleep.log")):
        own_pair.fwd.ip(f"link add top1 link em0 netns {container.name} "
                        "type macvlan mode source nodst")
        assert_told(own_pair.fwd, "the macvlan interface top1, in another namespace")


@pytest.mark.parametrize("leaves", ["link delete em1", "link set em1 netns {elsewhere}"],
                         ids=["deleted", "moved_out"])
def test_another_interface_with_a_former_twins_ifindex_is_linuxs(own_pair, leaves):
    packet = udp(V4, V4.far(1))
    with ExitStack() as stack:
        for router in own_pair:
            elsewhere = stack.enter_context(Namespace("elsewhere"))
            index = router.inside.ip("link show em1").partition(":")[0]
            # While fwd is paused, so that it never sees the ifindex free.
            with router.daemon.paused() if router is own_pair.fwd else ExitStack():
                router.inside.ip(leaves.format(elsewhere=elsewhere.name),
                                 f"link add em9 index {index} address {mac(1, 1)} type veth "
                                 f"peer name wire9 netns {router.outside.name}",
                                 "link set em9 up")
            router.live_ports.remove(1)
            router.outside.ip("link set wire9 up")
            router.inside.sysctl({"ipv4/conf/em9/forwarding": 1})
            router.ip(*plan.addresses(9), neighbor(V4.gateway(9), 9, mac(9, 2)),
                      f"route add {V4.network(1)} via {V4.gateway(9)}")
            router.add_wire(9)
        own_pair.check(Probe(arriving(packet), [leaving(packet, 9, src=mac(1, 1))], "slow_route"))
        assert "the twin has gone" in own_pair.fwd.daemon.log()
        assert own_pair.fwd.daemon.ask("verify").startswith("fwd agrees")
