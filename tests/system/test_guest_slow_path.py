"""The causes of the slow path that only the guest's kernel has.

Each test holds packets to Linux's answer, finds the cause named, and sees the fast path return.
"""

import lzma

import pytest
from lab.namespace import Namespace
from scapy.layers.inet import fragment

from guest import packages
from rig.connections import Udp
from rig.frames import arriving, leaving, udp
from rig.gateway import Gateway
from rig.plan import FAMILIES, HOST, ROUTER, V4, mac
from rig.probes import (DROP, SMALL_BUCKET, Probe, assert_fast, assert_slow, assert_told, forwarded,
                        lost, others_are_fast, tc)
from rig.topologies import TOPOLOGIES, Topology
from rig.unnamed import UnnamedNamespace

DNS = 53


def assert_all_is_fast(pair):
    pair.fwd.sync()
    assert pair.fwd.stats()["notices"] == []
    assert_fast(pair, *FAMILIES)


def run(pair, command):
    for router in pair:
        router.inside.run(*command.split())


def test_ipvs_in_nat_mode_gives_replies_the_virtual_address(guest, guest_pair, family):
    pair, client = guest_pair, family.new_source()
    virtual, real = family.near(0, ROUTER), family.near(1, HOST)
    service, server = (f"{one}:{DNS}" if family is V4 else f"[{one}]:{DNS}"
                       for one in (virtual, real))
    request, balanced = (udp(family, to, src=client, dport=DNS) for to in (virtual, real))
    reply, masqueraded = (udp(family, client, src=by, sport=DNS, dport=4000)
                          for by in (real, virtual))

    run(pair, f"ipvsadm --add-service --udp-service {service} --scheduler rr")
    run(pair, f"ipvsadm --add-server --udp-service {service} --real-server {server} --masquerading")
    pair.fwd.daemon.await_log("IPVS")
    pair.fwd.sync()
    assert_told(pair.fwd, "IPVS has services or connections")
    assert [router.exchange([arriving(request)]) for router in pair] \
        == [[leaving(balanced, 1, mac(1, HOST))]] * 2
    pair.check(Probe(arriving(reply, 1), [leaving(masqueraded, 0)], "slow_port"))

    pair.sysctl({"ipv4/vs/expire_nodest_conn": 1})  # or the connection would stay for minutes
    run(pair, "ipvsadm --clear")
    for router in pair:
        guest.wait_for("the connection to end",
                       lambda: "UDP" not in router.inside.proc("ip_vs_conn"))
    assert_all_is_fast(pair)
    pair.check(forwarded(reply, 0, into=1))


@pytest.mark.parametrize("kind, place", [
    ("ipvlan mode l2", "moved_out"), ("ipvlan mode l3", "made_elsewhere"),
    ("ipvlan mode l3s", "moved_out"), ("macvlan mode passthru", "moved_out")])
def test_a_container_on_a_twin_gets_its_packets(guest, guest_pair, kind, place):
    """The router has a route to the container's addresses, by which fwd must not send them."""
    pair = guest_pair
    with guest.call(Namespace, "container") as one, guest.call(Namespace, "container") as other:
        containers = dict(zip(pair, (one, other)))
        for router, container in containers.items():
            container.sysctl({"ipv6/conf/default/router_solicitations": 0})
            if place == "made_elsewhere":
                router.inside.ip(f"link add top link em0 netns {container.name} type {kind}")
            else:
                router.inside.ip(f"link add top link em0 type {kind}",
                                 f"link set top netns {container.name}")
            container.ip("link set top up",
                         *(f"address add {family.far(1)} dev top" for family in FAMILIES))
        pair.fwd.sync()
        assert_told(pair.fwd, f"the {kind.split()[0]} interface top, in another namespace, "
                              "takes frames from em0")
        for family in FAMILIES:
            assert_slow(pair, family, lost(udp(family, family.far(1)), "slow_port"),
                        *others_are_fast(family))
        for container in containers.values():
            counters = container.counters()
            assert (counters["UdpNoPorts"], counters["Udp6NoPorts"]) == (1, 1)
            container.ip("link delete top")
        assert_all_is_fast(pair)


