"""Linux's TCP against the discard and echo services, over every kind of path."""

import random
import socket
import struct

import pytest
from lab.namespace import Namespace
from lab.waiting import wait_for

from rig.control import answer
from rig.hosts import HOST
from rig.plan import ROUTER, V4, V6, mac
from rig.served import (DISCARD, ECHO, ServingRouter, assert_same, converse, echoes, read_exactly,
                        service)

GENERIC, PRIVATE, PARTICULAR, LINUX = 5002, 5003, 5004, 2222
DATA = random.Random(1).randbytes(32 << 20)
SERVICES = {
    "discard": service("discard", DISCARD),
    "generic": service("discard", GENERIC, receive="generic"),
    "echo": service("echo", ECHO, rcvbuf="192K", sndbuf="192K", readers=2),
    "private": service("echo", PRIVATE, allow=[str(V4.subnet(1)), V6.near(1, HOST)]),
    "particular": {"type": "echo", "listen": [f"{V4.near(0, ROUTER)}:{PARTICULAR}",
                                              f"[{V6.near(0, ROUTER)}]:{PARTICULAR}"]},
}


@pytest.fixture(scope="module")
def module_router(kind):
    with ServingRouter(SERVICES, **kind) as router:
        yield router


@pytest.fixture
def router(module_router):
    yield module_router
    module_router.await_release()


def assert_echo(router, family, size, **options):
    assert_same(converse(router.connect(ECHO, family, **options), DATA[:size]), DATA[:size])


def test_discard_counts_every_byte_and_troubles_linux_with_none(router, family):
    converse(router.connect(DISCARD, family), b"")
    before, punts = router.service("discard"), router.stats()["totals"]["punts"]
    assert converse(router.connect(DISCARD, family), DATA) == b""
    after = router.await_service("discard", connections=0)
    for counter in ("bytes_received", "bytes_read"):
        assert after[counter] - before[counter] == len(DATA)
    assert after["accepted"] == before["accepted"] + 1
    assert after["reader_cpu_seconds"] > before["reader_cpu_seconds"]
    assert router.stats()["totals"]["punts"]["local"] == punts["local"]


def test_bytes_under_the_low_water_mark_are_read_all_the_same(router):
    total = router.service("discard")["bytes_read"]
    with router.connect(DISCARD) as client:
        for size in (1, 200_000, 1400, 5):
            client.sendall(DATA[:size])
            total += size
            router.await_service("discard", bytes_read=total)
            router.await_tcp(mbufs=0, receive_memory=0)


@pytest.mark.parametrize("name, port", [("discard", DISCARD), ("generic", GENERIC)])
def test_a_stream_read_takes_one_lock_and_a_generic_read_n_plus_two(router, name, port):
    mbufs = 8
    with router.connect(port) as client:
        data = DATA[:mbufs * client.getsockopt(socket.SOL_TCP, socket.TCP_MAXSEG)]
        before = router.await_service(name, connections=1)
        with router.daemon.paused():
            client.sendall(data)
        after = router.await_service(name, bytes_read=before["bytes_read"] + len(data))
    reads, locks, worker_locks = (after[key] - before[key]
                                  for key in ("reads", "read_locks", "worker_locks"))
    assert 0 < reads < mbufs
    if name == "generic":
        assert locks == mbufs + 2 * reads and worker_locks > 0
    else:
        assert locks == reads and worker_locks == 0


def test_an_echo_of_32_mb_is_exact_through_2_percent_loss_each_way(router, family):
    before = router.service("echo")
    with router.losing("meta l4proto tcp numgen random mod 100 < 2"):
        assert_echo(router, family, len(DATA))
    after = router.service("echo")
    # 2% of 23,000 segments is 460.
    assert after["retransmissions"] - before["retransmissions"] > 300
    assert after["out_of_order"] - before["out_of_order"] > 300


def test_an_echo_of_32_mb_is_exact_through_shut_windows(router, family):
    probes = router.service("echo")["window_probes"]

    def await_both_shut():
        router.await_service("echo", window_probes=lambda count: count > probes)
        wait_for("the client to probe", lambda: "persist" in router.west.run("ss", "-tno"))

    client = router.connect(ECHO, family, rcvbuf=64 << 10)
    assert_same(converse(client, DATA, await_both_shut), DATA)


def test_a_client_that_resets_leaves_nothing_behind(router):
    resets = router.service("echo")["resets_in"]
    with router.connect(ECHO, rcvbuf=4096) as client:
        client.sendall(DATA[:300_000])
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    router.await_service("echo", connections=0, resets_in=resets + 1)


def test_other_ports_addresses_and_protocols_still_reach_linux(router, family):
    for kind, address, port in ((socket.SOCK_STREAM, family.near(0, ROUTER), LINUX),
                                (socket.SOCK_STREAM, family.near(1, ROUTER), PARTICULAR),
                                (socket.SOCK_DGRAM, family.near(0, ROUTER), ECHO)):
        with router.client(family, kind, router.inside) as server, \
                router.client(family, kind) as client:
            server.bind((address, port))
            if kind == socket.SOCK_STREAM:
                server.listen()
            client.connect((address, port))
            client.send(b"for Linux")
            with server.accept()[0] if kind == socket.SOCK_STREAM else server as end:
                assert end.recv(100) == b"for Linux"
    with pytest.raises(ConnectionRefusedError):
        router.connect(LINUX + 1, family)
    with router.connect(PARTICULAR, family) as client:
        assert echoes(client)


def test_a_services_port_on_another_host_is_forwarded(router, family):
    with router.client(family, host=router.east) as server, router.client(family) as client:
        server.bind((family.near(1, HOST), ECHO))
        server.listen()
        client.connect(server.getsockname())
        with server.accept()[0] as end:
            end.send(b"not the router")
            assert client.recv(100) == b"not the router"


