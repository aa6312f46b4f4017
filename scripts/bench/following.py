"""Studies of how soon fwd follows Linux while much else changes, and of what following costs."""

import os
import random
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from statistics import median
from threading import Event

from bench import prefixes
from bench.frames import gateway
from bench.hosts import Hosts
from bench.netlink import route
from bench.programs import CPUS
from bench.result import Cell, Result, Target
from bench.session import Session
from bench.tables import add_neighbors, load
from bench.workload import full_routes
from lab.waiting import LabError, wait_for

HOP = 3  # behind em1
PROBED, MARKER = "198.19.0.1", "2001:db8:f::1"
PATIENCE = 30  # seconds
FIREWALL_RULE = ("FORWARD", "-j", "DROP")


class Prober:
    """Tells whether IPv4 crosses fwd. An IPv6 packet follows each probe, and always crosses."""

    def __init__(self, stack: ExitStack, hosts: Hosts) -> None:
        add_neighbors(hosts)
        hosts.near.ip("address add 2001:db8:0::2/64 dev eth0 nodad",
                      "route add ::/0 via 2001:db8:0::1")
        hosts.twins.ip(f"route replace 198.19.0.0/16 via {gateway(4, HOP)}",
                       f"route replace {MARKER} via {gateway(6, HOP)}")
        hosts.fwd.sync()
        self._senders = {
            address: stack.enter_context(hosts.near.open_socket(domain, socket.SOCK_DGRAM))
            for address, domain in ((PROBED, socket.AF_INET), (MARKER, socket.AF_INET6))}
        self._sink = stack.enter_context(
            hosts.far.open_socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3)))
        self._sink.settimeout(PATIENCE)
        self._sent = 0

    def passes(self) -> bool:
        """It takes two rounds, as a burst of both families may leave in another order."""
        self._sent += 1
        tag, passed = self._sent.to_bytes(8), False
        self._senders[PROBED].sendto(b"probe" + tag, (PROBED, 9))
        for marker in (b"one" + tag, b"two" + tag):
            self._senders[MARKER].sendto(marker, (MARKER, 9))
            while marker not in (frame := self._sink.recv(200)):
                passed |= b"probe" + tag in frame
        return passed

    def time_to_stop(self, change: Callable[[], object]) -> float:
        """The milliseconds from the end of `change` until a probe has failed to cross."""
        wait_for("traffic to cross fwd", self.passes)
        change()
        began = time.monotonic()
        while self.passes():
            if time.monotonic() - began > PATIENCE:
                raise LabError(f"traffic still crosses fwd {PATIENCE} s after a change")
            time.sleep(0.0005)
        return 1000 * (time.monotonic() - began)


def control_seconds(hosts: Hosts) -> float:
    """The CPU time of fwd's control thread, which is its first, and of the mirror's poller."""
    return sum(int((task / "schedstat").read_text().split()[0]) / 1e9
               for task in Path(f"/proc/{hosts.fwd.pid}/task").iterdir()
               if int(task.name) == hosts.fwd.pid or (task / "comm").read_text() == "fwd-poller\n")


def resyncs(hosts: Hosts) -> int:
    return int(hosts.fwd.stats()["tables"]["resyncs"])


@contextmanager
def repeating(hosts: Hosts, pause: float, *lines: str) -> Iterator[None]:
    """Runs `ip` on the first CPU, over and over."""
    def repeat() -> None:
        os.sched_setaffinity(0, CPUS[:1])
        while not done.is_set():
            hosts.twins.run("ip", "-batch", "-", stdin="\n".join(lines))
            done.wait(pause)

    done = Event()
    with ThreadPoolExecutor(1) as pool:
        work = pool.submit(repeat)
        try:
            yield
        finally:
            done.set()
        work.result()


def leave_first_cpu(stack: ExitStack, hosts: Hosts) -> None:
    """Moves this thread and fwd's control thread off the CPU that `repeating` uses.

    When a link goes down, Linux walks the whole table and lets nothing else run on that CPU.
    """
    stack.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
    for thread in (0, hosts.fwd.pid):
        os.sched_setaffinity(thread, CPUS[1:] or CPUS)


