"""Runs the chosen experiments, and writes the report again as each one ends."""

import json
import signal
import sys
from dataclasses import asdict

from bench.ending import after_measuring
from bench.machine import describe
from bench.pages import publish
from bench.result import markdown
from lab.daemon import FWD
from tcp_experiments.catalogue import EXPERIMENTS
from tcp_experiments.options import Options, parse
from tcp_experiments.rounds import FULL, QUICK


def run_all(options: Options) -> bool:
    """Returns whether every target was met."""
    effort, machine = QUICK if options.quick else FULL, describe(FWD)
    report = [f"# TCP experiments\n\n{'; '.join(machine.values())}.\n"]
    results = {}
    all_met = True
    options.output.mkdir(parents=True, exist_ok=True)
    print(report[0], flush=True)
    for name in options.experiments:
        experiment = EXPERIMENTS[name]
        result = experiment.run(effort)
        if options.quick:
            result.title += ": one short round, not to be quoted"
        all_met &= all(target.met for target in result.targets)
        results[name] = {"original": experiment.original, **asdict(result)}
        text = markdown(result)
        if experiment.original:
            text += f"\nOn FreeBSD: {experiment.original}.\n"
        if options.docs:
            publish(f"tcp-experiments {name}", text, "; ".join(machine.values()))
        report.append(f"## {result.title}\n\n{text}")
        print(report[-1], flush=True)
        (options.output / "report.md").write_text("\n".join(report))
        (options.output / "results.json").write_text(json.dumps(
            {"machine": machine, "effort": asdict(effort), "experiments": results}, indent=1))
    return all_met


def main() -> int:
    options = parse()
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    return after_measuring("tcp-experiments", lambda: run_all(options) or options.quick)


if __name__ == "__main__":
    sys.exit(main())
