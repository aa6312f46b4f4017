"""What a ruleset means on the fast path. Plain Linux is the judge of each expectation."""

import select

import pytest
from lab.waiting import wait_for
from scapy.layers.inet import IPOption_NOP, fragment
from scapy.layers.inet6 import IPv6ExtHdrFragment, IPv6ExtHdrHopByHop

from rig.cases import CASES, SETUP
from rig.firewall.checks import (assert_counts_as_linux, chain, dropped, dropped_on_input,
                                 iptables, rules_of, transit)
from rig.frames import (Advertisement, Frame, arriving, comparable, echo_request, header, leaving,
                        routed, solicitation, udp)
from rig.pair import assert_same, fwd_router, xdp_only_if_long
from rig.plan import FAMILIES, HOST, ROUTER, V4, V6, mac
from rig.probes import Probe, answered, forwarded, lost
from rig.wire import ETH_P_ALL, packet_socket

pytestmark = xdp_only_if_long

TRANSIT_HOOKS = {"ingress": "em0", "prerouting": "", "forward": "", "postrouting": "",
                 "egress": "em1"}


@pytest.fixture
def pair(kind, pair):
    yield pair
    pair.nft("flush ruleset")


# Hooks and their order


@pytest.mark.parametrize("hook", TRANSIT_HOOKS)
def test_a_rule_on_each_hook_drops_and_counts_on_the_worker(pair, hook):
    pair.nft(chain(hook, "udp dport 666 counter drop", "udp dport 5000 counter",
                   device=TRANSIT_HOOKS[hook]))
    for family in FAMILIES:
        pair.check(dropped(transit(family, dport=666)), forwarded(transit(family), 1))
    assert_counts_as_linux(pair)
    size = 114 if hook == "egress" else 100
    assert [(rule["packets"], rule["bytes"]) for rule in rules_of(pair.fwd)] == [(2, 2 * size)] * 2


@pytest.mark.parametrize("hook", [*TRANSIT_HOOKS, "input"])
@pytest.mark.parametrize("verdict", ["accept", "drop"])
def test_every_kind_of_packet_meets_a_hook_as_in_linux(pair, hook, verdict):
    pair.ip(*SETUP)
    pair.nft("table ip6 quiet { chain c { type filter hook output priority 0; "
             "ip6 daddr ff02::16 drop; }; }\n"
             + chain(hook, f"meta protocol {{ ip, ip6 }} counter {verdict}",
                     device=TRANSIT_HOOKS.get(hook)))
    frames = [make().frame for make in CASES.values()]
    by_linux, by_fwd = (router.exchange(frames, at_once=True) for router in pair)
    assert_same("fwd differs from Linux", map(comparable, by_fwd), map(comparable, by_linux))
    assert_counts_as_linux(pair)


def test_a_netdev_chain_sees_only_its_device(pair, family):
    pair.nft(chain("ingress", "udp dport 5000 drop", device="em1")
             + chain("egress", "udp dport 5000 drop", device="em2"))
    pair.check(forwarded(transit(family), 1), dropped(udp(family, family.far(2))),
               dropped(arriving(udp(family, family.new_source(), src=family.far(1)), 1)))


def test_only_ingress_counts_padding(pair):
    pair.nft(chain("ingress", "udp dport 5000 counter", device="em0")
             + chain("prerouting", "udp dport 5000 counter"))
    probe = forwarded(transit(V4, size=30), 1)
    pair.check(probe._replace(frame=Frame(0, probe.frame.data.ljust(60, b"\0"))))
    assert_counts_as_linux(pair)
    assert sorted(rule["bytes"] for rule in rules_of(pair.fwd)) == [30, 46]


def test_accept_ends_one_chain_and_not_the_hook(pair, family):
    pair.nft(chain("forward", "accept", name="first", priority=-1)
             + chain("forward", "udp dport 666 drop", name="second"))
    pair.check(dropped(transit(family, dport=666)), forwarded(transit(family), 1))


@pytest.mark.parametrize("later_table", ["older", "newer"])
def test_of_two_chains_with_one_priority_the_later_runs_first(pair, family, later_table):
    pair.nft("add table inet older; add table inet newer")
    pair.nft(chain("forward", "meta mark 1 drop", table="older" if later_table == "newer"
                   else "newer"))
    pair.nft(chain("forward", "udp dport 666 meta mark set 1", table=later_table))
    pair.check(dropped(transit(family, dport=666)), forwarded(transit(family), 1))


