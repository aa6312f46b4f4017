"""Services stand behind the firewall. Where fwd cannot judge, it does not serve, and says why."""

import socket
from contextlib import contextmanager

import pytest
from lab.waiting import wait_for
from scapy.layers.inet import ICMP, TCP
from scapy.layers.inet6 import ICMPv6PacketTooBig

from rig.control import answer
from rig.faults import HeldThread
from rig.frames import arriving, header
from rig.hosts import HOST
from rig.plan import ROUTER, V4
from rig.probes import tc
from rig.reload import reload
from rig.rules import by_comment, chain, nft, ruleset, table
from rig.served import (DISCARD, ECHO, FILE, IPERF3, TBENCH, ServingRouter, assert_same, converse,
                        echoes, service)

pytestmark = pytest.mark.parametrize("kind", ["2_workers", "xdp"], indirect=True)

NEIGHBORS = "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept"
TCP_PORTS = (ECHO, DISCARD, FILE, IPERF3, TBENCH)
PASS = ["bpf", "direct-action", "bytecode", "1,6 0 0 0"]


@pytest.fixture(scope="module")
def router(kind):
    services = {"echo": service("echo", ECHO), "discard": service("discard", DISCARD),
                "file": service("file", FILE, path=__file__), "iperf3": service("iperf3", IPERF3),
                "tbench": service("tbench", TBENCH),
                "datagrams": service("discard", DISCARD, protocol="udp")}
    with ServingRouter(services, **kind) as router:
        yield router


def closed_but_for(*rules):
    return table(chain("input", NEIGHBORS, *rules, policy="drop"))


def total(router, name):
    totals = router.stats()["totals"]
    return (totals | totals["drops"])[name]


@contextmanager
def knocking(router, port, family, host=None):
    """Sends a SYN, and does not wait for an answer."""
    with router.client(family, host=host) as client:
        client.setblocking(False)
        client.connect_ex((family.near(0, ROUTER), port))
        yield client


def assert_dropped(router, port, family, host=None):
    dropped, consumed = total(router, "firewall"), total(router, "consumed")
    with knocking(router, port, family, host):
        wait_for("the SYN to be dropped", lambda: total(router, "firewall") > dropped)
    assert total(router, "consumed") == consumed


def assert_served(router, family, host=None):
    """It ends the connection wholly, so that no later test meets its segments."""
    assert converse(router.connect(ECHO, family, host), b"hello") == b"hello"
    router.await_release()


def tried(router, family, port, *flags):
    return answer(router, "route", "get", family.near(0, ROUTER), "--from", family.near(0, HOST),
                  "--dport", str(port), *flags)


def await_notice(router, *words):
    wait_for(f"a notice with {words}", lambda: any(
        all(word in notice for word in words) for notice in router.stats()["notices"]))


def test_a_policy_of_drop_stops_every_service(router, family):
    assert_served(router, family)
    with ruleset(router, closed_but_for()):
        for port in TCP_PORTS:
            assert_dropped(router, port, family)
        dropped, datagrams = total(router, "firewall"), router.service("datagrams")["datagrams"]
        with router.connect(DISCARD, family, kind=socket.SOCK_DGRAM) as client:
            client.send(b"unheard")
        wait_for("the datagram to be dropped", lambda: total(router, "firewall") > dropped)
        assert router.service("datagrams")["datagrams"] == datagrams
        told = tried(router, family, ECHO)
        assert (told["reason"], told["rule"]["name"]) \
            == ("firewall", "the policy of inet filter input")
    assert_served(router, family)


def test_a_stateful_ruleset_serves_and_counts_each_segment_once(router, family):
    data = bytes(range(256)) * 2000
    with ruleset(router, closed_but_for(
            'ct state established counter accept comment "established"',
            'ct state invalid counter drop comment "invalid"',
            f'ct state new tcp dport {ECHO} counter accept comment "echo"',
            f'ct state new udp dport {DISCARD} counter accept comment "datagrams"')):
        consumed, before = total(router, "consumed"), router.service("datagrams")["datagrams"]
        assert_same(converse(router.connect(ECHO, family), data), data)
        router.await_release()
        with router.connect(DISCARD, family, kind=socket.SOCK_DGRAM) as client:
            for _ in range(3):
                client.send(bytes(100))
        router.await_service("datagrams", datagrams=before + 3)
        rules = by_comment(router)
        assert [rules[name]["packets"] for name in ("echo", "datagrams", "established")] \
            == [1, 3, total(router, "consumed") - consumed - 4]
        assert rules["datagrams"]["bytes"] == 3 * (128 if family is V4 else 148)
        assert rules["established"]["bytes"] > len(data)
        assert [rules[name]["linux_packets"] for name in ("echo", "datagrams", "established")] \
            == [0, 0, 0]
        assert_dropped(router, DISCARD, family)


