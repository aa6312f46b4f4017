"""Connections leave the fast path byte for byte as Linux writes them, or are left to Linux."""

import json
import socket
from contextlib import ExitStack

import pytest
from lab.waiting import PATIENCE, wait_for
from scapy.layers.inet import ICMP, TCP, UDP, fragment
from scapy.layers.inet6 import (ICMPv6DestUnreach, IPv6ExtHdrDestOpt, IPv6ExtHdrFragment,
                                fragment6)

from rig.connections import PROTOCOLS, REPLY, REQUEST, Echo, End, Tcp, Udp, ends_of, packet_in
from rig.control import answer
from rig.frames import Frame, arriving, header, meaning
from rig.gateway import FILTER, SERVER_PORT, WAYS, given_to_linux
from rig.pair import xdp_only_if_long
from rig.plan import HOST, ROUTER, V4, V6

pytestmark = xdp_only_if_long
BOTH = (REQUEST, REPLY)


def ip_of(family):
    return "ip" if family is V4 else "ip6"


def test_masquerade_writes_the_uplinks_address(gateway, family):
    for protocol in PROTOCOLS:
        for uplink in (1, 2):
            connection = gateway.offload(protocol(family, family.far(uplink)))
            assert ends_of(connection.delivered)[0] == (family.near(uplink, ROUTER),
                                                        connection.client.port)
            for size in (0, 1, 2, 1400):
                gateway.assert_fast(connection, payload=bytes(n % 251 for n in range(size)))


@pytest.mark.parametrize("way", ["port_forward", "hairpin"])
def test_a_forwarded_port_reaches_the_server(gateway, family, way):
    for protocol in (Tcp, Udp):
        connection = gateway.offload(protocol(family, **WAYS[way](family)))
        source = family.near(0, ROUTER) if way == "hairpin" else connection.client.address
        assert ends_of(connection.delivered) == ((source, connection.client.port),
                                                 (family.near(0, HOST), SERVER_PORT))
        gateway.assert_fast(connection)


def test_snat_and_dnat_change_both_addresses_and_both_ports(gateway, family):
    ip, form = ip_of(family), "{}" if family is V4 else "[{}]"
    for number, protocol in enumerate(PROTOCOLS):
        source, destination = End(family.far(9, 1 + number), 7), End(family.far(2, 200), 7)
        l4proto = protocol.name.replace("echo", "icmp" if family is V4 else "icmpv6")
        gateway.nft(f"""insert rule inet nat prerouting meta l4proto {l4proto} \\
                            dnat {ip} to {form.format(destination.address)}:7
                        insert rule inet nat postrouting meta l4proto {l4proto} \\
                            snat {ip} to {form.format(source.address)}:7""")
        assert ends_of(gateway.offload(protocol(family)).delivered) == (source, destination)


def by_linux_and_then_fast(fwd, connection):
    """Where Linux draws lots, the oracle is what the one behind fwd did with the same frames."""
    def is_fast():
        before = given_to_linux(fwd)
        assert fwd.exchange([request]) == [connection.delivered]
        assert fwd.exchange([reply]) == [replied]
        return given_to_linux(fwd) == before

    request = connection.frame(REQUEST)
    connection.delivered, = fwd.exchange([request])
    reply = connection.frame(REPLY)
    replied, = fwd.exchange([reply])
    assert ends_of(replied) == (connection.server, connection.client)
    wait_for(f"{connection} to reach the fast path", is_fast)
    return connection.delivered


def test_clients_with_the_same_port_are_kept_apart(gateway, family):
    sent = [by_linux_and_then_fast(gateway.fwd, Udp(family, sport=5000)) for _ in range(5)]
    assert len({ends_of(frame)[0] for frame in sent}) == 5


