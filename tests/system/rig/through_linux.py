"""What fwd leaves to Linux, set up between two hosts. It runs in the guest, so it needs no Scapy.

Each function gives `west` a way to FAR, which is `east`'s, that only that feature can carry.
"""

import socket
import struct
from contextlib import contextmanager

from lab.waiting import PATIENCE, wait_for

from rig.hosts import HOST, attach_host
from rig.plan import ROUTER, V4

WEST, EAST, OWN = V4.near(0, HOST), V4.near(1, HOST), V4.near(1, ROUTER)
FAR, GROUP, PORT = V4.far(60), "239.1.2.3", 5000


class Hosts:
    def __init__(self, router):
        self.router = router
        self.west, self.east = attach_host(router, 0), attach_host(router, 1)
        self.east.ip(f"address add {FAR}/32 dev lo")

    def carries(self, feature):
        """Sends a datagram each way. Returns how many packets fwd punted, and how many it sent."""
        before = self.router.stats()["totals"]
        with globals()[feature](self) as target, \
                self.west.open_socket(kind=socket.SOCK_DGRAM) as near, \
                self.east.open_socket(kind=socket.SOCK_DGRAM) as far:
            self.router.sync()
            far.bind((target, PORT))
            if target == GROUP:
                far.setsockopt(socket.SOL_IP, socket.IP_ADD_MEMBERSHIP,
                               socket.inet_aton(GROUP) + socket.inet_aton(EAST))
                near.setsockopt(socket.SOL_IP, socket.IP_MULTICAST_TTL, 8)
            for end in (near, far):
                end.settimeout(PATIENCE)
            near.sendto(b"there", (target, PORT))
            data, sender = far.recvfrom(99)
            assert data == b"there"
            if target != GROUP:
                far.sendto(b"back", sender)
                assert near.recv(99) == b"back"
            after = self.router.at_rest()["totals"]
        self.router.sync()
        return (after["punted"] - before["punted"],
                after["sent"] - after["from_linux"] - before["sent"] + before["from_linux"])


@contextmanager
def _tunnel(hosts, kind, configure=lambda: None):
    """`kind` gives the rest of `link add` for the two ends' addresses."""
    ends = ((hosts.router.inside, OWN, EAST, FAR), (hosts.east, EAST, OWN, WEST))
    for number, (end, own, other, behind) in enumerate(ends):
        end.ip(f"link add pipe up type {kind.format(own=own, other=other)}",
               f"address add {V4.near(9, 1 + number)}/24 dev pipe",
               f"route add {behind} via {V4.near(9, 2 - number)}")
    configure()
    try:
        yield FAR
    finally:
        for end, *_ in ends:
            end.ip("link delete pipe")


def vxlan(hosts):
    return _tunnel(hosts, "vxlan id 7 local {own} remote {other} dstport 4789")


def gre(hosts):
    return _tunnel(hosts, "gre local {own} remote {other}")


def ip_in_ip(hosts):
    return _tunnel(hosts, "ipip local {own} remote {other}")


def wireguard(hosts):
    def configure():
        keys = [hosts.east.run("wg", "genkey") for _ in range(2)]
        for end, key, peers, other in ((hosts.router.inside, *keys, EAST),
                                       (hosts.east, *reversed(keys), OWN)):
            (hosts.router.folder / "key").write_text(key)
            end.run("wg", "set", "pipe", "listen-port", "51820", "private-key",
                    hosts.router.folder / "key", "peer",
                    end.run("wg", "pubkey", stdin=peers).strip(), "endpoint", f"{other}:51820",
                    "allowed-ips", "198.18.0.0/15")

    return _tunnel(hosts, "wireguard", configure)


@contextmanager
def ipsec(hosts):
    """Both ends drop what comes in the clear."""
    states = [f"xfrm state add src {source} dst {destination} proto esp spi {spi} mode tunnel "
              f"enc cbc(aes) 0x{'5a' * 16} auth hmac(sha256) 0x{'a5' * 32}"
              for spi, source, destination in ((257, OWN, EAST), (258, EAST, OWN))]
    there, back = (f"xfrm policy add src {inner[0]} dst {inner[1]} dir {{}} tmpl src {outer[0]} "
                   f"dst {outer[1]} proto esp mode tunnel"
                   for inner, outer in (((WEST, FAR), (OWN, EAST)), ((FAR, WEST), (EAST, OWN))))
    hosts.router.ip(*states, there.format("out"), back.format("fwd"), f"route add {FAR} via {EAST}")
    hosts.east.ip(*states, there.format("in"), back.format("out"))
    try:
        yield FAR
    finally:
        hosts.router.ip(f"route delete {FAR}")
        for end in (hosts.router.inside, hosts.east):
            end.ip("xfrm policy flush")
            end.ip("xfrm state flush")


@contextmanager
def mpls(hosts):
    """Each host pushes a label, and the router pops it."""
    inside = hosts.router.inside
    inside.sysctl({"mpls/platform_labels": 200, "mpls/conf/em0/input": 1, "mpls/conf/em1/input": 1})
    inside.run("ip", "-M", "-batch", "-", stdin=f"route add 100 via inet {EAST}\n"
                                                f"route add 101 via inet {WEST}\n")
    hosts.west.ip(f"route add {FAR} encap mpls 100 via {V4.near(0, ROUTER)}")
    hosts.east.ip(f"route add {WEST} encap mpls 101 via {OWN}")
    try:
        yield FAR
    finally:
        hosts.west.ip(f"route delete {FAR}")
        hosts.east.ip(f"route delete {WEST}")
        inside.sysctl({"mpls/platform_labels": 0})


@contextmanager
def multicast_routing(hosts):
    """As a daemon would set it up. Closing the socket undoes it."""
    start, add_interface, add_route = 200, 202, 204
    with hosts.router.inside.open_socket(kind=socket.SOCK_RAW,
                                         protocol=socket.IPPROTO_IGMP) as daemon:
        daemon.setsockopt(socket.SOL_IP, start, 1)
        for port in (0, 1):
            daemon.setsockopt(socket.SOL_IP, add_interface, struct.pack(
                "HBBI4s4x", port, 0, 1, 0, socket.inet_aton(V4.near(port, ROUTER))))
        daemon.setsockopt(socket.SOL_IP, add_route, struct.pack(
            "4s4sH32s18x", socket.inet_aton(WEST), socket.inet_aton(GROUP), 0, b"\0\1"))
        yield GROUP


@contextmanager
def bridge(hosts):
    """The hosts share a subnet across the two twins."""
    near = V4.far(60, 8)
    hosts.router.ip("link add lan up type bridge mcast_snooping 0", "link set em0 master lan",
                    "link set em1 master lan")
    wait_for("the bridge to forward", lambda: hosts.router.inside.run(
        "bridge", "link", "show").count("state forwarding") == 2)
    hosts.west.ip(f"address add {near}/24 dev eth0")
    hosts.east.ip(f"route add {near} dev eth0")
    try:
        yield FAR
    finally:
        hosts.west.ip(f"address delete {near}/24 dev eth0")
        hosts.east.ip(f"route delete {near}")
        hosts.router.ip("link delete lan")
