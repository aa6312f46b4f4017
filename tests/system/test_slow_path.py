"""Whatever would make Linux forward differently sends transit through Linux, while it lasts."""

import resource
import socket
from contextlib import contextmanager
from pathlib import Path

import pytest
from lab.waiting import wait_for

from rig import bpf, plan
from rig.frames import arriving, leaving, udp
from rig.pair import fwd_router, xdp_only_if_long
from rig.plan import FAMILIES, HOST, ROUTER, V4, V6, mac, neighbor
from rig.probes import Probe, assert_fast, assert_slow, assert_told, forwarded, lost

pytestmark = xdp_only_if_long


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


def legacy(router, family, *words):
    router.inside.run("iptables-legacy" if family is V4 else "ip6tables-legacy", "--wait", *words)


@pytest.mark.parametrize("chain", ["PREROUTING", "FORWARD", "POSTROUTING"])
def test_an_iptables_legacy_chain(own_pair, chain):
    def change(verb):
        words = f"-t mangle {verb} {chain} -p udp --dport 666 -j DROP".split()
        for router in own_pair:
            for family in FAMILIES:
                legacy(router, family, *words)
            router.sync()

    change("--append")
    for family in FAMILIES:
        assert_slow(own_pair, family, lost(udp(family, family.far(1), dport=666), "slow_port"),
                    forwarded(udp(family, family.far(1)), 1, reason="slow_port"))
    assert_told(own_pair.fwd, "iptables-legacy.*to switch.*iptables-nft")
    change("--delete")
    assert_fast(own_pair, *FAMILIES)


@pytest.mark.parametrize("change", ["-A FORWARD -j DROP", "-P FORWARD DROP"])
def test_a_change_to_iptables_legacy_is_noticed_unasked(own_pair, family, change):
    for router in own_pair:
        legacy(router, family, "-A", "INPUT", "-p", "tcp", "-j", "DROP")
    assert_fast(own_pair, family)
    for router in own_pair:
        legacy(router, family, *change.split())
    own_pair.fwd.daemon.await_log("an iptables-legacy chain sees transit traffic: FORWARD")
    assert_slow(own_pair, family, lost(udp(family, family.far(1)), "slow_port"))
    assert_told(own_pair.fwd, "iptables-legacy")


def test_sync_covers_what_linux_does_not_announce(own_pair):
    fwd = own_pair.fwd
    for _ in range(10):
        for policy in ("DROP", "ACCEPT"):
            legacy(fwd, V4, "-P", "FORWARD", policy)
            fwd.sync()
            assert bool(fwd.port_stats(0)["slow_path"]["ipv4"]) == (policy == "DROP")


def test_sync_covers_a_sysctl_and_without_it_fwd_follows_all_the_same(own_pair):
    fwd = own_pair.fwd
    for value in (1, 0) * 3:
        fwd.sysctl({"ipv4/ip_forward_use_pmtu": value})
        assert bool(fwd.port_stats(0)["slow_path"]["ipv4"]) == value
    fwd.inside.sysctl({"ipv4/ip_forward_use_pmtu": 1})
    wait_for("the slow path", lambda: fwd.port_stats(0)["slow_path"]["ipv4"])


def test_a_firewall_that_cannot_be_read_is_not_bypassed(own_pair):
    fwd = own_pair.fwd
    pid = fwd.daemon.pid
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    # poll() refuses more descriptors than the limit, so that cannot be 0.
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (8, limits[1]))
    fwd.daemon.await_log("iptables-legacy's tables could not be read")
    legacy(fwd, V4, "-A", "FORWARD", "-d", V4.far(1), "-j", "DROP")
    allowed = udp(V4, V4.far(2))
    before = fwd.inside.forwarded()
    # Without a descriptor to spare, fwd cannot be asked for its counters.
    for packet in (udp(V4, V4.far(1)), allowed):
        fwd.wire(0).send(arriving(packet).data)
    wait_for("Linux to forward one", lambda: fwd.inside.forwarded() > before)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
    assert fwd.exchange([]) == [leaving(allowed, 2)]
    legacy(fwd, V4, "-F")
    fwd.sync()
    assert_fast(own_pair, *FAMILIES)


