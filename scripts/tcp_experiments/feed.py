"""Trials of sockrx-bench, which joins sockrx to an in-memory feed: no NIC, driver or peer."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from bench.result import Result
from lab.daemon import BUILD
from lab.namespace import run
from tcp_experiments.rounds import READER_CPU, WORKER_CPU, Effort, collect, schedule

BENCH = BUILD / "tests/bench/sockrx/sockrx-bench"
WITNESS = BENCH.with_name("sockrx-bench-witness")
KIB, MIB = 1 << 10, 1 << 20

# Where the reader finds the bytes, and the size of the arena that puts them there.
CACHE, MEMORY, WORKER = "L3 cache", "memory", "worker's cache"
ARENAS = {CACHE: 4 * MIB, MEMORY: 32 * MIB, WORKER: 0}


@dataclass(frozen=True)
class Trial:
    """The settings of `sockrx-bench --help`."""

    method: str
    mtu: int = 1500
    buffer: int = 256 * KIB
    arena: int = ARENAS[CACHE]
    worker_cpu: int = WORKER_CPU
    caller_cpu: int = READER_CPU
    lro: bool = True
    checksum: bool = False
    chained: bool = False
    spin: int = 1_000_000
    low_water: int = 1

    def __str__(self) -> str:
        settings = asdict(self)
        return ",".join([settings.pop("method"),
                         *(f"{name}={value:d}" for name, value in settings.items())])


Rates = dict[Trial, list[float]]


def from_feed(effort: Effort, title: str, note: str) -> Result:
    return Result(title, f"In-memory segment feed, with no NIC or peer. {note}",
                  turns=f"{effort.feed_rounds} interleaved rounds")


def measure(result: Result, trials: Sequence[Trial], effort: Effort, *, witness: bool = False,
            stretch: int = 1, label: str = "") -> Rates:
    """Returns each trial's Gb/s by round, and records them in `result`."""
    order = schedule(trials, effort.feed_rounds)
    length = effort.feed_milliseconds * stretch
    lines = run(WITNESS if witness else BENCH,
                *(f"{trial},milliseconds={length}" for trial in order)).splitlines()
    rates = collect((trial, 8e-9 * outcome["bytes"] / outcome["seconds"])
                    for trial, outcome in zip(order, map(json.loads, lines), strict=True))
    result.rounds |= {f"{label} {trial}".strip(): rounds for trial, rounds in rates.items()}
    return rates
