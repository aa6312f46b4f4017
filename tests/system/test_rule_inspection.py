"""`fwdctl firewall`, `route get`, `capture` and the metrics name rules, and count truly."""

import json
import re

import pytest
from lab.namespace import run
from lab.waiting import wait_for

from rig.control import answer, capturing, finish, fwdctl, refusal
from rig.frames import arriving, udp
from rig.pair import fwd_router
from rig.plan import V4
from rig.rules import by_comment, chain, nft, ruleset, table
from web.client import DASHBOARD, get
from web.programs import program

BLOCKED, LOGGED, OPEN, UNLISTED = 23, 514, 53, 99
FILTER = table(
    "counter seen {}",
    chain("forward",
          'counter name seen comment "all"',
          f'udp dport {BLOCKED} counter drop comment "blocked"',
          f'udp dport {LOGGED} log counter accept comment "logged"',
          f'udp dport {OPEN} counter accept comment "open"',
          policy="drop"))


@pytest.fixture(scope="module")
def router():
    with fwd_router(sections=DASHBOARD) as router:
        yield router


@pytest.fixture
def filtered(router):
    with ruleset(router, FILTER):
        yield router


def to_ports(family, counts):
    return [arriving(udp(family, family.far(1), dport=port))
            for port, count in counts.items() for _ in range(count)]


def test_without_rules_the_lists_are_empty(router):
    listing = answer(router, "firewall")
    assert listing["rules"] == listing["policies"] == listing["counters"] == []
    assert router.daemon.ask("firewall").startswith("0 rules")
    assert answer(router, "route", "get", V4.far(1))["rule"] is None


def test_rules_have_nfts_handles_and_counters_over_both_paths(filtered, family):
    filtered.exchange(to_ports(family, {BLOCKED: 3, LOGGED: 2, OPEN: 5}))
    listing, rules = answer(filtered, "firewall"), by_comment(filtered)
    of_nft = json.loads(filtered.inside.run("nft", "--json", "list", "ruleset"))["nftables"]
    keys = ("family", "table", "chain", "handle", "comment")
    assert [[rule[key] for key in keys] for rule in listing["rules"]] \
        == [[item["rule"][key] for key in keys] for item in of_nft if "rule" in item]
    assert {name: (rule["fast"], rule["packets"], rule["bytes"], rule["linux_packets"],
                   rule["punted"]) for name, rule in rules.items() if rule["has_counter"]} \
        == {"blocked": (True, 3, 300, 0, 0), "logged": (False, 2, 200, 2, 2),
            "open": (True, 5, 500, 0, 0)}
    assert [(one["counter"], one["packets"]) for one in listing["counters"]] == [("seen", 10)]
    assert [(one["chain"], one["policy"]) for one in listing["policies"]] == [("forward", "drop")]
    text = filtered.daemon.ask("firewall")
    assert "table inet filter, chain forward" in text
    assert re.search(rf"^ +{rules['logged']['handle']} +2 +200 +2 +slow, because .*log.*# logged$",
                     text, re.MULTILINE)


def test_the_listing_can_be_narrowed(filtered):
    def comments(*flags):
        return [rule["comment"] for rule in answer(filtered, "firewall", *flags)["rules"]]

    nft(filtered, table('chain spare { accept comment "spare"; }', name="ip filter"))
    assert comments("--family", "ip") == comments("--chain", "spare") == ["spare"]
    assert len(comments("--table", "filter")) == 5
    assert comments("--slow") == ["logged"]
    assert "did you mean `filter`" in refusal(filtered, "firewall", "--table", "fitler")
    assert "no chain `spare`" in refusal(filtered, "firewall", "--family", "inet", "-c", "spare")
    assert filtered.daemon.ask("complete", "--", "firewall", "--chain", "f") == "forward\n"


def test_rules_that_only_nat_chains_lead_to_are_not_slow(router):
    with ruleset(router, table(
            'chain hide { masquerade comment "hide"; }', 'chain both { log comment "both"; }',
            chain("forward", "jump both"),
            "chain out { type nat hook postrouting priority 100; jump both; jump hide; }")):
        rules = by_comment(router)
        assert [(rules[name]["fast"], rules[name]["nat"]) for name in ("hide", "both")] \
            == [(True, True), (False, False)]
        text = router.daemon.ask("firewall")
        assert "1 of them slow" in text and "NAT, for first packets  # hide" in text


