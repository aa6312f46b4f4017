"""Each fault at each stage of loading a ruleset and of a conntrack resync: fwd never fails open.

The thread that does the work is held just after one of its requests to Linux. The fault strikes,
and Linux's state changes once more, so that what the thread has read is out of date. Throughout,
what must be stopped is, and what gets through is translated as by plain Linux.
"""

import os
import signal
import socket

import pytest
from lab.daemon import is_sanitized
from lab.waiting import wait_for

from rig.connections import REPLY, REQUEST, Tcp, Udp
from rig.faults import CONNTRACK_GROUPS, NFTABLES_GROUPS, HeldThread, overflowing
from rig.gateway import FILTER, NAT, Gateway
from rig.heap import Heap
from rig.pair import router_pair
from rig.plan import FAMILIES, V4
from rig.wire import transmit

pytestmark = pytest.mark.long

# A request is its netlink type, and whether it is for a dump.
GET_TABLES, GET_RULES, GET_ELEMENTS = ((0xa00 + kind, True) for kind in (1, 7, 13))
GET_GENERATION = 0xa10, False
PROBE, QUESTION, GET_ENTRIES = (0x100, False), (0x101, False), (0x101, True)


class Scenario:
    """`kept` are connections that must go on, and `forbidden` frames that must not pass."""

    def __init__(self, gateway):
        self.gateway, self.fwd = gateway, gateway.fwd
        self.kept = [gateway.offload(protocol(family))
                     for family, protocol in zip(FAMILIES, (Tcp, Udp))]
        self.forbidden, self.newly_forbidden = [], []

    def run_in_both(self, *command, stdin=""):
        """Without a sync, for which a held thread would have to answer."""
        for router in self.gateway:
            router.inside.run(*command, stdin=stdin)

    def assert_safe(self):
        assert self.gateway.send(*self.forbidden).frames == []
        for connection in self.kept:
            self.gateway.carry(connection)

    def await_changes(self):
        """fwd cannot heed a change in the very instant of it, but then must without a sync."""
        wait_for("fwd to heed the changes", lambda: not self.fwd.exchange(self.newly_forbidden))
        self.forbidden += self.newly_forbidden
        self.newly_forbidden = []
        self.assert_safe()

    def offer_forbidden(self):
        """While fwd does not run. Whatever comes of them fails the next exchange."""
        for port, data in self.forbidden:
            transmit(self.fwd.wire(port), data)

    def assert_recovered(self):
        self.fwd.sync()
        self.await_changes()
        for connection in self.kept:
            self.gateway.await_fast(connection)
        wait_for("the notices to go", lambda: not self.fwd.stats()["notices"])


class RulesetLoad(Scenario):
    thread = "fwd-nftables"
    stages = {"announced": [], "tables_dumped": [GET_TABLES], "rules_dumped": [GET_RULES],
              "before_compiling": [GET_RULES, GET_GENERATION],
              "compiled": [GET_RULES, GET_GENERATION, GET_GENERATION],
              "elements_dumped": [GET_ELEMENTS]}

    def __init__(self, gateway):
        super().__init__(gateway)
        self.victims = [gateway.offload(Udp(V4, dport=port)) for port in (1, 2, 3)]
        self.blocked = 0
        self.change()
        self.fwd.sync()
        self.await_changes()

    def begin(self, stage):
        """fwd dumps the elements only of a set that it has not seen being made."""
        (self.overflow if stage == "elements_dumped" else self.change)()

    def change(self, filler=()):
        """One more open connection is dropped. A mixture of two rulesets would pass them all."""
        self.newly_forbidden.append(self.victims[self.blocked].frame(REQUEST))
        self.blocked += 1
        ports = ", ".join(map(str, [*range(1, self.blocked + 1), *filler]))
        self.run_in_both("nft", "--file", "-", stdin=f"""flush ruleset
            {FILTER}{NAT}table inet block {{
                set ports {{ type inet_service; elements = {{ {ports} }}; }}
                chain mark_them {{ type filter hook prerouting priority 0;
                    udp dport @ports meta mark set {self.blocked}
                }}
                chain drop_them {{ type filter hook forward priority -1;
                    meta mark {self.blocked} drop
                }}
            }}""")

    def overflow(self):
        with overflowing(self.fwd, NFTABLES_GROUPS):
            self.change(filler=range(1000, 2000))

    def assert_recovered(self):
        super().assert_recovered()
        self.gateway.send(*self.forbidden)
        assert self.fwd.reasons == {"firewall": len(self.forbidden)}


