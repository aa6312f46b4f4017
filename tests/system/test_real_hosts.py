"""Real programs on two Linux hosts, which resolve and are resolved in the ordinary way."""

import json
import socket

import pytest
from lab.process import Process
from lab.waiting import PATIENCE

from rig.hosts import HOST, attach_host
from rig.plan import ROUTER, V4


@pytest.fixture(scope="module")
def hosts(module_pair):
    """For each router, the host on em0 and the host on em1."""
    return {router: (attach_host(router, 0), attach_host(router, 1)) for router in module_pair}


def ping(host, address, *options):
    """Goes on until five requests have been answered."""
    output = host.run("ping", "-n", "-c", "5", "-i", "0.01", "-w", f"{PATIENCE:.0f}", *options,
                      address)
    assert "wrong data" not in output and "DUP" not in output
    return output


def iperf3(client, server, address, folder, *options):
    command = ["iperf3", "--server", "--one-off", "--forceflush", "--bind", address]
    with Process(server, command, folder / "iperf3.log") as process:
        process.await_log("listening")
        report = json.loads(client.run("iperf3", "--json", "--client", address, *options))
        assert process.wait() == 0
    return report["end"]


def test_ping(hosts, family):
    for west, _ in hosts.values():
        assert "ttl=63" in ping(west, family.near(1, HOST))
        assert "ttl=64" in ping(west, family.near(1, ROUTER))


@pytest.mark.parametrize("method", ["--udp", "--icmp", "--tcp"])
def test_traceroute(hosts, family, method):
    target = family.near(1, HOST)
    for west, east in hosts.values():
        east.sysctl({"ipv4/icmp_ratemask": 0, "ipv6/icmp/ratelimit": 0})
        ping(west, target)
        output = west.run("traceroute", "-n", method, "--queries=1", "--max-hops=3",
                          f"--wait={PATIENCE},0,0", target)
        hops = [line.split()[1] for line in output.splitlines()[1:]]
        assert hops == [family.near(0, ROUTER), target]


def test_fragmented_pings_and_iperf3_cross_without_linux(module_pair, hosts, family, tmp_path):
    target = family.near(1, HOST)
    by_linux = {}
    for router, (west, east) in hosts.items():
        ping(west, target)
        router.sync()
        before = router.inside.forwarded()
        ping(west, target, "-s", "5000")
        for direction in ([], ["--reverse"]):
            report = iperf3(west, east, target, tmp_path, "--bytes", "32M", "--window", "256K",
                            "--parallel", "2", *direction)
            assert report["sum_received"]["bytes"] > 24 << 20
        by_linux[router] = router.inside.forwarded() - before
    assert by_linux[module_pair.linux] > 30000
    assert by_linux[module_pair.fwd] == 0


def test_iperf3_to_the_router_itself(hosts, family, tmp_path):
    for router, (west, _) in hosts.items():
        for direction in ([], ["--reverse"]):
            report = iperf3(west, router.inside, family.near(0, ROUTER), tmp_path,
                            "--bytes", "8M", "--window", "128K", *direction)
            assert report["sum_received"]["bytes"] > 6 << 20


def test_a_session_like_ebgps_outlasts_ten_flaps(module_pair, hosts, family):
    """It has a TTL of 1, and for IPv6 a link-local address."""
    if family is V4:
        domain, ttl, address = socket.AF_INET, (socket.SOL_IP, socket.IP_TTL), V4.near(0, ROUTER)
    else:
        domain, ttl = socket.AF_INET6, (socket.IPPROTO_IPV6, socket.IPV6_UNICAST_HOPS)
        address = "fe80::ff:fe00:1%eth0"
    for router, (west, _) in hosts.items():
        with router.inside.entered():
            listener = router.enter_context(socket.create_server(("", 179), family=domain))
        with west.entered(), socket.socket(domain) as peer:
            peer.setsockopt(*ttl, 1)
            peer.settimeout(PATIENCE)
            peer.connect(socket.getaddrinfo(address, 179, flags=socket.AI_NUMERICHOST)[0][4])
            with listener.accept()[0] as session:
                for _ in range(10):
                    router.set_cable(0, False)
                    router.set_cable(0, True)
                session.sendall(b"keepalive")
                assert peer.recv(100) == b"keepalive"