def test_an_ipvlan_beside_its_twin(guest_pair):
    """Packets for its addresses come in by it, and so meet its settings and not the twin's."""
    guest_pair.ip("link add top link em0 up type ipvlan mode l2")
    assert_told(guest_pair.fwd, "the ipvlan interface top takes frames from em0")
    for family in FAMILIES:
        assert_slow(guest_pair, family,
                    forwarded(udp(family, family.far(1)), 1, reason="slow_port"),
                    *others_are_fast(family))
    guest_pair.ip("link delete top")
    assert_all_is_fast(guest_pair)


def test_the_fast_path_returns_when_a_container_ends_with_its_ipvlan(guest, guest_pair):
    fwd = guest_pair.fwd
    with guest.call(Namespace, "container") as container:
        fwd.ip(f"link add top link em0 netns {container.name} type ipvlan")
        assert_told(fwd, "the ipvlan interface top")
    guest.wait_for("the fast path", lambda: not fwd.stats()["notices"])
    assert_all_is_fast(guest_pair)


def test_an_ipvlan_in_a_namespace_that_cannot_be_reached(guest, guest_pair):
    fwd = guest_pair.fwd
    with guest.call(UnnamedNamespace, "container") as container:
        fwd.ip(f"link add top link em0 netns {container.name} type ipvlan")
        assert_told(fwd, "a namespace that fwd cannot read takes frames from em0")
        assert_slow(guest_pair, V4, forwarded(udp(V4, V4.far(1)), 1, reason="slow_port"),
                    *others_are_fast(V4))
    guest.wait_for("the fast path", lambda: not fwd.stats()["notices"])
    assert_all_is_fast(guest_pair)


def test_a_module_from_outside_the_tree_is_a_cause_unless_linux_lists_its_hooks(guest, guest_pair):
    """It is the kernel's own, without its signature and the mark of the tree."""
    fwd = guest_pair.fwd
    file = next(packages.kernel().glob("lib/modules/*/kernel/lib/crc7.ko*"))
    module = lzma.decompress(file.read_bytes()) if file.suffix == ".xz" else file.read_bytes()
    (guest.folder / "crc7.ko").write_bytes(
        module.replace(b"intree=Y", b"foreign=").removesuffix(b"~Module signature appended~\n"))
    guest.run("insmod crc7.ko")
    fwd.sync()
    if any(packages.kernel().glob("lib/modules/*/kernel/net/netfilter/nfnetlink_hook.ko*")):
        assert_all_is_fast(guest_pair)
    else:
        assert_told(fwd, "module crc7 may have a netfilter hook: "
                         "its file in /lib/modules is another")
        guest_pair.check(forwarded(udp(V4, V4.far(1)), 1, reason="slow_port"))
    guest.run("rmmod crc7")
    guest.wait_for("the fast path", lambda: not fwd.stats()["notices"])


def test_a_ct_rule_in_a_bridge_table_has_linux_filter_whole_datagrams(guest_pair):
    guest_pair.nft("table ip t { chain forward { type filter hook forward priority 0; "
                   "ip frag-off & 0x3fff != 0 drop; }; }")
    packet = udp(V4, V4.far(1), size=200)
    parts = [arriving(part) for part in fragment(packet, 104)]
    assert [router.exchange(parts) for router in guest_pair] == [[], []]
    guest_pair.nft("table bridge b { chain c { ct state new; }; }")
    assert [len(router.exchange(parts)) for router in guest_pair] == [len(parts)] * 2
    guest_pair.nft("flush ruleset")


def test_a_twin_under_a_bridge(guest_pair):
    links = [f"link add top address {mac(0, ROUTER)} type bridge mcast_snooping 0",
             "link set em0 down", "link set em0 master top", "link set em0 up"]
    with Topology({0: "top"}, links).built_on(guest_pair) as pair:
        assert_told(pair.fwd, "enslaved")
        for family in FAMILIES:
            back = udp(family, family.new_source(), src=family.far(1))
            assert_slow(pair, family, forwarded(udp(family, family.far(1)), 1, reason="slow_port"),
                        forwarded(back, 0, into=1, reason="slow_route"),
                        forwarded(udp(family, family.far(2), src=family.far(1)), 2, into=1))
    assert_all_is_fast(guest_pair)


