"""A collector that takes sFlow's datagrams apart. Free of pytest and Scapy, for the guest."""

import select
import socket
import struct
from ipaddress import ip_address
from types import SimpleNamespace

from lab.waiting import wait_for

from rig.wire import SO_RCVBUFFORCE

DISCARDED, TO_THE_ROUTER = 1 << 30, (1 << 30) - 1


class Xdr:
    def __init__(self, data):
        self.data = data

    def take(self, size):
        padded = size + -size % 4
        assert len(self.data) >= padded
        taken, self.data = self.data[:size], self.data[padded:]
        return taken

    def unpack(self, layout):
        return struct.unpack(f"!{layout}", self.take(struct.calcsize(f"!{layout}")))

    def word(self):
        return self.unpack("I")[0]

    def address(self):
        return str(ip_address(self.take({1: 4, 2: 16}[self.word()])))

    def parts(self):
        """The rest is a count, and that many formats with contents, each to be read to its end."""
        for _ in range(self.word()):
            kind, part = self.word(), Xdr(self.take(self.word()))
            yield kind, part
            assert part.data == b""
        assert self.data == b""


def _flow_sample(part):
    flow = SimpleNamespace(next_hop=None, masks=None, vlans=None)
    flow.sequence, flow.source, flow.rate, flow.pool, flow.lost, flow.input, flow.output = \
        part.unpack("7I")
    for kind, record in part.parts():
        if kind == 1:
            protocol, length, stripped = record.unpack("3I")
            assert (protocol, stripped) == (1, 4)
            flow.length, flow.header = length - stripped, record.take(record.word())
        elif kind == 1001:
            flow.vlans = record.unpack("4I")[::2]
        elif kind == 1002:
            flow.next_hop, flow.masks = record.address(), record.unpack("2I")
    return flow


def _counter_sample(part):
    sample = SimpleNamespace(sequence=part.word(), source=part.word())
    for kind, record in part.parts():
        assert kind == 1
        (sample.ifindex, sample.speed, sample.status, in_octets, in_packets, out_octets,
         out_packets) = record.unpack("I4xQ4xIQI20xQI20x")
        sample.traffic = [in_packets, in_octets, out_packets, out_octets]
    return sample


class Collector:
    def __init__(self, namespace, host="127.0.0.1", port=0):
        is_ipv6 = ":" in host
        self.socket = namespace.open_socket(socket.AF_INET6 if is_ipv6 else socket.AF_INET,
                                            socket.SOCK_DGRAM)
        self.socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 16 << 20)
        self.socket.bind((host, port))
        self.address = f"{f'[{host}]' if is_ipv6 else host}:{self.socket.getsockname()[1]}"
        self.flows, self.counters, self.agents, self.sequences = [], [], set(), []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def read(self):
        while select.select([self.socket], [], [], 0)[0]:
            datagram = Xdr(self.socket.recv(65536))
            assert datagram.word() == 5
            self.agents.add(datagram.address())
            self.sequences.append(datagram.unpack("3I")[1])
            for kind, part in datagram.parts():
                samples, decode = {1: (self.flows, _flow_sample),
                                   2: (self.counters, _counter_sample)}[kind]
                samples.append(decode(part))
        return self

    def await_flows(self, count):
        """Takes all the flow samples that have come, once there are that many."""
        wait_for(f"{count} flow samples", lambda: len(self.read().flows) >= count)
        flows, self.flows = self.flows, []
        return flows
