"""A reload applies all that it can of a good file, and nothing of a bad one."""

import os
import select
import signal
import socket
from contextlib import contextmanager
from ipaddress import ip_address

import pytest
from lab.waiting import PATIENCE, wait_for

from rig.control import answer, background, fwdctl, refusal
from rig.frames import arriving, leaving, udp, unfragmentable
from rig.pair import fwd_router
from rig.plan import ROUTER, V4, V6, mac
from rig.reload import partial_reload, reload, tally, write
from rig.routers import FwdRouter


def state(fwd):
    listings = [fwd.inside.run("ip", family, *what.split()) for family in ("-4", "-6")
                for what in ("route show table all", "-brief address", "neighbor")]
    return sorted("".join(listings).splitlines()), fwd.stats()["polling"]


def routes_to(fwd, prefix):
    family = "-6" if ":" in str(prefix) else "-4"
    return " ".join(fwd.inside.run("ip", family, "route", "show", str(prefix)).split())


def with_eal_options(options):
    return ["sh", "-c", f'exec "$0" {options} -- "$@"']


@contextmanager
def route_events(fwd, events):
    """Fills `events` with the type of each route message that Linux announces meanwhile."""
    with fwd.inside.entered():
        listener = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK)
    with listener:
        listener.bind((0, 0x40 | 0x400))  # RTMGRP_IPV4_ROUTE and RTMGRP_IPV6_ROUTE
        yield
        while select.select([listener], [], [], 0)[0]:
            events.append({24: "new", 25: "delete"}[listener.recv(65536)[4]])


@pytest.fixture(scope="module")
def module_fwd():
    with fwd_router() as router:
        yield router


@pytest.fixture
def fwd(module_fwd):
    """Going back to the first file must take back all that a test has reloaded."""
    before = state(module_fwd)
    yield module_fwd
    reload(module_fwd)
    assert state(module_fwd) == before


def test_an_unchanged_file_changes_nothing(fwd):
    keys = {"route": [f"{family.network(5)} via {family.gateway(1)}" for family in (V4, V6)]
            + [f"route append {V6.network(5)} via {V6.gateway(2)}", f"blackhole {V4.network(6)}"]}
    reload(fwd, routes=keys)
    with route_events(fwd, events := []):
        assert "nothing has changed" in fwd.daemon.ask("reload")
    assert events == []


def test_a_route_is_added_replaced_in_one_step_and_removed(fwd, family):
    packet = udp(family, family.far(5))
    for port, wanted in ((1, tally(added=1)), (2, tally(changed=1))):
        with route_events(fwd, events := []):
            route = f"{family.network(5)} via {family.gateway(port)}"
            report = reload(fwd, routes={"route": route})
        assert (report["routes"], events) == (wanted, ["new"])
        assert fwd.exchange([arriving(packet)]) == [leaving(packet, port)]
    assert reload(fwd)["routes"] == tally(removed=1)
    fwd.exchange([arriving(packet)])
    assert fwd.reasons == {"no_route": 1}


@pytest.mark.parametrize("before, after, shown", [
    (["{net} via {a}"], ["{net} via {a} mtu 1400"], "mtu 1400"),
    (["{net} via {a}"], ["{net} via {a} proto bgp"], "proto bgp"),
    (["{net} via {a}"], ["{net} via {a} metric 7"], "metric 7"),
    (["{net} via {a}"], ["blackhole {net}"], "blackhole"),
    (["blackhole {net}"], ["{net} nexthop via {a} nexthop via {b}"], "nexthop via {b}"),
    (["{net} via {a}", "route append {net} via {b}"], ["{net} via {b}"], "via {b}"),
    (["{net} via {a}", "route append {net} via {b}"],
     ["{net} via {b}", "route append {net} via {a}"], "{a}"),
])
def test_a_change_ends_as_a_fresh_start_would(fwd, family, before, after, shown):
    names = {"net": family.network(5), "a": family.gateway(1), "b": family.gateway(2)}
    outcomes = []
    for first in ([], before):
        reload(fwd)
        for lines in (first, after):
            reload(fwd, routes={"route": [line.format(**names) for line in lines]})
        outcomes.append(routes_to(fwd, names["net"]))
    assert outcomes[0] == outcomes[1]
    assert shown.format(**names) in outcomes[1]


