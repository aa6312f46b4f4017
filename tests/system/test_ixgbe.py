"""The real fwd on a model of ixgbe, which ends it at the first thing the driver would punish."""

import signal
from contextlib import contextmanager

import pytest
from lab.daemon import BUILD, FWD, TOP
from lab.process import Process
from lab.waiting import wait_for

from madeup.sysfs import Sysfs
from rig.cases import CASES, SETUP
from rig.frames import Frame, arriving, leaving, udp
from rig.pair import Pair
from rig.plan import FAMILIES, PORTS, V4, mac
from rig.routers import CPUS, FwdRouter, LinuxRouter, transmit

MODEL = BUILD / "tests/system/madeup/ixgbe/ixgbe.so"


def address(port):
    return f"0000:05:00.{port}"


def launcher(folder):
    assert MODEL.exists(), f"build {MODEL}: without it fwd would look for a real NIC"
    sysfs = Sysfs(folder)
    for port in PORTS:
        sysfs.add_device(address(port), group=f"900{port}")
    # ASan wants to be loaded first, and trips over its own signal stack in a cancelled thread.
    return [*sysfs.launcher, "env", f"LD_PRELOAD={MODEL}",
            "ASAN_OPTIONS=verify_asan_link_order=0:use_sigaltstack=0"]


class IxgbeRouter(FwdRouter):
    def _device(self, port):
        return {"device": address(port)}

    def _make_ports(self):
        if "launcher" not in self.launch:
            self.launch["launcher"] = launcher(self.folder)
        super()._make_ports()

    def send(self, frames):
        """For frames that may never reach fwd."""
        for port, data in frames:
            transmit(self._wires[port], data)

    def wire_has_light(self, port):
        return "LOWER_UP" in self.outside.ip(f"link show wire{port}")

    def assert_forwards(self, count=1, size=100, dst=None):
        packets = [udp(family, family.far(1), size=size, sport=1000 + flow)
                   for flow in range(count) for family in FAMILIES]
        before = self.inside.forwarded()
        seen = self.exchange([arriving(packet, dst=dst) for packet in packets])
        assert sorted(seen) == sorted(leaving(packet, 1) for packet in packets)
        assert self.inside.forwarded() == before

    def assert_filters(self, frame):
        """The NIC itself keeps `frame` from fwd: only the two packets behind it arrive."""
        before = self.at_rest()["totals"]["received"]
        self.send([frame])
        packets = [udp(family, family.far(2)) for family in FAMILIES]
        own = self.port_stats(0)["mac"]
        assert len(self.exchange([arriving(packet, dst=own) for packet in packets])) == 2
        assert self.at_rest()["totals"]["received"] == before + 2


@contextmanager
def ixgbe_router(workers=min(2, len(CPUS)), **settings):
    with IxgbeRouter(workers=workers, **settings) as router:
        try:
            yield router
            router.at_rest()
            assert router.daemon.stop() == 0
            assert router.daemon.log().count("is closed") >= len(PORTS)
        finally:
            print(router.daemon.log())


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
