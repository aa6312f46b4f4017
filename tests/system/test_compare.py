"""scripts/compare reports in the promised shape, and catches wrong forwarding. Never its speed."""

import json
import math
import os
import signal
import socket
import subprocess
import tempfile
import threading
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from bench import doubts, machine, main, prefixes, workload
from bench.options import STUDIES, parse
from bench.panel import MISSED, RECEIVED, Offer
from bench.plain_linux import PlainLinux
from bench.programs import ProgramUnderTest
from bench.result import read_table
from bench.session import Session
from bench.testbed import Testbed
from lab.daemon import FWD, TOP
from lab.namespace import run
from lab.waiting import LabError
from rig.manual import copy_manual, part
from rig.routers import CPUS
from scapy.utils import RawPcapReader

COMPARE = TOP / "scripts/compare"
BRIEFLY = ("--no-huge", "--rounds", "1", "--seconds", "0.02", "--scale", "0.01")
PROGRAMS = ("fwd", "l3fwd", "testpmd-io", "testpmd-mac")

slow = pytest.mark.slow
alone_or_with_rivals = pytest.mark.parametrize("only", [
    pytest.param(["--no-rivals"], id="alone"),
    pytest.param([], id="with_rivals", marks=pytest.mark.long)])


def compare_by_script(namespace, output, *arguments):
    """Returns results.json. Status 3 and 4 say only that the machine is loaded."""
    namespace.run("sh", "-c", '"$@" || case $? in 3 | 4) ;; *) exit 1; esac', "sh", COMPARE,
                  *BRIEFLY, "--output", output, *arguments)
    return json.loads((output / "results.json").read_text())


def compare(output, *arguments):
    """The same without the seconds that the script takes to start. --docs writes under `output`."""
    output.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="fwd-") as folder:
        main.compare(parse([*BRIEFLY, *map(str, ("--output", output, *arguments))]), Path(folder),
                     hugepages=False, top=output)
    return json.loads((output / "results.json").read_text())


def assert_all_forwarded(results, only_fwd=False):
    assert results["verified_packets"] > 0
    for row in results["studies"]["versus"]["rows"]:
        assert all(row[program] > 0 for program in (["fwd"] if only_fwd else PROGRAMS)), row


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
    results = compare_by_script(namespace, tmp_path, "--workload", "full4", "--table", table,
                                "--baseline", FWD)
    assert_all_forwarded(results)
    row, = results["studies"]["versus"]["rows"]
    assert (row["workload"], row["routes"]) == ("full4", 192)
    assert row["fwd/baseline"] == pytest.approx(row["fwd"] / row["baseline"])
    report, plot = (tmp_path / "report.md").read_text(), tmp_path / "versus.svg"
    for text in (report, "".join(ElementTree.parse(plot).getroot().itertext())):
        for word in (results["machine"]["processor"], "not a wire", *PROGRAMS):
            assert word in text
    assert Path("/proc/sys/vm/nr_hugepages").read_text() == hugepages


@slow
def test_a_disturbed_study_leaves_the_manual_alone(tmp_path, capsys):
    copy_manual(tmp_path)
    with subprocess.Popen(["taskset", "--cpu-list", str(CPUS[-1]), "timeout", "300", "sh", "-c",
                           "while :; do :; done"]) as hog:
        try:
            results = compare(tmp_path, "--no-rivals", "--workload", "small4", "--seconds", "0.1",
                              "--docs")
        finally:
            hog.terminate()
    assert any("fwd on small4 waited behind other tasks" in doubt
               for doubt in results["studies"]["versus"]["doubts"])
    assert "NOT TO BE TRUSTED" in (tmp_path / "report.md").read_text()
    assert "versus, which were not written to docs/" in capsys.readouterr().err
    for name in ("README.md", "docs/performance.md", "docs/runs.json", "docs/plots/versus.svg"):
        assert (tmp_path / name).read_text() == (TOP / name).read_text()


