"""Packets that have no flow yet, or that only seem to be part of one."""

from scapy.layers.inet import ICMP, UDP
from scapy.layers.inet6 import ICMPv6DestUnreach

from rig.connections import REPLY, REQUEST, Tcp, Udp, packet_in
from rig.frames import Frame, arriving, header
from rig.gateway import FILTER, NAT, Gateway
from rig.pair import xdp_only_if_long, router_pair
from rig.plan import FAMILIES, ROUTER, V4, neighbors

SCAN = 100


def test_a_scan_starves_neither_first_replies_nor_icmp_errors():
    with router_pair(sections={"punt": {"new_flow": 10}}) as pair:
        pair.nft(FILTER + NAT)
        gateway, fwd = Gateway(*pair), pair.fwd
        for family in FAMILIES:
            tcp, udp = Tcp(family), Udp(family)
            for connection in (tcp, udp):
                first = connection.frame(REQUEST, **connection.opening()[0][1])
                gateway.linux.exchange([first])
                while not (sent := fwd.exchange([first])):  # until the policer lets it in
                    assert fwd.reasons["excess_new_flow"] == 1
                connection.delivered, = sent
            fwd.sync()
            error = ICMP(type=3, code=3) if family is V4 else ICMPv6DestUnreach(code=4)
            wanted = [tcp.frame(REPLY, **tcp.opening()[1][1]), udp.frame(REPLY),
                      arriving(header(family, family.near(1, ROUTER), family.far(1)) / error
                               / udp.delivered.data[14:], 1)]
            scan = [arriving(header(family, target, family.far(1, 99)) / UDP(dport=9), 1)
                    for target in (family.near(1, ROUTER), family.new_source())] * SCAN
            sent = fwd.exchange(scan + wanted, at_once=True)
            assert fwd.reasons["excess_new_flow"] > SCAN
            assert sorted(sent) == sorted(gateway.linux.exchange(wanted)) and len(sent) == 3


@xdp_only_if_long
def test_replies_stay_in_order_as_they_move(gateway, family):
    fwd, count = gateway.fwd, 200
    connection = Udp(family)
    gateway.carry(connection, [REQUEST])
    # Only the payload's first word counts, and its second keeps the checksum right.
    port, data = connection.frame(REPLY, payload=b"\0\0\xff\xff")
    frames = [Frame(port, data[:-4] + n.to_bytes(2) + (0xffff - n).to_bytes(2))
              for n in range(count)]
    assert [int.from_bytes(frame.data[-4:-2]) for frame in fwd.exchange(frames)] \
        == list(range(count))


@xdp_only_if_long
def test_a_translated_address_needs_no_route_for_its_flows_to_be_new(gateway):
    public = V4.far(9)
    gateway.nft(f"add rule inet nat prerouting ip daddr {public} dnat ip to {V4.gateway(0)}")
    gateway.carry(Udp(V4, public, client=V4.far(1), into=1), [REQUEST])
    assert gateway.fwd.reasons["new_flow"] == 1


@xdp_only_if_long
def test_a_rst_refuses_a_syn_that_meets_a_forgotten_connection(gateway, family):
    connection = gateway.offload(Tcp(family))
    connection.next[REPLY] += 1 << 29
    gateway.assert_fast(connection, (REPLY, REQUEST))
    gateway.carry(connection, [REQUEST], payload=b"", flags="S", seq=77, ack=0)
    gateway.carry(connection, [REPLY], payload=b"", flags="RA", seq=0, ack=78)
    gateway.assert_state(connection, "CLOSE")


@xdp_only_if_long
def test_a_syn_lets_no_rst_of_its_own_sender_through(gateway, family):
    connection, fwd = gateway.offload(Tcp(family)), gateway.fwd
    fwd.exchange([connection.frame(REQUEST, payload=b"", flags=flags, seq=3 << 30, ack=0)
                  for flags in ("S", "R")])
    assert connection.state(fwd) == "ESTABLISHED"


@xdp_only_if_long
def test_a_fin_far_outside_the_window_closes_nothing(gateway, family):
    connection = gateway.offload(Tcp(family))
    stray = connection.frame(REQUEST, payload=b"", flags="FA", seq=3 << 29)
    for router in gateway:
        router.exchange([stray, stray])
    gateway.assert_state(connection, "ESTABLISHED")
    gateway.assert_fast(connection)


@xdp_only_if_long
def test_a_masquerade_to_the_loopbacks_address_ends_when_its_route_moves(gateway):
    """An uplink without an address borrows it."""
    borrowed = V4.far(9)
    gateway.ip(f"address add {borrowed}/32 dev lo", f"address delete {V4.address(1)} dev em1",
               f"route replace {V4.network(1)} via {V4.gateway(1)} dev em1 onlink proto static")
    try:
        for router in gateway:
            router.ip(*neighbors(1))
        connection = gateway.offload(Udp(V4))
        assert packet_in(connection.delivered).src == borrowed
        gateway.ip(f"route replace {V4.network(1)} via {V4.gateway(2)}")
        gateway.assert_stopped(connection, REQUEST)
        gateway.await_fast(connection)
        assert packet_in(connection.delivered).src == V4.near(2, ROUTER)
    finally:
        gateway.ip(f"address delete {borrowed}/32 dev lo")
