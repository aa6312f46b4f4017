#!/usr/bin/python3
"""Prints a page of docs/ as a manual page. Arguments: LOWDOWN PAGE NAME SECTION SUMMARY."""

import re
import subprocess
import sys
from pathlib import Path

SEE_ALSO = """
# SEE ALSO

fwd(8), fwdctl(8), fwd-enable(8), fwd.conf(5), fwd-counters(7),
and the other pages in /usr/share/doc/fwd/docs
"""


def as_list(table: re.Match[str]) -> str:
    """A terminal has no room for wide tables, so each row becomes an entry."""
    heads, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]]
                       for line in table[0].splitlines())
    entries = []
    for term, *facts, meaning in rows:
        notes = [f"{head}: {fact}." for head, fact in zip(heads[1:], facts) if fact]
        text = " ".join([f"{meaning}." if meaning else "", *notes])
        entries.append(f"{term}\n: {text.strip()}\n")
    return "\n".join(entries)


def main() -> None:
    lowdown, page, name, section, summary = sys.argv[1:]
    _, _, body = Path(page).read_text(encoding="utf-8").partition("\n")
    body = re.sub(r"\[([^]\n]*)\]\([^)]*\)", r"\1", body)
    body = re.sub(r"(?m)(^\|.*\n)+", as_list, body)
    body = re.sub(r"(?m)^## (.*)", lambda heading: f"# {heading[1].upper()}", body)
    body = re.sub(r"(?m)^### ", "## ", body)
    subprocess.run([lowdown, "-s", "-Tman", "--out-no-smarty", f"-Mtitle={name.upper()}",
                    f"-Msection={section}", "-Msource=fwd", "-Mdate= "],
                   input=f"# NAME\n\n{name} - {summary}\n\n# DESCRIPTION\n{body}{SEE_ALSO}",
                   encoding="utf-8", check=True)


if __name__ == "__main__":
    main()
