"""`fwdctl capture` shows what happened to packets, and never gets in their way."""

import json
import signal
import struct
import subprocess
from contextlib import ExitStack

import pytest
from lab.namespace import run
from lab.waiting import PATIENCE, wait_for

from rig.control import capturing, connection, finish, fwdctl, refusal, reply_to
from rig.frames import arriving, leaving, udp
from rig.pair import fwd_router
from rig.plan import V4, V6
from rig.routers import FwdRouter

PLAIN = udp(V4, V4.far(1), src="198.18.128.1")
EXPIRED = udp(V6, V6.far(1), src="2001:db8:8000::1", ttl=1)
BROKEN = udp(V4, V4.far(2), src="198.18.128.2", chksum=0x1234)
LARGE = udp(V4, V4.far(1), size=1500)


@pytest.fixture(scope="module")
def fwd(workers):
    with fwd_router(workers=workers) as router:
        yield router


def seen(fwd, frames, *words):
    with capturing(fwd, "--json", *words) as capture:
        fwd.exchange(frames)
        return list(map(json.loads, finish(capture)[0].splitlines()))


def tcpdump(path):
    return run("tcpdump", "-Z", "root", "-qnr", path).splitlines()


def test_a_packet_is_seen_as_it_came_and_as_it_left(fwd, family):
    packet = udp(family, family.far(1), size=333)
    assert [(one["port"], one["point"], bytes.fromhex(one["data"]))
            for one in seen(fwd, [arriving(packet)], "udp")] == [
        ("em0", "in", arriving(packet).data), ("em1", "out", leaving(packet, 1).data)]


@pytest.mark.parametrize("line, wanted", [
    ("--dropped", {("em2", "dropped", "bad_checksum")}),
    ("--punted", {("em0", "punted", "ttl_expired")}),
    ("--reason no_route,bad_checksum", {("em2", "dropped", "bad_checksum")}),
    ("--port em1,em2 udp", {("em1", "out", None), ("em2", "in", None)}),
    ("--out udp", {("em1", "out", None)}),
    ("--all ip6 and udp port 5000", {("em0", "in", None), ("em0", "punted", "ttl_expired")}),
    ("--all tcp", set()),
])
def test_only_what_is_asked_for_is_seen(fwd, line, wanted):
    packets = seen(fwd, [arriving(PLAIN), arriving(EXPIRED), arriving(BROKEN, 2)], *line.split())
    assert sorted((one["port"], one["point"], one["reason"]) for one in packets) == sorted(wanted)


def test_a_line_for_people_names_the_flow_and_the_reason(fwd):
    with capturing(fwd, "--punted", "-c", "1") as capture:
        fwd.exchange([arriving(EXPIRED)] * 3)
        output, captured, *_ = finish(capture, interrupt=False)
    assert captured == 1
    assert output.split(" ", 1)[1] == ("em0 punted  [2001:db8:8000::1]:4000 > "
                                       "[2001:db8:f01::7]:5000 UDP, ttl 1, 114 bytes: "
                                       "ttl_expired\n")


def test_tshark_reads_ports_directions_and_reasons_from_the_file(fwd, tmp_path):
    path = tmp_path / "all.pcapng"
    with capturing(fwd, "--json", "--all", "-s", "61", "-w", path, "udp") as capture:
        for frame in (arriving(PLAIN), arriving(BROKEN, 2)):
            fwd.exchange([frame])
        assert json.loads(finish(capture)[0]) == {"packets": 4, "lost": 0}
    fields = ("frame.interface_name", "frame.packet_flags_direction", "frame.len", "frame.cap_len",
              "ip.ttl", "frame.comment")
    rows = run("tshark", "-nr", path, "-T", "fields", *(f"-e{field}" for field in fields))
    assert [row.split("\t") for row in rows.splitlines()] == [
        ["em0", "0x00000001", "114", "61", "64", ""], ["em1", "0x00000002", "114", "61", "63", ""],
        ["em2", "0x00000001", "114", "61", "64", ""],
        ["em2", "", "114", "61", "64", "dropped bad_checksum: A wrong IPv4 header checksum"]]
    assert path.stat().st_mode & 0o777 == 0o600


def test_tcpdump_reads_a_pipe_and_its_going_ends_the_capture(fwd):
    with capturing(fwd, "--in", "-w", "-", "udp") as capture:
        with subprocess.Popen(["tcpdump", "-Z", "root", "-qnc", "1", "-r", "-"], text=True,
                              stdin=capture.stdout, stdout=subprocess.PIPE) as reader:
            capture.stdout.close()
            fwd.exchange([arriving(PLAIN)])
            assert "198.18.128.1.4000 > 198.19.1.7.5000" in reader.communicate(timeout=PATIENCE)[0]
        assert capture.wait(PATIENCE) == 0


