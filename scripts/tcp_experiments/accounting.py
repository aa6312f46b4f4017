"""Small and large writes as fast as a client can make them, with every packet accounted for."""

import json
import socket
import time
from contextlib import suppress
from itertools import product

from bench.result import Cell, Result, Target
from lab.namespace import Namespace
from lab.waiting import LabError, wait_for
from tcp_experiments.link import PORTS, SERVER, FwdLink, to_fwd
from tcp_experiments.rounds import Effort

SENT = {"tcp": ("TcpOutSegs", "TcpRetransSegs"), "udp": ("UdpOutDatagrams", "UdpSndbufErrors")}


def write(client: Namespace, protocol: str, size: int, writes: int) -> float:
    """Returns the writes made in each second."""
    kind = socket.SOCK_STREAM if protocol == "tcp" else socket.SOCK_DGRAM
    with client.open_socket(kind=kind) as sender:
        sender.connect((SERVER, PORTS["discard"]))
        if protocol == "tcp":
            sender.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        data, start = bytes(size), time.monotonic()
        for _ in range(writes):
            sender.sendall(data)
        rate = writes / (time.monotonic() - start)
        if protocol == "tcp":
            sender.shutdown(socket.SHUT_WR)
            sender.settimeout(30)
            sender.recv(1)
    return rate


def accounts(link: FwdLink, protocol: str) -> dict[str, int]:
    """Each entry comes from the counters of whoever was responsible."""
    kernel = json.loads(link.client.run("nstat", "-aszj", *SENT[protocol]))["kernel"]
    qdiscs = json.loads(link.client.run("tc", "-s", "-j", "qdisc", "show", "dev", "eth0", "root"))
    device, = json.loads(link.client.run("ip", "-s", "-j", "link", "show", "eth0"))
    stats = link.fwd.stats()
    service = stats["services"][0]
    sent = sum(kernel[name] for name in SENT[protocol])
    fates = {"lost in client's queues": qdiscs[0]["drops"] + device["stats64"]["tx"]["dropped"],
             "dropped by fwd": stats["totals"]["dropped"] + stats["tcp"]["drop_no_connection"],
             "delivered": service["segments_in" if protocol == "tcp" else "datagrams"]}
    return {"packets": sent, **fates, "unaccounted": sent - sum(fates.values())}


def small_writes(effort: Effort) -> Result:
    result = Result("Small writes", "End to end over a virtual TAP link, to the discard service",
                    turns=f"one run of {effort.writes:,} writes a row")
    unaccounted = 0
    for protocol, size in product(SENT, (5, 1472)):
        with to_fwd("discard", {"protocol": protocol}, tap=True) as link:
            link.client.ip("link set eth0 gso_max_segs 1")
            rate = write(link.client, protocol, size, effort.writes)
            # Packets still on their way soon arrive. Any that never do show in the table.
            with suppress(LabError):
                wait_for("the last packet", lambda: not accounts(link, protocol)["unaccounted"], 5)
            packets = accounts(link, protocol)
            row: dict[str, Cell] = {"protocol": protocol.upper(), "size": size, "writes/s": rate}
            result.rows.append(row | packets | {"bytes": link.counters()["bytes_received"]})
        unaccounted += abs(packets["unaccounted"])
    result.targets.append(Target("every packet accounted for", f"{unaccounted} are not",
                                 unaccounted == 0))
    return result
