"""VRFs on the fast path, on the guest's kernel."""

from functools import partial

import pytest
from lab.waiting import wait_for
from scapy.layers.inet6 import ICMPv6ND_RS

from rig import vrfs
from rig.bgp import BIRD, FRR, FRR_JAIL
from rig.churn import PolicyChurn
from rig.connections import REPLY, Tcp, Udp
from rig.control import answer
from rig.firewall.checks import chain
from rig.firewall.trial import seeds
from rig.frames import arriving, header, udp
from rig.gateway import FILTER, NAT, Gateway
from rig.hosts import HOST as PEER
from rig.hosts import attach_host
from rig.pair import fwd_router, router_pair_in
from rig.plan import FAMILIES, HOST, PORTS, ROUTER, V4, V6, mac
from rig.policies import Policy, rules, via
from rig.probes import SMALL_BUCKET, answered, forwarded, lost, tc
from rig.routers import FwdRouter
from rig.served import ServingRouter, service

RED, BLUE = vrfs.TABLES.values()


@pytest.fixture(scope="module")
def module_pair(guest):
    """A pair of its own, since the rule that comes with the first VRF stays."""
    with router_pair_in(guest) as pair:
        for router in pair:
            guest.call(vrfs.make_vrfs, router)
            guest.call(vrfs.arrange, router, "red", "blue", None)
        yield pair


@pytest.fixture
def pair(module_pair):
    """em0 is in red, em1 in blue, and em2 in the main VRF."""
    return module_pair


def test_a_miss_falls_through_to_main_unless_the_vrf_has_a_last_resort(pair):
    def to(network):
        return [udp(family, family.far(network)) for family in FAMILIES]

    pair.check(*(forwarded(packet, 2) for packet in to(2)),
               *(answered(packet, "no route", "no_route") for packet in to(1)))
    last = [f"unreachable {family.default} metric 4278198272 vrf red" for family in FAMILIES]
    pair.ip(*(f"route add {route}" for route in last))
    seen = pair.fwd.exchange([arriving(packet) for packet in to(1) + to(2)])
    assert {frame.port for frame in seen} == {0} and pair.fwd.reasons == {"reject_route": 4}
    pair.ip(*(f"route delete {route}" for route in last))


def test_a_route_leaks_by_another_vrfs_interface_or_by_its_device(pair):
    leaks = [route for family in FAMILIES for route in (
        f"{family.network(30)} {via(family, 1)} vrf red", f"{family.subnet(1)} dev em1 vrf red",
        f"{family.network(1)} dev blue vrf red")]
    pair.ip(*(f"route add {route}" for route in leaks))
    pair.check(*(probe for family in FAMILIES for probe in (
        forwarded(udp(family, family.far(30)), 1),
        forwarded(udp(family, family.near(1, HOST)), 1, mac(1, HOST)),
        forwarded(udp(family, family.far(1)), 1))))
    assert pair.fwd.daemon.ask("verify").startswith("fwd agrees")
    told = answer(pair.fwd, "route", "get", V4.far(1), "--vrf", "red")
    assert (told["in"], told["out"], told["ip_rule"]["vrf"]) == ("em0", "em1", "blue")
    pair.ip(*(f"route delete {route}" for route in leaks))


def test_a_route_to_a_vrfs_device_passes_its_egress_chain_and_qdisc(pair):
    def to(port, size=100):
        return [udp(family, family.far(1), size, dport=port) for family in FAMILIES]

    leaks = [f"{family.network(1)} dev blue vrf red" for family in FAMILIES]
    pair.ip(*(f"route add {route}" for route in leaks))
    pair.nft(chain("egress", "udp dport 666 drop", device="blue"))
    pair.check(*(lost(packet, "slow_route") for packet in to(666)),
               *(forwarded(packet, 1, reason="slow_route") for packet in to(667)))
    pair.nft("flush ruleset")
    tc(pair, f"qdisc add dev blue {SMALL_BUCKET}")
    pair.check(*(lost(packet, "slow_route") for packet in to(667, 1400)))
    tc(pair, "qdisc delete dev blue root")
    pair.check(*(forwarded(packet, 1) for packet in to(666, 1400)))
    pair.ip(*(f"route delete {route}" for route in leaks))


