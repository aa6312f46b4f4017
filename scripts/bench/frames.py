"""The benchmark's frames, in the form that tests/bench/simnic/traffic.h describes."""

import struct
from collections.abc import Iterator
from ipaddress import IPv4Address, IPv6Address

from lab.traffic import TTL, UDP

PORTS = (0, 1)
HOPS = 64  # hop H is a neighbour on port H % 2
# Beside the hop, in a flow's tag. Bad IPv4 has a wrong checksum, and bad IPv6 a hop limit of 1.
IPV6, BAD = 0x40, 0x80
HEAD, CRC = 64, 4

# No route leads back to these, so the router sends them no ICMP errors.
SOURCE_4, SOURCE_6 = IPv4Address("198.18.255.1"), IPv6Address("2001:db8:ffff::1")


def port_mac(port: int) -> str:
    return f"02:00:00:00:00:{port + 1:02x}"


def hop_mac(hop: int) -> str:
    return f"02:00:00:00:01:{hop:02x}"


def gateway(family: int, hop: int) -> str:
    return f"198.18.{hop % 2}.{hop + 1}" if family == 4 else f"2001:db8:{hop % 2}::{hop + 1:x}"


def port_addresses(port: int) -> list[str]:
    return [f"198.18.{port}.254/24", f"2001:db8:{port}::ffff/64"]


def template(port: int, tag: int, size: int) -> bytes:
    """A UDP frame of `size` bytes on the wire, or 68 if IPv6 needs them, without a destination."""
    macs = bytes.fromhex((port_mac(port) + hop_mac(port)).replace(":", ""))
    if tag & IPV6:
        length = max(size - CRC, HEAD) - 14 - 40
        header = (struct.pack("!HIH2B", 0x86dd, 6 << 28, length, UDP, 1 if tag & BAD else TTL)
                  + SOURCE_6.packed + IPv6Address(1).packed)
    else:
        length = size - CRC - 14 - 20
        header = (struct.pack("!H2B3H2BH", 0x0800, 0x45, 0, 20 + length, 0, 0, TTL, UDP, 0)
                  + SOURCE_4.packed + bytes(4))
    udp = struct.pack("!4H", 1024 + port, 9, length, 0xffff if tag & IPV6 else 0)
    return macs + header + udp + bytes(length - 8)


class Traffic:
    """Frames of one size. A flow is the 8 bytes in which one differs from its template."""

    def __init__(self, size: int, paths: int = 1) -> None:
        self.flows: list[bytes] = []  # the first half arrives on port 0
        self._sources: list[bytes] = []
        self._paths = paths
        self._templates = [[template(port, kind << 6, size) for kind in range(4)] for port in PORTS]
        self._header_sum = int.from_bytes(self._templates[0][0][14:26])

    def add(self, destination: int, tag: int, source: int | None = None) -> None:
        """Either every flow has a source of its own, and is IPv4, or none has."""
        if tag & IPV6:
            address = destination.to_bytes(6)
            self.flows.append(address + bytes((tag, sum(address) & 0xff)))
            return
        addresses = ((source or int(SOURCE_4)) << 32 | destination).to_bytes(8)
        checksum = -(self._header_sum + int.from_bytes(addresses) + (tag & BAD)) % 0xffff
        self.flows.append(addresses[4:] + struct.pack("!H2B", checksum, tag, sum(addresses) & 0xff))
        if source:
            self._sources.append(addresses[:4])

    def good_share(self) -> float:
        return sum(not flow[6] & BAD for flow in self.flows) / len(self.flows)

    def frames(self, port: int) -> Iterator[bytes]:
        half = len(self.flows) // 2
        for index in range(port * half, (port + 1) * half):
            flow = self.flows[index]
            frame = bytearray(self._templates[port][flow[6] >> 6])
            if flow[6] & IPV6:
                frame[38:44], frame[62:64] = flow[:6], flow[6:]
            else:
                frame[30:34], frame[24:26], frame[58:60] = flow[:4], flow[4:6], flow[6:]
            if self._sources:
                frame[26:30] = self._sources[index]
            yield bytes(frame)

    def file(self) -> bytes:
        templates = [frame[:HEAD].ljust(HEAD, b"\0") for port in self._templates for frame in port]
        header = struct.pack("=IB?58x", len(self.flows) // 2, HOPS - self._paths,
                             bool(self._sources))
        return b"".join([*templates, header, *self.flows, *self._sources])
