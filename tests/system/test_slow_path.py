"""Whatever would make Linux forward differently sends transit through Linux, while it lasts."""

import re
import resource
from contextlib import contextmanager
from pathlib import Path

import pytest
from lab.waiting import wait_for

from rig import plan
from rig.frames import arriving, leaving, udp
from rig.pair import fwd_router, other_kinds_only_if_full
from rig.plan import FAMILIES, HOST, V4, V6, mac, neighbor
from rig.probes import Probe, forwarded, lost

pytestmark = other_kinds_only_if_full


def assert_fast(pair, *families):
    for family in families:
        assert pair.fwd.port_stats(0)["slow_path"][family.name] is None
        pair.check(forwarded(udp(family, family.far(1)), 1))


def assert_slow(pair, family, *probes):
    assert pair.fwd.port_stats(0)["slow_path"][family.name]
    pair.check(*probes)


def test_ipv4_forwarding_is_turned_off_on_one_port(own_pair):
    own_pair.sysctl({"ipv4/conf/em0/forwarding": 0})
    assert_slow(own_pair, V4, lost(udp(V4, V4.far(1)), "slow_port"),
                forwarded(udp(V4, V4.new_source(), src=V4.far(1)), 0, into=1))
    assert_fast(own_pair, V6)
    own_pair.sysctl({"ipv4/conf/em0/forwarding": 1})
    assert_fast(own_pair, V4)


def test_forwarding_is_turned_off_everywhere(own_pair):
    for family, other in (FAMILIES, FAMILIES[::-1]):
        own_pair.sysctl({f"{family}/conf/all/forwarding": 1})
        own_pair.sysctl({f"{family}/conf/all/forwarding": 0})
        assert_slow(own_pair, family, lost(udp(family, family.far(1)), "slow_port"))
        assert_fast(own_pair, other)
        own_pair.sysctl({f"{family}/conf/all/forwarding": 1})
        assert_fast(own_pair, family)


def test_force_forwarding_overrides_the_namespaces_switch_on_one_port(own_pair):
    if not Path("/proc/sys/net/ipv6/conf/lo/force_forwarding").exists():
        pytest.skip("needs Linux 6.17")
    own_pair.sysctl({"ipv6/conf/all/forwarding": 1})
    own_pair.sysctl({"ipv6/conf/all/forwarding": 0})
    own_pair.sysctl({"ipv6/conf/em0/force_forwarding": 1})
    assert_fast(own_pair, V6)
    own_pair.check(lost(arriving(udp(V6, V6.far(2), src=V6.far(1)), 1), "slow_port"))


def test_ipv6_is_disabled_on_one_port(own_pair):
    own_pair.sysctl({"ipv6/conf/em0/disable_ipv6": 1})
    assert_slow(own_pair, V6, lost(udp(V6, V6.far(1)), "slow_port"))
    assert_fast(own_pair, V4)


def test_a_policy_rule(own_pair, family):
    special = family.new_source()

    def rule(verb):
        for router in own_pair:
            router.inside.run("ip", f"-{family.version}", "rule", verb, "from", special,
                              "table", "7")
            router.sync()

    own_pair.ip(f"route add {family.default} via {family.gateway(2)} table 7")
    rule("add")
    assert_slow(own_pair, family,
                forwarded(udp(family, family.far(1), src=special), 2, reason="slow_port"),
                forwarded(udp(family, family.far(1)), 1, reason="slow_port"))
    rule("delete")
    own_pair.check(forwarded(udp(family, family.far(1), src=special), 1))


@pytest.mark.parametrize("hook", ["forward", "prerouting", "postrouting"])
def test_a_firewall_chain(own_pair, hook):
    own_pair.nft(f"""table inet filter {{
        chain transit {{ type filter hook {hook} priority 0; udp dport 666 drop; }}
    }}""")
    for family in FAMILIES:
        assert_slow(own_pair, family, lost(udp(family, family.far(1), dport=666), "slow_port"),
                    forwarded(udp(family, family.far(1)), 1, reason="slow_port"))
    own_pair.nft("delete table inet filter")
    assert_fast(own_pair, *FAMILIES)


def test_only_an_empty_chain_that_accepts_is_harmless(own_pair):
    own_pair.nft("""table inet filter {
        chain input { type filter hook input priority 0; udp dport 666 drop; }
        chain transit { type filter hook forward priority 0; policy accept; }
    }""")
    assert_fast(own_pair, *FAMILIES)
    own_pair.nft("chain inet filter transit { policy drop; }")
    for family in FAMILIES:
        assert_slow(own_pair, family, lost(udp(family, family.far(1)), "slow_port"))


