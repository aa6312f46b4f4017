"""The README's table: a few rows of the manual's, and always the one in which fwd does worst."""

from collections.abc import Iterable

from bench.result import read_table, text_table

SOURCES = ("compare versus", "compare firewall")
ALWAYS = ("small4", "full4", "full6", "edge4", "nat4")
NAMES = {"small4": "IPv4, small table", "small6": "IPv6, small table", "full4": "IPv4, full table",
         "full6": "IPv6, full table", "mixed": "Both families, 1% bad packets",
         "edge4": "IPv4, full table and border filter",
         "edge6": "IPv6, full table and border filter", "acl4": "IPv4, 1,000 rules",
         "acl6": "IPv6, 1,000 rules", "nat4": "NAT of 65,536 connections",
         "nat6": "IPv6, NAT of 65,536 connections"}
RATIO = "fwd/l3fwd"
HEADINGS = {"fwd": "Mpps", RATIO: "Times l3fwd's rate", "fwd/Linux": "Times Linux's"}


def headline(parts: Iterable[str], is_current: bool) -> str:
    rows = {row["workload"]: row for part in parts for row in read_table(part)}
    ratios = {name: float(row[RATIO].split()[0]) for name, row in rows.items() if RATIO in row}
    worst = min(ratios, key=ratios.__getitem__, default=None)
    columns = [column for column in HEADINGS if any(column in row for row in rows.values())]
    lines = [[NAMES.get(name, name) + f" (the worst ratio of {len(ratios)})" * (name == worst),
              *(row.get(column, "-") for column in columns)]
             for name, row in rows.items() if name in ALWAYS or name == worst]
    return text_table([["Workload", *(HEADINGS[column] for column in columns)], *lines]) + (
        "" if is_current else
        "\nThese rows are [not all of the latest commit, machine and default settings]"
        "(docs/performance.md#commit-and-machine).\n")
