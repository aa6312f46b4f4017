"""Routes, and traffic in which every packet is tagged with its longest match's next hop."""

import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bench import prefixes, rulesets
from bench.frames import BAD, HOPS, IPV6, PORTS, Traffic
from bench.prefixes import BITS, Routes
from bench.whole_frames import WholeFrames
from lab.traffic import write_capture

FEWEST_FLOWS, MOST_FLOWS, FLOWS_PER_ROUTE = 1 << 13, 1 << 20, 16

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
    scenario: rulesets.Maker | None = None  # of a workload with a ruleset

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
    "edge4": Recipe("full4 behind a border filter with 100,000 blocked sources; l3fwd has none",
                    (4,), full=True, scenario=rulesets.edge),
    "edge6": Recipe("the same in IPv6, with 82-byte frames", (6,), full=True,
                    scenario=rulesets.edge),
    "acl4": Recipe("1,000 counted five-tuple rules; l3fwd has them in DPDK's ACL library", (4,),
                   scenario=rulesets.acl),
    "acl6": Recipe("the same in IPv6, with 82-byte frames", (6,), scenario=rulesets.acl),
    "nat4": Recipe("65,536 UDP connections, filtered and masqueraded; l3fwd only looks them up",
                   (4,), scenario=rulesets.nat),
    "nat6": Recipe("the same in IPv6, with 82-byte frames", (6,), scenario=rulesets.nat),
}
WITH_RULESETS = [name for name, recipe in RECIPES.items() if recipe.scenario]


@dataclass
class Workload:
    name: str
    routes: dict[int, list[tuple[str, int]]]  # each family's prefixes and their hops
    frame_size: int
    traffic: Traffic | WholeFrames
    file: Path  # the traffic, for the simulated NIC
    policy: rulesets.Policy | None = None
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
    bits, population, hop_of = BITS[family], list(routes), prefixes.longest_match(family, routes)
    while True:
        for network, length in rng.choices(population, k=1024):
            address = network | rng.getrandbits(bits - length)
            yield address, hop_of(address)


def beyond(port: int, stream: Iterator[Target]) -> Target:
    return next(target for target in stream if target[1] % 2 == port)


def written(family: int, routes: Routes) -> list[tuple[str, int]]:
    return [(prefixes.text(family, *prefix), hop) for prefix, hop in routes.items()]


def of_scenario(name: str, folder: Path, scenario: rulesets.Scenario) -> Workload:
    family, = RECIPES[name].families
    traffic, file = WholeFrames(family, scenario.packets), folder / f"{name}.traffic"
    file.write_bytes(traffic.file())
    return Workload(name, {family: written(family, scenario.routes)}, traffic.frame_size, traffic,
                    file, scenario.policy)


def make(name: str, folder: Path, seed: int, table: Table, frame_size: int,
         leeway: int = 1) -> Workload:
    """With `leeway`, a packet may take any of that many hops that are numbered together."""
    recipe, rng = RECIPES[name], random.Random(seed)
    routes = {family: full_routes(family, table, rng) if recipe.full else small_routes(family)
              for family in recipe.families}
    if recipe.scenario:
        (family, some), = routes.items()
        scale = min(table, 1) if isinstance(table, float) else 1
        return of_scenario(name, folder, recipe.scenario(family, some, scale, rng))
    streams = {family: targets(family, some, rng) for family, some in routes.items()}
    traffic = Traffic(frame_size, max(recipe.paths, leeway))
    enough = 1 << (FLOWS_PER_ROUTE * sum(map(len, routes.values()))).bit_length()
    flows = min(max(enough, FEWEST_FLOWS), MOST_FLOWS)
    for port in PORTS:
        for family in rng.choices(recipe.families, k=flows // len(PORTS)):
            stream = streams[family]
            address, hop = next(stream) if recipe.full else beyond(1 - port, stream)
            traffic.add(address, hop | (IPV6 if family == 6 else 0)
                        | (BAD if rng.random() < recipe.bad_share else 0),
                        beyond(port, stream)[0] if recipe.strict else None)
    file = folder / f"{name}-{frame_size}.traffic"
    file.write_bytes(traffic.file())
    return Workload(name, {family: written(family, some) for family, some in routes.items()},
                    frame_size, traffic, file)
