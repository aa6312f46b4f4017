"""sFlow's samples, as a real collector and our own decoder read them, and the top talkers."""

import math
from collections import Counter

import pytest
from lab.namespace import run
from lab.process import Process
from lab.waiting import wait_for

from rig.control import answer, refusal
from rig.frames import arriving, udp
from rig.pair import fwd_router
from rig.plan import HOST, ROUTER, V4, V6
from rig.pouring import pour
from rig.reload import reload, tally
from rig.rules import chain, ruleset, table
from rig.sflow import DISCARDED, TO_THE_ROUTER, Collector
from rig.wire import Frame
from web.client import DASHBOARD, get, get_json
from web.programs import program

SOURCE = "198.18.200.9"


@pytest.fixture(scope="module")
def module_router():
    with fwd_router(sections=DASHBOARD) as router:
        router.ifindexes = [router.inside.ifindex(f"em{port}") for port in range(3)]
        router.ip(*(f"route add blackhole {family.network(5)} proto static" for family in (V4, V6)))
        yield router


@pytest.fixture
def router(module_router):
    yield module_router
    reload(module_router)
    module_router.reset()
    module_router.exchange([])


@pytest.fixture
def collector(router):
    """It gets every packet."""
    with Collector(router.outside) as collector:
        reload(router, sflow={"collector": collector.address, "rate": 1, "interval": 1})
        yield collector


def sampled(router, collector, frames):
    """Each frame's sample. They arrive in one burst, which the pipeline may regroup."""
    router.exchange(frames, at_once=True)
    flows = {flow.header: flow for flow in collector.await_flows(len(frames))}
    assert sorted(flows) == sorted(frame.data[:128] for frame in frames)
    return [flows[frame.data[:128]] for frame in frames]


def assert_near(estimate, truth, rate):
    """Within six standard deviations of what sampling each packet by chance would give."""
    assert abs(estimate - truth) <= 6 * math.sqrt(truth * rate)


def test_a_sample_has_the_frame_as_it_arrived_both_interfaces_and_the_next_hop(router, collector):
    router.ip(f"route add {V4.network(6)} via inet6 {V6.gateway(2)} dev em2")
    cases = [(udp(V4, V4.far(1), 46), 1, V4.gateway(1), (17, 24)),
             (udp(V6, V6.far(2), 1500), 2, V6.gateway(2), (48, 48)),
             (udp(V4, V4.near(2, HOST), 101), 2, V4.near(2, HOST), (17, 24)),
             (udp(V6, V6.near(1, HOST), 51), 1, V6.near(1, HOST), (48, 64)),
             (udp(V4, V4.far(6), 115), 2, V6.gateway(2), (17, 24))]
    frames = [arriving(packet) for packet, *_ in cases]
    flows = sampled(router, collector, frames)
    for frame, flow, (_, port, next_hop, masks) in zip(frames, flows, cases):
        assert (flow.length, flow.rate, flow.lost) == (len(frame.data), 1, 0)
        assert (flow.source, flow.input) == (router.ifindexes[0],) * 2
        assert (flow.output, flow.next_hop, flow.masks) == (router.ifindexes[port], next_hop, masks)
    assert [flow.sequence - flows[0].sequence for flow in flows] == list(range(len(flows)))
    assert collector.agents == {"127.0.0.1"}


def test_the_next_hop_is_the_path_that_the_packet_took(router, collector):
    router.ip(f"route add {V4.network(7)} nexthop via {V4.gateway(1)} "
              f"nexthop via {V4.near(1, HOST)} nexthop via {V4.gateway(2)}")
    left = {frame.data[26:30]: (router.ifindexes[frame.port], V4.near(frame.port, frame.data[5]))
            for frame in router.exchange([arriving(udp(V4, V4.far(7))) for _ in range(60)])}
    assert len(set(left.values())) == 3
    assert {flow.header[26:30]: (flow.output, flow.next_hop)
            for flow in collector.await_flows(60)} == left


def test_the_next_hop_is_that_of_the_table_which_an_ip_rule_chose(router, collector):
    router.ip(f"route add default via {V4.gateway(2)} table 7", f"rule add from {SOURCE} table 7")
    try:
        flow, = sampled(router, collector, [arriving(udp(V4, V4.far(1), src=SOURCE))])
    finally:
        router.ip("rule delete table 7", "route flush table 7")
    assert (flow.output, flow.next_hop, flow.masks) == (router.ifindexes[2], V4.gateway(2), (0, 0))


