"""Routers that run the BIRD and FRR examples beside fwd, between two hosts that run BIRD.

    far network 0 ── west ══ em0  routers  em1 ══ east ── far network 1
"""

import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from lab.daemon import TOP, Daemon
from lab.namespace import Namespace
from lab.process import Process
from lab.waiting import wait_for

from rig.plan import FAMILIES, GATEWAY, V4, mac
from rig.routers import CPUS

# Where scripts/setup unpacks them, as installing them would start daemons.
BIRD, FRR = (Path("/usr/local/lib/fwd-test", name, "usr") for name in ("bird2", "frr"))
SIDES = (0, 1)

# FRR insists on its own group, and on folders under /run and /var. It gets private ones.
FRR_JAIL = """
    { cat /etc/group; echo frrvty:x:54321:root; } >"$0/group.$$"
    mount --bind "$0/group.$$" /etc/group
    mount -t tmpfs none /var/tmp
    mount -t tmpfs none /run
    exec "$@"
"""


class Router:
    def __init__(self, site, number, suite, keep_twins):
        self.site, self.host = site, 1 + 2 * number
        self.folder = site.folder / f"router{number}"
        self.folder.mkdir()
        self.inside = site.enter_context(Namespace(f"router{number}"))
        self.sections = {
            "fwd": {"netns": self.inside.name, "cpus": CPUS[-1], "keep_twins": keep_twins},
            "punt": {"local": 10_000}}
        for side in SIDES:
            wire = f"r{number}s{side}"
            site.wires.ip(f"link add {wire} up type veth peer name {wire}x",
                          f"link set {wire}x master switch{side} up")
            self.sections[f"port em{side}"] = {
                "device": f"net_af_packet{side},iface={wire},framecnt=8192",
                "mac": mac(side, self.host),
                "address": [family.address(side, self.host) for family in FAMILIES]}
        self.start()
        if suite == "bird":
            site.start_bird(self.inside, self.folder, TOP / "config/bird.conf.example")
        else:
            self._start_frr()

    def start(self):
        self.fwd = self.site.enter_context(Daemon(self.site.wires, self.folder, self.sections))

    def _start_frr(self):
        for name, options in (("zebra", ["-f", "/dev/null"]),
                              ("bgpd", ["-f", TOP / "config/frr.conf.example"])):
            self.site.enter_context(Process(self.inside, [
                "unshare", "--mount", "sh", "-ec", FRR_JAIL, self.folder,
                "env", f"LD_LIBRARY_PATH={FRR}/lib/x86_64-linux-gnu/frr", FRR / "lib/frr" / name,
                "--user=root", "--group=root", "--vty_port=0", "--log=stdout", *options,
                f"--vty_socket={self.folder}", f"--socket={self.folder}/zserv",
                f"--pid_file={self.folder}/{name}.pid"], self.folder / f"{name}.log"))
            wait_for(name, (self.folder / f"{name}.vty").exists)

    def sessions(self):
        """The ends of each BGP connection. One that has been made anew has another port."""
        lines = self.inside.run("ss", "-Htn", "state", "established").splitlines()
        return {tuple(line.split()[-2:]) for line in lines}

    def fast_packets(self):
        totals = self.fwd.stats()["totals"]
        return totals["sent"] - totals["from_linux"]


class Site(ExitStack):
    """`suites` has "bird" or "frr" for each router."""

    def __init__(self, suites, hold_time, keep_twins=0):
        super().__init__()
        if not (BIRD.exists() and FRR.exists()):
            pytest.skip("BIRD and FRR are not unpacked: run sudo scripts/test --full")
        self._suites, self._hold_time, self._keep_twins = suites, hold_time, keep_twins

    def __enter__(self):
        try:
            self._build()
        except BaseException:
            self.close()
            raise
        return self

    def _build(self):
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="fwd-")))
        self.wires = self.enter_context(Namespace("wires"))
        self.callback(self.wires.end_processes)  # keepers of twins
        self.wires.silence()
        self.wires.ip(*(f"link add switch{side} up type bridge mcast_snooping 0" for side in SIDES))
        self.routers = [Router(self, number, suite, self._keep_twins)
                        for number, suite in enumerate(self._suites)]
        self.west, self.east = self.hosts = [self._host(side) for side in SIDES]
        self.await_paths(len(self.routers))

    def _host(self, side):
        host = self.enter_context(Namespace(f"host{side}"))
        host.plug_into(self.wires, f"host{side}")
        self.wires.ip(f"link set host{side} master switch{side}")
        host.ip(*(line for family in FAMILIES for line in (
            f"address add {family.address(side, GATEWAY)} dev eth0",
            f"address add {family.far(side)} dev lo")))
        host.sysctl({f"{family}/fib_multipath_hash_policy": 1 for family in FAMILIES})
        folder = self.folder / f"host{side}"
        folder.mkdir()
        (folder / "bird.conf").write_text(
            f"router id {V4.gateway(side)}; protocol device {{}}\n"
            + "".join(self._bird_protocols(side, family) for family in FAMILIES))
        self.start_bird(host, folder, folder / "bird.conf")
        return host

    def _bird_protocols(self, side, family):
        return f"""
            protocol static {{ {family}; route {family.network(side)} blackhole; }}
            protocol kernel {{ {family} {{ export where source = RTS_BGP; }}; merge paths on; }}
        """ + "".join(f"""
            protocol bgp {{
                local as {64501 + side}; neighbor {family.near(side, router.host)} as 64500;
                hold time {self._hold_time}; connect delay time 1; graceful restart off;
                {family} {{ import all; export where source = RTS_STATIC; }};
            }}
        """ for router in self.routers)

    def start_bird(self, namespace, folder, config):
        self.enter_context(Process(
            namespace, [BIRD / "sbin/bird", "-f", "-c", config, "-s", folder / "bird.ctl"],
            folder / "bird.log"))

    def tell_bird(self, side, command):
        self.hosts[side].run(BIRD / "sbin/birdcl", "-s", self.folder / f"host{side}/bird.ctl",
                             command)

    def await_paths(self, count):
        """Until each host has that many paths to the other's networks."""
        wait_for(f"{count} paths each way", lambda: all(
            host.run("ip", f"-{family.version}", "route", "show", str(family.network(1 - side)))
            .count(" via ") == count
            for side, host in enumerate(self.hosts) for family in FAMILIES))

    def crosses(self, family):
        return " 1 received" in self.west.run("ping", "-n", "-c1", "-W1", "-I", family.far(0),
                                              family.far(1), check=False)

    def await_crossing(self):
        for family in FAMILIES:
            wait_for(f"an {family} ping to cross", lambda: self.crosses(family))
