"""What --doctor finds on made-up machines, and that a failed start says the same."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from lab.daemon import FWD, TOP, config_text
from lab.namespace import run

from madeup.sysfs import BRIDGE, CPUS, DISK, Sysfs

NIC, SIBLING = "0000:03:00.0", "0000:03:00.1"
BIND = f"dpdk-devbind.py --bind vfio-pci {NIC}"

two_cpus = pytest.mark.skipif(len(CPUS) < 2, reason="needs 2 CPUs")


class Patient(Sysfs):
    def __init__(self, namespace, folder, **machine):
        super().__init__(folder, **machine)
        self.namespace, self.folder = namespace, folder
        self.sections = {"port em0": {"device": NIC}, "fwd": {"socket": folder / "fwd.sock"}}

    def _fwd(self, *options):
        (self.folder / "fwd.conf").write_text(config_text(self.sections))
        before = self.contents(), self.namespace.ip("link show")
        with self.namespace.entered():
            result = subprocess.run([*self.launcher, FWD, *options], cwd=self.folder, text=True,
                                    capture_output=True, timeout=60)
        assert (self.contents(), self.namespace.ip("link show")) == before
        assert not (self.folder / "fwd.sock").exists()
        return result

    def findings(self, *eal):
        """Each with its cure. Where there is an error, a start must fail with the same words."""
        doctor = self._fwd(*eal, "--config", "fwd.conf", "--doctor")
        found = re.findall(r"(?m)^(?:ok|hint|warning|error): .*(?:\n  .*)*", doctor.stdout)
        has_errors = any(finding.startswith("error") for finding in found)
        assert doctor.returncode == has_errors, doctor.stderr
        if has_errors:
            start = self._fwd(*eal, "--config", "fwd.conf")
            assert start.returncode == 1
            assert start.stderr == "".join(f"fwd: {line}\n" for line in [
                *(finding for finding in found if finding.startswith(("warning", "error"))),
                "not started, and nothing was changed"])
        return found

    def replace(self, real):
        """Returns an empty folder, which fwd sees in place of `real`."""
        folder = self.folder / Path(real).name
        folder.mkdir()
        self.launcher = [*self.launcher, "sh", "-c",
                         f'mount --bind {folder} {real} && exec "$@"', "sh"]
        return folder

    def keep_plugins(self, *names):
        real, = Path(run("pkg-config", "--variable=libdir", "libdpdk").strip()).glob("dpdk/pmds-*")
        folder = self.replace(real)
        for name in names:
            shutil.copy(next(real.glob(f"librte_net_{name}.so.*.*")), folder)

    def make_firmware_folder(self):
        """Not every machine has /lib/firmware, so it is laid over /usr/lib."""
        layer = self.folder / "layer"
        (layer / "firmware").mkdir(parents=True)
        self.launcher = [*self.launcher, "sh", "-c",
                         f"mount -t overlay -o lowerdir={layer}:/usr/lib overlay /usr/lib && "
                         'exec "$@"', "sh"]
        return self.replace("/lib/firmware")

    def only(self, severity, *eal):
        found = [finding for finding in self.findings(*eal) if finding.startswith(severity)]
        assert len(found) == 1, found
        return found[0]


@pytest.fixture
def machine(namespace, tmp_path):
    machine = Patient(namespace, tmp_path)
    machine.set_hugepages(512)
    return machine


@pytest.fixture
def two_nodes(namespace, tmp_path):
    """The worker is on node 1."""
    return Patient(namespace, tmp_path, nodes=(CPUS[:-1], CPUS[-1:]))


def add_uplink(machine, route, name="eno1"):
    machine.namespace.ip(f"link add {name} up type veth peer name far", "link set far up",
                         f"address add 198.18.0.1/24 dev {name}",
                         "address add 198.18.1.1/24 dev far",
                         f"address add 2001:db8::1/64 dev {name}", f"route add {route}")


@pytest.mark.parametrize("example", sorted((TOP / "config").glob("*.conf")), ids=lambda p: p.name)
def test_each_example_passes_check(example):
    result = subprocess.run([FWD, "--config", example, "--check"], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("driver", ["vfio-pci", "mlx5_core"])
def test_a_ready_machine_gets_no_complaint(machine, driver):
    machine.add_device(NIC, driver)
    machine.add_device("0000:00:01.0", "pcieport", kind=BRIDGE)
    machine.add_device(SIBLING, driver=None)
    found = machine.findings()
    assert all(finding.startswith(("ok", "hint")) for finding in found), found
    assert all(any(topic in finding for finding in found) for topic in (NIC, "hugepages", "cpus"))


def test_a_missing_device_is_named_with_its_line(machine):
    assert machine.only("error").startswith(
        f"error: fwd.conf:2: port em0: this machine has no PCI device {NIC}\n  list the NICs")


def test_an_unbound_device_gets_the_command_and_the_module(machine):
    machine.add_device(NIC, driver=None)
    assert machine.only("error").endswith(f"bound to no driver\n  bind it with: {BIND}")
    (machine.root / "bus/pci/drivers/vfio-pci").rmdir()
    assert machine.only("error").endswith(f"modprobe vfio-pci && {BIND}")


@pytest.mark.parametrize("up, first", [(False, ""), (True, "ip link set eno2 down && ")])
def test_a_device_that_the_kernel_has_names_its_driver(machine, up, first):
    add_uplink(machine, "default via 198.18.0.2")
    machine.add_device(NIC, "e1000e", interface="eno2", up=up)
    assert machine.only("error").endswith(
        f"{NIC} is still bound to the kernel's e1000e driver\n  bind it with: {first}{BIND}")


def test_all_that_is_wrong_is_said_at_once(machine):
    machine.add_device(NIC, "ixgbe", group=None)
    machine.sections["fwd"]["cpus"] = 1000
    errors = [finding for finding in machine.findings() if finding.startswith("error")]
    assert len(errors) == 3
    assert "behind no IOMMU" in errors[0] and "intel_iommu=on" in errors[0]
    assert "ixgbe driver" in errors[1]
    assert errors[2].startswith("error: fwd.conf:5: cpus: CPU 1000 does not exist")


def test_a_shared_group_names_the_siblings(machine):
    machine.add_device(NIC)
    machine.add_device(SIBLING, "ixgbe")
    machine.add_device("0000:03:00.2", "igb")
    error = machine.only("error")
    assert f"shares IOMMU group 9001 with {SIBLING} (ixgbe), 0000:03:00.2 (igb)" in error
    assert error.endswith(f"vfio-pci {SIBLING} && dpdk-devbind.py --bind vfio-pci 0000:03:00.2")


def test_a_sibling_that_is_another_port_is_reported_once(machine):
    machine.add_device(NIC)
    machine.add_device(SIBLING, "ixgbe")
    machine.sections["port em1"] = {"device": SIBLING}
    assert f"port em1: {SIBLING} is still bound" in machine.only("error")


@pytest.mark.parametrize("route", [
    "default via 198.18.0.2", "default via 2001:db8::2", "default via 198.18.0.2 table 7",
    "default nexthop via 198.18.1.2 nexthop via 198.18.0.2"])
def test_the_default_routes_device_is_never_to_be_unbound(machine, route):
    add_uplink(machine, route)
    machine.add_device(NIC, "e1000e", interface="eno1", up=True)
    error = machine.only("error")
    assert "eno1, which carries this machine's default route" in error
    assert "--bind" not in error and "down" not in error


def test_nor_is_a_device_under_the_default_routes_bond(machine):
    add_uplink(machine, "default via 198.18.0.2", name="bond0")
    machine.namespace.ip("link add eno1 type veth")
    machine.link("class/net/eno1/upper_bond0", "class/net/bond0")
    machine.add_device(NIC, "e1000e", interface="eno1", up=True)
    assert "carries this machine's default route" in machine.only("error")


@pytest.mark.parametrize("sibling", [{"driver": "igb", "interface": "eno1"},
                                     {"driver": "nvme", "kind": DISK}], ids=["uplink", "disk"])
def test_nor_is_a_sibling_that_linux_needs(machine, sibling):
    add_uplink(machine, "default via 198.18.0.2")
    machine.add_device(NIC)
    machine.add_device(SIBLING, **sibling)
    error = machine.only("error")
    assert SIBLING in error and "another slot" in error and "--bind" not in error


def test_nor_is_a_disk_that_a_slip_of_the_finger_names(machine):
    machine.add_device(NIC, "nvme", kind=DISK)
    error = machine.only("error")
    assert "not a network device" in error and "--bind" not in error


@pytest.mark.parametrize("driver", ["mlx5_core", "mlx4_core", "mana"])
def test_a_shared_nic_that_carries_the_default_route_is_refused(machine, driver):
    add_uplink(machine, "default via 198.18.0.2")
    machine.add_device(NIC, driver, interface="eno1", up=True)
    error = machine.only("error")
    assert f"{NIC} is eno1, which carries this machine's default route" in error
    assert error.endswith("device = xdp:eno1")


@pytest.mark.parametrize("driver", ["mlx5_core", "e1000e"])
def test_so_is_one_by_which_the_machine_has_an_address_until_that_is_gone(machine, driver):
    add_uplink(machine, "default via 198.18.1.2")
    machine.add_device(NIC, driver, interface="eno1", up=True)
    error = machine.only("error")
    assert "eno1, by which this machine has the address 198.18.0.1" in error
    assert "--bind" not in error
    machine.namespace.ip("address flush dev eno1 scope global")
    assert not any("the address" in finding for finding in machine.findings())


@pytest.mark.parametrize("device", [
    "net_af_xdp0,iface=eno1", "net_tap0,iface=tap0,remote=eno1", "net_vdev_netvsc0,iface=eno1",
    "auxiliary:mlx5_core.sf.2"])
def test_so_is_any_other_device_that_would_take_the_uplinks_traffic(machine, device):
    add_uplink(machine, "default via 198.18.0.2")
    machine.write("bus/auxiliary/devices/mlx5_core.sf.2/net/eno1/flags", "0x1003")
    machine.sections["port em0"]["device"] = device
    assert "is eno1, which carries this machine's default route" in machine.only("error")
    machine.namespace.ip("address flush dev eno1")
    assert not any(finding.startswith("error") for finding in machine.findings())


def test_a_shared_nic_needs_its_verbs_driver(machine):
    machine.add_device(NIC, "mlx5_core")
    shutil.rmtree(machine.root / f"bus/pci/devices/{NIC}/infiniband_verbs")
    assert machine.only("error").endswith("modprobe --all ib_uverbs mlx5_ib")


@pytest.mark.parametrize("ids, package", [((0x8086, 0x1593), r"librte-net-ice\d\d"),
                                          ((0x15b3, 0x1017), r"librte-net-mlx5-\d\d")])
def test_a_driver_that_is_not_installed_gets_its_package_before_any_binding(machine, ids, package):
    machine.keep_plugins("e1000", "ixgbe")
    machine.add_device(NIC, "other", ids=ids)
    error = machine.only("error")
    assert "no installed DPDK driver takes {}, whose PCI id is {:04x}:{:04x}".format(NIC, *ids) \
        in error
    assert re.search(f"apt-get install .*{package}", error) and "ixgbe" not in error


def test_a_nic_that_dpdk_has_no_driver_for_is_left_to_xdp_or_to_the_operators_own(machine):
    machine.keep_plugins("ixgbe")
    machine.add_device(NIC, ids=(0x10ec, 0x8139))
    assert machine.only("error").endswith("device = xdp:INTERFACE")
    assert not any(finding.startswith("error") for finding in machine.findings("-d", "own", "--"))


@pytest.mark.parametrize("cure", ["intel/ice/ddp/ice.pkg", "updates/intel/ice/ddp/ice.pkg.xz",
                                  "intel/ice/ddp/ice-0123456789abcdef.pkg", None])
def test_ice_needs_its_firmware_file_or_safe_mode(machine, cure):
    firmware = machine.make_firmware_folder()
    machine.add_device(NIC, ids=(0x8086, 0x1593))
    assert "net_ice needs /lib/firmware/intel/ice/ddp/ice.pkg" in machine.only("error")
    if cure:
        (firmware / cure).parent.mkdir(parents=True)
        (firmware / cure).touch()
    else:
        machine.sections["port em0"]["device"] += ",safe-mode-support=1"
    assert not any(finding.startswith("error") for finding in machine.findings())


def test_the_hugepages_needed_cover_both_of_vmxnet3s_receive_rings(machine):
    def needed(ids):
        machine.write(f"bus/pci/devices/{NIC}/vendor", hex(ids[0]))
        machine.write(f"bus/pci/devices/{NIC}/device", hex(ids[1]))
        return int(re.search(r"(\d+) MiB needed", "".join(machine.findings()))[1])

    machine.add_device(NIC)
    machine.sections["port em0"]["rx_descriptors"] = 4096
    assert needed((0x15ad, 0x07b0)) >= needed((0x8086, 0x10fb)) + 4096 * 2048 // 2**20


def test_uio_cannot_work_behind_a_translating_iommu(machine):
    machine.add_device(NIC, "uio_pci_generic")
    machine.write("kernel/iommu_groups/9001/type", "DMA-FQ")
    assert machine.only("error").endswith(f"blocks every packet\n  bind it with: {BIND}")
    machine.write("kernel/iommu_groups/9001/type", "identity")
    assert "no IOMMU keeps it" in machine.only("warning")


def test_too_few_hugepages_get_amounts_and_a_command_that_covers_those_in_use(machine):
    machine.add_device(NIC)
    machine.set_hugepages(5, taken=500)
    needed, total = map(int, re.search(
        r"(\d+) MiB needed, 10 MiB free: fwd runs without.*\n.*--pagesize 2M --reserve (\d+)M$",
        machine.only("warning")).groups())
    assert 1000 + needed <= total < 1000 + needed + 64
    machine.set_hugepages(total // 2 - 500, taken=500)
    assert not any(finding.startswith("warning") for finding in machine.findings())


def test_hugepages_are_a_must_where_vfio_cannot_map_enough_ordinary_ones(machine):
    version = run("pkg-config", "--modversion", "libdpdk").split(".")
    maps_each_page = (int(version[0]), int(version[1])) >= (23, 7)
    limit = "module/vfio_iommu_type1/parameters/dma_entry_limit"
    machine.add_device(NIC)
    machine.set_hugepages(0)
    machine.write(limit, "1000")
    assert (re.search(r"VFIO cannot map .*\n.*--reserve", machine.only("error")) if maps_each_page
            else "runs without hugepages" in machine.only("warning"))
    machine.write(limit, "1000000")
    assert "runs without hugepages" in machine.only("warning")


def test_gigabyte_pages_count(machine):
    machine.add_device(NIC)
    machine.set_hugepages(0)
    machine.set_hugepages(2, kibibytes=1 << 20)
    assert any(re.match(r"ok: hugepages.* 2048 MiB free", line) for line in machine.findings())


@pytest.mark.parametrize("driver", ["vfio-pci", "igb_uio"])
def test_without_an_iommu_hugepages_are_a_must(machine, driver):
    machine.add_device(NIC, driver, group="9001" if driver == "vfio-pci" else None)
    machine.write("kernel/iommu_groups/9001/name", "vfio-noiommu")
    assert "leave out --no-huge" in machine.only("error", "--no-huge", "--")
    machine.set_hugepages(0)
    assert re.search(r"MiB needed, 0 MiB free: .* cannot do without\n.*--reserve",
                     machine.only("error"))


@two_cpus
def test_hugepages_must_be_on_the_nics_node(two_nodes):
    two_nodes.add_device(NIC, node=1)
    two_nodes.set_hugepages(4096, node=0)
    assert re.search(r"MiB needed, 0 MiB free on NUMA node 1.*\n.*dpdk-hugepages.py --node 1 ",
                     two_nodes.only("warning"))


@two_cpus
def test_a_nic_far_from_every_worker_gets_its_nodes_cpus(two_nodes):
    two_nodes.add_device(NIC, node=0)
    two_nodes.set_hugepages(4096, node=0)
    assert two_nodes.only("warning").endswith(f"cpus = {','.join(map(str, CPUS[:-1]))}")


@two_cpus
def test_workers_on_one_core_are_warned_of(machine):
    machine.add_device(NIC)
    machine.sections["fwd"]["cpus"] = both = f"{CPUS[0]},{CPUS[1]}"
    for cpu in CPUS[:2]:
        machine.write(f"devices/system/cpu/cpu{cpu}/topology/thread_siblings_list", both)
    assert f"CPUs {both} are threads of one core" in machine.only("warning")


@two_cpus
def test_tuning_is_hinted_at_until_it_is_done(machine):
    machine.add_device(NIC)
    assert machine.only("hint").endswith(f"isolcpus={CPUS[-1]}")
    machine.write("devices/system/cpu/isolated", f"{CPUS[-1]}-{CPUS[-1] + 3}")
    machine.write(f"devices/system/cpu/cpu{CPUS[-1]}/cpufreq/scaling_governor", "powersave")
    assert f"cpupower --cpu {CPUS[-1]} " in machine.only("hint")


@pytest.mark.parametrize("count", ["0", "65536"])
def test_an_impossible_ring_is_refused_with_the_range(count):
    result = subprocess.run([FWD, "--config", TOP / "config/em.conf", "--check", "--rxd", count],
                            capture_output=True, text=True)
    assert result.returncode == 1 and "64 to 4096" in result.stderr
