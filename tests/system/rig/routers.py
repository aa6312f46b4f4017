"""The router under test, and the oracle.

Both have em0 to em2 in the namespace `inside`. Each leads to a bare interface, wire0 to wire2, in
the namespace `outside`: through a veth for plain Linux, and through a net_tap port or a veth with
an XDP port for fwd.
"""

import errno
import os
import re
import select
import tempfile
from collections import Counter
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path

from lab.daemon import Daemon
from lab.namespace import Namespace
from lab.waiting import PATIENCE, LabError, wait_for

from rig import plan
from rig.plan import PORTS, ROUTER
from rig.wire import (ETH_P_ALL, Frame, is_listener_report, packet_socket, receive, transmit,
                      with_tag)

TWINS = [f"em{port}" for port in PORTS]
XDP_MTU = 3498
CPUS = sorted(os.sched_getaffinity(0))
PUNT_CLASSES = ("neighbor", "routing", "connection", "local", "icmp_error", "unresolved", "transit")
CONNTRACK_CLASSES = ("flow", "new_flow", "first_reply")

MARKER = bytes.fromhex("020000 00ffff 020000 00fffe 88b5") + b"nothing more is coming".ljust(46)

# Takes chance and timers out of what Linux sends.
PREDICTABLE = {
    "ipv4/icmp_ratemask": 0, "ipv6/icmp/ratelimit": 0, "ipv6/auto_flowlabels": 0,
    "ipv6/icmp/ratemask": "\n",
    "ipv4/conf/all/send_redirects": 0, "ipv4/conf/default/send_redirects": 0,
    "ipv4/conf/all/rp_filter": 0, "ipv4/conf/default/rp_filter": 0,
    "ipv6/conf/default/router_solicitations": 0,
}
SLOW_TIMERS = {"retrans_time_ms": 600_000, "delay_first_probe_time": 600, "locktime": 0}


def switches(twins):
    """The sysctls that fwd turns on."""
    return ["ipv6/conf/all/forwarding", "ipv4/conf/default/forwarding",
            "ipv4/fib_multipath_use_neigh",
            *(f"{family}/conf/{twin}/{switch}" for family in plan.FAMILIES for twin in twins
              for switch in ("forwarding", "ignore_routes_with_linkdown"))]


def kernel_is_before(*version):
    return tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < version


def passed(stats):
    return sum(port["xdp"]["passed"] for port in stats["ports"] if port["xdp"])


def writes(totals):
    """How many packets Linux counts for the punts."""
    return totals["punted"] - totals["merged"]


def arrivals(stats):
    return stats["totals"]["received"] + passed(stats)


