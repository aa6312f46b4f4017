"""Stock keepalived fails over between two fwd routers, set up as docs/redundant-pair.md has it.

    west ── switch 0 ── router a or b ── switch 1 ── east
"""

import socket
from contextlib import ExitStack
from pathlib import Path

import pytest
from lab.daemon import Daemon
from lab.namespace import Namespace
from lab.process import Process
from lab.waiting import PATIENCE, wait_for

from rig.plan import FAMILIES, V4
from rig.routers import CPUS
from rig.served import ECHO, echoes, service

KEEPALIVED = Path("/usr/local/lib/fwd-test/keepalived/usr/sbin/keepalived")
SIDES, VIRTUAL, HOST = (0, 1), 1, 20
PACKETS = 50

pytestmark = pytest.mark.slow


def keepalived_config(priority):
    names = {(family, side): f"{family}_{side}" for family in FAMILIES for side in SIDES}
    return "\n".join([
        "global_defs {", "vrrp_version 3", "}",
        "vrrp_sync_group all {", "group {", *names.values(), "}", "}",
        *(line for (family, side), name in names.items() for line in (
            f"vrrp_instance {name} {{", f"interface em{side}", f"use_vmac {name}",
            f"virtual_router_id {side + 1}", f"priority {priority}", "advert_int 1",
            "virtual_ipaddress {", *([] if family is V4 else [f"fe80::{VIRTUAL}/64"]),
            family.near(side, VIRTUAL), "}", "}")), ""])


class Member(ExitStack):
    """One of the two routers."""

    def __init__(self, name, host, priority, switches, folder):
        super().__init__()
        self.name, self._host, self._priority = name, host, priority
        self._switches, self._folder = switches, folder / name

    def start(self):
        self._folder.mkdir()
        self.inside = self.enter_context(Namespace(self.name))
        self.daemon = self.enter_context(Daemon(self._switches, self._folder, {
            "fwd": {"netns": self.inside.name, "cpus": CPUS[-1]},
            "service echo": service("echo", ECHO),
            **{f"port em{side}": {"device": f"net_tap{side},iface={self.name}{side}",
                                  "address": [family.address(side, self._host)
                                              for family in FAMILIES]} for side in SIDES}}))
        self._switches.ip(*(f"link set {self.name}{side} master switch{side}" for side in SIDES))
        config = self._folder / "keepalived.conf"
        config.write_text(keepalived_config(self._priority))
        self.enter_context(Process(self.inside, [
            KEEPALIVED, "--dont-fork", "--log-console", "--no-syslog", "--vrrp",
            f"--use-file={config}", f"--pid={self._folder}/pid",
            f"--vrrp_pid={self._folder}/vrrp.pid"], self._folder / "keepalived.log"))

    def virtual_addresses(self):
        shown = self.inside.ip("address show type macvlan")
        return sum(f" {family.near(side, VIRTUAL)}/" in shown
                   for family in FAMILIES for side in SIDES)

    def is_known_to_the_switches(self):
        """The other's last advertisement may come after this one's first."""
        entries = self._switches.run("bridge", "fdb", "show", "dynamic").splitlines()
        return sum(entry.startswith("00:00:5e") and f" dev {self.name}" in entry
                   for entry in entries) == 4

    def taken_by_virtual_macs(self):
        return sum(macvlan["received"] for macvlan in self.daemon.stats()["macvlans"])


def attach_host(stack, switches, side):
    host = stack.enter_context(Namespace(f"host{side}"))
    host.plug_into(switches, f"host{side}")
    switches.ip(f"link add switch{side} up type bridge mcast_snooping 0",
                f"link set host{side} master switch{side}")
    host.ip(*(line for family in FAMILIES for line in (
        f"address add {family.address(side, HOST)} dev eth0",
        f"route add {family.default} via {family.near(side, VIRTUAL)}")))
    return host


def domain(family):
    return socket.AF_INET if family is V4 else socket.AF_INET6


def converse(hosts, family, count):
    """Datagrams go east and come back, one at a time."""
    with hosts[0].open_socket(domain(family), socket.SOCK_DGRAM) as west, \
            hosts[1].open_socket(domain(family), socket.SOCK_DGRAM) as east:
        west.settimeout(PATIENCE)
        east.settimeout(PATIENCE)
        east.bind((family.near(1, HOST), 0))
        for number in range(count):
            west.sendto(b"%d" % number, east.getsockname())
            east.sendto(*east.recvfrom(100))
            assert west.recv(100) == b"%d" % number


def assert_carries_all(master, backup, hosts):
    wait_for(f"{master.name} alone to be the master",
             lambda: (master.virtual_addresses(), backup.virtual_addresses()) == (4, 0))
    wait_for("the switches to learn of it", master.is_known_to_the_switches)
    master.inside.await_addresses()
    for family in FAMILIES:
        converse(hosts, family, 1)  # has Linux resolve the hosts
        master.daemon.sync()
        by_linux = [router.inside.forwarded() for router in (master, backup)]
        taken = master.taken_by_virtual_macs()
        converse(hosts, family, PACKETS)
        assert [router.inside.forwarded() for router in (master, backup)] == by_linux
        assert master.taken_by_virtual_macs() - taken >= 2 * PACKETS
        with hosts[0].open_socket(domain(family)) as client:
            client.settimeout(PATIENCE)
            client.connect((family.near(0, VIRTUAL), ECHO))
            assert echoes(client)


def test_keepalived_fails_over_and_back(tmp_path):
    if not KEEPALIVED.exists():
        pytest.skip("keepalived is not unpacked: run sudo scripts/test --full")
    with ExitStack() as stack:
        switches = stack.enter_context(Namespace("switches"))
        switches.silence()
        hosts = [attach_host(stack, switches, side) for side in SIDES]
        first, second = (stack.enter_context(Member(*member, switches, tmp_path))
                         for member in (("a", 2, 200), ("b", 3, 100)))
        first.start()
        second.start()
        assert_carries_all(first, second, hosts)
        switches.ip("link set a1 down")
        assert_carries_all(second, first, hosts)
        switches.ip("link set a1 up")
        assert_carries_all(first, second, hosts)
