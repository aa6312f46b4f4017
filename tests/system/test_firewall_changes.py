"""The ruleset changes, or what it refers to, and no packet is judged by a mixture."""

import signal

import pytest
from lab.daemon import Daemon
from lab.process import Process
from lab.waiting import wait_for

from rig.firewall.checks import (assert_counts_as_linux, chain, dropped, iptables, rules_of,
                                 status_of, transit)
from rig.firewall.counters import listing
from rig.frames import arriving
from rig.pair import fwd_router, xdp_only_if_long, router_pair
from rig.plan import FAMILIES, V4
from rig.probes import assert_told, forwarded, lost
from rig.routers import kernel_is_before
from rig.upsets import drain, restart, sending, waiting_on

pytestmark = xdp_only_if_long

SOURCES = {family: family.new_source() for family in FAMILIES}
BLOCKED = [arriving(transit(family, src=source)).data for family, source in SOURCES.items()] * 8


@pytest.fixture
def pair(kind, pair):
    yield pair
    pair.nft("flush ruleset")


def commit_under_traffic(fwd, transactions, count):
    """Goes round the transactions, each of which leaves a ruleset that drops BLOCKED."""
    before = fwd.at_rest()["totals"]
    command, listings = ["stdbuf", "--output=L", "nft", "--interactive"], 0
    with sending(fwd, BLOCKED, pause=0.0003), \
            Process(fwd.inside, command, fwd.folder / "nft.log") as nft:
        for number in range(count):
            nft.type(transactions[number % len(transactions)].replace("\n", "; "))
            # Most come one by one, and the rest as fast as Linux takes them.
            if number % 50 >= 15:
                nft.type("list tables")
                listings += 1
                wait_for("nft", lambda: nft.log().count("table inet t\n") >= listings)
                if number % 3:
                    fwd.sync()
    assert "Error" not in nft.log()
    passed = drain(fwd, BLOCKED)
    after = fwd.at_rest()["totals"]
    assert after["drops"]["firewall"] - before["drops"]["firewall"] > len(BLOCKED)
    # Linux may judge a packet that it holds during a commit by parts of both, and send it on.
    by_linux = after["from_linux"] - before["from_linux"]
    assert after["sent"] - before["sent"] == by_linux >= len(passed)


def test_no_packet_passes_during_a_thousand_reloads(pair):
    """A mixture of the two would pass it: neither's mark, set or chain stops it in the other."""
    def ruleset(mark, side, port, hook):
        return (f"flush ruleset; table inet t {{ chain c{mark} {{ meta mark {mark} drop; }}; "
                f"set ports {{ type inet_service; elements = {{ {port} }}; }}; }}\n"
                + chain("prerouting", f"udp {side} @ports meta mark set {mark}")
                + chain(hook, f"jump c{mark}"))

    one, other = ruleset(1, "sport", 4000, "forward"), ruleset(2, "dport", 5000, "postrouting")
    pair.nft(one)
    commit_under_traffic(pair.fwd, [other, one], 1000)


@pytest.mark.parametrize("flags", ["", "flags interval;"], ids=["exact", "intervals"])
@pytest.mark.parametrize("change", ["moved", "refilled"])
def test_no_packet_passes_while_elements_change(pair, change, flags):
    def each(text):
        return "; ".join(text.format(v=family.version, family=family, source=source,
                                     ip="ip" if family is V4 else "ip6",
                                     others=", ".join(family.far(2, n) for n in range(0, 200, 2)))
                         for family, source in SOURCES.items())

    pair.nft("add table inet t; "
             + each(f"add set inet t a{{v}} {{{{ type {{family}}_addr; {flags} }}}}; "
                    f"add set inet t b{{v}} {{{{ type {{family}}_addr; {flags} }}}}; "
                    "add element inet t a{v} {{ {source} }}") + "\n"
             + chain("forward", each("{ip} saddr @a{v} drop; {ip} saddr @b{v} drop")))
    transactions = {
        "moved": [each(f"delete element inet t {old}{{v}} {{{{ {{source}} }}}}; "
                       f"add element inet t {new}{{v}} {{{{ {{source}} }}}}")
                  for old, new in ("ab", "ba")],
        "refilled": [each("flush set inet t a{v}; "
                          "add element inet t a{v} {{ {others}, {source} }}")],
    }
    commit_under_traffic(pair.fwd, transactions[change], 100)


@pytest.mark.parametrize("kind_of_set, element", [
    ("set s {{ type {family}_addr; }}", "{source}"),
    ("set s {{ type {family}_addr; flags interval; }}", "{family.sources}"),
    ("map s {{ type {family}_addr : verdict; }}", "{source} : jump stop")],
    ids=["address", "prefix", "verdict"])