def test_forward_chains_see_the_lowered_ttl(pair, family):
    ttl = "ip ttl" if family is V4 else "ip6 hoplimit"
    pair.nft(chain("prerouting", f"{ttl} 20 drop") + chain("forward", f"{ttl} 10 drop"))
    pair.check(dropped(transit(family, ttl=20)), forwarded(transit(family, ttl=21), 1),
               dropped(transit(family, ttl=11)), forwarded(transit(family, ttl=10), 1))


def test_an_error_is_sent_only_for_what_prerouting_lets_by(pair, family):
    pair.nft(chain("prerouting", "udp dport 666 drop") + chain("forward", "drop"))
    pair.check(dropped(transit(family, ttl=1, dport=666)),
               dropped(udp(family, family.far(99), dport=666)),
               answered(transit(family, ttl=1), "time exceeded", "ttl_expired"),
               answered(udp(family, family.far(99)), "no route", "no_route"))


def test_an_empty_chain_has_its_policy(pair, family):
    pair.nft(chain("forward"))
    pair.check(forwarded(transit(family), 1))
    pair.nft("chain inet t forward { policy drop; }")
    pair.check(dropped(transit(family)))


def test_a_dormant_table_does_nothing(pair, family):
    pair.nft("table inet t { flags dormant; }\n" + chain("forward", policy="drop").replace(
        "table inet t {", "table inet t { flags dormant;"))
    pair.check(forwarded(transit(family), 1))
    pair.nft("add table inet t")
    pair.check(dropped(transit(family)))
    pair.nft("add table inet t { flags dormant; }")
    pair.check(forwarded(transit(family), 1))


def test_fib_gives_both_families_a_reverse_path_filter(pair, family):
    pair.nft(chain("prerouting", "fib saddr . iif oif missing drop"))
    pair.check(forwarded(transit(family), 1), dropped(transit(family, src=family.far(2))),
               dropped(transit(family, src=family.far(99))))
    pair.ip(f"route add {family.network(99)} via {family.gateway(0)}")
    pair.check(forwarded(transit(family, src=family.far(99)), 1))


def test_any_of_several_equal_paths_is_a_reverse_path(pair):
    pair.ip(f"route add {V4.network(5)} nexthop via {V4.gateway(0)} nexthop via {V4.gateway(2)}")
    pair.nft(chain("prerouting", "fib saddr . iif oif missing drop"))
    pair.check(*(forwarded(transit(V4, src=V4.far(5, host)), 1, into=port)
                 for host in range(1, 9) for port in (0, 2)))


def test_iiftype_holds_on_the_way_out_too(pair, family):
    pair.nft(chain("egress", "meta iiftype ether udp dport 666 drop", device="em1"))
    pair.check(dropped(transit(family, dport=666)), forwarded(transit(family), 1))


def test_setting_dscp_keeps_ecn_and_leaves_a_punted_frame_alone(pair, family):
    ip, bits = ("ip", "tos") if family is V4 else ("ip6", "tc")
    pair.nft(chain("prerouting", f"{ip} dscp ef drop", f"{ip} dscp set ef")
             + chain("forward", "udp dport 666 log"))
    source = family.new_source()
    pair.check(*(Probe(arriving(transit(family, src=source, dport=port, **{bits: 0x21})),
                       [leaving(transit(family, src=source, dport=port, **{bits: 0xb9}), 1)],
                       reason)
                 for port, reason in ((5000, None), (666, "slow_rule"))))


# What only Linux can run


@pytest.mark.parametrize("statement, cause", [
    ("log", "log"), ("quota 100 mbytes", "quota"), ("numgen inc mod 2 0", "numgen"),
    ("add @seen { udp sport }", "on a set"), ("tcp option maxseg size 1 drop", "tcp option")])
def test_a_slow_rule_takes_only_the_packets_that_reach_it(pair, family, statement, cause):
    pair.nft("table inet t { set seen { type inet_service; flags dynamic; }; }\n" + chain(
        "forward", "counter", "udp sport 1 drop", f"udp dport 666 {statement}", "counter"))
    pair.check(forwarded(transit(family, dport=666), 1, reason="slow_rule"),
               dropped(transit(family, sport=1, dport=666)), forwarded(transit(family), 1))
    assert_counts_as_linux(pair)
    slow, = (rule for rule in rules_of(pair.fwd) if not rule["fast"])
    assert cause in slow["cause"] and slow["punted"] == 1


def test_every_kind_of_packet_comes_through_a_slow_rule(pair):
    pair.ip(*SETUP)
    pair.nft(chain("forward", "quota over 1000 mbytes drop"))
    pair.check_left_to_linux(*(make() for make in CASES.values()))