class Router(ExitStack):
    def __init__(self, mtu=1500):
        super().__init__()
        self.mtu = mtu
        self.live_ports = set()
        self.vlans = {}  # the wire and tag of each port of the plan that a VLAN stands for
        self._wires, self._twins, self._listeners = {}, {}, []

    def __enter__(self):
        try:
            self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="fwd-")))
            self.outside = self.enter_context(Namespace("outside"))
            self.inside = self.enter_context(Namespace("inside"))
            self.outside.silence()
            self.inside.sysctl(PREDICTABLE)
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def start(self):
        self._make_ports()
        for port in PORTS:
            self.add_wire(port)
        self.restore(*PORTS)

    def add_wire(self, port):
        self._wires[port] = self.enter_context(
            packet_socket(self.outside, f"wire{port}", ETH_P_ALL))
        self._twins[port] = self.enter_context(packet_socket(self.inside, f"em{port}", 0))
        self.set_neighbor_timers(port, **SLOW_TIMERS)
        self.await_link(port, True)

    def wire(self, port):
        return self._wires[port]

    def restore(self, *ports):
        """Gives ports their part of the plan."""
        self.inside.ip(*(line for part in (plan.addresses, plan.neighbors, plan.routes)
                         for port in ports for line in part(port)))
        self.sync()

    def reset(self):
        """Takes back the routes and neighbours that a test added."""
        self.inside.ip("nexthop flush")
        self.inside.run("ip", "-6", "route", "flush", "proto", "boot")
        self.inside.ip("route flush proto boot",
                       *(f"neighbor flush dev em{port} nud all" for port in PORTS))
        self.restore(*PORTS)

    def ip(self, *lines):
        self.inside.ip(*lines)
        self.sync()

    def sysctl(self, settings):
        self.inside.sysctl(settings)
        self.sync()

    def set_neighbor_timers(self, port, **timers):
        self.inside.sysctl({f"{family.name}/neigh/em{port}/{key}": value
                            for family in plan.FAMILIES for key, value in timers.items()})

    def await_addresses(self):
        """For those that come with a link, or from fwd's config."""
        self.inside.await_addresses()
        self.sync()

    def await_link(self, port, up):
        def arrived():
            state = self.inside.ip(f"link show em{port}")
            return ("LOWER_UP" in state and "state DOWN" not in state) if up \
                else "state DOWN" in state

        wait_for(f"em{port} to be {'up' if up else 'down'}", arrived)
        (self.live_ports.add if up else self.live_ports.discard)(port)
        self.sync()

    def set_cable(self, port, plugged):
        self.outside.ip(f"link set wire{port} {'up' if plugged else 'down'}")
        self.await_link(port, plugged)

    def exchange(self, frames, at_once=False):
        """Sends `frames` and returns all that comes of them, in order for each port."""
        with self._delivering(len(frames), at_once):
            for port, data in frames:
                wire, vlan = self.vlans.get(port, (port, 0))
                transmit(self._wires[wire], with_tag(data, vlan))
        return self._collect()

    def stragglers(self, count):
        """Waits for `count` frames that come after their exchange, and returns all that did."""
        frames, wires = [], [self._wires[port] for port in self.live_ports]
        while len(frames) < count and select.select(wires, [], [], PATIENCE)[0]:
            frames += self._collect()
        return frames

    def listen(self):
        """From now on, heard() gives the frames that have reached Linux by a twin."""
        if not self._listeners:
            self._listeners = [self.enter_context(packet_socket(self.inside, twin, ETH_P_ALL))
                               for twin in TWINS]
        self.heard()

    def heard(self):
        frames = []
        while ready := select.select(self._listeners, [], [], 0)[0]:
            frames += [receive(listener)[0] for listener in ready]
        return frames

    def _make_veths(self, queues=1, wire_mtu=9000):
        sizes = f"numrxqueues {queues} numtxqueues {queues}"
        self.inside.ip(*(f"link add em{port} address {plan.mac(port, ROUTER)} mtu {self.mtu} up "
                         f"{sizes} type veth peer name wire{port} mtu {wire_mtu} {sizes} "
                         f"netns {self.outside.name}" for port in PORTS))
        self.inside.sysctl(dict.fromkeys(switches(TWINS), 1))
        self.outside.ip(*(f"link set wire{port} up" for port in PORTS))

    def _collect(self):
        """Linux sends a marker out of each port, behind whatever else it had to say."""
        ports = {self.vlans.get(port, (port, 0)): port for port in self.live_ports}
        frames = []
        for wire in sorted(self.live_ports):
            transmit(self._twins[wire], MARKER)
            for data, vlan in iter(partial(self._receive, wire), (MARKER, 0)):
                if not is_listener_report(data):
                    frames.append(Frame(ports.get((wire, vlan), f"{wire}.{vlan}"), data))
        return frames

    def _receive(self, port):
        while select.select([self._wires[port]], [], [], PATIENCE)[0]:
            try:
                return receive(self._wires[port])
            except OSError as error:
                if error.errno != errno.ENETDOWN:
                    raise
        raise LabError(f"a frame that Linux sent on em{port} never reached the wire")


class LinuxRouter(Router):
    name = "Linux"

    def _make_ports(self):
        self._make_veths()

    def sync(self):
        pass

    def exchange(self, frames, at_once=False):
        # A veth queues frames on the CPU that sent them, so only on one CPU do they keep order.
        os.sched_setaffinity(0, CPUS[:1])
        try:
            # What is still queued at the first marker has left by the second.
            return super().exchange(frames) + self._collect()
        finally:
            os.sched_setaffinity(0, CPUS)

    def _delivering(self, count, at_once):
        return nullcontext()


