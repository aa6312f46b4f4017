"""The command line. Run alone, it only checks it."""

import argparse
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from bench.ending import after_checking
from bench.panel import QUEUES
from bench.programs import CPUS, is_pci
from bench.workload import RECIPES, WITH_RULESETS
from lab.daemon import BUILD, FWD

SIMULATED, MEMIF, WIRED = "the simulated NIC", "memif", "--ports"
DEFAULT_BURST, DEFAULT_DESCRIPTORS = 64, 1024  # fwd's own

# What each study shows, and the ports on which it can run.
ANY, OFFERING = (SIMULATED, MEMIF, WIRED), (SIMULATED, MEMIF)
STUDIES = {
    "versus": ("fwd beside testpmd and l3fwd, on each workload", ANY),
    "firewall": ("the same, and plain Linux, on the workloads that have a ruleset", (SIMULATED,)),
    "burst": ("the rate at each burst from 1 to 512", ANY),
    "frames": ("the rate at frame sizes from 64 to 1518 bytes", OFFERING),
    "workers": ("one worker against two, or against each number up to --cpus", (SIMULATED, WIRED)),
    "topologies": ("a bond, a VRF, ip rules and a macvlan against plain", (SIMULATED,)),
    "blends": ("both families, bad packets, ECMP, rp_filter and VLANs against plain", (SIMULATED,)),
    "blackhole": ("discarding against forwarding", (SIMULATED,)),
    "polling": ("the cap of hz × descriptors, predicted and measured", (SIMULATED,)),
    "overload": ("output at half to four times capacity", (SIMULATED,)),
    "lossless": ("the highest rate with under 0.01% loss", OFFERING),
    "latency": ("percentiles at 1 Mpps", OFFERING),
    "sudden": ("what a burst loses after a silence", (SIMULATED,)),
    "settings": ("loss, latency and CPU of some settings, at 1 Mpps and at 10G", (SIMULATED,)),
    "idle": ("CPU with no traffic, and a ping's round trip over namespaces", (SIMULATED,)),
    "watched": ("what polling the dashboard ten times a second costs", (SIMULATED,)),
    "sampling": ("what sFlow costs, at one packet in 1,000", (SIMULATED,)),
    "churn": ("forwarding amid 10,000 route changes a second", (SIMULATED,)),
    "table": ("lag, memory and restart time with full tables, over namespaces", (SIMULATED,)),
    "failover": ("how soon traffic follows a change under 500,000 routes", (SIMULATED,)),
    "flapping": ("how soon a blackhole applies amid flaps and resyncs, under 1,000,000 routes",
                 (SIMULATED,)),
    "veths": ("what 1,000 and 10,000 new interfaces cost", (SIMULATED,)),
    "vrfs": ("the memory and loading time of 100 and 1,000 tables of 100 routes", (SIMULATED,)),
    "bond": ("how soon flows leave a member that has gone from a bond", (SIMULATED,)),
    "unannounced": ("how soon an iptables-legacy rule applies, and the CPU that takes",
                    (SIMULATED,)),
    "sets": ("loading and changing a set of 100,000 and of 1,000,000 addresses", (SIMULATED,)),
    "connections": ("rate, CPU and memory of 25,000 and 250,000 new connections", (SIMULATED,)),
    "sockets": ("bulk TCP to and from the router's own Linux, over namespaces", (SIMULATED,)),
    "iperf3": ("the rate at which a worker serves iperf3's UDP tests, in memory", (SIMULATED,)),
    "linux": ("plain Linux beside fwd with XDP ports, over veth pairs", (SIMULATED,)),
}
LONG_TURNS = ("polling", "lossless", "sudden", "settings", "churn")
# These change the frames or the routes, which a workload with a ruleset fixes.
NO_RULESETS = ("frames", "latency", "settings", "blackhole")


