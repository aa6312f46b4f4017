"""The soak's router as a firewall, a NAT gateway and a member of a VRRP pair.

The west host reaches the east host's usual address by the router's own MAC, and its second address
by the virtual MAC. The east host's own nftables count what should never have come that far.
"""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from ipaddress import ip_address

from lab.waiting import PATIENCE, wait_for

from rig.hosts import HOST
from rig.plan import FAMILIES, ROUTER, V4, V6
from rig.served import assert_same, converse, read_all

BY_RULE, BY_SET, BY_INTERVAL = FORBIDDEN = 666, 667, 668  # UDP ports
NAT_PORT, PLAIN_PORT = 7000, 7001
VIRTUAL, SECOND_ADDRESS, VIRTUAL_MAC = 254, HOST + 1, "00:00:5e:00:01:01"

# Linux may judge a packet by parts of two rulesets if a commit replaces the base chains. So these
# stay, and one walk of one chain decides each packet.
FRAME = f"""table inet soak {{
    set exact {{ type inet_service; }}
    set intervals {{ type inet_service; flags interval; }}
    chain raw {{ type filter hook prerouting priority raw; }}
    chain forward {{ type filter hook forward priority filter; }}
    chain nat {{ type nat hook postrouting priority srcnat; }}
    chain marked {{ }}
}}
flush set inet soak exact
flush set inet soak intervals
add element inet soak exact {{ {BY_SET} }}
add element inet soak intervals {{ {BY_INTERVAL} }}
"""

WITNESS = f"""table inet witness {{
    counter forbidden {{ }}
    counter untranslated {{ }}
    counter translated {{ }}
    chain seen {{ type filter hook prerouting priority raw;
        udp dport {{ {", ".join(map(str, FORBIDDEN))} }} counter name forbidden
        th dport {NAT_PORT} ip saddr {V4.near(1, ROUTER)} counter name translated accept
        th dport {NAT_PORT} ip6 saddr {V6.near(1, ROUTER)} counter name translated accept
        meta l4proto {{ tcp, udp }} th dport {NAT_PORT} counter name untranslated
    }}
    chain quiet {{ type filter hook input priority filter; udp dport {NAT_PORT} drop; }}
}}
"""


def ruleset(mark, filler):
    """All drop and translate the same. A mixture of two with different marks would not."""
    return f"""flush table inet soak
    add table inet passing; delete table inet passing
    table inet soak {{
        chain raw {{
            meta l4proto {{ tcp, udp }} th dport {NAT_PORT} accept
            meta l4proto {{ tcp, udp }} th sport {NAT_PORT} accept
            notrack
        }}
        chain marked {{ meta mark {mark} counter drop; }}
        chain forward {{
            {"".join(f"tcp dport {1 + n} drop; " for n in range(filler))}
            udp dport {BY_RULE} meta mark set {mark}
            jump marked
            udp dport @exact drop
            udp dport @intervals drop
            ct state invalid drop
        }}
        chain nat {{ oifname "em1" masquerade; }}
    }}
    table inet passing {{
        counter seen {{ }}
        chain post {{ type filter hook postrouting priority filter;
            udp dport {{ 9, {1000 + mark} }} limit rate 10/second counter name seen
        }}
    }}
    """


def carry(router, family, address, data):
    """Over TCP, from west to east. Returns the address that it seemed to come from."""
    with router.client(family, host=router.east) as listener, ThreadPoolExecutor(1) as pool:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen()
        client = router.client(family)
        client.connect(listener.getsockname())
        sending = pool.submit(converse, client, data)
        server, peer = listener.accept()
        with server:
            server.settimeout(PATIENCE)
            assert_same(read_all(server), data)
        sending.result()
    return ip_address(peer[0])


