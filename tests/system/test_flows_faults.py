"""Connections under a flood, in a full table, after lost events, and across fwd's restarts."""

import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import pytest
from lab.waiting import PATIENCE, wait_for
from scapy.layers.inet import TCP

from rig.connections import PROTOCOLS, REPLY, REQUEST, Tcp, Udp, ends_of, packet_in
from rig.frames import Frame, arriving, header
from rig.gateway import FILTER, FORWARDED_PORT, NAT, Gateway
from rig.hosts import HOST, attach_host
from rig.pair import fwd_router, router_pair
from rig.plan import FAMILIES, ROUTER, V4
from rig.routers import CPUS
from rig.transfers import connected, transfer
from rig.wire import is_listener_report, receive, transmit

BGP, OTHER_LISTENER, NETLINK_NETFILTER = 179, 2222, "12"
FLOOD = 3000


@contextmanager
def own_gateway(**settings):
    with router_pair(**settings) as pair:
        pair.nft(FILTER + NAT)
        yield Gateway(*pair)


def test_a_syn_flood_starves_neither_connections_nor_their_closing_nor_bgp(family):
    with own_gateway(sections={"punt": {"new_flow": 100}}) as gateway:
        fwd = gateway.fwd
        talking = [gateway.offload(protocol(family)) for protocol in PROTOCOLS]
        by_fin, by_rst = (gateway.offload(Tcp(family)) for _ in range(2))
        wanted = [*(connection.frame(direction) for connection in talking
                    for direction in (REQUEST, REPLY)),
                  by_fin.frame(REQUEST, payload=b"", flags="FA"),
                  by_rst.frame(REPLY, payload=b"", flags="RA"),
                  arriving(header(family, family.near(0, ROUTER), family.gateway(0), ttl=1)
                           / TCP(sport=40000, dport=BGP, flags="S"))]
        # Each SYN is from another port, and none from BGP's, by which the router's answer is known
        # below. The urgent pointer keeps the checksum right.
        first = 1024
        port, syn = Tcp(family, family.far(2), sport=first).frame(REQUEST, payload=b"", flags="S")
        flood = [Frame(port, syn[:-20] + (first + n).to_bytes(2) + syn[-18:-2]
                       + (0xffff - n).to_bytes(2)) for n in range(FLOOD)]
        share = FLOOD // len(wanted)
        sent = fwd.exchange([frame for number, one in enumerate(wanted)
                             for frame in (*flood[number * share:][:share], one)])
        assert fwd.reasons["excess_new_flow"] > FLOOD / 2
        assert {frame for frame in sent if frame.port != 2 and ends_of(frame)[0].port != BGP} \
            == set(gateway.linux.exchange(wanted[:-1]))
        assert [packet_in(frame)[TCP].flags for frame in sent
                if ends_of(frame)[0].port == BGP] == ["RA"]
        gateway.assert_state(by_fin, "FIN_WAIT")
        gateway.assert_state(by_rst, "CLOSE")


def test_no_flood_at_the_routers_address_keeps_a_bgp_peer_from_connecting():
    """A socket may listen on a forwarded port too, as Docker's proxy does."""
    def syn(family, sport, dport):
        return arriving(header(family, family.near(1, ROUTER), family.gateway(1))
                        / TCP(sport=sport, dport=dport, flags="S"), 1)

    def counts_as(frame, reason):
        fwd.exchange([frame])
        return fwd.reasons == {reason: 1}

    with fwd_router(sections={"punt": {"local": 100, "new_flow": 100}}) as fwd:
        fwd.inside.run("nft", "--file", "-", stdin=FILTER + NAT)
        with fwd.inside.entered():
            for port in (FORWARDED_PORT, BGP, OTHER_LISTENER):
                fwd.enter_context(socket.create_server(("", port), family=socket.AF_INET6,
                                                       dualstack_ipv6=True))
        fwd.sync()
        for family in FAMILIES:
            wait_for("fwd to know of the listeners",
                     lambda: counts_as(syn(family, 1, OTHER_LISTENER), "local"))
            wait_for("fwd to know that the port is forwarded",
                     lambda: counts_as(syn(family, 1, FORWARDED_PORT), "new_flow"))
            for closed_or_forwarded in (23, FORWARDED_PORT):
                flood = [syn(family, 2, closed_or_forwarded)] * 300
                sent = fwd.exchange([*flood, syn(family, closed_or_forwarded, BGP)], at_once=True)
                assert fwd.reasons["excess_new_flow"] > 200 and fwd.reasons["local"] == 1
                assert (BGP, closed_or_forwarded) in [
                    tuple(end.port for end in ends_of(frame)) for frame in sent]


def test_beyond_a_full_table_connections_go_through_linux_until_there_is_room():
    def notices():
        return [notice for notice in gateway.fwd.stats()["notices"] if "max_flows" in notice]

    with own_gateway(sections={"fwd": {"max_flows": 6}}) as gateway:
        fitting = [gateway.offload(protocol(family))
                   for family in FAMILIES for protocol in PROTOCOLS]
        assert not notices()
        further = [gateway.open(protocol(family)) for family in FAMILIES for protocol in PROTOCOLS]
        gateway.fwd.sync()
        for connection in further:
            assert gateway.carry(connection) == 2
        for connection in fitting:
            gateway.assert_fast(connection)
        wait_for("a notice", notices)
        for connection in fitting:
            gateway.conntrack("--delete", *connection.selector())
        for connection in further:
            gateway.await_fast(connection)


