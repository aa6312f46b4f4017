"""The firewalls that people already run keep established traffic on the fast path."""

import shlex
from pathlib import Path

import pytest

from rig.connections import PROTOCOLS, REQUEST, Tcp, Udp, ends_of
from rig.gateway import FORWARDED_PORT, SERVER_PORT, WAYS, Gateway
from rig.pair import router_pair
from rig.plan import FAMILIES, HOST, ROUTER, V4

UNPACKED = Path("/usr/local/lib/fwd-test")  # by scripts/setup, as installing would start them

# Lays the package over this machine's files, as if it were installed. What is written there goes
# to the test's folder. Neither the machine's D-Bus nor its kernel modules are within reach.
JAIL = """
    package=$1 folder=$2
    mkdir -p "$folder/changes"
    mount -t tmpfs none "$folder/changes"
    for top in etc usr; do
        mkdir "$folder/changes/$top" "$folder/changes/$top.work"
        mount -t overlay none "/$top" \\
            -o "lowerdir=/$top,upperdir=$folder/changes/$top,workdir=$folder/changes/$top.work"
    done
    cp -r "$package/etc" "$package/usr" /
    [ ! -d "$package/lib" ] || cp -r "$package"/lib/* /usr/lib/
    ln -sf /bin/true /usr/sbin/modprobe
    ln -sf /bin/true /usr/sbin/rmmod
    mount -t tmpfs none /run
    mount -t tmpfs none /var/log
"""


def set_up(gateway, package, commands):
    """The rules stay. The programs end with their process namespace."""
    if not (UNPACKED / package).exists():
        pytest.skip(f"needs {package}: run sudo scripts/setup --full")
    for router in gateway:
        router.inside.run("unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc",
                          "sh", "-ec", JAIL + commands, "sh", UNPACKED / package, router.folder)
        router.sync()


@pytest.fixture
def gateway():
    with router_pair() as pair:
        yield Gateway(*pair)


def assert_is_a_fast_gateway(gateway, masqueraded=FAMILIES):
    for family in FAMILIES:
        for protocol in PROTOCOLS:
            connection = gateway.offload(protocol(family))
            assert ends_of(connection.delivered)[0].address == (
                family.near(1, ROUTER) if family in masqueraded else connection.client.address)
            for _ in range(3):
                gateway.assert_fast(connection)
        unasked = Udp(family, family.new_source(), client=family.far(1), into=1)
        assert all(frame.port == 1 for frame in gateway.offer(unasked, REQUEST).frames)
    published = gateway.offload(Tcp(V4, **WAYS["port_forward"](V4)))
    assert ends_of(published.delivered)[1] == (V4.near(0, HOST), SERVER_PORT)
    gateway.assert_fast(published)
    gateway.close(published)
    gateway.assert_state(published, "TIME_WAIT")


@pytest.mark.slow
def test_ufw(gateway):
    """It has no command for NAT: its manual has that added to before.rules."""
    nat = f"""*nat
-A POSTROUTING -o em1 -j MASQUERADE
-A PREROUTING -i em1 -p tcp --dport {FORWARDED_PORT} -j DNAT --to {V4.near(0, HOST)}:{SERVER_PORT}
COMMIT"""
    set_up(gateway, "ufw", f"""
        cp /usr/share/ufw/iptables/*.rules /usr/share/ufw/ufw.conf /etc/ufw
        echo {shlex.quote(nat)} >>/etc/ufw/before.rules
        ufw route allow in on em0 out on em1
        ufw route allow in on em1 to {V4.near(0, HOST)} port {SERVER_PORT} proto tcp
        ufw --force enable
    """)
    assert_is_a_fast_gateway(gateway, masqueraded=[V4])


@pytest.mark.slow
def test_firewalld(gateway):
    forward = f"port={FORWARDED_PORT}:proto=tcp:toport={SERVER_PORT}:toaddr={V4.near(0, HOST)}"
    set_up(gateway, "firewalld", f"""
        mkdir /run/dbus
        dbus-daemon --session --address=unix:path=/run/dbus/system_bus_socket --fork
        firewalld --nofork --nopid &
        for try in $(seq 300); do firewall-cmd --state && break; sleep 0.2; done
        firewall-cmd --zone=trusted --add-interface=em0
        firewall-cmd --zone=external --add-interface=em1
        firewall-cmd --zone=external --add-forward-port={forward}
    """)
    assert_is_a_fast_gateway(gateway, masqueraded=[V4])


def container_rules(family):
    """What a container engine writes for one network behind em0, with one published port."""
    container = family.near(0, HOST)
    return f"""*filter
:FORWARD DROP
:OPERATOR -
:APART -
:APART-OUT -
:PUBLISHED -
-A FORWARD -j OPERATOR
-A FORWARD -j APART
-A FORWARD -o em0 -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT
-A FORWARD -o em0 -j PUBLISHED
-A FORWARD -i em0 -j ACCEPT
-A OPERATOR -m comment --comment "the operator's own rules go here" -j RETURN
-A APART -i em0 ! -o em0 -j APART-OUT
-A APART-OUT -o em2 -j DROP
-A PUBLISHED ! -i em0 -d {container} -p tcp --dport {SERVER_PORT} -j ACCEPT
COMMIT
*nat
:PUBLISHED -
-A PREROUTING -m addrtype --dst-type LOCAL -j PUBLISHED
-A POSTROUTING -s {family.sources} ! -o em0 -j MASQUERADE
-A PUBLISHED -i em0 -j RETURN
-A PUBLISHED -p tcp --dport {FORWARDED_PORT} -j DNAT --to-destination \
{container if family is V4 else f"[{container}]"}:{SERVER_PORT}
COMMIT
"""


def test_a_container_engines_iptables_rules(gateway):
    for router in gateway:
        for family, command in zip(FAMILIES, ("iptables-nft-restore", "ip6tables-nft-restore")):
            router.inside.run(command, stdin=container_rules(family))
        router.sync()
    assert_is_a_fast_gateway(gateway)
    for family in FAMILIES:
        gateway.assert_stopped(Udp(family, family.far(2)), REQUEST)