def test_polling_addresses_and_neighbors_follow_the_file(fwd, family):
    def keys(host, lladdr):
        return {"port_em1": {"address": family.address(9, host)},
                "routes": {"neighbor": f"{family.gateway(9)} lladdr {lladdr} dev em1",
                           "route": f"{family.network(5)} via {family.gateway(9)}"}}

    packet = udp(family, family.far(5))
    report = reload(fwd, poll={"burst": 16}, **keys(1, mac(9, 2)))
    assert report["polling"]["burst"] == fwd.stats()["polling"]["burst"] == 16
    assert report["addresses"] == report["neighbors"] == report["routes"] == tally(added=1)
    fwd.ip(f"route add {family.network(6)} via {family.gateway(9)}")
    report = reload(fwd, **keys(77, mac(9, 3)))
    assert (report["addresses"], report["neighbors"], report["routes"]) == (
        tally(added=1, removed=1), tally(changed=1), tally())
    assert fwd.exchange([arriving(packet)]) == [leaving(packet, 1, mac(9, 3))]
    assert family.address(9, 77) in fwd.inside.ip("address show em1")
    fwd.ip(f"route del {family.network(6)}")  # another's route has survived the renumbering


def test_an_ipv6_address_can_change_its_length(fwd):
    reload(fwd, port_em1={"address": "2001:db8:9::1/64"})
    assert reload(fwd, port_em1={"address": "2001:db8:9::1/80"})["addresses"] == tally(changed=1)
    assert "2001:db8:9::1/80" in fwd.inside.ip("address show em1")


def test_what_linux_has_lost_is_put_back(fwd, family):
    keys = {"route": f"{family.network(5)} via {family.gateway(1)}"}
    reload(fwd, routes=keys)
    fwd.ip(f"route del {family.network(5)}")
    assert reload(fwd, routes=keys)["routes"] == tally(added=1)
    assert family.gateway(1) in routes_to(fwd, family.network(5))


def test_a_displaced_route_comes_back_when_its_line_goes(fwd, family):
    fwd.ip(f"route add {family.network(5)} via {family.gateway(2)}")
    original = routes_to(fwd, family.network(5))
    for metrics in ("", "", "mtu 1400"):
        route = f"route replace {family.network(5)} via {family.gateway(1)} {metrics}"
        reload(fwd, routes={"route": route})
        assert family.gateway(2) not in routes_to(fwd, family.network(5))
    reload(fwd)
    assert routes_to(fwd, family.network(5)) == original
    fwd.ip(f"route del {family.network(5)}")


@pytest.mark.parametrize("fault, hint", [
    ("198.19.7.1/24 via 198.18.1.2", "host bits"),
    ("198.19.7.0/24 via 198.18.1.2 dev absent onlink", "no interface absent"),
    ("198.19.1.0/24 via 198.18.2.2", "Linux refuses"),
])
def test_a_bad_file_changes_nothing(fwd, fault, hint):
    def keys(port, length, *more):
        return {"poll": {"hz": 1000 * port},
                "port_em1": {"address": [V4.address(9, port), f"2001:db8:9::1/{length}"]},
                "routes": {
                    "neighbor": [f"198.18.9.9 lladdr {mac(9, port)}",
                                 f"198.18.9.1{port} lladdr {mac(9, 1)}"],
                    "route": [f"{V4.network(5)} via {V4.gateway(port)}",
                              f"{V6.network(5)} via 2001:db8:9::{port + 1}",
                              f"{V4.network(6)} via {V4.gateway(0)}",
                              f"route append {V4.network(6)} via {V4.gateway(port)}",
                              f"{V4.network(10 + port)} dev em1", *more]}}

    reload(fwd, **keys(1, 64))
    fwd.await_addresses()
    before = state(fwd)
    write(fwd, **keys(2, 80, fault))
    line = fwd.daemon.config.read_text().splitlines().index(f"route = {fault}") + 1
    message = refusal(fwd, "reload")
    assert all(words in message for words in (f"fwd.conf:{line}: ", hint, "nothing has changed"))
    fwd.await_addresses()
    assert state(fwd) == before


