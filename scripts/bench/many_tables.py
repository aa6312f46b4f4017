"""The study of what many small routing tables cost, as a router with many VRFs has them."""

import random
from contextlib import ExitStack

from bench.following import HOP, control_seconds
from bench.frames import gateway
from bench.hosts import Hosts
from bench.result import Result, Target
from bench.session import Session
from bench.tables import add_neighbors, megabytes, route_count
from lab.waiting import LabError

ROUTES, FIRST_TABLE = 100, 1000


def has_vrfs(hosts: Hosts) -> bool:
    try:
        hosts.twins.ip("link add trial type vrf table 999", "link delete trial")
    except LabError:
        return False
    return True


def routes_of(table: int, rng: random.Random) -> list[str]:
    """Half of each family, and scattered, so that they share few of a table's nodes."""
    prefixes = [(4, f"198.19.{number // 16}.{number % 16 * 16}/28")
                for number in rng.sample(range(4096), ROUTES // 2)]
    prefixes += [(6, f"2001:db8:{number:x}::/48")
                 for number in rng.sample(range(0x1000, 0x10000), ROUTES // 2)]
    return [f"route add {prefix} via {gateway(family, HOP)} dev em1 table {table}"
            for family, prefix in prefixes]


def load_tables(session: Session, count: int) -> tuple[dict[str, float], str]:
    """Linux has the routes before anything leads to them, so fwd has to read each table.

    Returns the figures, and what led to the tables.
    """
    rng, tables = random.Random(session.options.seed), range(FIRST_TABLE, FIRST_TABLE + count)
    with ExitStack() as stack:
        hosts = Hosts(stack, session)
        are_vrfs = has_vrfs(hosts)
        add_neighbors(hosts)
        before, routes = megabytes(hosts.fwd), route_count(hosts)
        hosts.twins.ip(*(line for table in tables for line in routes_of(table, rng)))
        hosts.fwd.sync()
        used = control_seconds(hosts)
        with hosts.fwd.paused():
            if are_vrfs:
                hosts.twins.ip(*(f"link add vrf{table} type vrf table {table}" for table in tables))
            for family in () if are_vrfs else ("-4", "-6"):
                hosts.twins.run("ip", family, "-batch", "-", stdin="".join(
                    f"rule add priority 100 fwmark {table} lookup {table}\n" for table in tables))
        hosts.fwd.sync()
        if route_count(hosts) - routes < count * ROUTES:
            raise LabError("fwd has not loaded every table")
        row = {"tables": count, "routes": count * ROUTES, "MB": megabytes(hosts.fwd) - before,
               "fwd's CPU, ms": 1000 * (control_seconds(hosts) - used)}
    return row, "VRFs" if are_vrfs else "rules"


def vrfs(session: Session) -> Result:
    (few, _), (many, way) = (load_tables(session, max(1, int(count * session.options.scale)))
                             for count in (100, 1000))
    growth = many["fwd's CPU, ms"] / few["fwd's CPU, ms"]
    return Result(
        "Many tables", f"Each has {ROUTES // 2} routes of each family. On a kernel without VRFs, "
        "an ip rule for each table stands in for its VRF. MB is the growth of fwd's peak resident "
        "memory", [{**row, "reached by": way} for row in (few, many)], has_own_ports=True,
        turns="one run for each number",
        targets=[Target("1,000 tables of 100 routes take under 100 MB", f"{many['MB']:.0f} MB",
                        many["MB"] < 100),
                 Target("ten times the tables cost at most 12.5 times the CPU",
                        f"{growth:.1f} times", growth <= 12.5)])
