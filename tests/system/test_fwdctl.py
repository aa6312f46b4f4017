"""fwdctl tells the truth, and helps with its own use."""

import json
import os
import socket
import subprocess

import pytest
from lab.daemon import FWD, FWDCTL, TOP
from lab.namespace import run
from lab.waiting import PATIENCE

from rig.control import answer, background, connection, fwdctl, refusal, reply_to
from rig.frames import arriving, udp
from rig.pair import fwd_router
from rig.plan import PORTS, ROUTER, V4, mac


@pytest.fixture(scope="module")
def fwd():
    with fwd_router() as router:
        yield router


def test_stats_describe_the_ports(fwd):
    described = [(port["name"], port["driver"], port["mac"], port["link"], port["mtu"])
                 for port in fwd.stats()["ports"]]
    assert described == [(f"em{port}", "net_tap", mac(port, ROUTER), True, 1500) for port in PORTS]


def test_each_packet_is_counted_on_its_own_port(fwd):
    before = fwd.at_rest()
    fwd.exchange([arriving(udp(V4, V4.far(1), size=100))] * 5
                 + [arriving(udp(V4, V4.far(1), size=100, version=5), 2)] * 3
                 + [arriving(udp(V4, V4.far(1), size=100, ttl=1), 2)] * 2)
    after = fwd.at_rest()

    def grown(read):
        return [read(new) - read(old) for old, new in zip(before["ports"], after["ports"])]

    assert grown(lambda port: port["received"]) == [5, 0, 5]
    assert grown(lambda port: port["rx_bytes"]) == [5 * 114, 0, 5 * 114]
    assert grown(lambda port: port["sent"] - port["from_linux"]) == [0, 5, 0]
    assert grown(lambda port: port["drops"]["bad_version"]) == [0, 0, 3]
    assert grown(lambda port: port["punts"]["ttl_expired"]) == [0, 0, 2]
    for key in ("received", "from_linux", "sent", "punted", "consumed", "dropped"):
        assert after["totals"][key] == sum(port[key] for port in after["ports"])
    assert after["totals"]["received"] == sum(worker["received"] for worker in after["workers"])


def test_text_stats_name_the_ports_and_the_losses(fwd):
    fwd.exchange([arriving(udp(V4, V4.far(1), ihl=3))])
    text = fwd.daemon.ask("stats")
    assert all(word in text for word in ("em0", "em1", "em2", "bad_header_length"))


def test_no_daemon_is_an_error_that_names_the_socket(tmp_path):
    with socket.socket(socket.AF_UNIX) as abandoned:
        abandoned.bind(str(tmp_path / "stale.sock"))
    for path in (tmp_path / "absent.sock", tmp_path / "stale.sock"):
        result = fwdctl(path, "stats")
        assert (result.returncode > 0, result.stdout) == (True, "")
        assert str(path) in result.stderr


@pytest.mark.parametrize("line, hint", [
    ("frobnicate", "frobnicate"), ("--json frobnicate", "frobnicate"), ("stast", "stats"),
    ("--frobnicate stats", "--frobnicate"), ("stats surplus", "surplus"), ("", "--help"),
    ("stats -x", "-x"), ("netstat -I", "needs a value"), ("netstat -I em9", "em9"),
    ("netstat -w soon", "soon"), ("netstat -w 0", "seconds"), ("netstat -q -1", "whole number"),
    ("netstat -I em0 -I em1", "twice"), ("top", "needs a terminal"), ("help nothing", "nothing"),
])
def test_a_bad_command_is_an_error(fwd, line, hint):
    assert hint in refusal(fwd, *line.split())


def test_common_flags_may_follow_the_command_and_the_socket_may_be_in_the_environment(fwd):
    wanted = ["em0", "em1", "em2"]
    for command in ([FWDCTL, "ports", "--json", f"--socket={fwd.daemon.socket}"],
                    ["env", f"FWD_SOCKET={fwd.daemon.socket}", FWDCTL, "--json", "ports"]):
        assert [port["name"] for port in json.loads(run(*command))] == wanted


def test_ports_are_listed_with_their_devices(fwd):
    rows = [line.split() for line in fwd.daemon.ask("ports").splitlines()[1:]]
    assert [(*row[:4], *row[-3:]) for row in rows] == [
        (f"em{port}", "up", "1500", mac(port, ROUTER), "fast", "net_tap",
         f"net_tap{port},iface=wire{port}") for port in PORTS]


def test_netstat_has_the_columns_of_freebsd_and_loses_no_packet_between_lines(fwd):
    with background(fwd, "netstat", "-I", "em0", "-w", "0.05") as netstat:
        assert [netstat.stdout.readline() for _ in range(2)] == [
            "            input            em0           output\n",
            "   packets  errs idrops      bytes    packets  errs      bytes colls\n"]
        fwd.exchange([arriving(udp(V4, V4.far(1), size=100))] * 7
                     + [arriving(udp(V4, V4.far(1), size=100, version=5))] * 2
                     + [arriving(udp(V4, V4.far(1), size=100), 2)])
        rows = []
        while sum(row[0] for row in rows) < 9 or rows[-1][0] != 0:
            words = netstat.stdout.readline().split()
            rows += [list(map(int, words))] if words[0].isdigit() else []
    assert [sum(column) for column in zip(*rows)][:4] == [9, 0, 2, 9 * 114]


