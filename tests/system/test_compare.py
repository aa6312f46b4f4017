"""scripts/compare reports in the promised shape, and catches wrong forwarding. Never its speed."""

import json
import os
import signal
import socket
import threading
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from bench import machine, prefixes, workload
from bench.options import STUDIES
from bench.pages import replace_part
from bench.panel import Offer
from bench.programs import ProgramUnderTest
from bench.session import Session
from bench.testbed import Testbed
from lab.daemon import FWD, TOP
from lab.namespace import run
from lab.waiting import LabError
from rig.routers import CPUS
from scapy.utils import RawPcapReader

COMPARE = TOP / "scripts/compare"
BRIEFLY = ("--no-huge", "--rounds", "1", "--seconds", "0.02", "--scale", "0.01")
PROGRAMS = ("fwd", "l3fwd", "testpmd-io", "testpmd-mac")

slow = pytest.mark.slow


def compare(namespace, output, *arguments):
    """Returns results.json. Status 3 is a missed target, which says only that we are loaded."""
    namespace.run("sh", "-c", '"$@" || [ $? = 3 ]', "sh", COMPARE, *BRIEFLY, "--output", output,
                  *arguments)
    return json.loads((output / "results.json").read_text())


def assert_all_forwarded(results):
    assert results["verified_packets"] > 0
    for row in results["studies"]["versus"]["rows"]:
        assert all(row[program] > 0 for program in PROGRAMS), row


@pytest.fixture
def table(tmp_path):
    """Nested, so that only a longest match is right."""
    path = tmp_path / "table"
    path.write_text("".join(f"100.{n}.0.0/16\n100.{n}.128.0/17\n100.{n}.130.0/24 AS64496\n"
                            f"3fff:{n:x}::/32\n3fff:{n:x}:8000::/33\n" for n in range(64, 128)))
    return path


@slow
def test_the_comparison_writes_a_table_json_and_a_plot(namespace, tmp_path, table):
    hugepages = Path("/proc/sys/vm/nr_hugepages").read_text()
    results = compare(namespace, tmp_path, "--workload", "mixed", "--workload", "full4",
                      "--table", table, "--baseline", FWD)
    assert_all_forwarded(results)
    rows = results["studies"]["versus"]["rows"]
    assert [(row["workload"], row["routes"]) for row in rows] == [("mixed", 32), ("full4", 192)]
    assert rows[0]["fwd/baseline"] == pytest.approx(rows[0]["fwd"] / rows[0]["baseline"])
    report, plot = (tmp_path / "report.md").read_text(), tmp_path / "versus.svg"
    for text in (report, "".join(ElementTree.parse(plot).getroot().itertext())):
        for word in (results["machine"]["processor"], "not a wire", *PROGRAMS):
            assert word in text
    assert Path("/proc/sys/vm/nr_hugepages").read_text() == hugepages


@slow
def test_hugepages_are_reserved_for_as_many_programs_as_run(tmp_path):
    with machine.hugepages(2048) as available:
        if not available:
            pytest.skip("this machine gives no hugepages")
    before = (machine.HUGEPAGES / "nr_hugepages").read_text()
    load = workload.make("small4", tmp_path, 1, None, 64)
    session = Session(SimpleNamespace(ports=None, memif=False), tmp_path, hugepages=True)
    with session.running({name: ProgramUnderTest(name, load, CPUS[-1:], 32, 512)
                          for name in ("l3fwd-fib", "l3fwd-lpm", "testpmd-io", "fwd")}) as testbeds:
        assert all(testbed.hugepages and testbed.verified for testbed in testbeds.values())
    assert (machine.HUGEPAGES / "nr_hugepages").read_text() == before


@slow
def test_every_sweep_fills_its_table(namespace, tmp_path):
    sweeps = [name for name in STUDIES if name not in ("versus", "firewall")]
    studies = compare(namespace, tmp_path, *sweeps, "--no-rivals", "--seconds", "0.01")["studies"]
    assert list(studies) == sweeps
    for name, study in studies.items():
        assert len({tuple(row) for row in study["rows"]}) == 1, name
        assert (tmp_path / f"{name}.svg").exists() == bool(study["plot"])
    assert [row["burst"] for row in studies["burst"]["rows"]] == [2**n for n in range(10)]
    met = {target["claim"]: target["met"] for target in studies["polling"]["targets"]}
    assert met["what the cap loses is the port's missed count"]


@slow
def test_every_ruleset_is_verified_beside_its_rival(namespace, tmp_path):
    study = compare(namespace, tmp_path, "firewall")["studies"]["firewall"]
    assert [row["workload"] for row in study["rows"]] == workload.WITH_RULESETS
    assert all(row[program] > 0 for row in study["rows"] for program in PROGRAMS)
    assert len(study["targets"]) == 3


@slow
def test_an_fwd_that_escapes_the_firewall_fails_the_run(namespace, tmp_path):
    faulty = tmp_path / "faulty"
    faulty.write_text(f"""#!/bin/sh
[ "$1" != --config ] || sed -i '/^.fwd.$/a bypass = firewall' "$2"
exec {FWD} "$@"
""")
    faulty.chmod(0o755)
    with pytest.raises(LabError, match="fwd forwarded wrongly on acl4"):
        compare(namespace, tmp_path, "--fwd", faulty, "--no-rivals", "--workload", "acl4")


