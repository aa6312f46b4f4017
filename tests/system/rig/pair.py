"""Does the same to plain Linux and to fwd, and holds each to the other and to the probes."""

from collections import Counter
from contextlib import contextmanager

import pytest

from rig.frames import comparable, meaning
from rig.routers import CPUS, FwdRouter, LinuxRouter

# The routers that are held to Linux. The number of workers is also that of each port's queues.
KINDS = {"1_worker": {"workers": 1}, "2_workers": {"workers": 2},
         "xdp": {"workers": min(2, len(CPUS)), "xdp": True}}

# For tests that take long and in which the kind plays little part.
other_kinds_only_if_full = pytest.mark.parametrize(
    "kind", [pytest.param(name, marks=[] if name == "1_worker" else pytest.mark.slow)
             for name in KINDS], indirect=True)

# What an XDP program may leave to Linux, as a DPDK port would have counted it.
MAY_PASS_XDP = {"neighbor_discovery", "routing_protocol", "connection", "local", "broadcast",
                "multicast", "not_ip", "vlan", "promiscuous", "slow_port", "runt", "other_mac",
                "suspect_destination", "rp_filter"}

ICMP_STARVED = ("Linux had no room for an ICMP message. All namespaces share one buffer for each "
                "CPU: look for a test or program whose errors wait for a silent neighbour")


def assert_same(what, got, wanted):
    got, wanted = Counter(got), Counter(wanted)
    lines = [f"  {label} {count} x {item}"
             for label, items in (("missing", wanted - got), ("unexpected", got - wanted))
             for item, count in items.most_common(8)]
    assert not lines, "\n".join([what, *lines])


class Pair:
    def __init__(self, linux, fwd):
        self.linux = linux
        self.fwd = fwd

    def __iter__(self):
        return iter((self.linux, self.fwd))

    def ip(self, *lines):
        for router in self:
            router.ip(*lines)

    def sysctl(self, settings):
        for router in self:
            router.sysctl(settings)

    def nft(self, rules):
        for router in self:
            router.inside.run("nft", "--file", "-", stdin=rules)
            router.sync()

    def set_cable(self, port, plugged):
        for router in self:
            router.set_cable(port, plugged)

    def set_admin(self, port, up):
        for router in self:
            router.ip(f"link set em{port} {'up' if up else 'down'}")
            router.await_link(port, up)

    def restore(self, port):
        for router in self:
            router.restore(port)

    def check(self, *probes, at_once=False):
        """With `at_once`, all frames wait in fwd's queues before it looks: bursts are full."""
        frames = [probe.frame for probe in probes]
        seen, by_linux = {}, {}
        for router in self:
            before, unsent = router.inside.forwarded(), router.inside.unsent_icmp()
            seen[router] = router.exchange(frames, at_once)
            assert router.inside.unsent_icmp() == unsent, ICMP_STARVED
            by_linux[router] = router.inside.forwarded() - before

        assert_same("Linux did not do what the test expects", map(meaning, seen[self.linux]),
                    (item for probe in probes for item in probe.outcome))
        assert_same(f"fwd differs from Linux; it counted {dict(self.fwd.reasons)}",
                    map(comparable, seen[self.fwd]), map(comparable, seen[self.linux]))
        reasons = Counter(probe.reason for probe in probes if probe.reason)
        if self.fwd.xdp:
            unseen = reasons - self.fwd.reasons
            assert set(unseen) <= MAY_PASS_XDP and unseen.total() == self.fwd.passed, unseen
            reasons -= unseen
        assert_same("fwd's punts and drops", self.fwd.reasons, reasons)
        fast = sum(probe.reason is None for probe in probes)
        assert by_linux[self.fwd] == by_linux[self.linux] - fast, \
            "Linux behind fwd must forward just what the fast path does not"
        return seen[self.fwd]


@contextmanager
def fwd_router(**settings):
    """Must end with balanced counters, and exit cleanly."""
    with FwdRouter(**settings) as router:
        try:
            yield router
            router.at_rest()
            assert router.daemon.stop() == 0
        finally:
            print(router.daemon.log())


@contextmanager
def router_pair(mtu=1500, **settings):
    with LinuxRouter(mtu) as linux, fwd_router(mtu=mtu, **settings) as fwd:
        yield Pair(linux, fwd)
