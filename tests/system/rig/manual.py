"""A copy of the manual, for the benchmarks to write to."""

import re
import shutil

from lab.daemon import TOP


def copy_manual(top):
    shutil.copytree(TOP / "docs", top / "docs")
    shutil.copy(TOP / "README.md", top)
    return top


def part(page, marker):
    return re.search(f"<!-- {marker} -->(.*?)<!-- end -->", page.read_text(), re.DOTALL)[1]