def test_a_stalled_reader_loses_copies_but_no_packet_and_is_told_how_many(fwd, tmp_path):
    rounds, batch = 16, 400
    with capturing(fwd, "--in", "-w", tmp_path / "some", "udp") as capture:
        capture.send_signal(signal.SIGSTOP)
        for _ in range(rounds):
            assert fwd.exchange([arriving(LARGE)] * batch) == [leaving(LARGE, 1)] * batch
        capture.send_signal(signal.SIGCONT)
        _, captured, lost, _ = finish(capture)
    assert (captured + lost, lost > 0) == (rounds * batch, True)
    assert len(tcpdump(tmp_path / "some")) == captured


def test_a_full_disk_leaves_a_file_that_can_be_read(fwd, tmp_path):
    run("mount", "-t", "tmpfs", "-o", "size=16k", "small", tmp_path)
    try:
        with capturing(fwd, "--in", "-w", tmp_path / "full", "udp") as capture:
            fwd.exchange([arriving(LARGE)] * 30)
            _, captured, _, errors = finish(capture, status=1, interrupt=False)
        assert "No space left" in errors
        assert len(tcpdump(tmp_path / "full")) == captured == 10
    finally:
        run("umount", "--lazy", tmp_path)


def test_size_and_duration_are_bounds(fwd, tmp_path):
    with capturing(fwd, "--in", "--size", "8K", "-w", tmp_path / "small", "udp") as capture:
        fwd.exchange([arriving(LARGE)] * 30)
        assert "--size" in finish(capture, interrupt=False)[3]
    assert len(tcpdump(tmp_path / "small")) == 5
    fwd.daemon.ask("capture", "--duration", "0.05", "-w", str(tmp_path / "empty"), "tcp")
    assert tcpdump(tmp_path / "empty") == []


def test_four_run_at_once_and_one_that_is_killed_makes_room(fwd):
    with ExitStack() as stack:
        captures = [stack.enter_context(capturing(fwd, "--in", "udp")) for _ in range(4)]
        assert "4 captures" in refusal(fwd, "capture")
        captures.pop().kill()
        wait_for("room", lambda: fwdctl(fwd.daemon.socket, "capture", "--duration",
                                        "0.01").returncode == 0)
        fwd.exchange([arriving(PLAIN)] * 3)
        assert [finish(capture)[1:3] for capture in captures] == [(3, 0)] * 3


@pytest.mark.parametrize("line, hint", [
    ("--port em7", "em7"), ("--reason no_rout", "no_route"), ("udp and and", "syntax error"),
    ("--reason no_mbuf", "tcpdump"), ("--reason twin_refused", "--punted"),
    ("ip6 protochain 6", "loops"), ("-s many", "snaplen"), ("-c 0", "--count"),
    (" or ".join(f"host 2001:db8::{n}:1 and len == {n}" for n in range(1, 150)), "instructions"),
], ids=lambda value: value[:20])
def test_a_refused_capture_leaves_the_file_alone(fwd, tmp_path, line, hint):
    (tmp_path / "old").write_text("precious")
    assert hint in refusal(fwd, "capture", "-w", tmp_path / "old", *line.split())
    assert (tmp_path / "old").read_text() == "precious"


@pytest.mark.parametrize("program", [
    [(0x05, 0, 0, 2**32 - 1), (0x06, 0, 0, 1)], [(0xff, 0, 0, 0), (0x06, 0, 0, 1)],
    [(0x15, 9, 9, 0), (0x06, 0, 0, 1)], [(0x02, 0, 0, 99), (0x06, 0, 0, 1)], [(0x00, 0, 0, 0)], [],
], ids=["loop", "opcode", "jump", "store", "no_return", "empty"])
def test_no_unsound_filter_reaches_a_worker(fwd, program):
    text = b"".join(struct.pack("HBBI", *instruction) for instruction in program).hex()
    with connection(fwd) as client:
        assert "not valid BPF" in reply_to(client, "capture", {"filter": text})["error"]


def test_the_end_of_fwd_ends_the_capture():
    with FwdRouter() as fwd, capturing(fwd) as capture:
        assert fwd.daemon.stop() == 0
        assert "fwd has ended" in finish(capture, status=1, interrupt=False)[3]