def test_a_file_that_is_gone_or_garbled_is_refused(fwd):
    fwd.daemon.config.write_bytes(b"[fwd]\ncaf\xe9 = 1\n")
    assert "fwd.conf:2: " in refusal(fwd, "reload")
    fwd.daemon.config.unlink()
    assert "No such file" in refusal(fwd, "reload")


def test_what_needs_a_restart_is_named_each_time_and_the_rest_is_applied(fwd):
    for _ in range(2):
        report = partial_reload(fwd, port_em1={"rx_descriptors": 512}, fwd={"max_flows": 5},
                                poll={"burst": 8},
                                routes={"route": f"blackhole {V4.network(5)}"})
        assert sorted(report["needs_restart"]) == ["[fwd] max_flows", "[port em1] rx_descriptors"]
    assert (fwd.stats()["polling"]["burst"], fwd.port_stats(1)["rx_descriptors"]) == (8, 1024)
    assert "blackhole" in routes_to(fwd, V4.network(5))
    assert reload(fwd)["needs_restart"] == []


def test_a_port_whose_twin_has_gone_needs_a_restart():
    with FwdRouter() as fwd:
        fwd.ip("link delete em2")
        assert partial_reload(fwd)["needs_restart"] == ["[port em2], whose twin has gone"]


def test_only_what_uses_a_new_port_waits_for_its_restart(fwd, family):
    """Network 6 is to move to the new port, and so is the subnet of network 9's gateway."""
    def via(network, port):
        return f"{family.network(network)} via {family.gateway(port)}"

    reload(fwd, port_em2={"address": family.address(4)},
           routes={"route": [via(6, 1), via(8, 1), via(9, 4)]})
    for counts in ("routes: 1 added, 0 changed, 1 removed", "nothing has changed"):
        write(fwd, port_em3={"device": "net_null0", "address": [family.address(3),
                                                                family.address(4)]},
              routes={"route": [via(5, 3), via(6, 3), via(7, 1), via(9, 4)],
                      "neighbor": f"{family.gateway(3)} lladdr {mac(3, ROUTER)}"})
        result = fwdctl(fwd.daemon.socket, "reload")
        assert (result.returncode, result.stdout.splitlines()) == (1, [
            f"applied only part of {fwd.daemon.config}", counts, "needs a restart: [port em3]",
            "needs a restart: the addresses, neighbours and routes that use em3"])
        assert [routes_to(fwd, family.network(network)).split()[4:5] for network in range(5, 10)] \
            == [[], ["em1"], ["em1"], [], ["em2"]]


def test_a_port_that_the_file_renames_keeps_its_entries_until_the_restart(fwd, family):
    route = f"{family.network(5)} via {family.gateway(4)}"
    keys = {"port_em2": {"address": family.address(4)}}
    reload(fwd, routes={"route": route}, **keys)
    write(fwd, routes={"route": [route, f"blackhole {family.network(6)}"]}, **keys)
    fwd.daemon.config.write_text(fwd.daemon.config.read_text().replace("em2", "wan"))
    assert "routes: 1 added, 0 changed, 0 removed" in fwdctl(fwd.daemon.socket, "reload").stdout
    assert "dev em2" in routes_to(fwd, family.network(5))


