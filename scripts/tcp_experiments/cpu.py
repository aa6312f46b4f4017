"""The receiver's CPU time for each byte, in fwd and in Linux."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from statistics import median

from bench.result import Result, Target, median_ratio
from lab.namespace import run
from lab.waiting import LabError
from tcp_experiments.link import Link, over_link, to_fwd, to_linux
from tcp_experiments.rounds import READER_CPU, WORKER_CPU, Effort, interleave

LINUX = "Linux"

# With fwd's hz and its reader's CPU. Linux's reader shares a CPU with its NAPI thread.
FWD_RECEIVERS = {"fwd, hz = 2000": (2000, WORKER_CPU), "fwd, hz = 0": (0, WORKER_CPU),
                 "fwd, hz = 2000, on two CPUs": (2000, READER_CPU)}

# A veth runs the far end's TCP inside the call that transmits, so these hold that too.
DRIVER_FRAMES = ("librte_net_af_packet", "sendto", "veth_xmit", "process_backlog", "net_tx_action")


@dataclass
class Cost:
    gigabits: float
    whole: float  # CPU seconds for each GB
    own: float  # the same, without the virtual driver


def is_driver(thread: str, stack: str) -> bool:
    """Workers copy only in the driver, since full segments are queued by reference."""
    return (any(frame in stack for frame in DRIVER_FRAMES)
            or "worker" in thread and "libc.so" in stack.partition("\n")[0])


def driver_share(link: Link, megabytes: int) -> float:
    """The driver's share of the CPU, from a separate transfer, since profiling slows it."""
    data = link.folder / "perf.data"
    link.send(megabytes, launcher=["perf", "record", "--quiet", "--no-buildid", "--all-cpus", "-g",
                                   "--event", "cpu-clock", "--freq", "4999", "--output", data])
    script = run("perf", "script", "--input", data, "--fields", "comm,ip,sym,dso", "--no-inline",
                 "--tid", ",".join(map(str, link.threads)))
    verdicts = [is_driver(*sample.strip().partition("\n")[::2])
                for sample in script.split("\n\n") if sample.strip()]
    if not verdicts:
        raise LabError("perf took no sample of the receiver\n  check that `perf record` works")
    return sum(verdicts) / len(verdicts)


def connect(receiver: str) -> AbstractContextManager[Link]:
    if receiver == LINUX:
        return to_linux("iperf3")
    hz, reader = FWD_RECEIVERS[receiver]
    return to_fwd("iperf3", {"rcvbuf": "1M", "reader_cpus": reader}, {"poll": {"hz": hz}})


def measure(megabytes: int, receiver: str) -> Cost:
    with connect(receiver) as link:
        before = link.cpu_seconds()
        received = link.send(megabytes)
        whole = (link.cpu_seconds() - before) / received["bytes"] * 1e9
        return Cost(received["bits_per_second"] / 1e9, whole,
                    whole * (1 - driver_share(link, megabytes)))


def cpu_per_byte(effort: Effort) -> Result:
    result = over_link(effort, "The receiver's CPU", "CPU seconds for each GB received")
    costs = interleave([LINUX, *FWD_RECEIVERS], effort.link_rounds,
                       partial(measure, 2 * effort.megabytes))
    whole = {name: [cost.whole for cost in rounds] for name, rounds in costs.items()}
    own = {name: [cost.own for cost in rounds] for name, rounds in costs.items()}
    for name in costs:
        share = median_ratio(own[name], whole[LINUX])
        result.rounds |= {f"{name}, with driver": whole[name], f"{name}, without": own[name]}
        result.rows.append({
            "receiver": name, "Gb/s": median(cost.gigabits for cost in costs[name]),
            "with driver": median(whole[name]), "without": median(own[name]),
            "with, over Linux": median_ratio(whole[name], whole[LINUX]),
            "without, over Linux": share})
        if name != LINUX:
            result.targets.append(Target(f"half of Linux's without the driver, for {name}",
                                         f"{share:.2f}", share <= 0.5))
    return result
