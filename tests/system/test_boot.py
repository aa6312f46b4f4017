"""What comes before fwd at a boot: the twins, fwd-enable's units, and the doctor's warning.

No systemd runs here. test_installed_boot.py boots one.
"""

import json
import re
import subprocess
from ipaddress import ip_address
from pathlib import Path

import pytest
from lab.daemon import FWD, TOP, Daemon, config_text
from lab.namespace import Namespace
from lab.waiting import wait_for

FORWARD = "table inet t {{ chain c {{ type filter hook forward priority 0; {}; }}; }}"
PORTS = {f"port em{port}": {"device": f"net_null{port},no-rx=1"} for port in (0, 1)}
UNPACKED = Path("/usr/local/lib/fwd-test")
DAEMONS = ("bird", "frr", "snmpd", "keepalived")

# What follows it has the layers in $0 over /etc and /usr/local, and a /run/fwd of its own.
SANDBOX = """
    cd "$0"
    for top in etc usr/local; do
        mkdir -p upper/$top work/$top
        mount -t overlay -o "lowerdir=/$top,upperdir=upper/$top,workdir=work/$top" none /$top
    done
    mkdir -p run /run/fwd
    mount --bind run /run/fwd
    [ ! -d /run/systemd ] || mount -t tmpfs none /run/systemd
    [ ! -d /run/dbus ] || mount -t tmpfs none /run/dbus
    PATH=/usr/local/bin:$PATH
"""