class FwdRouter(Router):
    name = "fwd"

    def __init__(self, mtu=1500, workers=1, jumbo=False, xdp=False, sections=None, **launch):
        """`sections` adds to the config file, and `launch` goes to Daemon.

        net_tap takes no MTU over 1500, so with `jumbo` the ports are net_pcap on veths. With `xdp`
        they are the veths themselves.
        """
        super().__init__(mtu)
        self.jumbo = jumbo
        self.xdp = xdp
        self.workers = workers
        self.extra_sections = sections or {}
        self.launch = launch
        self._taken_earlier = 0

    def sections(self):
        sections = {
            "fwd": {"netns": self.inside.name, "cpus": ",".join(map(str, CPUS[-self.workers:]))},
            # So that no outcome depends on how fast a test sends.
            "punt": dict.fromkeys(PUNT_CLASSES + CONNTRACK_CLASSES, 1_000_000),
            **{f"port em{port}": {"mac": plan.mac(port, ROUTER), "mtu": self.mtu,
                                  **self._device(port)}
               for port in PORTS},
        }
        for name, keys in self.extra_sections.items():
            sections[name] = {**sections.get(name, {}), **keys}
        return sections

    def _device(self, port):
        if self.xdp:
            return {"device": f"xdp:em{port}"}
        if self.jumbo:
            return {"device": f"net_pcap{port},iface=nic{port}"}
        return {"device": f"net_tap{port},iface=wire{port}", "rx_queues": self.workers}

    def _make_ports(self):
        if self.xdp:
            self._make_veths(self.workers, wire_mtu=XDP_MTU)
            for port in PORTS:
                self.outside.run("ethtool", "-K", f"wire{port}", "tx", "off", "txvlan", "off")
        elif self.jumbo:
            self.outside.ip(*(line for port in PORTS for line in (
                f"link add wire{port} mtu 9000 up type veth peer name nic{port} mtu 9000",
                f"link set nic{port} up")))
        self.daemon = self.enter_context(
            Daemon(self.outside, self.folder, self.sections(), **self.launch))
        self.outside.ip(*(f"link set wire{port} txqueuelen 8192" for port in PORTS))

    def start_again(self):
        """After the daemon has ended, and with ports other than net_tap, whose wires go with it."""
        self.daemon = self.enter_context(
            Daemon(self.outside, self.folder, self.sections(), **self.launch))
        for port in PORTS:
            self.await_link(port, True)
        self.restore(*PORTS)  # without carrier, a twin loses its neighbours
        self._taken_earlier = self._taken_by_linux() - writes(self.stats()["totals"])

    def sync(self):
        self.daemon.sync()

    def stats(self):
        return self.daemon.stats()

    def port_stats(self, port):
        return self.stats()["ports"][port]

    def at_rest(self, received=0):
        """Returns stats once `received` frames are in, and every frame is accounted for."""
        totals = None

        def balanced():
            nonlocal totals
            stats = self.stats()
            totals = stats["totals"]
            came = totals["received"] + totals["from_linux"] + totals["generated"]
            went = sum(totals[verdict] for verdict in ("sent", "punted", "consumed", "dropped"))
            return (arrivals(stats) >= received and came == went
                    and self._taken_by_linux() - self._taken_earlier >= writes(totals)) and stats

        try:
            stats = wait_for(f"{received} frames in, and the counters to balance", balanced)
        except LabError as error:
            raise LabError(f"{error}: {totals}; Linux took {self._taken_by_linux()}") from None
        assert totals["punted"] == sum(totals["punts"].values())
        assert totals["dropped"] == sum(totals["drops"].values())
        return stats

    def _taken_by_linux(self):
        rows = (line.replace(":", " ").split() for line in self.inside.proc("dev").splitlines())
        return sum(int(row[2]) for row in rows
                   if (row[0].startswith("fwd-in") if self.xdp else row[0] in TWINS))

    @contextmanager
    def _delivering(self, count, at_once):
        """Leaves in `reasons` how frames were punted or dropped, and counts those XDP `passed`."""
        start = self.stats()
        with self.daemon.paused() if at_once else nullcontext():
            yield
        end = self.at_rest(arrivals(start) + count)
        before, after = start["totals"], end["totals"]
        self.passed = passed(end) - passed(start)
        self.reasons = (Counter(after["punts"] | after["drops"])
                        - Counter(before["punts"] | before["drops"]))
        if not self.live_ports >= set(PORTS):
            del self.reasons["port_down"]  # Linux's own last words on a link that has gone