def test_among_equal_uplinks_a_connection_keeps_the_one_that_linux_chose(gateway, family):
    gateway.ip(f"route replace {family.network(9)} "
               f"nexthop via {family.gateway(1)} nexthop via {family.gateway(2)}")
    sent = [by_linux_and_then_fast(gateway.fwd, Udp(family, family.far(9, 1 + host)))
            for host in range(30)]
    assert {(frame.port, ends_of(frame)[0].address) for frame in sent} \
        == {(port, family.near(port, ROUTER)) for port in (1, 2)}


def test_rp_filter_judges_a_reply_to_the_routers_address_as_transit(gateway):
    connection = gateway.offload(Udp(V4))
    gateway.sysctl({"ipv4/conf/all/rp_filter": 1})
    try:
        gateway.assert_fast(connection)
        assert gateway.send(arriving(connection.packet(REPLY), 2)).frames == []
    finally:
        gateway.sysctl({"ipv4/conf/all/rp_filter": 0})


def test_what_is_redirected_to_the_router_stays_with_linux(gateway, family):
    gateway.nft("insert rule inet nat prerouting udp dport 53 redirect to :5353")
    connection = Udp(family, dport=53)
    with ExitStack() as stack:
        for router in gateway:
            with router.inside.entered():
                server = stack.enter_context(socket.socket(socket.AF_INET6, socket.SOCK_DGRAM))
            server.bind(("::", 5353))
            server.settimeout(PATIENCE)
            for _ in range(3):
                assert router.exchange([connection.frame(REQUEST, payload=b"query")]) == []
                assert server.recv(100) == b"query"
                router.sync()


def test_a_stateful_filter_without_nat_is_fast(gateway, family):
    gateway.nft("delete table inet nat")
    for protocol in PROTOCOLS:
        connection = gateway.offload(protocol(family))
        assert ends_of(connection.delivered)[0] == connection.client
        unasked = protocol(family, family.new_source(), client=family.far(1), into=1)
        gateway.assert_stopped(unasked, REQUEST)


def test_nat_without_a_filter_is_fast(gateway, family):
    gateway.nft("delete table inet filter")
    for protocol in PROTOCOLS:
        connection = gateway.offload(protocol(family))
        assert ends_of(connection.delivered)[0].address == family.near(1, ROUTER)


def test_a_burst_of_many_connections_and_both_families_is_fast(gateway):
    connections = [gateway.offload(protocol(family, **WAYS[way](family)))
                   for family in (V4, V6) for way in WAYS for protocol in PROTOCOLS
                   if protocol is not Echo or way == "masquerade"]
    for direction in BOTH:
        frames = [connection.frame(direction) for _ in range(8) for connection in connections]
        outcome = gateway.send(*frames, at_once=True)
        assert (len(outcome.frames), outcome.by_linux) == (len(frames), 0)


def test_one_way_udp_is_fast_and_new_until_it_is_answered(gateway, family):
    connection = gateway.await_fast(Udp(family), [REQUEST])
    assert "UNREPLIED" in connection.entry(gateway.fwd)
    gateway.nft("insert rule inet filter forward ct state new drop")
    gateway.assert_stopped(connection, REQUEST)
    gateway.carry(connection, [REPLY, REQUEST])
    assert "UNREPLIED" not in connection.entry(gateway.fwd)
    gateway.await_fast(connection)


def test_a_reply_is_established_though_its_request_met_no_conntrack_rule(gateway, family):
    gateway.nft("""flush ruleset
        table inet filter { chain forward { type filter hook forward priority filter; policy drop;
            iifname "em0" accept
            ct state established accept
        }; }""")
    for protocol in PROTOCOLS:
        gateway.offload(protocol(family))


def test_checksums_that_come_to_zero_are_written_as_linux_writes_them(gateway, family):
    """Adding a checksum to what it covers makes the next one zero, which UDP sends as 0xffff."""
    for protocol in PROTOCOLS:
        connection = gateway.offload(protocol(family))
        offset = (34 if family is V4 else 54) + {Tcp: 16, Udp: 6, Echo: 2}[protocol]
        for direction in BOTH:
            same = {"seq": connection.next[direction] % 2**32} if protocol is Tcp else {}
            plain = connection.frame(direction, payload=bytes(2), ip={"id": 0} if family is V4
                                     else {}, **same)
            for frame in (plain, *gateway.send(plain).frames):
                ip = {"id": int.from_bytes(frame.data[24:26])} if family is V4 else {}
                gateway.assert_fast(connection, [direction], ip=ip,
                                    payload=frame.data[offset:offset + 2], **same)