def test_a_connection_outlives_the_rule_that_let_it_in_but_not_a_rule_against_it(router, family):
    with router.connect(ECHO, family) as client:
        assert echoes(client)
        with ruleset(router, closed_but_for("ct state established accept")):
            assert echoes(client)
            wait_for("the client's delayed ACK", lambda: not any(
                each["unacked_bytes"] for each in answer(router, "sockets")["sockets"]))
            assert_dropped(router, ECHO, family)
            own = ("--sport", str(client.getsockname()[1]))
            assert tried(router, family, ECHO, *own, "--flags", "ack")["action"] == "consume"
            assert tried(router, family, ECHO, *own)["action"] == "drop"

            nft(router, f"insert rule inet filter input tcp dport {ECHO} drop")
            dropped, read = total(router, "firewall"), router.service("echo")["bytes_received"]
            client.sendall(b"late")
            wait_for("the segment to be dropped", lambda: total(router, "firewall") > dropped)
            assert router.service("echo")["bytes_received"] == read
        assert converse(client, b"") == b"late"
    router.await_release()


def test_a_segment_of_no_connection_is_not_established(router, family):
    stray = header(family, family.near(0, ROUTER)) / TCP(dport=ECHO, flags="A")
    with ruleset(router, closed_but_for('ct state established counter accept comment "known"')):
        consumed = total(router, "consumed")
        router.exchange([arriving(stray)])
        rule = by_comment(router)["known"]
        assert (total(router, "consumed"), rule["packets"], rule["unserved"]) == (consumed, 0, 0)


@pytest.mark.parametrize("hook", ["prerouting", "input"])
def test_a_source_filter_stops_only_its_sources(router, family, hook):
    match = f"{'ip' if family is V4 else 'ip6'} saddr {family.subnet(1)} meta l4proto tcp"
    with ruleset(router, table(chain(hook, f"{match} drop"))):
        assert_dropped(router, ECHO, family, router.east)
        assert_served(router, family)


def test_an_ingress_chain_stops_only_what_comes_by_its_port(router, family):
    with ruleset(router, table("chain edge { type filter hook ingress device em1 priority 0;",
                               f"tcp dport {ECHO} drop", "}", name="netdev edge")):
        assert_dropped(router, ECHO, family, router.east)
        assert_served(router, family)


def test_replies_pass_the_output_chain(router, family):
    assert_served(router, family)  # Linux would send the first reply, to an unresolved neighbour
    with ruleset(router, table(chain(
            "output", f'tcp sport {ECHO} ct state established counter accept comment "replies"',
            f"tcp sport {DISCARD} drop"))):
        generated = total(router, "generated")
        assert_served(router, family)
        assert by_comment(router)["replies"]["packets"] == total(router, "generated") - generated
        dropped = total(router, "firewall")
        with knocking(router, DISCARD, family):
            wait_for("the SYN-ACK to be dropped", lambda: total(router, "firewall") > dropped)
    # The client answers the next SYN-ACK with a reset.
    router.await_tcp(half_open=0)


def test_a_gateway_serves_but_for_a_port_that_it_forwards(router, family):
    ip, target = ("ip" if family is V4 else "ip6"), family.near(1, HOST)
    with ruleset(router, closed_but_for("ct state established accept", "meta l4proto tcp accept"),
                 table("chain hide { type nat hook postrouting priority 100;",
                       "oifname em1 masquerade", "}",
                       "chain divert { type nat hook prerouting priority -100;",
                       f"tcp dport {DISCARD} dnat {ip} to {target}", "}", name="inet nat")), \
            router.client(family, host=router.east) as listener:
        assert_served(router, family)
        assert_served(router, family, router.east)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((target, DISCARD))
        listener.listen()
        consumed = total(router, "consumed")
        with router.connect(DISCARD, family) as client, listener.accept()[0] as server:
            client.sendall(b"?")
            assert server.recv(1) == b"?"
        assert total(router, "consumed") == consumed
    router.inside.run("conntrack", "--flush")