class SoakedGateway:
    """Each method may run beside all others, but not beside itself."""

    def __init__(self, router):
        self.router = router
        self._elements = {"exact": set(), "intervals": set()}
        self._has_macvlan = False
        router.east.run("nft", "--file", "-", stdin=WITNESS)
        router.east.ip(*(f"address add {family.address(1, SECOND_ADDRESS)} dev eth0"
                         for family in FAMILIES))
        router.west.ip(*(line for family in FAMILIES for line in (
            f"neighbor add {family.near(0, VIRTUAL)} lladdr {VIRTUAL_MAC} dev eth0",
            f"route add {family.near(1, SECOND_ADDRESS)} via {family.near(0, VIRTUAL)}")))
        # As keepalived does, so that the macvlan does not answer for the router's own address.
        router.inside.sysctl({"ipv4/conf/all/arp_ignore": 1})
        self.become_master()
        self.reset()

    def _nft(self, text):
        self.router.inside.run("nft", "--file", "-", stdin=text)

    def reset(self):
        self._nft(FRAME + ruleset(mark=1, filler=0))
        for elements in self._elements.values():
            elements.clear()
        self.router.inside.run("conntrack", "--flush")
        self.router.sync()

    def load_ruleset(self, rng):
        self._nft(ruleset(rng.randrange(1, 100), filler=rng.choice((0, 10, 60))))

    def change_sets(self, rng):
        lines = []
        for name, elements in self._elements.items():
            changed = set(rng.sample(range(10000, 11000, 2), rng.randrange(1, 100)))
            lines += [f"{verb} element inet soak {name} {{ {', '.join(map(str, ports))} }}"
                      for verb, ports in (("delete", changed & elements),
                                          ("add", changed - elements)) if ports]
            elements ^= changed
        self._nft("\n".join(lines))

    def connect(self, family, data):
        source = carry(self.router, family, (family.near(1, HOST), NAT_PORT), data)
        assert source == ip_address(family.near(1, ROUTER))

    def forget_connections(self):
        """Those over UDP, whose next datagram makes a new entry."""
        self.router.inside.run("conntrack", "--delete", "--proto", "udp", check=False)

    def send_datagrams(self, family, rng):
        """From one of a few ports, so that most meet a flow."""
        with self.router.client(family, socket.SOCK_DGRAM) as sender:
            sender.bind(("", rng.randrange(20000, 20008)))
            for _ in range(20):
                for port in (*FORBIDDEN, NAT_PORT):
                    sender.sendto(b"", (family.near(1, rng.choice((HOST, SECOND_ADDRESS))), port))

    def become_backup(self, removes_macvlan):
        """This and the next change what a VRRP daemon changes."""
        self.router.inside.ip("address flush dev vrrp",
                              "link delete vrrp" if removes_macvlan else "link set vrrp down")
        self._has_macvlan = not removes_macvlan

    def become_master(self):
        """Returns once transit to the virtual MAC gets through."""
        made = [] if self._has_macvlan else [
            f"link add vrrp link em0 address {VIRTUAL_MAC} type macvlan mode private",
            "link set vrrp addrgenmode none"]
        self.router.inside.ip(*made, "link set vrrp up", *(
            f"address add {family.near(0, VIRTUAL)} dev vrrp" for family in FAMILIES))
        self._has_macvlan = True
        for family in FAMILIES:
            self._await_virtual_gateway(family)

    def _await_virtual_gateway(self, family):
        def arrives():
            west.sendto(b"through", east.getsockname())
            with suppress(TimeoutError):
                return east.recv(100)

        with self.router.client(family, socket.SOCK_DGRAM) as west, \
                self.router.client(family, socket.SOCK_DGRAM, self.router.east) as east:
            east.bind((family.near(1, SECOND_ADDRESS), PLAIN_PORT))
            east.settimeout(0.1)
            wait_for("transit by the virtual MAC", arrives)

    def check(self):
        """Nothing has leaked, and workers have had their part in that."""
        listing = json.loads(self.router.east.run("nft", "--json", "list", "counters"))["nftables"]
        seen = {item["counter"]["name"]: item["counter"]["packets"] for item in listing[1:]}
        stats = self.router.stats()
        dropped, flows = stats["totals"]["drops"]["firewall"], stats["flows"]["added"]
        print(f"so far the east host has seen {seen}; workers have dropped {dropped:,} packets and "
              f"had {flows:,} connections and {stats['firewall']['compilations']:,} rulesets")
        assert seen["forbidden"] == seen["untranslated"] == 0
        assert seen["translated"] > 0 and dropped > 0 and flows > 0