def test_a_long_ruleset_is_listed_whole_and_its_metrics_are_bounded(router):
    count, busy = 3000, 2900
    with ruleset(router, table(chain("forward", *(
            f'udp dport {port} counter drop comment "{port}"' for port in range(1, count + 1))))):
        router.exchange(to_ports(V4, {busy: 4}))
        rules = answer(router, "firewall")["rules"]
        assert [rule["comment"] for rule in rules] == [str(n) for n in range(1, count + 1)]
        assert {rule["comment"]: rule["packets"] for rule in rules if rule["packets"]} \
            == {str(busy): 4}
        wait_for("the busy rule's series", lambda: re.search(
            rf'^fwd_firewall_rule_packets_total{{.*comment="{busy}".*}} 4$',
            get(router.outside, "/metrics"), re.MULTILINE))
        assert get(router.outside, "/metrics").count("\nfwd_firewall_rule_packets_total{") == 201


def test_any_bytes_in_a_comment_break_no_output(router):
    router.inside.run("iptables-nft", "-A", "FORWARD", "-j", "DROP", "-m", "comment", "--comment",
                      b'a"b\\c\n\x1b[2J\xff'.decode(errors="surrogateescape"))
    with ruleset(router):
        router.exchange(to_ports(V4, {OPEN: 1}))
        assert list(by_comment(router)) == ['a"b\\c\n\x1b[2J?']
        assert 'a"b\\c??[2J?' in router.daemon.ask("firewall")
        assert 'a"b\\c??[2J?' in router.daemon.ask("route", "get", V4.far(1))
        wait_for("its series", lambda: r'comment="a\"b\\c\n' in get(router.outside, "/metrics"))
        run(program("promtool"), "check", "metrics", stdin=get(router.outside, "/metrics"))


@pytest.mark.parametrize("port, action, reason, name", [
    (BLOCKED, "drop", "firewall", "blocked"), (LOGGED, "punt", "slow_rule", "logged"),
    (OPEN, "accept", None, "open"), (UNLISTED, "drop", "firewall", "the policy of"),
])
def test_route_get_names_the_rule_and_counts_nothing(filtered, family, port, action, reason, name):
    words = ("route", "get", family.far(1), "--protocol", "udp", "--dport", str(port))
    before = answer(filtered, "firewall")
    told = answer(filtered, *words)
    assert (told.get("reason"), told["rule"]["action"]) == (reason, action)
    assert name in told["rule"]["name"]
    assert f"firewall: {action}, by {told['rule']['name']}\n" in filtered.daemon.ask(*words)
    assert answer(filtered, "firewall") == before
    filtered.exchange(to_ports(family, {port: 1}))
    assert filtered.reasons == ({reason: 1} if reason else {})


def test_route_get_takes_no_token(router):
    with ruleset(router, table(chain("forward", "limit rate 1/day burst 2 packets accept",
                                     policy="drop"))):
        for _ in range(5):
            assert answer(router, "route", "get", V4.far(1))["action"] == "forward"
        assert len(router.exchange(to_ports(V4, {OPEN: 3}))) == 2
        assert answer(router, "route", "get", V4.far(1))["action"] == "drop"


def test_route_get_can_describe_what_rules_match(router, family):
    icmp, ip = ("icmp", "ip") if family is V4 else ("icmpv6", "ip6")
    cases = [
        ("tcp flags == syn", []),
        ("tcp flags == fin | ack", ["--flags", "fin,ack"]),
        ("tcp flags == 0", ["--flags", "none"]),
        (f"{icmp} type echo-request {icmp} id 7", ["--protocol", "icmp", "--icmp-id", "7"]),
        (f"{icmp} type echo-request", ["--protocol", "icmp"]),
        (f"{icmp} type 3 {icmp} code 1",
         ["--protocol", "icmp", "--icmp-type", "3", "--icmp-code", "1"]),
        (f"{ip} dscp ef", ["--protocol", "udp", "--dscp", "46"]),
        ("udp length > 1000", ["--protocol", "udp", "--size", "1200"]),
        ("meta l4proto gre", ["--protocol", "47"]),
    ]
    with ruleset(router, table(chain("forward", *(
            f'{match} drop comment "{match}"' for match, _ in cases)))):
        for match, flags in cases:
            assert answer(router, "route", "get", family.far(1), *flags)["rule"]["comment"] == match