def flapping(session: Session) -> Result:
    def blackhole(verb: str) -> None:
        hosts.twins.ip(f"route {verb} blackhole {PROBED}/32")

    rng = random.Random(session.options.seed)
    requests = [route(prefixes.text(4, *prefix), gateway(4, HOP))
                for prefix in full_routes(4, session.options.scale, rng)]
    rows: list[dict[str, Cell]] = []
    slowest = 0.0
    with ExitStack() as stack:
        hosts = Hosts(stack, session)
        prober = Prober(stack, hosts)
        load(hosts, requests)
        hosts.twins.ip("link add side0 up type veth peer name side1", "link set side1 up",
                       "address add 198.18.9.1/24 dev side0")
        leave_first_cpu(stack, hosts)
        for name, disturbance in {
            "nothing": nullcontext(),
            "a veth flaps": repeating(hosts, 0, "link set side0 down", "link set side0 up"),
            "all routes are read again": repeating(
                hosts, 0.1, "address add 198.18.1.200/32 dev em1",
                "address del 198.18.1.200/32 dev em1"),
        }.items():
            before, delays = resyncs(hosts), []
            with disturbance:
                for _ in range(2 * session.options.rounds):
                    time.sleep(rng.uniform(0, 0.1))
                    delays.append(prober.time_to_stop(lambda: blackhole("add")))
                    blackhole("del")
            hosts.fwd.sync()
            slowest = max(slowest, *delays)
            rows.append({"meanwhile": name, "routes": len(requests), "median, ms": median(delays),
                         "slowest, ms": max(delays), "resyncs": resyncs(hosts) - before})
    return Result("A new blackhole", "Virtual net_af_packet ports. From the end of the `ip` "
                  "command until a packet is dropped. The other changes have a CPU of their own",
                  rows, has_own_ports=True,
                  turns=f"{2 * session.options.rounds} blackholes for each row",
                  targets=[Target("it applies within 100 ms", f"{slowest:.1f} ms at most",
                                  slowest <= 100)])


def add_veths(session: Session, count: int) -> dict[str, float]:
    """One end of each pair is up, with an IPv4 address."""
    with ExitStack() as stack:
        hosts = Hosts(stack, session)
        before, used, began = resyncs(hosts), control_seconds(hosts), time.monotonic()
        hosts.twins.ip(*(line for n in range(count // 2) for line in (
            f"link add side{n} up type veth peer name peer{n}",
            f"address add 198.19.{n // 128}.{n % 128 * 2}/31 dev side{n}")))
        seconds = time.monotonic() - began
        hosts.fwd.sync()
        row = {"veths": count, "Linux, s": seconds,
               "fwd's CPU, ms": 1000 * (control_seconds(hosts) - used),
               "resyncs": resyncs(hosts) - before}
    return row


def veths(session: Session) -> Result:
    few, many = (add_veths(session, max(2, int(count * session.options.scale)))
                 for count in (1000, 10000))
    growth = many["fwd's CPU, ms"] / few["fwd's CPU, ms"]
    return Result("New interfaces", "Veth pairs in the twins' namespace, one end up and with an "
                  "address. The CPU time is the control thread's and the poller's",
                  [dict(few), dict(many)], has_own_ports=True, turns="one run for each number",
                  targets=[Target("ten times the veths cost at most 12.5 times the CPU",
                                  f"{growth:.1f} times", growth <= 12.5)])


def unannounced(session: Session) -> Result:
    def firewall(verb: str) -> None:
        hosts.twins.run("iptables-legacy", "--wait", verb, *FIREWALL_RULE)

    rng, delays = random.Random(session.options.seed), []
    seconds = 6 * session.options.rounds * session.options.seconds
    with ExitStack() as stack:
        hosts = Hosts(stack, session)
        prober = Prober(stack, hosts)
        for _ in range(4 * session.options.rounds):
            time.sleep(rng.uniform(0.05, 0.1))  # past the poll that finds the rule gone
            delays.append(prober.time_to_stop(lambda: firewall("--append")))
            firewall("--delete")
        hosts.fwd.sync()
        used = control_seconds(hosts)
        time.sleep(seconds)
        percent = 100 * (control_seconds(hosts) - used) / seconds
    return Result("What Linux does not announce", "Two virtual net_af_packet ports. From the end "
                  "of `iptables-legacy -A FORWARD -j DROP` until a packet is dropped; and the "
                  "share of one CPU that the control thread and the poller take at rest",
                  [{"median, ms": median(delays), "slowest, ms": max(delays), "CPU %": percent}],
                  has_own_ports=True, turns=f"{len(delays)} rules, and {seconds:.1f} s of rest",
                  targets=[Target("transit stops within 50 ms", f"{max(delays):.1f} ms at most",
                                  max(delays) <= 50)])
