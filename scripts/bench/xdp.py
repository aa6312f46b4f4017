"""Plain Linux beside fwd with XDP ports, between the same veth pairs."""

import re
import signal
import socket
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from bench.result import Result, Target, median_ratio
from bench.session import Session
from lab.daemon import Daemon
from lab.namespace import Namespace
from lab.napi import thread_napi, thread_seconds, threads, unique_name
from lab.process import Process
from lab.waiting import LabError, wait_for

UDP_SEGMENT = 103
TRAIN, PAYLOAD = 64, 18  # one call sends a train of 64-byte frames
OFFERS = {"100 kpps": 1e5, "all one CPU sends": float("inf")}
SINK, FAR = "198.19.0.1", "198.18.1.2"
LONGEST_GAP_MS = 200


class Veths:
    """A Linux router between `near` and `far`. Lasts until `stack` closes."""

    def __init__(self, stack: ExitStack, session: Session) -> None:
        self._session, self._stack = session, stack
        self.router, self.near, self.far = (stack.enter_context(Namespace(role))
                                            for role in ("router", "near", "far"))
        self._ports = (unique_name(self.router), "out")
        for port, host in enumerate((self.near, self.far)):
            host.sysctl({"ipv6/conf/default/disable_ipv6": 1})
            host.plug_into(self.router, self._ports[port])
            host.ip(f"address add 198.18.{port}.2/24 dev eth0",
                    f"route add default via 198.18.{port}.1")
            self.router.ip(f"address add 198.18.{port}.1/24 dev {self._ports[port]}")
        # Send to a wrong MAC, which the far host discards at once, alike for both routers.
        self.router.ip("neighbor add 198.18.1.3 lladdr 02:00:00:00:00:03 dev out",
                       f"route add {SINK} via 198.18.1.3")
        self.router.sysctl({"ipv4/conf/all/forwarding": 1})
        self._napi = thread_napi(self.router, self._ports[0], session.options.cpus[-1])
        self._sender = stack.enter_context(self.near.open_socket(kind=socket.SOCK_DGRAM))
        self._sender.setsockopt(socket.SOL_UDP, UDP_SEGMENT, PAYLOAD)
        self._sender.connect((SINK, 9))
        self.near.run("ping", "-c", "1", "-w", "10", FAR)

    def start_fwd(self, binary: Path | None = None) -> Daemon:
        options = self._session.options
        return self._stack.enter_context(Daemon(
            self.router, Path(tempfile.mkdtemp(dir=self._session.folder)),
            {"fwd": {"cpus": options.cpus[-1]},
             **{f"port {name}": {"device": f"xdp:{name}"} for name in self._ports}},
            binary=binary or options.fwd))

    def remove_programs(self) -> None:
        self.router.ip(*(f"link set {name} xdp off" for name in self._ports))

    def _delivered(self) -> int:
        return int(re.findall(r"eth0: *\d+ +(\d+)", self.far.proc("dev"))[0])

    def load(self, pps: float, seconds: float, fwd: Daemon | None = None) -> tuple[float, float]:
        """Returns the kpps delivered, and the router's CPU time for each packet in µs."""
        workers = [self._napi, *(threads(fwd.pid) if fwd else ())]
        by_linux, before, used = self.router.forwarded(), self._delivered(), thread_seconds(workers)
        start, sent = time.monotonic(), 0
        while (now := time.monotonic()) < start + seconds or self._delivered() == before:
            if now > start + seconds + 30:
                raise LabError("no packet crossed the veths")
            if (wait := start + sent / pps - now) > 0:
                time.sleep(wait)
            sent += self._sender.send(bytes(TRAIN * PAYLOAD)) // PAYLOAD
        delivered, used = self._delivered() - before, thread_seconds(workers) - used
        if fwd and self.router.forwarded() != by_linux:
            raise LabError("Linux forwarded packets in fwd's turn")
        return delivered / (now - start) / 1e3, 1e6 * used / delivered


def longest_gap(veths: Veths, folder: Path) -> float:
    """The milliseconds between two answers to a ping, while fwd starts, is killed and returns."""
    def answers() -> list[float]:
        return [float(stamp) for stamp in re.findall(r"\[([\d.]+)\] \d+ bytes", ping.log())]

    def flow() -> None:
        count = len(answers())
        wait_for("pings to cross", lambda: len(answers()) > count + 50)

    with Process(veths.near, ["ping", "-nD", "-i", "0.002", FAR], folder / "gap.log") as ping:
        for how in (signal.SIGKILL, signal.SIGTERM):
            flow()
            fwd = veths.start_fwd()
            flow()
            fwd.stop(how)
        flow()
    stamps = answers()
    return 1000 * max(later - earlier for earlier, later in zip(stamps, stamps[1:]))


def linux(session: Session) -> Result:
    seconds, rounds = 10 * session.options.seconds, (session.options.rounds + 2) // 3
    programs = {"fwd": session.options.fwd}
    if session.options.baseline:
        programs["baseline"] = session.options.baseline
    figures: dict[tuple[str, str], list[tuple[float, float]]] = {
        (offer, router): [] for offer in OFFERS for router in ("Linux", *programs)}
    with ExitStack() as stack:
        veths = Veths(stack, session)
        for _ in range(rounds):
            for offer, pps in OFFERS.items():
                figures[offer, "Linux"].append(veths.load(pps, seconds))
            for name, binary in programs.items():
                fwd = veths.start_fwd(binary)
                for offer, pps in OFFERS.items():
                    figures[offer, name].append(veths.load(pps, seconds, fwd))
                fwd.stop()
                veths.remove_programs()
        gap = longest_gap(veths, session.folder)
    result = Result(
        "Plain Linux beside XDP ports",
        "Virtual veth pairs, in copy mode, with 64-byte frames in trains of 64. Each router has "
        "one CPU, and is charged for the ingress veth's NAPI thread and for all its own threads. "
        "While fwd was started, killed, started and stopped, the longest gap in a ping was "
        f"{gap:.0f} ms",
        turns=f"{rounds} interleaved rounds of {seconds:g} s", has_own_ports=True,
        targets=[Target(f"a start, SIGKILL, a start and SIGTERM leave no gap over {LONGEST_GAP_MS} "
                        "ms in a ping", f"{gap:.0f} ms at most", gap <= LONGEST_GAP_MS)])
    for offer in OFFERS:
        linux_rates, linux_costs, rates, costs = (
            [figure[part] for figure in figures[offer, router]]
            for router in ("Linux", "fwd") for part in (0, 1))
        result.rows.append({"offer": offer, "Linux, kpps": median(linux_rates),
                            "fwd, kpps": median(rates), "Linux, CPU µs": median(linux_costs),
                            "fwd, CPU µs": median(costs),
                            "CPU, fwd/Linux": median_ratio(costs, linux_costs)})
        if "baseline" in programs:
            old_rates, old_costs = ([figure[part] for figure in figures[offer, "baseline"]]
                                    for part in (0, 1))
            result.rows[-1] |= {"kpps, fwd/baseline": median_ratio(rates, old_rates),
                                "CPU, fwd/baseline": median_ratio(costs, old_costs)}
    return result