def test_a_new_netns_holds_back_only_routes_by_other_interfaces(fwd):
    report = partial_reload(fwd, fwd={"netns": fwd.outside.name}, port_em2={
        "address": V4.address(4)}, routes={"route": [f"{V4.network(5)} via {V4.gateway(4)}",
                                                     f"{V4.network(6)} dev wire0"]})
    assert report["needs_restart"] == ["[fwd] netns", "the routes by interfaces that are not ports"]
    assert (report["addresses"], report["routes"]) == (tally(added=1), tally(added=1))


def test_a_renamed_twin_keeps_its_ports_name_in_the_file(family):
    def keys(subnet):
        return {"port_em2": {"address": family.address(subnet), "mtu": 1400 + subnet},
                "routes": {"route": f"{family.network(5)} via {family.gateway(subnet)} dev em2",
                           "neighbor": f"{family.gateway(subnet)} lladdr {mac(3, ROUTER)} dev em2"}}

    with FwdRouter() as fwd:
        reload(fwd, **keys(4))
        fwd.ip("link set em2 down", "link set em2 name uplink", "link set uplink up",
               "link add em2 up type veth peer name other")
        reload(fwd, **keys(4))
        report = reload(fwd, **keys(4))
        assert [report[kind] for kind in ("addresses", "neighbors", "routes")] == [tally()] * 3
        assert reload(fwd, **keys(6))["addresses"] == tally(added=1, removed=1)
        assert f"via {family.gateway(6)} dev uplink" in routes_to(fwd, family.network(5))
        shown = fwd.inside.run("ip", "address", "show", "uplink")
        assert "mtu 1406" in shown and family.address(4) not in shown
        assert "cannot" not in fwd.daemon.log()


def test_a_punt_rate_changes_and_changes_back(fwd):
    frames = [arriving(udp(V4, V4.near(0, ROUTER)))] * 200
    assert reload(fwd, punt={"local": 1})["applied"] == ["[punt] local = 1"]
    fwd.exchange(frames, at_once=True)
    assert fwd.reasons["excess_local"] > 150
    write(fwd)
    assert "applied: [punt] local = 1000000\n" in fwd.daemon.ask("reload")
    fwd.exchange(frames, at_once=True)
    assert fwd.reasons == {"local": 200}


@pytest.mark.parametrize("kind, block, unblock", [
    ("firewall", ["nft", "table ip t { chain c { type filter hook forward priority 0; drop; }; }"],
     ["nft", "flush ruleset"]),
    ("rules", "ip rule add blackhole iif em0".split(), "ip rule delete iif em0".split()),
    ("ipsec", f"ip xfrm policy add dst {V4.far(1)} dir fwd action block".split(),
     "ip xfrm policy flush".split()),
    ("tc", "tc qdisc add dev em1 root pfifo limit 10".split(),
     "tc qdisc delete dev em1 root".split()),
], ids=["firewall", "rules", "ipsec", "tc"])
def test_a_bypass_comes_and_goes(fwd, kind, block, unblock):
    frame = arriving(udp(V4, V4.far(1)))
    fwd.inside.run(*block)
    try:
        for value, escapes in [(kind, True), ("none", False)] * 2:
            assert reload(fwd, fwd={"bypass": value})["applied"] == [f"[fwd] bypass = {value}"]
            assert ((len(fwd.exchange([frame])), fwd.reasons) == (1, {})) == escapes
            fwd.sync()
            assert bool(fwd.stats()["bypassed"]["ipv4"]) == escapes
        if kind == "firewall":
            assert (fwd.exchange([frame]), fwd.reasons) == ([], {"firewall": 1})
    finally:
        fwd.inside.run(*unblock)
    fwd.sync()
    assert (len(fwd.exchange([frame])), fwd.reasons) == (1, {})


