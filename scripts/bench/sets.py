"""The study of a large nftables set: loading it, and adding to it."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from statistics import median

from bench.following import HOP, PROBED, Prober
from bench.frames import gateway
from bench.hosts import Hosts
from bench.machine import helper_seconds, resident_bytes
from bench.netlink import DELSETELEM, NETLINK_NETFILTER, NEWSETELEM, Netlink, element, route
from bench.result import Result, Target
from bench.rulesets import address_text, listed, public
from bench.session import Session
from bench.tables import route_count
from lab.waiting import LabError, wait_for

RULESET = """table ip border {{
    set blocked {{ type ipv4_addr; elements = {} }}
    chain transit {{ type filter hook forward priority filter; ip daddr @blocked drop; }}
}}"""
ROUTE_INTERVAL = 0.02  # seconds
AFTER_NFT, CPU, MEMORY = "fwd after nft, s", "fwd's CPU, s", "fwd's memory, MB"
ROUTE, ELEMENT = "slowest route, ms", "slowest element, ms"


def time_to_route(hosts: Hosts, linux: Netlink, number: int) -> float:
    """The milliseconds from Linux's accepting a new route until fwd has it."""
    before = route_count(hosts)
    linux.apply([route(f"198.19.{128 + number // 256}.{number % 256}/32", gateway(4, HOP))])
    began = time.monotonic()
    wait_for("fwd to have a route", lambda: route_count(hosts) > before)
    return 1000 * (time.monotonic() - began)


def load(hosts: Hosts, ruleset: str) -> dict[str, float]:
    """Routes are added all the while. Each one's requests count towards fwd's CPU time."""
    def by_nft() -> tuple[float, float]:
        hosts.twins.run("nft", "--file", "-", stdin=ruleset)
        committed = time.monotonic()
        hosts.fwd.sync()
        return committed - began, time.monotonic() - committed

    delays: list[float] = []
    memory, used, began = resident_bytes(hosts.fwd), helper_seconds(hosts.fwd), time.monotonic()
    with Netlink(hosts.twins) as linux, ThreadPoolExecutor(1) as pool:
        loading = pool.submit(by_nft)
        while not delays or not loading.done():
            delays.append(time_to_route(hosts, linux, len(delays)))
            time.sleep(ROUTE_INTERVAL)
    nft, after = loading.result()
    return {"nft, s": nft, AFTER_NFT: after, CPU: helper_seconds(hosts.fwd) - used,
            MEMORY: (resident_bytes(hosts.fwd) - memory) / 1e6, ROUTE: max(delays)}


def add_elements(hosts: Hosts, prober: Prober, count: int) -> list[float]:
    """By netlink, since `nft` ends some time after Linux has made its change."""
    delays, by_linux = [], hosts.twins.forwarded()
    with Netlink(hosts.twins, NETLINK_NETFILTER) as linux:
        for _ in range(count):
            delays.append(prober.time_to_stop(
                lambda: linux.apply([element(NEWSETELEM, "border", "blocked", PROBED)])))
            linux.apply([element(DELSETELEM, "border", "blocked", PROBED)])
            hosts.fwd.sync()
    if hosts.twins.forwarded() - by_linux >= count:
        raise LabError("the probes went through Linux, so the set is not on the fast path")
    return delays


def measure(session: Session, count: int) -> dict[str, float]:
    rng = random.Random(session.options.seed)
    addresses: set[int] = set()
    while len(addresses) < count:
        addresses.add(public(4, rng))
    with ExitStack() as stack:
        hosts = Hosts(stack, session)
        prober = Prober(stack, hosts)
        row = load(hosts, RULESET.format(listed(address_text(4, one) for one in addresses)))
        delays = add_elements(hosts, prober, session.options.rounds)
    return {"addresses": count, **row, "median element, ms": median(delays), ELEMENT: max(delays)}


def sets(session: Session) -> Result:
    few, many = (measure(session, int(count * session.options.scale))
                 for count in (100_000, 1_000_000))
    targets = [Target(f"{column} under {limit}, for the last row", f"{many[column]:.2f}",
                      many[column] < limit)
               for column, limit in {AFTER_NFT: 5, CPU: 5, ROUTE: 50, ELEMENT: 10}.items()]
    targets += [Target(f"{column} grows linearly, within a quarter",
                       f"from {few[column]:.2f} to {many[column]:.2f}",
                       many[column] <= 12.5 * few[column]) for column in (CPU, MEMORY)]
    return Result("A large set", "Virtual net_af_packet ports. `nft -f` loads the set while a "
                  f"route is added every {1000 * ROUTE_INTERVAL:.0f} ms. An element's time is from "
                  "Linux's accepting it until a packet is dropped", [dict(few), dict(many)],
                  targets=targets, has_own_ports=True,
                  turns=f"one load and {session.options.rounds} added elements for each size")