def test_a_macvlan_is_named_in_place_of_its_port(router, collector):
    mac = "02:00:00:00:77:01"
    router.ip(f"link add virtual link em0 address {mac} up type macvlan mode bridge",
              "address add 198.18.77.1/24 dev virtual",
              "neighbor add 198.18.77.2 lladdr 02:00:00:00:77:02 dev virtual")
    try:
        index = router.inside.ifindex("virtual")
        inward, outward = sampled(router, collector, [arriving(udp(V4, V4.far(1)), dst=mac),
                                                      arriving(udp(V4, "198.18.77.2"), 1)])
    finally:
        router.ip("link delete virtual")
    assert (inward.source, inward.input) == (router.ifindexes[0], index)
    assert (outward.output, outward.next_hop) == (index, "198.18.77.2")


def test_dropped_packets_are_marked_with_the_reason(router, collector):
    cases = [(arriving(udp(V4, V4.far(5))), DISCARDED | 269),
             (arriving(udp(V6, V6.far(1), dport=23)), DISCARDED | 258),
             (arriving(udp(V4, V4.far(1), ttl=1)), DISCARDED | 257),
             (arriving(udp(V6, V6.far(9))), DISCARDED | 0),
             (Frame(0, arriving(udp(V4, V4.far(1))).data[:21]), DISCARDED | 256),
             (arriving(udp(V4, V4.near(0, ROUTER))), TO_THE_ROUTER),
             (arriving(udp(V4, V4.far(1), dport=514)), 0)]
    with ruleset(router, table(chain("forward", "udp dport 23 drop", "udp dport 514 log"))):
        flows = sampled(router, collector, [frame for frame, _ in cases])
    assert [(flow.output, flow.next_hop) for flow in flows] == [(how, None) for _, how in cases]


def test_counter_samples_agree_exactly_with_the_generator(router, collector):
    before = router.port_stats(2)
    router.exchange([arriving(udp(V4, V4.far(1), 200), 2)] * 77)

    def matching():
        port = router.port_stats(2)
        traffic = [before["received"] + 77, before["rx_bytes"] + 77 * 214,
                   port["sent"], port["tx_bytes"]]
        return [sample for sample in collector.read().counters
                if (sample.ifindex, sample.traffic) == (router.ifindexes[2], traffic)][1:]

    sample = wait_for("two counter samples", matching)[0]
    assert (sample.source, sample.speed, sample.status) == (router.ifindexes[2], 10**10, 3)
    sequences = [one.sequence for one in collector.counters if one.ifindex == sample.ifindex]
    assert sequences == list(range(sequences[0], sequences[-1] + 1))
    assert {one.ifindex for one in collector.counters} == set(router.ifindexes)


def test_sfcapd_agrees_with_the_generator_within_sampling_error(router, tmp_path):
    """The flows take turns, in a pattern that a fixed interval would fall in step with."""
    rate, rounds = 20, 6000
    ways = {(V4.far(1), str(router.ifindexes[1]), V4.gateway(1)): udp(V4, V4.far(1), 100),
            (V6.far(2), str(router.ifindexes[2]), V6.gateway(2)): udp(V6, V6.far(2), 400)}
    command = [program("sfcapd"), "-b", "127.0.0.1", "-p", "6343", "-w", tmp_path, "-B", "8000000"]

    def is_waiting():
        """Its socket is open, and has nothing queued."""
        return any(":18C7 " in line and ":00000000 00:" in line
                   for line in router.outside.proc("udp").splitlines())

    with Process(router.outside, command, router.folder / "sfcapd.log"):
        wait_for("sfcapd to listen", is_waiting)
        reload(router, sflow={"collector": "127.0.0.1:6343", "rate": rate, "max_samples": "1M"})
        pour(router, [arriving(packet) for packet in ways.values()] * rounds)
        reload(router)
        wait_for("sfcapd to read all", is_waiting)
    packets, octets = Counter(), Counter()
    for line in run(program("nfdump"), "-R", tmp_path, "-q", "-N", "-6", "-o",
                    "fmt:%in %da %out %nh %pkt %byt").splitlines():
        arrival, *way, count, size = line.split()
        assert int(arrival) == router.ifindexes[0]
        packets[tuple(way)] += int(count)
        octets[tuple(way)] += int(size)
    assert set(packets) == set(ways)
    for way, packet in ways.items():
        assert_near(packets[way], rounds, rate)
        assert octets[way] == packets[way] * (14 + len(packet) + 4)


