"""Studies of what fwd's polling settings do to traffic that it could keep up with."""

import time
from dataclasses import replace
from functools import reduce
from operator import add
from statistics import median
from typing import NamedTuple

from bench.panel import MISSED, SENT, Offer, line_rate
from bench.programs import CPUS
from bench.result import Plot, Result, Target
from bench.session import Session
from bench.testbed import Testbed, Trial

MPPS = 1e6
RINGS = (256, 512, 1024)
TICKS = (250, 500, 1000, 2000, 4000, 8000)
DIAGNOSIS_DELAY = 2.1  # seconds, enough to contain one of fwd's one-second samples


def polling(session: Session) -> Result:
    def kpps_a_port(testbed: Testbed, hz: int, idle: str = "sleep") -> float:
        testbed.set_polling(hz=hz, idle=idle)
        return 500 * testbed.trial(Offer((MPPS, MPPS)), session.options.seconds).steady.mpps()

    fwd = replace(session.program("fwd", session.workload()), cpus=session.options.cpus[-1:])
    with session.running({ring: replace(fwd, descriptors=ring) for ring in RINGS}) as testbeds:
        rates = session.sweep(testbeds, TICKS, kpps_a_port)
        spun = median(session.rounds({256: testbeds[256]},
                                     lambda testbed: kpps_a_port(testbed, 1000, "spin"))[256])
        with testbeds[256].turn():
            accounts = account_for_loss(testbeds[256])

    result = Result(
        "The cap of hz × descriptors", "kpps a port, of 1,000 offered to each, with idle = sleep",
        plot=Plot([f"{ring} descriptors" for ring in RINGS], "kpps a port", log_x=True,
                  guides={f"predicted {ring}": f"{ring} descriptors" for ring in RINGS}))
    for hz in TICKS:
        result.rows.append({"hz": hz})
        for ring in RINGS:
            result.rows[-1] |= {f"{ring} descriptors": median(rates[ring, hz]),
                                f"predicted {ring}": min(hz * ring // 1000, 1000)}
            result.rounds[f"{hz} {ring} descriptors"] = rates[ring, hz]
    for hz, leeway in ((2000, 0.08), (1000, 0.06)):
        rate, cap = median(rates[256, hz]), hz * 256 / 1000
        result.targets.append(Target(
            f"hz = {hz} with 256 descriptors forwards within {leeway:.0%} of {cap:.0f} kpps",
            f"{rate:.0f} kpps", abs(rate / cap - 1) <= leeway))
    result.targets += [Target("idle = spin lifts that to over 95% of the offer",
                              f"{spun / 1000:.1%}", spun > 950), *accounts]
    return result


def account_for_loss(testbed: Testbed) -> list[Target]:
    """Sets fwd's own account of a capped port beside the NIC's."""
    def read_diagnosis(seconds: float) -> None:
        time.sleep(seconds)
        diagnosis.update(testbed.fwd.stats()["diagnosis"])

    diagnosis: dict[str, str] = {}
    testbed.set_polling(hz=2000, idle="sleep")
    before = testbed.fwd.stats()["ports"][0]["missed"]
    whole = testbed.trial(Offer((MPPS, 0)), DIAGNOSIS_DELAY, read_diagnosis).whole
    missed = testbed.fwd.stats()["ports"][0]["missed"] - before
    lost = whole.offered - whole.total(SENT)
    return [Target("what the cap loses is the port's missed count",
                   f"{lost:,} lost, {missed:,} missed", 0 < lost == missed),
            Target("the diagnosis names the cap", f"`{diagnosis['text']}`",
                   diagnosis["limit"] == "hz")]


def sudden(session: Session) -> Result:
    period, train = 0.0257, 0.002  # seconds; the silence is long enough for the longest naps

    def lost_a_burst(testbed: Testbed, mpps: float) -> float:
        size = int(mpps * MPPS * train)
        offer = Offer((mpps * MPPS, 0), train=size, period=period)
        whole = testbed.trial(offer, max(session.options.seconds, 8 * period)).whole
        return whole.total(MISSED) / max(whole.offered / size, 1)

    fwd = session.program("fwd", session.workload())
    programs = {f"{idle}, {ring} descriptors": replace(fwd, descriptors=ring, poll={"idle": idle})
                for idle, ring in (("sleep", 1024), ("sleep", 4096), ("spin", 1024))}
    rates = (0.5, 1.0, 2.0, 4.0, 8.0)
    with session.running(programs) as testbeds:
        losses = session.sweep(testbeds, rates, lost_a_burst)
    result = Result("What a sudden burst loses",
                    "Packets lost from a burst of 2 ms into one port, after 24 ms of silence, "
                    "without interrupts",
                    plot=Plot(list(programs), "packets lost", log_x=True))
    for mpps in rates:
        result.add({"burst's Mpps": mpps}, {label: losses[label, mpps] for label in programs})
    return result


class Setting(NamedTuple):
    pps: float
    workers: int
    descriptors: int
    hz: int
    idle: str


TEN_G = line_rate(64)
SETTINGS = [
    Setting(MPPS, 1, 256, 2000, "sleep"),
    Setting(MPPS, 1, 1024, 2000, "sleep"),
    Setting(MPPS, 1, 4096, 2000, "sleep"),
    Setting(MPPS, 1, 4096, 10000, "sleep"),
    Setting(MPPS, 1, 4096, 0, "sleep"),
    Setting(TEN_G, 1, 4096, 2000, "sleep"),
    Setting(TEN_G, 1, 1024, 0, "sleep"),
    Setting(TEN_G, 1, 1024, 0, "spin"),
    Setting(TEN_G, 1, 4096, 0, "spin"),
    Setting(TEN_G, 2, 1024, 0, "spin"),
]


def settings(session: Session) -> Result:
    def try_out(testbed: Testbed) -> tuple[Trial, Trial]:
        """One trial for the rate and one for latency, as timestamps cost the NIC time."""
        offer = Offer((offers[testbed], 0))
        return (testbed.trial(offer, session.options.seconds),
                testbed.trial(replace(offer, timestamps=True), session.options.seconds))

    load = session.workload(frame_size=64)
    fwd = replace(session.program("fwd", load), burst=64)
    with session.running({
            setting: replace(fwd, cpus=CPUS[-setting.workers:], descriptors=setting.descriptors,
                             poll={"hz": setting.hz, "idle": setting.idle})
            for setting in SETTINGS if setting.workers <= len(CPUS)}) as testbeds:
        offers = {testbed: setting.pps for setting, testbed in testbeds.items()}
        trials = session.rounds(testbeds, try_out)
    result = Result("Settings for 1 Mpps and for 10G",
                    f"64-byte frames of {load.name} into one port, at burst 64")
    for setting, pairs in trials.items():
        timed = reduce(add, (second.steady for _, second in pairs))
        result.rows.append({
            "offered Mpps": setting.pps / MPPS, "workers": setting.workers,
            "descriptors": setting.descriptors, "hz": setting.hz, "idle": setting.idle,
            "lost %": 100 * median(first.loss for first, _ in pairs),
            "CPU %": round(100 * median(first.cpu for first, _ in pairs)),
            "median µs": timed.latency(0.5), "99% µs": timed.latency(0.99)})
    return result