def large(port, is_shaped):
    """Too large for SMALL_BUCKET, in both families."""
    packets = [udp(family, family.far(port), size=1400) for family in FAMILIES]
    return [lost(one, "slow_port") if is_shaped else forwarded(one, port) for one in packets]


def test_a_shaper_on_a_twin_gets_what_leaves_by_its_vlans(guest_pair):
    with TOPOLOGIES["to_two_vlans_of_one_twin"].built_on(guest_pair) as pair:
        tc(pair, f"qdisc add dev em1 {SMALL_BUCKET}")
        pair.check(*large(1, is_shaped=True), *large(2, is_shaped=True),
                   forwarded(udp(V4, V4.far(1)), 1, reason="slow_port"),
                   forwarded(udp(V4, V4.new_source(), src=V4.far(1)), 0, into=1))
        assert_told(pair.fwd, "em1 has a tbf qdisc")
        tc(pair, "qdisc delete dev em1 root")
        pair.check(*large(1, is_shaped=False), *large(2, is_shaped=False))
        assert_all_is_fast(pair)


def test_a_shaper_on_a_vlan_slows_no_other_vlan_of_its_twin(guest_pair):
    with TOPOLOGIES["to_two_vlans_of_one_twin"].built_on(guest_pair) as pair:
        tc(pair, f"qdisc add dev em1.20 {SMALL_BUCKET}")
        pair.check(*large(1, is_shaped=True), *large(2, is_shaped=False), *others_are_fast(V4),
                   forwarded(udp(V4, V4.far(1)), 1, reason="slow_port"))
        assert_told(pair.fwd, "em1.20 has a tbf qdisc")
        tc(pair, "qdisc delete dev em1.20 root")
        pair.check(*large(1, is_shaped=False))
        assert_all_is_fast(pair)


@pytest.mark.long
def test_a_tc_filter_on_a_vlan_or_below_it(guest_pair):
    with TOPOLOGIES["between_vlans"].built_on(guest_pair) as pair:
        # A twin's filters see the type of the tag, and a VLAN's that of the packet.
        for interface, direction, protocol in (
                ("em0", "ingress", "802.1q"), ("em0.10", "ingress", "ip"),
                ("em1", "egress", "802.1q"), ("em1.10", "egress", "ip")):
            tc(pair, f"qdisc add dev {interface} clsact")
            assert_fast(pair, V4)
            tc(pair, f"filter add dev {interface} {direction} protocol {protocol}", *DROP)
            pair.check(lost(udp(V4, V4.far(1)), "slow_port"), *others_are_fast(V4))
            assert_told(pair.fwd, f"{interface} has a tc bpf filter on {direction}")
            tc(pair, f"qdisc delete dev {interface} clsact")
            assert_all_is_fast(pair)


@pytest.mark.long
def test_a_flowtable_goes_on_translating_after_the_rules_have_gone(guest_pair, family):
    gateway, connection = Gateway(*guest_pair), Udp(family)
    gateway.nft("""table inet filter {
        flowtable shortcut { hook ingress priority 0; devices = { em0, em1 }; }
        chain input { type filter hook input priority 0; ct state invalid drop; }
        chain transit { type filter hook forward priority 0; flow add @shortcut; }
        chain out { type nat hook postrouting priority srcnat; oifname "em1" masquerade; }
    }""")
    gateway.open(connection)
    gateway.nft("flush chain inet filter transit; delete chain inet filter transit; "
                "flush chain inet filter out; delete chain inet filter out")
    assert_told(gateway.fwd, "conntrack still has entries that NAT translates")
    before = [router.inside.forwarded() for router in gateway]
    assert gateway.carry(connection) == 2
    assert [router.inside.forwarded() for router in gateway] == before, "the flowtable, and not IP"
    gateway.nft("delete table inet filter")
    gateway.conntrack("--flush")
    assert_all_is_fast(gateway)
    gateway.check(forwarded(udp(family, family.far(1)), 1))
