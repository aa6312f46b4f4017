"""scripts/demo routes, ends when told to, and leaves nothing behind."""

import re
import signal
from ipaddress import ip_address, ip_network
import tempfile
from pathlib import Path

import pytest
from lab.daemon import FWD, FWDCTL, TOP
from lab.network import captures, router_config
from lab.process import Process
from lab.waiting import wait_for
from scapy.layers.l2 import Ether
from scapy.utils import RawPcapReader

# A reading in which traffic flowed, and ping and traceroute crossed in both families.
GOOD_READING = re.compile(r" [1-9]\d* kpps routed.*"
                          r"ping [\d.]+ ms via 198\.18\.2\.1 198\.18\.3\.2; "
                          r"ping [\d.]+ ms via 2001:db8:2::1 2001:db8:3::2$", re.MULTILINE)


class Demo(Process):
    """Has a /run and a temporary folder of its own, where whatever it leaves is seen."""

    def __init__(self, namespace, folder, *options, environment=()):
        self.namespace = namespace
        self.run, self.tmp = folder / "run", folder / "t"
        self.run.mkdir()
        self.tmp.mkdir()
        self.hugepages = Path("/proc/sys/vm/nr_hugepages").read_text()
        self.children = []
        super().__init__(namespace, [
            "unshare", "--mount", "sh", "-c", 'mount --bind "$0" /run && exec "$@"', self.run,
            "env", f"TMPDIR={self.tmp}", *environment, TOP / "scripts/demo", *options],
            folder / "demo.log")

    def await_good_reading(self):
        wait_for("a good reading", lambda: self.check_alive() or GOOD_READING.search(self.log()))
        self.children = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()
        assert len(self.children) >= 2

    def assert_left_nothing(self):
        assert [path.name for path in self.run.rglob("*")] == ["netns"]
        assert list(self.tmp.iterdir()) == []
        assert [pid for pid in self.children if Path("/proc", pid).exists()] == []
        assert self.namespace.ip("link show").count("link/") == 1
        assert Path("/proc/sys/vm/nr_hugepages").read_text() == self.hugepages


@pytest.fixture
def folder():
    """Its name is short: sockets under it go into devargs, of which DPDK 24.11 takes 127 bytes."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        yield Path(name)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGHUP], ids=lambda how: how.name)
def test_it_runs_until_a_signal(namespace, folder, how):
    with Demo(namespace, folder, "--duration", "60") as demo:
        demo.await_good_reading()
        assert demo.stop(how) == 0, demo.log()
    assert "\033" not in demo.log()
    demo.assert_left_nothing()


def test_it_ends_by_itself_after_its_duration(namespace, folder):
    with Demo(namespace, folder, "--duration", "4") as demo:
        assert demo.wait() == 0, demo.log()
    assert re.search(r"fwd routed [1-9][\d,]* packets", demo.log())
    assert re.search(r"firewall dropped [1-9][\d,]*, and it carried 5\d\d connections", demo.log())
    demo.assert_left_nothing()


def test_it_fails_if_nothing_is_routed(namespace, folder):
    """The real fwd runs, on the demo's config file less its routes."""
    routeless, fwdctl = folder / "build/app/fwd/fwd", folder / "build/app/fwdctl/fwdctl"
    for program in (routeless, fwdctl):
        program.parent.mkdir(parents=True)
    routeless.write_text(f'#!/bin/sh\nsed -i "/^route =/d" "$2" && exec "{FWD}" "$@"\n')
    routeless.chmod(0o755)
    fwdctl.symlink_to(FWDCTL)
    with Demo(namespace, folder, "--duration", "1",
              environment=[f"FWD_BUILD={folder}/build"]) as demo:
        assert demo.wait() == 1
    assert "nothing was routed" in demo.log()
    demo.assert_left_nothing()


def test_no_error_would_wait_for_a_source_to_answer(folder):
    """Such errors would silence ICMP in every namespace, those of other tests included."""
    routes = router_config(folder, "router", 0)["routes"]
    gateways = {ip_network(route.split()[0]): route.split()[2] for route in routes["route"]}
    for port, capture in enumerate(captures(folder)):
        frames = [Ether(data) for data, _ in RawPcapReader(str(capture))]
        for source, mac in {(ip_address(frame.payload.src), frame.src) for frame in frames}:
            gateway, = (via for network, via in gateways.items() if source in network)
            assert f"{gateway} lladdr {mac} dev gen{port}" in routes["neighbor"]


@pytest.mark.parametrize("options", [["--duration"], ["--duration", "0"], ["--duration", "soon"],
                                     ["--frobnicate"]], ids=" ".join)
def test_a_bad_option_is_refused(namespace, folder, options):
    with Demo(namespace, folder, *options) as demo:
        assert demo.wait() == 2
    assert "--duration" in demo.log()
