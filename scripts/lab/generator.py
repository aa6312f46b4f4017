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
    # Small buffers and rings stay in the cache. A buffer must still hold any frame of Linux's.
    return (f"net_memif{link},role={role},socket={folder}/memif{link},socket-abstract=no,"
            "bsize=256,rsize=9")


class Generator(Process):
    def __init__(self, namespace: Namespace, folder: Path, captures: Sequence[Path],
                 cpu: int) -> None:
        self._links = len(captures)
        self._telemetry = folder / "dpdk/gen/dpdk_telemetry.v2"
        devices = [f"--vdev={device}" for link, capture in enumerate(captures)
                   for device in (f"net_pcap{link},rx_pcap={capture},infinite_rx=1",
                                  memif(folder, link, "client"))]
        super().__init__(namespace, [
            "env", f"RUNTIME_DIRECTORY={folder}", "dpdk-testpmd", f"--lcores=(0,1)@{cpu}",
            "--file-prefix=gen", "--no-huge", "-m", "256", "--no-pci", *devices, "--",
            "--interactive", "--forward-mode=io", "--burst=64", "--total-num-mbufs=8192",
            "--no-flush-rx", "--no-mlockall", "--disable-link-check"], folder / "testpmd.log")

    def start_traffic(self) -> None:
        before = self.sent()
        self.type("start")
        wait_for("testpmd to send", lambda: self.sent() > before)

    def stop_traffic(self) -> None:
        """Until the next start, it takes nothing back either."""
        self.type("stop")

    def sent(self) -> int:
        return self._count("opackets")

    def returned(self) -> int:
        """How many packets have come back from fwd."""
        return self._count("ipackets")

    def _count(self, counter: str) -> int:
        self.check_alive()
        total = 0
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
            client.connect(str(self._telemetry))
            client.recv(1024)  # a greeting
            for link in range(self._links):
                client.send(f"/ethdev/stats,{2 * link + 1}".encode())
                total += json.loads(client.recv(65536))["/ethdev/stats"][counter]
        return total