def overflow_events(router):
    """Makes entries on loopback until a listener, which is paused, has lost some events."""
    def lost():
        return any(row[1] == NETLINK_NETFILTER and int(row[8])
                   for row in map(str.split, router.inside.proc("netlink").splitlines()[1:]))

    with router.inside.open_socket(kind=socket.SOCK_DGRAM) as sender:
        for host in range(1, 21):
            for port in range(1, 10_000):
                sender.sendto(b"", (f"127.0.1.{host}", port))
            if lost():
                return
    pytest.fail("200,000 events did not overflow fwd's socket")


def test_what_happened_while_events_were_lost_is_made_good():
    with own_gateway() as gateway:
        fwd = gateway.fwd
        kept, deleted, marked = ([gateway.offload(protocol(family)) for family in FAMILIES
                                  for protocol in PROTOCOLS] for _ in range(3))
        gateway.nft("insert rule inet filter forward ct mark 9 drop")
        with fwd.daemon.paused():
            overflow_events(fwd)
            for router in gateway:
                for connection in deleted[::3]:
                    router.inside.run("conntrack", "--delete", *connection.selector())
                for connection in marked[1::3]:
                    router.inside.run("conntrack", "--update", *connection.selector(), "--mark=9")
        fwd.sync()
        for connection in deleted[::3] + marked[1::3]:
            gateway.assert_stopped(connection, REPLY)
        for connection in kept:
            gateway.await_fast(connection)
        gateway.offload(Udp(V4))


def carry_without_fwd(gateway, connection, direction, **keywords):
    """While it is not running, its XDP ports make a plain Linux router."""
    frame = connection.frame(direction, **keywords)
    wanted, = gateway.linux.exchange([frame])
    wires = [gateway.fwd.wire(port) for port in (frame.port, wanted.port)]
    transmit(wires[0], frame.data)
    wires[1].settimeout(PATIENCE)
    while is_listener_report(got := receive(wires[1])[0]):
        pass
    assert Frame(wanted.port, got) == wanted
    if direction == REQUEST:
        connection.delivered = wanted


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=lambda how: how.name)
def test_connections_outlast_a_restart_on_dpdk_ports(how):
    with own_gateway(jumbo=True) as gateway:
        connections = [gateway.offload(protocol(family))
                       for family in FAMILIES for protocol in PROTOCOLS]
        gateway.skip_ahead(connections[0], REQUEST, 3)
        gateway.fwd.daemon.stop(how)
        gateway.fwd.start_again()
        for connection in connections:
            gateway.await_fast(connection)
        gateway.carry(connections[0], [REQUEST], payload=b"", flags="RA")
        gateway.assert_state(connections[0], "CLOSE")


def test_sync_finds_the_end_of_an_entry_that_was_muted_before_fwd_started():
    def mute(command):
        for router in gateway:
            router.inside.run("iptables-nft", "-t", "raw", command, "PREROUTING",
                              "-j", "CT", "--ctevents", "new,reply,assured")
            router.sync()

    with own_gateway(jumbo=True) as gateway:
        mute("--append")
        connections = [gateway.open(Udp(V4)) for _ in range(3)]
        mute("--delete")
        gateway.fwd.daemon.stop()
        gateway.fwd.start_again()
        for connection in connections:
            gateway.await_fast(connection)
            gateway.conntrack("--delete", *connection.selector())
            gateway.assert_stopped(connection, REPLY)


def test_on_xdp_ports_linux_takes_connections_over_and_gives_them_back():
    with own_gateway(xdp=True, workers=min(2, len(CPUS))) as gateway:
        old = [gateway.offload(protocol(family)) for family in FAMILIES for protocol in PROTOCOLS]
        for connection in old[::len(PROTOCOLS)]:
            gateway.skip_ahead(connection, REPLY, 3)
        gateway.fwd.daemon.stop(signal.SIGKILL)
        for connection in old:
            for direction in (REPLY, REQUEST):
                carry_without_fwd(gateway, connection, direction)

        # By Linux's default, an entry that is made while nobody listens never sends an event.
        gateway.fwd.inside.sysctl({"netfilter/nf_conntrack_events": 2})
        unheard = [protocol(family) for family in FAMILIES for protocol in PROTOCOLS]
        for connection in unheard:
            for direction, keywords in connection.opening():
                carry_without_fwd(gateway, connection, direction, **keywords)
        gateway.fwd.start_again()
        for connection in old + unheard:
            gateway.await_fast(connection)
        gateway.nft("add rule inet filter input icmp type echo-reply drop\n"
                    "add rule inet filter input icmpv6 type echo-reply drop")
        gateway.conntrack("--flush")
        for connection in old + unheard:
            gateway.assert_stopped(connection, REPLY)


def test_a_transfer_on_xdp_ports_outlasts_fwds_death(family):
    def keep_sending():
        nonlocal megabytes
        while not done.is_set():
            transfer(near, far, 1)
            megabytes += 1

    def await_carrier(is_fwd):
        def carried():
            before, goal = router.inside.forwarded(), megabytes + 2
            wait_for("the transfer to go on", lambda: megabytes >= goal or sending.done())
            return sending.done() or (router.inside.forwarded() == before) == is_fwd

        wait_for(f"{'fwd' if is_fwd else 'Linux'} to carry the transfer", carried)

    megabytes, done = 0, Event()
    with fwd_router(xdp=True) as router:
        router.inside.run("nft", "--file", "-", stdin=FILTER + NAT)
        router.sync()
        with connected(attach_host(router, 0), attach_host(router, 1),
                       (family.near(1, HOST), 0)) as (near, far), ThreadPoolExecutor(1) as pool:
            sending = pool.submit(keep_sending)
            try:
                await_carrier(is_fwd=True)
                router.daemon.stop(signal.SIGKILL)
                await_carrier(is_fwd=False)
                router.start_again()
                await_carrier(is_fwd=True)
            finally:
                done.set()
            sending.result()
