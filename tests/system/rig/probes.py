"""A probe is a frame to send, what must come back, and the counter under which fwd must put it."""

from typing import NamedTuple

from rig.frames import Frame, Icmp, arriving, leaving


class Probe(NamedTuple):
    frame: Frame
    outcome: list  # in the terms of frames.meaning()
    reason: str | None  # a punt or a drop; None if the fast path must forward it


def forwarded(packet, port, mac=None, reason=None, into=0):
    """Leaves by `port`, for its gateway unless `mac` is given."""
    return Probe(arriving(packet, into), [leaving(packet, port, mac)], reason)


def answered(packet, kind, reason, mtu=0):
    """Is not forwarded, and earns its sender an ICMP message."""
    return Probe(arriving(packet), [Icmp(0, packet.src, kind, mtu)], reason)


def lost(packet, reason):
    """Nothing comes of it. `packet` is an IP packet or a whole Frame."""
    return Probe(packet if isinstance(packet, Frame) else arriving(packet), [], reason)
