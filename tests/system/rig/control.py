"""Using fwdctl and the control socket as an operator, or a careless program, would."""

import json
import re
import signal
import socket
import subprocess
from contextlib import contextmanager

from lab.daemon import FWDCTL
from lab.waiting import PATIENCE


def fwdctl(path, *words, **options):
    return subprocess.run([FWDCTL, "--socket", path, *words], capture_output=True, text=True,
                          timeout=PATIENCE, **options)


def refusal(fwd, *words):
    """What fwdctl says of a command that must fail."""
    result = fwdctl(fwd.daemon.socket, *words)
    assert (result.returncode > 0, result.stdout) == (True, "")
    return result.stderr


def answer(fwd, *words):
    return json.loads(fwd.daemon.ask("--json", *words))


@contextmanager
def background(fwd, *words, launcher=(), **options):
    command = [*launcher, FWDCTL, "--socket", fwd.daemon.socket, *words]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
    with subprocess.Popen(command, **options) as child:
        try:
            yield child
        finally:
            child.kill()


@contextmanager
def capturing(fwd, *words, **options):
    with background(fwd, "capture", *words, **options) as capture:
        assert capture.stderr.readline().startswith("capturing")
        yield capture


def finish(capture, status=0, interrupt=True):
    """Returns its output, and how many packets it says that it captured and lost."""
    if interrupt:
        capture.send_signal(signal.SIGINT)
    output, errors = capture.communicate(timeout=PATIENCE)
    assert capture.returncode == status, errors
    return output, *map(int, re.search(r"(\d+) captured, (\d+) lost", errors).groups()), errors


def connection(fwd):
    client = socket.socket(socket.AF_UNIX)
    client.settimeout(PATIENCE)
    client.connect(str(fwd.daemon.socket))
    return client


def reply_to(client, command, arguments=None):
    client.sendall(json.dumps({"command": command, "arguments": arguments}).encode() + b"\n")
    with client.makefile("rb", buffering=0) as stream:
        return json.loads(stream.readline())
