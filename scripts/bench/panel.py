"""The simulated NIC's settings and counters, laid out as in tests/bench/simnic/panel.h."""

import mmap
import time
from dataclasses import dataclass
from enum import IntFlag
from itertools import accumulate
from pathlib import Path

from bench.frames import PORTS

QUEUES, BUCKETS_PER_OCTAVE = 8, 16
BUCKETS = 32 * BUCKETS_PER_OCTAVE

# Offsets in 64-bit words: in the panel, and in one queue's counters.
WATCH_ONLY, SAMPLE_EVERY, TIMESTAMPS, EDITION, OFFERS, CYCLES, COUNTERS = 0, 1, 2, 3, 4, 10, 16
RECEIVED, MISSED, SENT, VERDICTS, LATENCY = 0, 1, 8, 16, 32
QUEUE_WORDS = LATENCY + BUCKETS

SATURATE = 2**64 - 1
USUAL_SAMPLING = 251  # a prime, so that it visits every flow and every place in a burst


class Verdict(IntFlag):
    INTACT = 1
    CROSSED = 2
    ROUTED = 4
    REWRITTEN = 8


@dataclass(frozen=True)
class Offer:
    pps: tuple[float, float] = (SATURATE, SATURATE)  # for each port
    train: int = 0
    period: float = 0  # unless 0, only a train of that many packets comes in each
    timestamps: bool = False
    sample_every: int = USUAL_SAMPLING


SILENCE = Offer((0, 0))


def line_rate(frame_size: int) -> float:
    """Packets a second at 10 Gb/s. A frame also takes 20 bytes of preamble and gap."""
    return 10e9 / 8 / (frame_size + 20)


def evenly(pps: float) -> tuple[float, float]:
    return pps / 2, pps / 2


@dataclass
class Counts:
    """At a moment, or by subtraction over a stretch of time."""

    seconds: float
    words: list[int]

    def __sub__(self, earlier: "Counts") -> "Counts":
        return Counts(self.seconds - earlier.seconds,
                      [now - then for now, then in zip(self.words, earlier.words)])

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(self.seconds + other.seconds,
                      [mine + theirs for mine, theirs in zip(self.words, other.words)])

    def by_queue(self, counter: int, port: int) -> list[int]:
        return self.words[counter::QUEUE_WORDS][port * QUEUES:(port + 1) * QUEUES]

    def total(self, counter: int, port: int | None = None) -> int:
        return sum(self.words[counter::QUEUE_WORDS] if port is None
                   else self.by_queue(counter, port))

    def mpps(self, counter: int = SENT) -> float:
        return self.total(counter) / self.seconds / 1e6

    def samples(self, showing: int = 0) -> int:
        return sum(self.total(VERDICTS + verdict) for verdict in range(LATENCY - VERDICTS)
                   if verdict & showing == showing)

    @property
    def offered(self) -> int:
        return self.total(RECEIVED) + self.total(MISSED)

    def latency(self, share: float) -> float:
        """The microseconds within which this share of the samples left, rounded up to 6%."""
        running = list(accumulate(self.total(LATENCY + bucket) for bucket in range(BUCKETS)))
        bucket = next(n for n, count in enumerate(running) if count >= share * running[-1])
        shift = max(bucket // BUCKETS_PER_OCTAVE - 1, 0)
        return (bucket - shift * BUCKETS_PER_OCTAVE + 1 << shift) / 1000


class Panel:
    def __init__(self, path: Path, watch_only: bool) -> None:
        self.path = path
        path.write_bytes(bytes(8 * (COUNTERS + len(PORTS) * QUEUES * QUEUE_WORDS)))
        with path.open("r+b") as file:
            self._words = memoryview(mmap.mmap(file.fileno(), 0)).cast("Q")
        self._words[WATCH_ONLY] = watch_only
        self.offer(SILENCE)

    def offer(self, offer: Offer) -> None:
        self._words[SAMPLE_EVERY] = offer.sample_every
        # A silence leaves timestamps as they are, for the packets that are still on their way.
        if offer != SILENCE:
            self._words[TIMESTAMPS] = offer.timestamps
        for port in PORTS:
            for place, value in enumerate((offer.pps[port], offer.train, offer.period * 1e9)):
                self._words[OFFERS + 3 * port + place] = int(value)
        self._words[EDITION] += 1

    @property
    def cycles_per_second(self) -> int:
        return self._words[CYCLES]

    def read(self) -> Counts:
        copy, now = self._words[COUNTERS:].tobytes(), time.monotonic()
        return Counts(now, memoryview(copy).cast("Q").tolist())