def test_an_element_recompiles_nothing_and_punts_nothing(pair, family, kind_of_set, element):
    fwd, words = pair.fwd, {"family": family, "source": SOURCES[family]}
    packet = transit(family, src=SOURCES[family])
    lookup = "vmap @s" if ":" in element else "@s drop"
    pair.nft(f"table inet t {{ {kind_of_set.format(**words)}; chain stop {{ drop; }}; }}\n"
             + chain("forward", f"{'ip' if family is V4 else 'ip6'} saddr {lookup}"))
    compilations, punted = status_of(fwd)["compilations"], fwd.at_rest()["totals"]["punted"]
    for _ in range(3):
        for verb, probe in (("add", dropped(packet)), ("delete", forwarded(packet, 1))):
            with sending(fwd, [probe.frame.data], pause=0.0001):
                pair.nft(f"{verb} element inet t s {{ {element.format(**words)} }}")
            drain(fwd, [probe.frame.data])
            pair.check(probe)
    assert status_of(fwd)["compilations"] == compilations
    assert fwd.at_rest()["totals"]["punted"] == punted


def test_a_commit_of_more_elements_than_a_socket_holds(pair):
    pair.nft("table inet t { set s { type ipv4_addr . inet_service; }; }\n"
             + chain("forward", "ip daddr . udp dport @s drop"))
    elements = ", ".join(f"{V4.far(1)} . {port}" for port in range(1001, 65536, 2))
    with pair.fwd.daemon.paused():
        for router in pair:
            router.inside.run("nft", "--file", "-", stdin=f"add element inet t s {{ {elements} }}")
    pair.fwd.sync()
    pair.check(*(probe for port in range(1001, 65536, 1078) for probe in (
        dropped(transit(V4, dport=port)), forwarded(transit(V4, dport=port - 1), 1))))


@pytest.mark.parametrize("flags", ["timeout", "timeout, interval"])
def test_an_element_expires_though_linux_says_nothing(pair, flags):
    fwd = pair.fwd
    brief, lasting = transit(V4, dport=1), transit(V4, dport=3)
    pair.nft(f"table inet t {{ set s {{ type inet_service; flags {flags}; gc-interval 1h; }}; }}\n"
             + chain("forward", "udp dport @s drop"))
    pair.nft("add element inet t s { 1 timeout 1h expires 300ms, 3 timeout 1h }")
    wait_for("fwd to let it by", lambda: fwd.exchange([arriving(brief)]))
    wait_for("Linux to", lambda: pair.linux.exchange([arriving(brief)]))
    pair.check(forwarded(brief, 1), dropped(lasting))
    pair.nft("add element inet t s { 1 timeout 1h }")
    pair.check(dropped(brief), dropped(lasting))


def test_counters_survive_other_changes_and_end_with_their_rule(pair):
    probes = [forwarded(transit(family), 1) for family in FAMILIES]
    pair.nft(chain("forward", "udp dport 5000 counter"))
    for change in ("insert rule inet t forward counter", chain("prerouting", "counter"),
                   chain("forward", "counter", table="other"), "delete table inet other",
                   "add set inet t s { type mark; }; add rule inet t forward mark @s counter"):
        pair.check(*probes)
        pair.nft(change)
    assert_counts_as_linux(pair)
    assert max(rule["packets"] for rule in rules_of(pair.fwd)) == 10
    pair.nft("flush ruleset\n" + chain("forward", "udp dport 5000 counter"))
    pair.check(*probes)
    assert [rule["packets"] for rule in rules_of(pair.fwd)] == [2]


def test_a_reset_that_shows_in_linuxs_count_clears_fwds_too(pair):
    pair.nft("table inet t { counter seen { }; }\n"
             + chain("forward", "counter name seen", "udp dport 666 log"))
    pair.check(forwarded(transit(V4), 1), forwarded(transit(V4, dport=666), 1, reason="slow_rule"))
    assert listing(pair.fwd)["counters"][0]["packets"] == 2
    pair.nft("reset counters")
    assert listing(pair.fwd)["counters"][0]["packets"] == 0
    pair.check(forwarded(transit(V4), 1))
    assert listing(pair.fwd)["counters"][0]["packets"] == 1


def test_iptables_counters_survive_its_other_changes(pair, family):
    def change(*commands):
        for command in commands:
            iptables(pair, family, command)
            pair.check(forwarded(transit(family), 1))

    change("-A FORWARD -p udp", "-I FORWARD -i em0", "-A FORWARD -o em1", "-D FORWARD 1",
           "-A FORWARD -p udp --dport 666 -j LOG")
    # With -P, iptables 1.8.11 also resets the policy's counter, which shows only in Linux's share.
    pair.check(forwarded(transit(family, dport=666), 1, reason="slow_rule"))
    assert_counts_as_linux(pair)
    change("-P FORWARD ACCEPT", "-R FORWARD 2 -o em+")
    assert_counts_as_linux(pair)


