"""Studies of full tables: loading them, restarting with them, and failing over under them."""

import bisect
import random
import re
import socket
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from bench import prefixes
from bench.frames import HOPS, gateway, hop_mac
from bench.hosts import Hosts, round_trips
from bench.netlink import BATCH, Netlink, route
from bench.result import Cell, Result, Target
from bench.session import Session
from bench.workload import Table, full_routes
from lab.process import Process
from lab.waiting import LabError, wait_for

FIRST_HOP = 2  # hop 0 would have a twin's address, and hop 1 a host's
PROBED = [f"198.19.{network}.1" for network in range(64)]


def megabytes(process: Process) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6


def route_count(hosts: Hosts) -> int:
    tables = hosts.fwd.stats()["tables"]
    return int(tables["ipv4_routes"] + tables["ipv6_routes"])


def add_neighbors(hosts: Hosts) -> None:
    hosts.twins.ip(*(f"neighbor add {gateway(family, hop)} lladdr {hop_mac(hop)} dev em{hop % 2}"
                     for family in (4, 6) for hop in range(FIRST_HOP, HOPS)))
    hosts.fwd.sync()


def load(hosts: Hosts, requests: Sequence[bytes]) -> tuple[float, float]:
    """Returns the seconds until fwd had all, and the most by which it was behind Linux."""
    def feed() -> None:
        for start in range(0, len(requests), BATCH):
            linux.apply(requests[start:start + BATCH])
            linux_had.append((start + BATCH, time.monotonic()))

    def caught_up() -> bool:
        held, now = route_count(hosts) - before, time.monotonic()
        first_missing = bisect.bisect(linux_had, (held, now))
        if held < len(requests) and first_missing < len(linux_had):
            lags.append(now - linux_had[first_missing][1])
        if feeding.done():
            feeding.result()  # raises Linux's refusal
        return held >= len(requests)

    linux_had: list[tuple[int, float]] = []
    before, lags, began = route_count(hosts), [0.0], time.monotonic()
    with Netlink(hosts.twins) as linux, ThreadPoolExecutor(1) as pool:
        feeding = pool.submit(feed)
        wait_for("fwd to have every route", caught_up, 300)
    return time.monotonic() - began, max(lags)


def restart(hosts: Hosts) -> float:
    """The seconds from SIGTERM until the next fwd has every route, and a ping has crossed it."""
    routes, began = route_count(hosts), time.monotonic()
    hosts.fwd.stop()
    hosts.start()
    wait_for("fwd to forward again", lambda: route_count(hosts) == routes and hosts.ping(1))
    return time.monotonic() - began


def measure_table(session: Session, binary: Path, requests: Sequence[bytes]) -> dict[str, float]:
    with ExitStack() as stack:
        hosts = Hosts(stack, session, keep_twins=60, binary=binary)
        add_neighbors(hosts)
        empty = megabytes(hosts.fwd)
        with Process(hosts.near, ["ping", "-n", "-i", "0.02", "198.18.0.1"],
                     session.folder / "ping.log") as ping:
            seconds, lag = load(hosts, requests)
            ping.await_log("time=")
        memory = megabytes(hosts.fwd)
        if binary == session.options.fwd:
            hosts.fwd.ask("verify")
        row = {"routes": len(requests), "load, s": seconds, "most behind, s": lag,
               "slowest ping, ms": max(round_trips(ping.log())), "table, MB": memory - empty,
               "process, MB": memory, "restart, s": restart(hosts)}
    return row


def table_requests(source: Table, seed: int) -> list[bytes]:
    rng = random.Random(seed)
    return [route(prefixes.text(family, *prefix), gateway(family, max(hop, FIRST_HOP)))
            for family in (4, 6) for prefix, hop in full_routes(family, source, rng).items()]


