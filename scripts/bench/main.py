"""Runs the chosen studies, and writes their report."""

import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from bench import (bonding, connections, disturbance, following, iperf3, loading, machine,
                   many_tables, pacing, rest, sampling, sets, sockets, speed, tables, traffic_mixes,
                   xdp)
from bench.doubts import Usage, about_machine, about_spreads, about_workers
from bench.ending import after_measuring
from bench.options import LONG_TURNS, Options, parse
from bench.programs import CPUS
from bench.report import Report
from bench.result import Result
from bench.session import Session
from bench.workload import RECIPES
from lab.daemon import TOP

STUDIES: dict[str, Callable[[Session], Result]] = {study.__name__: study for study in (
    speed.versus, speed.burst, speed.frames, speed.workers, speed.blackhole, pacing.polling,
    pacing.sudden, pacing.settings, loading.overload, loading.lossless, loading.latency, rest.idle,
    disturbance.watched, disturbance.churn, tables.table, tables.failover, xdp.linux,
    traffic_mixes.blends, traffic_mixes.topologies, following.flapping, following.veths,
    following.unannounced, speed.firewall, sets.sets, connections.connections, sampling.sampling,
    sockets.sockets, iperf3.iperf3, many_tables.vrfs, bonding.bond)}


def compare(options: Options, folder: Path, hugepages: bool, top: Path = TOP) -> list[Result]:
    """With --docs, it writes to the manual under `top`."""
    report = Report(options, hugepages, top)
    for name in options.studies:
        session = Session(options.with_long_turns() if name in LONG_TURNS else options, folder,
                          hugepages)
        began, usage = time.monotonic(), Usage.now()
        result = STUDIES[name](session)
        result.doubts += [*about_machine(usage, Usage.now()), *about_workers(session.absences),
                          *session.doubts, *about_spreads(result)]
        report.add(name, result, session)
        print(f"compare: {name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    if report.verified:
        print(f"All {report.verified:,} inspected packets were right.")
    print(f"The results are in {options.output}")
    if doubted := [name for name, result in report.results.items() if result.doubts]:
        print(f"compare: do not trust the figures of {', '.join(doubted)}"
              f"{', which were not written to docs/' * options.docs}\n"
              "  stop other work on the machine, or give more --rounds, and run them again",
              file=sys.stderr)
    return list(report.results.values())


def interrupt(*_: object) -> None:
    """Interrupts once only, so that a second signal cannot cut the clean-up short."""
    handle_signals(lambda *_: None)
    raise KeyboardInterrupt


def handle_signals(handler: Callable[..., None]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, handler)


def prepare_and_compare(options: Options) -> list[Result]:
    full = "firewall" in options.studies or any(
        RECIPES[name].full for name
        in options.workloads[:None if "versus" in options.studies else 1])
    least = 0 if options.no_huge else 5120 if full else 2048
    options.output.mkdir(parents=True, exist_ok=True)
    with (machine.hugepages(least) as hugepages,
          tempfile.TemporaryDirectory(prefix="fwd-") as folder):
        if least and not hugepages:
            print(f"compare: no room for {least} MiB of hugepages; running without",
                  file=sys.stderr)
        return compare(options, Path(folder), hugepages)


def main() -> int:
    options = parse()
    handle_signals(interrupt)
    os.sched_setaffinity(0, set(CPUS) - set(options.cpus) or CPUS)
    return after_measuring("compare", lambda: prepare_and_compare(options))


if __name__ == "__main__":
    sys.exit(main())
