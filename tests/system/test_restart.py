"""A restart opens nothing: twins outlive fwd, and fwd knows which routes are its own."""

import json
import os
import signal
import subprocess
from ipaddress import ip_address
from pathlib import Path

import pytest
from lab.daemon import FWD, TOP, Daemon
from lab.namespace import Namespace
from lab.waiting import wait_for
from scapy.layers.inet import UDP
from scapy.layers.l2 import Ether

from rig.frames import arriving, leaving, udp
from rig.pair import router_pair
from rig.plan import FAMILIES, V4, V6, mac
from rig.probes import SMALL_BUCKET, forwarded, lost, tc
from rig.routers import FwdRouter
from rig.upsets import restart, sending, waiting_on

ENDS = pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=lambda how: how.name)
RECORDS = Path("/run/fwd")


class Site:
    """Starts one fwd after another, with the ports em0 and em1 and their twins in `inside`."""

    def __init__(self, outside, inside, folder, kind):
        self.outside, self.inside, self.folder, self.kind = outside, inside, folder, kind
        self.started = []
        for port in (0, 1) if kind == "xdp" else ():
            inside.ip(f"link add em{port} up type veth peer name wire{port} netns {outside.name}")
            outside.ip(f"link set wire{port} up")

    def fwd(self, *routes, ports=(0, 1), options=(), launcher=(), folder=None, **changes):
        """`port_em1` stands for [port em1], and `routes_` for more keys of [routes]."""
        sections = {
            "fwd": {"netns": self.inside.name, "keep_twins": 600 if self.kind == "kept" else 0},
            **{f"port em{port}": {
                "device": f"xdp:em{port}" if self.kind == "xdp" else f"net_null{port},no-rx=1",
                "address": [family.address(port) for family in FAMILIES]} for port in ports},
            "routes": {"route": list(routes)}}
        for name, keys in changes.items():
            name = name.replace("_", " ").strip()
            sections[name] = {**sections.get(name, {}), **keys}
        self.started.append(
            Daemon(self.outside, folder or self.folder, sections, launcher, options))
        return self.started[-1]

    def run(self, *routes, how=signal.SIGTERM, **changes):
        """Starts an fwd and ends it. Returns its log."""
        with self.fwd(*routes, **changes) as fwd:
            assert fwd.stop(how) == (0 if how == signal.SIGTERM else -how)
        return fwd.log()

    def remove_twins(self):
        with self.outside.entered():
            return subprocess.run([FWD, "--remove-twins", "--config", self.started[-1].config],
                                  capture_output=True, text=True, timeout=60)

    def links(self):
        return {link["ifname"]: link
                for link in json.loads(self.inside.run("ip", "-json", "link"))}

    def routes_to(self, network):
        return self.inside.run("ip", f"-{network.version}", "route", "show", str(network))

    def state(self):
        """All that a start may change, but for carrier."""
        links = [(link["ifindex"], name, link["mtu"], link["address"])
                 for name, link in self.links().items()]
        listings = (self.inside.run("ip", *words.split()) for words in (
            "-oneline address show scope global", "-4 route show table all", "-6 route",
            "neighbor show nud permanent"))
        return links, [sorted(text.replace(" linkdown", "").replace(" dead", "").splitlines())
                       for text in listings]

    def sysctl(self, name):
        return int(self.inside.run("cat", f"/proc/sys/net/{name}"))

    def records(self):
        """Without those of an earlier namespace that had the inode, which a start deletes."""
        return list(RECORDS.glob(f"record-{self.inside.path.stat().st_ino}-*"))


@pytest.fixture
def site(request, namespace, tmp_path):
    with Namespace("inside") as inside:
        site = Site(namespace, inside, tmp_path, getattr(request, "param", "default"))
        yield site
        for fwd in site.started:
            fwd.stop()
        namespace.end_processes()


def kinds(*names):
    return pytest.mark.parametrize("site", names or ("default", "kept", "xdp"), indirect=True)


# The twins


@ENDS
def test_the_firewall_is_as_closed_after_a_restart_as_before(how):
    with router_pair() as pair:
        pair.nft("table inet filter { chain forward { type filter hook forward priority 0; "
                 "iif em2 drop; }; }")
        for router in pair:
            router.inside.sysctl({"ipv4/conf/em1/rp_filter": 1})
        restart(pair.fwd, how)
        for family in FAMILIES:
            blocked = udp(family, family.far(1), src=family.far(2))
            pair.check(lost(arriving(blocked, 2), "firewall"),
                       forwarded(udp(family, family.far(1)), 1))
        pair.nft("flush ruleset")
        pair.check(forwarded(udp(V4, V4.far(2), src=V4.far(1)), 2, into=1),
                   lost(arriving(udp(V4, V4.far(2)), 1), "rp_filter"))


