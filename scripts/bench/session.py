"""What every study needs: workloads, programs on their testbeds, and interleaved rounds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

from bench import doubts, machine, workload
from bench.frames import PORTS
from bench.options import SIMULATED, Options
from bench.panel import Offer
from bench.programs import ProgramUnderTest, l3fwd_lookups
from bench.testbed import MemifTestbed, Testbed, WiredTestbed
from bench.workload import Workload
from lab.waiting import LabError

Key = TypeVar("Key")
Point = TypeVar("Point")
Figure = TypeVar("Figure")


class Session:
    def __init__(self, options: Options, folder: Path, hugepages: bool) -> None:
        self.options, self.folder, self.hugepages = options, folder, hugepages
        self.verified = 0
        self.cycles_per_second = 0
        self.doubts: list[str] = []
        self.absences: list[tuple[str, list[doubts.Absence]]] = []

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

    def program(self, name: str, load: Workload) -> ProgramUnderTest:
        options = self.options
        return ProgramUnderTest(name, load, options.cpus, options.burst, options.descriptors,
                                binary=options.fwd)

    def rivals(self, load: Workload) -> dict[str, ProgramUnderTest]:
        """One of each program, for the sweeps."""
        names = {"fwd": "fwd", "l3fwd": f"l3fwd-{l3fwd_lookups(load)[0]}",
                 "testpmd-io": "testpmd-io"}
        return {label: self.program(name, load) for label, name in names.items()
                if label == "fwd" or not self.options.no_rivals}

    def _testbed(self, program: ProgramUnderTest) -> Testbed:
        if self.options.ports:
            return WiredTestbed(program, self.folder, self.hugepages, self.options.ports)
        kind = MemifTestbed if self.options.memif else Testbed
        return kind(program, self.folder, self.hugepages)

    @contextmanager
    def _memory_for(self, programs: list[ProgramUnderTest]) -> Iterator[None]:
        """Reserves hugepages for all the programs at once, as they all stay loaded."""
        needed = sum(program.megabytes(len(PORTS)) for program in programs)
        with machine.hugepages(needed if self.hugepages else 0) as enough:
            if self.hugepages and not enough:
                raise LabError(f"{len(programs)} programs side by side need {needed} MiB of "
                               "hugepages\n  free some memory, or use --no-huge")
            yield

    @contextmanager
    def running(self, programs: Mapping[Key, ProgramUnderTest], silent: bool = False
                ) -> Iterator[dict[Key, Testbed]]:
        testbeds = {key: self._testbed(program) for key, program in programs.items()}
        with self._memory_for(list(programs.values())), ExitStack() as stack:
            for testbed in testbeds.values():
                stack.callback(testbed.stop)
                (testbed.start_silent if silent else testbed.start)()
            yield testbeds
        self.verified += sum(testbed.verified for testbed in testbeds.values())
        self.cycles_per_second = max(each.panel.cycles_per_second for each in testbeds.values())
        self.absences += [(f"{each.program.name} on {each.program.workload.name}", each.absences)
                          for each in testbeds.values()]

    def check_rates(self, where: str, rates: Mapping[str, list[float]]) -> None:
        self.doubts += doubts.about_rates(where, rates, self.options.medium != SIMULATED)

    def cycles(self, mpps: float) -> float:
        """The TSC cycles that a saturated program spends on each packet."""
        return len(self.options.cpus) * self.cycles_per_second / mpps / 1e6

    def interleave(self, turns: Mapping[Key, Callable[[], Figure]]) -> dict[Key, list[Figure]]:
        figures: dict[Key, list[Figure]] = {key: [] for key in turns}
        order = list(turns.items())
        for _ in range(self.options.rounds):
            order.reverse()  # so that a drift in the machine's speed favours nobody
            for key, turn in order:
                figures[key].append(turn())
        return figures

    def rounds(self, testbeds: Mapping[Key, Testbed], measure: Callable[[Testbed], Figure],
               others: Mapping[Key, Callable[[], Figure]] = {}) -> dict[Key, list[Figure]]:
        """The `others` have no testbed, and take their turns after those that have."""
        def turn(testbed: Testbed) -> Figure:
            with testbed.turn():
                return measure(testbed)

        return self.interleave({**{key: partial(turn, each) for key, each in testbeds.items()},
                                **others})

    def sweep(self, testbeds: Mapping[Key, Testbed], points: Sequence[Point],
              measure: Callable[[Testbed, Point], Figure]) -> dict[tuple[Key, Point], list[Figure]]:
        """Each turn goes through all the points."""
        turns = self.rounds(testbeds, lambda testbed: [measure(testbed, point) for point in points])
        return {(key, point): [turn[index] for turn in turns[key]]
                for key in testbeds for index, point in enumerate(points)}

    def capacity(self, testbed: Testbed) -> float:
        """Mpps over both ports, with rings that never run empty."""
        return testbed.trial(Offer(), self.options.seconds).steady.mpps(testbed.program.handled)

    def capacities(self, programs: Mapping[Key, ProgramUnderTest],
                   others: Mapping[Key, Callable[[], float]] = {}) -> dict[Key, list[float]]:
        with self.running(programs) as testbeds:
            return self.rounds(testbeds, self.capacity, others)
