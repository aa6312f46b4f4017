"""Reasons not to trust a study's figures: a disturbed machine, or a result that cannot be.

A speed that merely drifts is no such reason, since each ratio pairs turns of one round. Nor are a
few bad turns, since each figure is a median.
"""

import math
import os
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from bench.machine import processor_seconds
from bench.result import Ratio, Result, cell_text, median_ratio

MOST_TAKEN = 0.1  # of the machine during a study, and of a worker's CPU during a trial
MOST_SPOILT = 1 / 3  # of one program's trials
MOST_ERROR = 0.1  # the standard error of a ratio, as a share of it
FEWEST_ROUNDS = 5  # from which a spread tells anything
ERROR_PER_SPREAD = 1.86  # of a normal sample's median, times the root of its size
FLOOR = "testpmd-io"


class Usage(NamedTuple):
    """Seconds, summed over the machine's CPUs."""

    total: float
    others: float  # all but ours, with the kernel's threads
    others_in_user_mode: float
    stolen: float

    @staticmethod
    def now() -> "Usage":
        """A child counts as another program until it has ended."""
        own, spent = os.times(), processor_seconds()
        total = time.monotonic() * (os.cpu_count() or 1)
        return Usage(total, total - spent.idle - spent.stolen - sum(own[:4]),
                     spent.user - own.user - own.children_user, spent.stolen)


class Absence(NamedTuple):
    """The shares of one trial in which a worker was ready, and did not run."""

    queued: float
    stolen: float


def about_machine(before: Usage, after: Usage) -> list[str]:
    """Either measure of other programs can be too high on a quiet machine, so the lower counts.

    The kernel's threads also work for the benchmark. And user time is sampled at the kernel's tick,
    with which a worker's own ticks can fall in step.
    """
    total, *others, stolen = (new - old for new, old in zip(after, before))
    return [f"{who} took {taken / total:.0%} of the machine's CPU time"
            for who, taken in (("other programs", min(others)), ("the hypervisor", stolen))
            if taken > MOST_TAKEN * total]


def about_workers(programs: Sequence[tuple[str, Sequence[Absence]]]) -> list[str]:
    """Takes each program's name and trials. Names the one that each cause has hit hardest."""
    found = []
    for cause, how in enumerate(("waited behind other tasks", "lost its CPU to the hypervisor")):
        spoilt = [(sum(trial[cause] > MOST_TAKEN for trial in trials), len(trials), name)
                  for name, trials in programs if trials]
        count, total, name = max(spoilt, key=lambda each: each[0] / each[1], default=(0, 0, ""))
        if count > MOST_SPOILT * total:
            found.append(f"{name} {how} for over {MOST_TAKEN:.0%} of the time, "
                         f"in {count} of {total} trials")
    return found


def about_spreads(result: Result) -> list[str]:
    return [f"{column} of {cell_text(next(iter(row.values())))} is {cell_text(cell)}, "
            f"which is too wide for {cell.rounds} rounds"
            for row in result.rows for column, cell in row.items()
            if isinstance(cell, Ratio) and cell.rounds >= FEWEST_ROUNDS
            and ERROR_PER_SPREAD * cell.spread / math.sqrt(cell.rounds) > MOST_ERROR * cell]


def about_rates(where: str, rates: Mapping[str, list[float]], generator_limits: bool) -> list[str]:
    """testpmd's io mode never touches a packet, so no router can be faster.

    Where a generator may be the limit, all are equally fast, and chance decides which is ahead.
    """
    most = 1.05 if generator_limits else 1
    return [f"{name} ran at {ratio:.2f} times the rate of {FLOOR} on {where}, which is impossible: "
            "its own work would take negative cycles"
            for name, some in rates.items() if FLOOR in rates and not name.startswith("testpmd")
            and (ratio := median_ratio(some, rates[FLOOR])) > most]