def test_a_firewall_that_was_bypassed_at_the_start_comes_into_force():
    frame = arriving(udp(V4, V4.far(1)))
    with fwd_router(sections={"fwd": {"bypass": "firewall"}}) as fwd:
        fwd.inside.run("nft", "table netdev t { chain c { "
                       "type filter hook ingress device em0 priority 0; drop; }; }")
        reload(fwd, fwd={"bypass": "none"})
        assert fwd.exchange([frame]) == []
        fwd.sync()
        assert (fwd.exchange([frame]), fwd.reasons) == ([], {"firewall": 1})


@pytest.mark.parametrize("ports, mtu", [("jumbo", 9000), ("xdp", 3000)])
def test_a_larger_mtu_is_in_force_when_the_reload_returns(ports, mtu):
    frame = arriving(unfragmentable(V4, V4.far(1), mtu))
    # The machine may have hugepages enough for a start, and too few for jumbo frames.
    with fwd_router(**{ports: True}, launcher=with_eal_options("--no-huge")) as fwd:
        report = reload(fwd, port_em0={"mtu": mtu}, port_em1={"mtu": mtu})
        assert sorted(report["applied"]) == [f"[port em{port}] mtu = {mtu}" for port in (0, 1)]
        assert [port["mtu"] for port in fwd.stats()["ports"]] == [mtu, mtu, 1500]
        assert ([len(seen.data) for seen in fwd.exchange([frame])], fwd.reasons) == ([14 + mtu], {})
        fwd.daemon.config.write_text(fwd.daemon.config.read_text().replace("mtu =", "#"))
        answer(fwd, "reload")
        assert fwd.port_stats(0)["mtu"] == (mtu if fwd.xdp else 1500)


def test_an_mtu_that_a_port_cannot_carry_changes_nothing(fwd):
    if fwd.outside.run("pkg-config", "--modversion", "libdpdk") >= "24.11":
        pytest.skip("this DPDK's net_tap carries every MTU that the config file can name")
    write(fwd, port_em0={"mtu": 1400}, port_em1={"mtu": 9000})
    assert "net_tap, cannot carry an MTU of 9000" in refusal(fwd, "reload")
    report = partial_reload(fwd, port_em0={"mtu": 1400},
                            port_em1={"mtu": 9000, "device": "net_pcap0,iface=nic0"})
    assert (report["applied"], report["needs_restart"]) \
        == (["[port em0] mtu = 1400"], ["[port em1] device", "[port em1] mtu"])


def test_an_mtu_for_whose_buffers_there_is_no_memory_is_listed_as_failed():
    with FwdRouter(jumbo=True, launcher=with_eal_options("--no-huge -m 96")) as fwd:
        report = partial_reload(fwd, port_em0={"mtu": 9000}, port_em1={"mtu": 1400})
        assert report["applied"] == ["[port em1] mtu = 1400"]
        assert report["failed"][0].startswith("[port em0] mtu = 9000: the port did not start")
        assert "mtu 1500" in fwd.inside.run("ip", "link", "show", "em0")


def test_ipv6_addresses_come_with_the_mtu_that_they_need():
    with FwdRouter() as fwd:
        reload(fwd, port_em2={"mtu": 1000})
        keys = {"mtu": 1500, "address": V6.address(4)}
        write(fwd, port_em2=keys, routes={"route": f"{V4.network(5)} dev absent"})
        assert "nothing has changed" in refusal(fwd, "reload")
        assert "mtu 1000" in fwd.inside.run("ip", "link", "show", "em2")
        assert reload(fwd, port_em2=keys)["addresses"] == tally(added=1)
        assert fwd.port_stats(2)["mtu"] == 1500


def test_a_route_that_linux_will_not_take_back_fails_the_reload_until_it_does(family):
    keys = {"route": f"{family.network(5)} via {family.gateway(1)}"}
    with fwd_router() as fwd:
        reload(fwd, routes=keys)
        fwd.ip("link set em1 down")
        [failure] = partial_reload(fwd, routes=keys)["failed"]
        assert "fwd.conf:" in failure and f"route to {family.network(5)} " in failure
        fwd.ip("link set em1 up")
        fwd.await_link(1, True)
        fwd.restore(1)
        report = reload(fwd, routes=keys)
        assert (report["routes"], report["failed"]) == (tally(added=1), [])


