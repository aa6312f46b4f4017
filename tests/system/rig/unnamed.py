"""A network namespace as a container's runtime may hold it: with no name, number or process."""

import os
from pathlib import Path

from lab.namespace import CLONE_NEWNET, LIBC, Namespace


class UnnamedNamespace(Namespace):
    """Its `name` is a path, which `ip` takes after `netns` as well."""

    def __enter__(self):
        self.path = Path("/proc/thread-self/ns/net")
        with self.entered():
            assert LIBC.unshare(CLONE_NEWNET) == 0
            self._descriptor = os.open(self.path, os.O_RDONLY)
        self.name = f"/proc/{os.getpid()}/fd/{self._descriptor}"
        self.path = Path(self.name)
        return self

    def delete(self):
        os.close(self._descriptor)
