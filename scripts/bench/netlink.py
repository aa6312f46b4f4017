"""Gives Linux routes as fast as a routing daemon does, which `ip -batch` cannot; and elements."""

import os
import socket
import struct
from collections.abc import Sequence

from lab.namespace import Namespace
from lab.waiting import LabError

RTM_NEWROUTE, REQUEST_CREATE_REPLACE = 24, 0x501
RTA_DST, RTA_GATEWAY, RTA_NH_ID = 1, 5, 30
MAIN_BGP_UNIVERSE_UNICAST = (254, 186, 0, 1)
BATCH = 500

NETLINK_NETFILTER, NFTABLES, NFPROTO_IPV4 = 12, 10, 2
BATCH_BEGIN, BATCH_END, NEWSETELEM, DELSETELEM = 16, 17, NFTABLES << 8 | 12, NFTABLES << 8 | 14
REQUEST, NESTED = 1, 0x8000


def route(prefix: str, gateway: str | int) -> bytes:
    """The request that adds or replaces a route. A number is that of a nexthop object."""
    network, length = prefix.split("/")
    family = socket.AF_INET6 if ":" in network else socket.AF_INET
    way = ((RTA_NH_ID, struct.pack("I", gateway)) if isinstance(gateway, int)
           else (RTA_GATEWAY, socket.inet_pton(family, gateway)))
    body = struct.pack("8BI", family, int(length), 0, 0, *MAIN_BGP_UNIVERSE_UNICAST, 0) + b"".join(
        struct.pack("HH", 4 + len(value), kind) + value
        for kind, value in ((RTA_DST, socket.inet_pton(family, network)), way))
    return struct.pack("IHHII", 16 + len(body), RTM_NEWROUTE, REQUEST_CREATE_REPLACE, 0, 0) + body


def _attribute(kind: int, value: bytes) -> bytes:
    return struct.pack("HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)


def _netfilter_message(kind: int, family: int, attributes: bytes = b"") -> bytes:
    body = struct.pack("!BxH", family, NFTABLES) + attributes
    return struct.pack("IHHII", 16 + len(body), kind, REQUEST, 0, 0) + body


def elements(kind: int, table: str, name: str, keys: Sequence[bytes]) -> bytes:
    """The transaction that adds or deletes keys in a set of an `ip` table."""
    listed = b"".join(_attribute(1 | NESTED, _attribute(1 | NESTED, _attribute(1, key)))
                      for key in keys)  # each an element, with a key, with a value
    names = _attribute(1, f"{table}\0".encode()) + _attribute(2, f"{name}\0".encode())
    return (_netfilter_message(BATCH_BEGIN, 0)
            + _netfilter_message(kind, NFPROTO_IPV4, names + _attribute(3 | NESTED, listed))
            + _netfilter_message(BATCH_END, 0))


def element(kind: int, table: str, name: str, address: str) -> bytes:
    return elements(kind, table, name, [socket.inet_aton(address)])


class Netlink(socket.socket):
    def __init__(self, namespace: Namespace, protocol: int = socket.NETLINK_ROUTE) -> None:
        with namespace.entered():
            super().__init__(socket.AF_NETLINK, socket.SOCK_RAW, protocol)

    def apply(self, requests: Sequence[bytes]) -> None:
        """Linux has carried them out when this returns, and answers only to refuse."""
        for start in range(0, len(requests), BATCH):
            self.send(b"".join(requests[start:start + BATCH]))
        try:
            code, = struct.unpack_from("i", self.recv(4096, socket.MSG_DONTWAIT), 16)
        except BlockingIOError:
            return
        raise LabError(f"Linux refused a change: {os.strerror(-code)}")
