"""fwd on the model in madeup/ixgbe, which can also pass for some other drivers.

This needs no Scapy, so that the guest can import it.
"""

from lab.daemon import BUILD
from lab.waiting import wait_for

from madeup.sysfs import Sysfs
from rig.plan import PORTS
from rig.routers import FwdRouter, transmit

MODEL = BUILD / "tests/system/madeup/ixgbe/ixgbe.so"


def address(port):
    return f"0000:05:00.{port}"


def launcher(folder, driver="net_ixgbe"):
    assert MODEL.exists(), f"build {MODEL}: without it fwd would look for a real NIC"
    sysfs = Sysfs(folder)
    for port in PORTS:
        sysfs.add_device(address(port), group=f"900{port}")
    # ASan wants to be loaded first, and trips over its own signal stack in a cancelled thread.
    return [*sysfs.launcher, "env", f"LD_PRELOAD={MODEL}",
            f"MODEL_DRIVER={driver}", f"MODEL_SWITCHES={folder}",
            "ASAN_OPTIONS=verify_asan_link_order=0:use_sigaltstack=0"]


class ModelledRouter(FwdRouter):
    def __init__(self, driver="net_ixgbe", **settings):
        super().__init__(**settings)
        self.driver = driver

    def switch(self, name, port):
        """The file that turns one of the model's faults on: see model.h."""
        return self.folder / f"{name}{port}"

    def _device(self, port):
        return {"device": address(port)}

    def _make_ports(self):
        if "launcher" not in self.launch:
            self.launch["launcher"] = launcher(self.folder, self.driver)
        super()._make_ports()

    def send(self, frames):
        """For frames that may never reach fwd."""
        for port, data in frames:
            transmit(self._wires[port], data)

    def await_logged(self, text, times):
        wait_for(f"'{text}' in the log", lambda: self.daemon.log().count(text) >= times)

    def reset_device(self, port):
        """Returns once fwd has dealt with it."""
        before = self.daemon.log().count("asks for a reset")
        self.switch("reset", port).touch()
        self.await_logged("asks for a reset", before + 1)
        self.sync()

    def wire_has_light(self, port):
        return "LOWER_UP" in self.outside.ip(f"link show wire{port}")
