"""The C sources keep their shape: folders form layers, and a struct's name has one meaning."""

import graphlib
import re
from collections import defaultdict

import pytest
from lab.daemon import TOP

PARTS = ("lib/fwd", "lib/sockrx", "app/fwd")
INCLUDE_PATH = ("lib", "app/fwd")


def sources(part, pattern="*.[ch]"):
    found = sorted((TOP / part).rglob(pattern))
    assert found, f"{part} has moved"
    return found


def included_by(source):
    """The project's own files among those that it includes."""
    for name in re.findall(r'^\s*#\s*include\s*["<](.*?)[">]', source.read_text(), re.MULTILINE):
        places = (source.parent, *(TOP / folder for folder in INCLUDE_PATH))
        if found := next((place / name for place in places if (place / name).is_file()), None):
            yield found.resolve()


def folder_of(source, part):
    """A folder's subfolders count as part of it. Files at the top make a folder of their own."""
    inside = source.relative_to(TOP / part).parts
    return inside[0] if len(inside) > 1 else "."


@pytest.mark.parametrize("part", PARTS)
def test_no_folders_include_each_other(part):
    uses = defaultdict(dict)
    for source in sources(part):
        for header in included_by(source):
            if header.is_relative_to(TOP / part):
                user, used = folder_of(source, part), folder_of(header, part)
                if user != used:
                    uses[user][used] = f"{source.relative_to(TOP)} includes {header.name}"
    assert uses, "no includes were found"
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1]
        pytest.fail("\n".join(f"{user} uses {used}: {uses[user][used]}"
                              for used, user in zip(cycle, cycle[1:])))


@pytest.mark.parametrize("part, may_use", [("lib/sockrx", "lib/sockrx"), ("lib/fwd", "lib")])
def test_a_library_includes_nothing_from_above(part, may_use):
    assert [f"{source} includes {header}" for source in sources(part)
            for header in included_by(source) if not header.is_relative_to(TOP / may_use)] == []


def test_no_two_headers_define_the_same_type_name():
    """Structs, unions and enums share one set of names."""
    headers = defaultdict(set)
    for header in sources("lib", "*.h") + sources("app", "*.h"):
        for name in re.findall(r"\b(?:struct|union|enum)\s+(?:__\w+\s+)?(\w+)\s*\{",
                               header.read_text()):
            headers[name].add(str(header.relative_to(TOP)))
    assert headers, "no types were found"
    assert {name: places for name, places in headers.items() if len(places) > 1} == {}
