"""More route changes than fwd can hear."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from lab.waiting import wait_for

from rig.frames import arriving, leaving, udp
from rig.plan import FAMILIES, HOST, V4, V6, mac, neighbor
from rig.probes import answered, forwarded


def hosts(family, count):
    """Addresses from far network 64 onwards."""
    first = family.network(64)[0]
    return [first + n for n in range(count)]


def changes(family, verb, addresses, port):
    return [f"route {verb} {address} via {family.gateway(port)}" for address in addresses]


def netlink_drops(namespace):
    return sum(int(line.split()[8]) for line in namespace.proc("netlink").splitlines()[1:])


def overflow(namespace):
    """Changes one route until some listener's queue is full, however large that is."""
    before = netlink_drops(namespace)
    flip = [f"route replace {V4.network(3)} via {V4.gateway(port)}" for port in (1, 2)]
    for _ in range(100):
        namespace.ip(*flip * 5000)
        if netlink_drops(namespace) > before:
            namespace.ip(f"route delete {V4.network(3)}")
            return
    pytest.fail("a million changes did not overflow fwd's netlink socket")


def test_changes_lost_to_an_overflow_are_found(pair):
    for family in FAMILIES:
        pair.ip(*(f"route add {family.network(net)} via {family.gateway(1)}" for net in (50, 51)),
                neighbor(family.near(1, 30), 1, mac(1, 30)))
    before = pair.fwd.stats()["tables"]
    unheard = [line for family in FAMILIES for line in (
        f"route delete {family.network(50)}",
        f"route replace {family.network(51)} via {family.gateway(2)}",
        neighbor(family.near(1, HOST), 1, mac(1, 77)),
        f"neighbor delete {family.near(1, 30)} dev em1",
        *changes(family, "add", hosts(family, 5000), 2))]
    pair.linux.ip(*unheard)
    with pair.fwd.daemon.paused():
        overflow(pair.fwd.inside)
        pair.fwd.inside.ip(*unheard)
    pair.fwd.sync()

    after = pair.fwd.stats()["tables"]
    assert after["resyncs"] > before["resyncs"]
    for family in FAMILIES:
        assert after[f"{family}_routes"] - before[f"{family}_routes"] == 5000 - 1
        pair.check(answered(udp(family, family.far(50)), "no route", "no_route"),
                   forwarded(udp(family, family.far(51)), 2),
                   forwarded(udp(family, family.near(1, HOST)), 1, mac(1, 77)),
                   *(forwarded(udp(family, str(host)), 2) for host in hosts(family, 5000)[::101]))


def test_a_resync_amid_changes_keeps_forwarding_and_ends_right(pair, family):
    addresses = hosts(family, 12000)
    pair.ip(*changes(family, "add", addresses, 1))
    later = (changes(family, "delete", addresses[::2], 1)
             + changes(family, "replace", addresses[1::4], 2))
    pair.linux.ip(*later)
    steady = [forwarded(udp(family, str(address)), 1) for address in addresses[3::400]]
    before = pair.fwd.stats()["tables"]

    with ThreadPoolExecutor() as pool:
        with pair.fwd.daemon.paused():
            overflow(pair.fwd.inside)
            work = pool.submit(pair.fwd.ip, *later)
        while not work.done():
            pair.check(*steady)
        work.result()

    after = pair.fwd.stats()["tables"]
    assert after["resyncs"] > before["resyncs"]
    assert before[f"{family}_routes"] - after[f"{family}_routes"] == len(addresses) // 2
    pair.check(*steady,
               *(forwarded(udp(family, str(address)), 2) for address in addresses[1::400]),
               *(answered(udp(family, str(address)), "no route", "no_route")
                 for address in addresses[::400]))


def test_a_dump_that_deletions_make_skip_routes_loses_none(fwd, family):
    """Linux finds its place among one prefix's routes by counting them."""
    def change(verb, metrics):
        return [f"route {verb} {family.network(50)} via {family.gateway(1)} metric {metric}"
                for metric in metrics]

    count = fwd.stats()["tables"][f"{family}_routes"] + 4000
    fwd.ip(*change("add", range(1, 4001)))
    for first in range(1, 2000, 400):
        fwd.ip(*(f"address {verb} {V4.far(9)}/32 dev lo" for verb in ("add", "delete")),
               *change("delete", range(first, first + 400)))
        count -= 400
        assert fwd.stats()["tables"][f"{family}_routes"] == count


def test_routes_beyond_the_last_hop_are_punted_until_there_is_room(fwd):
    def change(verb, numbers):
        return [f"route {verb} {addresses[n]} via {V6.near(1, 20 + n % 16)} mtu {2000 + n // 16}"
                for n in numbers]

    addresses = hosts(V6, 66000)
    last = udp(V6, str(addresses[-1]))
    fwd.ip(*(neighbor(V6.near(1, 20 + n), 1, mac(1, 20)) for n in range(16)),
           *change("add", range(66000)))
    assert "no room for more than 65526 next hops" in fwd.daemon.log()
    assert fwd.exchange([arriving(last)]) == [leaving(last, 1, mac(1, 20))]
    assert fwd.reasons == {"slow_route": 1}
    fwd.ip(*change("delete", range(10000)))
    wait_for("the fast path", lambda: fwd.exchange([arriving(last)]) and not fwd.reasons)


@pytest.mark.long
def test_100000_adds_and_deletes_leave_the_tables_as_they_were(fwd, family):
    addresses = hosts(family, 10000)[::10]

    def cycle():
        fwd.ip(*changes(family, "add", addresses, 1))
        fwd.ip(*changes(family, "delete", addresses, 1))

    start = fwd.stats()["tables"]
    cycle()
    warm = fwd.stats()["tables"]
    for _ in range(99):
        cycle()
    end = fwd.stats()["tables"]
    assert end["bytes"] <= warm["bytes"]
    for count in ("ipv4_routes", "ipv6_routes", "neighbors", "next_hops"):
        assert end[count] == start[count]