@pytest.mark.parametrize("ports", ["jumbo", "xdp"], ids=["dpdk", "xdp"])
def test_nothing_slips_through_while_fwd_ends_and_starts(ports):
    """These kinds of port keep their wires. Each packet has only one thing to stop it."""
    stopped = [udp(V6, V6.far(2)),  # the firewall
               udp(V4, V4.far(1), size=1400),  # the qdisc
               udp(V4, V4.far(2), src=V4.far(1)),  # rp_filter
               udp(V4, V4.far(2, 99))]  # the file's blackhole
    allowed = udp(V4, V4.far(2))
    sections = {"routes": {"route": f"blackhole {V4.far(2, 99)}"}}
    with FwdRouter(sections=sections, **{ports: True}) as fwd:
        fwd.inside.run("nft", "table ip6 t { chain c { type filter hook forward priority 0; "
                              "iif em0 drop; }; }")
        tc([fwd], f"qdisc add dev em1 {SMALL_BUCKET}")
        fwd.sysctl({"ipv4/conf/em0/rp_filter": 1})
        with sending(fwd, [arriving(packet).data for packet in stopped]):
            for how in (signal.SIGTERM, signal.SIGKILL):
                fwd.daemon.stop(how)
                fwd.daemon = fwd.enter_context(Daemon(fwd.outside, fwd.folder, fwd.sections()))
                wait_for("fwd to get packets", lambda: fwd.stats()["totals"]["received"])
        for port in (1, 2):
            assert not [data for data in waiting_on(fwd.wire(port)) if Ether(data).haslayer(UDP)]
        fwd.wire(0).send(arriving(allowed).data)
        wait_for("what is allowed", lambda: leaving(allowed, 2).data in waiting_on(fwd.wire(2)))


@ENDS
@kinds("default", "kept")
def test_a_twin_outlives_fwd_with_all_that_was_set_on_it(site, how):
    def settings():
        return (site.state(), site.inside.run("tc", "qdisc", "show", "dev", "em0"),
                site.links()["em0"]["ifalias"],
                [site.sysctl(name) for name in sysctls])

    sysctls = {"ipv4/conf/em0/rp_filter": 1, "ipv4/conf/em1/forwarding": 0,
               "ipv4/fib_multipath_use_neigh": 0}
    route = f"{V4.network(5)} via {V4.gateway(0)}"
    with site.fwd(route) as fwd:
        site.inside.ip("link set em0 mtu 1400 alias uplink",
                       f"link set em1 address {mac(1, 77)}",
                       "link add link em0 name upper up type macvlan",
                       *(line for family in FAMILIES for line in (
                           f"address add {family.address(9)} dev em0",
                           f"route add {family.network(6)} via {family.gateway(9)}",
                           f"neighbor add {family.gateway(9)} lladdr {mac(9, 2)} dev em0")))
        site.inside.run(*"tc qdisc add dev em0 root tbf rate 10mbit burst 32k latency 50ms".split())
        site.inside.sysctl(sysctls)
        before = settings()
        fwd.stop(how)
    assert settings() == before
    assert ("LOWER_UP" in site.links()["em0"]["flags"]) == (site.kind == "kept")
    with site.fwd(route) as fwd:
        assert settings() == before
        assert "LOWER_UP" in site.links()["em0"]["flags"]
        assert fwd.stats()["ports"][1]["mac"] == mac(1, 77)


def test_the_carrier_goes_when_keep_twins_has_passed_and_the_twin_stays(site):
    site.run(fwd={"keep_twins": 1})
    before = site.state()
    wait_for("the carrier to go", lambda: "LOWER_UP" not in site.links()["em0"]["flags"])
    with site.fwd():
        assert site.state() == before


@kinds()
def test_a_twin_that_was_set_down_stays_down_and_its_routes_do_not_stop_the_start(site):
    route = f"{V4.network(5)} via {V4.gateway(1)}"
    site.run(route)
    site.inside.ip("link set em1 down")
    with site.fwd(route) as fwd:
        assert "UP" not in site.links()["em1"]["flags"]
        assert f"Linux has lost the route to {V4.network(5)}" in fwd.log()
        site.inside.ip("link set em1 up")
        fwd.ask("reload")
        assert V4.gateway(1) in site.routes_to(V4.network(5))


