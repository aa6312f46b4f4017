"""Resets, slow drivers, virtual functions and transceivers, on models of their drivers."""

import json
import socket
import struct

import pytest
from lab.daemon import FWD, config_text
from lab.process import Process
from lab.waiting import PATIENCE, wait_for

from rig.control import answer, background, refusal
from rig.frames import Frame, arriving, leaving, udp
from rig.ixgbe import ixgbe_router, receives
from rig.modelled import address, launcher
from rig.plan import V4, mac

OSPF = "01:00:5e:00:00:05"


def to_group(group, port=0):
    return Frame(port, bytes.fromhex(group.replace(":", "") + "020000000063 88b5") + bytes(46))


@pytest.fixture(scope="module")
def vf():
    with ixgbe_router(driver="net_ixgbe_vf", workers=1) as router:
        yield router


@pytest.fixture(scope="module")
def ice():
    with ixgbe_router(driver="net_ice", workers=1) as router:
        yield router


def test_a_reset_keeps_the_mac_the_carrier_and_the_counters(vf):
    vf.assert_forwards()
    before, link_changes = vf.port_stats(0)["rx_bytes"], vf.daemon.log().count("link is")
    vf.reset_device(0)
    assert vf.port_stats(0)["rx_bytes"] == before > 0
    vf.assert_forwards()
    assert vf.port_stats(0)["rx_bytes"] == before + 2 * 114
    assert vf.daemon.log().count("link is") == link_changes


def test_a_reset_that_fails_takes_the_link_down_and_is_tried_until_it_works(vf):
    vf.switch("pf_down", 0).touch()
    vf.reset_device(0)
    vf.await_link(0, False)
    assert "em0: the port is out of use, and fwd will keep trying" in vf.daemon.log()
    assert all("until its device can be reset" in refusal(vf, command, "em0")
               for command in ("xstats", "optics"))
    vf.ip("link set em0 promisc on", "link set em0 promisc off")
    vf.switch("pf_down", 0).unlink()
    vf.await_link(0, True)
    vf.restore(0)
    vf.assert_forwards()


def test_a_virtual_function_gets_its_twins_groups_also_after_a_reset(vf):
    assert not receives(vf, to_group(OSPF))
    vf.ip(f"maddress add {OSPF} dev em0")
    wait_for("the group to be joined", lambda: receives(vf, to_group(OSPF)))
    vf.reset_device(0)
    assert receives(vf, to_group(OSPF)) and receives(vf, to_group("33:33:00:00:00:01"))
    vf.ip(f"maddress delete {OSPF} dev em0")
    wait_for("the group to be left", lambda: not receives(vf, to_group(OSPF)))


def test_a_group_that_was_refused_is_offered_again(vf):
    vf.switch("pf_down", 2).touch()
    vf.ip(f"maddress add {OSPF} dev em2")
    vf.daemon.await_log("em2: the device does not take all")
    vf.switch("pf_down", 2).unlink()
    wait_for("the group to be joined", lambda: receives(vf, to_group(OSPF, port=2)))


def test_more_groups_than_a_virtual_function_takes_are_warned_of(vf):
    with vf.inside.open_socket(socket.AF_INET6, socket.SOCK_DGRAM) as member:
        for number in range(70):
            member.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_JOIN_GROUP, struct.pack(
                "16sI", socket.inet_pton(socket.AF_INET6, f"ff02::7:{number}"),
                vf.port_stats(1)["ifindex"]))
        vf.daemon.await_log("em1: the device does not take all")
    assert "trust on" in vf.daemon.log()


def test_enas_watchdog_runs_also_after_a_restart():
    with ixgbe_router(driver="net_ena", workers=1) as router:
        for resets in (1, 2):
            router.reset_device(0)
            router.assert_forwards()
            assert router.port_stats(0)["rx_bytes"] == resets * 2 * 114


def test_the_link_goes_down_with_the_twin_where_a_stop_leaves_it_up(ice):
    ice.ip("link set em1 down")
    assert not ice.wire_has_light(1) and ice.wire_has_light(0)
    ice.ip("link set em1 up")
    assert ice.wire_has_light(1)
    ice.await_link(1, True)
    ice.restore(1)
    ice.assert_forwards()