def test_a_zero_udp_checksum_stays_zero(gateway, family):
    connection = gateway.offload(Udp(family))
    by_linux = gateway.carry(connection, chksum=0)
    assert packet_in(connection.delivered)[UDP].chksum == 0
    assert by_linux == 0 or family is V6


@pytest.mark.parametrize("protocol", [Tcp, Udp])
def test_a_bad_checksum_opens_nothing_and_is_never_mended(gateway, family, protocol):
    connection = protocol(family)
    assert gateway.offer(connection, REQUEST, chksum=1, **connection.opening()[0][1]).frames == []
    assert connection.entry(gateway.fwd) is None
    gateway.offload(connection)
    for frame in gateway.fwd.exchange([connection.frame(REQUEST, chksum=1)]):
        packet = packet_in(frame)
        assert packet.src == family.near(1, ROUTER)
        del packet.payload.chksum
        assert bytes(packet) != frame.data[14:]


def insert_header(packet, extension):
    transport = packet.payload
    packet.remove_payload()
    packet.add_payload(extension / transport)


def test_odd_packets_of_a_fast_connection_are_treated_as_in_linux(gateway, family):
    for protocol in (Tcp, Udp):
        connection = gateway.offload(protocol(family))
        for direction in BOTH:
            packet = connection.packet(direction)
            if family is V4:
                packet.options = b"\1\1\1\1"
            else:
                insert_header(packet, IPv6ExtHdrDestOpt())
            frame = connection.frame(direction, payload=b"")
            assert len(gateway.send(connection.frame(direction, packet)).frames) == 1
            assert len(gateway.send(Frame(frame.port, frame.data + bytes(18))).frames) == 1
        faults = ([{"len": 7}, {"len": 1000}] if protocol is Udp else
                  [{"dataofs": 4}, {"dataofs": 15}, {"flags": ""}, {"flags": "P"},
                   {"flags": "SF"}, {"flags": "SR"}, {"flags": "FPU"}])
        for fault in faults:
            assert gateway.send(connection.frame(REQUEST, payload=b"", **fault)).frames == [], fault


def test_fragments_are_left_to_linux(gateway, family):
    connection = gateway.offload(Udp(family))
    for direction in BOTH:
        packet = connection.packet(direction, bytes(2000))
        if family is V6:
            insert_header(packet, IPv6ExtHdrFragment(id=7))
        pieces = fragment(packet, 1200) if family is V4 else fragment6(packet, 1280)
        first, last = (gateway.send(connection.frame(direction, piece)) for piece in pieces)
        assert (len(first.frames), first.by_linux, len(last.frames), last.by_linux) == (0, 1, 2, 1)
    gateway.assert_fast(connection)


def test_icmp_errors_quote_what_their_receiver_sent(gateway, family):
    connection = gateway.offload(Udp(family))
    error = ICMP(type=3, code=3) if family is V4 else ICMPv6DestUnreach(code=4)
    outcome = gateway.send(arriving(header(family, family.near(1, ROUTER), family.far(1)) / error
                                    / connection.delivered.data[14:], 1))
    assert [packet_in(frame).dst for frame in outcome.frames] == [connection.client.address]
    assert outcome.by_linux == 1

    gateway.ip(*(f"route replace {network} via {family.gateway(port)} mtu lock 1300"
                 for port, network in enumerate((family.sources, family.network(1)))))
    for direction in BOTH:
        for kind, keywords in {
            "time exceeded": {"ip": {"ttl": 1}},
            "too big": {"payload": bytes(1400), "ip": {"flags": "DF"} if family is V4 else {}},
        }.items():
            told, = gateway.send(connection.frame(direction, **keywords)).frames
            assert (meaning(told).port, meaning(told).kind) == (direction, kind)
    gateway.assert_fast(connection)


