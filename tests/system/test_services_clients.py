"""Stock iperf3, nuttcp and tbench clients."""

import json
import re
import signal
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from lab.process import Process

from rig.plan import ROUTER, V4
from rig.served import IPERF3, TBENCH, ServingRouter, converse, read_all, read_exactly, service

NUTTCP, CRAMPED = 5001, 5202
SERVICES = {
    "iperf3": service("iperf3", IPERF3, readers=2),
    "cramped": service("iperf3", CRAMPED, send="copy", sndbuf="4K", receive="generic"),
    "nuttcp": service("discard", NUTTCP),
    "tbench": service("tbench", TBENCH, sndbuf="32K"),
}
MEGABYTE = 1 << 20


@pytest.fixture(scope="module")
def module_router(kind):
    with ServingRouter(SERVICES, **kind) as router:
        yield router


@pytest.fixture
def router(module_router):
    yield module_router
    module_router.await_release()


def iperf3(router, options, family=V4, check=True):
    return router.west.run("timeout", "60", "iperf3", "--client", family.near(0, ROUTER),
                           *options.split(), check=check)


def summary(router, options, family=V4):
    report = json.loads(iperf3(router, f"--json {options}", family))
    assert "error" not in report
    return report["end"]


def test_iperf3_prints_both_ends(router, family):
    output = iperf3(router, "--bytes 8M --get-server-output", family)
    for end in ("sender", "receiver"):
        assert re.search(rf"MBytes .* {end}", output), output
    assert re.search(r"received \d{7} bytes and sent 0", output) and "iperf Done." in output


@pytest.mark.parametrize("streams", [1, 4])
def test_iperf3_reports_the_bytes_that_came(router, family, streams):
    before = router.service("iperf3")["bytes_received"]
    end = summary(router, f"--bytes 16M --parallel {streams} --window 128K", family)
    came = router.service("iperf3")["bytes_received"] - before
    assert len(end["streams"]) == streams
    assert end["sum_received"]["bytes"] == end["sum_sent"]["bytes"] >= 16 * MEGABYTE
    assert 0 < came - end["sum_received"]["bytes"] < 2000  # cookies and messages


@pytest.mark.parametrize("streams", [1, 4])
def test_iperf3_in_reverse(router, family, streams):
    before = router.service("iperf3")["bytes_written"]
    end = summary(router, f"--reverse --bytes 16M --parallel {streams}", family)
    written = router.service("iperf3")["bytes_written"] - before
    assert 16 * MEGABYTE <= end["sum_received"]["bytes"] <= end["sum_sent"]["bytes"] <= written
    assert len(end["streams"]) == streams and end["sender_tcp_congestion"] == "cubic"


@pytest.mark.parametrize("options, size", [("--bytes 1M", MEGABYTE),
                                           ("--bytes 1M --parallel 3", MEGABYTE),
                                           ("--blockcount 7 --length 1000", 7000)])
def test_iperf3_in_reverse_sends_what_was_asked_for_and_no_more(router, options, size):
    before = router.service("iperf3")["bytes_written"]
    assert summary(router, f"--reverse {options}")["sum_sent"]["bytes"] == size
    assert router.service("iperf3")["bytes_written"] - before < size + 2000


def test_iperf3_both_ways(router):
    end = summary(router, "--bidir --parallel 3 --time 1")
    assert [stream["sender"]["sender"] for stream in end["streams"]] == [True] * 3 + [False] * 3
    for stream in end["streams"]:
        assert stream["sender"]["bytes"] > 0 and stream["receiver"]["bytes"] > 0


def test_iperf3_reports_our_retransmissions(router):
    before = router.service("iperf3")["retransmissions"]
    with router.losing("meta length > 1000 numgen inc mod 100 == 50"):
        end = summary(router, "--reverse --bytes 8M")
    assert 40 < end["sum_sent"]["retransmits"] <= \
        router.service("iperf3")["retransmissions"] - before


def test_iperf3_keeps_to_a_rate_and_omits_the_start(router):
    before = router.service("iperf3")["bytes_acked"]
    sent = summary(router, "--reverse --bitrate 8M --length 1000 --omit 1 --time 1")["sum_sent"]
    in_all = router.service("iperf3")["bytes_acked"] - before
    assert 0 < sent["bytes"] < in_all - 100_000
    assert in_all < 1_000_000 * (sent["seconds"] + 1.5)


