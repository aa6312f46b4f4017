"""LRO on against off, with `hz` standing in for a NIC's interrupt mitigation."""

from functools import partial
from itertools import product
from statistics import median

from bench.result import Result, Target, median_ratio
from tcp_experiments.link import over_link, to_fwd
from tcp_experiments.rounds import READER_CPU, WORKER_CPU, Effort, interleave

HZ = 2000
PACE = "1G"
PLACES = {"another CPU": READER_CPU, "the worker's CPU": WORKER_CPU}

Figures = dict[str, float]


def measure(megabytes: int, case: tuple[str, str]) -> Figures:
    """The reader wakes for every append, as FreeBSD's did."""
    place, lro = case
    with to_fwd("iperf3", {"reader_cpus": PLACES[place], "low_water": 1, "busy_poll": 0,
                           "rcvbuf": "1M"},
                {"tcp": {"lro": lro}, "poll": {"hz": HZ}}) as link:
        before = link.cpu_seconds()
        size = link.send(megabytes // 2, "--fq-rate", PACE)["bytes"]
        cpu, counters = link.cpu_seconds() - before, link.counters()
        link.fwd.ask("set", "hz", "0")
        return {"reads/MB": counters["reads"] / size * 1e6,
                "wake-ups/MB": counters["wakeups"] / size * 1e6,
                "CPU s/GB": cpu / size * 1e9,
                "peak, Gb/s": link.send(megabytes)["bits_per_second"] / 1e9}


def lro_against_none(effort: Effort) -> Result:
    result = over_link(effort, "LRO on against off",
                       f"Paced at {PACE}b/s with hz = {HZ}; the peak is unpaced, with hz = 0")
    samples = interleave(list(product(PLACES, ("on", "off"))), effort.link_rounds,
                         partial(measure, effort.megabytes))
    for place in PLACES:
        on, off = ({name: [sample[name] for sample in samples[place, lro]]
                    for name in samples[place, lro][0]} for lro in ("on", "off"))
        for lro, figures in (("on", on), ("off", off)):
            result.rounds |= {f"{place}, {lro}, {name}": figures[name] for name in figures}
            result.rows.append({"reader on": place, "LRO": lro,
                                **{name: median(figures[name]) for name in figures}})
        gain = {name: median_ratio(off[name], on[name]) for name in on}
        result.rows.append({"reader on": place, "LRO": "off over on", **gain})
        result.targets += [
            Target(f"5× fewer reads on {place}", f"{gain['reads/MB']:.1f}×", gain["reads/MB"] >= 5),
            Target(f"no peak lost on {place}", f"{1 / gain['peak, Gb/s']:.2f}×",
                   gain["peak, Gb/s"] <= 1)]
    return result
