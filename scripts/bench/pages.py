"""The parts of docs/ that benchmarks write, each marked <!-- COMMAND STUDY --> … <!-- end -->."""

import re

from lab.daemon import TOP

DOCS = TOP / "docs"


def replace_part(page: str, marker: str, text: str) -> str:
    return re.sub(rf"(<!-- {marker} -->\n).*?(<!-- end -->)",
                  lambda part: f"{part[1]}{text}{part[2]}", page, flags=re.DOTALL)


def publish(marker: str, text: str, conditions: str) -> bool:
    """Returns whether any page has that part."""
    pages = [path for path in DOCS.glob("*.md") if f"<!-- {marker} -->" in path.read_text()]
    for path in pages:
        path.write_text(replace_part(
            path.read_text(), marker,
            f"{text}\n<details><summary>The run</summary>{conditions}.</details>\n"))
    return bool(pages)
