"""A ruleset as a list of commands, any of which can be left out, and what all generators share."""

from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address
from itertools import groupby
from typing import NamedTuple

from rig.plan import V4

# Every table has a chain of this name, which counts and drops. See Line.text().
DOORSTEP = "doorstep"


class Line(NamedTuple):
    tool: str  # nft, iptables-nft or ip6tables-nft
    words: str
    table: str = ""  # of iptables
    slow_end: str = ""  # the rest of a rule, which only Linux can run

    def text(self, to_doorstep=False):
        """With `to_doorstep`, the packets that would reach the slow end are counted instead."""
        if self.slow_end and to_doorstep:
            return f"{self.words} {'jump' if self.tool == 'nft' else '-j'} {DOORSTEP}"
        return f"{self.words} {self.slow_end}".rstrip()

    def __repr__(self):
        return f"{self.tool} {f'-t {self.table} ' if self.table else ''}{self.text()}"


@dataclass
class Ruleset:
    lines: list = field(default_factory=list)
    changes: list = field(default_factory=list)  # more lines, for when those have seen traffic
    aims: list = field(default_factory=list)  # see packets.traffic()


def load(router, lines, to_doorstep=False):
    """Each run of lines for one tool is a transaction."""
    for tool, run in groupby(lines, lambda line: line.tool):
        script = ""
        for table, part in groupby(run, lambda line: line.table):
            text = "".join(f"{line.text(to_doorstep)}\n" for line in part)
            script += f"*{table}\n{text}COMMIT\n" if table else text
        command = ("nft", "--file", "-") if tool == "nft" else (f"{tool}-restore", "--noflush")
        router.inside.run(*command, stdin=script)
    router.sync()


def address(family, number):
    return str((IPv4Address if family is V4 else IPv6Address)(number))


def address_bits(family):
    return 32 if family is V4 else 128


def prefix(chance, family, number):
    """Returns the first and last address, and the length, of some prefix that holds `number`."""
    length = chance.choice((17, 21, 23, 24, 25, 28, 31, 32) if family is V4 else
                           (33, 45, 47, 48, 63, 64, 65, 96, 120, 127, 128))
    rest = (1 << address_bits(family) - length) - 1
    return number & ~rest, number | rest, length


def edges(low, high, bits):
    """Values for a packet that is aimed at a range: mostly inside it, at times just outside."""
    return [low, high, (low + high) // 2] * 3 + [max(low - 1, 0), min(high + 1, (1 << bits) - 1)]


def weighted(chance, choices):
    return chance.choices(list(choices), list(choices.values()))[0]
