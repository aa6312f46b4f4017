"""The command line. Run alone, it only checks it."""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path

from bench.ending import after_checking
from lab.daemon import BUILD
from tcp_experiments.catalogue import EXPERIMENTS
from tcp_experiments.rounds import CPUS


@dataclass
class Options:
    experiments: list[str]
    quick: bool
    docs: bool
    output: Path


def parse() -> Options:
    parser = argparse.ArgumentParser(
        "sudo scripts/tcp-experiments", formatter_class=argparse.RawDescriptionHelpFormatter,
        description="Redoes the FreeBSD experiments that sockrx's design came from.",
        epilog="\n".join([
            "experiments:", *(f"  {name:11}{one.about}" for name, one in EXPERIMENTS.items()), "",
            "It exits with 1 if one could not run, 3 if a target was missed, and 4 if other work",
            "disturbed the machine. --docs leaves out an experiment that was disturbed."]))
    parser.add_argument("experiments", nargs="*", metavar="EXPERIMENT",
                        help="see below; default: all, which takes about five minutes")
    purpose = parser.add_mutually_exclusive_group()
    purpose.add_argument("--quick", action="store_true",
                         help="one short round: shows that they run, and measures nothing well")
    purpose.add_argument("--docs", action="store_true", help="also refresh the figures in docs/")
    parser.add_argument("--output", type=Path, default=BUILD / "tcp-experiments", metavar="FOLDER",
                        help="for report.md and results.json; default: build/tcp-experiments")
    options = Options(**vars(parser.parse_intermixed_args()))
    for name in options.experiments:
        if name not in EXPERIMENTS:
            parser.error(f"there is no experiment '{name}': choose from {', '.join(EXPERIMENTS)}")
    if len(CPUS) < 2:
        parser.error("the worker and the reader need a CPU each: allow two or more")
    options.experiments = list(dict.fromkeys(options.experiments or EXPERIMENTS))
    return options


if __name__ == "__main__":
    sys.exit(after_checking(parse))
