"""Network namespaces that last as long as a `with` block."""

import ctypes
import os
import re
import secrets
import signal
import socket
import subprocess
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from lab.waiting import LabError, wait_for

CLONE_NEWNET = 0x40000000
LIBC = ctypes.CDLL(None, use_errno=True)
NEW_IPV6_ADDRESS = re.compile(r"address (add|replace) \S*:")


def run(*command: str | Path, stdin: str = "", check: bool = True, patience: float = 300) -> str:
    """Returns the command's output. It has its own session, out of reach of Ctrl-C."""
    result = subprocess.run(command, input=stdin, capture_output=True, text=True,
                            timeout=patience, start_new_session=True)
    if check and result.returncode:
        words = " ".join(map(str, command))
        raise LabError(f"`{words}` failed: {(result.stderr or result.stdout).strip()}")
    return result.stdout


def _join(descriptor: int) -> None:
    if LIBC.setns(descriptor, CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "setns failed")


class Namespace:
    def __init__(self, role: str) -> None:
        self.name = f"fwd-{os.getpid()}-{secrets.token_hex(3)}-{role}"
        self.path = Path("/run/netns", self.name)

    def __enter__(self) -> Self:
        run("ip", "netns", "add", self.name)
        self.ip("link set lo up")
        # Addresses are unique here, and duplicate detection would hold each back for a second.
        self.sysctl({"ipv6/conf/all/accept_dad": 0, "ipv6/conf/default/accept_dad": 0})
        return self

    def __exit__(self, *_: object) -> None:
        self.delete()

    def delete(self) -> None:
        if self.path.exists():
            run("ip", "netns", "delete", self.name)

    def end_processes(self) -> None:
        """For those that programs which we started here have left behind."""
        for pid in run("ip", "netns", "pids", self.name).split():
            with suppress(ProcessLookupError):
                if int(pid) != os.getpid():
                    os.kill(int(pid), signal.SIGKILL)

    @contextmanager
    def entered(self) -> Iterator[None]:
        """Sockets, /proc files and processes opened inside the block stay in the namespace."""
        with open("/proc/thread-self/ns/net") as home, self.path.open() as here:
            _join(here.fileno())
            try:
                yield
            finally:
                _join(home.fileno())

    def open_socket(self, domain: int = socket.AF_INET, kind: int = socket.SOCK_STREAM,
                    protocol: int = 0) -> socket.socket:
        with self.entered():
            return socket.socket(domain, kind, protocol)

    def run(self, *command: str | Path, stdin: str = "", check: bool = True) -> str:
        with self.entered():
            return run(*command, stdin=stdin, check=check)

    def ip(self, *lines: str) -> str:
        """Runs each line as the arguments of `ip`, and stops at the first that fails.

        The addresses that the lines add are usable when it returns.
        """
        try:
            output = self.run("ip", "-batch", "-", stdin="".join(f"{line}\n" for line in lines))
        except LabError as error:
            raise LabError(f"{error}\n  the batch began: {lines[:8]}") from None
        if any(map(NEW_IPV6_ADDRESS.match, lines)):
            self.await_addresses()
        return output

    def await_addresses(self) -> None:
        """Linux finishes adding an IPv6 address in a queue that all namespaces share.

        Until then a new socket takes another source, be it ::1, and keeps it.
        """
        def finished() -> bool:
            shown = self.run("ip", "-6", "-batch", "-",
                             stdin="address show up\nroute show table all type local\n")
            return all(f"local {address} " in shown
                       for address in re.findall(r"inet6 ([\da-f:.]+)", shown))

        wait_for("IPv6 addresses to be usable", finished)

    def ifindex(self, interface: str) -> int:
        with self.entered():
            return socket.if_nametoindex(interface)

    def sysctl(self, settings: Mapping[str, int]) -> None:
        """Keys are paths under /proc/sys/net."""
        with self.entered():
            for key, value in settings.items():
                Path("/proc/sys/net", key).write_text(str(value))

    def proc(self, name: str) -> str:
        with self.entered():
            return Path("/proc/thread-self/net", name).read_text()

    def counters(self) -> Counter[str]:
        """Linux's own, under the names that nstat gives them."""
        lines = [line.split() for line in self.proc("snmp").splitlines()]
        ipv4 = [(names[0].rstrip(":") + name, value)
                for names, values in zip(lines[::2], lines[1::2])
                for name, value in zip(names[1:], values[1:])]
        ipv6 = [line.split() for line in self.proc("snmp6").splitlines()]
        return Counter({name: int(value) for name, value in (*ipv4, *ipv6)})

    def forwarded(self) -> int:
        """How many IPv4 and IPv6 packets Linux itself has forwarded here."""
        counters = self.counters()
        return counters["IpForwDatagrams"] + counters["Ip6OutForwDatagrams"]

    def plug_into(self, other: "Namespace", socket: str) -> None:
        """Gives this host an eth0 that leads to a new interface, `socket`, in `other`."""
        self.ip(f"link add eth0 up type veth peer name {socket} netns {other.name}")
        other.ip(f"link set {socket} up")
        # Left to offload, a veth sends 64 KB segments with their checksums unfilled.
        self.run("ethtool", "--offload", "eth0", "tx", "off", "tso", "off", "gso", "off")

    def silence(self) -> None:
        """Keeps Linux from speaking on new interfaces, which then serve as bare cables."""
        self.sysctl({"ipv6/conf/default/disable_ipv6": 1, "ipv4/conf/default/arp_ignore": 8})
