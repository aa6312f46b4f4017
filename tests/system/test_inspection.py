"""`fwdctl routes`, `neighbors`, `route get` and `verify` show what the workers really do."""

import json

import pytest

from rig.control import answer, refusal
from rig.frames import arriving, udp
from rig.pair import fwd_router
from rig.plan import GATEWAY, HOST, ROUTER, V4, mac
from rig.served import ECHO, service


@pytest.fixture(scope="module")
def module_router():
    with fwd_router(sections={"service echo": service("echo", ECHO)}) as router:
        yield router


@pytest.fixture
def router(module_router):
    yield module_router
    module_router.reset()


def test_routes_lists_all_that_linux_has_over_many_pages(router, family):
    router.ip(*(f"route add {family.far(10 + number // 200, number % 200)} via {family.gateway(1)}"
                for number in range(700)))
    linux = json.loads(router.inside.run("ip", f"-{family.version}", "-json", "route"))
    listed = answer(router, "routes", f"-{family.version}")
    host = "/32" if family is V4 else "/128"
    wanted = {route["dst"] + ("" if "/" in route["dst"] else host) for route in linux}
    assert {route["prefix"] for route in listed} >= wanted and len(wanted) > 700
    assert len(answer(router, "routes", str(family.network(11)))) == 200


def test_routes_tells_which_is_chosen_and_which_paths_work(router, family):
    network = family.network(5)
    router.ip(f"route add {network} metric 5 nexthop via {family.gateway(1)} weight 3 "
              f"nexthop via {family.near(2, 99)}",
              f"route add blackhole {network} metric 9")
    chosen, *paths, other = router.daemon.ask("routes", str(network)).splitlines()
    assert (chosen, other) == (f"{network} metric 5", f"blackhole {network} metric 9 [not chosen]")
    assert sorted(paths) == [f"\tnexthop via {family.gateway(1)} dev em1 weight 3",
                             f"\tnexthop via {family.near(2, 99)} dev em2 weight 1 [unresolved]"]


def test_neighbors(router, family):
    assert router.daemon.ask("neighbors", str(family.subnet(1))).splitlines() == [
        f"{family.near(1, host)} dev em1 lladdr {mac(1, host)} [ready]" for host in (GATEWAY, HOST)]


@pytest.mark.parametrize("route, flags, packet, action, reason", [
    ("blackhole {net}", [], {}, "drop", "blackhole"),
    ("prohibit {net}", [], {}, "punt", "reject_route"),
    ("{other} via {gateway}", [], {}, "punt", "no_route"),
    ("{net} via {nobody}", [], {}, "punt", "unresolved"),
    ("{net} via {gateway}", ["--ttl", "1"], {"ttl": 1}, "punt", "ttl_expired"),
])
def test_route_get_foretells_a_real_packets_counter(router, family, route, flags, packet, action,
                                                    reason):
    router.ip("route add " + route.format(net=family.network(5), other=family.network(6),
                                          gateway=family.gateway(1), nobody=family.near(1, 99)))
    before = router.stats()["totals"]["dropped"]
    told = answer(router, "route", "get", family.far(5), *flags)
    assert router.stats()["totals"]["dropped"] == before
    router.exchange([arriving(udp(family, family.far(5), **packet))])
    assert (told["action"], told["reason"], router.reasons) == (action, reason, {reason: 1})


def test_route_get_names_the_way_out_the_mtu_and_the_service(router, family):
    router.ip(f"route add {family.network(5)} via {family.gateway(2)} mtu 1300")
    assert f"out of em2 to {mac(2, GATEWAY)}\nroute: {family.network(5)} via" \
        in router.daemon.ask("route", "get", family.far(5), "--size", "1300")
    assert answer(router, "route", "get", family.far(5), "--size", "1301")["reason"] == "too_big"
    own = ("route", "get", family.near(0, ROUTER), "--dport")
    assert answer(router, *own, str(ECHO))["service"] == "echo"
    assert answer(router, *own, "22")["reason"] == "local"


@pytest.mark.parametrize("words, cause", [
    (["route", "get", "198.19.0.300"], "198.19.0.300"),
    (["route", "get", "198.19.0.1", "--from", "2001:db8::1"], "of one family"),
    (["route", "get", "198.19.0.1", "--in", "en1"], "did you mean `em1`"),
    (["routes", "198.19.0.0/33"], "33"),
    (["neighbors", "-4", "-6"], "only one of"),
])
def test_bad_questions_are_explained(router, words, cause):
    assert cause in refusal(router, *words)


def test_verify_agrees(router):
    report = answer(router, "verify")
    assert report["addresses"] > 30 and report["differences"] == 0
