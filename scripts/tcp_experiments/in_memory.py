"""The experiments that run from the in-memory feed."""

import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from itertools import product
from statistics import median

from bench.result import Cell, Result, Target, median_ratio
from tcp_experiments.feed import ARENAS, CACHE, KIB, MEMORY, Rates, Trial, from_feed, measure
from tcp_experiments.rounds import READER_CPU, WORKER_CPU, Effort

MTUS = (1500, 9000)
BUFFERS = {f"{size}K": size * KIB for size in (64, 96, 128, 192, 256, 512, 1024)}

# Andrew Gallatin's netperf runs over a 10G NIC (freebsd-current, 5 March 2007), in Mb/s.
GALLATIN = {
    (1500, "generic"): (2472, 2281, 2190, 2111, 1843, 1808, 1919),
    (1500, "stream"): (2839, 2923, 2695, 2641, 2422, 2169, 2138),
    (9000, "generic"): (4908, 6624, 7504, 6248, 6231, 6243, 6163),
    (9000, "stream"): (4958, 6800, 7999, 9018, 8875, 8787, 8632),
}


def beside(method: str, trials: list[Trial]) -> list[Trial]:
    return [one for trial in trials for one in (trial, replace(trial, method=method))]


def over(method: str, rates: Rates, *trials: Trial) -> float:
    return median_ratio((rate for trial in trials for rate in rates[trial]),
                        (rate for trial in trials for rate in rates[replace(trial, method=method)]))


def sweep(mtu: int, source: str, lro: bool = True) -> list[Trial]:
    return [Trial("stream", mtu, size, ARENAS[source], lro=lro) for size in BUFFERS.values()]


def stream_against_generic(effort: Effort) -> Result:
    result = from_feed(effort, "Stream against generic receive",
                       "Stream's throughput over generic's, by receive buffer")
    for mtu, goal in zip(MTUS, (1.2, 1.0)):
        for lro, source in product((True, False), ARENAS):
            trials = sweep(mtu, source, lro)
            rates = measure(result, beside("generic", trials), effort)
            overall = over("generic", rates, *trials)
            result.rows.append({
                "MTU": mtu, "bytes in": source, "LRO": "on" if lro else "off",
                **{name: over("generic", rates, trial) for name, trial in zip(BUFFERS, trials)},
                "all": overall})
            # Only these rows isolate the locking: LRO spares generic's worker most of its locks.
            if not lro:
                result.targets.append(Target(f"{goal}× at MTU {mtu} without LRO, from {source}",
                                             f"{overall:.2f}×", overall >= goal))
        theirs = [a / b for a, b in zip(GALLATIN[mtu, "stream"], GALLATIN[mtu, "generic"])]
        result.rows.append({"MTU": mtu, "bytes in": "FreeBSD, 2007", **dict(zip(BUFFERS, theirs)),
                            "all": median(theirs)})
    return result


@contextmanager
def busy_machine() -> Iterator[None]:
    with ExitStack() as stack:
        for cpu in (WORKER_CPU, READER_CPU):
            hog = stack.enter_context(subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", "taskset", "--cpu-list", str(cpu),
                 "sh", "-c", "while :; do :; done"]))
            stack.callback(hog.kill)
        yield


def under_strain(effort: Effort) -> Result:
    result = from_feed(effort, "Costly locks and a busy machine", "MTU 1500, a 256K buffer")
    trials = [Trial("stream", lro=lro) for lro in (True, False)]
    for strain in ("none", "lock checking", "busy CPUs"):
        busy = strain == "busy CPUs"
        with busy_machine() if busy else nullcontext():
            # Run longer among rivals: a trial has to span many of the scheduler's turns.
            rates = measure(result, beside("generic", trials), effort, label=strain,
                            witness=strain == "lock checking", stretch=10 if busy else 1)
        result.rows += [{"strain": strain, "LRO": "on" if trial.lro else "off",
                         "stream, Gb/s": median(rates[trial]),
                         "over generic": over("generic", rates, trial)} for trial in trials]
    return result