def test_a_flood_is_sampled_more_thinly_and_then_the_rate_comes_back(router):
    with Collector(router.outside) as collector:
        reload(router, sflow={"collector": collector.address, "rate": 2, "max_samples": 100})
        flood = [arriving(udp(V4, V4.far(5)))] * 1000
        wait_for("a sample at a higher rate", lambda: pour(router, flood)
                 or any(flow.rate > 2 for flow in collector.read().flows))
        wait_for("the rate to come back", lambda: router.stats()["sampling"]["rates"] == [2] * 3)


def test_a_reload_adds_changes_and_removes_collectors(router):
    frame = arriving(udp(V4, V4.far(1)))
    with Collector(router.outside) as first, Collector(router.outside, "::1") as second:
        assert reload(router, sflow={"collector": first.address, "rate": 1})["sflow"] \
            == tally(added=1)
        sampled(router, first, [frame])
        both = {"collector": ["198.19.0.1:6343", first.address, second.address], "rate": 1,
                "agent": "2001:db8::77"}
        assert reload(router, sflow=both)["sflow"] == tally(changed=1)
        assert reload(router, sflow=both)["sflow"] == tally()
        sampled(router, first, [frame])
        assert len(second.await_flows(1)) == 1 and second.agents == {"2001:db8::77"}
        assert first.sequences == list(range(first.sequences[0], first.sequences[-1] + 1))
        assert router.stats()["sampling"]["unsent"] > 0
        assert router.daemon.log().count("cannot send to 198.19.0.1:6343") == 1

        assert reload(router)["sflow"] == tally(removed=1)
        router.exchange([frame] * 100)
        assert router.stats()["sampling"] is None and first.read().flows == []


def names(rows):
    return [row["name"] for row in rows]


def test_the_top_talkers_need_no_collector_and_stay_off_the_dashboard(router):
    reload(router, sflow={"rate": 1, "max_samples": "1M"})
    router.exchange([arriving(udp(V4, V4.far(5), 486, src=SOURCE, sport=123, dport=80))] * 120
                    + [arriving(udp(V6, V6.far(1), src="2001:db8:8000::9", dport=443))] * 60
                    + [arriving(udp(V4, V4.far(1), dport=1000 + n)) for n in range(20)])
    report = answer(router, "talkers", "--limit", "2")
    assert report["samples"] == 200
    assert names(report["sources"]) == [SOURCE, "2001:db8:8000::9"]
    assert names(report["destinations"]) == [V4.far(5), V6.far(1)]
    assert names(report["ports"]) == ["udp/80", "udp/443"]
    assert names(report["source_ports"]) == ["udp/123", "udp/4000"]
    first, second = report["sources"]
    assert (first["share"], first["dropped_share"], second["dropped_share"]) == (0.6, 1, 0)
    assert first["packets_per_second"] * report["seconds"] == pytest.approx(120)
    assert first["bits_per_second"] * report["seconds"] == pytest.approx(120 * 500 * 8)
    assert SOURCE in router.daemon.ask("talkers")
    assert "from 1 to 1000" in refusal(router, "talkers", "--limit", "0")
    assert not any(SOURCE in get(router.outside, path)
                   for path in ("/api/stats", "/api/history", "/metrics"))
    assert get_json(router.outside, "/api/stats")["talkers"] is None


def test_without_any_section_asking_for_the_top_talkers_starts_the_sampling(fwd):
    assert fwd.stats()["sampling"] is None
    assert "no packet was sampled" in fwd.daemon.ask("talkers")
    pour(fwd, [arriving(udp(V4, V4.far(1), src=SOURCE))] * 2000)
    assert names(answer(fwd, "talkers")["sources"]) == [SOURCE]


def test_the_dashboard_has_the_top_talkers_where_that_is_turned_on():
    """With XDP ports, whose counter samples are Linux's own."""
    sections = {"dashboard": {**DASHBOARD["dashboard"], "talkers": "yes"}}
    with fwd_router(sections=sections, xdp=True) as router, Collector(router.outside) as collector:
        pour(router, [arriving(udp(V4, V4.far(1), src=SOURCE))] * 2000)
        wait_for("the source", lambda: names(
            get_json(router.outside, "/api/stats")["talkers"]["sources"]) == [SOURCE])
        reload(router, sflow={"collector": collector.address, "interval": 1})
        index = router.inside.ifindex("em0")
        wait_for("em0's counters", lambda: (index, 2000) in [
            (sample.ifindex, sample.traffic[0]) for sample in collector.read().counters])
