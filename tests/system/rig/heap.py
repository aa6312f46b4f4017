"""Counts what fwd holds from malloc, or denies one of its threads any more. See madeup/heap."""

import struct
from contextlib import contextmanager

from lab.daemon import BUILD

LIBRARY = BUILD / "tests/system/madeup/heap/heap.so"
COUNTS = struct.Struct("2q")


class Heap:
    """`launcher` is for Daemon. ASan has a malloc of its own, and cannot be used with it."""

    def __init__(self, folder):
        assert LIBRARY.exists(), f"build {LIBRARY}"
        self._file = folder / "heap"
        self.launcher = ["env", f"LD_PRELOAD={LIBRARY}", f"HEAP_COUNTS={self._file}"]

    def in_use(self):
        """Blocks and bytes."""
        return COUNTS.unpack_from(self._file.read_bytes())

    @contextmanager
    def denied_to(self, thread_id):
        self._set_starved(thread_id)
        try:
            yield
        finally:
            self._set_starved(0)

    def _set_starved(self, thread_id):
        with self._file.open("r+b") as file:
            file.seek(COUNTS.size)
            file.write(struct.pack("q", thread_id))
