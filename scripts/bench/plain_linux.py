"""Linux's own forwarding of a workload with a ruleset, measured so that it can stand beside fwd's.

Linux cannot drive the simulated NIC. So its frames come from veths, and it is charged only for the
veths' NAPI threads, which filter, route and send. The sender shares their CPU, and takes turns with
them, a train at a time. Linux thus gets full batches, as a saturated NIC gives them, and does not
pay for making the frames.
"""

import os
import re
import socket
import time
from contextlib import ExitStack, suppress
from itertools import cycle

from bench.frames import HOPS, PORTS, gateway, hop_mac, port_addresses, port_mac
from bench.machine import thread_state
from bench.netlink import Netlink, route
from bench.testbed import CHATTER
from bench.whole_frames import WholeFrames
from bench.workload import Workload
from lab.namespace import Namespace
from lab.napi import thread_napi, thread_seconds
from lab.waiting import LabError, wait_for

TRAIN = 192  # three of NAPI's batches, and less than a veth's ring
ETH_P_ALL, SO_RCVBUFFORCE = 3, 33

Train = list[tuple[bytes, bytes | None]]  # each frame, and the one that must leave for it


class PlainLinux:
    """Has the ports, routes and ruleset that fwd has. Lasts until `stack` closes."""

    def __init__(self, stack: ExitStack, load: Workload, cpu: int) -> None:
        assert load.policy and isinstance(load.traffic, WholeFrames)
        self._load, self._cpu = load, cpu
        self._router, self._wires = (stack.enter_context(Namespace(role))
                                     for role in ("linux", "wires"))
        self._wires.silence()
        self._threads = [self._add_port(port) for port in PORTS]
        self._senders = [self._open(stack, port, 0) for port in PORTS]
        self._add_routes()
        self._router.run("nft", "--file", "-", stdin=load.policy.ruleset)

        frames = [list(zip(load.traffic.frames(port), load.traffic.leaving(port)))
                  for port in PORTS]
        trains = [(port, frames[port][start:start + TRAIN])
                  for start in range(0, load.traffic.per_port, TRAIN) for port in PORTS]
        if load.policy.is_stateful:
            # The simulated NIC tells fwd that checksums are right, so Linux need not add them up.
            self._router.sysctl({"netfilter/nf_conntrack_checksum": 0,
                                 "netfilter/nf_conntrack_udp_timeout": 3600,
                                 "netfilter/nf_conntrack_udp_timeout_stream": 3600})
            for port, train in sorted(trains, key=lambda each: each[0]):
                self._send(port, train)
        self.verified = sum(self._audit(port, train) for port, train in trains[:len(PORTS)])
        self._trains = cycle(trains)

    def _add_port(self, port: int) -> int:
        """Returns its NAPI thread."""
        self._router.ip(f"link add em{port} up address {port_mac(port)} type veth "
                        f"peer name wire{port} netns {self._wires.name}")
        self._wires.ip(f"link set wire{port} up")
        self._router.ip(*(f"address add {each} dev em{port}" for each in port_addresses(port)))
        # A veth leaves its frames to the peer's NAPI only if it has no TSO.
        self._wires.run("ethtool", "--offload", f"wire{port}", "tso", "off")
        thread = thread_napi(self._router, f"em{port}", self._cpu)
        # Or it would interrupt the sender for each frame.
        os.sched_setscheduler(thread, os.SCHED_BATCH, os.sched_param(0))
        return thread

    def _open(self, stack: ExitStack, port: int, protocol: int) -> socket.socket:
        wire = stack.enter_context(self._wires.open_socket(socket.AF_PACKET, socket.SOCK_RAW))
        wire.bind((f"wire{port}", protocol))
        return wire

    def _add_routes(self) -> None:
        self._router.sysctl({"ipv4/conf/all/forwarding": 1, "ipv6/conf/all/forwarding": 1})
        self._router.sysctl({f"ipv4/conf/{name}/rp_filter": 0 for name in ("all", "em0", "em1")})
        for family, routes in self._load.routes.items():
            gateways = [gateway(family, hop) for hop in range(HOPS)]
            self._router.ip(*(f"neighbor add {address} lladdr {hop_mac(hop)} dev em{hop % 2}"
                              for hop, address in enumerate(gateways)))
            with Netlink(self._router) as linux:
                linux.apply([route(prefix, gateways[hop]) for prefix, hop in routes])

    def _send(self, port: int, train: Train) -> None:
        for frame, _ in train:
            self._senders[port].send(frame)
        os.sched_yield()
        wait_for("Linux to take a train", lambda: thread_state(self._threads[port]) != "R")

    def _audit(self, port: int, train: Train) -> int:
        """Holds what leaves to what must, byte for byte. Returns how many frames that was."""
        left = set()
        with ExitStack() as stack:
            sinks = [self._open(stack, each, ETH_P_ALL) for each in PORTS]
            for sink in sinks:
                sink.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 22)
            self._send(port, train)
            for sink in sinks:
                with suppress(BlockingIOError):
                    while frame := sink.recv(2048, socket.MSG_DONTWAIT):
                        left.add(frame)
        due = [frame for _, frame in train if frame]
        if wrong := sum(frame not in left for frame in due):
            raise LabError(f"Linux forwarded wrongly on {self._load.name}: "
                           f"{wrong} of {len(due)} packets did not leave as they should")
        return len(due)

    def _sent(self) -> int:
        return sum(map(int, re.findall(r"wire\d: *\d+ +(\d+)", self._wires.proc("dev"))))

    def _warm_up(self, seconds: float) -> list[tuple[int, Train]]:
        """Sends the next trains for that long, and returns them."""
        trains: list[tuple[int, Train]] = []
        end = time.monotonic() + seconds
        while not trains or time.monotonic() < end:
            trains.append(next(self._trains))
            self._send(*trains[-1])
        return trains

    def capacity(self, seconds: float) -> float:
        """The millions of packets that it sends on in a second of its CPU time.

        A turn is too short for a lap of the traffic, which would warm Linux's caches as it does
        fwd's. So it is timed on frames that it has just seen, which errs in its favour.
        """
        home = os.sched_getaffinity(0)
        os.sched_setaffinity(0, [self._cpu])
        try:
            trains = self._warm_up(seconds)
            sent, used = self._sent(), thread_seconds(self._threads)
            for port, train in trains:
                self._send(port, train)
            sent, used = self._sent() - sent, thread_seconds(self._threads) - used
        finally:
            os.sched_setaffinity(0, home)
        due = sum(leaving is not None for _, train in trains for _, leaving in train)
        if not due <= sent <= due + CHATTER:
            raise LabError(f"Linux sent {sent} packets of {self._load.name} in place of {due}")
        return due / used / 1e6