@slow
def test_a_turn_lasts_until_the_program_has_run(tmp_path):
    load = workload.make("small4", tmp_path, 1, None, 64)
    testbed = Testbed(ProgramUnderTest("fwd", load, CPUS[-1:], 64, 512), tmp_path, hugepages=False)
    resume = threading.Timer(0.2, lambda: os.kill(testbed.fwd.pid, signal.SIGCONT))
    try:
        testbed.start()  # which leaves it paused
        assert testbed.trial(Offer(), 0, lambda _: resume.start()).steady.mpps() > 0
    finally:
        testbed.stop()


@slow
@pytest.mark.skipif(len(CPUS) < 2, reason="the memif generator needs a CPU of its own")
def test_over_memif(namespace, tmp_path):
    results = compare(namespace, tmp_path, "--memif", "--workload", "small6", "--seconds", "0.2")
    assert_all_forwarded(results)
    assert "memif" in results["method"]["ports"]


@contextmanager
def outside_generator(namespace, captures):
    """Replays each capture into wireN, as a user's generator would."""
    def replay():
        while not done.wait(0.002):
            for wire, some in zip(wires, frames):
                for frame in some:
                    wire.send(frame)

    frames = [[frame for frame, _ in RawPcapReader(str(capture))][:32] for capture in captures]
    with namespace.entered():
        wires = [socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0) for _ in captures]
    for port, wire in enumerate(wires):
        wire.bind((f"wire{port}", 0))
    done, thread = threading.Event(), threading.Thread(target=replay)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        for wire in wires:
            wire.close()


@slow
def test_on_a_users_ports_with_an_outside_generator(namespace, tmp_path):
    namespace.silence()
    for port in (0, 1):
        namespace.ip(f"link add wire{port} up type veth peer name nic{port}",
                     f"link set nic{port} up")
    captures = workload.make("small4", tmp_path, 1, None, 64).write_captures(tmp_path)
    with outside_generator(namespace, captures):
        results = compare(namespace, tmp_path / "out", "--seconds", "0.3", "--ports",
                          "net_af_packet0,iface=nic0", "net_af_packet1,iface=nic1")
    assert_all_forwarded(results)
    for capture in captures:
        assert (tmp_path / "out" / capture.name).read_bytes() == capture.read_bytes()


@slow
@pytest.mark.parametrize("edit, complaint", [
    ("/^198.19.3.0/s/198.18.1.2/198.18.0.1/", r"fwd forwarded wrongly on small4: \d+ of \d+"),
    ("/^198.19.3.0/s/198.18.1.2/198.18.1.4/", r"fwd forwarded wrongly on small4: \d+ of \d+"),
    ("s,^198.19.3.0.*,blackhole 198.19.3.0/24,", r"fwd received \d+ packets .* sent only"),
], ids=["wrong_port", "wrong_neighbor", "dropped"])
def test_one_wrong_route_fails_the_run(namespace, tmp_path, edit, complaint):
    faulty = tmp_path / "faulty"
    faulty.write_text(f"""#!/bin/sh
[ "$1" != --config ] || sed -i '{edit}' "$(dirname "$2")/routes"
exec {FWD} "$@"
""")
    faulty.chmod(0o755)
    with pytest.raises(LabError, match=complaint):
        compare(namespace, tmp_path, "--fwd", faulty, "--no-rivals", "--workload", "small4")
    assert not (tmp_path / "results.json").exists()


@pytest.mark.parametrize("arguments, complaint", [
    ("quickest", "no study 'quickest' runs on the simulated NIC: choose from versus"),
    ("polling --memif", "no study 'polling' runs on memif"),
    ("--frame-size 63", "63 is not between 64 and 1518"),
    ("--workload nat4 --memif", "nat4 runs only on the simulated NIC"),
    ("latency --workload acl6", "'latency' needs a workload without a ruleset"),
    ("--table /nowhere", "/nowhere is not a file"),
    ("--baseline /etc", "/etc is not an executable file"),
    ("--cpus 1000", "CPU 1000 is not online"),
    ("--ports net_null0 net_null0", "two different devices"),
])
def test_bad_options_are_refused(arguments, complaint):
    with pytest.raises(LabError, match=complaint):
        run(COMPARE, *arguments.split())


def test_a_prefix_file_is_filtered_and_its_faults_are_placed(tmp_path):
    path = tmp_path / "table"
    path.write_bytes(b"\xef\xbb\xbf100.64.0.0/10 via x\r\n# note\n\n127.0.0.0/8\n100.64.0.1/32\n")
    found = prefixes.from_file(4, path)
    assert [prefixes.text(4, *prefix) for prefix in found] == ["100.64.0.0/10"]
    with pytest.raises(LabError, match="no routable IPv6 prefix"):
        prefixes.from_file(6, path)
    path.write_text("100.64.0.0/10\n100.300.0.0/16\n")
    with pytest.raises(LabError, match="table:2: 100.300.0.0/16 is not a prefix"):
        prefixes.from_file(4, path)


def test_refreshing_a_page_replaces_only_its_own_part():
    page = "a\n<!-- compare x -->\n{}<!-- end -->\n<!-- compare x-memif -->\nold\n<!-- end -->\n"
    assert replace_part(page.format("old\n"), "compare x", "\\1 new\n") \
        == page.format("\\1 new\n")
