"""Bonds of twins: against a Linux partner by LACP, and held to Linux in the other modes."""

import json
from collections import defaultdict
from dataclasses import replace
from functools import partial

import pytest
from lab.namespace import Namespace
from lab.waiting import LabError

from rig.firewall.checks import assert_counts_as_linux, chain, dropped
from rig.frames import arriving, routed, udp
from rig.pair import fwd_router
from rig.plan import FAMILIES, ROUTER, V4, mac
from rig.probes import DROP, SMALL_BUCKET, Probe, assert_told, forwarded, lost, tc
from rig.routers import FwdRouter
from rig.topologies import STACKED, Topology, bond

MAC = mac(1, ROUTER)  # the bond's
LACP = "mode 802.3ad lacp_rate fast miimon 100 xmit_hash_policy layer3+4"
ACTIVE_BACKUP = Topology({1: "bond1"}, bond("bond1", "mode active-backup miimon 100", 1, 2))

dpdk_ports_only = pytest.mark.parametrize("module_guest_pair", ["tap"], indirect=True)


def states(fwd):
    return [member["state"] for member in fwd.stats()["bonds"][0]["members"]]


def leaving_by(member, reason=None, size=100):
    frames = [arriving(udp(family, family.far(1), size)) for family in FAMILIES]
    return [Probe(frame, [routed(frame, 1)._replace(port=member)], reason) for frame in frames]


def entering_by(member, reason=None, is_forwarded=True):
    frames = [arriving(udp(family, family.new_source(), src=family.far(1)), member, MAC)
              for family in FAMILIES]
    return [Probe(frame, [routed(frame, 0)] * is_forwarded, reason) for frame in frames]


class Flows:
    """Packets of many flows to the bond, taking turns. Each flow's grow by a byte."""

    COUNT, SIZES = 16, range(100, 104)

    def __init__(self):
        sources = {family: family.new_source() for family in FAMILIES}
        self._sent = {
            (family, sport, size): arriving(udp(family, family.far(1), size, sport,
                                                src=sources[family]))
            for size in self.SIZES for family in FAMILIES for sport in range(1, self.COUNT + 1)}
        self._names = {routed(frame, 1).data: name for name, frame in self._sent.items()}

    def members(self, fwd):
        """The member of each flow, once all of it has left there in order, and none by Linux."""
        seen, before = defaultdict(list), fwd.inside.forwarded()
        for member, data in fwd.exchange(list(self._sent.values())):
            if name := self._names.get(data):
                seen[name[:2]].append((member, name[2]))
        assert fwd.inside.forwarded() == before
        assert len(seen) == len(FAMILIES) * self.COUNT
        for packets in seen.values():
            assert packets == [(packets[0][0], size) for size in self.SIZES]
        return {flow: packets[0][0] for flow, packets in seen.items()}


@pytest.mark.long
def test_lacp_with_a_linux_partner(guest, guest_pair):
    def await_states(*wanted):
        """Without a sync, which would have fwd look for what Linux does not announce."""
        guest.wait_for(f"the members to be {wanted}", lambda: tuple(states(fwd)) == wanted)

    def partners_ports():
        shown = json.loads(fwd.outside.run("ip", "-json", "-details", "link", "show", "partner"))
        return shown[0]["linkinfo"]["info_data"].get("ad_info", {}).get("num_ports")

    fwd, flows = guest_pair.fwd, Flows()
    fwd.outside.ip(f"link add partner up type bond {LACP}",
                   *(f"link set wire{port} {step}" for port in (1, 2)
                     for step in ("down", "master partner")))
    with Topology({1: "bond1"}, bond("bond1", LACP, 1, 2)).built_on([fwd]):
        guest.wait_for("the partner to have both links", lambda: partners_ports() == 2)
        await_states("active", "active")
        spread = flows.members(fwd)
        for family in FAMILIES:
            assert {member for (of, _), member in spread.items() if of is family} == {1, 2}
        probes = entering_by(1) + entering_by(2)
        assert {probe.outcome[0] for probe in probes} \
            <= set(fwd.exchange([probe.frame for probe in probes]))
        assert set(fwd.reasons) <= {"routing_protocol"}, "only LACP is Linux's"
        assert "802.3ad, layer3+4: em1 active, em2 active" in fwd.daemon.ask("ports")

        fwd.set_cable(1, False)
        await_states("down", "active")
        assert set(flows.members(fwd).values()) == {2}
        fwd.set_cable(1, True)
        guest.wait_for("the partner to have both links", lambda: partners_ports() == 2)
        await_states("active", "active")
        assert flows.members(fwd) == spread

        # The link stays, and only LACP's silence tells.
        fwd.outside.run("nft", "--file", "-",
                        stdin=chain("egress", "meta protocol 0x8809 drop", device="wire2"))
        await_states("active", "backup")
        assert set(flows.members(fwd).values()) == {1}
        fwd.outside.run("nft", "flush ruleset")
        fwd.outside.ip("link delete partner", "link set wire1 up", "link set wire2 up")


def test_active_backup(guest_pair):
    with ACTIVE_BACKUP.built_on(guest_pair) as pair:
        assert states(pair.fwd) == ["active", "backup"] and pair.fwd.stats()["notices"] == []
        pair.check(*leaving_by(1), *entering_by(1), *entering_by(2, "slow_port", False))
        pair.ip("link set bond1 type bond active_slave em2")
        pair.check(*leaving_by(2), *entering_by(2), *entering_by(1, "slow_port", False))
        pair.ip("link set bond1 type bond all_slaves_active 1")
        pair.check(*leaving_by(2), *entering_by(2), *entering_by(1))