def test_neighbor_discovery_in_transit_meets_the_rules_for_its_own_interface(pair):
    """All other IPv6 in a VRF meets those for the VRF's device."""
    def solicitation():
        return header(V6, V6.far(2)) / ICMPv6ND_RS()

    rules(pair, V6, "add priority 100 iif em0 blackhole")
    pair.check(lost(solicitation(), "blackhole"), forwarded(udp(V6, V6.far(2)), 2), at_once=True)
    rules(pair, V6, "delete priority 100", "add priority 100 iif red blackhole")
    pair.check(forwarded(solicitation(), 2), lost(udp(V6, V6.far(2)), "blackhole"), at_once=True)
    rules(pair, V6, "delete priority 100")


def test_fwdctl_and_the_stats_know_each_vrfs_table(pair):
    assert {(route["prefix"], route["kind"], route["table"])
            for route in answer(pair.fwd, "routes", "--vrf", "blue", "198.18.0.0/15")} == {
        (str(V4.subnet(1)), "unicast", BLUE), (f"{V4.near(1, ROUTER)}/32", "local", BLUE),
        (f"{V4.near(1, 255)}/32", "broadcast", BLUE), (str(V4.network(1)), "unicast", BLUE)}
    assert {other["vrf"]: other["table"] for other in pair.fwd.stats()["tables"]["others"]} \
        == vrfs.TABLES


@pytest.mark.parametrize("seed", seeds(range(2)))
def test_random_rules_and_leaks_among_vrfs(pair, seed):
    is_tame = seed % 2 == 0
    forwarded, fast = Policy(seed, is_tame, vrfs.TABLES).check(pair, steps=2, packets=160)
    assert fast == forwarded > 0 if is_tame else fast <= forwarded


@pytest.mark.long
def test_a_translated_connection_between_vrfs_needs_its_leaks(pair):
    """Its flow tells the translation, and never the way."""
    gateway = Gateway(*pair)
    out, back = ([f"{network(family)} {via(family, port)} vrf {vrf}" for family in FAMILIES]
                 for network, port, vrf in ((lambda family: family.network(1), 1, "red"),
                                            (lambda family: family.sources, 0, "blue")))
    last = [f"blackhole {family.default} metric 9999 vrf blue" for family in FAMILIES]
    gateway.ip(*(f"route add {route}" for route in out + back + last))
    gateway.nft(FILTER.replace('"em0" accept', '"red" accept') + NAT)
    connections = [gateway.offload(Tcp(V4)), gateway.offload(Udp(V6))]
    gateway.ip(*(f"route delete {route}" for route in back))
    for connection in connections:
        gateway.assert_stopped(connection, REPLY)
    gateway.nft("flush ruleset")
    gateway.conntrack("--flush")
    gateway.ip(*(f"route delete {route}" for route in out + last))


def test_nothing_crosses_while_an_interface_changes_its_vrf(guest, pair):
    shuttle = guest.call(vrfs.Shuttle, pair.fwd)
    shuttle.move("blue")
    for vrf, new, old in (("red", 0, 1), ("blue", 1, 0)) * 2:
        seen = shuttle.move(vrf)
        assert {(0, 1), (1, 0)}.isdisjoint((out, into) for out, into, _, _ in seen)
        assert {(2, new), (new, 2)} <= {(out, into) for out, into, _, _ in seen}
        sent_by_then = min(sent for out, into, _, sent in seen if new in (out, into))
        assert not [number for out, into, number, _ in seen
                    if old in (out, into) and number > sent_by_then]
    assert pair.fwd.daemon.ask("verify").startswith("fwd agrees")
    guest.call(vrfs.arrange, pair.fwd, "red", "blue", None)


@pytest.mark.long
def test_random_changes_to_rules_vrfs_bonds_and_macvlans_leave_no_difference(guest):
    with fwd_router(partial(guest.call, FwdRouter)) as fwd:
        PolicyChurn(3, has_vrfs_and_bonds=True).check(fwd, rounds=4, changes=120)