def test_iperf3_with_128_streams_and_results_beyond_the_send_buffer(router):
    end = summary(router, f"--port {CRAMPED} --reverse --parallel 128 --bytes 4M --length 4K")
    assert len(end["streams"]) == 128 and end["sum_received"]["bytes"] >= 4 * MEGABYTE


def test_iperf3_tests_run_side_by_side(router, tmp_path):
    command = ["iperf3", "--client", V4.near(0, ROUTER), "--bitrate", "1M", "--time", "600"]
    errors = router.service("iperf3")["errors"]
    for ending in (signal.SIGINT, signal.SIGKILL):
        with Process(router.west, command, tmp_path / "long.log") as long_test:
            router.await_service("iperf3", connections=2)
            with ThreadPoolExecutor() as pool:
                for end in pool.map(lambda options: summary(router, f"--bytes 2M {options}"),
                                    ["", "--reverse", "--parallel 2"]):
                    assert end["sum_received"]["bytes"] > MEGABYTE
            long_test.check_alive()
            long_test.stop(ending)
        router.await_service("iperf3", connections=0, errors=errors)


@pytest.mark.parametrize("options", ["--affinity 0,0", "--reverse --congestion reno",
                                     "--bidir --tos 32"])
def test_iperf3_is_told_what_is_not_implemented(router, options):
    errors = router.service("iperf3")["errors"]
    report = json.loads(iperf3(router, f"--json {options}", check=False))
    assert "not implemented" in report["error"]
    assert router.service("iperf3")["errors"] == errors + 1
    assert "refused a test" in router.daemon.log()


def cookie(number):
    return b"%036d\0" % number


@pytest.mark.parametrize("words", [b"GET / HTTP/1.1\r\n", struct.pack("!I", 0)])
def test_what_is_no_iperf3_client_is_reset(router, words):
    with router.connect(IPERF3) as client, pytest.raises(ConnectionResetError):
        client.sendall(cookie(0) + words)
        read_all(client)


def test_iperf3_is_busy_beyond_64_tests(router):
    with ExitStack() as clients:
        for number in range(64):
            client = clients.enter_context(router.connect(IPERF3))
            client.sendall(cookie(number))
            assert client.recv(1) == b"\x09"
        assert "busy" in json.loads(iperf3(router, "--json", check=False))["error"]


def test_nuttcp(router, family):
    before = router.service("nuttcp")["bytes_read"]
    output = router.west.run("nuttcp", "-t", f"-{family.version}", "-l65536", "-n256",
                             f"-p{NUTTCP}", family.near(0, ROUTER))
    assert "16.0000 MB" in output
    router.await_service("nuttcp", bytes_read=before + 16 * MEGABYTE)


def test_tbench(router):
    before = router.service("tbench")
    # It reports nothing for its last second.
    output = router.west.run("tbench", "-t", "2", "4", V4.near(0, ROUTER))
    after = router.service("tbench")
    assert float(re.search(r"Throughput ([\d.]+) MB/sec +4 clients", output)[1]) > 0
    assert after["accepted"] == before["accepted"] + 4 and after["errors"] == before["errors"]


def tbench_request(filler, reply):
    return struct.pack("!II", 4 + filler, reply) + b"?" * filler


def test_tbench_answers_requests_however_they_are_cut(router):
    sizes = [(0, 0), (100, 1), (70_000, 3), (3, 300_000), (1, 65_536)] * 4
    assert converse(router.connect(TBENCH), b"".join(tbench_request(*pair) for pair in sizes)) \
        == b"".join(struct.pack("!I", reply) + bytes(reply) for _, reply in sizes)
    with router.connect(TBENCH) as client:
        total = router.service("tbench")["bytes_read"]
        for byte in tbench_request(2, 5):
            client.send(bytes([byte]))
            total += 1
            router.await_service("tbench", bytes_read=total)
        assert read_exactly(client, 9) == struct.pack("!I", 5) + bytes(5)


@pytest.mark.parametrize("counts", [(3, 0), (1 << 31, 0), (4, 1 << 31)])
def test_what_is_no_tbench_request_is_reset(router, counts):
    with router.connect(TBENCH) as client, pytest.raises(ConnectionResetError):
        client.sendall(struct.pack("!II", *counts))
        read_all(client)
