"""Runs the chosen experiments, and writes the report again as each one ends."""

import json
import signal
import sys
import time
from dataclasses import asdict

from bench.doubts import Usage, about_machine
from bench.ending import after_measuring
from bench.machine import describe
from bench.pages import Manual, Run
from bench.result import Result, as_json, markdown
from lab.daemon import FWD
from tcp_experiments.catalogue import EXPERIMENTS
from tcp_experiments.findings import FINDINGS
from tcp_experiments.options import Options, parse
from tcp_experiments.rounds import FULL, QUICK


def run_all(options: Options) -> list[Result]:
    """Returns the results that decide the exit status."""
    effort, machine = QUICK if options.quick else FULL, describe(FWD)
    report = [f"# TCP experiments\n\n{'; '.join(machine.values())}.\n"]
    results: dict[str, dict[str, object]] = {}
    judged = []
    options.output.mkdir(parents=True, exist_ok=True)
    print(report[0], flush=True)
    for name in options.experiments:
        experiment = EXPERIMENTS[name]
        began, usage = time.monotonic(), Usage.now()
        result = experiment.run(effort)
        result.doubts += about_machine(usage, Usage.now())
        print(f"tcp-experiments: {name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
        if options.quick:
            result.title += ": one short round, not to be quoted"
        else:
            judged.append(result)
        finding = FINDINGS[name](result.rows)
        results[name] = {"original": experiment.original, "finding": finding, **as_json(result)}
        text = markdown(result)
        if experiment.original:
            text += f"\nOn FreeBSD: {experiment.original}.\n"
        if options.docs and not result.doubts:
            Manual().publish(f"tcp-experiments {name}", finding, Run.on(machine))
        report.append(f"## {result.title}\n\n{text}")
        print(report[-1], flush=True)
        (options.output / "report.md").write_text("\n".join(report))
        (options.output / "results.json").write_text(json.dumps(
            {"machine": machine, "effort": asdict(effort), "experiments": results}, indent=1))
    return judged


def main() -> int:
    options = parse()
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    return after_measuring("tcp-experiments", lambda: run_all(options))


if __name__ == "__main__":
    sys.exit(main())
