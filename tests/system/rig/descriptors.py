"""The files that a running process has open. It may close any of them while they are listed."""

import ctypes
import os
import re
import socket
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

SYS_PIDFD_GETFD = 438


def watched_inodes(pid):
    """Those of the files in all the process's epoll sets."""
    lines = ""
    for info in Path(f"/proc/{pid}/fdinfo").iterdir():
        with suppress(FileNotFoundError):
            lines += info.read_text()
    return {int(inode, 16) for inode in re.findall(r"(?m)^tfd:.* ino:([0-9a-f]+)", lines)}


def xdp_inodes(pid):
    """Those of the process's AF_XDP sockets."""
    inodes = set()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            if link.is_socket() and os.getxattr(link, "system.sockprotoname") == b"XDP\0":
                inodes.add(link.stat().st_ino)
    return inodes


def _as_socket(descriptor):
    """Python cannot find out the family of an AF_XDP socket, so it is asked for under any."""
    sock = socket.socket(socket.AF_UNIX, fileno=descriptor)
    return socket.socket(sock.getsockopt(socket.SOL_SOCKET, socket.SO_DOMAIN), fileno=sock.detach())


@contextmanager
def copies_of_sockets(pid):
    """Shares all the sockets of a process, as a child does until it has closed them."""
    process = os.pidfd_open(pid)
    with ExitStack() as stack:
        stack.callback(os.close, process)
        copies = [ctypes.CDLL(None).syscall(SYS_PIDFD_GETFD, process, int(link.name), 0)
                  for link in Path(f"/proc/{pid}/fd").iterdir() if link.is_socket()]
        yield [stack.enter_context(_as_socket(copy)) for copy in copies if copy >= 0]


@contextmanager
def netlink_sockets(pid, protocol):
    """Copies of those that a process has of one protocol."""
    with copies_of_sockets(pid) as copies:
        yield [sock for sock in copies
               if (sock.family, sock.proto) == (socket.AF_NETLINK, protocol)]
