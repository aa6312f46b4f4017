"""testpmd as generator and sink on one core.

Each link is a pair of testpmd ports: a net_pcap that replays a capture from memory without end,
and a memif to fwd. What comes back from fwd goes to the net_pcap, which counts and discards it.
testpmd's own generators do not serve: txonly receives nothing, and flowgen has fixed addresses
outside the range that is reserved for benchmarks.
"""

import json
import socket
from collections.abc import Sequence
from pathlib import Path

from lab.namespace import Namespace
from lab.process import Process
from lab.waiting import wait_for


def memif(folder: Path, link: int, role: str) -> str:
    # Small buffers and rings stay in the cache.
    return (f"net_memif{link},role={role},socket={folder}/memif{link},socket-abstract=no,"
            "bsize=128,rsize=9")


class Generator(Process):
    def __init__(self, namespace: Namespace, folder: Path, captures: Sequence[Path],
                 cpu: int) -> None:
        self._links = len(captures)
        self._telemetry = folder / "dpdk/rte/dpdk_telemetry.v2"
        devices = [f"--vdev={device}" for link, capture in enumerate(captures)
                   for device in (f"net_pcap{link},rx_pcap={capture},infinite_rx=1",
                                  memif(folder, link, "client"))]
        super().__init__(namespace, [
            "env", f"RUNTIME_DIRECTORY={folder}", "dpdk-testpmd", f"--lcores=(0,1)@{cpu}",
            "--no-huge", "-m", "256", "--no-pci", *devices, "--",
            "--forward-mode=io", "--burst=64", "--total-num-mbufs=8192", "--no-flush-rx",
            "--no-mlockall", "--disable-link-check"], folder / "testpmd.log")

    def await_start(self) -> None:
        wait_for("testpmd to send", self._is_sending)

    def _is_sending(self) -> bool:
        self.check_alive()
        try:
            return self._count("opackets") > 0
        except (OSError, TypeError):  # its socket, or its ports, are yet to come
            return False

    def returned(self) -> int:
        """How many packets have come back from fwd."""
        self.check_alive()
        return self._count("ipackets")

    def _count(self, counter: str) -> int:
        total = 0
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
            client.connect(str(self._telemetry))
            client.recv(1024)  # a greeting
            for link in range(self._links):
                client.send(f"/ethdev/stats,{2 * link + 1}".encode())
                total += json.loads(client.recv(65536))["/ethdev/stats"][counter]
        return total
