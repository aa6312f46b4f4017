"""Does the same to plain Linux and to fwd, and holds each to the other and to the probes."""

from collections import Counter
from contextlib import contextmanager
from functools import partial

import pytest

from rig.frames import comparable, meaning
from rig.routers import CPUS, FwdRouter, LinuxRouter

# The routers that are held to Linux. The number of workers is also that of each port's queues.
KINDS = {"1_worker": {"workers": 1}, "2_workers": {"workers": 2},
         "xdp": {"workers": min(2, len(CPUS)), "xdp": True}}

# For tests that take long and in which the kind plays little part. XDP's has two workers.
xdp_only_if_long = pytest.mark.parametrize(
    "kind", ["1_worker", pytest.param("xdp", marks=pytest.mark.long)], indirect=True)

# What an XDP program may leave to Linux, as a DPDK port would have counted it.
MAY_PASS_XDP = {"neighbor_discovery", "routing_protocol", "connection", "local", "broadcast",
                "multicast", "not_ip", "vlan", "promiscuous", "slow_port", "runt", "other_mac",
                "suspect_destination", "rp_filter", "tunnel"}

ICMP_STARVED = ("Linux had no room for an ICMP message. All namespaces share one buffer for each "
                "CPU: look for a test or program whose errors wait for a silent neighbour")


def assert_same(what, got, wanted):
    got, wanted = Counter(got), Counter(wanted)
    lines = [f"  {label} {count} x {item}"
             for label, items in (("missing", wanted - got), ("unexpected", got - wanted))
             for item, count in items.most_common(8)]
    assert not lines, "\n".join([what, *lines])


def _exchange(router, probes, at_once=False):
    """Returns the frames that came out, and how many packets the router's Linux forwarded."""
    before = router.inside.counters()
    seen = router.exchange([probe.frame for probe in probes], at_once)
    # A macvlan gets broadcasts and multicasts from a work queue, so its answers may come late.
    if any(probe.frame[1][0] & 1 for probe in probes if probe.outcome):
        seen += router.stragglers(sum(len(probe.outcome) for probe in probes) - len(seen))
    counted = router.inside.counters() - before
    assert counted["IcmpOutErrors"] + counted["Icmp6OutErrors"] == 0, ICMP_STARVED
    return seen, counted["IpForwDatagrams"] + counted["Ip6OutForwDatagrams"]


class Oracle:
    """What plain Linux did with some probes. Any number of fwd routers can be held to it."""

    def __init__(self, linux, probes):
        self.probes = probes
        self.seen, self.forwarded = _exchange(linux, probes)
        assert_same("Linux did not do what the test expects", map(meaning, self.seen),
                    (item for probe in probes for item in probe.outcome))

    def compare(self, fwd, fast, at_once=False):
        """The same frames must come out, and the fast path must forward `fast` of the packets."""
        seen, forwarded = _exchange(fwd, self.probes, at_once)
        counted = f"it counted {dict(fwd.reasons)}"
        assert_same(f"fwd differs from Linux; {counted}",
                    map(comparable, seen), map(comparable, self.seen))
        # Linux counts a packet as forwarded before the forward hook, which may yet drop it.
        assert 0 <= self.forwarded - fast - forwarded <= fwd.reasons["firewall"], \
            f"Linux behind fwd must forward just what the fast path does not; {counted}"
        return seen

    def check(self, fwd, at_once=False):
        """Also holds fwd's counters to the probes' reasons."""
        reasons = Counter(probe.reason for probe in self.probes if probe.reason)
        seen = self.compare(fwd, len(self.probes) - reasons.total(), at_once)
        if fwd.xdp:
            unseen = reasons - fwd.reasons
            assert set(unseen) <= MAY_PASS_XDP and unseen.total() == fwd.passed, unseen
            reasons -= unseen
        assert_same("fwd's punts and drops", fwd.reasons, reasons)
        return seen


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
        return Oracle(self.linux, probes).check(self.fwd, at_once)

    def check_left_to_linux(self, *probes):
        """The probes' reasons do not matter: Linux behind fwd must do all the forwarding."""
        Oracle(self.linux, probes).compare(self.fwd, fast=0)


@contextmanager
def fwd_router(make=FwdRouter, **settings):
    """Must end with balanced counters, and exit cleanly."""
    with make(**settings) as router:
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


@contextmanager
def router_pair_in(guest, **settings):
    """Both routers run on the guest's kernel."""
    with guest.call(LinuxRouter) as linux, \
            fwd_router(partial(guest.call, FwdRouter), **settings) as fwd:
        yield Pair(linux, fwd)
