"""A connection on the fast path begins, lasts and ends as it would in Linux, whatever changes."""

import time

import pytest
from lab.waiting import wait_for

from rig.connections import PROTOCOLS, REPLY, REQUEST, Tcp, Udp, ends_of
from rig.frames import Frame
from rig.gateway import FILTER, NAT, given_to_linux
from rig.plan import FAMILIES, ROUTER, V4, neighbors

pytestmark = pytest.mark.parametrize(
    "kind", ["2_workers", pytest.param("xdp", marks=pytest.mark.long)], indirect=True)
BOTH = (REQUEST, REPLY)


@pytest.fixture
def connections(gateway, family):
    return [gateway.offload(protocol(family)) for protocol in PROTOCOLS]


def source_of(frame):
    return ends_of(frame)[0].address


def test_tcp_is_left_to_linux_until_its_handshake_is_over(gateway, family):
    connection = Tcp(family)
    for direction, keywords in connection.opening():
        assert gateway.carry(connection, [direction], **keywords) == 1
        gateway.fwd.sync()
    gateway.await_fast(connection)
    gateway.assert_state(connection, "ESTABLISHED")


def test_a_connection_that_linux_picks_up_midway_gets_fast(gateway, family):
    gateway.await_fast(Tcp(family))


@pytest.mark.parametrize("gibibytes", [0, 3])
def test_fin_and_rst_end_the_entry_from_either_side(gateway, family, gibibytes):
    """After 2 GiB, sequence numbers seem to lie before the last that Linux saw."""
    for direction in BOTH:
        by_fin, by_rst = (gateway.offload(Tcp(family)) for _ in range(2))
        for connection in (by_fin, by_rst):
            gateway.skip_ahead(connection, direction, gibibytes)
        gateway.close(by_fin, direction)
        gateway.assert_state(by_fin, "TIME_WAIT")
        gateway.carry(by_rst, [direction], payload=b"", flags="RA")
        gateway.assert_state(by_rst, "CLOSE")
        assert by_fin.timeout(gateway.fwd) <= 120 and by_rst.timeout(gateway.fwd) <= 10


def test_a_rst_counts_after_linux_has_seen_a_segment_in_between(gateway, family):
    connection = gateway.offload(Tcp(family))
    assert gateway.send(connection.frame(REQUEST, ip={"ttl": 1})).by_linux == 1
    gateway.skip_ahead(connection, REQUEST, 3)
    gateway.carry(connection, [REQUEST], payload=b"", flags="R", ack=0)
    gateway.assert_state(connection, "CLOSE")


def test_a_rst_far_outside_the_window_closes_nothing(gateway, family):
    connection = gateway.offload(Tcp(family))
    for direction in BOTH:
        wrong = (connection.next[direction] - (3 << 29)) % 2**32
        forged = connection.frame(direction, payload=b"", flags="R", seq=wrong, ack=0)
        assert gateway.send(forged).frames == []
        gateway.assert_state(connection, "ESTABLISHED")
        gateway.await_fast(connection)


def test_data_goes_on_after_one_side_has_closed(gateway, family):
    connection = gateway.offload(Tcp(family))
    gateway.skip_ahead(connection, REPLY, 3)
    gateway.carry(connection, [REQUEST], payload=b"", flags="FA")
    for _ in range(3):
        gateway.carry(connection, [REPLY])
        gateway.carry(connection, [REQUEST], payload=b"")
    gateway.assert_state(connection, "CLOSE_WAIT")


def test_a_closed_connections_ports_can_be_used_again(gateway, family):
    first = gateway.offload(Tcp(family))
    gateway.close(first)
    second = Tcp(family, client=first.client.address, sport=first.client.port)
    second.next = [number + 100_000 for number in first.next]
    gateway.offload(second)
    gateway.assert_state(second, "ESTABLISHED")


