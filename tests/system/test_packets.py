"""Every kind of packet, alone and in full bursts, through each variant of the packet path."""

import random
from functools import cache
from pathlib import Path

import pytest

from rig.cases import CASES, SETUP, resized
from rig.frames import Frame, arriving, comparable, set_checksum, udp
from rig.pair import KINDS, assert_same, router_pair
from rig.plan import FAMILIES, HOST, V4, V6, mac
from rig.probes import forwarded
from rig.routers import CPUS

BURST = 32


@pytest.fixture(scope="module", params=["scalar", "baseline", "avx2", "2_workers", "xdp"])
def pair(request):
    kind = KINDS.get(request.param, KINDS["1_worker"])
    variant, workers = None if request.param in KINDS else request.param, kind["workers"]
    if variant == "avx2" and "avx2" not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip("this processor has no AVX2")
    if workers > len(CPUS):
        pytest.skip(f"needs {workers} CPUs")
    sections = {"poll": {"burst": BURST}, "fwd": {"variant": variant} if variant else {}}
    with router_pair(sections=sections, **kind) as pair:
        stats = pair.fwd.stats()
        assert stats["variant"] == variant or not variant
        assert len(stats["workers"]) == workers
        pair.ip(*SETUP)
        yield pair


@cache
def good_burst(*families):
    """Distinct packets, for both of the other ports."""
    return [forwarded(udp(family, family.far(1 + n % 2, n), size=60 + n), 1 + n % 2)
            for n in range(BURST) for family in [families[n % len(families)]]]


@pytest.mark.parametrize("name", CASES)
def test_alone(pair, name):
    pair.check(CASES[name]())


@pytest.mark.parametrize("name", CASES)
def test_in_full_bursts(pair, name):
    """It is the only odd one in each burst: first, last, and on both sides of a vector's edge."""
    family = V6 if name.startswith("ipv6") else V4
    probes = []
    for position, families in ((0, [family]), (7, [family]), (16, [family]), (BURST - 1, [family]),
                               (13, FAMILIES)):
        burst = list(good_burst(*families))
        burst[position] = CASES[name]()
        probes += burst
    pair.check(*probes, at_once=True)


@pytest.mark.parametrize("seed", range(3))
def test_all_kinds_shuffled_together(pair, seed):
    probes = [make() for make in CASES.values()] + good_burst(*FAMILIES) * 4
    random.Random(seed).shuffle(probes)
    pair.check(*probes, at_once=True)


def damaged(family, chance):
    """Bits flip anywhere in the IP header but its addresses, and the frame may change its size."""
    data = bytearray(arriving(udp(family, family.far(1), size=chance.randrange(48, 200))).data)
    for _ in range(chance.randint(1, 3)):
        data[14 + chance.randrange(12 if family is V4 else 8)] ^= 1 << chance.randrange(8)
    if family is V4 and chance.random() < 0.9:
        set_checksum(data)
    size = len(data) + chance.choice((0, 0, 0, 0, -1, 1, 64))
    return resized(Frame(0, bytes(data)), size)


def test_randomly_damaged_headers(pair, family):
    chance = random.Random(1)
    for _ in range(4):
        frames = [damaged(family, chance) for _ in range(256)]
        by_linux, by_fwd = (router.exchange(frames, at_once=True) for router in pair)
        assert_same("fwd differs from Linux", map(comparable, by_fwd), map(comparable, by_linux))
        assert 64 < sum(frame.port == 1 for frame in by_fwd) < 224


def test_bursts_of_every_length(pair, family):
    for length in range(1, BURST + 2):
        pair.check(*(good_burst(family) * 2)[:length], at_once=True)


def test_a_flow_keeps_its_order(pair, family):
    source = family.new_source()
    probes = [forwarded(udp(family, family.far(1), src=source, size=size), 1)
              for size in range(60, 260)]
    assert pair.check(*probes, at_once=True) == [probe.outcome[0] for probe in probes]


def test_ordinary_transit_never_reaches_linux(pair, family):
    probes = [forwarded(udp(family, family.near(port, HOST), src=family.far(1, n)), port,
                        mac(port, HOST), into=1) for n in range(1, 33) for port in (0, 2)]
    probes += good_burst(family)
    before = {router: router.inside.forwarded() for router in pair}
    stats = pair.fwd.stats()
    pair.check(*probes)
    assert pair.linux.inside.forwarded() - before[pair.linux] == len(probes)
    assert pair.fwd.inside.forwarded() - before[pair.fwd] == 0
    for earlier, later in zip(stats["workers"], pair.fwd.stats()["workers"]):
        assert later["received"] > earlier["received"], "every worker has a share"
