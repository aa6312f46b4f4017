"""A probe is a frame to send, what must come back, and the counter under which fwd must put it."""

import re
from typing import NamedTuple

from rig.frames import Frame, Icmp, arriving, routed, udp

# For tc
DROP = ["bpf", "direct-action", "bytecode", "1,6 0 0 2"]
SMALL_BUCKET = "root tbf rate 10mbit burst 1000 latency 50ms"  # larger packets never fit it


class Probe(NamedTuple):
    frame: Frame
    outcome: list  # in the terms of frames.meaning()
    reason: str | None  # a punt or a drop; None if the fast path must forward it


def forwarded(packet, port, mac=None, reason=None, into=0):
    """Leaves by `port`, for its gateway unless `mac` is given."""
    frame = arriving(packet, into)
    return Probe(frame, [routed(frame, port, mac)], reason)


def answered(packet, kind, reason, mtu=0):
    """Is not forwarded, and earns its sender an ICMP message."""
    return Probe(arriving(packet), [Icmp(0, packet.src, kind, mtu)], reason)


def lost(packet, reason):
    """Nothing comes of it. `packet` is an IP packet or a whole Frame."""
    return Probe(packet if isinstance(packet, Frame) else arriving(packet), [], reason)


def others_are_fast(family):
    """All but what comes in by em0, or leaves by em1."""
    return [forwarded(udp(family, family.new_source(), src=family.far(1)), 0, into=1),
            forwarded(udp(family, family.far(2), src=family.far(1)), 2, into=1)]


def tc(routers, words, *more):
    for router in routers:
        router.inside.run("tc", *words.split(), *more)
        router.sync()


def assert_fast(pair, *families):
    for family in families:
        assert pair.fwd.port_stats(0)["slow_path"][family.name] is None
        pair.check(forwarded(udp(family, family.far(1)), 1))


def assert_slow(pair, family, *probes):
    assert pair.fwd.port_stats(0)["slow_path"][family.name]
    pair.check(*probes)


def assert_told(fwd, cause):
    """The log, fwdctl and the notices that the dashboard shows all name it."""
    for told in (fwd.daemon.log(), fwd.daemon.ask("stats"), fwd.daemon.ask("ports"),
                 "\n".join(fwd.stats()["notices"])):
        assert re.search(f"transit is left to Linux, because .*{cause}", told), told[-1000:]
