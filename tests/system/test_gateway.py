"""Real TCP and real pings between Linux hosts, through a NAT gateway."""

from contextlib import contextmanager

import pytest
from lab.daemon import TOP
from lab.waiting import PATIENCE, wait_for

from rig.gateway import FILTER, FORWARDED_PORT, SERVER_PORT, nat_table
from rig.hosts import HOST, attach_host
from rig.pair import fwd_router, router_pair
from rig.plan import ROUTER, V4, V6
from rig.routers import CPUS
from rig.transfers import connected, reset, transfer

MEGABYTES = 10
RULESET = FILTER + nat_table(HOST)


@pytest.fixture(scope="module")
def office(kind):
    """Each direction has a worker of its own, if there are two."""
    queues = {} if kind.get("xdp") else {f"port em{port}": {"rx_queues": 1} for port in (0, 1, 2)}
    with router_pair(**kind, sections=queues) as pair:
        pair.hosts = {router: [attach_host(router, port) for port in (0, 1)] for router in pair}
        yield pair


def load(pair, ruleset):
    pair.nft(f"flush ruleset\n{ruleset}")


@contextmanager
def mostly_fast(router, *hosts):
    """Linux behind fwd must forward under 1% of the segments that the hosts send."""
    def segments():
        return sum(host.counters()["TcpOutSegs"] for host in set(hosts))

    forwarded, sent = router.inside.forwarded(), segments()
    yield
    forwarded, sent = router.inside.forwarded() - forwarded, segments() - sent
    assert forwarded < 0.01 * sent if router.name == "fwd" else forwarded > 0.9 * sent


def assert_carries(pair, ends, listening, dialled, source):
    """`ends` picks the client and the server among the hosts. The server must see `source`."""
    for router, hosts in pair.hosts.items():
        client, server = (hosts[end] for end in ends)
        with mostly_fast(router, client, server), \
                connected(client, server, listening, dialled) as (near, far):
            assert far.getpeername()[0] == source
            router.sync()
            transfer(near, far, MEGABYTES)
            transfer(far, near, MEGABYTES)


kinds = pytest.mark.parametrize(
    "kind", ["2_workers", pytest.param("xdp", marks=pytest.mark.slow)], indirect=True)


@kinds
def test_tcp_crosses_a_masquerade_in_each_direction(office, family):
    load(office, RULESET)
    assert_carries(office, (0, 1), (family.near(1, HOST), 0), None, family.near(1, ROUTER))


@kinds
def test_tcp_crosses_a_port_forward_in_each_direction(office, family):
    load(office, RULESET)
    assert_carries(office, (1, 0), (family.near(0, HOST), SERVER_PORT),
                   (family.near(1, ROUTER), FORWARDED_PORT), family.near(1, HOST))


@kinds
def test_ping_crosses_a_masquerade(office, family):
    def linux_forwards_few():
        before = office.fwd.inside.forwarded()
        output = office.hosts[office.fwd][0].run(
            "ping", "-n", "-c", "50", "-i", "0.004", "-w", f"{PATIENCE:.0f}", family.near(1, HOST))
        assert "wrong data" not in output and "DUP" not in output
        return office.fwd.inside.forwarded() - before < 10

    load(office, RULESET)
    wait_for("pings to take the fast path", linux_forwards_few)


@kinds
def test_the_example_office_gateway_does_what_it_says(office):
    example = (TOP / "config/office-gateway.nft").read_text()
    load(office, example)
    office.nft(example)
    public, server = (V4.near(1, ROUTER), 443), (V4.near(0, HOST), 443)
    assert_carries(office, (0, 1), (V4.near(1, HOST), 0), None, V4.near(1, ROUTER))
    assert_carries(office, (0, 1), (V6.near(1, HOST), 0), None, V6.near(0, HOST))
    assert_carries(office, (1, 0), server, public, V4.near(1, HOST))
    assert_carries(office, (0, 0), server, public, V4.near(0, ROUTER))
    assert_carries(office, (1, 0), (V6.near(0, HOST), 443), None, V6.near(1, HOST))
    for inside, outside in office.hosts.values():
        for family in (V4, V6):
            before = inside.counters()
            outside.run("ping", "-c", "1", "-W", "0.1", family.near(0, HOST), check=False)
            assert not {"IcmpInEchos", "Icmp6InEchos"} & set(inside.counters() - before)


@pytest.mark.long
@pytest.mark.skipif(len(CPUS) < 2, reason="needs 2 CPUs")
@pytest.mark.parametrize("family, ending, state", [(V4, "RST", "CLOSE"), (V6, "FIN", "TIME_WAIT")],
                         ids=str)
def test_a_connection_ends_as_in_linux_after_3_gib(family, ending, state):
    """Jumbo ports have one queue each, and so a worker each.

    test_flows.py holds these states to Linux's, with far fewer segments.
    """
    def states():
        return [line.split()[5] for line in router.inside.proc("nf_conntrack").splitlines()
                if " tcp " in line]

    with fwd_router(mtu=9000, workers=2, jumbo=True) as router:
        router.inside.run("nft", "--file", "-", stdin=RULESET)
        router.sync()
        inside, outside = (attach_host(router, port) for port in (0, 1))
        with mostly_fast(router, inside, outside), \
                connected(inside, outside, (family.near(1, HOST), 0)) as (near, far):
            transfer(near, far, 3250)
            if ending == "RST":
                reset(near)
                with pytest.raises(ConnectionResetError):
                    far.recv(1)
            else:
                near.close()
                assert far.recv(1) == b""
        wait_for(f"the entry to be {state}", lambda: states() == [state])
        assert all(worker["received"] > 10_000 for worker in router.stats()["workers"])
