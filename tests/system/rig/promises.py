"""What users' files and programs can rely on in an fwd, as lines of text.

Run alone, it writes a release's folder its promises.txt, from that release's own programs:

    sudo FWD_BINDIR=FOLDER PYTHONPATH=scripts:tests/system /usr/bin/python3 -m rig.promises RELEASE
"""

import json
import re
import sys
import tempfile
from pathlib import Path

from lab.daemon import FWD, FWDCTL, TOP, Daemon
from lab.namespace import Namespace, run
from lab.waiting import PATIENCE, wait_for

from web.client import DASHBOARD, get, get_json

RELEASES = TOP / "tests/system/releases"
COMMANDS = ("stats", "ports", "routes", "neighbors", "sockets", "set", "sync", "verify", "reload")
DESTINATIONS = ("198.19.11.1", "198.19.13.1", "198.19.200.1", "198.18.0.1", "2001:db8:100::1")
JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", type(None): "null",
              list: "array", dict: "object"}


def of_json(path, value):
    yield f"{path} {JSON_TYPES[type(value)]}"
    if isinstance(value, dict):
        for key, part in value.items():
            yield from of_json(f"{path}.{key}", part)
    elif isinstance(value, list):
        for part in value:
            yield from of_json(f"{path}[]", part)


def of_metrics(text):
    for name, kind in re.findall(r"^# TYPE (\S+) (\S+)", text, re.MULTILINE):
        yield f"metric {name} {kind}"
    for name, labels in re.findall(r"^(\w+)\{(.*)\}", text, re.MULTILINE):
        yield " ".join(["labels", name, *sorted(re.findall(r'(\w+)="(?:[^"\\]|\\.)*"', labels))])


def of_flags():
    def flags(*command):
        return re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*", run(*command))

    yield from (f"flag fwd {flag}" for flag in flags(FWD, "--help"))
    for command in (*COMMANDS, "route get", "top", "netstat", "capture"):
        yield from (f"flag fwdctl {command} {flag}"
                    for flag in flags(FWDCTL, "help", *command.split()))


def of_files(release):
    for config in release.glob("*.conf"):
        run(FWD, "--config", config, "--check")
        yield f"accepts {config.name}"


def of_linux(router):
    """What the route files have become."""
    for line in router.run("ip", "-oneline", "route", "show", "table", "all").splitlines():
        if "proto kernel" not in line:
            yield " ".join(["route", *re.sub(r"linkdown|\d+sec|\\", "", line).split()])
    for line in router.run("ip", "neigh", "show", "nud", "permanent", "nud", "noarp").splitlines():
        if line.startswith(("198.18.", "2001:db8:")):
            yield " ".join(["neighbor", *line.split()])


def of_answers(router, fwd):
    for command in COMMANDS:
        yield from of_json(f"json {command} ", json.loads(fwd.ask("--json", command)))
    for address in DESTINATIONS:
        yield from of_json(f"json route get {address} ",
                           json.loads(fwd.ask("--json", "route", "get", address)))
    wait_for("a second of history", lambda: get_json(router, "/api/history?from=0")["next"] > 1)
    # The history has only the reasons that have counted, which vary from run to run.
    yield from (line for line in of_json("json /api/history ", get_json(router, "/api/history"))
                if not re.search(r"\.(punts|drops)\.", line))
    if get_json(router, "/api/stats").keys() == fwd.stats().keys():
        yield "page /api/stats"
    yield from of_metrics(get(router, "/metrics"))
    if "<html" in get(router, "/"):
        yield "page /"


def of_running(release, folder):
    """With a port of each kind, and a connection to a service."""
    with Namespace("router") as router, Namespace("host") as host:
        host.plug_into(router, "em0")
        host.ip("address add 198.18.0.2/24 dev eth0")
        with Daemon(router, folder, {
            "port em0": {"device": "xdp:em0", "address": ["198.18.0.1/24", "2001:db8::1/64"]},
            "port em1": {"device": "net_tap0", "address": ["198.18.1.1/24", "2001:db8:1::1/64"]},
            "routes": {"file": [release / "routes.txt", release / "every_route.txt"]},
            "service echo": {"type": "echo", "listen": "*:7"}, **DASHBOARD,
        }) as fwd, host.open_socket() as client:
            client.settimeout(PATIENCE)
            client.connect(("198.18.0.1", 7))
            client.sendall(b"?")
            client.recv(1)
            yield from of_linux(router)
            yield from of_answers(router, fwd)


def promises(release, folder):
    return {*of_files(release), *of_flags(), *of_running(release, folder)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        lines = sorted(promises(RELEASES / sys.argv[1], Path(scratch)))
    (RELEASES / sys.argv[1] / "promises.txt").write_text("".join(f"{line}\n" for line in lines))
