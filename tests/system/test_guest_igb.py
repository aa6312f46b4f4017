"""Real RSS, on QEMU's igb. Optional, since it downloads a newer QEMU: set FWD_TEST_IGB=1."""

import os
import socket

import pytest

from guest import packages
from guest.bench import Bench, addresses
from guest.machine import PATIENCE, Guest

FLOWS = 200


@pytest.mark.skipif(not os.environ.get("FWD_TEST_IGB"), reason="optional: set FWD_TEST_IGB=1")
def test_rss_feeds_two_workers():
    with Guest(nics=("igb", "igb"), cpus=2, qemu=packages.backported_qemu()) as guest:
        bench = Bench(guest, "ixgbe.conf")
        bench.bind("vfio-pci")
        bench.start("--cpus 0-1 --idle sleep")
        for family, target in zip((socket.AF_INET, socket.AF_INET6), addresses(1, 2)):
            before = bench.stats()["workers"]
            with udp_socket(bench.hosts[0], family) as sender:
                for port in range(2000, 2000 + FLOWS):
                    with udp_socket(bench.hosts[1], family) as flow:
                        flow.bind((target, port))
                        sender.sendto(b"%d" % port, (target, port))
                        assert flow.recv(100) == b"%d" % port
            for earlier, later in zip(before, bench.stats()["workers"], strict=True):
                assert later["received"] - earlier["received"] > FLOWS // 4
        assert [port["rx_queues"] for port in bench.stats()["ports"]] == [2, 2]
        assert bench.daemon.stop() == 0


def udp_socket(host, family):
    made = host.open_socket(family, socket.SOCK_DGRAM)
    made.settimeout(PATIENCE)
    return made