def test_a_twin_in_a_bridge(own_pair):
    own_pair.ip(f"link add br0 address {mac(0, 1)} type bridge mcast_snooping 0",
                "address flush dev em0 scope global", "link set em0 master br0", "link set br0 up",
                *(line.replace("em0", "br0")
                  for line in plan.addresses(0) + plan.neighbors(0) + plan.routes(0)))
    own_pair.sysctl({"ipv4/conf/br0/forwarding": 1})
    for router in own_pair:
        router.exchange([])
    for family in FAMILIES:
        back = udp(family, family.new_source(), src=family.far(1))
        assert_slow(own_pair, family, forwarded(udp(family, family.far(1)), 1, reason="slow_port"),
                    forwarded(back, 0, into=1, reason="slow_route"))
    own_pair.ip("link delete br0")
    own_pair.restore(0)
    assert_fast(own_pair, *FAMILIES)


def test_a_bridge_of_two_twins_switches_frames_for_other_macs(own_pair):
    own_pair.ip("link add br0 type bridge mcast_snooping 0", "link set em0 master br0",
                "link set em1 master br0", "link set br0 up")
    frame = arriving(udp(V4, V4.near(0, HOST)), dst=mac(0, HOST))
    own_pair.check(Probe(frame, [frame._replace(port=1)], "promiscuous"))


def test_a_route_out_of_an_interface_that_is_no_twin(own_pair, family):
    own_pair.ip(f"route add {family.default} via {family.gateway(2)}")
    packet = udp(family, family.far(50))
    for router in own_pair:
        router.ip(f"link add em9 address {mac(9, 1)} up type veth "
                  f"peer name wire9 netns {router.outside.name}")
        router.outside.ip("link set wire9 up")
        router.ip(*plan.addresses(9), neighbor(family.gateway(9), 9, mac(9, 2)),
                  f"route add {family.network(50)} via {family.gateway(9)}")
        router.add_wire(9)
    own_pair.check(forwarded(packet, 9, reason="slow_route"))

    own_pair.ip("link delete em9")
    for router in own_pair:
        router.live_ports.remove(9)
    own_pair.check(forwarded(packet, 2))


@contextmanager
def ipsec_policy(pair, family):
    selector = f"src {family.sources} dst {family.network(1)} dir fwd"
    pair.ip(f"xfrm policy add {selector} action block")
    yield
    pair.ip(f"xfrm policy delete {selector}")


def test_an_ipsec_policy(own_pair, family):
    with ipsec_policy(own_pair, family):
        assert_slow(own_pair, family, lost(udp(family, family.far(1)), "slow_port"),
                    forwarded(udp(family, family.far(2)), 2, reason="slow_port"))
    assert_fast(own_pair, family)


def test_a_legacy_iptables_rule(own_pair, family):
    for router in own_pair:
        router.inside.run("iptables-legacy" if family is V4 else "ip6tables-legacy",
                          "-A", "FORWARD", "-d", family.far(1), "-j", "DROP")
    wait_for("fwd to notice", lambda: own_pair.fwd.port_stats(0)["slow_path"][family.name])
    assert_slow(own_pair, family, lost(udp(family, family.far(1)), "slow_port"),
                forwarded(udp(family, family.far(2)), 2, reason="slow_port"))
    for told in (own_pair.fwd.daemon.log(), own_pair.fwd.daemon.ask("stats")):
        assert re.search("transit is left to Linux, because .*iptables-legacy", told)


def test_a_firewall_that_cannot_be_read_is_not_bypassed(own_pair):
    fwd = own_pair.fwd
    pid = fwd.daemon.pid
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    # poll() refuses more descriptors than the limit, so that cannot be 0.
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (8, limits[1]))
    fwd.daemon.await_log("or could not be read")
    resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
    fwd.daemon.await_log("transit is back on the fast path")


def test_the_bypass_key_lets_transit_escape_only_what_it_names(kind):
    packet = udp(V4, V4.far(1))
    with fwd_router(sections={"fwd": {"bypass": "firewall"}}, **kind) as fwd:
        fwd.inside.run("nft", "add table inet filter; add chain inet filter transit "
                              "{ type filter hook forward priority 0; policy drop; }")
        fwd.sync()
        assert fwd.exchange([arriving(packet)]) == [leaving(packet, 1)]
        assert "bypasses that, as configured" in fwd.daemon.ask("stats")
        fwd.ip("rule add from 198.18.9.0/24 table 9")
        assert (fwd.exchange([arriving(packet)]), fwd.reasons) \
            == ([], {} if fwd.xdp else {"slow_port": 1})
