"""The demo's packets, as capture files for the generator to replay."""

import struct
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address
from pathlib import Path

UDP, TTL = 17, 64
SMALLEST_FRAME = 60  # 64 bytes with its CRC


def checksum(data: bytes) -> bytes:
    return (0xffff - int.from_bytes(data) % 0xffff).to_bytes(2)


def udp_frame(to_mac: str, from_mac: str, source: IPv4Address | IPv6Address,
              destination: IPv4Address | IPv6Address, ports: tuple[int, int]) -> bytes:
    """The smallest UDP frame of the addresses' family."""
    macs = bytes.fromhex((to_mac + from_mac).replace(":", ""))
    addresses = source.packed + destination.packed
    length = SMALLEST_FRAME - 14 - 20 if source.version == 4 else 8
    udp = struct.pack("!3H", *ports, length)
    udp += checksum(addresses + struct.pack("!2H", UDP, length) + udp) + bytes(length - 8)
    if source.version == 6:
        return macs + struct.pack("!HIH2B", 0x86dd, 6 << 28, length, UDP, TTL) + addresses + udp
    start = struct.pack("!2B3H2B", 0x45, 0, 20 + length, 0, 0, TTL, UDP)
    return macs + b"\x08\x00" + start + checksum(start + addresses) + addresses + udp


def write_capture(path: Path, frames: Iterable[bytes]) -> Path:
    header = struct.pack("=I2H4I", 0xa1b2c3d4, 2, 4, 0, 0, 65535, 1)  # pcap 2.4, Ethernet
    path.write_bytes(header + b"".join(struct.pack("=4I", 0, 0, len(frame), len(frame)) + frame
                                       for frame in frames))
    return path