def test_entries_live_while_traffic_flows_and_end_when_linuxs_do(gateway):
    """Traffic outlasts the timeout. Linux's own entries, which it sees in use, are the clock.

    A flow is shut for its entry's last second, and a renewal comes when half of the time has run.
    So the timeout decides how long a busy machine may hold up this test, or fwd.
    """
    timeout, grace = 10, 2
    gateway.tune(**dict.fromkeys(("udp_timeout", "udp_timeout_stream", "icmp_timeout",
                                  "icmpv6_timeout", "tcp_timeout_established"), timeout))
    connections, one_way = [], []

    def use_all():
        for direction, some in ((REQUEST, connections + one_way), (REPLY, connections)):
            outcome = gateway.send(*(connection.frame(direction) for connection in some))
            assert (len(outcome.frames), outcome.by_linux) == (len(some), 0)

    closed = gateway.offload(Tcp(V4))
    gateway.close(closed)
    # On a busy machine, opening them all may take longer than the first would last unused.
    for family in FAMILIES:
        for protocol in PROTOCOLS:
            connections.append(gateway.offload(protocol(family)))
            use_all()
        one_way.append(gateway.await_fast(Udp(family), [REQUEST]))
        use_all()
    for _ in range(2):
        unused = gateway.open(Udp(V4))
        while unused.entry(gateway.linux):
            use_all()
            assert all(connection.entry(gateway.fwd) for connection in connections + one_way)
            time.sleep(0.3)
    for connection in connections:
        assert ("ASSURED" in connection.entry(gateway.fwd)) \
            == ("ASSURED" in connection.entry(gateway.linux)), connection
    gateway.assert_state(closed, "TIME_WAIT")
    assert closed.timeout(gateway.fwd) > 2 * timeout, "a refresh has changed a closed entry"

    # Linux announces an expiry late, unless the table is read. So fwd's is not, until the end.
    wait_for("Linux's entries to expire", lambda: not any(
        connection.entry(gateway.linux) for connection in connections + one_way))
    time.sleep(grace)
    gateway.nft("add rule inet filter input icmp type echo-reply drop\n"
                "add rule inet filter input icmpv6 type echo-reply drop")
    for connection in connections + one_way:
        gateway.assert_stopped(connection, REPLY)
        assert connection.entry(gateway.fwd) is None


@pytest.mark.parametrize("cause", ["zero_window", "unacknowledged", "unanswered"])
def test_tcp_gets_the_shorter_timeout_that_linux_would_give_it(gateway, cause):
    """`brief` ends with the cause. `lasting` is the same, but for one segment."""
    def agree():
        return all(abs(each.timeout(gateway.fwd) - each.timeout(gateway.linux)) <= 2
                   for each in (brief, lasting))

    brief, lasting = Tcp(V4), Tcp(V4)
    for connection in (brief, lasting):
        gateway.open(connection)
        gateway.fwd.sync()
        if cause != "unanswered":
            gateway.await_fast(connection)
            gateway.assert_fast(connection, payload=b"")
        if cause == "zero_window":
            gateway.assert_fast(connection, [REPLY], payload=b"", window=0)
        elif cause == "unacknowledged":
            gateway.assert_fast(connection, [REQUEST])
        else:
            gateway.carry(connection, [REQUEST])
    gateway.assert_fast(lasting, [REPLY], payload=b"")
    # fwd renews within half of the shortest timeout. So shorten the one that plays no part.
    gateway.tune(**{"tcp_timeout_unacknowledged" if cause == "zero_window"
                    else "tcp_timeout_max_retrans": 1})
    assert brief.timeout(gateway.linux) <= 300 < lasting.timeout(gateway.linux)
    wait_for("the timeouts to agree", agree)
    assert brief.timeout(gateway.fwd) <= 300


def test_a_timeout_that_has_only_just_changed_keeps_no_connection_slow(gateway):
    gateway.tune(udp_timeout=100)
    for timeout in (200, 300, 400):
        connection = Udp(V4)
        frame = connection.frame(REQUEST)
        gateway.fwd.sync()  # which reads the timeouts
        gateway.fwd.inside.sysctl({"netfilter/nf_conntrack_udp_timeout": timeout})
        gateway.fwd.exchange([frame])
        gateway.await_fast(connection, [REQUEST])


@pytest.mark.parametrize("flush", [False, True], ids=["delete", "flush"])
def test_a_deleted_entry_translates_no_more(gateway, family, connections, flush):
    other = gateway.offload(Udp(family))
    for connection in connections:
        gateway.conntrack(*(["--flush"] if flush else ["--delete", *connection.selector()]))
        gateway.assert_stopped(connection, REPLY)
    if not flush:
        gateway.assert_fast(other)
    for connection in connections:
        assert gateway.carry(connection, [REQUEST]) == 1
        gateway.await_fast(connection)


