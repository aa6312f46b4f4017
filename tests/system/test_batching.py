"""Segments cross the twins merged, and nothing shows it but the number of writes."""

import fcntl
import os
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest
from lab.daemon import Daemon
from lab.namespace import Namespace
from lab.waiting import PATIENCE, wait_for
from scapy.layers.inet import TCP, UDP
from scapy.layers.l2 import Ether

from rig.frames import arriving, header
from rig.hosts import attach_host
from rig.pair import fwd_router, router_pair
from rig.plan import ROUTER, V4
from rig.trains import MSS, SPOILT, TRAIN, exchange, spoil, train
from rig.transfers import BLOCK, connected, transfer

TUNSETIFF, IFF_TAP, IFF_NO_PI = 0x400454ca, 0x2, 0x1000


@pytest.fixture(scope="module")
def shaped():
    """What leaves by em1 or em2 goes through Linux, and em2's shaper cuts it there."""
    with router_pair() as pair:
        for router in pair:
            for twin, burst in (("em1", "1mb"), ("em2", "3000")):
                router.inside.run("tc", "qdisc", "add", "dev", twin, "root", "tbf", "rate",
                                  "100gbit", "burst", burst, "limit", "1mb")
            router.sync()
        yield pair


@pytest.mark.parametrize("port", [1, 2], ids=["cut_by_fwd", "cut_by_linux"])
def test_transit_leaves_as_the_segments_that_arrived_even_with_a_bad_checksum(shaped, family, port):
    frames = spoil(train(family, family.new_source(), family.far(port)))
    sent, writes = exchange(shaped.fwd, frames)
    assert sent == shaped.linux.exchange(frames) and len(sent) == TRAIN
    assert writes < TRAIN / 2


def test_nothing_is_merged_for_a_twin_without_gro(shaped):
    fwd, frames = shaped.fwd, train(V4, V4.new_source(), V4.far(1))
    for setting, is_merged in (("off", False), ("on", True)):
        fwd.inside.run("ethtool", "--offload", "em0", "gro", setting)
        wait_for(f"gro {setting}", lambda: (exchange(fwd, frames)[1] < TRAIN) == is_merged)


def test_a_socket_never_gets_a_segment_with_a_bad_checksum(shaped, family):
    fwd, own, peer = shaped.fwd, family.near(0, ROUTER), family.gateway(0)
    domain, ports = socket.AF_INET if family is V4 else socket.AF_INET6, {"sport": 999, "dport": 22}
    with fwd.inside.open_socket(domain) as listener:
        listener.bind((own, 22))
        listener.listen()
        syn_ack, = fwd.exchange([arriving(header(family, own, peer) / TCP(flags="S", **ports))])
        ack = (Ether(syn_ack.data)[TCP].seq + 1) % 2**32
        frames = train(family, peer, own, 1, ack=ack, **ports)
        before = fwd.inside.counters()
        assert exchange(fwd, spoil(frames))[1] < TRAIN / 2
        with listener.accept()[0] as end:
            end.settimeout(PATIENCE)
            assert end.recv(len(BLOCK)) == BLOCK[:SPOILT * MSS]
            assert (fwd.inside.counters() - before)["TcpInCsumErrors"] == 1
            fwd.exchange([frames[SPOILT], arriving(
                header(family, own, peer) / TCP(flags="R", seq=TRAIN * MSS - 76, **ports))])


def test_a_datagram_from_linux_gets_its_checksum(shaped, family):
    fwd, domain = shaped.fwd, socket.AF_INET if family is V4 else socket.AF_INET6
    fwd.exchange([])
    with fwd.inside.open_socket(domain, socket.SOCK_DGRAM) as sender:
        sender.sendto(b"an odd length", (family.gateway(0), 9))
    packet, = (Ether(frame.data) for frame in fwd.exchange([]) if UDP in Ether(frame.data))
    sent = bytes(packet)
    del packet[UDP].chksum
    assert bytes(packet) == sent


def bytes_for_each_packet(namespace, sender, receiver, direction):
    """As Linux counts them on em0, over a transfer. `direction` is 0 for received, 8 for sent."""
    def counts():
        row, = (line for line in namespace.proc("dev").splitlines() if "em0:" in line)
        return [*map(int, row.partition(":")[2].split()[direction:][:2])]

    before = counts()
    transfer(sender, receiver, 8)
    size, packets = (new - old for new, old in zip(counts(), before))
    return size / packets


def test_a_bulk_transfer_averages_over_10_kb_a_write_and_a_read(family):
    with fwd_router(sections={"poll": {"hz": 1000}}) as fwd:
        with connected(attach_host(fwd, 0), fwd.inside, (family.near(0, ROUTER), 0)) as (far, own):
            assert bytes_for_each_packet(fwd.inside, far, own, 0) > 10_000
            assert bytes_for_each_packet(fwd.inside, own, far, 8) > 10_000


@contextmanager
def old_keeper(inside):
    """Holds em0 open without the virtio-net header, and hands it over as a keeper does."""
    def hand_over():
        with listener.accept()[0] as caller:
            socket.send_fds(caller, [b"\0"], [tap, listener.fileno()])

    with inside.entered():
        tap = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    with open(tap), inside.open_socket(socket.AF_UNIX) as listener, ThreadPoolExecutor(1) as pool:
        fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", b"em0", IFF_TAP | IFF_NO_PI))
        listener.bind(b"\0fwd-keeper/em0".ljust(108, b"\0"))
        listener.listen()
        listener.settimeout(PATIENCE)
        handing = pool.submit(hand_over)
        yield
        handing.result()


@pytest.mark.parametrize("is_kept", [False, True], ids=["closed", "kept_open"])
def test_a_twin_of_an_older_release_carries_tcp(namespace, tmp_path, is_kept):
    with Namespace("inside") as inside, Namespace("host") as host, ExitStack() as stack:
        namespace.silence()
        host.plug_into(namespace, "wire0")
        host.ip(f"address add {V4.address(0, 20)} dev eth0")
        inside.ip("tuntap add em0 mode tap", "link property add dev em0 altname fwd-twin-em0",
                  "link set em0 up")
        if is_kept:
            stack.enter_context(old_keeper(inside))
        fwd = stack.enter_context(Daemon(namespace, tmp_path, {
            "fwd": {"netns": inside.name}, "poll": {"hz": 1000},
            "port em0": {"device": "net_af_packet0,iface=wire0", "address": V4.address(0)}}))
        assert "adopted" in fwd.log() and ("older release" in fwd.log()) == is_kept
        with connected(host, inside, (V4.near(0, ROUTER), 0)) as (far, own):
            for ends in ((far, own, 0), (own, far, 8)):
                assert (bytes_for_each_packet(inside, *ends) > 1514) != is_kept
