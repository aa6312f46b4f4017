"""Plain Linux and fwd as NAT gateways. Each frame goes to both, and the same must come out.

em0 is the inside, and em1 and em2 are masquerading uplinks. Port 8080 of em1's address is forwarded
to port 80 of the host on em0.
"""

from contextlib import contextmanager
from socket import IPPROTO_FRAGMENT
from typing import NamedTuple

from lab.waiting import wait_for

from rig.connections import REPLY, REQUEST
from rig.frames import IPV6, Frame, comparable
from rig.pair import Pair, assert_same
from rig.plan import HOST, ROUTER, V4, V6
from rig.routers import passed

FORWARDED_PORT, SERVER_PORT = 8080, 80

FILTER = """table inet filter {
    chain input { type filter hook input priority filter;
        iifname "em*" meta l4proto { tcp, udp } th dport != { 179, 5353 } drop
    }
    chain forward { type filter hook forward priority filter; policy drop;
        ct state vmap { established : accept, related : accept, invalid : drop }
        iifname "em0" accept
        ct status dnat accept
    }
}
"""


def nat_table(host=HOST):
    forwards = "\n".join(
        f"{ip} daddr {family.near(1, ROUTER)} meta l4proto {{ tcp, udp }} "
        f"th dport {FORWARDED_PORT} dnat {ip} to {form.format(family.near(0, host))}:{SERVER_PORT}"
        for family, ip, form in ((V4, "ip", "{}"), (V6, "ip6", "[{}]")))
    return f"""table inet nat {{
    chain prerouting {{ type nat hook prerouting priority dstnat;
        {forwards}
    }}
    chain postrouting {{ type nat hook postrouting priority srcnat;
        oifname {{ "em1", "em2" }} masquerade
        iifname "em0" oifname "em0" masquerade
    }}
}}
"""


NAT = nat_table()

# The ways through the gateway, as the arguments of a Connection.
WAYS = {
    "masquerade": lambda family: {},
    "port_forward": lambda family: {"client": family.far(1, 99), "into": 1,
                                    "server": family.near(1, ROUTER), "dport": FORWARDED_PORT},
    "hairpin": lambda family: {"server": family.near(1, ROUTER), "dport": FORWARDED_PORT},
}


def given_to_linux(fwd):
    stats = fwd.stats()
    return stats["totals"]["punted"] + passed(stats)


def without_chance(frame):
    """Linux also draws a new identification for IPv6 fragments that it has reassembled."""
    port, data = frame
    if data[12:14] == IPV6 and data[20] == IPPROTO_FRAGMENT:
        return Frame(port, data[:58] + bytes(4) + data[62:])
    return comparable(frame)


class Outcome(NamedTuple):
    frames: list  # that came out
    by_linux: int  # how many of those sent fwd gave to its Linux


class Gateway(Pair):
    def __init__(self, linux, fwd):
        super().__init__(linux, fwd)
        self._sysctls = {}

    def conntrack(self, *words):
        for router in self:
            router.inside.run("conntrack", *words, check=False)  # it fails if nothing matches
            router.sync()

    def tune(self, **settings):
        """Sets sysctls that begin with nf_conntrack_, until the test ends."""
        settings = {f"netfilter/nf_conntrack_{name}": value for name, value in settings.items()}
        for key in settings:
            self._sysctls.setdefault(key, self.linux.inside.run("cat", f"/proc/sys/net/{key}"))
        self.sysctl(settings)

    @contextmanager
    def in_use(self, ruleset=FILTER + NAT):
        """For one test. Takes back its rules, entries, settings, routes and neighbours."""
        self.nft(ruleset)
        yield self
        self.nft("flush ruleset")
        self.conntrack("--flush")
        self.sysctl(self._sysctls)
        for router in self:
            router.reset()
            router.exchange([])

    def send(self, *frames, at_once=False):
        wanted, before = self.linux.exchange(frames), given_to_linux(self.fwd)
        got = self.fwd.exchange(frames, at_once)
        assert_same(f"fwd differs from Linux on {frames[:4]}; it counted {dict(self.fwd.reasons)}",
                    map(without_chance, got), map(without_chance, wanted))
        return Outcome(wanted, given_to_linux(self.fwd) - before)

    def offer(self, connection, direction, **keywords):
        """Sends the connection's next packet, which may or may not get through."""
        outcome = self.send(connection.frame(direction, **keywords))
        if direction == REQUEST and len(outcome.frames) == 1:
            connection.delivered, = outcome.frames
        return outcome

    def carry(self, connection, directions=(REQUEST, REPLY), **keywords):
        """A packet must get through each way. Returns how many of them fwd gave to Linux."""
        outcomes = [self.offer(connection, direction, **keywords) for direction in directions]
        assert all(len(outcome.frames) == 1 for outcome in outcomes), \
            f"Linux did not forward {connection}: {outcomes}"
        return sum(outcome.by_linux for outcome in outcomes)

    def open(self, connection):
        for direction, keywords in connection.opening():
            self.carry(connection, [direction], **keywords)
        return connection

    def await_fast(self, connection, directions=(REQUEST, REPLY)):
        self.fwd.sync()
        wait_for(f"{connection} to reach the fast path",
                 lambda: self.carry(connection, directions) == 0)
        return connection

    def offload(self, connection):
        return self.await_fast(self.open(connection))

    def assert_fast(self, connection, directions=(REQUEST, REPLY), **keywords):
        assert self.carry(connection, directions, **keywords) == 0, \
            f"{connection} is not on the fast path: {dict(self.fwd.reasons)}"

    def assert_stopped(self, connection, *directions):
        for direction in directions:
            assert self.send(connection.frame(direction)).frames == [], (connection, direction)

    def skip_ahead(self, connection, direction, gibibytes):
        """Takes a TCP connection that far on the fast path, as if most segments went elsewhere."""
        for _ in range(2 * gibibytes):
            connection.next[direction] += 1 << 29
            self.assert_fast(connection, (direction, 1 - direction))

    def close(self, connection, first=REQUEST):
        for direction, flags in ((first, "FA"), (1 - first, "FA"), (first, "A")):
            self.carry(connection, [direction], payload=b"", flags=flags)

    def assert_state(self, connection, state):
        self.fwd.sync()
        assert [connection.state(router) for router in self] == [state, state]
