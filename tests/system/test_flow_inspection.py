"""`fwdctl flows`, `route get`, the stats and the metrics show connections as conntrack has them."""

import socket
from contextlib import ExitStack, contextmanager

import pytest
from lab.waiting import wait_for

from rig.control import answer, refusal
from rig.frames import arriving, udp
from rig.hosts import HOST
from rig.plan import ROUTER, V4, V6
from rig.rules import chain, nft, table
from rig.served import ServingRouter
from web.client import DASHBOARD, get

SERVER, FORWARDED, LIMIT = 8080, 80, 1000
GATEWAY = table(
    chain("forward", 'ct state established accept comment "known"'),
    "chain out { type nat hook postrouting priority 100; oifname em1 masquerade; }",
    "chain back { type nat hook prerouting priority -100;",
    f"iifname em1 tcp dport {FORWARDED} dnat ip to {V4.near(0, HOST)}:{SERVER}",
    f"iifname em1 tcp dport {FORWARDED} dnat ip6 to [{V6.near(0, HOST)}]:{SERVER}", "}")


@pytest.fixture(scope="module")
def gateway():
    with ServingRouter({}, sections=DASHBOARD | {"fwd": {"max_flows": LIMIT}}) as router:
        nft(router, GATEWAY)
        yield router


@pytest.fixture
def router(gateway):
    yield gateway
    gateway.inside.run("conntrack", "--flush")
    gateway.sync()


@contextmanager
def connected(router, family, client_host, server_host, address):
    """A connection that has reached the fast path. Gives its client's socket."""
    def is_offloaded():
        client.sendall(b"?")
        server.sendall(server.recv(1))
        client.recv(1)
        return any(flow["state"] == "established" and flow["reply"]["packets"] > 0
                   for flow in answer(router, "flows", "--port", str(client.getsockname()[1])))

    with ExitStack() as stack:
        listener = stack.enter_context(router.client(family, host=server_host))
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(("", SERVER))
        listener.listen()
        client = stack.enter_context(router.client(family, host=client_host))
        client.connect(address)
        server = stack.enter_context(listener.accept()[0])
        wait_for("the connection to be offloaded", is_offloaded)
        yield client


def ends(part):
    return tuple(part[key] for key in ("source", "source_port", "destination", "destination_port"))


def tried(router, source, sport, destination, dport, *flags):
    return answer(router, "route", "get", destination, "--from", source, "--sport", str(sport),
                  "--dport", str(dport), *flags)


def datagrams(family, count, port=2):
    """One for each of `count` flows. Only what leaves by em1 is translated."""
    return [arriving(udp(family, family.far(port), sport=1024 + n)) for n in range(count)]


def test_a_masqueraded_connection_is_shown_with_its_translation(router, family):
    inner, outer, far = family.near(0, HOST), family.near(1, ROUTER), family.near(1, HOST)
    with connected(router, family, router.west, router.east, (far, SERVER)) as client:
        port = client.getsockname()[1]
        flow, = answer(router, "flows", "--protocol", "tcp")
        assert ends(flow["original"]) == (inner, port, far, SERVER)
        assert ends(flow["reply"]) == (far, SERVER, outer, port)
        assert ends(flow["translation"]) == (outer, port, far, SERVER)
        assert flow["reply"]["bytes"] > 40 * flow["reply"]["packets"] > 0
        shown = f"{outer}:{port}" if family is V4 else f"[{outer}]:{port}"
        assert f" as {shown} > " in router.daemon.ask("flows")

        told = tried(router, inner, port, far, SERVER)
        assert (told["action"], told["rule"]["comment"], told["flow"]["direction"]) \
            == ("forward", "known", "original")
        assert told["translation"] == flow["translation"]
        told = tried(router, far, SERVER, outer, port)
        assert (told["out"], told["flow"]["direction"], told["route"]["prefix"]) \
            == ("em0", "reply", str(family.subnet(0)))
        assert ends(told["translation"]) == (far, SERVER, inner, port)
        assert f"translated to: {shown} > " in router.daemon.ask(
            "route", "get", far, "--from", inner, "--sport", str(port), "--dport", str(SERVER))
        told = tried(router, inner, port ^ 1, far, SERVER)
        assert (told["reason"], told["flow"], told["translation"]) == ("new_flow", None, None)


def test_a_port_forward_is_found_by_either_of_its_ports(router, family):
    with connected(router, family, router.east, router.west, (family.near(1, ROUTER), FORWARDED)):
        for port in (FORWARDED, SERVER):
            flow, = answer(router, "flows", family.near(0, HOST), "--port", str(port))
            assert ends(flow["translation"])[2:] == (family.near(0, HOST), SERVER)


def test_trying_a_packet_leaves_its_connection_as_it_was(router):
    def state():
        flow, = answer(router, "flows", "--protocol", "tcp")
        return flow["state"], flow["original"]

    far = V4.near(1, HOST)
    with connected(router, V4, router.west, router.east, (far, SERVER)) as client:
        # Its last acknowledgement is sent at once, so that the counters stand still.
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        router.at_rest()
        before = state()
        for flags in ("ack", "fin,ack", "rst", "syn"):
            tried(router, *client.getsockname(), far, SERVER, "--flags", flags)
        assert state() == before


def test_the_listing_is_whole_and_can_be_narrowed(router):
    def count(*words):
        return len(answer(router, "flows", *words))

    before = router.stats()["flows"]
    router.exchange(datagrams(V4, 600) + datagrams(V6, 30) + datagrams(V4, 5, port=1))
    router.west.run("ping", "-c", "1", V4.near(1, HOST))
    router.sync()
    assert sorted(flow["original"]["source_port"] for flow in answer(router, "flows", V4.far(2))) \
        == list(range(1024, 1624))
    assert [count(), count("-6"), count("--nat"), count("--port", "1024"), count("-p", "udp")] \
        == [636, 30, 6, 3, 635]
    echo, = answer(router, "flows", "--protocol", "icmp")
    told = answer(router, "route", "get", V4.near(1, HOST), "--from", V4.near(0, HOST),
                  "--protocol", "icmp", "--icmp-id", str(echo["original"]["id"]))
    assert told["translation"]["source"] == V4.near(1, ROUTER)
    assert "tcp" in refusal(router, "flows", "--protocol", "sctp")

    flows = router.stats()["flows"]
    assert (flows["ipv4"], flows["ipv6"], flows["added"] - before["added"]) == (606, 30, 636)
    assert f"flows: 636 of at most {LIMIT}" in router.daemon.ask("stats")
    wait_for("the metric", lambda: 'fwd_flows{family="ipv6"} 30\n'
             in get(router.outside, "/metrics"))
    router.inside.run("conntrack", "--flush")
    wait_for("the rate", lambda: router.stats()["flows"]["removed_rate"] > 0)
    router.sync()
    assert count() == 0


def test_a_full_table_gets_a_notice(router):
    assert router.stats()["notices"] == []
    router.exchange(datagrams(V4, LIMIT + 10))
    wait_for("the notice", lambda: any("max_flows" in one for one in router.stats()["notices"]))
    flows = router.stats()["flows"]
    assert flows["count"] == LIMIT and flows["refused"] >= 10
