"""The study of an fwd that has its default settings and nothing to do."""

import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import median

from bench.machine import cpu_seconds
from bench.result import Cell, Result, Target
from bench.session import Session
from lab.daemon import Daemon
from lab.namespace import Namespace
from lab.process import Process
from lab.waiting import LabError, wait_for

PING_INTERVAL = 0.047  # seconds: well into the longest naps, and out of step with them
DEFAULT_BURST, DEFAULT_DESCRIPTORS = 64, 1024


def cpu_percent(process: Process, seconds: float) -> float:
    time.sleep(PING_INTERVAL)  # for the naps to grow
    used, start = cpu_seconds(process), time.monotonic()
    time.sleep(seconds)
    return 100 * (cpu_seconds(process) - used) / (time.monotonic() - start)


@contextmanager
def between_hosts(session: Session, driver: str) -> Iterator[tuple[Daemon, Namespace]]:
    """Yields fwd, and the host 198.18.0.2, from which 198.18.1.2 lies beyond fwd."""
    with ExitStack() as stack:
        wires, twins, *hosts = (stack.enter_context(Namespace(role))
                                for role in ("wires", "router", "near", "far"))
        wires.silence()
        for port, host in enumerate(hosts):
            host.plug_into(wires, f"veth{port}")
            host.ip(f"address add 198.18.{port}.2/24 dev eth0",
                    f"route add default via 198.18.{port}.1")
        kind = "tap" if driver == "net_tap" else "veth"
        fwd = stack.enter_context(Daemon(wires, Path(tempfile.mkdtemp(dir=session.folder)), {
            "fwd": {"netns": twins.name, "cpus": session.options.cpus[-1]},
            **{f"port em{port}": {"device": f"{driver}{port},iface={kind}{port}",
                                  "address": f"198.18.{port}.1/24"} for port in (0, 1)},
        }, binary=session.options.fwd))
        for port in (0, 1) if kind == "tap" else ():
            wires.ip(f"link add bridge{port} up type bridge",
                     *(f"link set {end}{port} master bridge{port}" for end in ("tap", "veth")))
        wait_for("a ping to cross fwd", lambda: round_trips(hosts[0], 2))
        yield fwd, hosts[0]


def round_trips(host: Namespace, count: int) -> list[float]:
    output = host.run("ping", "-n", "-W", "1", "-c", str(count), "-i", str(PING_INTERVAL),
                      "198.18.1.2", check=False)
    return [float(text) for text in re.findall(r"time=([\d.]+) ms", output)]


def idle(session: Session) -> Result:
    seconds = 3 * session.options.rounds * session.options.seconds
    fwd = replace(session.contender("fwd", session.workload()), cpus=session.options.cpus[-1:],
                  burst=DEFAULT_BURST, descriptors=DEFAULT_DESCRIPTORS)
    with session.running({"fwd": fwd}) as stands, stands["fwd"].turn():
        cpu = {"simulated NIC": cpu_percent(stands["fwd"].fwd, seconds)}
    pings, count = {}, max(3, int(seconds / PING_INTERVAL))
    for driver in ("net_af_packet", "net_tap"):
        with between_hosts(session, driver) as (daemon, host):
            if len(times := round_trips(host, count)) < count:
                raise LabError(f"only {len(times)} of {count} pings crossed fwd on {driver}")
            pings[driver] = median(times)
            cpu[driver] = cpu_percent(daemon, seconds)
    rows: list[dict[str, Cell]] = [{"ports": ports, "CPU %": percent, "ping ms": pings.get(ports)}
                                   for ports, percent in cpu.items()]
    return Result(
        "With nothing to do",
        "Default settings. The whole process's share of one CPU, and the median round trip "
        "between two namespaces", rows,
        turns=f"{seconds:.1f} s of silence, and {count} pings {1000 * PING_INTERVAL:.0f} ms apart",
        targets=[Target("at most 5% of one CPU", f"{max(cpu.values()):.1f}% at most",
                        max(cpu.values()) <= 5),
                 Target("a median round trip under 2 ms", f"{max(pings.values()):.2f} ms at most",
                        max(pings.values()) < 2)])
