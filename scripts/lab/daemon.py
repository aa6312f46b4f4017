"""A running fwd, and its control socket."""

import json
import os
import socket
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from lab.namespace import Namespace, run
from lab.process import Process
from lab.waiting import PATIENCE, LabError

TOP = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("FWD_BUILD", TOP / "build")).resolve()
FWD, FWDCTL = (Path(os.environ.get("FWD_BINDIR", BUILD / "app" / name), name)
               for name in ("fwd", "fwdctl"))

# A config file: each section's keys, with a list for a key that repeats.
Sections = Mapping[str, Mapping[str, object]]


def is_sanitized() -> bool:
    return b"__asan_init" in FWD.read_bytes()


def config_text(sections: Sections) -> str:
    lines = []
    for section, keys in sections.items():
        lines.append(f"[{section}]")
        for key, value in keys.items():
            lines += [f"{key} = {one}" for one in (value if isinstance(value, list) else [value])]
    return "".join(f"{line}\n" for line in lines)


class Daemon(Process):
    """Keeps its config, log and socket in `folder`. Entering it waits until it is ready."""

    def __init__(self, namespace: Namespace, folder: Path, sections: Sections,
                 launcher: Sequence[str] = (), options: Sequence[str] = (),
                 binary: Path = FWD) -> None:
        self.socket = folder / "fwd.sock"
        self.config = folder / "fwd.conf"
        self.config.write_text(config_text(
            {**sections, "fwd": {**sections.get("fwd", {}), "socket": self.socket}}))
        super().__init__(namespace, [*launcher, binary, "--config", self.config, *options],
                         folder / "fwd.log")

    def __enter__(self) -> Self:
        try:
            self.await_log("fwd: ready")
        except BaseException:
            self.stop()
            raise
        return self

    def ask(self, *words: str) -> str:
        try:
            return run(FWDCTL, "--socket", self.socket, *words)
        except LabError:
            self.check_alive()
            raise

    def request(self, command: str) -> Any:
        """Asks on the socket, which is many times quicker than starting fwdctl."""
        try:
            with socket.socket(socket.AF_UNIX) as client, client.makefile("rb") as replies:
                client.settimeout(10 * PATIENCE)  # `sync` may wait for a large table
                client.connect(str(self.socket))
                client.sendall(json.dumps({"command": command}).encode() + b"\n")
                reply = json.loads(replies.readline())
        except (OSError, ValueError) as error:
            self.check_alive()
            raise LabError(f"fwd gave no answer to `{command}`: {error}") from None
        if "error" in reply:
            raise LabError(f"fwd refused `{command}`: {reply['error']}")
        return reply["result"]

    def sync(self) -> None:
        """Returns once fwd has applied every change that Linux has announced."""
        self.request("sync")

    def stats(self) -> Any:
        return self.request("stats")
