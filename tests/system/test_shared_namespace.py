"""Among the interfaces of others, fwd changes only its own."""

import re
import signal
from pathlib import Path

import pytest
from lab.daemon import FWD, Daemon
from lab.namespace import Namespace
from lab.waiting import wait_for
from scapy.layers.inet6 import ICMPv6ND_RA, ICMPv6NDOptPrefixInfo, IPv6
from scapy.layers.l2 import Ether

from guest.machine import Guest
from rig.plan import FAMILIES, HOST, ROUTER, V4, V6, mac
from rig.routers import packet_socket

SYSCTLS = Path("/proc/sys/net")
needs_force_forwarding = pytest.mark.skipif(
    not (SYSCTLS / "ipv6/conf/all/force_forwarding").exists(),
    reason="this kernel has no force_forwarding, which came with Linux 6.17")


def advertise(namespace, host):
    advertisement = (Ether(src=mac(9, 2), dst="33:33:00:00:00:01")
                     / IPv6(src="fe80::2", dst="ff02::1") / ICMPv6ND_RA()
                     / ICMPv6NDOptPrefixInfo(prefix="2001:db8:9::", validlifetime=3600,
                                             preferredlifetime=3600))
    with packet_socket(namespace, "office", 0) as office:
        wait_for("the advertised route", lambda: office.send(bytes(advertisement))
                 and "proto ra" in host.run("ip", "-6", "route"))


@pytest.fixture
def host(namespace):
    """Has a management interface, eth0, that leads to `office` in `namespace`."""
    with Namespace("host") as host:
        host.plug_into(namespace, "office")
        yield host


def not_fwds(host):
    """The sysctls that fwd could touch, and the management interface's routes."""
    with host.entered():
        files = [SYSCTLS / "ipv4/fib_multipath_use_neigh",
                 *(file for name in ("all", "default", "lo", "eth0")
                   for file in SYSCTLS.glob(f"ipv?/conf/{name}/*") if file.name != "stable_secret")]
        sysctls = {file: file.read_text() for file in files}
    return sysctls, re.sub(r"expires \S+", "", host.run("ip", "-6", "route", "show", "dev", "eth0"))


@needs_force_forwarding
@pytest.mark.parametrize("xdp", [False, True], ids=["dpdk", "xdp"])
def test_both_families_are_routed_and_nothing_else_changes(namespace, host, tmp_path, xdp):
    advertise(namespace, host)
    with Namespace("west") as west, Namespace("east") as east:
        sections = {"fwd": {"netns": host.name}}
        for port, side in enumerate((west, east)):
            side.plug_into(host if xdp else namespace, f"em{port}")
            side.ip(*(line for family in FAMILIES for line in (
                f"address add {family.address(port, HOST)} dev eth0",
                f"route add {family.default} via {family.near(port, ROUTER)}")))
            sections[f"port em{port}"] = {
                "device": f"xdp:em{port}" if xdp else f"net_af_packet{port},iface=em{port}",
                "address": [family.address(port) for family in FAMILIES]}

        def crosses_on_the_fast_path(family):
            before = host.forwarded()
            output = west.run("ping", "-c1", "-W1", family.near(1, HOST), check=False)
            return " 1 received" in output and host.forwarded() == before

        before = not_fwds(host)
        for how in (signal.SIGKILL, signal.SIGTERM):
            with Daemon(namespace, tmp_path, sections) as fwd:
                for family in FAMILIES:
                    wait_for(f"{family} to cross", lambda: crosses_on_the_fast_path(family))
                assert " router " in west.ip(f"neighbor show {V6.near(0, ROUTER)}")
                assert not_fwds(host) == before
                assert (f"run: ip netns exec {host.name} sysctl -w net.ipv4.fib_multipath_use"
                        in fwd.log()) == (how == signal.SIGKILL)
                fwd.stop(how)
            assert not_fwds(host) == before


def test_accept_ra_is_never_written_where_a_daemon_handles_advertisements(namespace, host,
                                                                          tmp_path):
    """As systemd-networkd does. A write would fail the start, since the file is read-only."""
    host.sysctl({"ipv6/conf/eth0/accept_ra": 0})
    host.ip("route add ::/0 via fe80::2 dev eth0 proto ra")
    before = not_fwds(host)
    file = SYSCTLS / "ipv6/conf/eth0/accept_ra"
    launcher = ["nsenter", f"--net={host.path}", "unshare", "--mount", "sh", "-ec",
                f'mount --bind -o ro {file} {file}; exec "$@"', "sh"]
    sections = {"fwd": {"netns": host.name}, "port em0": {"device": "net_null0,no-rx=1"}}
    with Daemon(namespace, tmp_path, sections, launcher):
        assert not_fwds(host) == before


def test_a_failed_start_puts_back_the_sysctls_of_an_xdp_ports_interface(namespace, tmp_path):
    def sysctls():
        return namespace.run("sh", "-c", f"grep . {SYSCTLS}/ipv?/conf/*/*forwarding")

    with Namespace("far") as far:
        namespace.plug_into(far, "wire")
        namespace.sysctl({"ipv6/conf/eth0/forwarding": 1})
        before = sysctls()
        fwd = Daemon(namespace, tmp_path, {"port eth0": {"device": "xdp:eth0"},
                                           "dashboard": {"listen": f"{V4.far(9)}:80"}})
        assert fwd.wait() == 1 and "set net/ipv6/conf/all/forwarding" in fwd.log()
        assert sysctls() == before


@pytest.fixture(scope="module")
def guest():
    """Its Linux 6.1 has tunnels and VLANs, and no force_forwarding."""
    with Guest() as guest:
        guest.run("modprobe --all sit ipip ip6_tunnel ip_gre ip6_gre ip_vti ip6_vti")
        yield guest


def start_in(guest, netns):
    (config := guest.folder / f"{netns}.conf").write_text(
        f"[fwd]\nnetns = {netns}\n[port em0]\ndevice = net_null0,no-rx=1\n")
    fwd = guest.start(f"exec {FWD} --config {config}")
    fwd.await_log("fwd: ready")
    return fwd


def ipv6_forwarding(guest, netns):
    return int(guest.run(f"ip netns exec {netns} cat {SYSCTLS}/ipv6/conf/all/forwarding"))


def test_fallback_tunnels_do_not_make_a_namespace_shared_and_a_vlan_outlives_fwd(guest):
    fwd = start_in(guest, "own")
    links = guest.run("ip -n own link")
    assert all(f" {name}@" in links for name in ("sit0", "tunl0", "ip6tnl0", "gre0", "erspan0"))
    assert ipv6_forwarding(guest, "own") == 1
    vlan = guest.run("ip -n own link add link em0 name em0.10 up type vlan id 10\n"
                     "ip -n own link show em0.10").split()[:2]
    fwd.stop(signal.SIGKILL)
    assert "LOWER_UP" not in guest.run("ip -n own link show em0")
    fwd = start_in(guest, "own")
    assert guest.run("ip -n own link show em0.10").split()[:2] == vlan
    assert fwd.stop() == 0


def test_without_force_forwarding_fwd_gives_the_command_that_turns_ipv6_on(guest):
    guest.run("ip netns add shared; ip -n shared link add tunnel type sit remote 198.18.9.2")
    fwd = start_in(guest, "shared")
    assert ipv6_forwarding(guest, "shared") == 0
    assert "run: ip netns exec shared ip link set lo up" in fwd.log()
    guest.run(re.search(r"IPv6 is not forwarded.*\n.*run: (.*)", fwd.log())[1])
    assert ipv6_forwarding(guest, "shared") == 1
    assert fwd.stop() == 0
