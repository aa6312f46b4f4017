"""What every study needs: workloads, contenders on their stands, and interleaved rounds."""

import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

from bench import machine, workload
from bench.frames import PORTS
from bench.options import Options
from bench.panel import Offer
from bench.programs import Contender, l3fwd_lookups
from bench.stand import MemifStand, Stand, WiredStand
from bench.workload import Workload
from lab.waiting import LabError

Key = TypeVar("Key")
Point = TypeVar("Point")
Figure = TypeVar("Figure")


def median_ratio(these: list[float], those: list[float]) -> float:
    """Pairs figures from the same round, which saw the machine in much the same mood."""
    return statistics.median(this / that for this, that in zip(these, those))


class Session:
    def __init__(self, options: Options, folder: Path, hugepages: bool) -> None:
        self.options, self.folder, self.hugepages = options, folder, hugepages
        self.verified = 0
        self.cycles_per_second = 0

    def workload(self, name: str | None = None, frame_size: int | None = None,
                 leeway: int = 1) -> Workload:
        options = self.options
        made = workload.make(name or options.workloads[0], self.folder, options.seed,
                             options.table or options.scale, frame_size or options.frame_size,
                             leeway)
        if options.ports:
            captures = made.write_captures(options.output)
            print(f"Replay {captures[0]} into {options.ports[0]} and {captures[1]} into "
                  f"{options.ports[1]}, in a loop, until the results appear.", flush=True)
        return made

    def contender(self, name: str, load: Workload) -> Contender:
        options = self.options
        return Contender(name, load, options.cpus, options.burst, options.descriptors,
                         binary=options.fwd)

    def rivals(self, load: Workload) -> dict[str, Contender]:
        """One of each program, for the sweeps."""
        names = {"fwd": "fwd", "l3fwd": f"l3fwd-{l3fwd_lookups(load)[0]}",
                 "testpmd-io": "testpmd-io"}
        return {label: self.contender(name, load) for label, name in names.items()
                if label == "fwd" or not self.options.no_rivals}

    def _stand(self, contender: Contender) -> Stand:
        if self.options.ports:
            return WiredStand(contender, self.folder, self.hugepages, self.options.ports)
        return (MemifStand if self.options.memif else Stand)(contender, self.folder, self.hugepages)

    @contextmanager
    def _memory_for(self, contenders: list[Contender]) -> Iterator[None]:
        """They all stay loaded, and how many there are depends on the study and the processor."""
        needed = sum(contender.megabytes(len(PORTS)) for contender in contenders)
        with machine.hugepages(needed if self.hugepages else 0) as enough:
            if self.hugepages and not enough:
                raise LabError(f"{len(contenders)} programs side by side need {needed} MiB of "
                               "hugepages\n  free some memory, or use --no-huge")
            yield

    @contextmanager
    def running(self, contenders: Mapping[Key, Contender]) -> Iterator[dict[Key, Stand]]:
        stands = {key: self._stand(contender) for key, contender in contenders.items()}
        with self._memory_for(list(contenders.values())), ExitStack() as stack:
            for stand in stands.values():
                stack.callback(stand.stop)
                stand.start()
            yield stands
        self.verified += sum(stand.verified for stand in stands.values())
        self.cycles_per_second = max(stand.panel.cycles_per_second for stand in stands.values())

    def cycles(self, mpps: float) -> float:
        """Of the TSC, that a saturated program spends on each packet."""
        return len(self.options.cpus) * self.cycles_per_second / mpps / 1e6

    def rounds(self, stands: Mapping[Key, Stand], measure: Callable[[Stand], Figure]
               ) -> dict[Key, list[Figure]]:
        figures: dict[Key, list[Figure]] = {key: [] for key in stands}
        order = list(stands.items())
        for _ in range(self.options.rounds):
            order.reverse()  # so that a drift in the machine's speed favours nobody
            for key, stand in order:
                with stand.turn():
                    figures[key].append(measure(stand))
        return figures

    def sweep(self, stands: Mapping[Key, Stand], points: Sequence[Point],
              measure: Callable[[Stand, Point], Figure]) -> dict[tuple[Key, Point], list[Figure]]:
        """Each turn goes through all the points."""
        turns = self.rounds(stands, lambda stand: [measure(stand, point) for point in points])
        return {(key, point): [turn[index] for turn in turns[key]]
                for key in stands for index, point in enumerate(points)}

    def capacity(self, stand: Stand) -> float:
        """Mpps over both ports, with rings that never run empty."""
        return stand.trial(Offer(), self.options.seconds).steady.mpps(stand.contender.handled)

    def capacities(self, contenders: Mapping[Key, Contender]) -> dict[Key, list[float]]:
        with self.running(contenders) as stands:
            return self.rounds(stands, self.capacity)
