"""Who may use the control socket, and that a bad client harms nothing."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, suppress

import pytest
from lab.daemon import FWDCTL
from lab.waiting import wait_for

from rig.control import connection, fwdctl, reply_to
from rig.descriptors import copies_of_sockets, watched_inodes
from rig.pair import fwd_router
from rig.routers import FwdRouter

CLIENTS_MAX = 32
NOBODY, GROUP = 65534, 54321


@pytest.fixture(scope="module")
def fwd():
    with fwd_router() as router:
        yield router


def as_nobody(fwd, groups):
    """The build may lie where only root can go, so it runs a copy."""
    fwd.folder.chmod(0o755)
    command = [shutil.copy(FWDCTL, fwd.folder), "--socket", fwd.daemon.socket, "stats"]
    return subprocess.run(command, user=NOBODY, group=NOBODY, extra_groups=groups,
                          capture_output=True, text=True)


def test_the_socket_is_for_root_alone(fwd):
    result = as_nobody(fwd, [0, GROUP])
    assert (result.returncode, "socket_group" in result.stderr) == (1, True)


def test_socket_group_lets_in_its_members_and_nobody_else():
    with fwd_router(sections={"fwd": {"socket_group": GROUP}}) as fwd:
        assert as_nobody(fwd, [GROUP]).returncode == 0
        assert as_nobody(fwd, [0, GROUP + 1]).returncode == 1


@pytest.mark.parametrize("sent", [b"", b"sta", b"\xff\0{]\n", b"x" * 20000, b"[" * 9000 + b"\n"],
                         ids=["silent", "unfinished", "garbled", "endless", "deep"])
def test_a_bad_client_holds_up_no_other(fwd, sent):
    with connection(fwd) as client:
        client.send(sent)
        assert fwdctl(fwd.daemon.socket, "stats").returncode == 0
    assert fwdctl(fwd.daemon.socket, "sync").returncode == 0


def test_a_request_that_is_too_long_is_told_the_limit(fwd):
    with connection(fwd) as client:
        client.send(b" " * 20000)
        assert "at most 16384 bytes" in json.loads(client.recv(1000))["error"]


def test_a_request_may_end_with_the_stream_in_place_of_a_newline(fwd):
    with connection(fwd) as client:
        client.send(b'{"command": "sync"}')
        client.shutdown(socket.SHUT_WR)
        assert json.loads(client.recv(1000)) == {"result": {}}


@pytest.mark.parametrize("command", ["capture", "set", "stats", "sync", "unheard of"])
def test_arguments_of_the_wrong_shape_get_an_answer(fwd, command):
    keys = ("ports", "points", "reasons", "snaplen", "filter", "after", "prefix", "destination")
    for value in (None, 7, "x", [None, 7], {"a": []}):
        for arguments in (value, *({key: value} for key in keys)):
            with connection(fwd) as client:
                assert set(reply_to(client, command, arguments)) in ({"result"}, {"error"})


def test_silent_clients_give_up_their_places_and_are_dropped_in_the_end(fwd):
    with ExitStack() as stack:
        clients = [stack.enter_context(connection(fwd)) for _ in range(3 * CLIENTS_MAX)]
        wait_for("a place", lambda: fwdctl(fwd.daemon.socket, "stats").returncode == 0)
        with_place = [client for client in clients if is_open(client)]
        assert 0 < len(with_place) < CLIENTS_MAX, "the place was had while they still waited"
        assert sum(b"too many clients" in client.recv(1000) for client in clients) >= CLIENTS_MAX
        assert not any(map(is_open, clients))


def is_open(client):
    with client.dup() as copy:
        copy.setblocking(False)
        try:
            copy.recv(1, socket.MSG_PEEK)
        except BlockingIOError:
            return True
    return False


def test_stalled_clients_do_not_delay_the_exit():
    with FwdRouter() as fwd, connection(fwd) as silent, connection(fwd) as capture:
        assert "result" in reply_to(capture, "capture", {"points": ["in", "out"]})
        assert is_open(silent)
        assert fwd.daemon.stop() == 0
        assert not fwd.daemon.socket.exists()


def test_a_client_is_forgotten_even_if_another_process_has_a_copy_of_its_socket(fwd):
    """Or its next event would write into freed memory."""
    pid = fwd.daemon.pid
    with connection(fwd) as client:
        client.bind("")  # to a name of Linux's choice, by which fwd's end is found
        fwd.daemon.ask("stats")  # comes later, so the first has been accepted
        with copies_of_sockets(pid) as copies:
            inode, = (os.fstat(copy.fileno()).st_ino for copy in copies
                      if copy.family == socket.AF_UNIX and peer_of(copy) == client.getsockname())
            assert inode in watched_inodes(pid)
            client.close()
            wait_for("the watch to end", lambda: inode not in watched_inodes(pid))


def peer_of(sock):
    with suppress(OSError):
        return sock.getpeername()
