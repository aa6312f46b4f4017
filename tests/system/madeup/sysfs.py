"""A made-up /sys, which a program sees in place of the real one."""

import os

CPUS = sorted(os.sched_getaffinity(0))
NIC, DISK, BRIDGE = "0x020000", "0x010802", "0x060400"


class Sysfs:
    """`nodes` lists each NUMA node's CPUs. At first there are no devices and no hugepages."""

    def __init__(self, folder, nodes=(CPUS,)):
        self.root = folder / "sys"
        self.launcher = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /sys && exec "$@"',
                         self.root]
        self.write("devices/system/cpu/online", ",".join(map(str, CPUS)))
        (self.root / "bus/pci/drivers/vfio-pci").mkdir(parents=True)
        (self.root / "module").mkdir()
        for node, cpus in enumerate(nodes):
            self.write(f"devices/system/node/node{node}/cpulist", ",".join(map(str, cpus)))
            self.set_hugepages(0, node=node)
            for cpu in cpus:
                self.write(f"devices/system/cpu/cpu{cpu}/topology/core_id", cpu)
                self.link(f"devices/system/node/node{node}/cpu{cpu}",
                          f"devices/system/cpu/cpu{cpu}")

    def write(self, path, value):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(f"{value}\n")

    def link(self, path, target):
        (self.root / target).mkdir(parents=True, exist_ok=True)
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).symlink_to(f"/sys/{target}")

    def set_hugepages(self, free, taken=0, node=0, kibibytes=2048):
        folder = f"devices/system/node/node{node}/hugepages/hugepages-{kibibytes}kB"
        self.write(f"{folder}/free_hugepages", free)
        self.write(f"{folder}/nr_hugepages", free + taken)

    def add_device(self, address, driver="vfio-pci", group="9001", kind=NIC, node=-1,
                   interface=None, up=False, ids=(0x8086, 0x10fb)):
        """No real machine has a group so high, so no real process can be found to hold it."""
        folder = f"bus/pci/devices/{address}"
        self.write(f"{folder}/class", kind)
        self.write(f"{folder}/numa_node", node)
        for name, number in zip(("vendor", "device"), ids):
            self.write(f"{folder}/{name}", f"{number:#06x}")
        if driver == "mlx5_core":
            self.write(f"{folder}/infiniband_verbs/uverbs0/dev", "231:192")
        if driver:
            self.link(f"{folder}/driver", f"bus/pci/drivers/{driver}")
        if group:
            self.link(f"{folder}/iommu_group", f"kernel/iommu_groups/{group}")
            self.link(f"kernel/iommu_groups/{group}/devices/{address}", folder)
        if interface:
            self.write(f"{folder}/net/{interface}/flags", "0x1003" if up else "0x1002")

    def contents(self):
        return {path: path.is_file() and path.read_text() for path in self.root.rglob("*")
                if not path.is_symlink()}
