"""Sets of prefixes: read from a file, or generated to resemble the Internet's."""

import gzip
import random
import socket
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path

from lab.waiting import LabError

# A network and its length. A network has all 32 bits of IPv4, or the first 48 of IPv6.
Prefix = tuple[int, int]
Routes = dict[Prefix, int]  # to the hop
BITS = {4: 32, 6: 48}
LONGEST = {4: 24, 6: 48}

SIZES = {4: 1_000_000, 6: 220_000}
# How many prefixes of each length a 2023 table had, rounded.
LENGTHS = {
    4: {11: 100, 12: 300, 13: 600, 14: 1200, 15: 2100, 16: 13500, 17: 8200, 18: 13800, 19: 24900,
        20: 42600, 21: 50800, 22: 108600, 23: 96500, 24: 536800},
    6: {28: 200, 29: 4400, 30: 700, 31: 300, 32: 22500, 33: 2900, 34: 2600, 35: 1000, 36: 6000,
        37: 900, 38: 1600, 39: 1400, 40: 13400, 41: 900, 42: 2300, 43: 1000, 44: 14400, 45: 1600,
        46: 3000, 47: 3200, 48: 75700},
}
# They crowd into about this many IPv4 /16s or IPv6 /32s, and those into the registries' /16s.
BLOCKS = 42000
RUN = {4: 2.6, 6: 1.2}  # scales the number of adjacent prefixes that are drawn at a time
REGISTRY_BLOCKS: list[int] = [0x2001, *range(0x2400, 0x240f), *range(0x2600, 0x2608), 0x2620,
                              *range(0x2800, 0x2807), *range(0x2a00, 0x2a13), 0x2c0f]


def text(family: int, network: int, length: int) -> str:
    if family == 4:
        return f"{socket.inet_ntoa(network.to_bytes(4))}/{length}"
    return f"{socket.inet_ntop(socket.AF_INET6, network.to_bytes(6) + bytes(10))}/{length}"


def is_routable(family: int, network: int) -> bool:
    """False for what no router forwards, and for the ranges that the benchmark itself uses."""
    if family == 6:
        return network >> 45 == 1 and network >> 16 != 0x20010db8
    return network >> 24 not in (0, 127, 169, 198) and network >> 24 < 224


def longest_match(family: int, routes: Routes) -> Callable[[int], int]:
    """Returns what gives the hop of an address that has a route."""
    def hop_of(address: int) -> int:
        for mask, length in masks:
            if (hop := routes.get((address & mask, length))) is not None:
                return hop
        raise LabError(f"{text(family, address, BITS[family])} has no route")

    masks = [(-1 << BITS[family] - length, length)
             for length in sorted({length for _, length in routes}, reverse=True)]
    return hop_of


def lengths(family: int, scale: float) -> dict[int, int]:
    """The shortest prefixes, for which there is little more room, never grow in number."""
    total = round(scale * SIZES[family])
    growth = total / sum(LENGTHS[family].values())
    counts = {length: int(count * (growth if length > 16 else min(growth, 1)))
              for length, count in LENGTHS[family].items()}
    counts[LONGEST[family]] += total - sum(counts.values())
    return counts


def generated(family: int, rng: random.Random, scale: float = 1) -> list[Prefix]:
    bits = BITS[family]
    blocks: list[int] = []
    while len(blocks) < BLOCKS * scale:
        block = (rng.choice(REGISTRY_BLOCKS) << 16 if family == 6 else 0) | rng.getrandbits(16)
        if is_routable(family, block << 16):
            blocks.append(block << 16)
    # A few blocks are cut into very many pieces, and IPv6 has more room for that.
    weights = list(accumulate(rank ** (-0.5 if family == 4 else -1.0)
                              for rank in range(20, 20 + len(blocks))))
    prefixes: list[Prefix] = []
    for length, count in lengths(family, scale).items():
        shift = bits - length
        networks: set[int] = set()
        while len(networks) < count:
            block, = rng.choices(blocks, cum_weights=weights if shift < 16 else None)
            # Pieces come in runs, and IPv6's are mostly numbered from the start of their block.
            first = rng.getrandbits(16) >> (rng.randrange(3, 20) if family == 6 else 0)
            run = min(int(RUN[family] * rng.paretovariate(1.1)), 256, count - len(networks))
            networks.update((block | piece << shift & 0xffff) >> shift << shift
                            for piece in range(first, first + run))
        prefixes += [(network, length) for network in sorted(networks)]
    return prefixes


def from_file(family: int, path: Path) -> list[Prefix]:
    """Takes the first word of each line, and leaves out what is too long or not routable."""
    try:
        data = path.read_bytes()
        lines = (gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data).decode("utf-8-sig")
    except (OSError, EOFError, UnicodeError) as error:
        raise LabError(f"{path}: {error}\n  --table takes text, which may be gzipped") from None
    prefixes = set()
    for number, line in enumerate(lines.splitlines(), 1):
        address, slash, digits = (line.partition("#")[0].split() or [""])[0].partition("/")
        if not slash or (":" in address) != (family == 6):
            continue
        try:
            packed = socket.inet_pton(socket.AF_INET if family == 4 else socket.AF_INET6, address)
            network, length = int.from_bytes(packed[:6]), int(digits)
        except (OSError, ValueError):
            raise LabError(f"{path}:{number}: {address}/{digits} is not a prefix") from None
        if 8 <= length <= LONGEST[family] and is_routable(family, network):
            shift = BITS[family] - length
            prefixes.add((network >> shift << shift, length))
    if not prefixes:
        raise LabError(f"{path} has no routable IPv{family} prefix of /8 to /{LONGEST[family]}\n"
                       "  begin each line with one, or choose another --workload")
    return sorted(prefixes)