def placement(effort: Effort) -> Result:
    result = from_feed(effort, "The reader's CPU, and checksums", "MTU 1500, a 256K buffer")
    sleeper = Trial("stream", arena=ARENAS[MEMORY], spin=0)
    places = {"another CPU, spinning": Trial("stream", arena=ARENAS[MEMORY]),
              "another CPU": sleeper,
              "the worker's CPU": replace(sleeper, caller_cpu=WORKER_CPU),
              "unpinned": replace(sleeper, caller_cpu=-1)}
    rates = measure(result, [replace(trial, checksum=checksum) for trial in places.values()
                             for checksum in (False, True)], effort, stretch=3)
    for place, trial in places.items():
        result.rows.append({
            "reader on": place, "trusted, Gb/s": median(rates[trial]),
            "over another CPU": median_ratio(rates[trial], rates[sleeper]),
            "software over trusted": median_ratio(rates[replace(trial, checksum=True)],
                                                  rates[trial])})
    share = median_ratio(rates[replace(sleeper, checksum=True)], rates[sleeper])
    result.targets.append(Target("0.75 of the trusted rate with software checksums, on another CPU",
                                 f"{share:.2f}", share >= 0.75))
    return result


def large_buffer(effort: Effort) -> Result:
    result = from_feed(effort, "Large buffers",
                       "Gb/s by receive buffer, and 1 MB's share of the peak")
    for mtu in MTUS:
        shares = []
        for source in ARENAS:
            trials = sweep(mtu, source)
            rates = measure(result, trials, effort)
            shares.append(min(median_ratio(rates[trials[-1]], rates[trial]) for trial in trials))
            result.rows.append({
                "MTU": mtu, "bytes in": source,
                **{name: median(rates[trial]) for name, trial in zip(BUFFERS, trials)},
                "share": shares[-1]})
        theirs = GALLATIN[mtu, "stream"]
        result.rows.append({"MTU": mtu, "bytes in": "FreeBSD, 2007",
                            **{name: rate / 1000 for name, rate in zip(BUFFERS, theirs)},
                            "share": theirs[-1] / max(theirs)})
        result.targets.append(Target(f"90% at MTU {mtu}", f"{min(shares):.0%} at worst",
                                     min(shares) >= 0.9))
    return result


def against_bare_copy(effort: Effort) -> Result:
    result = from_feed(effort, "Stream receive against a bare copy",
                       "Stream's share of the copy's rate, by how its reader waits")
    worst = []
    for mtu, source in product(MTUS, ARENAS):
        spins = Trial("stream", mtu, arena=ARENAS[source])
        copy = replace(spins, method="copy")
        readers = {"spinning": spins, "sleeping": replace(spins, spin=0),
                   "sleeping to 64K": replace(spins, spin=0, low_water=64 * KIB)}
        rates = measure(result, [copy, *readers.values()], effort)
        shares = {name: median_ratio(rates[trial], rates[copy]) for name, trial in readers.items()}
        row: dict[str, Cell] = {"MTU": mtu, "bytes in": source, "copy, Gb/s": median(rates[copy])}
        result.rows.append(row | shares)
        worst.append(shares["spinning"])
    result.targets.append(Target("60%, with both readers spinning", f"{min(worst):.0%} at worst",
                                 min(worst) >= 0.6))
    return result


def send_by_reference(effort: Effort) -> Result:
    result = from_feed(effort, "Send by reference", "Throughput over that of copying send")
    for mtu, source in product(MTUS, (CACHE, MEMORY)):
        copy = Trial("send", mtu, arena=ARENAS[source])
        flat = replace(copy, method="send_reference")
        chained = replace(flat, chained=True)
        rates = measure(result, [copy, flat, chained], effort)
        result.rows.append({"MTU": mtu, "file in": source, "copy, Gb/s": median(rates[copy]),
                            "reference": median_ratio(rates[flat], rates[copy]),
                            "reference, chained": median_ratio(rates[chained], rates[copy])})
    return result
