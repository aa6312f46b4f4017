"""ip rules and their tables: the usual recipes, the newest selectors, and what fwdctl shows."""

import json
import socket
import struct
from contextlib import contextmanager

import pytest
from lab.waiting import wait_for

from rig.control import answer, fwdctl, refusal
from rig.frames import arriving, leaving, routed, udp
from rig.pair import fwd_router, router_pair
from rig.plan import FAMILIES, HOST, V4, V6, mac
from rig.policies import rules, via
from rig.probes import Probe, answered, forwarded, lost, tc
from rig.routers import kernel_is_before
from rig.rules import chain, ruleset, table
from rig.served import ECHO, ServingRouter, echoes, service
from rig.upsets import deafen

LARGE = 4_000_000_000


@pytest.fixture(scope="module")
def pair():
    with router_pair() as pair:
        for family in FAMILIES:
            pair.ip(f"route add {family.default} {via(family, 2)} table {LARGE}")
        yield pair


@contextmanager
def in_force(routers, family, *lines):
    """The rules get priorities from 100 up."""
    rules(routers, family, *(f"add priority {100 + at} {line}" for at, line in enumerate(lines)))
    try:
        yield
    finally:
        rules(routers, family, *(f"delete priority {100 + at}" for at in range(len(lines))))


def kept(fwd):
    return [other["table"] for other in fwd.stats()["tables"]["others"]]


def test_a_second_uplink_is_chosen_by_source(pair, family):
    special = family.new_source()
    with in_force(pair, family, f"from {special} lookup {LARGE}"):
        assert pair.fwd.port_stats(0)["slow_path"][family.name] is None
        pair.check(forwarded(udp(family, family.far(1), src=special), 2),
                   forwarded(udp(family, family.far(1)), 1))
    pair.check(forwarded(udp(family, family.far(1), src=special), 1))


def test_wg_quicks_rules_pass_over_only_the_default_route(pair, family):
    pair.ip(f"route add {family.default} {via(family, 1)}")
    with in_force(pair, family, "lookup main suppress_prefixlength 0",
                  f"not fwmark 51820 lookup {LARGE}"):
        pair.check(forwarded(udp(family, family.far(50)), 2),
                   forwarded(udp(family, family.far(1)), 1),
                   forwarded(udp(family, family.near(1, HOST)), 1, mac(1, HOST)))
    pair.check(forwarded(udp(family, family.far(50)), 1))
    pair.ip(f"route delete {family.default}")


@pytest.mark.parametrize("sharer", ["nhid 1", "nhid 3", "nhid 1 expires 600", "nhid 1 table 8"])
def test_ipv6_routes_that_share_a_nexthop_object_are_suppressed_by_linux(pair, sharer):
    """Linux goes by the length of whichever of them each CPU has cached."""
    def assert_left_to_linux():
        sent = pair.fwd.exchange([arriving(shared)])
        assert pair.fwd.reasons == {"slow_route": 1}
        assert sent in ([leaving(shared, 1)], [leaving(shared, 2)])

    shared, apart, default = udp(V6, V6.far(5)), udp(V6, V6.far(6)), f"{V6.default} {sharer}"
    pair.ip(f"nexthop add id 1 {via(V6, 1)}", f"nexthop add id 2 {via(V6, 1)}",
            "nexthop add id 3 group 1", f"route add {V6.network(5)} nhid 1",
            f"route add {V6.far(7)} nhid 1", f"route add {V6.network(6)} nhid 2",
            f"route add {default}")
    pair.check(forwarded(shared, 1))
    with in_force(pair, V6, "uidrange 1000-1000 lookup 8", "lookup main suppress_prefixlength 0",
                  f"lookup {LARGE}"):
        assert_left_to_linux()
        pair.check(forwarded(apart, 1))
        pair.ip(f"route delete {default}")
        assert_left_to_linux()  # its copy stays in the cache until a route is added
        pair.ip(f"route add {V6.far(8)} nhid 2")
        pair.check(forwarded(shared, 1))
        pair.ip(f"route add {default}")
        assert_left_to_linux()
        assert pair.fwd.daemon.ask("verify").startswith("fwd agrees")
    pair.check(forwarded(shared, 1))
    pair.ip("nexthop flush")