def test_interfaces_are_matched_by_their_present_name_and_group(own_pair):
    pair = own_pair
    pair.nft(chain("forward", 'oifname "wan*" udp dport 1 drop', 'oifname "em1" udp dport 2 drop',
                   "oif em1 udp dport 3 drop", "oifgroup 5 udp dport 4 drop"))

    def assert_dropped(*ports):
        pair.check(*(dropped(transit(family, dport=port)) if port in ports else
                     forwarded(transit(family, dport=port), 1)
                     for family in FAMILIES for port in (1, 2, 3, 4)))

    assert_dropped(2, 3)
    pair.ip("link set dev em1 group 5")
    assert_dropped(2, 3, 4)
    if kernel_is_before(6, 2):
        pytest.skip("renaming an interface that is up needs Linux 6.2")
    pair.ip("link set dev em1 name wan0")
    assert_dropped(1, 3, 4)


def test_a_new_fwd_reads_what_was_there_before_it(kind):
    if kind.get("xdp"):
        pytest.skip("restart() makes new wires, as only net_tap needs")
    with router_pair(**kind) as pair:
        pair.nft("table inet t { set s { type inet_service; flags interval, timeout; "
                 "elements = { 1-9 timeout 1h }; }; }\n"
                 + chain("forward", "udp dport @s drop", "udp dport vmap { 20 : drop }"))
        restart(pair.fwd, signal.SIGKILL)
        pair.check(*(probe for family in FAMILIES for probe in (
            dropped(transit(family, dport=9)), dropped(transit(family, dport=20)),
            forwarded(transit(family, dport=10), 1))))


def test_a_new_fwd_does_not_guess_the_order_of_two_chains_that_matters(kind):
    if kind.get("xdp"):
        pytest.skip("restart() makes new wires, as only net_tap needs")
    marking = chain("forward", "udp dport 666 meta mark set 1", table="older")
    with router_pair(**kind) as pair:
        pair.nft("add table inet older\n" + chain("forward", "meta mark 1 drop", table="newer"))
        pair.nft(marking)
        restart(pair.fwd, signal.SIGTERM)
        pair.check(lost(transit(V4, dport=666), "slow_rule"))
        pair.nft("delete table inet older\n" + marking)
        pair.check(dropped(transit(V4, dport=666)), forwarded(transit(V4), 1))


def test_a_large_ruleset_is_in_force_from_the_first_packet(kind):
    """These ports keep their wires, so traffic waits for fwd as it starts."""
    elements = ", ".join(f"{port} . 5000" for port in range(30000))
    with fwd_router(jumbo=not kind.get("xdp"), **kind) as fwd:
        fwd.inside.run("nft", "--file", "-", stdin=(
            f"table inet t {{ set s {{ typeof udp sport . udp dport; elements = {{ {elements} }}; "
            "}; }\n" + chain("forward", *(f"tcp dport {port} accept" for port in range(2000)),
                             "udp sport . udp dport @s drop")))
        fwd.sync()
        with sending(fwd, BLOCKED):
            fwd.daemon.stop()
            fwd.daemon = fwd.enter_context(Daemon(fwd.outside, fwd.folder, fwd.sections()))
            wait_for("fwd to drop some", lambda: fwd.stats()["totals"]["drops"]["firewall"])
        assert not [data for data in waiting_on(fwd.wire(1)) if data[-50:] == BLOCKED[0][-50:]
                    or data[-50:] == BLOCKED[1][-50:]]


@pytest.mark.slow
def test_a_ruleset_beyond_the_limits_is_left_to_linux_until_it_fits(own_pair):
    fwd = own_pair.fwd
    own_pair.nft(chain("forward", "udp dport 666 drop"))
    fwd.inside.run("nft", "--file", "-", stdin="table inet big { chain c {\n"
                   + "accept\n" * 100_000 + "}\n}")
    fwd.sync()
    assert_told(fwd, "more than 100,000 rules")
    own_pair.check_left_to_linux(*(probe for family in FAMILIES for probe in (
        lost(transit(family, dport=666), None), forwarded(transit(family), 1))))
    fwd.inside.run("nft", "delete rule inet big c handle 2")
    wait_for("the fast path", lambda: not fwd.stats()["notices"])
    assert status_of(fwd)["rules"] == 100_000
    own_pair.check(dropped(transit(V4, dport=666)), forwarded(transit(V4), 1))


def test_too_many_chains_are_left_to_linux_until_they_go(own_pair):
    fwd = own_pair.fwd
    own_pair.nft(chain("forward", "udp dport 666 drop"))
    fwd.inside.run("nft", "--file", "-", stdin="table inet big {\n"
                   + "".join(f"chain c{number} {{ }}\n" for number in range(30_000)) + "}")
    fwd.sync()
    assert_told(fwd, "30,000 chains")
    own_pair.check_left_to_linux(lost(transit(V4, dport=666), None), forwarded(transit(V4), 1))
    fwd.inside.run("nft", "delete table inet big")
    wait_for("the fast path", lambda: not fwd.stats()["notices"])
    own_pair.check(dropped(transit(V4, dport=666)), forwarded(transit(V4), 1))
