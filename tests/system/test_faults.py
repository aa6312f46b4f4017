"""What goes wrong around a running fwd, and what it keeps of root's powers."""

import re
import signal
from pathlib import Path

import pytest
from lab.daemon import Daemon
from lab.waiting import wait_for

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


def capabilities(pid):
    return {int(re.search(r"CapPrm:\s*(\w+)", status.read_text())[1], 16)
            for status in Path(f"/proc/{pid}/task").glob("*/status")}


def test_every_thread_keeps_only_the_capabilities_that_it_needs(namespace, tmp_path):
    sections = {"port em0": {"device": "net_tap0"}, "service echo": service("echo", ECHO)}
    with Daemon(namespace, tmp_path, sections,
                launcher=["sh", "-c", 'fwd=$1; shift; exec "$fwd" --no-huge -- "$@"', "sh"]) as fwd:
        assert capabilities(fwd.pid) == {DAC_READ_SEARCH | NET_ADMIN | NET_RAW}
    with fwd_router(sections={"fwd": {"keep_twins": 1}}) as router:
        pid = router.daemon.pid
        assert capabilities(pid) == {DAC_READ_SEARCH | NET_ADMIN | NET_RAW | SYS_ADMIN}
        keeper = next(pid for pid in router.outside.run("ip", "netns", "pids",
                                                        router.outside.name).split()
                      if Path(f"/proc/{pid}").exists()
                      and Path(f"/proc/{pid}/comm").read_text() == "fwd-keeper\n")
        assert capabilities(keeper) == {0}
        router.callback(router.outside.end_processes)


@pytest.fixture
def keeping(namespace, tmp_path):
    """Starts an fwd whose twin outlives it, each time with a folder of its own."""
    def start(device="net_null0,no-rx=1"):
        folder = tmp_path / str(len(started))
        folder.mkdir()
        started.append(Daemon(namespace, folder, {"fwd": {"keep_twins": 600},
                                                  "port em0": {"device": device}}))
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
