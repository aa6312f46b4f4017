"""What goes wrong around a running fwd, and what it keeps of root's powers."""

import os
import re
import signal
from pathlib import Path

import pytest
from lab.daemon import Daemon
from lab.namespace import run
from lab.waiting import wait_for

from rig import bpf
from rig.frames import arriving, leaving, udp
from rig.pair import fwd_router
from rig.plan import V4
from rig.routers import FwdRouter
from rig.served import ECHO, service

DAC_READ_SEARCH, NET_ADMIN, NET_RAW, SYS_ADMIN = (1 << bit for bit in (2, 12, 13, 21))


@pytest.mark.parametrize("xdp", [False, True], ids=["tap", "xdp"])
def test_the_other_ports_go_on_when_a_twin_is_deleted(xdp):
    with FwdRouter(xdp=xdp) as fwd:
        fwd.ip("link delete em2")
        fwd.live_ports.remove(2)
        fwd.daemon.await_log("em2: the twin has gone")
        packet = udp(V4, V4.far(1))
        fwd.wire(0).send(arriving(packet).data)
        wait_for("the packet", lambda: fwd.wire(1).recv(2048) == leaving(packet, 1).data)
        assert fwd.inside.forwarded() == 0
        assert fwd.daemon.stop() == 0


@pytest.mark.parametrize("redirection", [">&-", "> >(exit)", ">/dev/full"],
                         ids=["closed", "broken_pipe", "full"])
def test_it_forwards_with_nowhere_to_print(redirection):
    launcher = ["bash", "-c", f'exec "$@" <&- {redirection}', "bash"]
    with fwd_router(launcher=launcher, options=["--stats-period", "0.1"]) as fwd:
        wait_for("several periods", lambda: fwd.stats()["uptime_seconds"] >= 1)
        assert Path(f"/proc/{fwd.daemon.pid}/fd/0").readlink() == Path("/dev/null")
        packet = udp(V4, V4.far(1))
        assert fwd.exchange([arriving(packet)]) == [leaving(packet, 1)]


def test_it_goes_on_when_whoever_reads_its_output_stops(namespace, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDWR | os.O_NONBLOCK)
    fwd = Daemon(namespace, tmp_path, {"port em0": {"device": "net_null0,no-rx=1"}},
                 ["sh", "-c", f'exec "$@" >{pipe} 2>&1', "sh"], ["--stats-period", "0.1"])
    try:
        wait_for("fwd to start", lambda: fwd.socket.exists() and fwd.stats())
        with pytest.raises(BlockingIOError):
            while True:
                os.write(reader, b"x")
        then = fwd.stats()["uptime_seconds"]
        fwd.ask("reload")
        wait_for("several periods", lambda: fwd.stats()["uptime_seconds"] >= then + 1)
    finally:
        status = fwd.stop()
        os.close(reader)
    assert status == 0


def capabilities(pid):
    return {int(re.search(r"CapPrm:\s*(\w+)", status.read_text())[1], 16)
            for status in Path(f"/proc/{pid}/task").glob("*/status")}


def process_named(name, namespace):
    return next(int(pid) for pid in run("ip", "netns", "pids", namespace.name).split()
                if Path(f"/proc/{pid}").exists()
                and Path(f"/proc/{pid}/comm").read_text() == f"{name}\n")


def test_every_thread_keeps_only_the_capabilities_that_it_needs(namespace, tmp_path):
    sections = {"port em0": {"device": "net_tap0"}, "service echo": service("echo", ECHO)}
    with Daemon(namespace, tmp_path, sections,
                launcher=["sh", "-c", 'fwd=$1; shift; exec "$fwd" --no-huge -- "$@"', "sh"]) as fwd:
        assert capabilities(fwd.pid) == {DAC_READ_SEARCH | NET_ADMIN | NET_RAW}
    with fwd_router(sections={"fwd": {"keep_twins": 1}}) as router:
        pid = router.daemon.pid
        assert capabilities(pid) == {DAC_READ_SEARCH | NET_ADMIN | NET_RAW | SYS_ADMIN}
        assert capabilities(process_named("fwd-keeper", router.outside)) == {0}
        router.callback(router.outside.end_processes)


