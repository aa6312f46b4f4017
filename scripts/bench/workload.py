"""Routes, and traffic in which every packet is tagged with its longest match's next hop."""

import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bench import prefixes
from bench.frames import BAD, HOPS, IPV6, PORTS, Traffic
from bench.prefixes import BITS, Prefix
from lab.traffic import write_capture

SMALL_FLOWS, FULL_FLOWS = 1 << 13, 1 << 20

Routes = dict[Prefix, int]  # to the hop
Table = Path | float  # a file of prefixes, or the scale of a generated table
Target = tuple[int, int]  # an address and its hop


@dataclass(frozen=True)
class Recipe:
    about: str
    families: tuple[int, ...]
    full: bool = False
    bad_share: float = 0
    paths: int = 1  # of each of fwd's routes: a power of two, in hops that are numbered together
    strict: bool = False  # IPv4 sources from all over the table, under strict rp_filter

    @property
    def sysctls(self) -> Mapping[str, int]:
        """For the twins' namespace."""
        return {"ipv4/conf/all/rp_filter": 1} if self.strict else {}


RECIPES = {
    "small4": Recipe("16 IPv4 routes; each port's traffic crosses to the other", (4,)),
    "small6": Recipe("the same in IPv6", (6,)),
    "full4": Recipe("a full IPv4 table and 64 next hops; every prefix is equally likely", (4,),
                    full=True),
    "full6": Recipe("the same in IPv6", (6,), full=True),
    "mixed": Recipe("small4 and small6 shuffled, with one bad packet in a hundred", (4, 6),
                    bad_share=0.01),
    "dual": Recipe("small4 and small6 shuffled", (4, 6)),
    "bad4": Recipe("small4, with one bad packet in a hundred", (4,), bad_share=0.01),
    "ecmp4": Recipe("full4, with four equal paths to each of fwd's routes", (4,), full=True,
                    paths=4),
    "strict4": Recipe("full4 from scattered sources, with strict rp_filter in fwd", (4,),
                      full=True, strict=True),
}


@dataclass
class Workload:
    name: str
    routes: dict[int, list[tuple[str, int]]]  # each family's prefixes and their hops
    frame_size: int
    traffic: Traffic
    file: Path  # the traffic, for the simulated NIC
    good_share: float = field(init=False)

    def __post_init__(self) -> None:
        self.good_share = self.traffic.good_share()

    @property
    def recipe(self) -> Recipe:
        return RECIPES[self.name]

    @property
    def route_count(self) -> int:
        return sum(map(len, self.routes.values()))

    def write_captures(self, folder: Path) -> list[Path]:
        return [write_capture(folder / f"{self.name}-port{port}.pcap", self.traffic.frames(port))
                for port in PORTS]


def small_routes(family: int) -> Routes:
    """In 198.19.0.0/16 and 2001:db8::/32."""
    return {((0xc6130000 + (n << 8), 24) if family == 4 else (0x20010db80f00 + n, 48)): n % 2
            for n in range(16)}


def full_routes(family: int, table: Table, rng: random.Random) -> Routes:
    chosen = (prefixes.from_file(family, table) if isinstance(table, Path)
              else prefixes.generated(family, rng, table))
    rng.shuffle(chosen)
    return dict(zip(chosen, rng.choices(range(HOPS), k=len(chosen))))


def targets(family: int, routes: Routes, rng: random.Random) -> Iterator[Target]:
    """Without end. Every prefix is as likely as any other, so no cache holds the popular ones."""
    bits, population = BITS[family], list(routes)
    masks = [(-1 << bits - length, length)
             for length in sorted({length for _, length in routes}, reverse=True)]
    while True:
        for network, length in rng.choices(population, k=1024):
            address = network | rng.getrandbits(bits - length)
            for mask, longest in masks:
                if (hop := routes.get((address & mask, longest))) is not None:
                    yield address, hop
                    break


def beyond(port: int, stream: Iterator[Target]) -> Target:
    return next(target for target in stream if target[1] % 2 == port)


def make(name: str, folder: Path, seed: int, table: Table, frame_size: int,
         leeway: int = 1) -> Workload:
    """With `leeway`, a packet may take any of that many hops that are numbered together."""
    recipe, rng = RECIPES[name], random.Random(seed)
    routes = {family: full_routes(family, table, rng) if recipe.full else small_routes(family)
              for family in recipe.families}
    streams = {family: targets(family, some, rng) for family, some in routes.items()}
    traffic = Traffic(frame_size, max(recipe.paths, leeway))
    for port in PORTS:
        for family in rng.choices(recipe.families,
                                  k=(FULL_FLOWS if recipe.full else SMALL_FLOWS) // 2):
            stream = streams[family]
            address, hop = next(stream) if recipe.full else beyond(1 - port, stream)
            traffic.add(address, hop | (IPV6 if family == 6 else 0)
                        | (BAD if rng.random() < recipe.bad_share else 0),
                        beyond(port, stream)[0] if recipe.strict else None)
    file = folder / f"{name}-{frame_size}.traffic"
    file.write_bytes(traffic.file())
    written = {family: [(prefixes.text(family, *prefix), hop) for prefix, hop in some.items()]
               for family, some in routes.items()}
    return Workload(name, written, frame_size, traffic, file)
