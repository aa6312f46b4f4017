"""Studies of how much a saturated program forwards."""

from dataclasses import replace
from statistics import median

from bench.programs import l3fwd_lookups
from bench.result import Cell, Plot, Result
from bench.session import Session, median_ratio


def versus(session: Session) -> Result:
    options = session.options
    result = Result("Saturated: Mpps, ratios, and TSC cycles a packet above testpmd-io", plot=Plot(
        ["fwd", "baseline", "l3fwd", "testpmd-mac", "testpmd-io"], "Mpps", bars=True))
    for name in options.workloads:
        load = session.workload(name)
        lookups = [f"l3fwd-{lookup}" for lookup in l3fwd_lookups(load)]
        rivals = [] if options.no_rivals else ["testpmd-io", "testpmd-mac", *lookups]
        contenders = {program: session.contender(program, load) for program in (*rivals, "fwd")}
        if options.baseline:
            contenders["baseline"] = replace(contenders["fwd"], name="fwd-baseline",
                                             binary=options.baseline)
        rates = session.capacities(contenders)
        result.rounds |= {f"{name} {program}": some for program, some in rates.items()}
        if rivals:
            rates["l3fwd"] = max((rates[lookup] for lookup in lookups), key=median)
        row: dict[str, Cell] = {"workload": name, "routes": load.route_count}
        row |= {program: median(rates[program]) for program
                in ("testpmd-io", "testpmd-mac", "l3fwd", "baseline", "fwd") if program in rates}
        row |= {f"fwd/{other}": median_ratio(rates["fwd"], rates[other])
                for other in ("baseline", "l3fwd", "testpmd-io") if other in rates}
        row |= {f"{program} cycles": median(session.cycles(rate) - session.cycles(floor) for
                                            rate, floor in zip(rates[program], rates["testpmd-io"]))
                for program in ("l3fwd", "fwd") if rivals}
        result.rows.append(row)
    return result
