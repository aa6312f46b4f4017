"""Does the same to plain Linux and to fwd, and holds each to the other and to the probes."""

from collections import Counter
from contextlib import contextmanager

import pytest

from rig.frames import comparable, meaning
from rig.routers import FwdRouter, LinuxRouter

# For tests that take long and in which the number of workers plays little part.
two_workers_only_if_full = pytest.mark.parametrize(
    "workers", [pytest.param(1, id="1_worker"),
                pytest.param(2, id="2_workers", marks=pytest.mark.slow)], indirect=True)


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
            before = router.inside.forwarded()
            seen[router] = router.exchange(frames, at_once)
            by_linux[router] = router.inside.forwarded() - before

        assert_same("Linux did not do what the test expects", map(meaning, seen[self.linux]),
                    (item for probe in probes for item in probe.outcome))
        assert_same(f"fwd differs from Linux; it counted {dict(self.fwd.reasons)}",
                    map(comparable, seen[self.fwd]), map(comparable, seen[self.linux]))
        assert_same("fwd's punts and drops", self.fwd.reasons,
                    (probe.reason for probe in probes if probe.reason))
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
