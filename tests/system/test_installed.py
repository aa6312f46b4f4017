"""Built from a fresh copy of the sources, and installed where the machine cannot see it."""

import re
import shlex

import pytest
from lab.namespace import run

from guest.bench import Bench
from guest.machine import Guest
from rig.package import build_package, package
from rig.snmp import COLUMNS, snmp_command, snmpd_command

pytestmark = pytest.mark.slow

# What follows it writes to layers that vanish with the mount namespace.
SANDBOX = """
    mount -t tmpfs none "$0"
    for top in usr etc var; do
        mkdir "$0/$top" "$0/$top.work"
        mount -t overlay -o "lowerdir=/$top,upperdir=$0/$top,workdir=$0/$top.work" none /$top
    done
    cd /
"""
USE = """
    mount -t tmpfs none {sources}
    for page in fwd fwdctl fwd-enable fwd.conf fwd-counters; do man $page | grep -q SEE.ALSO; done
    for example in {prefix}/share/doc/fwd/examples/*.conf; do fwd --check --config $example; done
    test -s {prefix}/share/bash-completion/completions/fwdctl
    cd {prefix}/share/doc/fwd
    for page in *.md docs/*.md; do
        for link in $(grep -oP '\\]\\(\\K[^)#]+' $page); do ls $(dirname $page)/$link; done
    done
    cc lib/sockrx/example/echo.c $(pkg-config --cflags --libs sockrx) -o "$0/echo"
    fwd-demo --duration 1 --no-browser
"""


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    return build_package(tmp_path_factory.mktemp("package"))


def assert_usable(sources, layers, install, prefix):
    use = USE.format(sources=sources, prefix=prefix)
    output = run("unshare", "--mount", "sh", "-ec", f"{SANDBOX}{install}{use}", layers)
    assert re.search(r"fwd routed [\d,]+ packets", output)


def test_from_the_package(sources, tmp_path):
    install = f"dpkg --path-include='*' --no-triggers --install {package(sources)}"
    assert_usable(sources, tmp_path, install, "/usr")


def test_from_meson_install(sources, tmp_path):
    build, = sources.glob("obj-*")
    assert_usable(sources, tmp_path, f"""meson configure {build} --prefix /usr/local >/dev/null
                                         meson install --quiet -C {build}""", "/usr/local")


def assert_snmp_starts_at_a_reload(guest):
    """Linux does not know the NIC's speed, so that can come only from fwd-snmp."""
    snmpd = shlex.join(snmpd_command(guest.folder, "/var/agentx/master"))
    index = guest.run("echo '[snmp]' >>/etc/fwd/fwd.conf; systemctl reload fwd\n"
                      "ip -n router link set lo up; ip -n router link show em0").partition(":")[0]
    get = shlex.join(snmp_command(guest.folder, "snmpget", f"{COLUMNS['ifHighSpeed']}.{index}"))
    guest.start(f"exec ip netns exec router {snmpd}").await_log("NET-SNMP version")
    guest.wait_for("em0's speed", lambda: guest.run(f"ip netns exec router {get}").endswith(
        "1000\n"))


@pytest.mark.long
def test_under_systemd_it_waits_to_be_started_and_then_routes_in_its_sandbox(sources):
    with Guest(nics=("e1000", "e1000e")) as guest:
        bench = Bench(guest, "em.conf")
        guest.start_systemd()
        guest.run(f"dpkg --no-triggers --install {package(sources)}")
        assert guest.run("systemctl show --value -p ActiveState -p UnitFileState fwd").split() \
            == ["inactive", "disabled"]
        bench.bind("vfio-pci")
        # The unit's start returns once fwd has said that it is ready.
        assert "em1" in guest.run(f"cp {bench.config} /etc/fwd/fwd.conf\n"
                                  "systemctl start fwd || journalctl --unit fwd\nfwdctl ports")
        bench.await_crossing()
        assert_snmp_starts_at_a_reload(guest)
        assert guest.run("systemctl stop fwd\n"
                         "systemctl show --value -p Result fwd").split() == ["success"]
