"""Editing the config file of a running fwd."""

import json

from lab.daemon import config_text

from rig.control import answer, fwdctl


def write(fwd, /, **changes):
    """The file as it was at the start, with more keys. `port_em1` stands for [port em1]."""
    sections = fwd.sections()
    sections["fwd"]["socket"] = fwd.daemon.socket
    for name, keys in changes.items():
        name = name.replace("_", " ")
        sections[name] = {**sections.get(name, {}), **keys}
    fwd.daemon.config.write_text(config_text(sections))


def reload(fwd, /, **changes):
    write(fwd, **changes)
    return answer(fwd, "reload")


def partial_reload(fwd, /, **changes):
    """The report of a reload that must fail, although it applies what it can."""
    write(fwd, **changes)
    result = fwdctl(fwd.daemon.socket, "--json", "reload")
    assert result.returncode == 1 and "is in force" in result.stderr
    return json.loads(result.stdout)


def tally(added=0, changed=0, removed=0):
    return {"added": added, "changed": changed, "removed": removed}
