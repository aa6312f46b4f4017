"""The study of how soon a bond's flows leave a member that has gone."""

import random
import select
import socket
import time
from contextlib import ExitStack
from statistics import median

from bench.following import PATIENCE, PROBED
from bench.frames import PORTS, port_mac
from bench.hosts import Hosts
from bench.result import Cell, Result, Target
from bench.session import Session
from lab.waiting import LabError, wait_for

TITLE = "A bond loses a member"
FLOWS, ETH_P_IP = 8, 0x800
BOND = "link add bond0 up type bond mode balance-xor miimon 100 xmit_hash_policy layer3+4"
# What takes em1 away, and what brings it back.
LOSSES = {"is set down": ("link set em1 down", ["link set em1 up"]),
          "leaves the bond": ("link set em1 nomaster",
                              ["link set em1 down", "link set em1 master bond0"])}


class Flows:
    """They come in by em0, and leave by the bond of em0 and em1."""

    def __init__(self, stack: ExitStack, hosts: Hosts) -> None:
        hosts.twins.ip(*(f"link set em{port} {step}" for port in PORTS
                         for step in ("down", "master bond0")),
                       "address flush dev em0", "address add 198.18.0.1/24 dev bond0",
                       "neighbor add 198.18.0.9 lladdr 02:00:00:00:00:09 dev bond0",
                       f"route add {PROBED} via 198.18.0.9")
        hosts.near.ip(f"neighbor replace 198.18.0.1 lladdr {port_mac(0)} dev eth0 nud permanent")
        self._sender = stack.enter_context(hosts.near.open_socket(kind=socket.SOCK_DGRAM))
        self._sinks = [stack.enter_context(host.open_socket(
            socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(ETH_P_IP)))
            for host in (hosts.near, hosts.far)]

    def leaving_by(self) -> list[set[int]]:
        """Sends a packet of each flow. Returns the flows that each port has sent meanwhile."""
        seen: list[set[int]] = [set() for _ in PORTS]
        for flow in range(FLOWS):
            self._sender.sendto(bytes([flow]), (PROBED, 1000 + flow))
        while (sum(map(len, seen)) < FLOWS
               and (ready := select.select(self._sinks, [], [], 0.002)[0])):
            for sink in ready:
                if (packet := sink.recv(100))[16:20] == socket.inet_aton(PROBED):
                    seen[self._sinks.index(sink)].add(packet[28])
        return seen

    def time_to_move(self, moving: set[int]) -> float:
        """The milliseconds until em0 has sent each of these flows."""
        began = time.monotonic()
        while select.select(self._sinks[:1], [], [], 0)[0]:  # from before em1 came back
            self._sinks[0].recv(1)
        while moving := moving - self.leaving_by()[0]:
            if time.monotonic() - began > PATIENCE:
                raise LabError(f"a flow has not moved {PATIENCE} s after its member went")
        return 1000 * (time.monotonic() - began)


def bond(session: Session) -> Result:
    rng, rounds = random.Random(session.options.seed), session.options.rounds
    rows: list[dict[str, Cell]] = []
    slowest = 0.0
    with ExitStack() as stack:
        hosts = Hosts(stack, session)
        try:
            hosts.twins.ip(BOND)
        except LabError as error:
            return Result(TITLE, "It needs a kernel with bonding", [{"not measured": str(error)}],
                          has_own_ports=True, turns="no run")
        flows = Flows(stack, hosts)
        for name, (loss, recovery) in LOSSES.items():
            delays = []
            for _ in range(rounds):
                moving = wait_for("a flow to leave by em1", lambda: flows.leaving_by()[1])
                hosts.fwd.sync()
                time.sleep(rng.uniform(0, 0.1))
                by_linux = hosts.twins.forwarded()
                hosts.twins.ip(loss)
                delays.append(flows.time_to_move(moving))
                if hosts.twins.forwarded() != by_linux:
                    raise LabError("Linux has forwarded the flows, and not fwd")
                hosts.twins.ip(*recovery)
            slowest = max(slowest, *delays)
            rows.append({"the member": name, "median, ms": median(delays),
                         "slowest, ms": max(delays)})
    return Result(TITLE, "Two virtual net_af_packet ports in a balance-xor bond. From the end of "
                  "the `ip` command until the other member has sent the lost one's flows", rows,
                  has_own_ports=True, turns=f"{rounds} losses for each row",
                  targets=[Target("flows move within 100 ms", f"{slowest:.1f} ms at most",
                                  slowest <= 100)])
