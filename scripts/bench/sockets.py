"""The study of bulk TCP between a host and a socket of the router's Linux, across a twin."""

import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from bench.hosts import Hosts
from bench.machine import thread_seconds_named
from bench.result import Result, Target, cell_text, median_ratio
from bench.session import Session
from lab.waiting import PATIENCE, wait_for

ROUTER, HZ, CHUNK = "198.18.0.1", 1000, 1 << 18
TO_LINUX, FROM_LINUX = "to Linux", "from Linux"
RATE, SIZE, CPU, LOST = "Mb/s", "bytes a write or read", "punt thread, ns a byte", "punts dropped"


class Connection:
    """From the near host to the router. Lasts until `stack` closes."""

    def __init__(self, stack: ExitStack, session: Session, binary: Path) -> None:
        self._hosts = hosts = Hosts(stack, session, binary=binary, hz=HZ)
        # Linux charges the host's timers and veths to whichever thread they interrupt. So the host
        # runs on the worker's CPU, and the punt thread's time is its own.
        self._host = stack.enter_context(ThreadPoolExecutor(
            1, initializer=os.sched_setaffinity, initargs=(0, session.options.cpus[-1:])))
        self._far = stack.enter_context(hosts.near.open_socket())
        self._far.settimeout(PATIENCE)
        with hosts.twins.open_socket() as listener:
            listener.bind((ROUTER, 0))
            listener.listen()
            self._far.connect(listener.getsockname())
            self._own = stack.enter_context(listener.accept()[0])
        self._own.settimeout(PATIENCE)
        wait_for("fwd to know of the connection", self._is_known)

    def _is_known(self) -> bool:
        self._far.send(b"?")
        self._own.recv(1)
        return bool(self._hosts.fwd.stats()["totals"]["punts"]["connection"])

    def _counts(self, direction: str) -> tuple[float, ...]:
        """The twin's bytes and packets, the punt thread's seconds, and the drops."""
        row, = (line for line in self._hosts.twins.proc("dev").splitlines() if "em0:" in line)
        words = row.partition(":")[2].split()[0 if direction == TO_LINUX else 8:]
        return (int(words[0]), int(words[1]), thread_seconds_named(self._hosts.fwd, "fwd-punt"),
                self._hosts.fwd.stats()["totals"]["drops"]["excess_connection"])

    def transfer(self, direction: str, seconds: float) -> dict[str, float]:
        before, began = self._counts(direction), time.monotonic()
        if direction == TO_LINUX:
            sending = self._host.submit(send, self._far, began + seconds)
            size = receive(self._own)
            sending.result()
        else:
            receiving = self._host.submit(receive, self._far)
            send(self._own, began + seconds)
            size = receiving.result()
        took = time.monotonic() - began
        on_twin, packets, used, lost = (new - old for new, old
                                        in zip(self._counts(direction), before))
        return {RATE: 8e-6 * size / took, SIZE: on_twin / packets, CPU: 1e9 * used / size,
                LOST: lost}


def send(sender: socket.socket, until: float) -> None:
    """Zeros until that time, and then a one."""
    zeros = bytes(CHUNK)
    while time.monotonic() < until:
        sender.sendall(zeros)
    sender.sendall(b"\1")


def receive(receiver: socket.socket) -> int:
    """Returns how many bytes arrived up to the one."""
    buffer, total, size = bytearray(CHUNK), 0, 1
    while size and not buffer[size - 1]:
        total += (size := receiver.recv_into(buffer))
    return total


def sockets(session: Session) -> Result:
    options = session.options
    seconds, rounds = 10 * options.seconds, options.rounds
    binaries = {"fwd": options.fwd} | ({"baseline": options.baseline} if options.baseline else {})
    turns: dict[tuple[str, str], list[dict[str, float]]] = {
        (direction, name): [] for direction in (TO_LINUX, FROM_LINUX) for name in binaries}
    with ExitStack() as stack:
        connections = {name: Connection(stack, session, path) for name, path in binaries.items()}
        for _ in range(rounds):
            for (direction, name), figures in turns.items():
                figures.append(connections[name].transfer(direction, seconds))

    def column(name: str, heading: str) -> list[float]:
        return [figures[heading] for figures in turns[TO_LINUX, name]]

    size = median(column("fwd", SIZE))
    targets = [Target("a transfer to Linux averages over 10 KB a write", f"{size:,.0f} bytes",
                      size > 10_000)]
    if options.baseline:
        ratio = median_ratio(column("fwd", CPU), column("baseline", CPU))
        targets.append(Target("its bytes cost the punt thread at most a third of the baseline's",
                              cell_text(ratio), ratio <= 1 / 3))
    return Result(
        "Linux's own sockets",
        f"One TCP connection between a host and the router's Linux, over net_af_packet at hz = {HZ}"
        " and an MTU of 1500. The punt thread's time includes what Linux does within its writes. "
        "The host shares the worker's CPU, which limits the rates",
        [{"direction": direction, "program": name,
          **{heading: median(each[heading] for each in figures) for heading in figures[0]}}
         for (direction, name), figures in turns.items()],
        targets=targets, turns=f"{rounds} interleaved rounds of {seconds:g} s", has_own_ports=True)
