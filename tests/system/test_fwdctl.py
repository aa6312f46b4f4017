"""fwdctl tells the truth, and a bad client harms nothing."""

import socket
import subprocess

import pytest
from lab.daemon import FWDCTL
from lab.waiting import PATIENCE

from rig.frames import arriving, udp
from rig.pair import fwd_router
from rig.plan import PORTS, ROUTER, V4, mac


@pytest.fixture(scope="module")
def fwd():
    with fwd_router() as router:
        yield router


def fwdctl(path, *words):
    return subprocess.run([FWDCTL, "--socket", path, *words], capture_output=True, text=True,
                          timeout=PATIENCE)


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


@pytest.mark.parametrize("words, hint", [
    (["frobnicate"], "frobnicate"), (["--json", "frobnicate"], "frobnicate"),
    (["--frobnicate", "stats"], "--frobnicate"), (["stats", "surplus"], "surplus"), ([], "--help"),
])
def test_a_bad_command_is_an_error(fwd, words, hint):
    result = fwdctl(fwd.daemon.socket, *words)
    assert (result.returncode > 0, result.stdout) == (True, "")
    assert hint in result.stderr


@pytest.mark.parametrize("sent", [b"", b"sta", b"\xff\0{]\n", b"x" * 20000],
                         ids=["silent", "unfinished", "garbled", "endless"])
def test_a_bad_client_holds_up_no_other(fwd, sent):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(fwd.daemon.socket))
        client.send(sent)
        assert fwdctl(fwd.daemon.socket, "stats").returncode == 0
    assert fwdctl(fwd.daemon.socket, "sync").returncode == 0
