"""The package on a machine that boots: real systemd and stock daemons, in the guest.

    west ── em0  guest  em1 ── east, which announces FAR by BGP
"""

import select
import socket
import threading
from contextlib import suppress

import pytest
from lab.daemon import TOP
from lab.process import Process

from guest.bench import Bench
from guest.debian import install
from guest.machine import Guest
from rig.snmp import COLUMNS
from web.programs import program

pytestmark = pytest.mark.long

FAR, ROUTER, VIRTUAL = "198.18.77.1", "198.18.0.1", "198.18.0.254"
ALLOWED, FORBIDDEN = 5000, 5001
SERVICES = "nftables bird frr ssh snmpd keepalived networkd"
UNITS = "fwd fwd-nftables bird frr fwd-ssh snmpd keepalived fwd-networkd"
MACHINES_UNITS = "nftables ssh systemd-networkd"

FILES = {
    # It accepts by default, so a rule that is missing or names an old ifindex lets packets by.
    "/etc/fwd/nftables.conf": f"""flush ruleset
        table inet router {{
            chain forward {{
                type filter hook forward priority filter
                iif em0 udp dport {FORBIDDEN} drop
            }}
        }}""",
    "/etc/nftables.conf": "table inet machine {}",
    "/etc/bird/bird.conf": (TOP / "config/bird.conf.example").read_text(),
    "/etc/frr/frr.conf": "ip route 198.18.88.0/24 blackhole",
    # Emulation is too slow for FRR's own time limits.
    "/etc/frr/daemons": 'vtysh_enable=yes\nwatchfrr_options="--restart-timeout=600 --timeout=600"',
    "/etc/systemd/system/frr.service.d/slow.conf": "[Service]\nTimeoutSec=600\nWatchdogSec=0",
    "/etc/ssh/sshd_config": "HostKey /etc/ssh/test_key",
    "/etc/snmp/snmpd.conf": "rocommunity public\nmaster agentx",
    "/etc/keepalived/keepalived.conf": f"""vrrp_instance lan {{
            interface em0
            virtual_router_id 1
            virtual_ipaddress {{
                {VIRTUAL}
            }}
        }}""",
    "/etc/fwd/network/em0.network":
        "[Match]\nName=em0\n[Network]\nKeepConfiguration=yes\nIPv6AcceptRA=no\nVLAN=lan",
    "/etc/fwd/network/lan.netdev": "[NetDev]\nName=lan\nKind=vlan\n[VLAN]\nId=10",
    "/etc/fwd/network/lan.network": "[Match]\nName=lan\n[Network]\nAddress=198.18.10.1/24",
    "/etc/systemd/network/own.netdev": "[NetDev]\nName=own\nKind=dummy",
}
EAST_BIRD = f"""
    router id 198.18.1.2;
    protocol device {{}}
    protocol static {{ ipv4; route {FAR}/32 blackhole; }}
    protocol bgp {{
        local as 64502; neighbor 198.18.1.1 as 64500; ipv4 {{ import none; export all; }};
        connect delay time 1; connect retry time 2; error wait time 1, 2;
    }}
"""


class Traffic(threading.Thread):
    """Sends to both ports of east and of FAR, twenty times a second, from before the boot."""

    def __init__(self, guest, west, east):
        super().__init__(daemon=True)
        self.guest, self.ended = guest, threading.Event()
        self.sender = guest.enter_context(west.open_socket(kind=socket.SOCK_DGRAM))
        self.sender.setblocking(False)
        self.sinks = {}
        for target in [(host, port) for host in ("198.18.1.2", FAR)
                       for port in (ALLOWED, FORBIDDEN)]:
            self.sinks[target] = guest.enter_context(east.open_socket(kind=socket.SOCK_DGRAM))
            self.sinks[target].bind(target)
        self.start()
        guest.callback(self.join)
        guest.callback(self.ended.set)

    def run(self):
        for _ in range(20 * 3600):
            for target in self.sinks:
                with suppress(OSError):  # while nobody answers ARP
                    self.sender.sendto(b"probe", target)
            if self.ended.wait(0.05):
                return

    def arrivals(self):
        """The targets that have had a packet since the last call."""
        reached = set()
        for target, sink in self.sinks.items():
            while select.select([sink], [], [], 0)[0]:
                sink.recv(64)
                reached.add(target)
        assert not any(port == FORBIDDEN for _, port in reached), "the firewall was open"
        return reached

    def await_forwarding(self):
        self.arrivals()
        for _ in range(10):
            self.guest.wait_for("packets by BIRD's route",
                                lambda: (FAR, ALLOWED) in self.arrivals())