def test_an_echo_that_goes_the_wrong_way_is_no_part_of_the_connection(gateway, family):
    gateway.nft("delete table inet nat")
    connection = gateway.offload(Echo(family))
    backwards = Echo(family, connection.client.address, client=connection.server.address,
                     sport=connection.client.port, into=1)
    gateway.assert_stopped(backwards, REQUEST)


@pytest.mark.parametrize("rule", [
    "ct zone set 5", "ct original zone set 5", 'meta l4proto tcp ct helper set "ftp"'])
def test_zones_and_helpers_are_left_to_linux(gateway, family, rule):
    priority = "filter" if "helper" in rule else "raw"
    gateway.nft(f"""table inet special {{
        ct helper ftp {{ type "ftp" protocol tcp; }}
        chain early {{ type filter hook prerouting priority {priority}; {rule}; }}
    }}""")
    connection = gateway.open(Tcp(family, dport=21))
    for _ in range(3):
        gateway.fwd.sync()
        assert gateway.carry(connection) == 2


def test_a_helper_rewrites_what_it_must_and_its_data_connection_is_related(gateway):
    gateway.nft("""table inet special {
        ct helper ftp { type "ftp" protocol tcp; }
        chain early { type filter hook prerouting priority filter;
            ct state new tcp dport 21 ct helper set "ftp"
        }
    }""")
    for router in gateway:  # or a veth leaves the checksum of what the helper wrote unfinished
        router.inside.run("ethtool", "--offload", "em1", "tx", "off")
    control, other = gateway.open(Tcp(V4, dport=21)), gateway.offload(Tcp(V4))
    gateway.carry(control, payload=b"NOOP\r\n")
    command = f"PORT {control.client.address.replace('.', ',')},16,0\r\n"
    gateway.carry(control, [REQUEST], payload=command.encode())
    assert b"PORT 198,18,1,1,16,0" in control.delivered.data
    gateway.fwd.sync()
    sent = control.packet(REQUEST)
    assert packet_in(*gateway.send(arriving(sent)).frames)[TCP].seq < sent[TCP].seq
    data = gateway.open(Tcp(V4, V4.near(1, ROUTER), 4096, V4.far(1), into=1))
    gateway.carry(data)
    gateway.assert_fast(other)


def test_what_synproxy_has_opened_is_left_to_linux(gateway, family):
    """The router draws a sequence number of its own, so the two cannot be compared."""
    def exchange(direction, **keywords):
        frames = router.exchange([connection.frame(direction, payload=b"", **keywords)])
        router.sync()
        return {frame.port: frame for frame in frames}

    gateway.tune(tcp_loose=0)
    gateway.nft("""flush ruleset
        table inet proxy {
            chain early { type filter hook prerouting priority raw; tcp flags == syn notrack; }
            chain forward { type filter hook forward priority filter;
                iifname "em0" ct state invalid,untracked synproxy mss 1400
                ct state invalid drop
            }
        }""")
    for router in gateway:
        connection = Tcp(family)
        cookie = packet_in(exchange(REQUEST, flags="S", ack=0)[0])[TCP].seq
        connection.delivered = exchange(REQUEST, ack=(cookie + 1) % 2**32)[1]
        exchange(REPLY, flags="SA")
        for _ in range(3):
            assert packet_in(exchange(REPLY)[0])[TCP].seq == (cookie + 1) % 2**32


