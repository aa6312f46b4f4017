"""The guest itself.

It sees this machine's files, as they were when it first read them, and what it writes is lost with
it. Only `Guest.folder` is shared both ways, under the same path. Each NIC's cable ends at a TAP
interface, wire0 and up, in the namespace `Guest.wires`.
"""

import itertools
import json
import shutil
import signal
import socket
import tempfile
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from lab.daemon import BUILD, TOP
from lab.namespace import Namespace, run
from lab.process import Process
from lab.waiting import LabError, wait_for

from guest import packages
from guest.remote import Caller

HERE = Path(__file__).parent
PATIENCE = 300  # emulation is slow, and far slower on a loaded machine
VIRTIO_QUEUES = 4
BOOT_MODULES = ("virtio_pci", "9pnet_virtio", "9p", "overlay")
KERNEL_OPTIONS = (
    "console=ttyS0 quiet panic=-1 intel_iommu=on tsc=reliable no_timer_check",
    "norandmaps",  # a program keeps its addresses, so QEMU translates it only once
    # Every sleep lasts until the next 4 ms tick. An idle worker's short sleeps would otherwise
    # take from a third to all of a CPU.
    "highres=off",
    "rcupdate.rcu_expedited=1",
    # Work that no test needs.
    "mitigations=off init_on_alloc=0 randomize_kstack_offset=off hardened_usercopy=off",
    "cryptomgr.notests audit=0 cgroup_disable=memory nowatchdog",
)


def _initramfs(folder, kernel):
    tree = folder / "initramfs"
    for name in ("bin", "modules"):
        (tree / name).mkdir(parents=True)
    shutil.copy("/bin/busybox", tree / "bin")
    (tree / "bin/sh").symlink_to("busybox")
    for script in ("init", "agent"):
        shutil.copy(HERE / script, tree)
    (tree / "folder").write_text(f"{folder}\n")
    (tree / "kernel").write_text(f"{kernel}\n")
    version = next((kernel / "lib/modules").iterdir()).name
    steps = run("modprobe", "--dirname", kernel, "--set-version", version, "--show-depends",
                "--all", *BOOT_MODULES).splitlines()
    modules = dict.fromkeys(step.split()[1] for step in steps if step.startswith("insmod"))
    for order, module in enumerate(modules):
        shutil.copy(module, tree / f"modules/{order:02}.ko")
    run("sh", "-c", 'cd "$0" && find . | busybox cpio -o -H newc >../initramfs.cpio', tree)
    return folder / "initramfs.cpio"


def _nic(index, model):
    """The 82540EM is plain PCI. The others get a root port each, and so an IOMMU group."""
    tap = "vnet_hdr=off"
    if model == "virtio-net-pci":
        model += f",disable-legacy=on,iommu_platform=on,mq=on,vectors={2 * VIRTIO_QUEUES + 2}"
        tap += f",queues={VIRTIO_QUEUES}"
    cable = ["-netdev", f"tap,id=cable{index},ifname=wire{index},script=no,downscript=no,{tap}"]
    device = f"{model},id=nic{index},netdev=cable{index},mac={nic_mac(index)},romfile="
    if model == "e1000":
        return [*cable, "-device", f"{device},addr={0x10 + index:x}"]
    return [*cable, "-device", f"pcie-root-port,id=slot{index},chassis={index + 1}",
            "-device", f"{device},bus=slot{index}"]


def nic_mac(index):
    return f"52:54:00:00:00:{index + 1:02x}"


class Job:
    """A shell script that runs in the guest. Begin it with `exec` if it is to get signals."""

    def __init__(self, guest, name):
        self._guest, self._name = guest, name

    def _read(self, suffix):
        path = self._guest.folder / f"{self._name}.{suffix}"
        return path.read_text(errors="replace") if path.exists() else ""

    def _await(self, suffix):
        try:
            return int(self._guest.wait_for(f"the {suffix} of `{self._read('sh')}`",
                                            lambda: self._read(suffix)))
        except LabError as error:
            raise LabError(f"{error}\nIt printed:\n{self.log()}\n"
                           f"The console ends:\n{self._guest.console()[-4000:]}") from None

    def log(self):
        return self._read("log")

    def await_log(self, text):
        def logged():
            ended = self._read("status")
            if ended and text not in self.log():
                raise LabError(f"`{self._read('sh')}` ended with status {ended}{self.log()}")
            return text in self.log()

        self._guest.wait_for(f"`{self._read('sh')}` to print '{text}'", logged)

    def wait(self):
        """Returns the exit status, which is 128 more than a signal that ended it."""
        return self._await("status")

    def stop(self, how=signal.SIGTERM):
        if not self._read("status"):
            self._guest.run(f"kill -{int(how)} {self._await('pid')}", check=False)
        return self.wait()