@slow
def test_a_trusted_study_gives_the_manual_its_table_and_no_targets(tmp_path, monkeypatch):
    monkeypatch.setattr(doubts, "MOST_TAKEN", math.inf)  # as the tests' machine is seldom quiet
    results = compare(copy_manual(tmp_path), "versus", "burst", "--no-rivals", "--workload",
                      "mixed", "--rounds", "2", "--seconds", "0.01", "--docs")
    text = part(tmp_path / "docs/tuning.md", "compare burst")
    assert [row["burst"] for row in read_table(text)] == [str(2**n) for n in range(10)]
    assert "±" in read_table(text)[-1]["over burst 1"]
    target, = results["studies"]["burst"]["targets"]
    assert target["claim"] in (tmp_path / "report.md").read_text() and target["claim"] not in text
    assert "mixed" in (tmp_path / "docs/plots/versus.svg").read_text()
    runs = part(tmp_path / "docs/performance.md", "runs")
    assert results["machine"]["fwd"] in runs and "no hugepages" in runs


@slow
def test_hugepages_are_reserved_for_as_many_programs_as_run(tmp_path):
    with machine.hugepages(2048) as available:
        if not available:
            pytest.skip("this machine gives no hugepages")
    before = (machine.HUGEPAGES / "nr_hugepages").read_text()
    load = workload.make("small4", tmp_path, 1, None, 64)
    session = Session(SimpleNamespace(ports=None, memif=False), tmp_path, hugepages=True)
    with session.running({name: ProgramUnderTest(name, load, CPUS[-1:], 64, 512)
                          for name in ("l3fwd-fib", "l3fwd-lpm", "testpmd-io", "fwd")}) as testbeds:
        assert all(testbed.hugepages and testbed.verified for testbed in testbeds.values())
    assert (machine.HUGEPAGES / "nr_hugepages").read_text() == before


@slow
def test_l3fwd_has_room_for_a_full_table_in_the_hugepages_reserved_for_it(tmp_path, monkeypatch):
    monkeypatch.setattr(ProgramUnderTest, "route_room", 2_000_000)
    l3fwd = ProgramUnderTest("l3fwd-fib", workload.make("small4", tmp_path, 1, None, 64),
                             CPUS[-1:], 64, 512)
    with machine.hugepages(l3fwd.megabytes(2)) as available:
        if not available:
            pytest.skip("this machine gives too few hugepages")
        session = Session(SimpleNamespace(ports=None, memif=False), tmp_path, hugepages=True)
        with session.running({"l3fwd": l3fwd}) as testbeds:
            assert testbeds["l3fwd"].verified


@pytest.mark.long
def test_every_sweep_fills_its_table(namespace, tmp_path):
    sweeps = [name for name in STUDIES if name not in ("versus", "firewall")]
    studies = compare_by_script(namespace, tmp_path, *sweeps, "--no-rivals", "--seconds",
                                "0.01")["studies"]
    assert list(studies) == sweeps
    for name, study in studies.items():
        assert len({tuple(row) for row in study["rows"]}) == 1, name
        assert (tmp_path / f"{name}.svg").exists() == bool(study["plot"])
    assert [row["burst"] for row in studies["burst"]["rows"]] == [2**n for n in range(10)]
    met = {target["claim"]: target["met"] for target in studies["polling"]["targets"]}
    assert met["what the cap loses is the port's missed count"]


@pytest.mark.long
def test_the_default_run_verifies_every_workload_beside_its_rivals(namespace, tmp_path):
    results = compare_by_script(namespace, tmp_path)
    assert_all_forwarded(results)
    study = results["studies"]["firewall"]
    assert [row["workload"] for row in study["rows"]] == workload.WITH_RULESETS
    assert all(row[program] > 0 for row in study["rows"] for program in (*PROGRAMS, "Linux"))
    assert len(study["targets"]) == 3


@slow
def test_fwd_is_verified_on_every_ruleset(tmp_path):
    rows = compare(tmp_path, "firewall", "--no-rivals")["studies"]["firewall"]["rows"]
    assert [row["workload"] for row in rows if row["fwd"] > 0] == workload.WITH_RULESETS


@slow
def test_a_ruleset_is_measured_beside_its_rivals_and_linux(tmp_path):
    study = compare(tmp_path, "firewall", "--workload", "nat4")["studies"]["firewall"]
    (row,), (_,) = study["rows"], study["targets"]
    assert all(row[program] > 0 for program in (*PROGRAMS, "Linux"))
    assert row["fwd/Linux"] == pytest.approx(row["fwd"] / row["Linux"])


