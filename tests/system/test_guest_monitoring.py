"""Samples and counters of a VLAN on a bond, which only the guest's kernel has."""

from functools import partial

import pytest
from lab.waiting import wait_for

from rig.frames import arriving, udp
from rig.pair import fwd_router
from rig.plan import V4
from rig.routers import FwdRouter
from rig.sflow import Collector
from rig.wire import Frame, with_tag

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
