"""Building frames, and reading what comes back.

Every address is given in full, as Scapy would otherwise look for it on the machine's own network.
"""

import socket
from ipaddress import ip_address
from typing import NamedTuple

from scapy.layers.inet import ICMP, IP, UDP
from scapy.layers.inet6 import (ICMPv6EchoRequest, ICMPv6ND_NA, ICMPv6ND_NS,
                                ICMPv6NDOptDstLLAddr, IPv6)
from scapy.layers.l2 import ARP, Ether
from scapy.utils import checksum

from rig.plan import FAMILIES, GATEWAY, PORTS, ROUTER, V4, V6, mac
from rig.wire import Frame

IPV4, IPV6, ARP_TYPE = b"\x08\x00", b"\x86\xdd", b"\x08\x06"
OWN_ADDRESSES = {ip_address(family.near(port, ROUTER)).packed
                 for family in FAMILIES for port in PORTS}

ICMP_KINDS = {
    4: {(0, 0): "echo reply", (3, 0): "no route", (3, 1): "host unreachable",
        (3, 3): "port unreachable", (3, 4): "too big", (3, 13): "prohibited",
        (11, 0): "time exceeded", (12, 0): "parameter problem"},
    6: {(129, 0): "echo reply", (1, 0): "no route", (1, 1): "prohibited", (1, 2): "beyond scope",
        (1, 3): "host unreachable", (1, 4): "port unreachable", (2, 0): "too big",
        (3, 0): "time exceeded", (4, 2): "parameter problem"},
}


class Icmp(NamedTuple):
    """A message from the router itself."""
    port: int
    to: str
    kind: str
    mtu: int = 0


class Solicitation(NamedTuple):
    """The router asks for a MAC address, by ARP or neighbour discovery."""
    port: int
    target: str


class Advertisement(NamedTuple):
    """The router tells its MAC address."""
    port: int
    target: str
    mac: str


def header(family, dst, src=None, ttl=64, **fields):
    src = src or family.new_source()
    if family is V4:
        return IP(src=src, dst=dst, ttl=ttl, **fields)
    return IPv6(src=src, dst=dst, hlim=ttl, **fields)


def _pattern(size):
    return (bytes(range(251)) * (size // 251 + 1))[:max(size, 0)]


def udp(family, dst, size=100, sport=4000, dport=5000, **fields):
    """An IP packet of `size` bytes, whose payload shows any byte that is out of place."""
    packet = header(family, dst, **fields)
    packet.add_payload(UDP(sport=sport, dport=dport))  # `/` would copy both
    # Scapy finds a length by building the packet, which is most of what many tests spend.
    headers = len(packet) if "options" in fields else 28 if family is V4 else 48
    packet.add_payload(_pattern(size - headers))
    return packet


def unfragmentable(family, dst, size):
    return udp(family, dst, size, **({"flags": "DF"} if family is V4 else {}))


def echo_request(family, dst, **fields):
    message = ICMP() / b"are you there" if family is V4 else ICMPv6EchoRequest(data=b"anyone")
    return header(family, dst, **fields) / message


def _macs(dst, src):
    return bytes.fromhex((dst + src).replace(":", ""))


def framed(packet, port, dst, src):
    # No field holds a range or a random value. Told so, Scapy does not copy each layer to build it.
    for layer in packet.iterpayloads():
        layer.explicit = 1
    ethertype = IPV4 if isinstance(packet, IP) else IPV6
    return Frame(port, _macs(dst, src) + ethertype + bytes(packet))


def arriving(packet, port=0, dst=None):
    return framed(packet, port, dst or mac(port, ROUTER), mac(port, GATEWAY))


def _ipv4_payload_offset(data):
    return 14 + 4 * (data[14] & 15)


def set_checksum(data):
    """Of the IPv4 header in a frame's bytearray."""
    data[24:26] = bytes(2)
    data[24:26] = checksum(bytes(data[14:_ipv4_payload_offset(data)])).to_bytes(2)


def routed(frame, port, dst=None, src=None):
    """The frame in which a router sends on what it got, with the checksum computed afresh."""
    data = bytearray(_macs(dst or mac(port, GATEWAY), src or mac(port, ROUTER)) + frame.data[12:])
    if data[12:14] == IPV4:
        data[22] -= 1
        set_checksum(data)
    else:
        data[21] -= 1
    return Frame(port, bytes(data))


def leaving(packet, port, dst=None, src=None):
    return routed(arriving(packet), port, dst, src)


def solicitation(family, port, host):
    """A host asks for the router's MAC address."""
    own, target = family.near(port, host), family.near(port, ROUTER)
    if family is V4:
        packet = (Ether(src=mac(port, host), dst="ff:ff:ff:ff:ff:ff")
                  / ARP(op="who-has", hwsrc=mac(port, host), psrc=own, pdst=target))
    else:
        packet = (Ether(src=mac(port, host), dst="33:33:ff:00:00:01")
                  / header(V6, "ff02::1:ff00:1", own, ttl=255) / ICMPv6ND_NS(tgt=target))
    return Frame(port, bytes(packet))


def advertisement(family, port, address, lladdr):
    """A neighbour answers the router's solicitation."""
    router = family.near(port, ROUTER)
    if family is V4:
        packet = ARP(op="is-at", hwsrc=lladdr, psrc=address, hwdst=mac(port, ROUTER), pdst=router)
    else:
        packet = (header(V6, router, address, ttl=255) / ICMPv6ND_NA(tgt=address, R=1, S=1, O=1)
                  / ICMPv6NDOptDstLLAddr(lladdr=lladdr))
    return Frame(port, bytes(Ether(src=lladdr, dst=mac(port, ROUTER)) / packet))


def _is_own_icmp4(data):
    return data[12:14] == IPV4 and data[23] == 1 and data[26:30] in OWN_ADDRESSES


def comparable(frame):
    """Blanks the one field that Linux draws at random: the ID of its own IPv4 packets."""
    data = frame.data
    if not _is_own_icmp4(data) or checksum(data[14:_ipv4_payload_offset(data)]):
        return frame
    return Frame(frame.port, data[:18] + bytes(2) + data[20:24] + bytes(2) + data[26:])


def _icmp(port, version, to, message):
    kind = ICMP_KINDS[version].get((message[0], message[1]), f"{message[0]}/{message[1]}")
    mtu = int.from_bytes(message[6:8]) if kind == "too big" else 0
    return Icmp(port, str(ip_address(to)), kind, mtu)


def meaning(frame):
    """What a test can predict: the gist of the router's own messages, and all of anything else."""
    port, data = frame
    if data[12:14] == ARP_TYPE:
        if data[21] == 1:
            return Solicitation(port, socket.inet_ntoa(data[38:42]))
        return Advertisement(port, socket.inet_ntoa(data[28:32]), data[22:28].hex(":"))
    if _is_own_icmp4(data):
        return _icmp(port, 4, data[30:34], data[_ipv4_payload_offset(data):])
    if data[12:14] == IPV6 and data[20] == 58:
        if data[54] == 135:
            return Solicitation(port, str(ip_address(data[62:78])))
        if data[54] == 136:
            return Advertisement(port, str(ip_address(data[62:78])), data[80:86].hex(":"))
        if data[22:38] in OWN_ADDRESSES or data[22:24] == b"\xfe\x80":
            return _icmp(port, 6, data[38:54], data[54:])
    return frame
