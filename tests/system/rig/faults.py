"""Holding one of fwd's threads at a chosen point, and making its netlink sockets overflow."""

import ctypes
import os
import socket
import struct
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from lab.waiting import PATIENCE, LabError, wait_for

from rig.descriptors import netlink_sockets

NETLINK_NETFILTER, NFTABLES_GROUPS, CONNTRACK_GROUPS = 12, 1 << 6, 0b111
SYS_SENDTO, SYS_EPOLL_WAIT = 44, 232
PTRACE_DETACH, PTRACE_SYSCALL, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 24, 0x4206, 0x4207
ALL_CHILDREN = 0x40000000
LIBC = ctypes.CDLL(None)


class HeldThread:
    """Entering it stops the thread where it waits for work. All other threads go on."""

    def __init__(self, fwd, name):
        self._pid = fwd.daemon.pid
        self.id = wait_for(f"the thread {name}", lambda: next(
            (int(comm.parent.name) for comm in Path(f"/proc/{self._pid}/task").glob("*/comm")
             if comm.read_text() == f"{name}\n"), None))
        self._is_held = False

    def __enter__(self):
        self._ptrace(PTRACE_SEIZE)
        self._is_held = True
        self._resume(PTRACE_INTERRUPT)
        self._run_until("wait for work", lambda number, _: number == SYS_EPOLL_WAIT)
        return self

    def __exit__(self, *_):
        self.release()

    def release(self):
        if self._is_held:
            self._ptrace(PTRACE_DETACH)
        self._is_held = False

    def await_death(self):
        """Its process cannot end before this."""
        while os.WIFSTOPPED(os.waitpid(self.id, ALL_CHILDREN)[1]):
            pass
        self._is_held = False

    def run_past(self, kind, is_dump):
        """Until it has sent such a netlink request, and has yet to read the answer."""
        def is_wanted(number, arguments):
            if number != SYS_SENDTO:
                return False
            with open(f"/proc/{self._pid}/mem", "rb", buffering=0) as memory:
                sent_kind, flags = struct.unpack("4xHH", os.pread(memory.fileno(), 8, arguments[1]))
            return (sent_kind, flags & 0x300 == 0x300) == (kind, is_dump)

        self._resume(PTRACE_SYSCALL)
        self._run_until(f"send a request of type {kind:#x}", is_wanted)
        self._resume(PTRACE_SYSCALL)

    def _run_until(self, what, is_wanted):
        call = Path(f"/proc/{self._pid}/task/{self.id}/syscall")
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            number, *arguments = call.read_text().split()
            if is_wanted(int(number), [int(word, 16) for word in arguments]):
                return
            self._resume(PTRACE_SYSCALL)
        raise LabError(f"the thread did not {what}")

    def _resume(self, request):
        self._ptrace(request)
        os.waitpid(self.id, ALL_CHILDREN)

    def _ptrace(self, request):
        assert LIBC.ptrace(request, self.id, None, None) == 0


@contextmanager
def overflowing(fwd, groups):
    """Its sockets hold only the first few notifications. Their thread must stand still."""
    force_size, memory_info, drops_at = 33, 55, 8 * 4

    def drops():
        return sum(struct.unpack_from("I", sock.getsockopt(socket.SOL_SOCKET, memory_info, 64),
                                      drops_at)[0] for sock in sockets)

    with netlink_sockets(fwd.daemon.pid, NETLINK_NETFILTER) as copies, ExitStack() as stack:
        sockets = [sock for sock in copies if sock.getsockname()[1] == groups]
        before = drops()
        for sock in sockets:
            size = sock.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)
            stack.callback(sock.setsockopt, socket.SOL_SOCKET, force_size, size // 2)
            sock.setsockopt(socket.SOL_SOCKET, force_size, 0)
        yield
        assert drops() > before
