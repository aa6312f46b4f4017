"""Neighbours are resolved by Linux, and kept fresh although only fwd talks to them."""

import socket
import struct
from ipaddress import ip_address

import pytest
from lab.waiting import wait_for

from rig.frames import Icmp, Solicitation, advertisement, arriving, leaving, meaning, udp
from rig.pair import xdp_only_if_long
from rig.plan import mac, neighbor
from rig.probes import Probe, forwarded

STRANGER = 30
OLD_MAC, NEW_MAC = mac(1, STRANGER), mac(1, 31)


@pytest.fixture(params=["host", "gateway"])
def role(request):
    return request.param


def behind_stranger(routers, family, role):
    """Returns an address that is reached through the stranger on em1."""
    if role == "host":
        return family.near(1, STRANGER)
    routers.ip(f"route add {family.network(50)} via {family.near(1, STRANGER)}")
    return family.far(50)


def state(router, address):
    return router.inside.ip(f"neighbor show {address} dev em1 nud all").split()[-1]


def test_the_first_packets_wait_for_resolution(pair, family, role):
    stranger = family.near(1, STRANGER)
    destination = behind_stranger(pair, family, role)
    packets = [udp(family, destination) for _ in range(3)]
    pair.check(Probe(arriving(packets[0]), [Solicitation(1, stranger)], "unresolved"),
               *(Probe(arriving(packet), [], "unresolved") for packet in packets[1:]))
    pair.check(Probe(advertisement(family, 1, stranger, OLD_MAC),
                     [leaving(packet, 1, OLD_MAC) for packet in packets], "neighbor_discovery"))
    pair.fwd.sync()
    pair.check(forwarded(packets[0], 1, OLD_MAC))


def test_a_neighbor_is_changed_and_deleted(pair, family, role):
    stranger = family.near(1, STRANGER)
    packet = udp(family, behind_stranger(pair, family, role))
    for lladdr in (OLD_MAC, NEW_MAC):
        pair.ip(neighbor(stranger, 1, lladdr))
        pair.check(forwarded(packet, 1, lladdr))
    pair.ip(f"neighbor delete {stranger} dev em1")
    pair.check(Probe(arriving(packet), [Solicitation(1, stranger)], "unresolved"))


class Conversation:
    """Traffic through a router to the stranger, who answers solicitations with `lladdr`."""

    def __init__(self, router, family, role):
        self.router = router
        self.family = family
        self.stranger = family.near(1, STRANGER)
        self.destination = behind_stranger(router, family, role)
        self.lladdr = OLD_MAC
        self.solicited = 0
        # Linux asks soon and often, and never gives up on a test that is slow to answer.
        router.set_neighbor_timers(1, delay_first_probe_time=0, base_reachable_time_ms=200,
                                   retrans_time_ms=100, ucast_solicit=1000)
        router.ip(neighbor(self.stranger, 1, OLD_MAC, "stale"))

    def step(self, *others):
        """Sends `packet`, a new one, and `others`, and returns what came of them."""
        self.packet = udp(self.family, self.destination)
        frames, outcome = [arriving(self.packet), *others], []
        while frames:
            seen = [meaning(frame) for frame in self.router.exchange(frames)]
            asked = Solicitation(1, self.stranger)
            outcome += [item for item in seen if item != asked]
            self.solicited += asked in seen
            frames = [advertisement(self.family, 1, self.stranger, self.lladdr)
                      for _ in range(seen.count(asked)) if self.lladdr]
        return outcome

    def is_delivered_to(self, lladdr):
        outcome = self.step()
        return outcome.count(leaving(self.packet, 1, lladdr)) == 1


@xdp_only_if_long
def test_a_neighbor_in_use_is_confirmed_again_and_again(own_pair, family, role):
    for router in own_pair:
        talk = Conversation(router, family, role)

        def confirmed_twice():
            assert talk.is_delivered_to(OLD_MAC)
            return talk.solicited >= 2

        wait_for(f"{router.name} to probe the neighbour twice", confirmed_twice)
    assert own_pair.fwd.inside.forwarded() == 0


@xdp_only_if_long
def test_a_neighbors_new_mac_is_followed(own_pair, family, role):
    for router in own_pair:
        talk = Conversation(router, family, role)
        assert talk.is_delivered_to(OLD_MAC)
        talk.lladdr = NEW_MAC
        wait_for(f"{router.name} to use the new MAC", lambda: talk.is_delivered_to(NEW_MAC))
    assert own_pair.fwd.inside.forwarded() == 0


@xdp_only_if_long
def test_a_neighbors_death_is_noticed_and_so_is_its_return(own_pair, family, role):
    for router in own_pair:
        talk = Conversation(router, family, role)
        router.set_neighbor_timers(1, ucast_solicit=2)
        talk.lladdr = None
        wait_for(f"{router.name} to report the death", lambda: any(
            isinstance(item, Icmp) and item.kind == "host unreachable" for item in talk.step()))
        router.sync()
        assert not talk.is_delivered_to(OLD_MAC)
        talk.lladdr = NEW_MAC
        wait_for(f"{router.name} to find it again", lambda: talk.is_delivered_to(NEW_MAC))