@pytest.mark.parametrize("flags, cause", [
    (["--flags", "syn,akc"], "did you mean `ack`"), (["--flags", "syn,"], "flags"),
    (["--protocol", "udp", "--flags", "syn"], "give --protocol tcp"),
    (["--icmp-type", "8"], "give --protocol icmp"), (["--protocol", "256"], "255"),
    (["--protocol", "icmp", "--dport", "1"], "--dport"), (["--dscp", "64"], "63"),
])
def test_route_get_refuses_a_packet_that_cannot_be(router, flags, cause):
    assert cause in refusal(router, "route", "get", V4.far(1), *flags)


def captured(router, frames, *words):
    with capturing(router, *words) as capture:
        router.exchange(frames)
        return finish(capture)[0].splitlines()


def test_capture_names_the_rule_of_each_drop(filtered, family):
    frames = to_ports(family, {BLOCKED: 2, OPEN: 1, UNLISTED: 1}) + to_ports(family, {BLOCKED: 1})
    blocked, policy = by_comment(filtered)["blocked"]["name"], "the policy of inet filter forward"
    packets = map(json.loads, captured(filtered, frames, "--json", "--reason", "firewall"))
    assert [(one["destination_port"], one["rule"]["name"]) for one in packets] \
        == [(BLOCKED, blocked)] * 2 + [(UNLISTED, policy), (BLOCKED, blocked)]
    assert captured(filtered, frames[:1], "--dropped")[0].endswith(f"firewall, by {blocked}")


def test_capture_writes_the_rule_into_pcapng(filtered, tmp_path):
    captured(filtered, to_ports(V4, {BLOCKED: 1}), "--dropped", "-w", tmp_path / "drops")
    assert f"dropped firewall: {by_comment(filtered)['blocked']['name']}".encode() \
        in (tmp_path / "drops").read_bytes()


def test_capture_follows_one_rule_and_no_other_that_takes_its_place(filtered):
    handle = str(by_comment(filtered)["blocked"]["handle"])
    frames = to_ports(V4, {BLOCKED: 2, UNLISTED: 3, OPEN: 1})
    with capturing(filtered, "--json", "--rule", handle) as capture:
        filtered.exchange(frames)
        nft(filtered, "flush ruleset\n" + FILTER)
        filtered.exchange(frames)
        nft(filtered, f"delete rule inet filter forward handle {handle}")
        for _ in range(3):
            nft(filtered, f"insert rule inet filter forward udp dport {OPEN} drop")
            filtered.exchange(frames)
        packets = map(json.loads, finish(capture)[0].splitlines())
    assert [(one["destination_port"], one["rule"]["comment"]) for one in packets] \
        == [(BLOCKED, "blocked")] * 4


def test_capture_wants_a_rule_that_is_there_once(filtered):
    handle = str(by_comment(filtered)["blocked"]["handle"])
    nft(filtered, FILTER.replace("inet filter", "ip other"))
    assert "--table" in refusal(filtered, "capture", "--rule", handle)
    assert "handle 999" in refusal(filtered, "capture", "--rule", "999")
    assert "need --rule" in refusal(filtered, "capture", "--table", "other")
    assert fwdctl(filtered.daemon.socket, "capture", "--rule", handle, "--table", "other",
                  "--duration", "0.01").returncode == 0


def test_the_diagnosis_names_a_rule_whose_punts_are_policed_away():
    def diagnosis():
        router.exchange(flood)
        return router.stats()["diagnosis"]["text"]

    flood = to_ports(V4, {LOGGED: 1}) * 500
    with fwd_router(sections={"punt": {"transit": 20}}) as router:
        nft(router, FILTER)
        name = by_comment(router)["logged"]["name"]
        wait_for("the rule to be named", lambda: re.search(
            rf"class transit are dropped; {re.escape(name)} sends \d+ .* because .*log",
            diagnosis()))