MATCHES = [
    *(f"ct state {state}" for state in ("new", "established", "related", "invalid", "untracked",
                                        "new,established", "!= established")),
    *(f"ct status {status}" for status in ("seen-reply", "confirmed", "snat", "dnat", "expected")),
    "meta l4proto tcp ct status assured", "ct direction original", "ct direction reply",
    "ct mark 7", "ct mark and 1 == 0", "ct mark { 5, 7 }", "meta mark set ct mark meta mark 7",
    "th dport 80", "th sport 8080",
]
XT_MATCHES = ["--ctstate NEW", "--ctstate RELATED,ESTABLISHED", "! --ctstate ESTABLISHED",
              "--ctstate DNAT", "--ctstate SNAT", "--ctstate UNTRACKED,INVALID", "--ctdir REPLY",
              "--ctstatus SEEN_REPLY"]


def counted_by_nft(router):
    """The packets and bytes of each rule that has a counter."""
    rules = [item["rule"] for item
             in json.loads(router.inside.run("nft", "--json", "list", "ruleset"))["nftables"]
             if "rule" in item]
    return {(rule["table"], rule["chain"], number): (rule["handle"], *step["counter"].values())
            for number, rule in enumerate(rules) for step in rule["expr"] if "counter" in step}


def test_each_chain_sees_state_and_addresses_as_in_linux(gateway, family):
    """Chains on both sides of conntrack and of each NAT hook count every match."""
    rules = "".join(f"{match} counter\n" for match in (
        *MATCHES, f"{ip_of(family)} daddr {family.near(0, HOST)}",
        f"{ip_of(family)} saddr {family.near(1, ROUTER)}"))
    places = [("prerouting", -300), ("prerouting", -150), ("prerouting", 0), ("forward", -1),
              ("postrouting", 0), ("postrouting", 200)]
    gateway.nft("insert rule inet nat prerouting meta l4proto udp ct mark set 7\n" + "".join(
        f"table inet count {{ chain c{number} {{ type filter hook {hook} priority {priority};\n"
        f"meta l4proto != {{ tcp, udp }} accept\n{rules}}}; }}\n"
        for number, (hook, priority) in enumerate(places)))
    for router in gateway:
        router.inside.run(f"{ip_of(family)}tables-nft-restore", "--noflush", stdin="\n".join(
            ["*mangle", *(f"-A FORWARD -m conntrack {match}" for match in XT_MATCHES), "COMMIT\n"]))
        router.sync()
    assert answer(gateway.fwd, "firewall", "--slow", "--table", "count")["rules"] == []
    for way in WAYS.values():
        for protocol in (Tcp, Udp):
            gateway.assert_fast(gateway.offload(protocol(family, **way(family))))
    gateway.assert_fast(gateway.await_fast(Udp(family), [REQUEST]), [REQUEST])

    sums = {(rule["table"], rule["chain"], rule["handle"]): (rule["packets"], rule["bytes"])
            for rule in answer(gateway.fwd, "firewall")["rules"]}
    wanted, handles = counted_by_nft(gateway.linux), counted_by_nft(gateway.fwd)
    assert sum(packets > 0 for _, packets, _ in wanted.values()) > len(wanted) / 2
    assert ({key: sums[*key[:2], handle] for key, (handle, _, _) in handles.items()}
            == {key: counts[1:] for key, counts in wanted.items()})


def test_notrack_needs_no_entry(gateway, family):
    gateway.nft(f"""flush ruleset
        {FILTER}
        insert rule inet filter forward ct state untracked accept
        table inet raw {{ chain prerouting {{ type filter hook prerouting priority raw;
            fib daddr type != local notrack
        }}; }}""")
    for protocol in PROTOCOLS:
        connection = protocol(family)
        for direction, keywords in connection.opening():
            gateway.assert_fast(connection, [direction], **keywords)
        assert connection.entry(gateway.fwd) is None


def test_notrack_hides_an_entry_that_exists(gateway, family):
    connection = gateway.offload(Udp(family))
    gateway.nft("""table inet raw {
        chain prerouting { type filter hook prerouting priority raw; notrack; }
    }""")
    gateway.assert_fast(connection, [REQUEST])
    assert ends_of(connection.delivered)[0] == connection.client
