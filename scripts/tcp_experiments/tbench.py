"""tbench with ever more clients, against fwd and against Linux's tbench_srv."""

import re
from functools import partial
from itertools import product
from statistics import median

from bench.result import Result, Target, median_ratio
from lab.waiting import LabError
from tcp_experiments.link import SERVER, Link, over_link, to_fwd, to_linux
from tcp_experiments.rounds import Effort, interleave

STALL_MS = 200  # the shortest retransmission timeout
COLLAPSE = 0.8


def measure(links: dict[str, Link], case: tuple[int, str]) -> tuple[float, float]:
    """Returns MB/s, and the slowest operation's milliseconds."""
    clients, server = case
    output = links[server].client.run("tbench", "--timelimit", "2", str(clients), SERVER)
    if not (found := re.search(r"Throughput (\S+) MB/sec.*max_latency=(\S+) ms", output)):
        raise LabError(f"tbench gave no result against {server}:\n{output[-500:]}")
    return float(found[1]), float(found[2])


def tbench(effort: Effort) -> Result:
    result = over_link(effort, "tbench", "Clients and server share the machine")
    with to_fwd("tbench") as fwd, to_linux("tbench") as linux:
        links = {"fwd": fwd, "Linux": linux}
        samples = interleave(list(product(effort.tbench_clients, links)), effort.link_rounds,
                             partial(measure, links))
    rates = {case: [rate for rate, _ in rounds] for case, rounds in samples.items()}
    slowest = {case: max(delay for _, delay in rounds) for case, rounds in samples.items()}
    result.rounds = {f"{server}, {clients}": rounds for (clients, server), rounds in rates.items()}
    result.rows = [{"clients": clients, "fwd, MB/s": median(rates[clients, "fwd"]),
                    "Linux, MB/s": median(rates[clients, "Linux"]),
                    "fwd over Linux": median_ratio(rates[clients, "fwd"], rates[clients, "Linux"]),
                    "fwd's slowest, ms": slowest[clients, "fwd"],
                    "Linux's slowest, ms": slowest[clients, "Linux"]}
                   for clients in effort.tbench_clients]
    ours = [median(rates[clients, "fwd"]) for clients in effort.tbench_clients]
    kept = min(rate / max(ours[:index + 1]) for index, rate in enumerate(ours))
    stall = max(slowest[clients, "fwd"] for clients in effort.tbench_clients)
    result.targets = [
        Target(f"no stall: every operation under {STALL_MS} ms", f"{stall:.0f} ms",
               stall < STALL_MS),
        Target(f"no collapse: {COLLAPSE:.0%} of the best with fewer clients", f"{kept:.0%}",
               kept >= COLLAPSE)]
    return result
