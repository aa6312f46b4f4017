"""The parts of the manual that benchmarks write, each marked <!-- COMMAND STUDY -->…<!-- end -->.

A part holds only figures. docs/runs.json records the run behind each, with a digest of its text,
so that a part which has changed in any other way is credited to no run. docs/performance.md names
the latest run, and lists the parts that are not from it.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from bench.headline import SOURCES, headline
from bench.result import text_table
from lab.daemon import TOP

PART = re.compile(r"<!-- ((?:compare|tcp-experiments) [\w-]+) -->(.*?)<!-- end -->", re.DOTALL)
UNKNOWN = "not recorded"


class Run(NamedTuple):
    fwd: str
    machine: str
    settings: str = ""  # those that are not the defaults

    @staticmethod
    def on(machine: Mapping[str, str], settings: Iterable[str] = ()) -> "Run":
        return Run(machine["fwd"], "; ".join(fact for key, fact in machine.items() if key != "fwd"),
                   ", ".join(settings))


def replace_part(page: str, marker: str, text: str) -> str:
    return re.sub(rf"(<!-- {marker} -->).*?(<!-- end -->)",
                  lambda part: f"{part[1]}{text}{part[2]}", page, flags=re.DOTALL)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


class Manual:
    def __init__(self, top: Path = TOP) -> None:
        self._readme, self.docs = top / "README.md", top / "docs"
        self._file = self.docs / "runs.json"
        self._records = json.loads(self._file.read_text())
        self._parts = {marker: (page, text) for page in sorted(self.docs.glob("*.md"))
                       for marker, text in PART.findall(page.read_text())}

    def publish(self, marker: str, text: str, run: Run) -> bool:
        """Returns whether any page has that part."""
        if marker not in self._parts:
            return False
        page, _ = self._parts[marker]
        self._parts[marker] = page, text
        self._write(page, marker, text)
        self._records["latest"] = {"fwd": run.fwd, "machine": run.machine}
        self._records["parts"][marker] = {**run._asdict(), "digest": digest(text)}
        self._file.write_text(json.dumps(self._records, indent=1, sort_keys=True) + "\n")
        self.summarize()
        return True

    def summarize(self) -> None:
        """Rewrites the two parts that follow from all the others."""
        latest = Run(**self._records["latest"])
        self._write(self.docs / "performance.md", "runs", f"\n{self._account(latest)}")
        self._write(self._readme, "headline", "\n" + headline(
            [self._parts[marker][1] for marker in SOURCES],
            is_current=all(self._run_of(marker) == latest for marker in SOURCES)))

    def _write(self, page: Path, marker: str, text: str) -> None:
        page.write_text(replace_part(page.read_text(), marker, text))

    def _run_of(self, marker: str) -> Run:
        record = self._records["parts"].get(marker, {})
        if record.get("digest") != digest(self._parts[marker][1]):
            return Run(UNKNOWN, UNKNOWN)
        return Run(record["fwd"], record["machine"], record["settings"])

    def _links(self, markers: Sequence[str]) -> str:
        by_page: dict[str, list[str]] = {}
        for marker in markers:
            by_page.setdefault(self._parts[marker][0].name, []).append(marker.split()[1])
        return ", ".join(f"[{', '.join(names)}]({page})" for page, names in by_page.items())

    def _account(self, latest: Run) -> str:
        empty = [marker for marker, (_, text) in self._parts.items() if not text.strip()]
        runs: dict[Run, list[str]] = {}
        for marker in self._parts:
            if marker not in empty:
                runs.setdefault(self._run_of(marker), []).append(marker)
        current, where = runs.pop(latest, []), f"{latest.fwd}, on: {latest.machine}"
        paragraphs = [f"Every study's figures are of {where}.\n"]
        if runs:
            known = latest.machine.split("; ")
            paragraphs = [
                f"The latest figures are of {where}."
                + (f" They are those of {self._links(current)}.\n" if current else "\n"),
                "These are of another commit or machine, or have other settings than the defaults. "
                "Do not compare their rates with those of other tables.\n",
                text_table([["Studies", "Commit", "What else differs"], *(
                    [self._links(markers), run.fwd.removeprefix("fwd "), "; ".join(
                        fact for fact in (*run.machine.split("; "), run.settings)
                        if fact and fact not in known)] for run, markers in runs.items())])]
        if empty:
            paragraphs.append(f"Not measured: {self._links(empty)}.\n")
        return "\n".join(paragraphs)
