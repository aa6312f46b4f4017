"""fwd in a guest, between two Linux hosts that are outside it."""

import json
import re

from lab.daemon import FWD, FWDCTL, TOP
from lab.namespace import Namespace


def addresses(port, host):
    """As in the examples, where the router is host 1."""
    return f"198.18.{port}.{host}", f"2001:db8:{port}::{host}"


class Bench:
    """Gives `guest` an example config with its own NICs in it, and a host on each cable."""

    def __init__(self, guest, example):
        self.guest = guest
        self.devices = [guest.pci_address(port) for port in (0, 1)]
        devices = iter(self.devices)
        self.config = guest.folder / example
        self.config.write_text(re.sub(r"(?m)^device = \S+", lambda _: f"device = {next(devices)}",
                                      (TOP / "config" / example).read_text()))
        self.hosts = [self._host(port) for port in (0, 1)]
        self.daemon = None

    def _host(self, port):
        host = self.guest.enter_context(Namespace(f"host{port}"))
        own, router = addresses(port, 2), addresses(port, 1)
        self.guest.wires.ip(f"link set wire{port} netns {host.name}")
        host.ip(f"link set wire{port} name eth0 mtu 9000 up",
                f"address add {own[0]}/24 dev eth0", f"address add {own[1]}/64 dev eth0",
                f"route add 0.0.0.0/0 via {router[0]}", f"route add ::/0 via {router[1]}")
        return host

    def bind(self, driver):
        """The guest has no hugepages, and DPDK from 23.07 takes a DMA mapping for each page."""
        if driver == "vfio-pci":
            self.guest.run("echo 1000000 >/sys/module/vfio_iommu_type1/parameters/dma_entry_limit")
        self.guest.run(f"dpdk-devbind.py --bind {driver} {' '.join(self.devices)}")

    def fwd(self, options=""):
        return self.guest.start(f"exec {FWD} {options} --config {self.config}")

    def start(self, options=""):
        self.daemon = self.fwd(options)
        self.daemon.await_log("fwd: ready")
        self.await_crossing()

    def ip(self, *lines):
        """In the twins' namespace. Returns once fwd has followed."""
        batch = "".join(f"{line}\n" for line in lines)
        return self.guest.run(f"ip -n router -batch - <<END\n{batch}END\n{FWDCTL} sync")

    def fwdctl(self, words):
        return self.guest.run(f"{FWDCTL} {words}")

    def answer(self, words):
        return json.loads(self.fwdctl(f"--json {words}"))

    def stats(self):
        return self.answer("stats")

    def ping(self, target, *options, source=0):
        """Whether the target answered, with the bytes that were sent."""
        output = self.hosts[source].run("ping", "-n", "-c1", "-W2", *options, target, check=False)
        return " 1 received" in output and "wrong data" not in output

    def await_ping(self, target, *options, source=0):
        self.guest.wait_for(f"{target} to answer ping {options}",
                            lambda: self.ping(target, *options, source=source))

    def await_crossing(self):
        for target in addresses(1, 2):
            self.await_ping(target)
