"""Runs the chosen studies, and writes their report."""

import json
import os
import signal
import sys
import tempfile
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from bench import machine, speed
from bench.options import MEMIF, SIMULATED, WIRED, Options, parse
from bench.programs import CPUS
from bench.result import Result, markdown
from bench.session import Session
from bench.workload import RECIPES
from lab.waiting import LabError

STUDIES: dict[str, Callable[[Session], Result]] = {
    "versus": speed.versus,
}


def method(options: Options, hugepages: bool) -> dict[str, str]:
    return {
        "ports": {SIMULATED: "simulated NIC, not a wire",
                  MEMIF: "virtual memif ports, with the generator on another CPU",
                  WIRED: f"{' and '.join(options.ports)}, with an outside generator",
                  }[options.medium],
        "workers": f"workers on CPU {','.join(map(str, options.cpus))}",
        "rings": f"{options.descriptors} descriptors, burst {options.burst}",
        "frames": f"{options.frame_size}-byte frames",
        "table": f"full tables from {options.table.name}" if options.table
                 else f"full tables generated from seed {options.seed}",
        "memory": "hugepages" if hugepages else "no hugepages",
        "rounds": f"medians of {options.rounds} interleaved rounds of {options.seconds} s",
    }


def compare(session: Session) -> bool:
    """Returns whether every target was met. The files are complete after each study."""
    options = session.options
    about = {"machine": machine.describe(options.fwd), "method": method(options, session.hugepages)}
    report = ["".join(f"- {name.title()}: {'; '.join(facts.values())}\n"
                      for name, facts in about.items())]
    print(report[0], flush=True)
    results: dict[str, Result] = {}
    for name in options.studies:
        results[name] = STUDIES[name](session)
        report.append(markdown(results[name]))
        print(report[-1], flush=True)
        (options.output / "report.md").write_text("\n".join(report))
        (options.output / "results.json").write_text(json.dumps(
            {**about, "verified_packets": session.verified,
             "studies": {name: asdict(result) for name, result in results.items()}}, indent=1))
    print(f"All {session.verified:,} sampled packets were right. Results are in {options.output}")
    return all(target.met for result in results.values() for target in result.targets)


def interrupt(*_: object) -> None:
    """Once only, so that a second signal cannot cut the clearing up short."""
    handle_signals(lambda *_: None)
    raise KeyboardInterrupt


def handle_signals(handler: Callable[..., None]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, handler)


def main() -> int:
    options = parse()
    handle_signals(interrupt)
    os.sched_setaffinity(0, set(CPUS) - set(options.cpus) or CPUS)
    full = any(RECIPES[name].full for name in options.workloads)
    try:
        options.output.mkdir(parents=True, exist_ok=True)
        with (machine.hugepages(0 if options.no_huge else 5120 if full else 2048) as hugepages,
              tempfile.TemporaryDirectory(prefix="fwd-") as folder):
            return 0 if compare(Session(options, Path(folder), hugepages)) else 3
    except (LabError, OSError) as error:
        print(f"compare: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
