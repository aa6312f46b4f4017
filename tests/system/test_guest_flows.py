"""Connections on Debian's own kernel, which also has flowtables."""

import pytest

from rig.connections import PROTOCOLS, REPLY, REQUEST, Tcp, Udp
from rig.gateway import Gateway
from rig.plan import FAMILIES, V4

pytestmark = pytest.mark.slow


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
