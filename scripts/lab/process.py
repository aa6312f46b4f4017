"""Background programs that last as long as a `with` block."""

import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from lab.namespace import Namespace
from lab.waiting import PATIENCE, LabError, wait_for


class Process:
    """Started at once in `namespace`, with all of its output going to the file `log`."""

    def __init__(self, namespace: Namespace, command: Sequence[str | Path], log: Path) -> None:
        self.name = log.stem
        self._log = log
        with namespace.entered(), log.open("w") as output:
            # The death signal ends it even if the lab is killed before it can clean up.
            self._child = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *command], stdin=subprocess.PIPE,
                stdout=output, stderr=output, start_new_session=True)
        self.pid = self._child.pid

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def check_alive(self) -> None:
        if (status := self._child.poll()) is not None:
            raise LabError(f"{self.name} ended with status {status}:\n{self.log()[-2000:]}")

    def await_log(self, text: str) -> None:
        def logged() -> bool:
            self.check_alive()
            return text in self.log()

        try:
            wait_for(f"{self.name} to print '{text}'", logged)
        except LabError as error:
            self.check_alive()
            raise LabError(f"{error}:\n{self.log()[-2000:]}") from None

    def type(self, line: str) -> None:
        assert self._child.stdin
        os.write(self._child.stdin.fileno(), f"{line}\n".encode())

    def wait(self) -> int:
        """Returns the exit status, or minus the signal that ended it."""
        try:
            return self._child.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            self._child.kill()
            self._child.wait()
            raise LabError(f"{self.name} did not end, and was killed") from None

    def stop(self, how: signal.Signals = signal.SIGTERM) -> int:
        self._child.send_signal(how)
        if self._child.stdin:
            self._child.stdin.close()
        return self.wait()

    @contextmanager
    def paused(self) -> Iterator[None]:
        def stopped() -> bool:
            self.check_alive()
            return all(stat.read_text().rpartition(") ")[2][0] == "T"
                       for stat in Path(f"/proc/{self.pid}/task").glob("*/stat"))

        os.kill(self.pid, signal.SIGSTOP)
        try:
            wait_for(f"{self.name} to pause", stopped)
            yield
        finally:
            self._child.send_signal(signal.SIGCONT)