@pytest.mark.long
def test_a_service_belongs_to_one_vrf(guest):
    in_red, in_main = 7, 8
    services = {"red": service("echo", in_red, vrf="red"), "main": service("echo", in_main)}
    with guest.call(ServingRouter, services) as router:
        guest.call(vrfs.make_vrfs, router)
        router.ip(*vrfs.joining(0, "red"))
        router.await_link(0, True)
        # Linux's own replies are untracked in the first of a VRF's two passes.
        router.inside.run("nft", "--file", "-", stdin=chain(
            "output", 'oifname "red" ct state != untracked drop',
            f'oifname "em0" tcp sport {in_red} ct state untracked drop'))
        router.sync()
        for family in range(len(FAMILIES)):
            assert [guest.call(vrfs.echoes_from, router, host, family, port)
                    for host in (router.west, router.east) for port in (in_red, in_main)] \
                == [True, False, False, True]
        stats = router.stats()
        assert {one["name"]: (one["vrf"], one["accepted"]) for one in stats["services"]} \
            == {"red": ("red", 2), "main": (None, 2)}
        assert stats["totals"]["punts"]["reply_unresolved"] >= 4
        assert stats["totals"]["punts"]["reply_slow_route"] == 0

        # Linux sends what has to pass a qdisc on the VRF's device, or goes by a rule for its port.
        tc([router], "qdisc add dev red root pfifo limit 100")
        for family in FAMILIES:
            rules([router], family, f"add priority 100 ipproto tcp sport {in_red} lookup {RED}")
        assert all(guest.call(vrfs.echoes_from, router, router.west, family, in_red)
                   for family in range(len(FAMILIES)))
        assert router.stats()["totals"]["punts"]["reply_slow_route"] >= 4


FRR_CONFIG = "router bgp 64500 vrf red\n no bgp ebgp-requires-policy\n" + "".join(f"""
 neighbor {family.near(1, PEER)} remote-as 64501
 address-family {family} unicast
  neighbor {family.near(1, PEER)} activate
 exit-address-family
""" for family in FAMILIES)

BIRD_CONFIG = f"router id {V4.near(1, PEER)}; protocol device {{}}\n" + "".join(f"""
protocol static {{ {family}; route {family.network(60)} blackhole; }}
protocol bgp {{
    local as 64501; neighbor {family.near(1, ROUTER)} as 64500; connect delay time 1;
    connect retry time 2; error wait time 1, 2; {family} {{ import none; export all; }};
}}""" for family in FAMILIES)


@pytest.mark.long
@pytest.mark.skipif(not (BIRD.exists() and FRR.exists()),
                    reason="BIRD and FRR are not unpacked: run sudo scripts/test --full")
def test_frr_runs_bgp_in_a_vrf(guest):
    def forwards():
        packets = [arriving(udp(family, family.far(60), dport=5555)) for family in FAMILIES]
        return [frame.port for frame in fwd.exchange(packets)
                if frame.data[-40:] in (packet.data[-40:] for packet in packets)
                and frame.port != 0] == [1, 1]

    def count_routes():
        return sum(len(answer(fwd, "routes", "--vrf", "red", str(family.network(60))))
                   for family in FAMILIES)

    with fwd_router(partial(guest.call, FwdRouter)) as fwd:
        guest.call(vrfs.make_vrfs, fwd)
        guest.call(vrfs.arrange, fwd, *["red"] * len(PORTS))
        peer = guest.call(attach_host, fwd, 1)
        guest.start(f"""
            cd {fwd.folder}
            cat >bird.conf <<'END'\n{BIRD_CONFIG}\nEND
            cat >bgpd.conf <<'END'\n{FRR_CONFIG}\nEND
            cat >jail <<'END'\n{FRR_JAIL}\nEND
            : >zebra.conf
            ip netns exec {peer.name} {BIRD}/sbin/bird -f -c bird.conf -s bird.ctl &
            for name in zebra bgpd; do
                ip netns exec {fwd.inside.name} unshare --mount sh -ec "$(cat jail)" $PWD \\
                    env LD_LIBRARY_PATH={FRR}/lib/x86_64-linux-gnu/frr {FRR}/lib/frr/$name \\
                    --user=root --group=root --vty_port=0 --log=stdout -f $PWD/$name.conf \\
                    --vty_socket=$PWD --socket=$PWD/zserv --pid_file=$PWD/$name.pid &
                until [ -e $name.vty ]; do sleep 0.2; done
            done
            wait""")
        try:
            wait_for("the routes", lambda: count_routes() == 2, patience=300)
            wait_for("traffic to follow them", forwards)
            before = fwd.inside.forwarded()
            assert forwards() and fwd.inside.forwarded() == before
            assert fwd.daemon.ask("verify").startswith("fwd agrees")
            peer.end_processes()
            wait_for("the routes to go", lambda: count_routes() == 0, patience=300)
            assert not forwards()
        finally:
            peer.end_processes()
            guest.run(f"kill -9 $(cat {fwd.folder}/bgpd.pid {fwd.folder}/zebra.pid)", check=False)
