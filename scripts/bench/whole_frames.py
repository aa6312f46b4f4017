"""Traffic in which each frame comes with the frame that must leave for it.

tests/bench/simnic/traffic.h describes the file.
"""

import struct
from collections.abc import Iterator, Sequence
from socket import IPPROTO_UDP
from typing import NamedTuple

from bench.frames import BAD, CRC, HEAD, HOPS, PORTS, hop_mac, port_mac
from lab.traffic import TTL

LENGTH, SLOT = {4: 60, 6: 78}, {4: 64, 6: 80}
PORT_MACS = [bytes.fromhex(port_mac(port).replace(":", "")) for port in PORTS]
HOP_MACS = [bytes.fromhex(hop_mac(hop).replace(":", "")) for hop in range(HOPS)]


class Flow(NamedTuple):
    source: int
    destination: int
    sport: int
    dport: int
    protocol: int = IPPROTO_UDP

    def reply(self) -> "Flow":
        return Flow(self.destination, self.source, self.dport, self.sport, self.protocol)


class Packet(NamedTuple):
    arrives: Flow
    leaves: Flow
    hop: int  # of its route
    passes: bool = True


def checksum(data: bytes) -> int:
    return -int.from_bytes(data) % 0xffff


def datagram(family: int, flow: Flow, index: int, ttl: int) -> bytes:
    """A frame from its EtherType on, which ends with `index`. TCP's is an ACK."""
    width, size = (4, LENGTH[4] - 34) if family == 4 else (16, LENGTH[6] - 54)
    addresses = flow.source.to_bytes(width) + flow.destination.to_bytes(width)
    before = (struct.pack("!3H", flow.sport, flow.dport, size) if flow.protocol == IPPROTO_UDP
              else struct.pack("!2H2I2H", flow.sport, flow.dport, 1, 1, 0x5010, 512))
    after = index.to_bytes(4, "little").rjust(size - len(before) - 2, b"\0")
    total = checksum(addresses + struct.pack("!2H", flow.protocol, size) + before + after)
    if total == 0 and flow.protocol == IPPROTO_UDP:
        total = 0xffff
    if family == 6:
        header = struct.pack("!HIH2B", 0x86dd, 6 << 28, size, flow.protocol, ttl)
    else:
        header = struct.pack("!H2BHI2B", 0x0800, 0x45, 0, 20 + size, 0, ttl, flow.protocol)
        header += checksum(header[2:] + addresses).to_bytes(2)
    return header + addresses + before + total.to_bytes(2) + after


class WholeFrames:
    """The first half of the packets arrives on port 0. Their number is a power of two."""

    def __init__(self, family: int, packets: Sequence[Packet]) -> None:
        self._family, self._packets = family, packets
        self.per_port = len(packets) // len(PORTS)
        self.frame_size = LENGTH[family] + CRC

    def good_share(self) -> float:
        return sum(packet.passes for packet in self._packets) / len(self._packets)

    def frames(self, port: int) -> Iterator[bytes]:
        for index in range(port * self.per_port, (port + 1) * self.per_port):
            yield (PORT_MACS[port] + HOP_MACS[port]
                   + datagram(self._family, self._packets[index].arrives, index, TTL))

    def _forwarded(self, index: int) -> bytes:
        _, flow, hop, _ = self._packets[index]
        return HOP_MACS[hop] + PORT_MACS[hop % 2] + datagram(self._family, flow, index, TTL - 1)

    def leaving(self, port: int) -> Iterator[bytes | None]:
        """What must leave for each of the port's frames."""
        for index in range(port * self.per_port, (port + 1) * self.per_port):
            yield self._forwarded(index) if self._packets[index].passes else None

    def _verdicts(self) -> Iterator[bytes]:
        for index, (_, _, hop, passes) in enumerate(self._packets):
            yield (self._forwarded(index).ljust(SLOT[self._family] - 1, b"\0")
                   + bytes((hop | BAD * (not passes),)))

    def file(self) -> bytes:
        templates = [next(self.frames(port))[:HEAD].ljust(HEAD, b"\0") * 4 for port in PORTS]
        header = struct.pack("=IB??57x", self.per_port, HOPS - 1, False, True)
        arriving = (frame.ljust(SLOT[self._family], b"\0")
                    for port in PORTS for frame in self.frames(port))
        return b"".join([*templates, header, *arriving, *self._verdicts()])
