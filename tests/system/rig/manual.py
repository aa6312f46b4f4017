"""The manual's commands, and a copy of it for the benchmarks to write to."""

import re
import shlex
import shutil

from lab.daemon import TOP


def copy_manual(top):
    shutil.copytree(TOP / "docs", top / "docs")
    shutil.copy(TOP / "README.md", top)
    return top


def part(page, marker):
    return re.search(f"<!-- {marker} -->(.*?)<!-- end -->", page.read_text(), re.DOTALL)[1]


def blocks(page, heading=None):
    """The shell blocks of a page in docs/, or of one of its sections."""
    text = (TOP / "docs" / page).read_text()
    if heading:
        text, = (section for section in text.split("\n## ") if section.startswith(f"{heading}\n"))
    found = re.findall(r"^```sh\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert found, f"{page} has no commands there"
    return found


def written(page, path):
    """What the page's commands write to a file."""
    return re.search(f"^sudo tee {path} <<'END'\n(.*?)^END$", "".join(blocks(page)),
                     re.DOTALL | re.MULTILINE)[1]


def comparisons():
    """The arguments of each `sudo scripts/compare` on its page."""
    return [shlex.split(line, comments=True)[2:]
            for line in "".join(blocks("comparison.md")).splitlines()]