@pytest.mark.parametrize("iptables", ["iptables-nft", "iptables-legacy"])
def test_a_flow_is_still_translated_after_its_nat_rule_has_gone(own_pair, family, iptables):
    def run(*commands):
        for router in own_pair:
            for command in commands:
                router.inside.run(*command.replace("IPT", tool).split())
            router.sync()

    tool = iptables if family is V4 else iptables.replace("ip", "ip6")
    packet = udp(family, family.far(1))
    translated = udp(family, family.far(1), src=family.near(1, ROUTER))
    flow = Probe(arriving(packet), [leaving(translated, 1)], "slow_port")

    def comes_out():
        return [router.exchange([flow.frame]) for router in own_pair]

    run("IPT -w -A INPUT -m conntrack --ctstate INVALID -j DROP",
        "IPT -w -t nat -A POSTROUTING -o em1 -j MASQUERADE")
    assert comes_out() == [flow.outcome] * 2
    run("IPT -w -t nat -F")
    assert comes_out() == [flow.outcome] * 2
    assert_told(own_pair.fwd, "entries that NAT translates")
    run("conntrack -F")
    wait_for("the fast path", lambda: not own_pair.fwd.port_stats(0)["slow_path"][family.name])
    own_pair.check(forwarded(packet, 1))


def test_the_routers_own_translated_connections_are_no_cause(own_pair):
    own_pair.nft(f"""table ip nat {{
        chain output {{ type nat hook output priority 0; udp dport 53 dnat to {V4.near(0, 1)}; }}
    }}""")
    fwd = own_pair.fwd
    with fwd.inside.open_socket(kind=socket.SOCK_DGRAM) as client:
        client.sendto(b"query", (V4.far(1), 53))
    assert "dport=53" in fwd.inside.run("conntrack", "-L", "--dst-nat")
    own_pair.nft("add table ip other")
    assert_fast(own_pair, V4)


def test_a_bpf_program_on_a_netfilter_hook(own_pair, family):
    if not bpf.has_netfilter_links():
        pytest.skip("needs Linux 6.4")
    with bpf.dropping_in_netfilter(own_pair.linux.inside, family):
        own_pair.fwd.sync()
        assert own_pair.fwd.port_stats(0)["slow_path"][family.name] is None, "another namespace's"
        with bpf.dropping_in_netfilter(own_pair.fwd.inside, family):
            own_pair.fwd.sync()
            assert_slow(own_pair, family, lost(udp(family, family.far(1)), "slow_port"))
            assert_told(own_pair.fwd, "BPF program on a netfilter hook")
    own_pair.fwd.sync()
    assert_fast(own_pair, family)


def test_forwarding_by_learned_path_mtus(own_pair):
    own_pair.sysctl({"ipv4/ip_forward_use_pmtu": 1})
    assert "ip_forward_use_pmtu is on" in own_pair.fwd.daemon.log()
    assert_slow(own_pair, V4, forwarded(udp(V4, V4.far(1)), 1, reason="slow_port"))
    assert_fast(own_pair, V6)


def test_the_bypass_key_lets_transit_escape_only_what_it_names(kind):
    packet = udp(V4, V4.far(1))
    with fwd_router(sections={"fwd": {"bypass": "firewall"}}, **kind) as fwd:
        fwd.inside.run("nft", "add table inet filter; add chain inet filter transit "
                              "{ type filter hook forward priority 0; policy drop; }")
        fwd.sync()
        assert fwd.exchange([arriving(packet)]) == [leaving(packet, 1)]
        assert "bypasses that, as configured" in fwd.daemon.ask("stats")
        fwd.ip("xfrm policy add src 198.18.9.0/24 dir fwd action block")
        assert (fwd.exchange([arriving(packet)]), fwd.reasons) \
            == ([], {} if fwd.xdp else {"slow_port": 1})