def test_a_neighbor_is_suppressed_with_its_subnet(pair, family):
    length, host = family.subnet(1).prefixlen, udp(family, family.near(1, HOST))
    for limit, probe in ((length - 1, forwarded(host, 1, mac(1, HOST))),
                         (length, forwarded(host, 2))):
        with in_force(pair, family, f"lookup main suppress_prefixlength {limit}",
                      f"lookup {LARGE}"):
            pair.check(probe)


def test_the_reject_actions(pair, family):
    with in_force(pair, family, "dport 1 blackhole", "dport 2 unreachable", "dport 3 prohibit"):
        pair.check(lost(udp(family, family.far(1), dport=1), "blackhole"),
                   answered(udp(family, family.far(1), dport=2), "no route", "reject_route"),
                   answered(udp(family, family.far(1), dport=3), "prohibited", "reject_route"))


def test_what_fwd_cannot_judge_punts_only_what_it_matches(pair, family):
    with in_force(pair, family, f"dport 1 lookup {LARGE} suppress_ifgroup 9"):
        pair.check(forwarded(udp(family, family.far(1), dport=1), 2, reason="slow_route"),
                   forwarded(udp(family, family.far(1)), 1))
        assert "only Linux can apply the ip rule" in pair.fwd.daemon.ask(
            "route", "get", family.far(1), "--dport", "1")


def test_a_rule_gains_and_loses_its_interface_in_silence(pair):
    def leaves_by(port):
        frame = arriving(udp(V4, V4.far(1)), dst=mac(0, 99))
        pair.check(Probe(frame, [routed(frame, port)], None))

    with in_force(pair, V4, f"iif top lookup {LARGE}"):
        pair.ip(f"link add top link em0 address {mac(0, 99)} type macvlan",
                "link set top addrgenmode none", "link set top up")
        leaves_by(2)
        pair.ip("link set top down", "link set top name other", "link set other up")
        leaves_by(1)
    pair.ip("link delete other")


def test_a_rule_may_go_by_an_alternative_name(pair):
    pair.ip("link property add dev em0 altname first")
    with in_force(pair, V4, f"iif first lookup {LARGE}"):
        pair.check(forwarded(udp(V4, V4.far(1)), 2))
        # Linux keeps the rule on em0, and a new reading of the rules no longer shows that.
        pair.ip("link property del dev em0 altname first", "rule add priority 9 nop",
                "rule delete priority 9")
        pair.check_left_to_linux(forwarded(udp(V4, V4.far(1)), 2))


def test_only_tables_that_a_rule_reaches_are_kept(pair):
    fwd = pair.fwd
    assert kept(fwd) == []
    with in_force([fwd], V4, "iif absent lookup 5", "uidrange 7-8 lookup 6", "goto 104",
                  "lookup 8", "fwmark 1 lookup 9", f"fwmark 2 lookup {LARGE}"):
        assert kept(fwd) == [LARGE, 9]
        assert fwd.stats()["tables"]["ip_rules"] == {"ipv4": 9, "ipv6": 2}
    assert kept(fwd) == []


