"""A Linux client, and across one virtual link either fwd or Linux as the server."""

import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.result import Result
from lab.daemon import Daemon, Sections
from lab.namespace import Namespace
from lab.napi import thread_napi, thread_seconds, threads, unique_name
from lab.process import Process
from lab.waiting import wait_for
from tcp_experiments.rounds import READER_CPU, SENDER_CPU, WORKER_CPU, Effort

SERVER, CLIENT = "198.18.0.1", "198.18.0.2"
SERVER_MAC, CLIENT_MAC = "02:00:00:00:00:01", "02:00:00:00:00:02"
PORTS = {"discard": 9, "iperf3": 5201, "tbench": 7003}
RING = 2048


def over_link(effort: Effort, title: str, note: str) -> Result:
    return Result(title, f"End to end over a virtual veth link, MTU 1500. {note}",
                  turns=f"{effort.link_rounds} interleaved rounds")


@dataclass
class Link:
    client: Namespace
    folder: Path
    threads: list[int]  # all that work for the server

    def cpu_seconds(self) -> float:
        return thread_seconds(self.threads)

    def send(self, megabytes: int, *options: str, launcher: Sequence[str | Path] = ()) -> Any:
        """Returns what the server told iperf3 that it received."""
        return json.loads(self.client.run(
            *launcher, "taskset", "--cpu-list", str(SENDER_CPU), "iperf3", "--client", SERVER,
            "--bytes", f"{megabytes}M", "--length", "64K", "--congestion", "cubic", "--json",
            *options))["end"]["sum_received"]


@dataclass
class FwdLink(Link):
    fwd: Daemon

    def counters(self) -> Any:
        return self.fwd.stats()["services"][0]


def _address_client(client: Namespace) -> None:
    """With no IPv6 and no ARP, the link carries only the experiment's packets."""
    client.ip(f"link set eth0 address {CLIENT_MAC} up", f"address add {CLIENT}/24 dev eth0",
              f"neighbour add {SERVER} lladdr {SERVER_MAC} dev eth0")


def _prepare(stack: ExitStack, *roles: str) -> tuple[Path, list[Namespace]]:
    namespaces = [stack.enter_context(Namespace(role)) for role in roles]
    for namespace in namespaces:
        namespace.sysctl({"ipv6/conf/default/disable_ipv6": 1})
    return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fwd-"))), namespaces


@contextmanager
def to_fwd(kind: str, service: Mapping[str, object] = {}, sections: Sections = {},
           tap: bool = False) -> Iterator[FwdLink]:
    """Over a veth and `net_af_packet`, or over `net_tap`, which is slower but counts its losses."""
    with ExitStack() as stack:
        folder, (client, wire, router) = _prepare(stack, "client", "wire", "router")
        if not tap:
            wire.silence()
            client.plug_into(wire, "wire")
        device = "net_tap0,iface=eth0" if tap else f"net_af_packet0,iface=wire,framecnt={RING}"
        fwd = stack.enter_context(Daemon(client if tap else wire, folder, {
            "fwd": {"netns": router.name, "cpus": WORKER_CPU},
            "port lan": {"device": device, "mac": SERVER_MAC, "address": f"{SERVER}/24"},
            "routes": {"neighbor": f"{CLIENT} lladdr {CLIENT_MAC} dev lan"},
            "service subject": {"type": kind, "listen": f"{SERVER}:{PORTS[kind]}",
                                "reader_cpus": READER_CPU, **service},
            **sections}))
        _address_client(client)
        wait_for("the link", lambda: "NO-CARRIER" not in router.ip("link show lan"))
        fwd.sync()
        yield FwdLink(client, folder, threads(fwd.pid), fwd)


@contextmanager
def to_linux(kind: str) -> Iterator[Link]:
    """The iperf3 server has one CPU, so that all of its receiving can be charged to it."""
    with ExitStack() as stack:
        folder, (client, server) = _prepare(stack, "client", "server")
        interface = unique_name(server)
        client.plug_into(server, interface)
        server.ip(f"link set {interface} address {SERVER_MAC}",
                  f"address add {SERVER}/24 dev {interface}")
        server.run("ethtool", "--offload", interface, "rx", "off", "tx", "off", "tso", "off")
        _address_client(client)
        napi = [thread_napi(server, interface, WORKER_CPU)] if kind == "iperf3" else []
        command = (["taskset", "--cpu-list", str(WORKER_CPU), "iperf3", "--server"]
                   if kind == "iperf3" else ["tbench_srv"])
        process = stack.enter_context(Process(server, command, folder / f"{kind}.log"))
        wait_for(f"{kind} to listen", lambda: f":{PORTS[kind]} " in server.run("ss", "-Hltn"))
        yield Link(client, folder, napi + threads(process.pid))