@pytest.mark.parametrize("events, is_fast", [("new", False), ("new,protoinfo,reply,destroy", True)])
def test_no_flow_is_carried_whose_deletion_would_not_be_announced(gateway, events, is_fast):
    gateway.nft(f"insert rule inet filter forward ct state new ct event set {events}")
    connection = gateway.open(Udp(V4))
    if is_fast:
        gateway.await_fast(connection)
    else:
        gateway.fwd.sync()
        assert gateway.carry(connection) == 2
    gateway.conntrack("--flush")
    gateway.assert_stopped(connection, REPLY)


@pytest.mark.parametrize("match", [[], ["-m", "statistic", "--mode=random", "--probability=1"]],
                         ids=["alone", "behind_a_slow_match"])
def test_an_entry_made_under_ctevents_stays_in_linux_when_the_rule_has_gone(gateway, match):
    def iptables(command):
        for router in gateway:
            router.inside.run("iptables-nft", "-t", "raw", command, "PREROUTING", *match,
                              "-j", "CT", "--ctevents", "new,reply,assured")
            router.sync()

    iptables("--append")
    muted = gateway.open(Udp(V4))
    iptables("--delete")
    gateway.offload(Udp(V4))
    assert gateway.carry(muted) == 2
    gateway.conntrack("--flush")
    gateway.assert_stopped(muted, REPLY)


@pytest.mark.parametrize("choice", ['udp dport 5060 ct timeout set "long"',
                                    'ct timeout set udp dport map { 5060 : "long" }', None],
                         ids=["by_name", "by_map", "by_iptables"])
def test_a_timeout_policy_that_differs_only_for_streams_is_kept(gateway, choice):
    if choice:
        gateway.nft(f"""table ip policies {{
            ct timeout long {{ protocol udp; policy = {{ replied : 3600 }}; }}
            chain c {{ type filter hook prerouting priority filter; ct state new {choice}; }}
        }}""")
    else:
        for router in gateway:
            router.inside.run("nfct", "add", "timeout", "long", "inet", "udp", "replied", "3600")
            router.inside.run("iptables-nft", "-t", "raw", "-A", "PREROUTING", "-p", "udp",
                              "--dport", "5060", "-j", "CT", "--timeout", "long")
            router.sync()
    call, other = gateway.open(Udp(V4, dport=5060)), gateway.open(Udp(V4))

    def are_streams():
        gateway.carry(call)
        gateway.carry(other)
        return all("ASSURED" in each.entry(router) for each in (call, other) for router in gateway)

    wait_for("both to be streams", are_streams)
    gateway.await_fast(other)
    assert gateway.carry(call) == 2
    assert call.timeout(gateway.fwd) > 3000 and other.timeout(gateway.fwd) <= 120


def test_a_new_drop_rule_stops_connections_at_once_and_only_while_it_lasts(gateway, connections):
    gateway.nft("table inet block { chain c { type filter hook forward priority -1; drop; }; }")
    for connection in connections:
        for direction in BOTH:
            assert gateway.send(connection.frame(direction, payload=b"")) == ([], 0)
    gateway.nft("delete table inet block")
    for connection in connections:
        gateway.await_fast(connection)


def test_a_changed_mark_is_followed(gateway, connections):
    gateway.nft("insert rule inet filter forward ct mark 9 drop")
    for connection in connections:
        gateway.conntrack("--update", *connection.selector(), "--mark", "9")
        gateway.assert_stopped(connection, *BOTH)


def test_a_route_that_moves_to_another_uplink_takes_its_address(gateway, family, connections):
    gateway.ip(f"route replace {family.network(1)} via {family.gateway(2)}")
    for connection in connections:
        # Linux drops the first packet, and with it the entry.
        gateway.assert_stopped(connection, REQUEST)
        gateway.fwd.sync()
        gateway.await_fast(connection)
        assert source_of(connection.delivered) == family.near(2, ROUTER)


def test_corrupt_packets_do_not_make_a_new_uplink_seem_right(gateway, family):
    """Linux drops them as invalid before masquerade sees their way, and so keeps the entry."""
    connection = gateway.offload(Udp(family))
    gateway.ip(f"route replace {family.network(1)} via {family.gateway(2)}")
    for _ in range(8):  # several passes of fwd's upkeep
        assert gateway.send(connection.frame(REQUEST, chksum=1)).frames == []
        time.sleep(0.25)
    gateway.assert_stopped(connection, REQUEST)
    assert connection.entry(gateway.fwd) is None