def test_a_mac_or_mtu_that_leaves_the_file_leaves_the_twin(site):
    site.run(port_em0={"mac": mac(0, 77), "mtu": 1400})
    with site.fwd():
        link = site.links()["em0"]
        assert link["mtu"] == 1500 and link["address"] != mac(0, 77)


def test_other_users_cannot_open_a_twin_that_was_left(site):
    """Linux lets anyone open a persistent TAP that has no owner."""
    site.run()
    assert " user root " in site.inside.run("ip", "-details", "link", "show", "em0")


def test_anothers_tap_is_neither_adopted_nor_removed(site):
    site.inside.ip("tuntap add em1 mode tap")
    before = site.state()
    fwd = site.fwd()
    assert fwd.wait() == 1 and "em1 already exists, and is no twin" in fwd.log()
    assert site.remove_twins().returncode == 0
    assert site.state() == before


def test_a_renamed_twin_gets_no_second_one_beside_it(site):
    site.run()
    site.inside.ip("link set em1 down", "link set em1 name uplink")
    fwd = site.fwd()
    assert fwd.wait() == 1 and "port em1: its twin has been renamed to uplink" in fwd.log()
    assert site.remove_twins().returncode == 0
    assert list(site.links()) == ["lo"]


def test_the_twin_of_a_port_that_left_the_file_waits_without_the_files_addresses(site):
    site.run()
    ifindex = site.links()["em1"]["ifindex"]
    site.inside.ip(f"address add {V4.address(9)} dev em1")
    assert "em1 is no longer a port" in site.run(ports=[0])
    addresses = site.inside.ip("address show em1")
    assert V4.address(9) in addresses and V4.address(1) not in addresses
    site.run()
    assert site.links()["em1"]["ifindex"] == ifindex
    assert V4.address(1) in site.inside.ip("address show em1")


def test_a_port_that_joins_the_file_gets_its_sysctls(site):
    site.run(ports=[0])
    site.run()
    assert site.sysctl("ipv4/conf/em1/ignore_routes_with_linkdown") == 1


@kinds("xdp")
def test_a_restart_keeps_the_sysctls_of_an_xdp_ports_interface(site):
    site.run()
    assert site.sysctl("ipv4/conf/em1/forwarding") == 1
    site.inside.sysctl({"ipv4/conf/em1/forwarding": 0})
    site.run()
    assert site.sysctl("ipv4/conf/em1/forwarding") == 0


def test_an_xdp_port_that_was_down_at_the_start_forwards_once_it_is_up():
    with FwdRouter(xdp=True) as fwd:
        fwd.ip("link set em1 down")
        fwd.daemon.stop(signal.SIGKILL)
        fwd.daemon = fwd.enter_context(Daemon(fwd.outside, fwd.folder, fwd.sections()))
        fwd.ip("link set em1 up")
        fwd.await_link(1, True)
        fwd.restore(1)
        there, back = udp(V4, V4.far(1)), udp(V4, V4.far(2), src=V4.far(1))
        assert fwd.exchange([arriving(there), arriving(back, 1)]) \
            == [leaving(there, 1), leaving(back, 2)]
        assert fwd.inside.forwarded() == 0


@kinds()
def test_a_restart_that_fails_late_leaves_all_as_it_was(site):
    old = [f"{V4.network(5)} via {V4.gateway(0)}", f"blackhole {V4.network(6)}"]
    site.run(*old, how=signal.SIGKILL)
    before = site.state()
    fwd = site.fwd(f"{V4.network(5)} via {V4.gateway(1)}", f"blackhole {V4.network(7)}",
                   port_em0={"address": V4.address(9), "mtu": 1400},
                   dashboard={"listen": f"{V4.far(9)}:80"})
    assert fwd.wait() == 1 and V4.far(9) in fwd.log()
    assert site.state() == before
    site.run()
    assert site.routes_to(V4.network(5)) == site.routes_to(V4.network(6)) == ""


# Removing them


