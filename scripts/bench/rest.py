"""The study of an fwd that has its default settings and nothing to do."""

import time
from contextlib import ExitStack
from dataclasses import replace
from statistics import median

from bench.hosts import PING_INTERVAL, Hosts
from bench.machine import cpu_seconds
from bench.options import DEFAULT_BURST, DEFAULT_DESCRIPTORS
from bench.result import Cell, Result, Target
from bench.session import Session
from lab.process import Process
from lab.waiting import LabError


def cpu_percent(process: Process, seconds: float) -> float:
    time.sleep(PING_INTERVAL)  # for the naps to grow
    used, start = cpu_seconds(process), time.monotonic()
    time.sleep(seconds)
    return 100 * (cpu_seconds(process) - used) / (time.monotonic() - start)


def idle(session: Session) -> Result:
    seconds = 3 * session.options.rounds * session.options.seconds
    fwd = replace(session.program("fwd", session.workload()), cpus=session.options.cpus[-1:],
                  burst=DEFAULT_BURST, descriptors=DEFAULT_DESCRIPTORS)
    with session.running({"fwd": fwd}) as testbeds, testbeds["fwd"].turn():
        cpu = {"simulated NIC": cpu_percent(testbeds["fwd"].fwd, seconds)}
    pings, count = {}, max(3, int(seconds / PING_INTERVAL))
    for driver in ("net_af_packet", "net_tap"):
        with ExitStack() as stack:
            hosts = Hosts(stack, session, driver)
            if len(times := hosts.ping(count)) < count:
                raise LabError(f"only {len(times)} of {count} pings crossed fwd on {driver}")
            pings[driver] = median(times)
            cpu[driver] = cpu_percent(hosts.fwd, seconds)
    rows: list[dict[str, Cell]] = [{"ports": ports, "CPU %": percent, "ping ms": pings.get(ports)}
                                   for ports, percent in cpu.items()]
    return Result(
        "With nothing to do",
        "Default settings. The whole process's share of one CPU, and the median round trip "
        "between two namespaces", rows, has_own_ports=True,
        turns=f"{seconds:.1f} s of silence, and {count} pings {1000 * PING_INTERVAL:.0f} ms apart",
        targets=[Target("at most 5% of one CPU", f"{max(cpu.values()):.1f}% at most",
                        max(cpu.values()) <= 5),
                 Target("a median round trip under 2 ms", f"{max(pings.values()):.2f} ms at most",
                        max(pings.values()) < 2)])
