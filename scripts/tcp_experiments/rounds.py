"""Interleaved rounds. A machine's speed drifts, so every ratio is taken within a round."""

import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

Case = TypeVar("Case", bound=Hashable)
Sample = TypeVar("Sample")

CPUS = sorted(os.sched_getaffinity(0))
WORKER_CPU, READER_CPU, SENDER_CPU = CPUS[-1], CPUS[-2:][0], CPUS[0]


@dataclass(frozen=True)
class Effort:
    feed_rounds: int
    feed_milliseconds: int
    link_rounds: int
    megabytes: int  # of one transfer over a link
    writes: int
    tbench_clients: Sequence[int]


FULL = Effort(feed_rounds=15, feed_milliseconds=10, link_rounds=3, megabytes=100, writes=100_000,
              tbench_clients=(1, 2, 5, 10, 20))
QUICK = Effort(feed_rounds=1, feed_milliseconds=2, link_rounds=1, megabytes=8, writes=2000,
               tbench_clients=(1, 2))


def schedule(cases: Sequence[Case], rounds: int) -> list[Case]:
    """Every other round runs backwards, so that no case always has the same forerunner."""
    return [case for turn in range(rounds) for case in (reversed(cases) if turn % 2 else cases)]


def collect(turns: Iterable[tuple[Case, Sample]]) -> dict[Case, list[Sample]]:
    samples: dict[Case, list[Sample]] = {}
    for case, sample in turns:
        samples.setdefault(case, []).append(sample)
    return samples


def interleave(cases: Sequence[Case], rounds: int,
               measure: Callable[[Case], Sample]) -> dict[Case, list[Sample]]:
    return collect((case, measure(case)) for case in schedule(cases, rounds))
