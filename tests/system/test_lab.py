"""What the other tests take for granted of the lab's namespaces."""

import socket

import pytest
from lab.namespace import Namespace

from rig.plan import HOST, ROUTER, V6


@pytest.mark.parametrize("verb", ["add", "replace"])
def test_a_new_ipv6_address_is_the_source_of_the_very_next_packet(namespace, verb):
    """Duplicate detection holds the address back, as a busy machine does without it."""
    with Namespace("host") as host:
        host.sysctl({"ipv6/conf/default/accept_dad": 1})
        host.plug_into(namespace, "wire")
        host.ip(f"address {verb} {V6.address(0, HOST)} dev eth0")
        with host.open_socket(socket.AF_INET6, socket.SOCK_DGRAM) as client:
            client.connect((V6.near(0, ROUTER), 9))
            assert client.getsockname()[0] == V6.near(0, HOST)
