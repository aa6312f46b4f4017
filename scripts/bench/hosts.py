"""fwd between two Linux hosts, on virtual ports."""

import re
import tempfile
from contextlib import ExitStack
from pathlib import Path

from bench.frames import PORTS, port_mac
from bench.session import Session
from lab.daemon import Daemon, Sections
from lab.namespace import Namespace
from lab.waiting import wait_for

FAR = "198.18.1.2"
PING_INTERVAL = 0.047  # seconds: well into the longest naps, and out of step with them


def round_trips(output: str) -> list[float]:
    """The milliseconds in ping's output."""
    return [float(text) for text in re.findall(r"time=([\d.]+) ms", output)]


class Hosts:
    """`near` is 198.18.0.2, and `far` is 198.18.1.2. Lasts until `stack` closes."""

    def __init__(self, stack: ExitStack, session: Session, driver: str = "net_af_packet",
                 keep_twins: int = 0, binary: Path | None = None, hz: int = 0) -> None:
        self._stack, self._session = stack, session
        self._binary = binary or session.options.fwd
        self.wires, self.twins, self.near, self.far = (
            stack.enter_context(Namespace(role)) for role in ("wires", "router", "near", "far"))
        self.wires.silence()
        for port, host in enumerate((self.near, self.far)):
            host.plug_into(self.wires, f"veth{port}")
            host.ip(f"address add 198.18.{port}.2/24 dev eth0",
                    f"route add default via 198.18.{port}.1")
        kind = "tap" if driver == "net_tap" else "veth"
        self._sections: Sections = {
            "fwd": {"netns": self.twins.name, "cpus": session.options.cpus[-1],
                    "keep_twins": keep_twins},
            "poll": {"hz": hz},
            **{f"port em{port}": {
                "device": f"{driver}{port},iface={kind}{port}", "mac": port_mac(port),
                "address": [f"198.18.{port}.1/24", f"2001:db8:{port}::1/64"]} for port in PORTS}}
        stack.callback(self.wires.end_processes)  # the keeper of the twins
        self.start()
        for port in PORTS if kind == "tap" else ():
            self.wires.ip(f"link add bridge{port} up type bridge",
                          *(f"link set {end}{port} master bridge{port}" for end in ("tap", "veth")))
        wait_for("a ping to cross fwd", lambda: self.ping(2))

    def start(self) -> None:
        self.fwd = self._stack.enter_context(
            Daemon(self.wires, Path(tempfile.mkdtemp(dir=self._session.folder)), self._sections,
                   binary=self._binary))

    def ping(self, count: int) -> list[float]:
        return round_trips(self.near.run("ping", "-n", "-W", "1", "-c", str(count), "-i",
                                         str(PING_INTERVAL), FAR, check=False))