def test_permanent_neighbors_in_use_are_left_alone(fwd, family):
    """The stale one is the clock: by its second probe, fwd has twice refreshed what is in use."""
    talk = Conversation(fwd, family, "host")
    fixed = {family.gateway(1): "PERMANENT", family.near(1, 10): "PERMANENT",
             family.near(1, 40): "NOARP"}
    fwd.ip(neighbor(family.near(1, 40), 1, mac(1, 40), "noarp"))
    traffic = [arriving(udp(family, address)) for address in (family.far(1), *fixed)]

    def probed_twice():
        talk.step(*traffic)
        return talk.solicited >= 2

    wait_for("two probes of the stale neighbour", probed_twice)
    assert {address: state(fwd, address) for address in fixed} == fixed
    assert fwd.inside.forwarded() == 0


# ndm_flags and NDA_FLAGS_EXT, by netlink, as Debian 12's `ip` lacks extern_valid.
FLAGS = {"extern_learn": (0x10, 0), "router": (0x80, 0), "managed": (0, 1), "extern_valid": (0, 4),
         "all": (0x90, 5)}
RTM_NEWNEIGH, RTM_GETNEIGH, NLM_F_REQUEST, NLM_F_ACK, NLM_F_REPLACE = 28, 30, 1, 4, 0x100
NDA_DST, NDA_LLADDR, NDA_PROTOCOL, NDA_FLAGS_EXT, NUD_STALE, RTPROT_ZEBRA = 1, 2, 12, 15, 4, 11


def ask_linux(router, kind, options, address, flags=0, attributes=None):
    """One request about a neighbour on em1. Returns the answer, without its netlink header."""
    address = ip_address(address)
    with router.inside.entered():
        sock, ifindex = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW), \
            socket.if_nametoindex("em1")
    body = struct.pack("BxxxiHBx", socket.AF_INET if address.version == 4 else socket.AF_INET6,
                       ifindex, NUD_STALE if kind == RTM_NEWNEIGH else 0, flags)
    for key, value in {NDA_DST: address.packed, **(attributes or {})}.items():
        body += struct.pack("HH", 4 + len(value), key) + value + bytes(-len(value) % 4)
    with sock:
        sock.send(struct.pack("IHHII", 16 + len(body), kind, NLM_F_REQUEST | options, 1, 0) + body)
        return sock.recv(4096)[16:]


def set_flags(router, address, flags, extended):
    """In two steps, since Linux ignores `router` and the MAC in a request that says `managed`."""
    for step in (0, extended):
        reply = ask_linux(router, RTM_NEWNEIGH, NLM_F_ACK | NLM_F_REPLACE, address, flags, {
            NDA_LLADDR: bytes.fromhex(OLD_MAC.replace(":", "")),
            NDA_PROTOCOL: bytes([RTPROT_ZEBRA]), NDA_FLAGS_EXT: struct.pack("I", step)})
        if reply[:4] != bytes(4):
            pytest.skip("this kernel lacks the flag")


def flags_and_protocol(router, address):
    reply, attributes, at = ask_linux(router, RTM_GETNEIGH, 0, address), {}, 12
    while at < len(reply):
        length, key = struct.unpack_from("HH", reply, at)
        attributes[key] = int.from_bytes(reply[at + 4:at + length], "little")
        at += length + -length % 4
    return reply[10], attributes.get(NDA_FLAGS_EXT, 0), attributes.get(NDA_PROTOCOL)


@pytest.mark.parametrize("name", FLAGS)
def test_a_neighbor_that_is_probed_keeps_its_flags(fwd, family, name):
    """The stranger never answers, since an IPv6 answer would itself say whether it is a router."""
    talk = Conversation(fwd, family, "host")
    talk.lladdr = None
    set_flags(fwd, talk.stranger, *FLAGS[name])

    def probed():
        talk.step()
        return talk.solicited >= 2

    wait_for("the neighbour to be probed", probed)
    assert flags_and_protocol(fwd, talk.stranger) == (*FLAGS[name], RTPROT_ZEBRA)
    assert fwd.inside.forwarded() == 0


@pytest.mark.parametrize("flag", ["extern_learn", "managed"])
def test_an_unresolved_path_of_a_group_keeps_its_flags(fwd, family, flag):
    """A second path without any entry is the clock: fwd has Linux resolve both in one go."""
    flagged, missing = family.near(1, STRANGER), family.near(1, STRANGER + 1)
    fwd.ip(f"neighbor add {flagged} dev em1 nud none {flag}",
           f"route add {family.network(50)} " + " ".join(
               f"nexthop via {gateway}" for gateway in (family.gateway(1), flagged, missing)))

    def resolving():
        fwd.exchange([arriving(udp(family, family.far(50)))])
        return missing in fwd.inside.ip("neighbor show dev em1 nud all")

    wait_for("fwd to have the paths resolved", resolving)
    assert flag in fwd.inside.ip(f"neighbor show {flagged} dev em1 nud all")