def test_a_too_big_message_about_a_connection_is_related(router, family):
    own, peer = family.near(0, ROUTER), family.near(0, HOST)
    message = ICMP(type=3, code=4, nexthopmtu=1300) if family is V4 \
        else ICMPv6PacketTooBig(mtu=1300)
    with router.connect(ECHO, family) as client:
        assert echoes(client)
        quoted = header(family, peer, own) / TCP(sport=ECHO, dport=client.getsockname()[1])
        with ruleset(router, closed_but_for("ct state established accept",
                                            'ct state related counter accept comment "related"')):
            router.exchange([arriving(header(family, own) / message / quoted)])
            rule = by_comment(router)["related"]
            assert (rule["packets"], rule["linux_packets"]) == (1, 0)
        assert converse(client, b"") == b""
    router.await_release()


def test_replies_can_be_untracked(router, family):
    with ruleset(router, table(
            f"chain raw {{ type filter hook output priority raw; tcp sport {ECHO} notrack; }}",
            chain("output", f"tcp sport {ECHO} ct state != untracked drop"))):
        assert_served(router, family)


def test_a_rule_that_only_linux_can_run_stops_what_reaches_it_and_is_named(router, family):
    with ruleset(router, table(chain("input", f'tcp dport {DISCARD} log comment "audit"'))):
        with pytest.raises(ConnectionRefusedError):
            router.connect(DISCARD, family)
        assert_served(router, family)
        rule = by_comment(router)["audit"]
        assert (rule["fast"], rule["unserved"]) == (False, 1)
        await_notice(router, "services have missed 1 packet", rule["name"], "log")
        assert "kept 1 from services" in router.daemon.ask("firewall")
        told = tried(router, family, DISCARD)
        assert (told["action"], told["unserved"], told["rule"]["handle"]) \
            == ("punt", "discard", rule["handle"])
        assert "log" in told["cause"]
    assert router.stats()["notices"] == []


def assert_unserved(router, family, cause):
    consumed = total(router, "consumed")
    with pytest.raises(ConnectionRefusedError):
        router.connect(ECHO, family)
    assert total(router, "consumed") == consumed
    assert cause in router.port_stats(0)["unserved"][family.name]
    await_notice(router, "em0", f"services take no IPv{family.version}", cause)
    told = tried(router, family, ECHO)
    assert told["unserved"] == "echo" and cause in told["cause"]


def test_iptables_legacy_stops_the_services_of_its_family(router, family):
    def legacy(action):
        router.inside.run("iptables-legacy" if family is V4 else "ip6tables-legacy", "--wait",
                          action, "INPUT", "-p", "tcp", "--dport", "23", "-j", "DROP")
        router.sync()

    legacy("-A")
    try:
        assert_unserved(router, family, "iptables-legacy")
    finally:
        legacy("-D")
    assert_served(router, family)


@pytest.mark.parametrize("direction", ["in", "out"])
def test_an_ipsec_policy_for_the_router_stops_the_services(router, family, direction):
    selector = f"src {family.default} dst {family.default} proto tcp dport 23 dir {direction}"
    router.ip(f"xfrm policy add {selector} action block")
    try:
        assert_unserved(router, family, "IPsec policies")
    finally:
        router.ip(f"xfrm policy delete {selector}")
    assert_served(router, family)


def test_a_tc_filter_on_ingress_stops_the_services_on_its_port(router, family):
    tc([router], "qdisc add dev em0 clsact")
    try:
        tc([router], "filter add dev em0 ingress protocol all", *PASS)
        assert_unserved(router, family, "tc bpf filter")
        assert_served(router, family, router.east)
    finally:
        tc([router], "qdisc del dev em0 clsact")
    assert_served(router, family)


def test_a_first_service_that_comes_by_a_reload_is_behind_the_firewall(kind):
    with ServingRouter({}, **kind) as router:
        nft(router, closed_but_for("ct state established accept", f"tcp dport {ECHO} accept"))
        reload(router, service_echo=service("echo", ECHO),
               service_discard=service("discard", DISCARD))
        assert_dropped(router, DISCARD, V4)
        assert_served(router, V4)


def test_bypass_lets_services_escape_the_firewall(kind):
    with ServingRouter({"echo": service("echo", ECHO)}, sections={"fwd": {"bypass": "firewall"}},
                       **kind) as router:
        nft(router, closed_but_for())
        assert_served(router, V4)
        assert tried(router, V4, ECHO)["action"] == "consume"


def test_a_connection_outlasts_the_wait_for_a_new_ruleset(router, family):
    def is_dropped():
        client.sendall(b".")
        return total(router, "ruleset_changing") > dropped

    dropped = total(router, "ruleset_changing")
    with router.connect(ECHO, family) as client:
        with HeldThread(router, "fwd-nftables"):
            router.inside.run("nft", "add table inet waiting; delete table inet waiting")
            wait_for("a segment to be dropped", is_dropped)
        assert converse(client, b"end").lstrip(b".") == b"end"
