"""Checks on a router whose ports are modelled."""

from contextlib import contextmanager

from lab.waiting import wait_for

from rig.frames import arriving, leaving, udp
from rig.modelled import ModelledRouter
from rig.plan import FAMILIES, PORTS, V4
from rig.routers import CPUS


def receives(router, frame):
    """Whether a port with one queue lets it in. A packet that is forwarded follows it."""
    before = router.at_rest()["totals"]["received"]
    router.send([frame])
    follower = udp(V4, V4.far(2))
    seen = router.exchange([arriving(follower)])
    wait_for("the packet behind it",
             lambda: leaving(follower, 2) in seen or seen.extend(router.exchange([])))
    return router.at_rest()["totals"]["received"] == before + 2


class IxgbeRouter(ModelledRouter):
    def assert_forwards(self, count=1, size=100, dst=None):
        packets = [udp(family, family.far(1), size=size, sport=1000 + flow)
                   for flow in range(count) for family in FAMILIES]
        before = self.inside.forwarded()
        seen = self.exchange([arriving(packet, dst=dst) for packet in packets])
        assert sorted(seen) == sorted(leaving(packet, 1) for packet in packets)
        assert self.inside.forwarded() == before

    def assert_filters(self, frame):
        """The NIC itself keeps `frame` from fwd: only the two packets behind it arrive."""
        before = self.at_rest()["totals"]["received"]
        self.send([frame])
        packets = [udp(family, family.far(2)) for family in FAMILIES]
        own = self.port_stats(0)["mac"]
        assert len(self.exchange([arriving(packet, dst=own) for packet in packets])) == 2
        assert self.at_rest()["totals"]["received"] == before + 2


@contextmanager
def ixgbe_router(workers=min(2, len(CPUS)), **settings):
    with IxgbeRouter(workers=workers, **settings) as router:
        try:
            yield router
            router.at_rest()
            assert router.daemon.stop() == 0
            assert router.daemon.log().count("is closed") >= len(PORTS)
        finally:
            print(router.daemon.log())