@pytest.mark.long
def test_the_ports_follow_what_the_bond_gives_its_members_also_after_a_restart(guest):
    def assert_in_the_bond():
        assert [(port["mac"], port["mtu"], port["bond"]) for port in fwd.stats()["ports"][1:]] \
            == [(MAC, 1400, "bond1")] * 2
        # A TAP of this kernel claims 10 Mb/s by itself.
        assert "Speed: 10000Mb/s" in fwd.inside.run("ethtool", "bond1")

    with fwd_router(partial(guest.call, FwdRouter), jumbo=True) as fwd:
        assert "state UP" in fwd.inside.ip("link show em0")
        fwd.ip(*ACTIVE_BACKUP.links, "link set bond1 mtu 1400")
        assert_in_the_bond()
        assert fwd.daemon.stop() == 0
        fwd.start_again()
        assert_in_the_bond()
        assert "nothing has changed" in fwd.daemon.ask("reload")
        fwd.inside.run("sed", "-i", "s/mtu = 1500/mtu = 1450/", str(fwd.daemon.config))
        with pytest.raises(LabError, match="is in force"):
            fwd.daemon.ask("reload")
        assert "[port em1] mtu = 1450: its bond gives it its MTU" in fwd.daemon.log()
        assert_in_the_bond()


@dpdk_ports_only
def test_what_concerns_one_member(guest_pair):
    topology = Topology({1: "bond1"}, bond("bond1", "mode active-backup all_slaves_active 1", 1, 2))
    with topology.built_on(guest_pair) as pair:
        tc(pair, "qdisc add dev em2 clsact")
        tc(pair, "filter add dev em2 ingress", *DROP)
        pair.check(*leaving_by(1), *entering_by(1), *entering_by(2, "slow_port", False))
        assert_told(pair.fwd, "em2 has a tc bpf filter on ingress")
        tc(pair, "qdisc delete dev em2 clsact")

        tc(pair, f"qdisc add dev em1 {SMALL_BUCKET}")
        pair.check(*leaving_by(1, "slow_port"), *entering_by(1),
                   lost(udp(V4, V4.far(1), 1400), "slow_port"))
        tc(pair, "qdisc delete dev em1 root")

        pair.ip("link add em2.7 link em2 type vlan id 7")
        pair.check(*leaving_by(1), *entering_by(1), *entering_by(2, "slow_port"))
        assert_told(pair.fwd, "the vlan interface em2.7 takes frames from em2")
        pair.ip("link delete em2.7")
        pair.check(*leaving_by(1), *entering_by(1), *entering_by(2))


@dpdk_ports_only
def test_a_member_that_is_no_twin_leaves_sending_to_linux(guest_pair):
    with ACTIVE_BACKUP.built_on(guest_pair) as pair:
        pair.ip("link add other type veth peer name its_peer", "link set other master bond1")
        pair.check(*leaving_by(1, "slow_port"), *entering_by(1))
        assert_told(pair.fwd, "bond1's member other is none of fwd's ports")
        pair.ip("link delete other")
        pair.check(*leaving_by(1))


@pytest.mark.parametrize("options, out, into, cause", [
    ("mode balance-rr", "slow_port", None, "bond1 is in mode balance-rr"),
    ("mode active-backup arp_interval 600000", None, "slow_port", "bond1's ARP monitor")],
    ids=["round_robin", "arp_monitor"])
@dpdk_ports_only
def test_what_fwd_cannot_do_as_the_bond_does(guest_pair, options, out, into, cause):
    with Topology({1: "bond1"}, bond("bond1", options, 1)).built_on(guest_pair) as pair:
        pair.check(*leaving_by(1, out), *entering_by(1, into))
        assert_told(pair.fwd, cause)


@dpdk_ports_only
def test_a_container_on_a_bond_gets_its_frames(guest, guest_pair):
    """Its MAC makes the members promiscuous, and not the bond."""
    with ACTIVE_BACKUP.built_on([guest_pair.fwd]) as (fwd,), \
            guest.call(Namespace, "container") as container:
        container.silence()
        fwd.ip(f"link add eth0 link bond1 address {mac(1, 99)} netns {container.name} type macvlan")
        container.ip("link set eth0 up", f"address add {V4.near(1, 99)} dev eth0")
        fwd.sync()
        fwd.exchange([arriving(udp(V4, V4.near(1, 99)), 1, mac(1, 99))])
        assert container.counters()["UdpNoPorts"] == 1
        container.ip("link delete eth0")


@dpdk_ports_only
def test_netdev_chains_on_every_level(guest_pair):
    """Each counts what the earlier ones let through, so their order shows too."""
    places = [*(("ingress", name) for name in ("em0", "bond0", "bond0.10", "top0")),
              *(("egress", name) for name in ("top1", "bond1.20", "bond1", "em1"))]
    rules = "".join(chain(hook, f"udp sport 4000 counter udp dport {666 + level} drop",
                          device=f'"{name}"', name=f"level{level}")
                    for level, (hook, name) in enumerate(places))
    with replace(STACKED, ruleset=rules).built_on(guest_pair) as pair:
        pair.check(*(forwarded(udp(family, family.far(port)), port)
                     for family in FAMILIES for port in (1, 2)),
                   *(dropped(udp(family, family.far(1), dport=666 + level))
                     for family in FAMILIES for level in range(len(places))))
        assert_counts_as_linux(pair)