def test_sighup_does_not_log_a_success_for_part_of_a_file():
    with FwdRouter() as fwd:
        write(fwd, fwd={"max_flows": 5})
        os.kill(fwd.daemon.pid, signal.SIGHUP)
        fwd.daemon.await_log("applied only part of")
        assert "needs a restart: [fwd] max_flows" in fwd.daemon.log()
        assert "reloaded" not in fwd.daemon.log()


def test_sighup_reloads_flags_still_win_and_the_exit_withdraws_what_is_current():
    with FwdRouter(sections={"routes": {"route": f"blackhole {V4.network(5)}"}},
                   options=["--burst", "8"]) as fwd:
        write(fwd, poll={"burst": 16, "hz": 500},
              routes={"route": [f"blackhole {V4.network(number)}" for number in (5, 6)]})
        os.kill(fwd.daemon.pid, signal.SIGHUP)
        fwd.daemon.await_log("fwd: reloaded")
        assert [fwd.stats()["polling"][key] for key in ("burst", "hz")] == [8, 500]
        assert fwd.inside.ip("route").count("blackhole") == 2
        assert fwd.daemon.stop() == 0
        assert "blackhole" not in fwd.inside.ip("route")


def test_clients_and_the_mirror_are_served_while_a_file_is_being_read(fwd):
    os.mkfifo(slow := fwd.folder / "slow.txt")
    write(fwd, routes={"file": slow})
    with background(fwd, "reload") as waiting:
        with slow.open("w") as writer:
            fwd.ip(f"route add {V4.network(6)} via {V4.gateway(2)}")
            packet = udp(V4, V4.far(6))
            assert fwd.exchange([arriving(packet)]) == [leaving(packet, 2)]
            fwd.ip(f"route del {V4.network(6)}")
            writer.write(f"blackhole {V4.network(5)}\n")
        assert "routes: 1 added" in waiting.communicate(timeout=PATIENCE)[0]


def test_a_file_that_never_ends_does_not_hold_up_a_stop():
    with FwdRouter() as fwd:
        os.mkfifo(endless := fwd.folder / "endless.txt")
        write(fwd, routes={"file": endless})
        os.kill(fwd.daemon.pid, signal.SIGHUP)
        with endless.open("w"):
            assert fwd.daemon.stop() == 0


def test_the_first_service_brings_its_tcp_settings():
    with FwdRouter() as fwd:
        report = reload(fwd, tcp={"max_connections": 5},
                        service_echo={"type": "echo", "listen": "*:7"})
        assert report["needs_restart"] == []
        assert fwd.stats()["tcp"]["limits"]["connections"] == 5


def test_a_large_file_is_in_force_when_the_reload_returns_or_withdrawn_if_fwd_stops():
    def write_routes(count):
        first = ip_address("198.19.0.0")
        (fwd.folder / "many.txt").write_text(
            "".join(f"blackhole {first + number}\n" for number in range(count)))
        write(fwd, routes={"file": "many.txt"})

    with FwdRouter() as fwd:
        before = fwd.stats()["tables"]["ipv4_routes"]
        write_routes(20000)
        assert answer(fwd, "reload")["routes"] == tally(added=20000)
        assert fwd.stats()["tables"]["ipv4_routes"] == before + 20000
        write_routes(65536)
        os.kill(fwd.daemon.pid, signal.SIGHUP)
        wait_for("more routes", lambda: fwd.stats()["tables"]["ipv4_routes"] > before + 20000)
        assert fwd.daemon.stop() == 0
        assert "blackhole" not in fwd.inside.ip("route")
