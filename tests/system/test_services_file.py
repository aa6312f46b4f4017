"""The file service, which sends a whole file or ends in a reset; and UDP discard."""

import os
import random
import socket

import pytest
from lab.waiting import wait_for

from rig.plan import ROUTER, V4, V6
from rig.served import (DISCARD, ECHO, FILE, ServingRouter, assert_same, converse, echoes, read_all,
                        service)

COPIED, PRIVATE = 8001, 8002
DATA = random.Random(2).randbytes((12 << 20) + 1)
SEND_MODES = pytest.mark.parametrize("port", [FILE, COPIED], ids=["reference", "copy"])


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("served") / "image.iso"


@pytest.fixture(scope="module")
def module_router(kind, path):
    path.touch()
    with ServingRouter({
        "file": service("file", FILE, path=path, sndbuf="256K"),
        "copied": service("file", COPIED, path=path, sndbuf="256K", send="copy"),
        "udp": service("discard", DISCARD, protocol="udp"),
        "private": service("discard", PRIVATE, protocol="udp", allow=V4.subnet(1)),
    }, tcp={"file_cache": "4M"}, **kind) as router:
        yield router


@pytest.fixture
def router(module_router, path):
    replace(path, DATA)
    yield module_router
    module_router.await_release()


def replace(path, data):
    path.with_suffix(".new").write_bytes(data)
    path.with_suffix(".new").replace(path)


def download(router, port, family=V4):
    with router.connect(port, family) as client:
        return read_all(client)


@SEND_MODES
def test_a_file_larger_than_the_cache_comes_whole_through_loss(router, family, port):
    with router.losing("meta length > 1000 numgen inc mod 200 == 50"):
        assert_same(download(router, port, family), DATA)


@SEND_MODES
@pytest.mark.parametrize("size", [0, 1, 65536])
def test_each_client_gets_the_file_as_it_is_when_it_comes(router, path, port, size):
    with router.connect(port, rcvbuf=4096) as early:
        first = early.recv(1)
        replace(path, DATA[:size])
        assert download(router, port) == DATA[:size]
        assert_same(first + read_all(early), DATA)


@SEND_MODES
def test_a_client_that_talks_still_gets_it_all(router, port):
    assert_same(converse(router.connect(port), DATA[:3 << 20]), DATA)


@SEND_MODES
def test_a_file_cut_short_under_a_client_ends_in_a_reset(router, path, port):
    with router.connect(port, rcvbuf=4096) as client:
        client.recv(1)
        os.truncate(path, 100)
        with pytest.raises(ConnectionResetError):
            read_all(client)


def test_a_missing_file_resets_clients_until_it_is_back(router, path):
    def cause_is_logged():
        """A service logs only one complaint a second."""
        with pytest.raises(ConnectionResetError):
            download(router, FILE)
        return "No such file" in router.daemon.log()

    path.unlink()
    wait_for("the cause", cause_is_logged)
    replace(path, b"back")
    assert download(router, FILE) == b"back"


def test_udp_discard_counts_datagrams_and_bytes(router, family):
    before = router.service("udp")
    with router.connect(DISCARD, family, kind=socket.SOCK_DGRAM) as client:
        for count, size in enumerate((0, 5, 1400), 1):
            client.send(DATA[:size])
            after = router.await_service("udp", datagrams=before["datagrams"] + count)
    assert after["bytes_received"] - before["bytes_received"] == 1405


@pytest.mark.parametrize("xdp", [False, True], ids=["dpdk", "xdp"])
def test_services_find_their_packets_behind_extension_headers(xdp):
    padding = bytes([0, 1, 1, 12]) + bytes(12)  # an options header with only PadN
    services = {"udp": service("discard", DISCARD, protocol="udp"), "echo": service("echo", ECHO)}
    with ServingRouter(services, xdp=xdp) as router, router.client(V6) as stream, \
            router.connect(DISCARD, V6, kind=socket.SOCK_DGRAM) as client:
        for count, option in enumerate((socket.IPV6_DSTOPTS, socket.IPV6_HOPOPTS), 1):
            client.setsockopt(socket.IPPROTO_IPV6, option, padding)
            client.send(b"whole")
            router.await_service("udp", datagrams=count, bytes_received=5 * count)
        stream.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_DSTOPTS, padding)
        stream.connect((V6.near(0, ROUTER), ECHO))
        assert echoes(stream)
        if not xdp:  # there Linux gets the fragments
            client.send(DATA[:2000])
            router.await_service("udp", datagrams=2, drop_fragment=1)


def test_udp_discard_leaves_its_tcp_port_to_linux_and_obeys_allow(router):
    with pytest.raises(ConnectionRefusedError):
        router.connect(DISCARD)
    for host in (router.west, router.east):
        with router.connect(PRIVATE, host=host, kind=socket.SOCK_DGRAM) as client:
            client.send(b"x")
    router.await_service("private", datagrams=1, refused_not_allowed=1)