class ConntrackResync(Scenario):
    thread = "fwd-conntrack"
    stages = {"events_lost": [], "asked": [QUESTION], "ipv4_dumped": [GET_ENTRIES],
              "probed": [GET_ENTRIES, PROBE], "ipv6_dumped": [GET_ENTRIES, GET_ENTRIES]}

    def __init__(self, gateway):
        super().__init__(gateway)
        self.victims = [gateway.offload(Udp(family)) for family in FAMILIES]
        self.forbidden.append(Udp(V4, V4.new_source(), client=V4.far(1), into=1).frame(REQUEST))

    def begin(self, _):
        """Two connections begin unheard of. The first ends while fwd is finding that out."""
        def open_two():
            self.victims.append(self.gateway.open(Udp(V4)))
            self.kept.append(self.gateway.open(Udp(V4)))

        self.overflow(open_two)

    def change(self):
        """The first change ends one victim's entry, and the second those of the other two."""
        ending = self.victims[:1] if len(self.victims) > 2 else self.victims[:]
        for victim in ending:
            self.victims.remove(victim)
            self.newly_forbidden.append(victim.frame(REPLY))
            self.run_in_both("conntrack", "--delete", *victim.selector())

    def overflow(self, meanwhile=lambda: None):
        with overflowing(self.fwd, CONNTRACK_GROUPS), \
                self.fwd.inside.open_socket(kind=socket.SOCK_DGRAM) as sender:
            for port in range(1, 20):
                sender.sendto(b"", ("127.0.0.1", port))
            meanwhile()
            self.change()


def run_out_of_memory(scenario, thread):
    if is_sanitized():
        pytest.skip("ASan has a malloc of its own")
    with scenario.gateway.heap.denied_to(thread.id):
        scenario.change()
        thread.release()
        scenario.await_changes()
        if isinstance(scenario, RulesetLoad):
            wait_for("a notice", lambda: "emory" in "".join(scenario.fwd.stats()["notices"]))
            scenario.assert_safe()


def overflow(scenario, thread):
    scenario.overflow()
    thread.release()
    scenario.await_changes()


def stop(scenario, thread):
    os.kill(scenario.fwd.daemon.pid, signal.SIGSTOP)
    thread.release()
    with scenario.fwd.daemon.paused():
        scenario.change()
        scenario.offer_forbidden()
    scenario.assert_safe()
    scenario.await_changes()


def kill(scenario, thread):
    """A new fwd must heed all changes from its first packet."""
    os.kill(scenario.fwd.daemon.pid, signal.SIGKILL)
    thread.await_death()
    assert scenario.fwd.daemon.wait() == -signal.SIGKILL
    scenario.change()
    scenario.forbidden += scenario.newly_forbidden
    scenario.newly_forbidden = []
    scenario.offer_forbidden()
    scenario.fwd.start_again()
    scenario.assert_safe()


@pytest.fixture(scope="module", params=[{"jumbo": True}, {"xdp": True}], ids=["dpdk", "xdp"])
def shared_gateway(request, tmp_path_factory):
    """Both kinds of port keep their wires across a restart."""
    heap = None if is_sanitized() else Heap(tmp_path_factory.mktemp("heap"))
    with router_pair(**request.param, launcher=heap.launcher if heap else ()) as pair:
        gateway = Gateway(*pair)
        gateway.heap = heap
        yield gateway


@pytest.mark.parametrize("fault", [run_out_of_memory, overflow, stop, kill])
@pytest.mark.parametrize("work, stage", [(work, stage) for work in (RulesetLoad, ConntrackResync)
                                         for stage in work.stages])
def test_a_fault_never_opens_the_router(shared_gateway, work, stage, fault):
    with shared_gateway.in_use() as gateway:
        scenario = work(gateway)
        with HeldThread(gateway.fwd, work.thread) as thread:
            scenario.begin(stage)
            for request in work.stages[stage]:
                thread.run_past(*request)
            scenario.assert_safe()
            fault(scenario, thread)
        scenario.assert_recovered()
