"""The em example, on QEMU's 82540EM and 82574L, with DPDK's own drivers and a CPU without AVX."""

import json
from collections import Counter

import pytest
from lab.process import Process
from lab.waiting import wait_for

from guest.bench import Bench, addresses
from guest.machine import Guest
from guest.vlans import Trunk
from rig.frames import udp
from rig.plan import FAMILIES, V4

SERVICE = "[service speedtest]\ntype = iperf3\nlisten = *:5201\n"


@pytest.fixture(scope="module")
def unbound():
    with Guest(nics=("e1000", "e1000e")) as guest:
        bench = Bench(guest, "em.conf")
        bench.config.write_text(bench.config.read_text() + SERVICE)
        yield bench


@pytest.fixture(scope="module")
def bench(unbound):
    # Without hugepages a jumbo mbuf spans pages, and QEMU's 82574L silently drops a frame that is
    # not contiguous in the guest's memory.
    assert int(unbound.guest.run("echo 256 >/proc/sys/vm/nr_hugepages; "
                                 "cat /proc/sys/vm/nr_hugepages")) == 256
    unbound.bind("vfio-pci")
    unbound.start()
    yield unbound
    print(unbound.daemon.log())
    assert unbound.daemon.stop() == 0


def test_before_binding_fwd_gives_the_command_that_binds(unbound):
    attempt = unbound.fwd()
    assert attempt.wait() == 1
    for device in unbound.devices:
        assert f"dpdk-devbind.py --bind vfio-pci {device}" in attempt.log()
    assert "EAL:" not in attempt.log()


def test_ping_crosses_on_the_fast_path_and_the_router_answers(bench):
    before = bench.stats()["totals"]
    for target in addresses(1, 2):
        assert bench.ping(target)
    stats = bench.stats()
    assert stats["totals"]["sent"] - stats["totals"]["from_linux"] \
        == before["sent"] - before["from_linux"] + 4
    assert all(map(bench.ping, addresses(0, 1)))
    assert stats["variant"] == "baseline"
    assert [(port["driver"], port["rx_queues"], port["tx_queues"]) for port in stats["ports"]] \
        == [("net_e1000_em", 1, 1)] * 2


def test_a_jumbo_frame_crosses_once_the_twins_mtu_allows(bench):
    jumbo = ("-M", "do", "-s", "8952")
    bench.ip("link set em0 mtu 9000")
    for target in addresses(1, 2):
        bench.await_ping(target, *jumbo)
    assert bench.stats()["totals"]["punts"]["needs_fragmenting"] == 0


@pytest.mark.parametrize("options", [[], ["--reverse"]], ids=["up", "down"])
@pytest.mark.parametrize("family", [0, 1], ids=["ipv4", "ipv6"])
@pytest.mark.parametrize("server", [(1, 2), (0, 1)], ids=["through", "to_the_service"])
def test_iperf3(bench, tmp_path, server, family, options):
    near, far = bench.hosts
    with Process(far, ["iperf3", "--server"], tmp_path / "iperf3.log"):
        wait_for("iperf3", lambda: ":5201 " in far.run("ss", "-Hltn"))
        report = json.loads(near.run("iperf3", "--client", addresses(*server)[family], "--json",
                                     "--bytes", "4M", "--window", "64K", *options))
    assert report["end"]["sum_received"]["bytes"] > 3 << 20


@pytest.mark.parametrize("port", [0, 1])
def test_a_pulled_cable_reaches_the_twin_and_recovers(bench, port):
    for plugged in (False, True):
        bench.guest.set_cable(port, plugged)
        bench.guest.wait_for("the twin to follow",
                             lambda: ("LOWER_UP" in bench.ip(f"link show em{port}")) == plugged)
    bench.await_crossing()


@pytest.fixture(scope="module")
def trunk(bench):
    with Trunk(bench) as trunk:
        yield trunk


@pytest.mark.parametrize("family", FAMILIES, ids=str)
def test_vlans_are_routed_as_linux_routes_them(trunk, family):
    """With an IPsec policy in place, the guest's Linux forwards the same frames."""
    cases = [(source, target, udp(family, trunk.address(family, target), size=size,
                                  src=trunk.address(family, source)))
             for source in trunk.SEGMENTS for target in trunk.SEGMENTS if source != target
             for size in (64, 1500)]
    frames = [trunk.arriving(source, packet) for source, _, packet in cases]
    wanted = Counter(trunk.leaving(target, packet) for _, target, packet in cases)

    def punts_of_a_right_round():
        came, punts = trunk.exchange(frames)
        missing, extra = wanted - Counter(came), Counter(came) - wanted
        assert not missing and not extra, f"missing: {missing}\nextra: {extra}\npunts: {punts}"
        return punts

    assert punts_of_a_right_round() == {}
    with trunk.left_to_linux():
        assert sum(punts_of_a_right_round().values()) >= len(frames)


def test_a_vlan_counts_its_own_frames(trunk):
    def counted(name, field):
        return next(vlan[field] for vlan in trunk.bench.stats()["vlans"] if vlan["name"] == name)

    inner, outer = (0, 10), (1, 30)
    packet = udp(V4, trunk.address(V4, outer), src=trunk.address(V4, inner), size=100)
    watched = [("em0.10", "received"), ("em0.10", "rx_bytes"), ("em0.20", "received"),
               ("em1.30", "sent")]
    before = [counted(*field) for field in watched]
    trunk.exchange([trunk.arriving(inner, packet)] * 20)
    *received, sent = (counted(*field) - old for field, old in zip(watched, before))
    assert received == [20, 20 * (14 + 100), 0]
    assert sent >= 20  # Linux may add a multicast report of its own


def test_a_vlan_follows_its_interface(trunk):
    inner, outer = (0, 10), (1, 30)
    packet = udp(V4, trunk.address(V4, outer), src=trunk.address(V4, inner))
    frames = [trunk.arriving(inner, packet), trunk.arriving((0, 99), packet)]
    assert trunk.exchange(frames) == ([trunk.leaving(outer, packet)], {"vlan": 1})
    trunk.bench.ip("link del em0.10")
    assert trunk.exchange(frames) == ([], {"vlan": 2})
    assert trunk.bench.fwdctl("verify").startswith("fwd agrees")


def test_the_nics_filter_lets_a_macvlans_mac_in_and_its_twin_has_its_speed(bench):
    virtual, router, target = "00:00:5e:00:01:07", addresses(0, 1)[0], addresses(1, 2)[0]
    assert bench.guest.run("ip netns exec router cat /sys/class/net/em0/speed").strip() == "1000"
    bench.ip(f"link add vrrp link em0 address {virtual} up type macvlan")
    bench.hosts[0].ip(f"neighbor replace {router} lladdr {virtual} dev eth0")
    bench.await_ping(target)
    before = bench.stats()
    assert bench.ping(target)
    after = bench.stats()
    assert after["macvlans"][0]["received"] > before["macvlans"][0]["received"]
    assert after["totals"]["punts"]["promiscuous"] == before["totals"]["punts"]["promiscuous"]
    bench.hosts[0].ip(f"neighbor delete {router} dev eth0")
    bench.ip("link delete vrrp")
    bench.await_crossing()
