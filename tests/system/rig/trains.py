"""Trains of TCP segments, which fwd merges on their way to Linux."""

from scapy.layers.inet import TCP

from rig.frames import Frame, arriving, header
from rig.plan import V4
from rig.transfers import BLOCK

MSS, TRAIN, SPOILT = 1200, 12, 5


def train(family, source, destination, first=0, **fields):
    """Consecutive segments, the last short and pushed."""
    data = BLOCK[:TRAIN * MSS - 77]
    return [arriving(header(family, destination, source, **({"id": n} if family is V4 else {}))
                     / TCP(seq=first + n * MSS, flags="PA" if n == TRAIN - 1 else "A", **fields)
                     / data[n * MSS:][:MSS]) for n in range(TRAIN)]


def spoil(frames):
    port, data = frames[SPOILT]
    return [*frames[:SPOILT], Frame(port, data[:-1] + bytes([data[-1] ^ 1])), *frames[SPOILT + 1:]]


def exchange(fwd, frames):
    """Returns what came out, and in how many writes Linux got the frames."""
    before = fwd.stats()["totals"]["merged"]
    sent = fwd.exchange(frames, at_once=True)
    return sent, len(frames) - (fwd.stats()["totals"]["merged"] - before)
