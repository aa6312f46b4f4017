"""Beyond a limit new peers are refused, while established streams and forwarding go on."""

import resource
import socket
import struct
from contextlib import ExitStack, suppress

import pytest
from scapy.layers.inet import IP, TCP

from rig.control import answer
from rig.frames import arriving
from rig.hosts import HOST
from rig.plan import ROUTER, V4
from rig.routers import transmit
from rig.served import DISCARD, ECHO, ServingRouter, echoes, service


def echo_router(**tcp):
    return ServingRouter({"echo": service("echo", ECHO)}, tcp)


def abruptly(client):
    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    return client


def assert_forwarding(router):
    router.west.run("ping", "-c", "1", "-w", "10", V4.near(1, HOST))


def test_10000_connections_work_and_pin_nothing_while_idle():
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with echo_router() as router:
        with ExitStack() as stack:
            clients = [stack.enter_context(router.connect(ECHO)) for _ in range(10_000)]
            assert all(echoes(client, b"%d" % number) for number, client in enumerate(clients))
            router.await_tcp(connections=10_000, mbufs=0, receive_memory=0, send_memory=0)
            assert_forwarding(router)
            while clients:  # in batches, since a reset that a full ring loses is not sent again
                for client in clients[-500:]:
                    abruptly(client).close()
                del clients[-500:]
                router.await_tcp(connections=len(clients))
        router.await_release()


def test_beyond_max_connections_peers_are_reset_until_one_leaves():
    with echo_router(max_connections=3) as router, ExitStack() as stack:
        clients = [stack.enter_context(router.connect(ECHO)) for _ in range(3)]
        router.await_tcp(connections=3)
        with pytest.raises(ConnectionError), router.connect(ECHO) as extra:
            echoes(extra)
        assert router.tcp()["refused_connections"] == 1
        assert all(map(echoes, clients))
        abruptly(clients.pop()).close()
        router.await_tcp(connections=2)
        assert echoes(stack.enter_context(router.connect(ECHO)))


def test_beyond_max_half_open_real_peers_get_in_by_cookie():
    with echo_router(max_half_open=8) as router:
        for port in range(2000, 2100):
            syn = IP(src=V4.new_source(), dst=V4.near(0, ROUTER)) / TCP(sport=port, dport=ECHO)
            transmit(router.wire(0), arriving(syn).data)
        router.await_tcp(half_open=8, cookies_sent=92)
        with router.connect(ECHO) as client:
            assert echoes(client)
        assert router.tcp()["cookies_accepted"] == 1


def test_peers_that_never_read_stop_neither_other_streams_nor_forwarding():
    limits = {"mbufs_per_worker": 256, "receive_memory": "1M", "send_memory": "1M"}
    with echo_router(**limits) as router:
        with ExitStack() as stack:
            healthy = stack.enter_context(router.connect(ECHO))
            for client in [abruptly(stack.enter_context(router.connect(ECHO, rcvbuf=4096)))
                           for _ in range(40)]:
                client.setblocking(False)
                with suppress(BlockingIOError):
                    while True:
                        client.send(bytes(1 << 16))
            held = router.await_tcp(limit_mbufs=lambda count: count > 0,
                                    send_memory=lambda size: size >= 1 << 20)
            assert held["mbufs"] <= 256
            assert all(echoes(healthy, bytes([number]) * 10_000) for number in range(20))
            assert_forwarding(router)
        router.await_release()


def test_80_clients_that_never_read_take_no_memory_from_another_service():
    services = {"echo": service("echo", ECHO, rcvbuf="1M"), "other": service("echo", DISCARD)}
    limits = {"mbufs_per_worker": 256, "receive_memory": "2M", "send_memory": "2M"}
    with ServingRouter(services, limits) as router, ExitStack() as stack:
        for client in [abruptly(stack.enter_context(router.connect(ECHO, rcvbuf=4096)))
                       for _ in range(80)]:
            client.setblocking(False)
            with suppress(BlockingIOError):
                for _ in range(4):
                    client.send(bytes(1 << 16))
        router.await_service("echo", drop_memory=bool, limit_send_memory=bool)
        for port in (ECHO, DISCARD):
            with router.connect(port) as client:
                assert echoes(client, bytes(60_000 if port == DISCARD else 1000))
        other = router.service("other")
        assert other["drop_memory"] == other["limit_send_memory"] == 0


def test_segments_outgrow_the_first_buffers_once_a_ports_mtu_is_raised():
    with ServingRouter({"echo": service("echo", ECHO)}, jumbo=True) as router:
        router.outside.ip("link set host0 mtu 9000")
        router.west.ip("link set eth0 mtu 9000")
        router.ip("link set em0 mtu 9000")
        router.await_link(0, up=True)
        with router.connect(ECHO) as client:
            assert echoes(client, bytes(100_000))
            assert [one["mss_bytes"] for one in answer(router, "sockets")["sockets"]] == [8948]
