"""A running fwd, and its control socket."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from lab.namespace import Namespace, run
from lab.process import Process
from lab.waiting import LabError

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

    def sync(self) -> None:
        """Returns once fwd has applied every change that Linux has announced."""
        self.ask("sync")

    def stats(self) -> Any:
        return json.loads(self.ask("--json", "stats"))