def test_only_allowed_peers_get_in(router, family):
    refused = router.service("private")["refused_not_allowed"]
    with pytest.raises(ConnectionRefusedError):
        router.connect(PRIVATE, family)
    with router.connect(PRIVATE, family, router.east) as client:
        assert echoes(client)
    assert router.service("private")["refused_not_allowed"] == refused + 1


def test_a_reply_to_an_unresolved_neighbor_is_delivered(router, family):
    router.west.ip(f"neighbor replace {family.near(0, ROUTER)} lladdr {mac(0, ROUTER)} dev eth0")
    peer = f"to {family.near(0, HOST)} dev em0"

    def echoes_unresolved():
        """Linux may learn the neighbour again before the echo, and then nothing is punted."""
        before = router.stats()["totals"]["punts"]["reply_unresolved"]
        router.ip(f"neighbor flush {peer}")
        assert echoes(client)
        assert "lladdr" in router.inside.ip(f"neighbor show {peer}"), "fwd kept a flushed entry"
        return router.at_rest()["totals"]["punts"]["reply_unresolved"] > before

    with router.connect(ECHO, family) as client:
        for _ in range(2):
            wait_for("a reply to find its neighbour unresolved", echoes_unresolved)
    router.ip(f"neighbor flush {peer}")
    assert_echo(router, family, 1 << 20)


def test_a_link_local_peer_is_answered_on_its_own_link(router):
    for port, host in enumerate((router.west, router.east)):
        with host.entered():
            address = socket.getaddrinfo(f"fe80::ff:fe00:{port:x}01%eth0", ECHO)[0][4]
        with router.client(V6, host=host) as client:
            client.connect(address)
            assert echoes(client, DATA[:50_000])


def test_segments_may_arrive_on_another_port(router, family):
    """The client gets a second link, to em2, and moves its sending there and back."""
    target = family.near(0, ROUTER)
    router.west.ip(f"link add eth1 up type veth peer name second netns {router.outside.name}",
                   f"neighbor add {target} lladdr {mac(2, ROUTER)} dev eth1")
    router.west.run("ethtool", "--offload", "eth1", "tx", "off", "tso", "off", "gso", "off")
    router.outside.ip("link add switch2 up type bridge", "link set wire2 master switch2",
                      "link set second up master switch2")
    before = router.stats()
    clients = [router.connect(ECHO, family) for _ in range(16)]
    try:
        for verb in ("add", "delete", "add"):
            router.west.ip(f"route {verb} {target} dev eth1")
            for client in clients:
                assert echoes(client, DATA[:100_000])
        after = router.stats()
    finally:
        router.west.ip("link delete eth1")
        router.outside.ip("link delete switch2")
        for client in clients:
            client.close()
    assert after["ports"][2]["consumed"] - before["ports"][2]["consumed"] > 2000
    assert after["ports"][2]["sent"] - before["ports"][2]["sent"] < 100


def test_too_big_messages_lower_the_mss_and_linux_still_gets_its_own(router, family):
    """The client is behind `east`, across a link that carries 1300 bytes towards it."""
    near, far = family.far(1, 1), family.far(1)
    length = family.network(1).prefixlen
    with Namespace("far") as host:
        host.plug_into(router.east, "narrow")
        router.east.sysctl({f"{family}/conf/all/forwarding": 1})
        router.east.ip(f"address add {near}/{length} dev narrow",
                       f"route add {far} dev narrow mtu lock 1300")
        host.ip(f"address add {far}/{length} dev eth0", f"route add {family.default} via {near}")
        router.ip(f"route replace {far} via {family.near(1, HOST)}")
        reductions = router.service("echo")["mtu_reductions"]
        assert_echo(router, family, 1 << 20, host=host)
        assert router.service("echo")["mtu_reductions"] == reductions + 1
        assert "mtu" not in router.inside.ip(f"route get {far}")

        with router.client(family, host=router.inside) as server:
            server.bind((family.near(0, ROUTER), LINUX + 2))
            server.listen()
            with router.connect(LINUX + 2, family, host) as client, server.accept()[0] as end:
                end.sendall(DATA[:10_000])
                assert read_exactly(client, 10_000) == DATA[:10_000]
        assert "mtu 1300" in router.inside.ip(f"route get {far}")
        router.await_release()
        router.east.ip("link delete narrow")


def test_a_routes_advmss_is_offered(router, family):
    route = f"{family.near(0, HOST)} dev em0"
    router.ip(f"route add {route} advmss 1200")
    with router.connect(ECHO, family) as client:
        assert client.getsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG) == 1200 - 12
    router.ip(f"route delete {route}")
    router.await_release()


def test_a_connection_follows_its_routes_mtu_below_576_and_up_again(router):
    route = f"{V4.near(0, HOST)} dev em0"
    with router.connect(ECHO) as client:
        for mtu in (300, 1400):
            router.ip(f"route replace {route} mtu {mtu}")
            assert echoes(client, DATA[:10_000])
            wait_for("the MSS to follow", lambda: [mtu - 52] == [
                one["mss_bytes"] for one in answer(router, "sockets")["sockets"]])
    router.ip(f"route delete {route}")
    router.await_release()


def test_a_peer_behind_the_table_named_default_is_answered(router):
    far = V4.far(60)
    route = f"{V4.network(60)} via {V4.near(0, HOST)} table default"
    router.west.ip(f"address add {far}/32 dev eth0")
    router.ip(f"route add {route}")
    with router.client() as client:
        client.bind((far, 0))
        client.connect((V4.near(0, ROUTER), ECHO))
        assert echoes(client)
    router.await_release()
    router.ip(f"route delete {route}")
    router.west.ip(f"address delete {far}/32 dev eth0")
