"""Rulesets and states of the router in which the fast path could easily go wrong, or slow."""

import pytest

from rig.control import answer
from rig.frames import arriving, leaving, udp
from rig.pair import router_pair
from rig.plan import FAMILIES, GATEWAY, V4, V6, mac
from rig.probes import Probe, forwarded, lost
from rig.rules import chain, table


@pytest.fixture(scope="module")
def module_pair():
    with router_pair() as pair:
        yield pair


@pytest.fixture
def pair(pair):
    yield pair
    pair.nft("flush ruleset")


@pytest.fixture
def unplugged(pair):
    """em2 has no carrier. It keeps far network 2, which a wider route leads to em0."""
    pair.ip(f"route add {V4.network(2).supernet()} via {V4.gateway(0)}")
    pair.set_cable(2, False)
    yield pair
    pair.set_cable(2, True)
    for router in pair:
        router.await_addresses()


def transit(family, **fields):
    return udp(family, family.far(1), **fields)


def dropped(packet):
    return lost(packet, "firewall")


def assert_no_slow_rule(pair):
    assert pair.fwd.stats()["firewall"]["slow_rules"] == 0


@pytest.mark.parametrize("length", [121, 126])
def test_the_first_address_of_a_small_ipv6_subnet_is_anycast(pair, length):
    first = V6.far(1, 128)
    things = [f"route {{}} {first}/{length} dev em1",
              f"neighbor {{}} {first} dev em1 lladdr {mac(1, GATEWAY)}"]
    pair.nft(table(chain("prerouting", "udp dport 1 fib daddr type anycast drop",
                         "udp dport 2 fib daddr type unicast drop")))
    pair.ip(*(thing.format("add") for thing in things))
    pair.check(lost(udp(V6, first, dport=1), "unresolved"),
               forwarded(udp(V6, first, dport=2), 1, reason="unresolved"),
               dropped(udp(V6, V6.far(1, 4), dport=2)))
    pair.ip(*(thing.format("delete") for thing in things))


def test_a_strict_reverse_path_may_lead_over_a_link_without_carrier(unplugged):
    pair = unplugged
    pair.nft(table(chain("prerouting", "fib saddr . iif oif missing drop")))
    pair.check(lost(transit(V4, src=V4.far(2)), "slow_rule"),
               forwarded(transit(V4, src=V4.far(3)), 1), forwarded(transit(V4), 1))
    pair.ip(f"route del {V4.network(2)}")
    pair.check(forwarded(transit(V4, src=V4.far(2)), 1))


def test_a_loose_reverse_path_may_too(unplugged):
    pair = unplugged
    pair.nft(table(chain("prerouting", "fib saddr oif missing drop")))
    pair.check(forwarded(transit(V4, src=V4.near(2, 10)), 1, reason="slow_rule"),
               forwarded(transit(V4, src=V4.far(2)), 1), dropped(transit(V4, src=V4.far(99))))


def test_longer_prefixes_stay_fast_while_the_default_route_has_no_carrier(unplugged):
    pair = unplugged
    pair.ip(f"route add default via {V4.gateway(2)} metric 1",
            f"route add default via {V4.gateway(1)} metric 2")
    pair.nft(table(chain("prerouting", "fib saddr . iif oif missing drop")))
    pair.check(forwarded(transit(V4), 1),
               lost(arriving(udp(V4, V4.new_source(), src=V4.far(99)), 1), "slow_rule"))


def test_a_loose_reverse_path_over_equal_paths_is_fast(pair, family):
    pair.ip(f"route add {family.network(5)} nexthop via {family.gateway(1)} "
            f"nexthop via {family.gateway(2)}")
    pair.nft(table(chain("prerouting", "fib saddr oif missing drop")))
    pair.check(forwarded(transit(family, src=family.far(5)), 1))


def test_each_of_many_customers_can_have_a_mark_and_a_dscp(pair):
    pair.nft(table(
        chain("prerouting", *(rule for number in range(1, 400) for rule in (
            f"udp sport {number} meta mark set {number} ip dscp set {number % 64}",
            f"udp sport {number} ip6 dscp set {number % 64}",
            f"udp dport {number} meta mark set mark and 0xffff or {number << 16}"))),
        f"chain after {{ type filter hook prerouting priority 1; mark {399 << 16 | 399} drop; }}"))
    assert_no_slow_rule(pair)
    for family in FAMILIES:
        before, after = (({"tos": 1}, {"tos": 15 << 2 | 1}) if family is V4 else
                         ({"tc": 1, "fl": 7}, {"tc": 15 << 2 | 1, "fl": 7}))
        fields = {"src": family.new_source(), "sport": 399}
        pair.check(dropped(transit(family, dport=399, **fields)),
                   Probe(arriving(transit(family, dport=397, **fields, **before)),
                         [leaving(transit(family, dport=397, **fields, **after), 1)], None))