def test_reject_is_linuxs_to_answer(pair, family):
    pair.nft(chain("forward", "udp dport 666 reject"))
    pair.check(answered(transit(family, dport=666), "port unreachable", "slow_rule"),
               forwarded(transit(family), 1))


def test_what_a_packet_adds_to_a_set_is_obeyed(pair, family):
    """Linux announces no such element, so it must make every lookup in that set."""
    pair.nft("table inet t { set knocked { type inet_service; flags dynamic; }; }\n" + chain(
        "forward", "udp dport 1 add @knocked { udp sport }",
        "udp dport 22 udp sport @knocked drop"))
    pair.check(forwarded(transit(family, dport=1), 1, reason="slow_rule"))
    pair.check(lost(transit(family, dport=22), "slow_rule"), forwarded(transit(family), 1))


def test_a_limit_spares_linux_most_of_what_a_log_rule_would_send_it(pair):
    pair.nft(chain("forward", "limit rate 1/hour burst 3 packets log", "counter drop"))
    assert pair.fwd.exchange([arriving(transit(V4))] * 100, at_once=True) == []
    assert pair.fwd.reasons == {"slow_rule": 3, "firewall": 97}
    assert rules_of(pair.fwd)[1]["packets"] == 100


# iptables


def test_iptables_matches_run_on_the_fast_path(pair, family):
    is_v4, source = family is V4, family.new_source()
    iptables(pair, family,
             "-A FORWARD -p udp -m multiport --dports 1,600:700 -m comment --comment no -j DROP",
             f"-A FORWARD -m iprange --src-range {source}-{source} -j MARK --set-mark 5",
             "-A FORWARD -m mark --mark 5 -j DROP",
             f"-A FORWARD {'-m ttl --ttl-lt' if is_v4 else '-m hl --hl-lt'} 5 -j DROP",
             f"-A FORWARD {'-p icmp --icmp-type' if is_v4 else '-p icmpv6 --icmpv6-type'} "
             "echo-request -j DROP",
             "-A FORWARD -m addrtype --src-type LOCAL -j DROP",
             "-A FORWARD -p udp --dport 9 -j LOG")
    pair.check(dropped(transit(family, dport=666)), dropped(transit(family, src=source)),
               dropped(transit(family, ttl=5)), dropped(echo_request(family, family.far(1))),
               forwarded(transit(family, dport=9), 1, reason="slow_rule"),
               forwarded(transit(family), 1))
    assert_counts_as_linux(pair)


def test_an_unknown_iptables_match_is_left_to_linux(pair, family):
    iptables(pair, family, "-A FORWARD -p udp --dport 666 -m u32 --u32 0&0=0 -j DROP")
    pair.check(lost(transit(family, dport=666), "slow_rule"), forwarded(transit(family), 1))


# Limits


@pytest.mark.parametrize("rule, passing", [
    ("limit rate 1/hour burst 7 packets accept", 7),
    ("limit rate over 1/hour burst 7 packets drop; accept", 7),
    ("limit rate 750 bytes/hour accept", 7),
    ("limit rate 250 bytes/hour burst 500 bytes accept", 7),
    ("limit rate over 750 bytes/hour drop; accept", 7),
    ("limit name few accept; limit name few accept", 7)])
def test_a_limit_lets_its_burst_by_whatever_the_family(pair, rule, passing):
    pair.nft("table inet t { limit few { rate 1/hour burst 7 packets; }; }\n"
             + chain("forward", rule, policy="drop"))
    for router in pair:
        frames = [arriving(transit(family)) for _ in range(40) for family in FAMILIES]
        assert len(router.exchange(frames[:4]) + router.exchange(frames[4:], True)) == passing
    assert pair.fwd.reasons == {"firewall": 80 - passing}


def test_a_limit_fills_again_with_time_and_not_with_another_rule(pair):
    fwd, frames = pair.fwd, [arriving(transit(V4, dport=port)) for port in (1, 2)]
    pair.nft(chain("forward", "udp dport 1 limit rate 1/hour burst 1 packets accept",
                   "udp dport 2 limit rate 20/second burst 1 packets accept", policy="drop"))
    assert len(fwd.exchange(frames * 10, at_once=True)) in range(2, 6)
    pair.nft("add rule inet t forward udp dport 3 accept")
    assert wait_for("a token", lambda: fwd.exchange(frames)) == [routed(frames[1], 1)]


# The router's own traffic