@ENDS
@kinds()
def test_remove_twins_leaves_nothing_of_fwds(site, how):
    site.inside.ip(f"route add blackhole {V4.network(7)}", f"route add prohibit {V4.network(8)}")
    before = site.state()
    routes = (f"blackhole {V6.network(6)}", f"blackhole {V4.network(7)}",
              f"route replace {V4.network(8)} via {V4.gateway(0)}")
    site.run(*routes, how=how)
    site.run(*routes, how=how, ports=[0])
    assert site.records()
    for _ in range(2):
        result = site.remove_twins()
        assert result.returncode == 0, result.stderr
        assert site.state() == before and not site.records()
    wait_for("the keepers to end", lambda: "fwd-keeper" not in site.inside.run("ss", "-xl"))


@kinds()
def test_remove_twins_refuses_while_fwd_runs(site):
    with site.fwd(f"blackhole {V4.network(6)}"):
        before = site.state()
        result = site.remove_twins()
        assert result.returncode == 1 and "nothing was removed" in result.stderr
        assert site.state() == before


def test_a_namespace_that_fwd_made_stays_and_remove_twins_makes_none(site):
    site.inside.delete()
    assert site.fwd(options=["--remove-twins"]).wait() == 0
    assert not site.inside.path.exists()
    site.run()
    assert list(site.links()) == ["lo", "em0", "em1"]
    assert site.remove_twins().returncode == 0
    assert list(site.links()) == ["lo"]


@pytest.mark.parametrize("action, left", [("upgrade", ["lo", "em0", "em1"]), ("remove", ["lo"])])
def test_the_package_takes_the_twins_along_only_when_it_is_removed(site, action, left):
    """In a mount namespace where the test's config is /etc/fwd/fwd.conf, and systemd is hidden."""
    site.run()
    site.outside.run("unshare", "--mount", "sh", "-ec", f"""
        mount -t tmpfs none /etc
        if [ -d /run/systemd ]; then mount -t tmpfs none /run/systemd; fi
        mkdir /etc/fwd
        cp {site.started[-1].config} /etc/fwd/fwd.conf
        PATH={FWD.parent}:$PATH sh {TOP}/debian/fwd.prerm {action}""")
    assert list(site.links()) == left


# Whose routes


@ENDS
@kinds()
def test_a_restart_applies_what_has_changed_in_the_file(site, how):
    def file(port, *more):
        return [*(f"{family.network(5)} via {family.gateway(port)}" for family in FAMILIES), *more]

    site.run(*file(0, *(f"blackhole {family.network(6)}" for family in FAMILIES)), how=how,
             port_em0={"address": [V4.address(0), V6.address(0), V4.address(9)]},
             routes_={"neighbor": f"{V4.gateway(0)} lladdr {mac(0, 2)}"})
    with site.fwd(*file(1)) as fwd:
        for family in FAMILIES:
            [route] = site.routes_to(family.network(5)).splitlines()
            assert f"via {family.gateway(1)} dev em1" in route
            assert site.routes_to(family.network(6)) == ""
        assert V4.address(9) not in site.inside.ip("address")
        assert mac(0, 2) not in site.inside.ip("neighbor")
        assert "Linux has lost" not in fwd.log()


def test_packets_follow_the_new_file_as_soon_as_fwd_is_ready():
    old = [f"blackhole {V4.far(1)}", f"{V4.network(5)} via {V4.gateway(1)} dev em1 onlink"]
    with FwdRouter(sections={"routes": {"route": old}}) as fwd:
        fwd.extra_sections = {"routes": {"route": f"{V4.network(5)} via {V4.gateway(2)} "
                                                  "dev em2 onlink"}}
        restart(fwd, signal.SIGKILL)
        packets = {1: udp(V4, V4.far(1)), 2: udp(V4, V4.far(5))}
        assert fwd.exchange([arriving(packet) for packet in packets.values()]) \
            == [leaving(packet, port) for port, packet in packets.items()]
        assert fwd.inside.forwarded() == 0


@ENDS
@kinds()
def test_what_was_there_before_fwd_stays_though_the_file_has_it_too(site, how):
    routes = [f"blackhole {family.network(6)}" for family in FAMILIES]
    site.inside.ip(*(f"route add {route}" for route in routes))
    for lines, end in ((routes, how), (routes, signal.SIGTERM), ([], signal.SIGTERM)):
        site.run(*lines, how=end)
        for family in FAMILIES:
            assert "blackhole" in site.routes_to(family.network(6))


