"""Samples, counters and metrics of bonds, VLANs and VRFs, which only the guest's kernel has."""

from functools import partial

import pytest
from lab.waiting import wait_for

from rig.frames import arriving, udp
from rig.pair import fwd_router
from rig.plan import V4
from rig.promises import of_json
from rig.routers import FwdRouter
from rig.sflow import Collector
from rig.wire import Frame, with_tag
from web.client import DASHBOARD, get

pytestmark = pytest.mark.long

BOND_MAC, GATEWAY, PORT = "02:00:00:00:77:01", "198.18.77.2", 6343
SETUP = (
    f"link add bond0 address {BOND_MAC} up type bond mode balance-xor xmit_hash_policy layer3+4",
    *(f"link set em{port} {change}" for port in (1, 2) for change in ("down", "master bond0")),
    "link add vlan7 link bond0 up type vlan id 7", "address add 198.18.77.1/24 dev vlan7",
    f"neighbor add {GATEWAY} lladdr 02:00:00:00:77:02 dev vlan7",
    f"route add {V4.network(7)} via {GATEWAY}")


def test_both_are_known_by_their_ifindexes_and_a_bond_keeps_its_count_when_a_member_leaves(guest):
    def rows():
        """What fwd-snmp is told."""
        return {row["name"]: row for row in fwd.daemon.request("interfaces")}

    sections = {"sflow": {"collector": f"127.0.0.1:{PORT}", "rate": 1, "interval": 1}}
    with fwd_router(partial(guest.call, FwdRouter), sections=sections) as fwd, \
            guest.call(Collector, fwd.outside, port=PORT) as collector:
        fwd.ip(*SETUP)
        em0, em1, em2, bond, vlan = map(fwd.inside.ifindex, ("em0", "em1", "em2", "bond0", "vlan7"))
        wait_for("both members", lambda: rows()["vlan7"]["megabits"] == 20_000)
        inward = with_tag(arriving(udp(V4, "198.18.200.9", src=V4.far(7)), dst=BOND_MAC).data, 7)
        fwd.exchange([arriving(udp(V4, V4.far(7))), *[Frame(1, inward)] * 2, Frame(2, inward)])
        assert sorted((flow.source, flow.input, flow.output, flow.vlans, flow.next_hop)
                      for flow in collector.await_flows(4)) == [
            (em0, em0, vlan, (0, 7), GATEWAY),
            *((member, vlan, em0, (7, 0), V4.gateway(0)) for member in (em1, em1, em2))]

        expected = {"bond0": (bond, 3, 3 * 118), "vlan7": (vlan, 3, 3 * 114)}
        wait_for("their counter samples", lambda: set(expected.values()) <= {
            (sample.ifindex, *sample.traffic[:2]) for sample in collector.read().counters})
        fwd.ip("link set em1 nomaster")
        assert {name: (row["ifindex"], row["in_packets"], row["in_octets"])
                for name, row in rows().items() if name in expected} == expected


VIRTUAL_MAC = "00:00:5e:00:01:07"
METRICS = """
fwd_bond_info{bond="bond0",mode="balance-xor",hash_policy="layer3+4"} 1
fwd_bond_up{bond="bond0"} 1
fwd_bond_member_active{bond="bond0",port="em1"} 1
fwd_bond_member_active{bond="bond0",port="em2"} 0
fwd_bond_slow_path{bond="bond0",family="ipv4",cause=""} 0
fwd_bond_slow_egress{bond="bond0",cause=""} 0
fwd_vlan_received_packets_total{vlan="vlan7"} 3
fwd_vlan_received_bytes_total{vlan="vlan7"} 342
fwd_vlan_sent_packets_total{vlan="vlan7"} 1
fwd_vlan_sent_bytes_total{vlan="vlan7"} 114
fwd_macvlan_info{macvlan="virtual",lower="em0",mac="00:00:5e:00:01:07"} 1
fwd_macvlan_up{macvlan="virtual"} 1
fwd_macvlan_received_packets_total{macvlan="virtual"} 2
fwd_macvlan_received_bytes_total{macvlan="virtual"} 228
fwd_macvlan_sent_packets_total{macvlan="virtual"} 0
fwd_macvlan_sent_bytes_total{macvlan="virtual"} 0
fwd_vrf_table{vrf="blue"} 70
fwd_vrf_interface_info{vrf="blue",interface="virtual"} 1
""".strip().splitlines()
# What releases/0.1.0/promises.txt lacks, as it was recorded on a kernel without VLANs.
VLAN_OF_0_1_0 = {".name string", ".port string", ".id number", ".link boolean", ".mtu number",
                 ".slow_path.ipv4 null", ".slow_path.ipv6 string"}


def test_each_kind_of_interface_has_its_metrics_and_a_vlan_its_json(guest):
    with fwd_router(partial(guest.call, FwdRouter), sections=DASHBOARD) as fwd:
        # Without IPv6, Linux sends nothing of its own by the new interfaces.
        fwd.inside.sysctl({"ipv6/conf/default/disable_ipv6": 1})
        fwd.ip(*SETUP, "link add blue up type vrf table 70",
               f"link add virtual link em0 address {VIRTUAL_MAC} master blue up type macvlan",
               "route add blackhole default vrf blue")
        fwd.ip("link set em2 down")
        fwd.await_link(2, False)
        wait_for("one active member", lambda: ["active", "down"] == [
            member["state"] for member in fwd.daemon.stats()["bonds"][0]["members"]])
        inward = with_tag(arriving(udp(V4, "198.18.200.9", src=V4.far(7)), dst=BOND_MAC).data, 7)
        fwd.exchange([arriving(udp(V4, V4.far(7))), *[Frame(1, inward)] * 3,
                      *[arriving(udp(V4, V4.far(7)), dst=VIRTUAL_MAC)] * 2])
        wait_for("the last frames to be counted",
                 lambda: 'packets_total{macvlan="virtual"} 2\n'
                 in guest.call(get, fwd.outside, "/metrics"))
        lines = guest.call(get, fwd.outside, "/metrics").splitlines()
        assert [line for line in METRICS if line not in lines] == []
        assert VLAN_OF_0_1_0 <= set(of_json("", fwd.daemon.stats()["vlans"][0]))
