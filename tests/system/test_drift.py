"""The mirror follows any sequence of changes, `verify` sees if not, and memory may run out."""

import ctypes
import os
import random
import re
import resource
import socket
from ipaddress import ip_address, ip_network
from pathlib import Path

import pytest
from lab.daemon import is_sanitized
from lab.waiting import wait_for

from rig.control import answer, fwdctl
from rig.frames import arriving, leaving, udp
from rig.plan import FAMILIES, V4, mac

HOSTS = range(30, 34)
OBJECTS, GROUPS = range(1, 9), range(11, 14)


class Churn:
    """Changes at random, on em1 and em2. Linux refuses those that make no sense at the time."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.prefixes = {
            family: [ip_network((family.far(self.rng.randrange(8, 12), self.rng.randrange(256)),
                                 self.rng.choice(lengths)), strict=False) for _ in range(40)]
            for family, lengths in zip(FAMILIES, ((22, 23, 24, 25, 27, 30, 32),
                                                  (46, 47, 48, 64, 121, 126, 128)))}

    def via(self, family):
        port = self.rng.choice((1, 2))
        return f"via {family.near(port, self.rng.choice(HOSTS))} dev em{port}"

    def change(self):
        pick = self.rng.choice
        family, port, host = pick(FAMILIES), pick((1, 2)), pick(HOSTS)
        route = f"{pick(self.prefixes[family])} metric {pick((1, 2, 3))}"
        base, neighbor = 100 * family.version, f"{family.near(port, host)} dev em{port}"
        members = "/".join(str(base + number) for number in self.rng.sample(OBJECTS, 2))
        lines, weights = zip(
            (f"route replace {route} {self.via(family)}", 20),
            (f"route append {route} {self.via(family)}", 4),
            (f"route replace {route} nexthop {self.via(family)} nexthop {self.via(family)}", 6),
            (f"route replace {route} nhid {base + pick([*OBJECTS, *GROUPS])}", 12),
            (f"route replace blackhole {route}", 3),
            (f"route del {route}", 15),
            (f"nexthop replace id {base + pick(OBJECTS)} {self.via(family)}", 12),
            (f"nexthop replace id {base + pick(GROUPS)} group {members}", 5),
            (f"nexthop del id {base + pick([*OBJECTS, *GROUPS])}", 2),
            (f"neighbor replace {neighbor} lladdr {mac(pick((1, 2)), host)}", 20),
            (f"neighbor replace {neighbor} nud none\nneighbor del {neighbor}", 2),
            (f"address replace {family.address(port)} dev em{port}", 6),
            (f"address del {family.address(port)} dev em{port}", 0.3),
            (f"link set em{port} mtu {pick((1400, 1500))}", 1),
            (f"link set em{port} down", 0.2),
            (f"link set em{port} up", 4))
        return self.rng.choices(lines, weights)[0]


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


@pytest.mark.parametrize("seed, rounds", [(1, 10), pytest.param(2, 40, marks=pytest.mark.slow)])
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


def deafen(pid):
    """Takes a process's netlink sockets out of the group that hears of IPv4 routes."""
    pidfd_getfd, sol_netlink, drop_membership, ipv4_routes = 438, 270, 2, 7
    process = os.pidfd_open(pid)
    for link in Path(f"/proc/{pid}/fd").iterdir():
        if link.is_socket() and (copy := ctypes.CDLL(None).syscall(
                pidfd_getfd, process, int(link.name), 0)) >= 0:
            with socket.socket(fileno=copy) as sock:
                if (sock.family, sock.proto) == (socket.AF_NETLINK, socket.NETLINK_ROUTE):
                    sock.setsockopt(sol_netlink, drop_membership, ipv4_routes)
    os.close(process)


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

    if is_sanitized():
        pytest.skip("the sanitizers cannot run under a memory cap")
    fwd.ip(f"route add 198.19.0.0/16 via {V4.gateway(2)}")
    status = Path(f"/proc/{fwd.daemon.pid}/status").read_text()
    in_use = int(re.search(r"VmData:\s*(\d+)", status)[1]) << 10
    resource.prlimit(fwd.daemon.pid, resource.RLIMIT_DATA, (in_use, resource.RLIM_INFINITY))
    hosts = [V4.far(network, host) for network in range(3, 256) for host in range(0, 256, 2)]
    fwd.inside.ip(*(f"route add {host} via {V4.gateway(1)}" for host in hosts))
    fwd.daemon.await_log("memory")
    packets = [udp(V4, host) for host in hosts[::500]]
    wanted = [leaving(packet, 1) for packet in packets]
    assert exchange() == wanted and fwd.reasons == {"slow_port": len(packets)}
    assert "memory for routes has run out" in fwd.daemon.ask("stats")
    resource.prlimit(fwd.daemon.pid, resource.RLIMIT_DATA, (resource.RLIM_INFINITY,) * 2)
    wait_for("the fast path", lambda: fwd.port_stats(0)["slow_path"]["ipv4"] is None)
    assert exchange() == wanted and not fwd.reasons
    assert answer(fwd, "verify")["differences"] == 0