def test_a_clean_exit_takes_back_a_blackhole_that_a_killed_fwd_added(site):
    route = f"blackhole {V4.network(6)}"
    site.run(route, how=signal.SIGKILL)
    assert site.routes_to(V4.network(6))
    site.run(route)
    assert site.routes_to(V4.network(6)) == ""
    with site.fwd(route):
        assert site.routes_to(V4.network(6))


@kinds()
def test_a_route_that_was_changed_by_hand_is_no_longer_fwds(site, family):
    route = f"{family.network(5)} via {family.gateway(0)}"
    site.run(route, how=signal.SIGKILL)
    site.inside.ip(f"route replace prohibit {family.network(5)}")
    assert "delete the one that is in its place" in site.run(route)
    site.run()
    assert "prohibit" in site.routes_to(family.network(5))


def test_a_displaced_route_comes_back_at_exit_though_a_killed_fwd_displaced_it(site, family):
    site.inside.ip(f"route add prohibit {family.network(5)}")
    before = site.routes_to(family.network(5))
    route = f"route replace {family.network(5)} via {family.gateway(0)}"
    site.run(route, how=signal.SIGKILL)
    assert "prohibit" not in site.routes_to(family.network(5))
    site.run(route)
    assert site.routes_to(family.network(5)) == before


def test_what_a_reload_added_is_known_after_a_kill(site):
    with site.fwd() as fwd:
        fwd.config.write_text(f"{fwd.config.read_text()}route = blackhole {V4.network(6)}\n")
        fwd.ask("reload")
        assert site.routes_to(V4.network(6))
        fwd.stop(signal.SIGKILL)
    with site.fwd():
        assert site.routes_to(V4.network(6)) == ""


def test_a_kill_amid_the_loading_leaves_no_route_unknown(site):
    first = ip_address("198.19.0.0")
    (site.folder / "many.txt").write_text(
        "".join(f"blackhole {first + number}\n" for number in range(65536)))
    fwd = site.fwd(routes_={"file": "many.txt"})
    wait_for("the first route", lambda: site.inside.ip(f"route show {first}"))
    fwd.stop(signal.SIGKILL)
    with site.fwd():
        assert "blackhole" not in site.inside.ip("route")


def test_two_fwds_in_one_namespace_keep_their_hands_off_each_other(site):
    (other := site.folder / "other").mkdir()
    site.run(f"blackhole {V4.network(6)}", ports=[0], how=signal.SIGKILL)
    site.run(f"blackhole {V4.network(7)}", ports=[1], how=signal.SIGKILL, folder=other)
    assert site.remove_twins().returncode == 0
    assert list(site.links()) == ["lo", "em0"]
    assert site.routes_to(V4.network(6)) and not site.routes_to(V4.network(7))


def test_a_record_says_nothing_about_a_later_namespace_of_the_same_name(site):
    route = f"blackhole {V4.network(6)}"
    site.run(route, how=signal.SIGKILL)
    site.inside.delete()
    with site.inside:
        site.inside.ip(f"route add {route}")
        site.run()
        assert site.routes_to(V4.network(6))


def test_a_start_elsewhere_deletes_the_record_of_a_deleted_namespace_and_no_other(site):
    site.run()
    [record] = site.records()
    with Namespace("other") as other:
        site.run(fwd={"netns": other.name})
        assert record.exists()
        site.inside.delete()
        site.run(fwd={"netns": other.name})
        assert not record.exists()


@pytest.mark.parametrize("keep", [None, 0.5, 0.999], ids=["lost", "half_a_header", "cut_short"])
def test_without_its_record_fwd_starts_and_deletes_nothing(site, keep):
    """As after an upgrade from a release that kept none."""
    routes = [f"{V4.network(5)} via {V4.gateway(0)}", f"blackhole {V4.network(6)}"]
    site.run(*routes, how=signal.SIGKILL)
    before = site.state()
    [record] = site.records()
    if keep:
        os.truncate(record, int(record.stat().st_size * keep))
    else:
        record.unlink()
    assert ("is damaged" in site.run(*routes)) == bool(keep)
    assert site.state() == before


def test_fwd_starts_where_it_can_keep_no_record(site):
    launcher = ["unshare", "--mount", "sh", "-ec",
                f'mkdir -p {RECORDS}; mount -t tmpfs -o ro none {RECORDS}; exec "$@"', "sh"]
    with site.fwd(f"blackhole {V4.network(6)}", launcher=launcher) as fwd:
        assert "cannot keep a record" in fwd.log()
        assert site.routes_to(V4.network(6))
    assert site.routes_to(V4.network(6)) == ""
