"""Restarting fwd, and keeping traffic going meanwhile or through any other change."""

import re
import resource
import select
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from threading import Event

import pytest
from lab.daemon import Daemon, is_sanitized
from lab.waiting import PATIENCE, LabError, wait_for

from rig.descriptors import netlink_sockets
from rig.plan import PORTS


def restart(router, how):
    """Only the wires are made anew, as they go with net_tap."""
    router.daemon.stop(how)
    router.daemon = router.enter_context(Daemon(router.outside, router.folder, router.sections()))
    for port in PORTS:
        router.add_wire(port)


def waiting_on(wire):
    frames = []
    while select.select([wire], [], [], 0)[0]:
        frames.append(wire.recv(2000))
    return frames


@contextmanager
def sending(router, frames, pause=0.002):
    """Sends the frames to em0 over and over."""
    def send():
        while not done.wait(pause):
            for frame in frames:
                with suppress(OSError):  # nothing takes them while a port is being set up
                    router.wire(0).send(frame)

    done = Event()
    with ThreadPoolExecutor(1) as pool:
        sender = pool.submit(send)
        try:
            yield
        finally:
            done.set()
        sender.result()


def drain(fwd, frames):
    """Returns what came out, once fwd has dealt with all that sending() sent of these frames.

    Each is followed down its queue by a copy that is cut short, and sent again if that was full.
    """
    def cut_short():
        return fwd.stats()["totals"]["drops"]["bad_length"]

    def has_arrived(frame):
        before = cut_short()
        fwd.wire(0).send(frame[:-1])
        with suppress(LabError):
            return wait_for("one frame", lambda: cut_short() > before, PATIENCE / 6)

    for frame in set(frames):
        wait_for("the queue to empty", partial(has_arrived, frame))
    return fwd.exchange([])


def deafen(pid):
    """Takes a process's netlink sockets out of the group that hears of IPv4 routes."""
    sol_netlink, drop_membership, ipv4_routes = 270, 2, 7
    with netlink_sockets(pid, socket.NETLINK_ROUTE) as sockets:
        for sock in sockets:
            sock.setsockopt(sol_netlink, drop_membership, ipv4_routes)


def cap_memory(pid):
    """Lets a process have no more than it has. Returns the function that lifts the cap."""
    if is_sanitized():
        pytest.skip("the sanitizers cannot run under a memory cap")
    in_use = int(re.search(r"VmData:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) << 10
    resource.prlimit(pid, resource.RLIMIT_DATA, (in_use, resource.RLIM_INFINITY))
    return partial(resource.prlimit, pid, resource.RLIMIT_DATA, (resource.RLIM_INFINITY,) * 2)