def test_routes_are_followed_while_a_port_restarts_and_its_latest_settings_apply(ice):
    stalls = ice.daemon.log().count("is stalled")
    ice.switch("stall", 0).touch()
    try:
        ice.inside.ip("link set em0 mtu 2000")
        ice.await_logged("is stalled", stalls + 1)
        ice.inside.ip("link set em0 mtu 9000", f"link set em0 address {mac(0, 77)}",
                      "route add blackhole 198.19.200.0/24")
        wait_for("the route", lambda: answer(ice, "routes", "198.19.200.0/24"))
        assert ice.port_stats(0)["link"]
        with background(ice, "sync") as sync:
            ice.stats()
            assert sync.poll() is None
            ice.switch("stall", 0).unlink()
            assert sync.wait(PATIENCE) == 0
    finally:
        ice.switch("stall", 0).unlink(missing_ok=True)
    ice.ip("link set em1 mtu 9000")
    ice.assert_forwards(size=9000, dst=mac(0, 77))
    ice.ip(f"link set em0 address {mac(0, 1)}")
    ice.restore(0)


def test_a_restart_that_fails_gives_the_twin_its_old_mtu_and_the_port_runs_on(ice):
    ice.switch("no_jumbo", 2).touch()
    ice.ip("link set em2 mtu 1400")
    ice.ip("link set em2 mtu 9000")
    assert "em2: keeping MTU 1400 in place of 9000: net_ice refused to start" in ice.daemon.log()
    assert " mtu 1400 " in ice.inside.ip("link show em2")
    packet = udp(V4, V4.far(2), size=1400)
    assert ice.exchange([arriving(packet)]) == [leaving(packet, 2)]


def transceiver():
    memory = bytearray(512)
    memory[0], memory[92] = 0x03, 0x60
    memory[20:36], memory[40:56] = b"ACME".ljust(16), b"SFP-10G-LR".ljust(16)
    struct.pack_into(">H", memory, 60, 1310)
    struct.pack_into(">4H", memory, 256 + 32, 20000, 100, 10000, 400)
    struct.pack_into(">5H", memory, 256 + 96, 35 * 256, 33000, 3000, 5000, 10)
    return memory


def test_optics_are_read_while_fwd_goes_on(ice):
    assert "em0: its transceiver does not answer" in refusal(ice, "optics", "em0")
    ice.switch("transceiver", 0).write_bytes(transceiver())
    stalls = ice.daemon.log().count("is stalled")
    ice.switch("stall", 0).touch()
    with background(ice, "--json", "optics", "em0") as optics:
        try:
            ice.await_logged("is stalled", stalls + 1)
            ice.ip("route add blackhole 198.19.201.0/24")
            ice.assert_forwards()
        finally:
            ice.switch("stall", 0).unlink()
        report = json.loads(optics.communicate(timeout=PATIENCE)[0])
    assert (report["vendor"], report["part"], report["nanometers"]) == ("ACME", "SFP-10G-LR", 1310)
    assert report["rx_power_milliwatts"]["readings"] == [{"value": 0.001, "state": "low_alarm"}]
    rows = [row.split() for row in ice.daemon.ask("optics", "em0").splitlines()]
    assert "receive power -30.00 dBm -20.00 -13.98 0.00 3.01 low_alarm".split() in rows
    assert "temperature 35.00 C".split() in rows


@pytest.mark.parametrize("driver", ["net_e1000_igb", "net_igc"])
def test_a_full_queue_drops_and_sends_no_pause_frame_also_after_a_restart(driver):
    """The model refuses a queue that would stall the others."""
    sections = {"port em0": {"rx_queues": 2, "rx_descriptors": 64}}
    with ixgbe_router(driver=driver, workers=1, sections=sections) as router:
        router.ip("link set em0 mtu 2000")
        router.daemon.ask("set", "hz", "1")
        router.send([arriving(udp(V4, V4.far(1)))] * 500)
        wait_for("a frame to be missed", lambda: router.port_stats(0)["missed"] > 0)
        assert answer(router, "xstats", "em0")["counters"]["tx_xoff_packets"] == 0
        router.daemon.ask("set", "hz", "0")


def test_fwd_is_never_ready_with_an_empty_pool(namespace, tmp_path):
    (tmp_path / "fwd.conf").write_text(config_text(
        {"port em0": {"device": address(0)}, "fwd": {"socket": tmp_path / "fwd.sock"}}))
    with Process(namespace, [*launcher(tmp_path, "net_hoarder"), FWD, "--config",
                             tmp_path / "fwd.conf"], tmp_path / "fwd.log") as fwd:
        assert fwd.wait() == 1
        assert "port em0: net_hoarder holds more packet buffers" in fwd.log()
        assert "fwd: ready" not in fwd.log()
