"""QEMU's virtio-net and vmxnet3, under DPDK's own drivers; and a modelled VF's VLANs."""

import socket

import pytest

from guest.bench import Bench, addresses
from guest.machine import PATIENCE, Guest
from guest.vlans import Trunk
from rig.frames import Frame, arriving, udp
from rig.ixgbe import receives
from rig.modelled import ModelledRouter
from rig.plan import FAMILIES, V4
from rig.wire import with_tag

pytestmark = pytest.mark.long

WORKERS = 3
# The workers share the guest's one CPU, so they must sleep between polls.
OPTIONS = f"--lcores '(0-{WORKERS})@0' -- --rxd 4096 --hz 100"


@pytest.fixture(scope="module")
def bench():
    with Guest(nics=("virtio-net-pci", "vmxnet3")) as guest:
        bench = Bench(guest, "em.conf")
        bench.config.write_text(bench.config.read_text().replace("mtu = 9000", ""))
        bench.bind("vfio-pci")
        bench.start(OPTIONS)
        yield bench
        print(bench.daemon.log())
        assert bench.daemon.stop() == 0


def test_three_workers_start_with_the_largest_rings_and_buffers_to_spare(bench):
    stats = bench.stats()
    assert [(port["driver"], port["rx_queues"], port["tx_queues"], port["rx_descriptors"])
            for port in stats["ports"]] \
        == [("net_virtio", 3, 3, 4096), ("net_vmxnet3", 2, 2, 4096)]
    assert 2 * 2 * 4096 <= stats["mbufs"]["in_use"] < stats["mbufs"]["total"] - 4096
    assert all(bench.ping(target) for target in addresses(1, 2))


def test_every_queue_of_virtio_receives(bench):
    flows, target = 90, addresses(1, 2)[0]
    bench.fwdctl("mark")
    with bench.hosts[0].open_socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        for port in range(2000, 2000 + flows):
            with bench.hosts[1].open_socket(socket.AF_INET, socket.SOCK_DGRAM) as flow:
                flow.settimeout(PATIENCE)
                flow.bind((target, port))
                sender.sendto(b"%d" % port, (target, port))
                assert flow.recv(100) == b"%d" % port
    counters = bench.answer("xstats em0 --since-mark")["counters"]
    assert all(counters[f"rx_q{queue}_good_packets"] > flows // 10 for queue in range(WORKERS))


def test_the_first_jumbo_frames_cross_after_the_mtu_is_raised(bench):
    bench.ip("link set em0 mtu 9000", "link set em1 mtu 9000")
    bench.await_crossing()
    for target in addresses(1, 2):
        assert bench.ping(target, "-M", "do", "-s", "8952", "-W", "30")
    assert "dpdk:" not in bench.daemon.log()


def test_a_twin_that_was_down_forwards_again(bench):
    for port in (0, 1):
        own = addresses(port, 1)
        bench.ip(f"link set em{port} down")
        bench.ip(f"link set em{port} up", f"address replace {own[1]}/64 dev em{port} nodad")
        bench.await_crossing()


def test_vlans_arrive_on_both(bench):
    with Trunk(bench) as trunk:
        segments = [(0, 10), (1, 30)]
        cases = [(source, target, udp(family, trunk.address(family, target),
                                      src=trunk.address(family, source)))
                 for source, target in (segments, segments[::-1]) for family in FAMILIES]
        for source, target, packet in cases:
            trunk.assert_crosses(trunk.arriving(source, packet), trunk.leaving(target, packet))


@pytest.fixture(scope="module")
def vf(bench):
    """Its tests come last, as it takes the CPU from the other fwd."""
    assert bench.daemon.stop() == 0
    with bench.guest.call(ModelledRouter, driver="net_ixgbe_vf") as router:
        yield router


def test_a_virtual_function_gets_its_twins_vlans(bench, vf):
    tagged = Frame(0, with_tag(arriving(udp(V4, V4.far(1))).data, 70))
    assert not receives(vf, tagged)
    vf.inside.run("touch", vf.switch("pf_down", 0))
    vf.ip("link add link em0 name em0.70 up type vlan id 70")
    vf.await_logged("the device refuses VLAN 70", 1)
    vf.inside.run("rm", vf.switch("pf_down", 0))
    bench.guest.wait_for("the VLAN to be offered again", lambda: receives(vf, tagged))
    vf.reset_device(0)
    assert receives(vf, tagged)
    vf.ip("link delete em0.70")
    assert not receives(vf, tagged)


def test_a_bonds_member_has_no_carrier_while_it_is_reset(vf):
    vf.ip("link add bond0 up type bond mode active-backup miimon 100", "link set em1 down",
          "link set em1 master bond0")
    vf.await_link(1, True)
    vf.inside.run("touch", vf.switch("stall", 1), vf.switch("reset", 1))
    vf.await_logged("is stalled", 1)
    assert "NO-CARRIER" in vf.inside.ip("link show em1")
    vf.inside.run("rm", vf.switch("stall", 1))
    vf.await_link(1, True)