def table(session: Session) -> Result:
    """Linux takes about 10 s to add a million routes, and as long to answer `fwdctl verify`. So
    growth is judged from a smaller table, and not from larger ones."""
    options = session.options
    requests = table_requests(options.table or options.scale, options.seed)
    whole = measure_table(session, options.fwd, requests)
    limits = {"most behind, s": 1, "slowest ping, ms": 50, "restart, s": 5, "process, MB": 400}
    targets = [Target(f"{column} at most {limit}, for the first row", f"{whole[column]:.2f}",
                      whole[column] <= limit) for column, limit in limits.items()]
    rows: list[dict[str, Cell]] = [dict(whole)]
    if options.baseline:
        rows = [{"program": "fwd", **whole},
                {"program": "baseline", **measure_table(session, options.baseline, requests)}]
    elif not options.table:
        part = measure_table(session, options.fwd, table_requests(options.scale / 4, options.seed))
        rows.append(dict(part))
        for column in ("load, s", "restart, s", "table, MB"):
            growth = whole[column] / whole["routes"] / (part[column] / part["routes"])
            targets.append(Target(f"{column} grows linearly, within a quarter",
                                  f"{growth:.2f} times as much for each route", growth <= 1.25))
    return Result("Full tables", "Virtual net_af_packet ports. Both families' routes go to Linux "
                  "by netlink, as fast as it takes them. Memory is the peak resident size",
                  rows, targets=targets, turns="one run for each row", has_own_ports=True)


def time_to_follow(hosts: Hosts, change: str, hop: int) -> float:
    """The milliseconds from Linux's accepting the change until all flows leave for `hop`."""
    def all_follow() -> bool:
        for address in PROBED:
            sender.sendto(b"", (address, 9))
        macs: list[str] = []
        while len(macs) < len(PROBED):
            if (frame := sink.recv(100))[30:32] == bytes((198, 19)):
                macs.append(frame[:6].hex(":"))
        return set(macs) == {hop_mac(hop)}

    sender = hosts.near.open_socket(kind=socket.SOCK_DGRAM)
    sink = hosts.far.open_socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3))
    with sender, sink:
        sink.settimeout(5)
        if all_follow():
            raise LabError(f"traffic took the new way before `{change}`")
        hosts.twins.ip(change)
        began = time.monotonic()
        wait_for(f"traffic to follow `{change}`", all_follow)
        return 1000 * (time.monotonic() - began)


def failover(session: Session) -> Result:
    rng = random.Random(session.options.seed)
    networks = [prefixes.text(4, *prefix)
                for prefix in full_routes(4, session.options.scale / 2, rng)] + ["198.19.0.0/16"]
    one, other = gateway(4, 3), gateway(4, 5)
    # The routes' way, the change, and the hop whose MAC all flows then go to.
    changes: dict[str, tuple[str | int, str, int]] = {
        "a gateway's MAC changes": (one, f"neighbor replace {one} lladdr {hop_mac(7)} dev em1", 7),
        "a member's neighbour fails": (9, f"neighbor replace {one} dev em1 nud failed", 5),
        "a member's nexthop object is deleted": (9, "nexthop del id 1", 5),
    }
    rows: list[dict[str, Cell]] = []
    delays = []
    for name, (way, change, hop) in changes.items():
        with ExitStack() as stack:
            hosts = Hosts(stack, session)
            add_neighbors(hosts)
            hosts.twins.ip(f"nexthop add id 1 via {one} dev em1",
                           f"nexthop add id 2 via {other} dev em1", "nexthop add id 9 group 1/2")
            load(hosts, [route(network, way) for network in networks])
            delays.append(time_to_follow(hosts, change, hop))
            rows.append({"change": name, "routes": len(networks), "ms": delays[-1]})
    return Result("Failover", "Virtual net_af_packet ports. From the end of the `ip` command until "
                  f"all of {len(PROBED)} flows have taken the new way", rows,
                  targets=[Target("traffic follows within 50 ms", f"{max(delays):.1f} ms at most",
                                  max(delays) <= 50)],
                  turns="one run for each change", has_own_ports=True)
