"""The files that a running process has open. It may close any of them while they are listed."""

import os
import re
from contextlib import suppress
from pathlib import Path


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