def test_a_route_that_changes_its_gateway_keeps_connections_fast(gateway, family, connections):
    gateway.ip(f"route replace {family.network(1)} via {family.near(1, 10)}")
    for connection in connections:
        gateway.assert_fast(connection)


def test_a_new_address_on_the_uplink_is_used(gateway, family, connections):
    old, new = family.address(1), family.address(1, 5)
    gateway.ip(f"address delete {old} dev em1", f"address add {new} dev em1",
               f"route replace {family.network(1)} via {family.gateway(1)} proto static")
    try:
        for router in gateway:
            # Linux deletes the entries from a work queue.
            wait_for("the entries to go", lambda: not any(c.entry(router) for c in connections))
            router.ip(*neighbors(1))
        for connection in connections:
            gateway.await_fast(connection)
            assert source_of(connection.delivered) == family.near(1, 5)
    finally:
        gateway.ip(f"address delete {new} dev em1")


def test_an_uplink_that_was_down_has_lost_its_connections(gateway, connections):
    gateway.set_admin(1, False)
    for router in gateway:
        wait_for("the entries to go", lambda: not any(c.entry(router) for c in connections))
    gateway.set_admin(1, True)
    gateway.restore(1)
    for connection in connections:
        gateway.assert_stopped(connection, REPLY)
        gateway.await_fast(connection)


def test_an_empty_nat_chain_translates_and_a_removed_one_does_not(gateway, family, connections):
    gateway.nft("flush table inet nat")
    for connection in connections:
        gateway.await_fast(connection)
        assert source_of(connection.delivered) == family.near(1, ROUTER)
    gateway.nft("delete table inet nat")
    for connection in connections:
        gateway.assert_stopped(connection, REPLY)
        sent, = gateway.send(connection.frame(REQUEST)).frames
        assert source_of(sent) == connection.client.address
    gateway.nft(NAT)
    for connection in connections[1:]:  # TCP has missed a segment
        gateway.await_fast(connection)
        assert source_of(connection.delivered) == family.near(1, ROUTER)


def test_a_flushed_ruleset_translates_nothing(gateway, connections):
    gateway.nft("flush ruleset")
    for connection in connections:
        gateway.carry(connection, [REQUEST])
        assert source_of(connection.delivered) == connection.client.address


class Stream(list):
    """Frames that take their time, and between which `meanwhile` is done."""

    def __init__(self, frames, every, meanwhile):
        super().__init__(frames)
        self._every, self._meanwhile = every, meanwhile

    def __iter__(self):
        for number, frame in enumerate(super().__iter__()):
            if number % self._every == 0:
                self._meanwhile()
            yield frame


def test_no_packet_leaves_untranslated_amid_reloads_and_deletions(gateway, family):
    def disturb():
        fwd.inside.run("nft", "--file", "-", stdin=f"flush ruleset\n{FILTER}{NAT}")
        fwd.inside.run("conntrack", *next(commands), check=False)

    fwd, connections = gateway.fwd, [Udp(family) for _ in range(10)]
    commands = iter([["--flush"], ["--count"], ["--delete", *connections[0].selector()]] * 7)
    frames = [connection.frame(REQUEST) for connection in connections] * 210
    sent = fwd.exchange(Stream(frames, 100, disturb))
    assert {source_of(frame) for frame in sent} == {family.near(1, ROUTER)}
    assert len(sent) > len(frames) / 2


@pytest.mark.parametrize("protocol", [Tcp, Udp])
def test_packets_stay_in_order_as_their_connection_moves(gateway, family, protocol):
    """Each round streams across the move. One in which all went through Linux shows nothing."""
    def moved_midway():
        connection = protocol(family)
        for direction, keywords in connection.opening()[:2] if protocol is Tcp else ():
            gateway.carry(connection, [direction], **keywords)
        # Only the payload's first word counts, and its second keeps the checksum right.
        port, data = connection.frame(REQUEST, payload=b"\0\0\xff\xff")
        frames = [Frame(port, data[:-4] + n.to_bytes(2) + (0xffff - n).to_bytes(2))
                  for n in range(count)]
        before = given_to_linux(fwd)
        sent = fwd.exchange(Stream(frames, 50, lambda: time.sleep(0.001)))
        assert [int.from_bytes(frame.data[-4:-2]) for frame in sent] == list(range(count))
        return given_to_linux(fwd) - before < count

    fwd, count = gateway.fwd, 1000
    for _ in range(5):
        wait_for("a connection to move while it streams", moved_midway)