@slow
@pytest.mark.parametrize("name, complaint", [("nat4", "Linux forwarded wrongly on nat4"),
                                             ("edge6", "Linux sent .* of edge6 in place of")])
def test_a_linux_without_the_ruleset_fails_the_run(tmp_path, name, complaint):
    load = workload.make(name, tmp_path, 1, 0.01, 64)
    load.policy = replace(load.policy, ruleset="")
    with ExitStack() as stack, pytest.raises(LabError, match=complaint):
        linux = PlainLinux(stack, load, CPUS[-1])
        for _ in range(100):  # a turn on a loaded machine may have too few packets to tell
            linux.capacity(0.05)


@slow
def test_an_fwd_that_escapes_the_firewall_fails_the_run(tmp_path):
    faulty = tmp_path / "faulty"
    faulty.write_text(f"""#!/bin/sh
[ "$1" != --config ] || sed -i '/^.fwd.$/a bypass = firewall' "$2"
exec {FWD} "$@"
""")
    faulty.chmod(0o755)
    with pytest.raises(LabError, match="fwd forwarded wrongly on acl4"):
        compare(tmp_path, "--fwd", faulty, "--no-rivals", "--workload", "acl4")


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
def test_trains_come_only_to_the_port_that_is_offered_them(tmp_path):
    load = workload.make("small4", tmp_path, 1, None, 64)
    testbed = Testbed(ProgramUnderTest("fwd", load, CPUS[-1:], 64, 512), tmp_path, hugepages=False)
    try:
        testbed.start_silent()
        counts = testbed.feed(Offer((1e6, 0), train=100, period=0.005), 0, 500)
    finally:
        testbed.stop()
    assert counts.total(RECEIVED, 1) + counts.total(MISSED, 1) == 0


@slow
@pytest.mark.skipif(len(CPUS) < 2, reason="the memif generator needs a CPU of its own")
@alone_or_with_rivals
def test_over_memif(tmp_path, only):
    results = compare(tmp_path, "--memif", "--workload", "small6", "--seconds", "0.2", *only)
    assert_all_forwarded(results, bool(only))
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
@alone_or_with_rivals
def test_on_a_users_ports_with_an_outside_generator(namespace, tmp_path, only):
    namespace.silence()
    for port in (0, 1):
        namespace.ip(f"link add wire{port} up type veth peer name nic{port}",
                     f"link set nic{port} up")
    captures = workload.make("small4", tmp_path, 1, None, 64).write_captures(tmp_path)
    with outside_generator(namespace, captures):
        results = compare_by_script(namespace, tmp_path / "out", "--seconds", "0.3", *only,
                                    "--ports", *(f"net_af_packet{n},iface=nic{n}" for n in (0, 1)))
    assert_all_forwarded(results, bool(only))
    for capture in captures:
        assert (tmp_path / "out" / capture.name).read_bytes() == capture.read_bytes()


@slow
@pytest.mark.parametrize("edit, complaint", [
    ("/^198.19.3.0/s/198.18.1.2/198.18.0.1/", r"fwd forwarded wrongly on small4: \d+ of \d+"),
    ("/^198.19.3.0/s/198.18.1.2/198.18.1.4/", r"fwd forwarded wrongly on small4: \d+ of \d+"),
    ("s,^198.19.3.0.*,blackhole 198.19.3.0/24,", r"fwd received \d+ packets .* sent only"),
], ids=["wrong_port", "wrong_neighbor", "dropped"])
def test_one_wrong_route_fails_the_run(tmp_path, edit, complaint):
    faulty = tmp_path / "faulty"
    faulty.write_text(f"""#!/bin/sh
[ "$1" != --config ] || sed -i '{edit}' "$(dirname "$2")/routes"
exec {FWD} "$@"
""")
    faulty.chmod(0o755)
    with pytest.raises(LabError, match=complaint):
        compare(tmp_path, "--fwd", faulty, "--no-rivals", "--workload", "small4")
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
def test_bad_options_are_refused(arguments, complaint, capsys):
    with pytest.raises(SystemExit):
        parse(arguments.split())
    assert complaint in capsys.readouterr().err


def test_the_script_refuses_them_too():
    with pytest.raises(LabError, match="no study 'quickest'"):
        run(COMPARE, "quickest")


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
