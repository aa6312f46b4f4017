"""VLANs on the guest's twins. The hosts write and read tags themselves, and so need no 8021q."""

from collections import Counter
from contextlib import ExitStack, contextmanager

from guest.machine import PATIENCE, nic_mac
from rig import frames
from rig.plan import FAMILIES, ROUTER, V4, mac
from rig.wire import ETH_P_ALL, Frame, packet_socket, receive, with_tag

HOST = 10
OWN_TRAFFIC = ("neighbor_discovery", "multicast")


def tagged(frame, vlan):
    return Frame(frame.port, with_tag(frame.data, vlan))


class Trunk(ExitStack):
    SEGMENTS = [(0, 0), (0, 10), (0, 20), (1, 0), (1, 30)]  # a port, and a VLAN or 0

    def __init__(self, bench):
        super().__init__()
        self.bench = bench
        lines = []
        for port, vlan in self.SEGMENTS:
            name = f"em{port}.{vlan}" if vlan else f"em{port}"
            if vlan:
                lines += [f"link add link em{port} name {name} mtu 1500 up type vlan id {vlan}",
                          *(f"address add {family.address(vlan, ROUTER)} dev {name}"
                            for family in FAMILIES)]
            lines += [f"neighbor replace {self.address(family, (port, vlan))} "
                      f"lladdr {mac(vlan or port, HOST)} dev {name}" for family in FAMILIES]
        bench.ip(*lines)
        self._wires = [self.enter_context(packet_socket(host, "eth0", ETH_P_ALL))
                       for host in bench.hosts]
        for wire in self._wires:
            wire.settimeout(PATIENCE)

    @staticmethod
    def address(family, segment):
        port, vlan = segment
        return family.near(vlan or port, HOST)

    @staticmethod
    def arriving(segment, packet):
        port, vlan = segment
        return tagged(frames.framed(packet, port, nic_mac(port), mac(vlan or port, HOST)), vlan)

    @staticmethod
    def leaving(segment, packet):
        port, vlan = segment
        return tagged(frames.leaving(packet, port, mac(vlan or port, HOST), nic_mac(port)), vlan)

    def _policy(self, verb):
        self.bench.ip(f"xfrm policy {verb} src {V4.network(9)} dir fwd")

    @contextmanager
    def left_to_linux(self):
        self._policy("add")
        try:
            yield
        finally:
            self._policy("del")

    def _punts(self):
        punts = self.bench.stats()["totals"]["punts"]
        return Counter({reason: punts[reason] for reason in punts if reason not in OWN_TRAFFIC})

    def _receive(self, port):
        data, vlan = receive(self._wires[port])
        return tagged(Frame(port, data), vlan)

    def assert_crosses(self, sent, wanted):
        """For ports with several queues, where a marker could overtake the frame."""
        before = self._punts()
        self._wires[sent.port].send(sent.data)
        while self._receive(wanted.port) != wanted:
            pass
        assert self._punts() == before

    def exchange(self, sent):
        """Returns the frames that came for our hosts, and why any were punted."""
        before, came = self._punts(), []
        for port, data in sent:
            self._wires[port].send(data)
        # A marker crosses each way behind them, twice, as frames may also turn back on one port.
        for port in (0, 1, 0, 1):
            marker = frames.udp(V4, self.address(V4, (port, 0)), dport=9)
            self._wires[1 - port].send(self.arriving((1 - port, 0), marker).data)
            while (frame := self._receive(port)) != self.leaving((port, 0), marker):
                if frame.data[0] == 2 and frame.data[5] == HOST:
                    came.append(frame)
        return sorted(came), dict(self._punts() - before)