class Machine:
    """Has fwd's units and scripts under /usr/local, and the config in /etc/fwd."""

    def __init__(self, outside, inside, folder):
        self.outside, self.inside, self.folder = outside, inside, folder
        for source in (TOP / "config/systemd").glob("*.in"):
            place = "lib/systemd/system" if ".service" in source.name else "bin"
            self.write(f"/usr/local/{place}/{source.stem}",
                       re.sub(r"@\w+dir@", "/usr/local/bin", source.read_text()),
                       source.stat().st_mode)
        (folder / "upper/usr/local/bin/fwd").symlink_to(FWD)
        self.configure(netns=inside.name)

    def write(self, path, text, mode=0o644):
        file = self.folder / f"upper{path}"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        file.chmod(mode)

    def configure(self, ports=PORTS, **keys):
        self.sections = {"fwd": keys, **ports}
        self.write("/etc/fwd/fwd.conf", config_text(self.sections))

    def install_stock_units(self):
        """From the packages that scripts/setup has unpacked."""
        for name in (*DAEMONS, "openssh-server"):
            package = {"bird": "bird2"}.get(name, name)
            unit = {"openssh-server": "ssh"}.get(name, name) + ".service"
            found = list(UNPACKED.glob(f"{package}/**/systemd/system/{unit}"))
            if not found:
                pytest.skip(f"{package} is not unpacked: run sudo scripts/test --full")
            self.write(f"/usr/local/lib/systemd/system/{unit}", found[0].read_text())
        self.write("/etc/fwd/nftables.conf", "")
        self.write("/etc/fwd/network/em0.network", "")

    def sh(self, script, status=0):
        with self.outside.entered():
            result = subprocess.run(["unshare", "--mount", "sh", "-ec", SANDBOX + script,
                                     self.folder], text=True, timeout=120,
                                    stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        assert result.returncode == status, result.stdout
        return result.stdout

    def fwd(self):
        return Daemon(self.outside, self.folder, self.sections)

    def twins(self):
        return {link["ifname"]: link for link in json.loads(self.inside.run("ip", "-j", "address"))
                if link["ifname"].startswith("em")}

    def enablements(self):
        return sorted(str(path.relative_to(self.folder / "upper/etc/systemd/system"))
                      for path in self.folder.glob("upper/etc/systemd/system/*/*"))

    def boot_plan(self):
        """For each unit of a boot, systemd's own account of it, as a set of words for each key."""
        dump = self.sh("setpriv --reuid 65534 --regid 65534 --clear-groups /lib/systemd/systemd "
                       "--test --system --unit multi-user.target --no-pager")
        assert "ordering cycle" not in dump
        units, jobs = dump.split("-> By jobs:")
        plan = {}
        for name, text in re.findall(r"(?s)-> Unit (\S+)\.service:(.*?)(?=\t-> Unit |$)", units):
            if f"Action: {name}.service -> start" in jobs:
                plan[name] = {(key, value.removesuffix(".service"))
                              for key, value in re.findall(r"(\w+): (\S+)", text)}
        return plan

    def firewall_findings(self):
        return re.findall(r"(?m)^\w+: firewall: .*\n.*", self.sh("fwd --doctor"))


@pytest.fixture
def machine(namespace, tmp_path):
    with Namespace("inside") as inside:
        yield Machine(namespace, inside, tmp_path)


# Twins ahead of fwd


def test_twins_made_ahead_have_no_carrier_and_end_up_as_those_that_fwd_makes(machine):
    def state():
        twins = machine.twins()
        return (machine.inside.run("sysctl", "--pattern", "forwarding|linkdown|use_neigh", "net"),
                [(twin["address"], twin["mtu"], twin["flags"],
                  [address["local"] for address in twin["addr_info"]]) for twin in twins.values()])

    def tap(port):
        return {"device": f"net_tap{port},iface=wire{port},mac=02:00:00:00:00:0{port + 1}"}

    machine.configure({"port em0": tap(0), "port em1": {**tap(1), "mtu": 1400}},
                      netns=machine.inside.name)
    machine.sh("fwd --make-twins")
    early = machine.twins()
    assert [({"UP", "LOWER_UP"} & set(twin["flags"]), twin["mtu"]) for twin in early.values()] \
        == [({"UP"}, 1500), ({"UP"}, 1400)]
    with machine.fwd() as fwd:
        await_carrier(machine)
        assert "adopted" not in fwd.log()
        assert [twin["ifindex"] for twin in machine.twins().values()] \
            == [twin["ifindex"] for twin in early.values()]
        made_ahead = state()
        machine.sh("fwd --make-twins")
        assert state() == made_ahead
    with Namespace("fresh") as machine.inside:
        machine.sections["fwd"]["netns"] = machine.inside.name
        with machine.fwd():
            await_carrier(machine)
            assert state() == made_ahead
    assert ip_address(made_ahead[1][0][3][0]) == ip_address("fe80::ff:fe00:1")


def await_carrier(machine):
    wait_for("carrier", lambda: all(twin["operstate"] == "UP" for twin in machine.twins().values()))


def test_a_failed_start_keeps_the_twins_that_the_ruleset_names(machine):
    machine.configure({**PORTS, "dashboard": {"listen": "198.18.9.9:9180"}},
                      netns=machine.inside.name)
    machine.sh("fwd --make-twins")
    before = {name: (twin["ifindex"], twin["address"]) for name, twin in machine.twins().items()}
    assert machine.fwd().wait() == 1
    assert {name: (twin["ifindex"], twin["address"])
            for name, twin in machine.twins().items()} == before


def test_a_name_that_is_taken_leaves_no_twin(machine):
    machine.inside.ip("link add em1 type veth")
    assert "port em1: an interface named em1 already exists" in machine.sh("fwd --make-twins", 1)
    assert list(machine.twins()) == ["em1"]


def test_without_netns_only_the_twins_forward_until_fwd_has_seen_the_other_interfaces(machine):
    machine.configure()
    machine.sh("fwd --make-twins")
    assert machine.outside.run("sysctl", "--values", "net.ipv6.conf.all.forwarding",
                               "net.ipv4.conf.em0.forwarding").split() == ["0", "1"]


def test_fwd_starts_only_on_the_twins_for_which_the_ruleset_was_loaded(machine):
    check = "fwd-twins check fwd-nftables.service"
    assert machine.sh(f"fwd-twins make 2>/dev/null; {check}; readlink /run/fwd/netns") \
        .endswith(f"{machine.inside.path}\n")
    assert "netns has changed" in machine.sh("fwd-twins check nftables.service", 1)
    machine.configure({**PORTS, "port em2": {"device": "net_null2"}}, netns=machine.inside.name)
    machine.sh(check)
    machine.inside.ip("link delete em2")
    for _ in "systemd's", "attempts":
        assert "made anew" in machine.sh(check, 1)
    machine.sh(f"fwd-twins make; {check}")


def test_nor_in_another_namespace_where_they_get_the_same_ifindexes(machine):
    machine.sh("fwd-twins make")
    with Namespace("other") as other:
        machine.configure(netns=other.name)
        assert "made anew" in machine.sh("fwd-twins check fwd-nftables.service", 1)


# fwd-enable


@pytest.mark.slow
def test_with_netns_the_firewall_comes_first_and_the_machine_keeps_its_own_services(machine):
    machine.install_stock_units()
    machine.sh("systemctl enable nftables ssh systemd-networkd")
    own = machine.enablements()
    machine.sh("fwd-enable nftables ssh networkd")
    machine.sh(f"fwd-enable {' '.join(DAEMONS)}")
    plan = machine.boot_plan()
    joins = ("NetworkNamespacePath", "/run/fwd/netns")
    assert {name for name, unit in plan.items() if joins in unit} \
        == {"fwd-nftables", "fwd-ssh", "fwd-networkd", *DAEMONS}
    assert {"nftables", "ssh", "systemd-networkd"} <= set(plan)
    for later, earlier in (("fwd-nftables", "fwd-twins"), ("fwd", "fwd-nftables"),
                           ("fwd-networkd", "fwd-nftables")):
        assert {("Requires", earlier), ("After", earlier)} <= plan[later]
    for name in ("fwd-ssh", "fwd-networkd", *DAEMONS):
        assert ("After", "fwd") in plan[name] and ("Requires", "fwd") not in plan[name]
    machine.sh(f"fwd-enable --undo; systemctl disable {' '.join(DAEMONS)}")
    assert machine.enablements() == own


@pytest.mark.slow
def test_without_netns_the_stock_units_get_the_order(machine):
    machine.install_stock_units()
    machine.configure()
    machine.sh(f"fwd-enable nftables ssh networkd {' '.join(DAEMONS)}")
    plan = machine.boot_plan()
    assert {name for name in plan if name.startswith("fwd")} == {"fwd", "fwd-twins"}
    assert not any(key == "NetworkNamespacePath" for unit in plan.values() for key, _ in unit)
    assert {("Requires", "nftables"), ("After", "nftables")} <= plan["fwd"]
    assert ("After", "fwd-twins") in plan["nftables"]
    assert ("Requires", "fwd-twins") not in plan["nftables"]


@pytest.mark.slow
@pytest.mark.parametrize("service, complaint", [
    ("brid", "there is no brid.service"), ("nftables", "there is no /etc/fwd/nftables.conf"),
    ("ufw", "leave netns out")])
def test_a_service_that_cannot_work_is_refused_and_nothing_is_enabled(machine, service, complaint):
    machine.install_stock_units()
    assert complaint in machine.sh(f"rm /etc/fwd/nftables.conf; fwd-enable bird {service} frr", 1)
    assert machine.enablements() == []


def test_so_is_a_port_that_would_cut_the_machine_off_at_the_next_boot(machine):
    machine.outside.ip("link add eno1 up type veth", "address add 198.18.0.1/24 dev eno1")
    machine.configure({"port em0": {"device": "net_tap0,iface=tap0,remote=eno1"}})
    assert "this machine has the address 198.18.0.1" in machine.sh("fwd-enable", 1)
    assert machine.enablements() == []


# The doctor


@pytest.mark.parametrize("ruleset, finding", [
    (FORWARD.format("policy drop"), "filters or translates transit"),
    (FORWARD.format("ip saddr 198.18.0.9 drop"), "filters or translates transit"),
    ("table ip t { chain c { type nat hook postrouting priority 0; masquerade; }; }", "translates"),
    (FORWARD.format('oifname "em1" drop').replace("forward", "output"), "ruleset names em1"),
    (FORWARD.format("policy accept"), None),
    (FORWARD.format('iifname "em*" drop').replace("forward", "input"), None),
], ids=["policy", "rule", "nat", "name", "empty", "input"])
def test_the_doctor_warns_of_a_ruleset_outside_the_twins_namespace(machine, ruleset, finding):
    machine.outside.run("nft", ruleset)
    found = machine.firewall_findings()
    assert len(found) == bool(finding)
    if finding:
        assert found[0].startswith("warning") and finding in found[0]
        assert machine.inside.name in found[0] and "fwd-enable --now nftables" in found[0]


def test_and_of_one_that_failed_to_load_there_for_naming_a_twin(machine):
    machine.write("/etc/nftables.conf", "# not em0\n" + FORWARD.format("iif { em1, em10 } drop"))
    assert "/etc/nftables.conf names em1" in machine.firewall_findings()[0]


def test_but_not_if_the_twins_have_a_ruleset_or_share_the_machines(machine):
    for namespace in machine.outside, machine.inside:
        namespace.run("nft", FORWARD.format("policy drop"))
    assert machine.firewall_findings() == []
    machine.configure()
    machine.outside.run("nft", FORWARD.format('iifname "em0" drop'))
    assert machine.firewall_findings() == []
