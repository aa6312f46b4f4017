"""Shows the demo's readings: redrawn in place on a terminal, and as plain lines elsewhere."""

import os
import shutil
import sys
from dataclasses import dataclass

BARS = "▁▂▃▄▅▆▇█"
BOLD, DIM, GREEN, RED, PLAIN = (f"\033[{code}m" for code in (1, 2, 32, 31, 0))


@dataclass
class Crossing:
    """What ping and traceroute found on the way to `target`."""

    target: str
    milliseconds: float | None
    hops: list[str]

    def round_trip(self) -> str:
        return "no answer" if self.milliseconds is None else f"{self.milliseconds:.2f} ms"


@dataclass
class Reading:
    seconds: float
    kpps: float  # routed by fwd and counted by the generator as it came back
    dropped_kpps: float
    by_linux: int
    crossings: list[Crossing]


class Lines:
    def show(self, reading: Reading) -> None:
        crossings = "".join(f"; ping {crossing.round_trip()} via {' '.join(crossing.hops)}"
                            for crossing in reading.crossings)
        print(f"{reading.seconds:4.0f} s: {reading.kpps:.0f} kpps routed, "
              f"{reading.dropped_kpps:.0f} dropped{crossings}", flush=True)


class Panel:
    def __init__(self) -> None:
        self._history: list[float] = []
        self._height = 0

    def show(self, reading: Reading) -> None:
        self._history = self._history[-39:] + [reading.kpps]
        peak = max(self._history) or 1
        graph = "".join(BARS[round(kpps / peak * (len(BARS) - 1))] for kpps in self._history)
        lines = [
            f"   routed    {BOLD}{reading.kpps:8,.0f} kpps{PLAIN}  {GREEN}{graph}{PLAIN}",
            f"   dropped   {reading.dropped_kpps:8,.0f} kpps",
            f"   by Linux  {reading.by_linux:8,} packets in all",
            "",
            f"   {DIM}ping        traceroute, from alice to bob{PLAIN}",
            *(f"   {RED if crossing.milliseconds is None else ''}{crossing.round_trip():10}{PLAIN}"
              f"  {' → '.join(crossing.hops)}" for crossing in reading.crossings),
            "",
            f"   {DIM}{reading.seconds:.0f} s. Ctrl-C ends the demo.{PLAIN}",
        ]
        back = f"\033[{self._height}F" if self._height else ""
        print(back + "".join(f"{line}\033[K\n" for line in lines), end="", flush=True)
        self._height = len(lines)


def open_screen() -> Lines | Panel:
    """The panel needs a terminal on which none of its lines wraps."""
    capable = sys.stdout.isatty() and os.environ.get("TERM", "dumb") != "dumb"
    return Panel() if capable and shutil.get_terminal_size().columns >= 70 else Lines()
