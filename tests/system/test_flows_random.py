"""Connections amid random changes of rules, routes, addresses and entries, with Linux as oracle.

FWD_SEEDS=50 runs that many seeds.
"""

import os
import random

import pytest
from lab.waiting import wait_for

from rig.connections import PROTOCOLS, REPLY, REQUEST, Echo, Tcp, ends_of
from rig.gateway import FILTER, NAT, WAYS
from rig.plan import FAMILIES, GATEWAY, HOST, ROUTER

pytestmark = pytest.mark.parametrize(
    "kind", ["2_workers", pytest.param("xdp", marks=pytest.mark.slow)], indirect=True)

STEPS, CONNECTIONS = 120, 12
RULES = ["ct state new drop", "ct state established ct direction reply drop", "ct mark 1 drop",
         "ct status dnat drop", "ct status snat meta l4proto udp drop", 'oifname "em2" drop',
         "th dport 80 drop", "meta nfproto ipv6 ct direction original drop"]
HOOKS = ["prerouting priority -150", "prerouting priority 0", "forward priority -1",
         "postrouting priority 200"]


class Play:
    """Does one random thing at a time to both routers."""

    def __init__(self, gateway, rng):
        self.gateway, self.rng = gateway, rng
        self.connections = []
        self.carried = self.fast = 0

    def _offer(self, connection, direction, **keywords):
        """Returns whether it got through. A segment that did not is taken back."""
        numbers = list(getattr(connection, "next", ()))
        outcome = self.gateway.offer(connection, direction, **keywords)
        if not outcome.frames and numbers:
            connection.next = numbers
        self.carried += len(outcome.frames)
        self.fast += len(outcome.frames) * (not outcome.by_linux)
        self.gateway.fwd.sync()
        # A reply that has opened a connection of its own holds the port that the next request
        # needs, and Linux would draw another at random.
        if direction == REPLY and not isinstance(connection, Echo) and any(
                ends_of(frame)[0] != connection.server for frame in outcome.frames):
            self.connections = [other for other in self.connections if other is not connection]
        return bool(outcome.frames)

    def open(self):
        family, protocol = self.rng.choice(FAMILIES), self.rng.choice(PROTOCOLS)
        way = WAYS["masquerade" if protocol is Echo else self.rng.choice(list(WAYS))]
        connection = protocol(family, **way(family))
        opening = connection.opening()[:self.rng.choice((1, 3, 3, 3))]
        if all(self._offer(connection, direction, **keywords) for direction, keywords in opening):
            self.connections = [*self.connections[1 - CONNECTIONS:], connection]

    def talk(self):
        for connection in self.rng.sample(self.connections, min(3, len(self.connections))):
            for direction in self.rng.choices((REQUEST, REPLY), k=2):
                if connection in self.connections:
                    self._offer(connection, direction)

    def close(self):
        for connection in [one for one in self.connections if isinstance(one, Tcp)][:1]:
            self._offer(connection, self.rng.choice((REQUEST, REPLY)), payload=b"",
                        flags=self.rng.choice(("FA", "RA")))

    def change_entries(self):
        for connection in self.rng.sample(self.connections, min(1, len(self.connections))):
            self.gateway.conntrack(*self.rng.choice((
                ["--flush"], ["--delete", *connection.selector()],
                ["--update", *connection.selector(), "--mark", str(self.rng.randrange(2))])))

    def change_rules(self):
        hook, rule = self.rng.choice(HOOKS), self.rng.choice(RULES)
        extra = f"table inet extra {{ chain c {{ type filter hook {hook}; {rule}; }}; }}"
        self.gateway.nft(f"flush ruleset\n{FILTER}" + self.rng.choice(
            (NAT, NAT, NAT + extra, NAT + extra, NAT + "flush table inet nat", "")))

    def change_route(self):
        family, port = self.rng.choice(FAMILIES), self.rng.choice((1, 1, 2))
        self.gateway.ip(f"route replace {family.network(1)} "
                        f"via {family.near(port, self.rng.choice((GATEWAY, HOST)))}")

    def renew_address(self):
        """Linux then deletes what it masqueraded to that address, from a work queue."""
        family, port = self.rng.choice(FAMILIES), self.rng.choice((1, 2))
        # Linux follows addresses only while there is a masquerade rule.
        self.gateway.nft(f"flush ruleset\n{FILTER}{NAT}")
        self.gateway.ip(f"address delete {family.address(port)} dev em{port}")
        for router in self.gateway:
            wait_for("the entries to go", lambda: not router.inside.run(
                "conntrack", "--dump", "--family", family.name, "--src-nat", "--reply-dst",
                family.near(port, ROUTER)))
            router.restore(port)

    def step(self):
        actions = {self.open: 6, self.talk: 14, self.close: 1, self.change_entries: 1.5,
                   self.change_rules: 2, self.change_route: 1, self.renew_address: 0.5}
        action, = self.rng.choices(list(actions), list(actions.values()))
        print(action.__name__)
        action()


@pytest.mark.parametrize("seed", range(int(os.environ.get("FWD_SEEDS", 1))))
def test_fwd_does_what_linux_does(gateway, seed):
    play = Play(gateway, random.Random(seed))
    for _ in range(STEPS):
        play.step()
    assert play.fast > play.carried / 4 > 20
