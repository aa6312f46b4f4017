"""Studies of programs under a measured load: past their capacity, at its edge, and well below."""

import math
import time
from dataclasses import replace
from functools import reduce
from operator import add
from statistics import median

from bench.panel import MISSED, RECEIVED, SENT, Offer, evenly
from bench.result import Plot, Result, Target, median_ratio
from bench.session import Session
from bench.testbed import Testbed

LOADS = (0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 4.0)
QUIET_PPS = 10_000
TOLERABLE_LOSS = 1e-4
HALVINGS = 7  # of the search, which ends within 1% of capacity
PERCENTILES = (50, 90, 99, 99.9)


def overload(session: Session) -> Result:
    def turn(testbed: Testbed) -> dict[float, float]:
        """Capacity is measured in each turn, as it follows the machine's speed."""
        capacity = session.capacity(testbed)
        return {math.inf: capacity} | {
            times: testbed.trial(Offer(evenly(1e6 * times * capacity)),
                                 session.options.seconds).steady.mpps() for times in LOADS}

    load = session.workload()
    with session.running(session.rivals(load)) as testbeds:
        turns = session.rounds(testbeds, turn)
        rates = {(label, times): [each[times] for each in some]
                 for label, some in turns.items() for times in some[0]}
        session.check_rates(load.name, {label: rates[label, math.inf] for label in testbeds})
        with testbeds["fwd"].turn():
            delay, lost, offered = flood_one_port(testbeds["fwd"],
                                                  4e6 * median(rates["fwd", math.inf]),
                                                  session.options.rounds * session.options.seconds)
    result = Result("Output under overload",
                    f"Mpps of {load.name}; each program is offered multiples of its own capacity. "
                    "With one port at four times capacity, fwdctl stats answered within "
                    f"{delay:.1f} ms, and the other port lost {lost:,} of {offered:,} packets",
                    plot=Plot(list(testbeds), "Mpps forwarded"))
    for times in LOADS:
        result.add({"offer / capacity": times}, {label: rates[label, times] for label in testbeds})
    kept = min(median_ratio(rates["fwd", 4.0], rates["fwd", times]) for times in LOADS)
    result.targets = [Target("at four times capacity, output is within 5% of its peak",
                             f"{kept:.1%} of it", kept >= 0.95),
                      Target("with one port at that load, fwdctl stats answers within 100 ms",
                             f"the slowest took {delay:.1f} ms", delay < 100),
                      Target(f"the other port, at {QUIET_PPS // 1000} kpps, loses nothing",
                             f"{lost:,} of {offered:,} lost", lost == 0 < offered)]
    return result


def flood_one_port(testbed: Testbed, pps: float, seconds: float) -> tuple[float, int, int]:
    """Returns fwdctl's slowest answer in ms, and the packets that the other port lost and got."""
    def keep_asking(duration: float) -> None:
        end = time.monotonic() + duration
        while (start := time.monotonic()) < end or not delays:
            testbed.fwd.ask("stats")
            delays.append(1000 * (time.monotonic() - start))

    delays: list[float] = []
    whole = testbed.trial(Offer((pps, QUIET_PPS)), seconds, keep_asking).whole
    offered, lost = whole.total(RECEIVED, 1) + whole.total(MISSED, 1), whole.total(MISSED, 1)
    recipe = testbed.program.workload.recipe
    if not recipe.full and not recipe.bad_share:  # then port 0 sends all that port 1 takes, alone
        lost = offered - whole.total(SENT, 0)
    return max(delays), lost, offered


def lossless(session: Session) -> Result:
    def search(testbed: Testbed) -> float:
        low, high = 0.0, session.capacity(testbed)
        for _ in range(HALVINGS):
            mpps = (low + high) / 2
            loss = testbed.trial(Offer(evenly(1e6 * mpps)), session.options.seconds).loss
            low, high = (mpps, high) if loss < TOLERABLE_LOSS else (low, mpps)
        return low

    load = session.workload()
    rivals = session.rivals(load)
    rivals["fwd"] = replace(rivals["fwd"], poll={"idle": "spin"})
    result = Result("The highest rate with under 0.01% loss",
                    f"Mpps of {load.name}, both ports together, with idle = spin. "
                    "Each round is a binary search",
                    plot=Plot(list(rivals), "Mpps", bars=True))
    for ring in (256, 1024, 4096):
        with session.running({label: replace(program, descriptors=ring)
                              for label, program in rivals.items()}) as testbeds:
            result.add({"descriptors": ring}, session.rounds(testbeds, search))
    return result


def latency(session: Session) -> Result:
    load = session.workload()
    rivals = session.rivals(load)
    fwd = rivals.pop("fwd")
    programs = {"fwd": fwd, "fwd, spin": replace(fwd, poll={"idle": "spin"}),
                "fwd, hz 5000": replace(fwd, poll={"hz": 5000}), **rivals}
    offer = Offer(evenly(1e6), timestamps=True, sample_every=7)
    with session.running(programs) as testbeds:
        counts = {label: reduce(add, some) for label, some in session.rounds(
            testbeds, lambda testbed: testbed.trial(offer, session.options.seconds).steady).items()}
    return Result(
        "Latency at 1 Mpps",
        f"Microseconds from a packet's arrival in the receive ring to its transmission, for "
        f"{load.name}; all rounds pooled",
        [{"percentile": f"{percentile}%",
          **{label: some.latency(percentile / 100) for label, some in counts.items()}}
         for percentile in PERCENTILES],
        Plot(list(programs), "µs", log_y=True))
