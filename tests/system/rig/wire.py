"""Frames on the routers' wires. Free of Scapy, which the guest would take long to import."""

import socket
import struct
from typing import NamedTuple

ETH_P_ALL, SO_RCVBUFFORCE, SOL_PACKET = 3, 33, 263
PACKET_AUXDATA, PACKET_IGNORE_OUTGOING, TP_STATUS_VLAN_VALID = 8, 23, 0x10


class Frame(NamedTuple):
    port: int
    data: bytes

    def __repr__(self):
        from scapy.layers.l2 import Ether

        return (f"em{self.port}: {len(self.data)} bytes, {Ether(self.data).summary()}, "
                f"{self.data[:80].hex(' ', -2)}")


def is_listener_report(data):
    """Linux sends these MLD messages at random times."""
    return (len(data) > 62 and data[12:14] == b"\x86\xdd" and data[20] == 0 and data[54] == 58
            and data[62] == 143)


def with_tag(data, vlan):
    """VLAN 0 stands for no tag."""
    return data[:12] + struct.pack("!HH", 0x8100, vlan) + data[12:] if vlan else data


def packet_socket(namespace, interface, protocol):
    sock = namespace.open_socket(socket.AF_PACKET, socket.SOCK_RAW)
    sock.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 32 << 20)
    sock.setsockopt(SOL_PACKET, PACKET_IGNORE_OUTGOING, 1)
    sock.setsockopt(SOL_PACKET, PACKET_AUXDATA, 1)
    sock.bind((interface, protocol))
    return sock


def transmit(sock, data):
    sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)  # forgets that the link was once down
    sock.send(data)


def receive(sock):
    """Returns a frame without its tag, and the tag, which Linux moves to the ancillary data."""
    data, ((_, _, about),), _, _ = sock.recvmsg(65536, socket.CMSG_SPACE(20))
    status, tag = struct.unpack("I12xH2x", about)
    return data, tag if status & TP_STATUS_VLAN_VALID else 0