class Guest(ExitStack):
    """`nics` are QEMU's models: e1000 is the 82540EM and e1000e the 82574L. No driver has them."""

    def __init__(self, nics=(), cpus=1, qemu=("qemu-system-x86_64",)):
        super().__init__()
        self._nics, self._cpus, self._command = nics, cpus, qemu
        self._jobs = itertools.count()

    def __enter__(self):
        try:
            self._boot()
        except BaseException:
            self.close()
            raise
        return self

    def _boot(self):
        kernel = packages.kernel().resolve()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="fwd-guest-")))
        self.wires = self.enter_context(Namespace("wires"))
        self.wires.silence()
        self._qemu = self.enter_context(Process(self.wires, [
            *self._command, "-nodefaults", "-display", "none", "-no-reboot", "-accel", "tcg",
            "-machine", "q35", "-cpu", "Nehalem", "-smp", str(self._cpus), "-m", "2G",
            "-device", "intel-iommu,intremap=on",
            "-kernel", packages.unpacked_kernel(), "-append", " ".join(KERNEL_OPTIONS),
            "-initrd", _initramfs(self.folder, kernel),
            "-serial", "stdio", "-serial", f"unix:{self.folder}/agent,server=on,wait=off",
            "-chardev", f"socket,id=calls,path={self.folder}/calls,server=on,wait=off",
            "-device", "virtio-serial", "-device", "virtserialport,chardev=calls",
            "-qmp", f"unix:{self.folder}/monitor,server=on,wait=off",
            "-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,"
                       "multidevs=remap",
            "-virtfs", f"local,path={self.folder},mount_tag=shared,security_model=none",
            *(word for nic in enumerate(self._nics) for word in _nic(*nic))],
            self.folder / "qemu.log"))
        self.wait_for("the guest to boot", lambda: "agent: ready" in self.console())
        self._agent, self._monitor = self._connect("agent"), self._connect("monitor")
        self._monitor.readline()
        self._ask_qemu("qmp_capabilities")
        self.run("modprobe --all tun vfio-pci vfio_iommu_type1; ip link set lo up")

    def _connect(self, name, mode="rw"):
        connection = self.enter_context(socket.socket(socket.AF_UNIX))
        connection.settimeout(PATIENCE)
        connection.connect(str(self.folder / name))
        return self.enter_context(connection.makefile(mode))

    def _ask_qemu(self, command, **arguments):
        print(json.dumps({"execute": command, "arguments": arguments}), file=self._monitor,
              flush=True)
        while "event" in (answer := json.loads(self._monitor.readline())):
            pass
        if "error" in answer:
            raise LabError(f"QEMU refused {command}: {answer['error']}")
        return answer["return"]

    def console(self):
        return self._qemu.log()

    def wait_for(self, what, condition):
        return wait_for(what, lambda: self._qemu.check_alive() or condition(), PATIENCE)

    def start(self, script):
        name = f"job{next(self._jobs)}"
        (self.folder / f"{name}.sh").write_text(script)
        print(name, file=self._agent, flush=True)
        return Job(self, name)

    def run(self, script, check=True):
        """Runs `script` under sh -e in `folder`, and returns all that it printed."""
        job = self.start(script)
        if job.wait() != 0 and check:
            raise LabError(f"`{script}` failed in the guest: {job.log()}")
        return job.log()

    def start_systemd(self, *targets):
        """Makes it the first process, and returns once it has reached `targets`."""
        units = " ".join(targets)
        # A boot empties /tmp, which in the guest would take as long as this machine's is large.
        self.run(f"""
            cd /etc/systemd
            ln -sf /dev/null system/systemd-tmpfiles-setup.service
            ln -sf /dev/null system/tmp.mount
            printf '[Unit]\\nWants={units}\\nAfter={units}\\n' >system/guest.target
            printf '[Manager]\\nDefaultTimeoutStartSec={PATIENCE}\\n' >system.conf
            rm -f /usr/sbin/policy-rc.d /etc/fstab /.dockerenv
            kill -{int(signal.SIGUSR1)} 1""")
        self.wait_for("systemd", lambda: self.run("systemctl start guest.target && echo reached",
                                                  check=False).endswith("reached\n"))

    @cached_property
    def call(self):
        """`guest.call(function, *arguments)` runs in the guest's own Python: see remote.py."""
        stream = self._connect("calls", "rwb")
        self.start(f"""
            modprobe virtio_console
            until [ -e /dev/vport*p1 ]; do sleep 0.1; done
            export PYTHONPATH={TOP}/scripts:{HERE.parent} FWD_BUILD={BUILD}
            export FWD_PATIENCE={PATIENCE // 3}  # so that it gives up before its caller does
            exec /usr/bin/python3 -Sc "from guest.remote import serve; serve('$(ls /dev/vport*p1)')"
            """).await_log("serving")
        return Caller(stream)

    def pci_address(self, index):
        def search(devices):
            for device in devices:
                if device["qdev_id"] == f"nic{index}":
                    yield "0000:{bus:02x}:{slot:02x}.{function}".format(**device)
                yield from search(device.get("pci_bridge", {}).get("devices", []))

        return next(search(self._ask_qemu("query-pci")[0]["devices"]))

    def set_cable(self, index, plugged):
        self._ask_qemu("set_link", name=f"nic{index}", up=plugged)
