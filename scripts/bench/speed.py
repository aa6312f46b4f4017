"""Studies of how much a saturated program forwards."""

import sys
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from statistics import median

from bench.options import SIMULATED
from bench.panel import line_rate
from bench.plain_linux import PlainLinux
from bench.programs import CPUS, ProgramUnderTest, l3fwd_lookups
from bench.result import Cell, Plot, Result, Target, median_ratio
from bench.session import Session
from bench.testbed import Testbed
from bench.workload import WITH_RULESETS, Workload
from lab.napi import NoNapiThread

BURSTS = [1 << n for n in range(10)]
APART = "fwd, a port each"
FRAME_SIZES = [64, 128, 256, 512, 1024, 1518]
SHARE_OF_L3FWD = {"edge4": 0.85, "acl4": 1.0, "nat4": 1.8}


def beside_linux(session: Session, programs: dict[str, ProgramUnderTest], load: Workload
                 ) -> dict[str, list[float]]:
    others = {}
    with ExitStack() as stack:
        try:
            linux = PlainLinux(stack, load, session.options.cpus[-1])
        except NoNapiThread as error:
            print(f"compare: leaving Linux out: {error}", file=sys.stderr)
        else:
            session.verified += linux.verified
            others["Linux"] = partial(linux.capacity, session.options.seconds)
        rates = session.capacities(programs, others)
    return rates


def cycles_above(session: Session, rates: list[float], floors: list[float]) -> float | None:
    """None where a generator holds both to one rate, so that the difference is only chance."""
    cycles = median(session.cycles(rate) - session.cycles(floor)
                    for rate, floor in zip(rates, floors))
    return cycles if cycles >= 0 or session.options.medium == SIMULATED else None


def beside_rivals(session: Session, title: str, workloads: list[str], with_linux: bool = False
                  ) -> Result:
    options = session.options
    result = Result(title, "Mpps; ratios within a round; TSC cycles a packet above testpmd-io",
                    plot=Plot(["fwd", "baseline", "l3fwd", "testpmd-mac", "testpmd-io", "Linux"],
                              "Mpps", bars=True))
    for name in workloads:
        load = session.workload(name)
        lookups = [f"l3fwd-{lookup}" for lookup in l3fwd_lookups(load)]
        rivals = [] if options.no_rivals else ["testpmd-io", "testpmd-mac", *lookups]
        programs = {label: session.program(label, load) for label in (*rivals, "fwd")}
        if options.baseline:
            programs["baseline"] = replace(programs["fwd"], name="fwd-baseline",
                                           binary=options.baseline)
        rates = (beside_linux(session, programs, load) if with_linux
                 else session.capacities(programs))
        session.check_rates(name, rates)
        result.rounds |= {f"{name} {program}": some for program, some in rates.items()}
        if rivals:
            rates["l3fwd"] = max((rates[lookup] for lookup in lookups), key=median)
        row: dict[str, Cell] = {"workload": name, "routes": load.route_count}
        row |= {program: median(rates[program]) for program
                in ("testpmd-io", "testpmd-mac", "l3fwd", "Linux", "baseline", "fwd")
                if program in rates}
        row |= {f"fwd/{other}": median_ratio(rates["fwd"], rates[other])
                for other in ("baseline", "l3fwd", "testpmd-io", "Linux") if other in rates}
        row |= {f"{program} cycles": cycles_above(session, rates[program], rates["testpmd-io"])
                for program in ("l3fwd", "fwd") if rivals}
        result.rows.append(row)
    return result


def versus(session: Session) -> Result:
    return beside_rivals(session, "Saturated rate by workload", session.options.workloads)


def firewall(session: Session) -> Result:
    options = session.options
    chosen = [name for name in options.workloads if name in WITH_RULESETS]
    # Linux is measured on one CPU, so it can stand only beside one worker.
    result = beside_rivals(session, "Saturated rate with a ruleset", chosen or WITH_RULESETS,
                           with_linux=not options.no_rivals and len(options.cpus) == 1)
    for row in result.rows:
        name, ratio = str(row["workload"]), row.get("fwd/l3fwd")
        if name in SHARE_OF_L3FWD and isinstance(ratio, float):
            result.targets.append(Target(f"{name} runs at {SHARE_OF_L3FWD[name]} of l3fwd's rate",
                                         f"{ratio:.2f}", ratio >= SHARE_OF_L3FWD[name]))
    return result


