"""The real fwd on a model of ixgbe, which ends it at the first thing the driver would punish."""

import signal

import pytest
from lab.daemon import FWD, TOP
from lab.process import Process
from lab.waiting import wait_for

from rig.cases import CASES, SETUP
from rig.frames import Frame, arriving, udp
from rig.ixgbe import ixgbe_router
from rig.modelled import launcher
from rig.pair import Pair
from rig.plan import V4, mac
from rig.routers import CPUS, LinuxRouter, transmit


@pytest.fixture
def router():
    with ixgbe_router() as router:
        yield router


def test_every_kind_of_packet_meets_the_fate_that_linux_gives_it():
    """Whatever type and checksum flags the NIC sets or leaves out; multicast is among them."""
    with LinuxRouter() as linux, ixgbe_router() as fwd:
        pair = Pair(linux, fwd)
        pair.ip(*SETUP)
        probes = [make() for make in CASES.values()]
        passed = [probe for probe in probes if len(probe.frame.data) <= 1514
                  and (probe.frame.data[0] & 1 or probe.reason != "other_mac")]
        assert len(passed) > 0.9 * len(probes)
        for first in range(0, len(passed), 16):
            pair.check(*passed[first:first + 16])


@pytest.mark.skipif(len(CPUS) < 2, reason="needs 2 CPUs")
def test_rss_feeds_every_worker(router):
    router.assert_forwards(count=50)
    stats = router.stats()
    assert [(port["rx_queues"], port["tx_queues"]) for port in stats["ports"]] == [(2, 2)] * 3
    assert all(worker["received"] >= 20 for worker in stats["workers"])


@pytest.mark.skipif(len(CPUS) < 2, reason="needs 2 CPUs")
def test_a_busy_queue_does_not_mute_its_sleeping_neighbour(router):
    """The model ends fwd if a packet comes for a worker that waits on a masked interrupt."""
    def worker_of(frame):
        before = router.stats()["workers"][0]["received"]
        router.exchange([frame])
        return int(router.stats()["workers"][0]["received"] == before)

    frames = [arriving(udp(V4, V4.far(1), sport=1000 + flow)) for flow in range(16)]
    for_worker = {worker_of(frame): frame for frame in frames}
    before = router.at_rest()["totals"]["received"]
    for quiet in (0, 1):
        for _ in range(100):  # for longer than the quiet worker takes to fall asleep
            router.send([for_worker[1 - quiet]])
            router.sync()
        router.send([for_worker[quiet]])
    assert router.at_rest(before + 202)["totals"]["received"] == before + 202


@pytest.mark.parametrize("burst", [1, 3, 33, 512])
def test_any_burst_gets_its_packets_from_vector_receive(burst):
    with ixgbe_router(workers=1, sections={"poll": {"burst": burst}}) as router:
        router.assert_forwards(count=40)


@pytest.mark.parametrize("options, announcement", [
    (["--rxd", "1001"], "rx_descriptors is 1024, not 1001 (the port takes a power of two from 64 "
                        "to 4096)"),
    (["--txd", "1000"], "tx_descriptors is 1024, not 1000 (the port takes 64 to 4096, in steps "
                        "of 32)"),
    (["--rxd", "65535", "--txd", "1"], "rx_descriptors is 4096, not 65535"),
    (["--rxq", "20", "--rxd", "64"], "rx_queues is 16, not 20"),
], ids=["rxd_1001", "txd_1000", "extremes", "rxq_20"])
def test_what_the_nic_cannot_do_is_adjusted_and_announced(options, announcement):
    with ixgbe_router(workers=1, options=options) as router:
        assert announcement in router.daemon.log()
        assert "too many queues" not in router.daemon.log()
        router.assert_forwards(count=20)


def test_the_mtu_reaches_the_nic_and_jumbo_frames_stay_whole(router):
    router.assert_filters(arriving(udp(V4, V4.far(1), size=1501)))
    for mtu in (2022, 2023, 9000):  # around the most that a standard buffer holds
        router.ip(f"link set em0 mtu {mtu}", f"link set em1 mtu {mtu}")
        router.assert_forwards(count=4, size=mtu)


def test_a_tagged_frame_of_a_full_mtu_is_received_and_sent(router):
    for mtu in (1500, 9000):
        router.ip(f"link set em0 mtu {mtu}")
        plain = arriving(udp(V4, V4.far(1), size=mtu)).data
        tagged = plain[:12] + bytes.fromhex("8100 0007") + plain[12:]
        router.exchange([Frame(0, tagged)])
        assert router.reasons == {"vlan": 1}
        before = router.port_stats(0)["tx_bytes"]
        transmit(router._twins[0], tagged)
        wait_for("it to be sent", lambda: router.port_stats(0)["tx_bytes"] >= before + mtu + 18)
        router.exchange([])


def test_the_mac_and_promiscuous_mode_reach_the_nic(router):
    stranger = arriving(udp(V4, V4.far(1)), dst=mac(0, 77))
    router.assert_filters(stranger)
    router.ip("link set em0 promisc on")
    router.exchange([stranger])
    assert router.reasons == {"promiscuous": 1}
    router.ip("link set em0 promisc off")
    router.assert_filters(stranger)
    router.ip(f"link set em0 address {mac(0, 77)}")
    router.assert_forwards(dst=mac(0, 77))
    router.assert_filters(arriving(udp(V4, V4.far(1))))


def test_link_and_admin_state_are_carried_each_way(router):
    router.set_cable(1, False)
    router.set_cable(1, True)
    router.assert_forwards()
    router.ip("link set em1 down")
    assert not router.wire_has_light(1) and router.wire_has_light(0)
    router.ip("link set em1 mtu 9000", "link set em0 mtu 9000")
    assert not router.wire_has_light(1)
    router.ip("link set em1 up")
    router.await_link(1, True)
    router.restore(1)
    router.assert_forwards(size=9000)


def test_bytes_exclude_the_crc_and_each_queues_drops_count_as_missed():
    sections = {"poll": {"hz": 2}, "port em0": {"rx_queues": 2, "rx_descriptors": 64}}
    with ixgbe_router(workers=1, sections=sections) as router:
        frame = arriving(udp(V4, V4.far(1), size=100))
        router.send([frame] * 2000)

        def accounted():
            port = router.port_stats(0)
            return port["received"] + port["missed"] == 2000 and port

        port = wait_for("each frame to be received or missed", accounted)
        assert port["missed"] > 0
        assert port["rx_bytes"] == port["received"] * len(frame.data)


def test_a_start_after_sigkill_needs_no_clean_up(router):
    assert router.daemon.stop(signal.SIGKILL) == -signal.SIGKILL
    router.start()
    router.assert_forwards()


def test_the_example_starts_with_its_queues_and_rings(namespace, tmp_path):
    example = (TOP / "config/ixgbe.conf").read_text()
    (tmp_path / "fwd.conf").write_text(example.replace("netns = router", ""))
    with Process(namespace, [*launcher(tmp_path), FWD, "--config", tmp_path / "fwd.conf", "--cpus",
                             str(CPUS[-1]), "--rxq", "4", "--socket", tmp_path / "fwd.sock"],
                 tmp_path / "fwd.log") as fwd:
        fwd.await_log("fwd: ready")
        assert "ix1: net_ixgbe, MTU 9000, 4 x 2048 receive" in fwd.log()
        assert fwd.stop() == 0
