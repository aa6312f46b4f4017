"""Connections on Debian's own kernel, which also has flowtables."""

import pytest

from rig.connections import PROTOCOLS, REPLY, REQUEST, Tcp, Udp
from rig.gateway import Gateway
from rig.plan import FAMILIES, V4
from rig.topologies import TOPOLOGIES
from rig.trains import TRAIN, exchange, spoil, train

pytestmark = pytest.mark.long


@pytest.fixture
def gateway(guest_pair):
    with Gateway(*guest_pair).in_use() as gateway:
        yield gateway


@pytest.mark.parametrize("module_guest_pair", ["tap"], indirect=True)
def test_connections_are_translated_and_closed_and_flow_add_does_nothing(gateway):
    for family in FAMILIES:
        for protocol in PROTOCOLS:
            gateway.offload(protocol(family))
    connection = gateway.offload(Tcp(V4))
    gateway.skip_ahead(connection, REQUEST, 3)
    gateway.carry(connection, [REQUEST], payload=b"", flags="RA")
    gateway.assert_state(connection, "CLOSE")

    gateway.nft("""
        add flowtable inet filter shortcut { hook ingress priority 0; devices = { em0, em1 }; }
        insert rule inet filter forward ct state established flow add @shortcut""")
    for protocol in (Tcp, Udp):
        connection = gateway.offload(protocol(V4))
        gateway.assert_fast(connection)
    gateway.nft("flush chain inet filter forward")
    assert gateway.fwd.exchange([connection.frame(REPLY)]) == []


@pytest.mark.parametrize("module_guest_pair", ["tap"], indirect=True)
def test_merged_segments_leave_a_vlan_as_they_came_by_another(guest_pair):
    with TOPOLOGIES["between_vlans"].built_on(guest_pair):
        # Only Linux runs a quota.
        guest_pair.nft("table inet slow { chain c { type filter hook forward priority 0; "
                       "quota 1 mbytes; }; }")
        for family in FAMILIES:
            frames = spoil(train(family, family.new_source(), family.far(1)))
            sent, writes = exchange(guest_pair.fwd, frames)
            assert sent == guest_pair.linux.exchange(frames) and len(sent) == TRAIN
            assert writes < TRAIN / 2
        guest_pair.nft("flush ruleset")