def attribute(kind, value):
    return struct.pack("HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)


def add_by_netlink(router, family, attributes):
    """For selectors that Debian's iproute2 does not know. The rule looks in LARGE."""
    new_rule, create_and_ack, priority, table_id, to_table = 32, 0x405, 6, 15, 1
    domain = socket.AF_INET if family is V4 else socket.AF_INET6
    body = struct.pack("B6xBI", domain, to_table, 0) + b"".join(
        attribute(*each) for each in [(priority, struct.pack("I", 100)),
                                      (table_id, struct.pack("I", LARGE)), *attributes.items()])
    with router.inside.open_socket(socket.AF_NETLINK, socket.SOCK_RAW) as linux:
        linux.send(struct.pack("IHHII", 16 + len(body), new_rule, create_and_ack, 0, 0) + body)
        assert struct.unpack_from("i", linux.recv(4096), 16) == (0,)
    router.sync()


DPORT_RANGE, DSCP, FLOW_LABEL, FLOW_LABEL_MASK, DPORT_MASK, DSCP_MASK = 24, 25, 26, 27, 29, 30


@pytest.mark.skipif(kernel_is_before(6, 15), reason="needs Linux 6.15")
@pytest.mark.parametrize("family, attributes, field, matching, others", [
    (V4, {DSCP: b"\0"}, "tos", [0, 3], [4, 0x20]),
    (V4, {DSCP: b"\x28", DSCP_MASK: b"\x38"}, "tos", [0xa0, 0xb9], [0x20, 0xc0]),
    (V6, {DSCP: b"\x2e"}, "tc", [0xb8, 0xba], [0x18, 0xbc]),
    (V6, {FLOW_LABEL: struct.pack("!I", 0x12300), FLOW_LABEL_MASK: struct.pack("!I", 0xfff00)},
     "fl", [0x12300, 0x123ff], [0x02300, 0x12400]),
    (V4, {DPORT_RANGE: struct.pack("HH", 0x1100, 0x1100), DPORT_MASK: struct.pack("H", 0xff01)},
     "dport", [0x1100, 0x11fe], [0x1101, 0x1200])])
def test_the_selectors_of_newer_kernels(pair, family, attributes, field, matching, others):
    for router in pair:
        add_by_netlink(router, family, attributes)
    try:
        pair.check(*(forwarded(udp(family, family.far(1), **{field: value}), port)
                     for port, values in ((2, matching), (1, others)) for value in values))
    finally:
        rules(pair, family, "delete priority 100")


def test_more_rules_than_one_part_of_a_dump_holds(pair):
    with in_force(pair, V4, *(f"dport {port} lookup {LARGE}" for port in range(1001, 2001))):
        pair.check(*(forwarded(udp(V4, V4.far(1), dport=port), 2) for port in (1001, 1500, 2000)),
                   forwarded(udp(V4, V4.far(1), dport=2001), 1))


def test_route_get_names_the_rule_and_its_table(pair, family):
    def told(*flags):
        result = answer(pair.fwd, "route", "get", family.far(1), *flags)
        return result.get("out"), *(result["ip_rule"][key] for key in ("priority", "table"))

    with in_force([pair.fwd], family, f"fwmark 5 lookup {LARGE}", "iif em1 blackhole",
                  f"ipproto udp dport 53 lookup {LARGE}"):
        assert told() == ("em1", 32766, 254)
        assert told("--mark", "5") == ("em2", 100, LARGE)
        assert told("--in", "em1") == (None, 101, None)
        assert told("--protocol", "udp", "--dport", "53") == ("em2", 102, LARGE)
        assert (f"ip rule: priority 100, table {LARGE}\nroute: {family.default} via "
                f"{family.gateway(2)} dev em2 table {LARGE}") \
            in pair.fwd.daemon.ask("route", "get", family.far(1), "--mark", "5")
        with ruleset(pair.fwd, table(chain("prerouting", "meta mark 4 meta mark set 5"))):
            assert told("--mark", "4") == ("em2", 100, LARGE)
    assert answer(pair.fwd, "route", "get", family.far(1))["ip_rule"] is None


def test_routes_lists_one_table_or_all(pair):
    def listed(*words):
        return [(route["prefix"], route["table"]) for route in answer(fwd, "routes", *words)]

    fwd, hosts = pair.fwd, [V4.far(60 + n // 200, n % 200) for n in range(600)]
    fwd.ip(*(f"route add {host} {via(V4, 1)} table 60" for host in hosts))
    assert "no ip rule leads" in refusal(fwd, "routes", "--table", "60")
    with in_force([fwd], V4, "fwmark 1 lookup 60", f"fwmark 2 lookup {LARGE}"):
        in_60 = [(f"{host}/32", 60) for host in hosts]
        assert sorted(listed("--table", "60")) == sorted(in_60)
        assert sorted(listed("--table", "all")) == sorted([*listed(), *in_60, (V4.default, LARGE)])
        assert listed("--table", "all", str(V4.network(61))) == in_60[200:400]
        assert {number for _, number in listed("--table", "local")} == {255}
    assert "is no table" in refusal(fwd, "routes", "--table", "mian")
    assert "there is no VRF" in refusal(fwd, "routes", "--vrf", "red")


@pytest.mark.parametrize("change, told", [
    (f"route add {V4.network(5)} {via(V4, 2)} table 7", "mark 0x9"),
    (f"route delete {V4.network(6)} table 8", "iif em0")])
def test_verify_finds_a_change_that_fwd_never_heard_of_in_any_table(fwd, change, told):
    fwd.ip(f"route add {V4.network(6)} {via(V4, 2)} table 8", "rule add fwmark 9 lookup 7",
           f"rule add from {V4.sources} lookup 8")
    assert fwd.daemon.ask("verify").startswith("fwd agrees")
    deafen(fwd.daemon.pid)
    fwd.inside.ip(change)
    result = fwdctl(fwd.daemon.socket, "verify")
    assert result.returncode == 1 and told in result.stdout


def test_the_bypass_key_lets_transit_escape_the_rules():
    packet = udp(V4, V4.far(1))
    with fwd_router(sections={"fwd": {"bypass": "rules"}}) as fwd:
        fwd.ip("rule add blackhole")
        assert fwd.exchange([arriving(packet)]) == [leaving(packet, 1)]
        assert "ip rules, and IPv4 on the fast path bypasses that" in fwd.daemon.log()
        result = fwdctl(fwd.daemon.socket, "verify")
        assert result.returncode == 1 and "agrees" not in result.stdout
        assert "ipv4 was not compared, because" in result.stdout and "ipv6 was" not in result.stdout
        result = fwdctl(fwd.daemon.socket, "--json", "verify")
        skipped = json.loads(result.stdout)["skipped"]
        assert result.returncode == 1 and skipped["ipv4"] and skipped["ipv6"] is None


def test_a_services_replies_obey_the_rules(family):
    """The peer's address is routed only for what the router sends from its own."""
    far, own = family.far(60), family.near(0, 1)
    with ServingRouter({"echo": service("echo", ECHO)}) as router:
        router.west.ip(f"address add {far} dev eth0")
        router.ip(f"route add {far} via {family.near(0, 20)} table 9")
        rules([router], family, f"add from {own} iif lo lookup 9")
        with router.client(family) as client:
            client.bind((far, 0))
            client.connect((own, ECHO))
            assert echoes(client)
            punts = router.stats()["totals"]["punts"]
            assert echoes(client) and router.stats()["totals"]["punts"]["reply_slow_route"] == 0
            router.ip("neighbor flush dev em0")
            assert echoes(client)
            wait_for("Linux to have sent a reply", lambda: router.stats()["totals"]["punts"][
                "reply_unresolved"] > punts["reply_unresolved"])


def test_a_reply_that_linux_sends_obeys_a_rule_for_its_port(family):
    """Without its ports, the reply would go east."""
    def punts(reason):
        return router.stats()["totals"]["punts"][reason]

    def assert_sent_by_linux(reason):
        before = punts(reason)
        assert echoes(client)
        wait_for("Linux to have sent a reply", lambda: punts(reason) > before)

    far, own = family.far(60), family.near(0, 1)
    with ServingRouter({"echo": service("echo", ECHO)}) as router, router.client(family) as client:
        router.west.ip(f"address add {far} dev eth0")
        router.east.run("nft", "--file", "-", stdin=table(chain(
            "prerouting", f"tcp sport {ECHO} counter")))
        router.ip(f"route add {far} via {family.near(1, 20)}",
                  f"route add {far} via {family.near(0, 20)} table 9",
                  f"route add {family.default} via {family.near(1, 20)} table 10")
        rules([router], family, f"add priority 100 ipproto tcp sport {ECHO} lookup 9",
              f"add priority 101 from {own} to {family.network(60)} lookup 10")
        client.bind((far, 0))
        client.connect((own, ECHO))
        router.ip("neighbor flush dev em0")
        assert_sent_by_linux("reply_unresolved")
        tc([router], "qdisc add dev em0 root pfifo limit 100")
        assert_sent_by_linux("reply_slow_route")
        assert "packets 0 " in router.east.run("nft", "list", "ruleset")
        assert router.stats()["totals"]["drops"]["twin_refused"] == 0