def test_input_is_judged_on_the_worker(pair, family):
    own = family.near(0, ROUTER)
    pair.nft(chain("input", "meta l4proto { icmp, icmpv6 } counter accept", "counter",
                   policy="drop"))
    pair.check(dropped_on_input(pair, udp(family, own)), forwarded(transit(family), 1),
               answered(echo_request(family, own), "echo reply", "local"))
    assert_counts_as_linux(pair)


def test_a_flood_from_a_blocked_source_uses_no_punt_rate(kind, family):
    if kind.get("xdp"):
        pytest.skip("what is for the router passes an XDP port unpoliced")
    own, blocked = family.near(0, ROUTER), family.new_source()
    flood = [arriving(packet) for packet in (
        echo_request(family, own, src=blocked), transit(family, src=blocked),
        transit(family, src=blocked, ttl=1), udp(family, family.far(99), src=blocked),
        udp(family, family.near(1, 77), src=blocked))] * 400
    good = [arriving(echo_request(family, own)), arriving(transit(family, ttl=1))]
    punt = dict.fromkeys(("local", "icmp_error", "unresolved", "transit"), 10)
    with fwd_router(sections={"punt": punt}, **kind) as fwd:
        fwd.exchange([])
        fwd.inside.run("nft", "--file", "-", stdin=chain(
            "prerouting", f"{'ip' if family is V4 else 'ip6'} saddr {blocked} drop"))
        fwd.sync()
        assert len(fwd.exchange(flood + good, at_once=True)) == 2
        assert fwd.reasons == {"firewall": 2000, "local": 1, "ttl_expired": 1}


def test_input_sees_ipv6_in_fragments_and_ipv4_whole(pair):
    pair.nft(chain("input", "counter drop"))
    piece = header(V6, V6.near(0, ROUTER)) / IPv6ExtHdrFragment(nh=17, m=1) / bytes(64)
    pair.check(dropped_on_input(pair, piece),
               *(lost(piece, "local") for piece in fragment(udp(V4, V4.near(0, ROUTER), 300), 100)))
    assert_counts_as_linux(pair)
    assert rules_of(pair.fwd)[0]["packets"] == 2


def test_what_is_not_unicast_ip_is_left_to_linux(pair):
    pair.nft(chain("prerouting", "udp dport 5000 counter drop"))
    pair.check(Probe(solicitation(V4, 0, HOST), [Advertisement(0, V4.near(0, ROUTER),
                                                               mac(0, ROUTER))],
                     "neighbor_discovery"),
               lost(arriving(udp(V4, "255.255.255.255"), dst="ff:ff:ff:ff:ff:ff"), "broadcast"),
               lost(arriving(udp(V6, "ff02::1"), dst="33:33:00:00:00:01"), "multicast"))
    assert_counts_as_linux(pair)


@pytest.mark.parametrize("hook", ["ingress", "prerouting", "input", "forward"])
def test_a_packet_socket_hears_dhcp_that_the_ruleset_drops(pair, hook):
    pair.nft(chain(hook, "ip protocol udp drop", device="em0" * (hook == "ingress")))
    frame = arriving(udp(V4, V4.near(0, ROUTER) if hook == "input" else V4.far(1), sport=67,
                         dport=68, size=300))
    for router in pair:
        with packet_socket(router.inside, "em0", ETH_P_ALL) as client:
            assert router.exchange([frame]) == []
            assert select.select([client], [], [], 0)[0] and client.recv(2000) == frame.data


def test_options_are_linuxs_to_judge(pair):
    """Linux reads them before prerouting, and may answer a bad one."""
    pair.nft(chain("prerouting", "meta l4proto 17 counter drop"))
    pair.check(lost(transit(V4, options=[IPOption_NOP()] * 4), "ip_options"),
               lost(header(V6, V6.far(1)) / IPv6ExtHdrHopByHop(nh=17) / bytes(8), "ip_options"))
    assert_counts_as_linux(pair)


def test_without_conntrack_each_fragment_is_judged_by_itself(pair):
    pair.nft(chain("forward", "udp dport 666 drop"))
    first, *others = fragment(transit(V4, dport=666, size=3000), 1000)
    pair.check(dropped(first), *(forwarded(piece, 1) for piece in others))


def test_with_conntrack_linux_judges_the_whole_datagram(pair):
    pair.nft(chain("forward", "udp dport 666 drop", "ct state invalid drop"))
    pieces = [arriving(piece) for piece in fragment(transit(V4, dport=666, size=3000), 1000)]
    assert [router.exchange(pieces) for router in pair] == [[], []]
    assert "firewall" not in pair.fwd.reasons
