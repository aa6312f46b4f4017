"""The demo's network: fwd between a generator's two links, and between two Linux hosts."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from ipaddress import IPv4Address, IPv6Address
from pathlib import Path

from lab.daemon import FWD, Daemon, Sections
from lab.generator import Generator, memif
from lab.namespace import Namespace
from lab.traffic import udp_frame, write_capture
from lab.waiting import wait_for

DIAGRAM = """\
                      ┌───────────────┐
   testpmd ══ memif ══╡ gen0     gen1 ╞══ memif ══ testpmd
                      │      fwd      │
                      │ firewall, NAT │
     alice ─── veth ──┤ lan       wan ├── veth ─── bob
                      └───────────────┘"""

PORTS = ("gen0", "gen1", "lan", "wan")
LAN, WAN = 2, 3
ROUTER, PEER = 1, 2
ROUTES = 256  # of each family
DASHBOARD_PORT = 9180
RULESET = Path(__file__).with_name("demo.nft")


def ipv4(port: int, host: int) -> IPv4Address:
    return IPv4Address(f"198.18.{port}.{host}")


def ipv6(port: int, host: int) -> IPv6Address:
    return IPv6Address(f"2001:db8:{port}::{host}")


def mac(port: int, host: int) -> str:
    return f"02:00:00:00:{port:02x}:{host:02x}"


def addresses(port: int, host: int) -> list[str]:
    return [f"{ipv4(port, host)}/24", f"{ipv6(port, host)}/64"]


# IPv4 flows from gen0 to gen1, and IPv6 the other way, to one host behind each route.
IPV4_NETWORKS = [IPv4Address(f"198.19.{n}.0") for n in range(ROUTES)]
IPV6_NETWORKS = [IPv6Address(f"2001:db8:f{n:02x}::") for n in range(ROUTES)]
# The senders are behind the generator. The ruleset blocks one, and lets these ports in.
SENDERS = (IPv4Address("198.18.128.0"), IPv6Address("2001:db8:e00::"))
BLOCKED_HOST, BLOCKED_FLOWS = 250, 4
SERVER_PORTS = (443, 443, 443, 443, 443, 53, 53, 4500, 4500, 51820, 123)
BOB: list[IPv4Address | IPv6Address] = [ipv4(WAN, PEER), ipv6(WAN, PEER)]


def router_config(folder: Path, netns: str, cpu: int) -> Sections:
    devices = [memif(folder, 0, "server"), memif(folder, 1, "server"),
               "net_af_packet0,iface=lan", "net_af_packet1,iface=wan"]
    return {
        "fwd": {"netns": netns, "cpus": cpu},
        **{f"port {name}": {"device": devices[port], "mac": mac(port, ROUTER),
                            "address": addresses(port, ROUTER)}
           for port, name in enumerate(PORTS)},
        "dashboard": {"listen": f"127.0.0.1:{DASHBOARD_PORT}", "talkers": "yes"},
        "routes": {
            # The way back too, as testpmd answers no solicitation. ICMP errors that wait for a
            # neighbour fill a buffer that all namespaces share, and then none can send any.
            "neighbor": [f"{address(port, PEER)} lladdr {mac(port, PEER)} dev {PORTS[port]}"
                         for port in (0, 1) for address in (ipv4, ipv6)],
            "route": [f"{network}/24 via {ipv4(1, PEER)}" for network in IPV4_NETWORKS]
            + [f"{network}/48 via {ipv6(0, PEER)}" for network in IPV6_NETWORKS]
            + [f"{SENDERS[0]}/24 via {ipv4(0, PEER)}", f"{SENDERS[1]}/48 via {ipv6(1, PEER)}"],
        },
    }


def frames(port: int) -> Iterator[bytes]:
    """A flow to each network. As on a real link, a few senders have most of them."""
    networks = (IPV4_NETWORKS, IPV6_NETWORKS)[port]
    for flow in range(ROUTES + BLOCKED_FLOWS):
        host = ROUTES // (flow + 2) + 1 if flow < ROUTES else BLOCKED_HOST
        yield udp_frame(mac(port, ROUTER), mac(port, PEER), SENDERS[port] + host,
                        networks[flow % ROUTES] + 1,
                        (32768 + flow, SERVER_PORTS[flow % len(SERVER_PORTS)]))


def captures(folder: Path) -> list[Path]:
    return [write_capture(folder / f"gen{port}.pcap", frames(port)) for port in (0, 1)]


class Network:
    """Lasts until `stack` closes, which takes all of it away. The generator starts silent."""

    def __init__(self, stack: ExitStack) -> None:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fwd-")))
        self.wires = wires = stack.enter_context(Namespace("wires"))  # where fwd itself runs
        wires.silence()
        self.router = stack.enter_context(Namespace("router"))
        # One traceroute a second is more than Linux answers by default.
        unlimited = {"ipv4/icmp_ratemask": 0, "ipv6/icmp/ratelimit": 0}
        self.router.sysctl(unlimited)
        self.router.run("nft", "--file", RULESET)
        self.alice, bob = (stack.enter_context(Namespace(name)) for name in ("alice", "bob"))
        for port, host in ((LAN, self.alice), (WAN, bob)):
            host.sysctl(unlimited)
            host.plug_into(wires, PORTS[port])
            host.ip(*(f"address add {address} dev eth0" for address in addresses(port, PEER)),
                    f"route add 0.0.0.0/0 via {ipv4(port, ROUTER)}",
                    f"route add ::/0 via {ipv6(port, ROUTER)}")

        cpus = sorted(os.sched_getaffinity(0))
        # Once fwd has stopped, this deletes its record in /run/fwd along with the twins.
        stack.callback(wires.run, FWD, "--config", folder / "fwd.conf", "--remove-twins",
                       check=False)
        self.fwd = stack.enter_context(
            Daemon(wires, folder, router_config(folder, self.router.name, cpus[-1]),
                   launcher=["env", f"RUNTIME_DIRECTORY={folder}"]))
        self.generator = stack.enter_context(
            Generator(wires, folder, captures(folder), cpus[-2:][0]))
        wait_for("the generator's links", self._has_links)
        self.fwd.sync()

    def _has_links(self) -> bool:
        self.generator.check_alive()
        return "NO-CARRIER" not in self.router.ip("link show")

    def ping(self, target: IPv4Address | IPv6Address) -> float | None:
        """From alice. Returns the round trip in milliseconds."""
        output = self.alice.run("ping", "-n", "-c", "1", "-W", "0.5", str(target), check=False)
        answer = re.search(r"time=([\d.]+) ms", output)
        return float(answer[1]) if answer else None

    def traceroute(self, target: IPv4Address | IPv6Address) -> list[str]:
        """From alice. Returns each hop's address, or a star."""
        output = self.alice.run("traceroute", "-n", "--queries=1", "--max-hops=3",
                                "--wait=0.5,0,0", str(target), check=False)
        return [line.split()[1] for line in output.splitlines()[1:]]