@pytest.mark.skipif(not bpf.has_netfilter_links(), reason="needs Linux 6.4")
def test_without_sys_admin_a_watcher_finds_netfilter_programs(namespace, tmp_path):
    def cause():
        fwd.sync()
        return fwd.stats()["ports"][0]["slow_path"]["ipv4"]

    with Daemon(namespace, tmp_path, {"port em0": {"device": "net_tap0"}},
                launcher=["sh", "-c", 'fwd=$1; shift; exec "$fwd" --no-huge -- "$@"', "sh"]) as fwd:
        watcher = process_named("fwd-bpf-watcher", namespace)
        assert cause() is None
        assert (capabilities(fwd.pid), capabilities(watcher)) \
            == ({DAC_READ_SEARCH | NET_ADMIN | NET_RAW}, {NET_ADMIN | SYS_ADMIN})
        with bpf.dropping_in_netfilter(namespace, V4):
            assert "BPF program on a netfilter hook" in cause()
        assert cause() is None
        os.kill(watcher, signal.SIGSTOP)
        wait_for("the silence to be noticed", lambda: "could not be read" in (cause() or ""))
        os.kill(watcher, signal.SIGCONT)
        wait_for("the fast path", lambda: cause() is None)
        os.kill(watcher, signal.SIGKILL)
        wait_for("the death to be noticed", lambda: "could not be read" in (cause() or ""))


@pytest.fixture
def keeping(namespace, tmp_path):
    """Starts an fwd whose twin outlives it, each time with a folder of its own."""
    def start(device="net_null0,no-rx=1", **sections):
        folder = tmp_path / str(len(started))
        folder.mkdir()
        started.append(Daemon(namespace, folder, {"fwd": {"keep_twins": 600},
                                                  "port em0": {"device": device}, **sections}))
        return started[-1]

    started = []
    yield start
    for fwd in started:
        fwd.stop()
    namespace.end_processes()


def test_a_kept_twin_is_for_the_next_fwd_and_outlasts_its_failure(keeping, namespace):
    with keeping() as first:
        link = namespace.ip("link show em0")
        rival = keeping()
        assert rival.wait() == 1 and "em0 already exists" in rival.log()
        first.stop(signal.SIGKILL)
    assert keeping("net_nothing0").wait() == 1
    with keeping() as last:
        assert "adopted" in last.log()
        assert namespace.ip("link show em0").split()[:3] == link.split()[:3]


def test_a_kept_twin_that_was_deleted_is_made_anew(keeping, namespace):
    with keeping():
        pass
    namespace.ip("link delete em0")
    with keeping() as fwd:
        assert "adopted" not in fwd.log() and "LOWER_UP" in namespace.ip("link show em0")


def test_a_restart_keeps_the_operators_mtu(keeping, namespace):
    with keeping():
        namespace.ip("link set em0 mtu 1400")
    with keeping() as fwd:
        assert fwd.stats()["ports"][0]["mtu"] == 1400


def test_a_takeover_that_fails_late_leaves_the_routes(keeping, namespace):
    routes = {"route": f"blackhole {V4.network(5)}"}
    with keeping(routes=routes):
        pass
    assert keeping(routes=routes, dashboard={"listen": f"{V4.far(9)}:80"}).wait() == 1
    assert routes["route"] in namespace.ip("route")


def test_a_twin_that_was_kept_without_carrier_gets_it_back(keeping, namespace):
    with keeping("net_tap0,iface=cable") as fwd:
        namespace.ip("link set cable down")
        fwd.await_log("link is down")
        namespace.ip("link set em0 down")
    with keeping("net_tap0,iface=cable"):
        namespace.ip("link set em0 up")
        wait_for("carrier", lambda: "LOWER_UP" in namespace.ip("link show em0"))
