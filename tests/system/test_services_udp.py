"""Stock iperf3 clients with --udp."""

import json
import re
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest
from lab.waiting import wait_for

from rig.plan import ROUTER, V4
from rig.rules import chain, ruleset, table
from rig.served import IPERF3, ServingRouter, service

pytestmark = pytest.mark.parametrize("kind", ["2_workers", "xdp"], indirect=True)


@pytest.fixture(scope="module")
def module_router(kind):
    with ServingRouter({"iperf3": service("iperf3", IPERF3)}, **kind) as router:
        yield router


@pytest.fixture
def router(module_router):
    yield module_router
    module_router.await_release()


def report(router, options, family=V4):
    output = router.west.run("timeout", "60", "iperf3", "--udp", "--json", "--client",
                             family.near(0, ROUTER), *options.split(), check=False)
    return json.loads(output[output.index("{"):])  # A warning may come first.


def ending(router, options, family=V4):
    whole = report(router, options, family)
    assert "error" not in whole
    return whole["end"]


def beyond(count, length, *others):
    """Picks the datagrams of that length after the first `count`, and `others`, counted from 0.

    Clients newer than 3.12 overshoot --blockcount. With the excess lost, what arrives is exact.
    """
    numbers = ", ".join([*map(str, others), f"{count}-999999"])
    return f"udp length {8 + length} numgen inc mod 1000000 {{ {numbers} }}"


def test_every_datagram_that_the_wire_loses_is_reported_even_the_last(router, family):
    before = router.service("iperf3")
    with router.losing(beyond(99, 500, *range(9, 99, 10))):
        whole = report(router, "--bitrate 4M --length 500 --blockcount 100 --get-server-output",
                       family)
    sent, received = whole["end"]["sum_sent"]["packets"], whole["end"]["sum_received"]
    lost = 10 + (sent - 100)
    assert sent >= 100
    assert (received["packets"], received["lost_packets"], received["bytes"]) \
        == (sent, lost, 45_000)
    assert received["jitter_ms"] > 0
    assert re.search(rf"\b{lost} lost, \d+ out of order, 0 duplicated", whole["server_output_text"])
    assert router.service("iperf3")["datagrams"] - before["datagrams"] == 91  # and the hello


def test_in_reverse_it_sends_until_the_client_has_its_count(router, family):
    before = router.service("iperf3")["bytes_written"]
    with router.losing("udp length 508 numgen inc mod 50 == 9"):
        end = ending(router, "--reverse --bitrate 4M --length 500 --bytes 50000 "
                             "--udp-counters-64bit", family)
    assert end["sum_received"]["bytes"] >= 50_000 and end["sum_received"]["lost_packets"] >= 2
    assert 51_000 <= end["sum_sent"]["bytes"] <= 200_000
    written = router.service("iperf3")["bytes_written"] - before
    assert 0 < written - end["sum_sent"]["bytes"] < 1000  # the control connection's


def test_both_ways_on_several_streams_of_the_default_length(router):
    end = ending(router, "--bidir --parallel 2 --bitrate 2M --blockcount 40")
    assert [stream["udp"]["sender"] for stream in end["streams"]] == [True] * 2 + [False] * 2
    assert all(stream["udp"]["packets"] > 0 for stream in end["streams"])
    assert not any(stream["udp"]["lost_packets"] for stream in end["streams"])


def test_tests_of_one_host_keep_their_own_streams(router):
    lengths = [100, 200, 300]
    with ThreadPoolExecutor() as pool:
        ends = pool.map(lambda length: ending(
            router, f"--parallel 2 --bitrate 1M --length {length} --blockcount 20"), lengths)
    for length, end in zip(lengths, ends):
        assert end["sum_received"]["bytes"] == end["sum_sent"]["bytes"] >= 20 * length


@pytest.mark.parametrize("direction", ["", "--reverse"])
def test_datagrams_beyond_the_mtu_are_refused(router, direction):
    errors = router.service("iperf3")["errors"]
    whole = report(router, f"{direction} --length 1473")
    assert "not implemented" in whole["error"]
    assert router.service("iperf3")["errors"] == errors + 1
    assert "lower --length" in router.daemon.log()


def test_a_hello_is_new_to_the_firewall_and_its_stream_established(router):
    rules = chain("input", "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept",
                  "ct state established accept", f"ct state new th dport {IPERF3} accept",
                  policy="drop")
    with ruleset(router, table(rules)), router.losing(beyond(10, 100)):
        assert ending(router, "--blockcount 10 --length 100")["sum_received"]["bytes"] == 1000


def test_only_the_host_of_the_control_connection_gets_datagrams(router):
    parameters = json.dumps({"udp": True, "reverse": True, "len": 100, "blockcount": 1}).encode()
    with router.connect(IPERF3) as control:
        control.sendall(b"%036d\0" % 1 + struct.pack("!I", len(parameters)) + parameters)
        assert control.recv(1) + control.recv(1) == b"\x09\x0a"
        with router.connect(IPERF3, host=router.east, kind=socket.SOCK_DGRAM) as stranger:
            stranger.send(b"9876")
            with pytest.raises(ConnectionRefusedError):
                stranger.recv(100)
        with router.connect(IPERF3, kind=socket.SOCK_DGRAM) as stream:
            stream.send(b"9876")
            assert stream.recv(200) == b"6789" and len(stream.recv(200)) == 100
            control.close()
            wait_for("the test to end", lambda: router.service("iperf3")["connections"] == 0)
            stream.send(b"9876")
            with pytest.raises(ConnectionRefusedError):
                while True:
                    stream.recv(200)
