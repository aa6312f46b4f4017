"""The study of iperf3's UDP tests, which the workers serve."""

from collections import defaultdict
from statistics import median

from bench.result import Result, Target
from bench.session import Session
from lab.daemon import BUILD
from lab.namespace import run

BENCH = BUILD / "tests/bench/iperf3/iperf3-bench"
DATAGRAMS_PER_UNIT = 25_600  # of the length that BENCH takes


def iperf3(session: Session) -> Result:
    options = session.options
    rounds, units = (options.rounds + 6) // 7, min(max(round(200 * options.seconds), 1), 1000)
    rates: dict[int, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(rounds):
        for line in run("taskset", "--cpu-list", str(options.cpus[-1]), BENCH,
                        str(units)).splitlines():
            direction, family, length, _, mpps, _ = line.split()
            rates[int(length)][f"{direction} {family}"].append(float(mpps))
    least = min(median(some) for columns in rates.values() for some in columns.values())
    result = Result(
        "iperf3 over UDP", "Mpps of one worker between two ports in memory, with no driver and "
        "with checksums in software. Of every 100 datagrams that it receives, one is lost, one "
        "is late and one comes twice",
        targets=[Target("over 1 Mpps each way, with the right loss, reordering and jitter",
                        f"{least:.1f} at worst", least > 1)],
        turns=f"{rounds} rounds of {units * DATAGRAMS_PER_UNIT:,} datagrams", has_own_ports=True)
    for size, columns in rates.items():
        result.add({"payload, bytes": size}, columns)
    return result
