"""VRFs on a router's twins. It runs in the guest, so it is free of Scapy and pytest."""

import select
import subprocess
from ipaddress import ip_address

from lab.waiting import PATIENCE

from rig import plan
from rig.firewall.packets import UDP, Packet
from rig.plan import FAMILIES, PORTS, V4
from rig.wire import receive, transmit

TABLES = {"red": 1000, "blue": 70_000}


def make_vrfs(router):
    router.inside.ip(*(f"link add {name} up type vrf table {table}"
                       for name, table in TABLES.items()))


def joining(port, vrf):
    """The lines that move a twin, with its part of the plan. `vrf` is None for the main one."""
    return [f"link set em{port} {f'master {vrf}' if vrf else 'nomaster'}", *plan.addresses(port),
            *plan.neighbors(port),
            *(f"{line} dev em{port} onlink" + f" vrf {vrf}" * bool(vrf)
              for line in plan.routes(port))]


def arrange(router, *vrfs):
    """Puts each port in a VRF. Moving takes a twin down for a moment, and so its carrier."""
    moves = [joining(port, vrf) for port, vrf in zip(PORTS, vrfs)]
    router.inside.ip(*(lines[0] for lines in moves))
    for port in PORTS:
        router.await_link(port, True)
    router.ip(*(line for lines in moves for line in lines[1:]))
    router.exchange([])


def echoes_from(router, host, family_number, port):
    """Whether a service answers a host at the router's address on that host's own link."""
    family, side = FAMILIES[family_number], int(host is router.east)
    try:
        with router.client(family, host=host) as client:
            client.connect((family.near(side, plan.ROUTER), port))
            router.inside.ip(f"neighbor flush dev em{side}")  # so Linux has to send the reply
            client.sendall(b"?")
            return client.recv(1) == b"?"
    except ConnectionRefusedError:
        return False


class Shuttle:
    """em0 is in red and em1 in blue, and em2 goes to and fro between them under traffic.

    Both VRFs route far network 2 by em2, and so many more that only a resync can remove them. Every
    port sends to the networks of both others.
    """

    def __init__(self, router):
        self.router, self.sent = router, 0
        self.seen = []  # the port out and the port in, the packet's number, and how many were sent

    def _send_round(self):
        for port in PORTS:
            for other in set(PORTS) - {port}:
                self.sent += 1
                source, destination = (
                    int(ip_address(V4.far(end) if end else V4.sources[7])) for end in (port, other))
                transmit(self.router.wire(port), Packet(
                    V4, self.sent, port, source, destination, UDP, 1000 + port, 9, 0, 0, 0, 64, 0,
                    0, self.sent, 0, 24).frame().data)

    def _collect(self, patience):
        wires = {self.router.wire(port): port for port in PORTS}
        while ready := select.select(wires, [], [], patience)[0]:
            for wire in ready:
                try:
                    data, _ = receive(wire)
                except OSError:  # the link has been down
                    continue
                if data[12:14] == b"\x08\x00" and data[23] == UDP:
                    self.seen.append((wires[wire], int.from_bytes(data[34:36]) - 1000,
                                      int.from_bytes(data[18:20]), self.sent))

    def move(self, vrf):
        """Returns `seen` of that time."""
        many = [f"route add {V4.far(100 + n // 200, n % 200)} via {V4.gateway(2)} dev em2 onlink "
                f"vrf {vrf}" for n in range(300)]
        lines = "".join(f"{line}\n" for line in [*joining(2, vrf), *many])
        (self.router.folder / "move").write_text(lines)
        self.seen = []
        with self.router.inside.entered():
            mover = subprocess.Popen(["ip", "-batch", self.router.folder / "move"])
        while mover.poll() is None:
            self._send_round()
            self._collect(0.004)
        assert mover.wait(PATIENCE) == 0
        for _ in ("before fwd is in step", "and after"):
            for _ in range(10):
                self._send_round()
                self._collect(0.004)
            self.router.sync()
        self.router.at_rest()
        self._collect(0.1)
        return self.seen
