"""The mirror follows any sequence of changes, `verify` sees if not, and memory may run out."""

import re
from ipaddress import ip_address, ip_network

import pytest
from lab.waiting import wait_for

from rig.churn import Churn, PolicyChurn
from rig.control import answer, fwdctl
from rig.frames import arriving, leaving, udp
from rig.plan import FAMILIES, V4
from rig.upsets import cap_memory, deafen


def possible_nexthops(router, address):
    """The MACs of the gateways of Linux's route, with None for one that it has not resolved."""
    route = router.inside.run("ip", "route", "get", "fibmatch", address, check=False)
    if ":" in address and " nhid " in route:  # Linux may name another route of the same object.
        covering = router.inside.run("ip", "-6", "-oneline", "route", "show", "match", address)
        route = max((line for line in covering.splitlines() if " nhid " in line),
                    key=lambda line: ip_network(line.split()[0]).prefixlen)
    neighbors = dict(re.findall(r"(?m)^(\S+) dev \S+ lladdr (\S+)", router.inside.ip("neighbor")))
    return {(int(port), neighbors.get(gateway))
            for gateway, port in re.findall(r"via (\S+) dev em(\d)", route)}


@pytest.mark.parametrize("seed, rounds", [(1, 10), pytest.param(2, 40, marks=pytest.mark.long)])
def test_thousands_of_random_changes_leave_no_difference(fwd, seed, rounds):
    churn, fast = Churn(seed), 0
    for _ in range(rounds):
        lines = [*(churn.change() for _ in range(200)), "link set em1 up", "link set em2 up"]
        assert fwd.inside.run("ip", "-force", "-batch", "-", check=False,
                              stdin="\n".join([*lines, "link show lo\n"])), "ip gave up halfway"
        for port in (1, 2):
            fwd.await_link(port, True)
        assert fwd.daemon.ask("verify").startswith("fwd agrees")
        for family in FAMILIES:
            for prefix in churn.rng.sample(churn.prefixes[family], 4):
                packet = udp(family, str(prefix[-1]))
                nexthops = possible_nexthops(fwd, packet.dst)
                came = [frame for frame in fwd.exchange([arriving(packet)])
                        if frame.port != 0 and ip_address(packet.src).packed in frame.data]
                allowed = [[leaving(packet, port, lladdr)] if lladdr else []
                           for port, lladdr in nexthops] or [[]]
                assert came in allowed, f"{packet.dst} should take one of {nexthops}"
                fast += bool(came) and not fwd.reasons
    assert fast > 2 * rounds


@pytest.mark.parametrize("seed, rounds", [(1, 8), pytest.param(2, 40, marks=pytest.mark.long)])
def test_random_changes_to_rules_tables_and_macvlans_leave_no_difference(fwd, seed, rounds):
    PolicyChurn(seed).check(fwd, rounds, changes=250)


@pytest.mark.parametrize("change, network", [
    ("add {} via 198.18.2.2", 5), ("replace {} via 198.18.2.2", 1), ("del {}", 1),
    ("replace blackhole {}", 1)])
def test_verify_finds_a_change_that_fwd_never_heard_of(fwd, change, network):
    deafen(fwd.daemon.pid)
    fwd.inside.ip(f"route {change.format(V4.network(network))}")
    result = fwdctl(fwd.daemon.socket, "verify")
    assert result.returncode == 1 and f"{V4.far(network, 0)}\n  Linux: " in result.stdout


def test_routes_that_memory_cannot_hold_are_punted_and_never_sent_by_their_cover(fwd):
    def exchange():
        return fwd.exchange([arriving(packet) for packet in packets])

    fwd.ip(f"route add 198.19.0.0/16 via {V4.gateway(2)}")
    give_memory_back = cap_memory(fwd.daemon.pid)
    hosts = [V4.far(network, host) for network in range(3, 256) for host in range(0, 256, 2)]
    fwd.inside.ip(*(f"route add {host} via {V4.gateway(1)}" for host in hosts))
    fwd.daemon.await_log("memory")
    packets = [udp(V4, host) for host in hosts[::500]]
    wanted = [leaving(packet, 1) for packet in packets]
    assert exchange() == wanted and fwd.reasons == {"slow_port": len(packets)}
    assert "memory for routes has run out" in fwd.daemon.ask("stats")
    give_memory_back()
    wait_for("the fast path", lambda: fwd.port_stats(0)["slow_path"]["ipv4"] is None)
    assert exchange() == wanted and not fwd.reasons
    assert answer(fwd, "verify")["differences"] == 0
