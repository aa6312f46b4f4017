"""Every kind of packet, alone and in full bursts, through each variant of the packet path."""

import random
from contextlib import ExitStack, contextmanager
from functools import cache

import pytest

from rig.cases import CASES, SETUP, resized
from rig.frames import Frame, arriving, comparable, set_checksum, udp
from rig.pair import Oracle, Pair, assert_same
from rig.plan import FAMILIES, HOST, V4, V6, mac
from rig.probes import forwarded
from rig.routers import LinuxRouter
from rig.variants import ROUTERS, variant_router, why_not

BURST = 32


@pytest.fixture(scope="module")
def linux():
    with LinuxRouter() as router:
        router.ip(*SETUP)
        yield router


@pytest.fixture(scope="module")
def fwds():
    """All that can run here, side by side. The tests that take `pair` report any that cannot."""
    with ExitStack() as stack:
        yield {name: stack.enter_context(prepared(name)) for name in ROUTERS if not why_not(name)}


@contextmanager
def prepared(name):
    with variant_router(name, BURST) as fwd:
        fwd.ip(*SETUP)
        yield fwd


@pytest.fixture(params=ROUTERS)
def pair(request, linux, fwds):
    if reason := why_not(request.param):
        pytest.skip(reason)
    return Pair(linux, fwds[request.param])


@contextmanager
def naming(router, count):
    try:
        yield
    except AssertionError as error:
        raise AssertionError(f"{router}, given {count} at once: {error}") from error


def check_all(linux, fwds, probes):
    """Asks Linux once, and holds every fwd to its answer."""
    oracle = Oracle(linux, probes)
    for name, fwd in fwds.items():
        with naming(name, len(probes)):
            oracle.check(fwd, at_once=len(probes) > 1)


@cache
def good_burst(*families):
    """Distinct packets, for both of the other ports."""
    return [forwarded(udp(family, family.far(1 + n % 2, n), size=60 + n), 1 + n % 2)
            for n in range(BURST) for family in [families[n % len(families)]]]


def in_full_bursts(name):
    """The only exception in each burst: first, last, and on both sides of a vector's edge."""
    family = V6 if name.startswith("ipv6") else V4
    probes = []
    for position, families in ((0, [family]), (7, [family]), (16, [family]), (BURST - 1, [family]),
                               (13, FAMILIES)):
        burst = list(good_burst(*families))
        burst[position] = CASES[name]()
        probes += burst
    return probes


@pytest.mark.parametrize("name", CASES)
def test_alone_and_in_full_bursts(linux, fwds, name):
    check_all(linux, fwds, [CASES[name]()])
    check_all(linux, fwds, in_full_bursts(name))


@pytest.mark.parametrize("seed", range(3))
def test_all_kinds_shuffled_together(linux, fwds, seed):
    probes = [make() for make in CASES.values()] + good_burst(*FAMILIES) * 4
    random.Random(seed).shuffle(probes)
    check_all(linux, fwds, probes)


def damaged(family, chance):
    """Bits flip anywhere in the IP header but its addresses, and the frame may change its size."""
    data = bytearray(arriving(udp(family, family.far(1), size=chance.randrange(48, 200))).data)
    for _ in range(chance.randint(1, 3)):
        data[14 + chance.randrange(12 if family is V4 else 8)] ^= 1 << chance.randrange(8)
    if family is V4 and chance.random() < 0.9:
        set_checksum(data)
    size = len(data) + chance.choice((0, 0, 0, 0, -1, 1, 64))
    return resized(Frame(0, bytes(data)), size)


def test_randomly_damaged_headers(linux, fwds, family):
    chance = random.Random(1)
    for _ in range(4):
        frames = [damaged(family, chance) for _ in range(256)]
        by_linux = linux.exchange(frames)
        assert 64 < sum(frame.port == 1 for frame in by_linux) < 224
        for name, fwd in fwds.items():
            assert_same(f"{name} differs from Linux",
                        map(comparable, fwd.exchange(frames, at_once=True)),
                        map(comparable, by_linux))


def test_bursts_of_every_length(linux, fwds, family):
    for length in range(1, BURST + 2):
        check_all(linux, fwds, (good_burst(family) * 2)[:length])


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