@pytest.mark.parametrize("statement", ["ip6 flowlabel set 5", "ip6 ecn set ce"])
def test_a_write_that_some_kernels_refuse_is_left_to_linux(pair, statement):
    pair.nft(table(chain("prerouting", f"udp dport 666 {statement} drop")))
    frames = [arriving(transit(V6, dport=666))]
    assert pair.fwd.exchange(frames) == pair.linux.exchange(frames)
    assert pair.fwd.reasons == {"slow_rule": 1}


@pytest.mark.parametrize("rule", ["udp dport @ports drop", "udp dport vmap @verdicts"])
def test_of_a_set_with_counters_only_the_members_go_to_linux(pair, family, rule):
    pair.nft(table("set ports { type inet_service; flags interval; counter; }",
                   "map verdicts { type inet_service : verdict; counter; }",
                   chain("forward", rule)))
    pair.nft("add element inet filter ports { 600-700 }\n"
             "add element inet filter verdicts { 666 : drop }")
    pair.check(lost(transit(family, dport=666), "slow_rule"), forwarded(transit(family), 1))
    assert "packets 1 " in pair.fwd.inside.run("nft", "list", "ruleset")
    assert "counters" in answer(pair.fwd, "firewall")["rules"][0]["cause"]


def test_an_inverted_lookup_runs_no_counters_and_is_fast(pair, family):
    pair.nft(table("set ports { type inet_service; counter; elements = { 5000 }; }",
                   chain("prerouting", "udp dport != @ports drop")))
    pair.check(dropped(transit(family, dport=666)), forwarded(transit(family), 1))
    assert "packets 0 " in pair.linux.inside.run("nft", "list", "ruleset")


def test_iptables_matches_on_the_frame_and_the_tos_are_fast(pair, family):
    rules = ["-m pkttype --pkt-type broadcast", "-m tos --tos 0x11/0x3f",
             f"-m mac ! --mac-source {mac(0, GATEWAY)}",
             "-m pkttype ! --pkt-type multicast -p udp --dport 666"]
    for router in pair:
        router.inside.run("iptables-nft-restore" if family is V4 else "ip6tables-nft-restore",
                          stdin="".join(["*raw\n", *(f"-A PREROUTING {rule} -j DROP\n"
                                                     for rule in rules), "COMMIT\n"]))
        router.sync()
    tos = "tos" if family is V4 else "tc"
    pair.check(forwarded(transit(family, **{tos: 0x10}), 1), dropped(transit(family, dport=666)),
               dropped(transit(family, **{tos: 0x51})), dropped(arriving(transit(family), 2)))


def test_a_rule_about_ipv4_options_costs_other_packets_nothing(pair):
    pair.nft(table(chain("prerouting", "ip option lsrr exists drop", "ip option rr ptr 4 drop",
                         "ip option ssrr missing udp dport 666 drop")))
    assert_no_slow_rule(pair)
    pair.check(*(forwarded(transit(family), 1) for family in FAMILIES),
               dropped(transit(V4, dport=666)), forwarded(transit(V6, dport=666), 1))


def test_a_rule_goes_on_after_a_verdict_maps_continue(pair, family):
    pair.nft(table("map verdicts { type inet_service : verdict; "
                   "elements = { 1 : continue, 2 : accept }; }",
                   chain("prerouting", "udp dport vmap @verdicts meta mark set 1",
                         "meta mark 1 drop")))
    pair.check(dropped(transit(family, dport=1)), forwarded(transit(family, dport=2), 1),
               forwarded(transit(family, dport=3), 1))


def test_a_chain_that_has_the_priority_of_nat_is_called_slow(pair):
    pair.nft(table("chain source { type nat hook postrouting priority 100; masquerade; }",
                   "chain late { type filter hook postrouting priority 100; counter; }"))
    slow, = (chain for chain in answer(pair.fwd, "firewall")["policies"] if not chain["fast"])
    assert slow["chain"] == "late" and "priority of NAT" in slow["cause"]