@dataclass
class Options:
    studies: list[str]
    workloads: list[str]
    table: Path | None
    seed: int
    scale: float
    frame_size: int
    fwd: Path
    baseline: Path | None
    no_rivals: bool
    memif: bool
    ports: list[str]
    cpus: list[int]
    burst: int
    descriptors: int
    no_huge: bool
    rounds: int
    seconds: float
    output: Path
    docs: bool

    def with_long_turns(self) -> "Options":
        """Lengthens the turns. Short ones pair best, but ticks and rare losses need time."""
        return replace(self, rounds=(self.rounds + 6) // 7, seconds=round(6 * self.seconds, 6))

    @property
    def medium(self) -> str:
        return WIRED if self.ports else MEMIF if self.memif else SIMULATED


def within(least: float, most: float, kind: type[float] = int) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= kind(text) <= most:
            raise argparse.ArgumentTypeError(f"{text} is not between {least} and {most}")
        return kind(text)
    return number


def program(text: str) -> Path:
    if not (os.path.isfile(text) and os.access(text, os.X_OK)):
        raise argparse.ArgumentTypeError(f"{text} is not an executable file")
    return Path(text).resolve()


def cpu_list(text: str) -> list[int]:
    cpus: set[int] = set()
    for part in text.split(","):
        first, _, last = part.partition("-")
        cpus.update(range(int(first), min(int(last or first), int(first) + QUEUES) + 1))
    if not 1 <= len(cpus) <= QUEUES:
        raise argparse.ArgumentTypeError(f"name 1 to {QUEUES} CPUs, as in 2,4-5")
    for cpu in cpus:
        # Do not go by our affinity: an isolated CPU is outside it, and yet usable.
        if not Path(f"/sys/devices/system/cpu/cpu{cpu}/topology").exists():
            raise argparse.ArgumentTypeError(f"CPU {cpu} is not online: see lscpu")
    return sorted(cpus)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "sudo scripts/compare", formatter_class=argparse.RawDescriptionHelpFormatter,
        usage="%(prog)s [STUDY...] [OPTION...]",
        description="Measures fwd beside testpmd and l3fwd, by default on a simulated NIC.",
        epilog="\n".join([
            "studies:", *(f"  {name:13}{about}" for name, (about, _) in STUDIES.items()),
            f"  {'all':13}all that the ports allow",
            f"Turns are six times as long, and fewer, in: {', '.join(LONG_TURNS)}.", "",
            "workloads:", *(f"  {name:13}{recipe.about}" for name, recipe in RECIPES.items()), "",
            "It exits with 1 if a packet was forwarded wrongly, 3 if fwd missed a target, and 4 if",
            "the machine was disturbed or a result is impossible."]))
    add = parser.add_argument
    add("studies", nargs="*", metavar="STUDY",
        help="see below. Default: versus, and on the simulated NIC also firewall, "
             "unless --workload, --frame-size, --fwd or --baseline is given")
    add("--workload", dest="workloads", action="append", choices=RECIPES, metavar="NAME",
        help="see below; repeatable. Default: the first five. Sweeps take the first given")
    add("--table", type=Path, metavar="FILE",
        help="the full table's prefixes, one a line; default: a generated table")
    add("--scale", type=within(0.001, 3, float), default=1.0, metavar="X",
        help="of generated tables, in 1,000,000 IPv4 and 220,000 IPv6 routes; "
             "also of sets and connections")
    add("--seed", type=int, default=1, metavar="N", help="of the table and traffic; default: 1")
    add("--frame-size", type=within(64, 1518), default=64, metavar="BYTES", help="default: 64")
    add("--fwd", type=program, default=FWD, metavar="FILE", help="default: this tree's build")
    add("--baseline", type=program, metavar="FILE",
        help="another fwd, which versus, table, sockets and linux measure beside the first")
    add("--no-rivals", action="store_true", help="leave out testpmd, l3fwd and Linux")
    ports = parser.add_mutually_exclusive_group().add_argument
    ports("--memif", action="store_true", help="over memif, with a generator on another CPU")
    ports("--ports", nargs=2, default=[], metavar="DEVICE",
          help="on two PCI addresses or DPDK devices, fed by a generator of yours")
    add("--cpus", type=cpu_list, default=CPUS[-1:], metavar="LIST",
        help="a worker runs on each; default: the last CPU")
    add("--burst", type=int, choices=[1 << n for n in range(3, 9)], default=DEFAULT_BURST,
        metavar="N", help=f"a power of two from 8 to 256; default: {DEFAULT_BURST}, as in fwd")
    add("--descriptors", type=int, choices=[1 << n for n in range(6, 13)],
        default=DEFAULT_DESCRIPTORS, metavar="N", help="of each ring, a power of two from 64 to "
        f"4096; default: {DEFAULT_DESCRIPTORS}, as in fwd")
    add("--no-huge", action="store_true", help="reserve no hugepages")
    add("--rounds", type=within(1, 1000), metavar="N", help="default: 21, or 3 with --ports")
    add("--seconds", type=within(0.01, 600, float), metavar="S",
        help="of each turn; default: 0.04, or 2 with --ports")
    add("--output", type=Path, default=BUILD / "compare", metavar="FOLDER",
        help="for report.md, results.json and the plots; default: build/compare")
    add("--docs", action="store_true",
        help="also refresh the manual's tables and plots, of the studies that can be trusted")
    return parser


def parse(arguments: list[str] | None = None) -> Options:
    parser = make_parser()
    options = Options(**vars(parser.parse_intermixed_args(arguments)))
    possible = [name for name, (_, media) in STUDIES.items() if options.medium in media]
    # Another fwd may be too old to have a firewall.
    is_usual = (options.medium == SIMULATED and not options.workloads and options.frame_size == 64
                and options.fwd == FWD and not options.baseline)
    options.studies = (possible if "all" in options.studies
                       else options.studies or ["versus"] + ["firewall"] * is_usual)
    for name in options.studies:
        if name not in possible:
            parser.error(f"no study '{name}' runs on {options.medium}: "
                         f"choose from {', '.join(possible)}")
    options.workloads = options.workloads or list(RECIPES)[:1 if options.ports else 5]
    options.rounds = options.rounds or (3 if options.ports else 21)
    options.seconds = options.seconds or (2 if options.ports else 0.04)
    for name in set(options.workloads) & set(WITH_RULESETS):
        if options.medium != SIMULATED or options.frame_size != 64:
            parser.error(f"{name} runs only on {SIMULATED}, and takes no --frame-size")
        if name == options.workloads[0] and (unfit := set(options.studies) & set(NO_RULESETS)):
            parser.error(f"the study '{min(unfit)}' needs a workload without a ruleset")
    if options.docs and options.ports:
        parser.error("--docs has no place for --ports: the results go to --output")
    if options.table and not options.table.is_file():
        parser.error(f"--table: {options.table} is not a file")
    if options.ports and len(options.workloads) > 1:
        parser.error("--ports takes one --workload, as your generator has to send it")
    if options.memif and len(options.cpus) > 1:
        parser.error("--memif takes one CPU in --cpus")
    if options.ports != sorted(set(options.ports), key=lambda device: (
            (0, device.lower()) if is_pci(device) else (1, options.ports.index(device)))):
        parser.error("--ports takes two different devices in DPDK's order: "
                     "PCI addresses first, and the lower before the higher")
    return options


if __name__ == "__main__":
    sys.exit(after_checking(parse))