@pytest.fixture(scope="module")
def bench(deb):
    with Guest(nics=("e1000", "e1000e")) as guest:
        bench = Bench(guest, "em.conf")
        east = bench.hosts[1]
        east.ip(f"address add {FAR}/32 dev lo")
        (guest.folder / "east.conf").write_text(EAST_BIRD)
        guest.enter_context(Process(east, [
            program("bird"), "-f", "-c", guest.folder / "east.conf",
            "-s", guest.folder / "east.ctl"], guest.folder / "east.log"))
        bench.traffic = Traffic(guest, *bench.hosts)

        files = {**FILES, "/etc/fwd/fwd.conf": f"{bench.config.read_text()}[snmp]",
                 "/etc/dpdk/interfaces": "\n".join(f"pci {at} vfio-pci" for at in bench.devices)}
        install(guest, deb)
        guest.run("mkdir --parents /etc/fwd/network /etc/systemd/system/frr.service.d\n" + "".join(
            f"cat >{path} <<'END'\n{text}\nEND\n"
            for path, text in files.items()))
        guest.run(f"""ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/test_key
                      systemctl enable dpdk {MACHINES_UNITS}
                      fwd-enable {SERVICES}""")
        guest.start_systemd("multi-user.target")
        yield bench


def show(bench, key, units):
    return bench.guest.run(f"systemctl show --value --property {key} {units}").split()


def assert_active(bench, units):
    assert set(show(bench, "ActiveState", units)) == {"active"}, \
        bench.guest.run("journalctl --boot --lines 200 --no-pager")


def assert_forwards_and_filters(bench):
    bench.traffic.await_forwarding()
    assert bench.stats()["totals"]["drops"]["firewall"] > 0


def test_it_boots_into_forwarding_and_never_without_the_firewall(bench):
    assert_active(bench, UNITS)
    assert_forwards_and_filters(bench)
    assert show(bench, "NRestarts", "fwd") == ["0"]
    log = bench.guest.run("journalctl --unit fwd")
    assert "fwd: ready" in log and "warning: firewall" not in log


def test_each_daemon_serves_the_twins(bench):
    guest, west = bench.guest, bench.hosts[0]
    bench.await_ping(VIRTUAL)
    with west.entered(), socket.create_connection((ROUTER, 22), 120) as connection:
        assert connection.recv(4) == b"SSH-"
    index = guest.run("ip -n router link show em0").partition(":")[0]
    guest.wait_for("em0's speed by SNMP", lambda: west.run(
        "env", "MIBS=", "snmpget", "-v2c", "-cpublic", "-Oqv", ROUTER,
        f"{COLUMNS['ifHighSpeed']}.{index}", check=False).strip() == "1000")
    for route in "blackhole 198.18.88.0/24", "198.18.10.0/24 dev lan", "198.19.0.0/16":
        guest.wait_for(route, lambda: route in guest.run("ip -n router route"))


def test_the_machine_keeps_its_own_firewall_sshd_and_networkd(bench):
    guest = bench.guest
    assert_active(bench, MACHINES_UNITS)
    assert guest.run("nft list tables").split() == ["table", "inet", "machine"]
    assert ":22 " in guest.run("ss -Hltn")
    assert "own" in guest.run("networkctl list") and "lan" not in guest.run("ip link")
    assert "own" not in guest.run("ip -n router -brief link")


def test_after_a_kill_it_forwards_and_filters_again_and_no_daemon_restarts(bench):
    before = show(bench, "InvocationID", UNITS)
    bench.guest.run("systemctl kill --kill-whom=main --signal=KILL fwd")
    bench.guest.wait_for("a new fwd", lambda: show(bench, "NRestarts", "fwd") == ["1"]
                         and show(bench, "ActiveState", "fwd") == ["active"])
    assert_forwards_and_filters(bench)
    assert show(bench, "InvocationID", UNITS)[1:] == before[1:]


def test_a_reload_that_fails_keeps_the_rules(bench):
    assert "refused" in bench.guest.run("""echo nonsense >>/etc/fwd/nftables.conf
                                           systemctl reload fwd-nftables || echo refused
                                           sed -i '$d' /etc/fwd/nftables.conf""")
    assert_forwards_and_filters(bench)


def test_twins_that_are_made_anew_wait_for_their_rules(bench):
    assert "made anew" in bench.guest.run("""systemctl stop fwd
                                             fwd --remove-twins
                                             systemctl start fwd || journalctl --unit fwd""")
    bench.guest.run("systemctl restart fwd-twins fwd-nftables fwd")
    assert_forwards_and_filters(bench)


def test_a_ruleset_that_does_not_load_keeps_the_router_closed(bench):
    """From the state in which a boot begins."""
    guest = bench.guest
    guest.run("""systemctl stop fwd-twins
                 fwd --remove-twins
                 ip netns delete router
                 echo nonsense >>/etc/fwd/nftables.conf""")
    bench.traffic.arrivals()
    guest.run("systemctl start multi-user.target")
    assert show(bench, "ActiveState", "fwd-nftables fwd fwd-networkd") \
        == ["failed", "inactive", "inactive"]
    guest.wait_for("twins without carrier",
                   lambda: guest.run("ip -n router -brief link").count("NO-CARRIER") == 2)
    assert bench.traffic.arrivals() == set()
    guest.run("sed -i '$d' /etc/fwd/nftables.conf; systemctl start multi-user.target")
    assert_forwards_and_filters(bench)


def test_removing_the_package_leaves_daemons_that_can_start(bench):
    bench.guest.run("dpkg --no-triggers --remove fwd; systemctl restart snmpd")
    assert show(bench, "NetworkNamespacePath", "bird frr snmpd keepalived") == []
    assert "fwd" not in bench.guest.run("find /etc/systemd/system")