def burst(session: Session) -> Result:
    def capacity(testbed: Testbed, size: int) -> float:
        testbed.set_polling(burst=size)
        return session.capacity(testbed)

    load = session.workload()
    with session.running({"fwd": session.program("fwd", load)}) as testbeds:
        rates = {size: some for (_, size), some
                 in session.sweep(testbeds, BURSTS, capacity).items()}
    gain = median_ratio(rates[64], rates[1])
    return Result(
        "Saturated rate by burst", f"Mpps of {load.name}, with burst changed by fwdctl set",
        [{"burst": size, "fwd": median(some), "cycles a packet": session.cycles(median(some)),
          "over burst 1": median_ratio(some, rates[1])} for size, some in rates.items()],
        Plot(["fwd"], "Mpps", log_x=True),
        [Target("burst 64 is at least twice as fast as burst 1", f"{gain:.1f} times", gain >= 2)],
        {f"burst {size}": some for size, some in rates.items()})


def frames(session: Session) -> Result:
    name = session.options.workloads[0]
    result = Result("Saturated rate by frame size", f"Mpps of {name}, both ports together",
                    plot=Plot(["fwd", "l3fwd", "testpmd-io"], "Mpps", log_x=True,
                              guides={"10G line rate": None}))
    # All sizes take turns in each round, so that the rows can be compared with one another.
    rivals = {size: session.rivals(session.workload(frame_size=size)) for size in FRAME_SIZES}
    measured = session.capacities({(size, label): program for size in FRAME_SIZES
                                   for label, program in rivals[size].items()})
    for size in FRAME_SIZES:
        rates = {label: measured[size, label] for label in rivals[size]}
        result.add({"frame bytes": size, "10G line rate": line_rate(size) / 1e6}, rates)
        result.rows[-1] |= {f"fwd/{other}": median_ratio(rates["fwd"], rates[other])
                            for other in rates if other != "fwd"}
        session.check_rates(f"{size}-byte frames", rates)
    return result


def workers(session: Session) -> Result:
    options, load = session.options, session.workload()
    cpus = options.cpus if len(options.cpus) > 1 else CPUS[-2:]
    counts = range(1, len(cpus) + 1)
    rivals = session.rivals(load)
    rivals[APART] = replace(rivals["fwd"], own_ports=True)
    rates = session.capacities({(count, label): replace(program, cpus=cpus[-count:])
                                for count in counts for label, program in rivals.items()})
    result = Result("Saturated rate by workers",
                    f"Mpps of {load.name} on CPUs {', '.join(map(str, cpus))}; "
                    "each worker has a queue of each port, unless it has a port",
                    plot=Plot(list(rivals), "Mpps", bars=True))
    for count in counts:
        result.add({"workers": count}, {label: rates[count, label] for label in rivals})
        session.check_rates(f"{count} of the CPUs",
                            {label: rates[count, label] for label in rivals if label != APART})
        result.rows[-1]["fwd's gain"] = median_ratio(rates[count, "fwd"], rates[1, "fwd"])
    if len(cpus) > 1:
        gain = median_ratio(rates[2, APART], rates[1, APART])
        result.targets.append(Target("two workers on separate ports do 1.8 times what one does",
                                     f"{gain:.2f} times", gain >= 1.8))
    return result


def blackhole(session: Session) -> Result:
    load = session.workload()
    fwd = session.program("fwd", load)
    rates = session.capacities({"forward": fwd, "blackhole": replace(fwd, blackhole=True)})
    result = Result("Discarding against forwarding",
                    "Mpps that fwd receives, with every route of the one kind",
                    plot=Plot(list(rates), "Mpps", bars=True))
    result.add({"workload": load.name}, rates)
    result.rows[-1]["blackhole/forward"] = median_ratio(rates["blackhole"], rates["forward"])
    return result