def test_netstat_stops_after_its_count(fwd):
    assert len(fwd.daemon.ask("netstat", "-dhw", "0.01", "-q", "3").splitlines()) == 2 + 3
    lines = fwd.daemon.ask("--json", "netstat", "-w", "0.01", "-q", "2").splitlines()
    assert [json.loads(line)["received_packets"] for line in lines] == [0, 0]


def test_netstat_without_an_interval_gives_totals(fwd):
    fwd.exchange([arriving(udp(V4, V4.far(1)), 2)])
    received = fwd.port_stats(2)["received"]
    heading, row = map(str.split, fwd.daemon.ask("netstat", "-i", "-I", "em2").splitlines())
    assert heading == "Name Mtu Network Address Ipkts Ierrs Idrop Opkts Oerrs Coll".split()
    assert row[:5] == ["em2", "1500", "<Link#3>", mac(2, ROUTER), str(received)]
    assert answer(fwd, "netstat")[2]["received_packets"] == received


@pytest.mark.parametrize("typed, offers", [
    (["s"], {"stats", "set", "sockets", "sync"}), (["--j"], {"--json"}),
    (["xstats", ""], {"em0", "em1", "em2"}), (["stats", "--si"], {"--since-mark"}),
    (["ta"], {"talkers"}), (["talkers", "--l"], {"--limit"}),
    (["help", "net"], {"netstat"}), (["set", "h"], {"hz"}),
    (["netstat", "-I", ""], {"em0", "em1", "em2"}),
    (["capture", "--d"], {"--dropped", "--duration"}),
    (["capture", "--port", "=", "em0,em1"], {"em0,em1"}), (["capture", "-w", ""], {"FILES"}),
    (["capture", "--reason", "no_route,ttl"], {"no_route,ttl_expired"}), (["sync", ""], set()),
])
def test_bash_completes(fwd, typed, offers):
    script = f"""source {TOP}/app/fwdctl/completion/fwdctl.bash
        compopt() {{ echo FILES; }}
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _fwdctl "$1"
        echo "${{COMPREPLY[@]}}" """
    assert set(run("bash", "-c", script, "bash", FWDCTL, "--socket", fwd.daemon.socket,
                   *typed).split()) == offers


def test_an_answer_that_cannot_be_written_is_an_error(fwd):
    with open("/dev/full", "w") as full:
        result = subprocess.run([FWDCTL, "--socket", fwd.daemon.socket, "stats"], stdout=full,
                                stderr=subprocess.PIPE, text=True, env={**os.environ, "LANG": "C"})
    assert (result.returncode, "No space" in result.stderr) == (1, True)


@pytest.mark.parametrize("redirection", [">/dev/full", ">&-"])
@pytest.mark.parametrize("line", ["verify", "reload", "set", "--json sync", "--json routes",
                                  "netstat -w 0.1", "--json top -d 0.1",
                                  "capture --duration 1 -w -"])
def test_no_command_succeeds_without_its_output(fwd, line, redirection):
    result = subprocess.run(["sh", "-c", f'exec "$@" {redirection}', "sh", FWDCTL, "--socket",
                             fwd.daemon.socket, *line.split()],
                            capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 1 and "cannot write" in result.stderr


@pytest.mark.parametrize("flag", ["--help", "--version", "--check"])
def test_nor_does_fwd_itself(fwd, flag):
    with open("/dev/full", "w") as full:
        result = subprocess.run([FWD, "--config", fwd.daemon.config, flag], stdout=full,
                                stderr=subprocess.PIPE, text=True, timeout=PATIENCE)
    assert result.returncode == 1 and "cannot write" in result.stderr


def test_top_fails_if_fwd_has_gone_before_its_last_sample(fwd, tmp_path):
    """The socket answers once, as fwd did."""
    keyboard, terminal = os.openpty()
    with socket.socket(socket.AF_UNIX) as server, open(keyboard), open(terminal):
        server.bind(str(tmp_path / "sock"))
        server.listen()
        server.settimeout(PATIENCE)
        with subprocess.Popen([FWDCTL, "--socket", tmp_path / "sock", "top", "-d0.1", "-n1"],
                              stdin=terminal, stdout=terminal, stderr=subprocess.PIPE, text=True,
                              env={**os.environ, "TERM": "xterm"}) as top:
            with server.accept()[0] as client:
                server.close()
                client.sendall(json.dumps({"result": fwd.stats()}).encode() + b"\n")
                assert "cannot reach fwd" in top.communicate(timeout=PATIENCE)[1]
    assert top.returncode == 1


def test_settings_that_are_no_list_are_refused(fwd):
    with connection(fwd) as client:
        assert "list" in reply_to(client, "set", {"hz": "100"})["error"]


def test_the_client_does_not_load_dpdk():
    assert "librte" not in run("ldd", FWDCTL)
