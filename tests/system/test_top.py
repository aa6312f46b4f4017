"""`fwdctl top`, in a real terminal."""

import json
import re
from contextlib import contextmanager

import pytest
from lab.daemon import FWDCTL
from lab.namespace import run
from lab.waiting import LabError, wait_for

from rig.control import background
from rig.frames import arriving, udp
from rig.pair import fwd_router
from rig.plan import V4
from rig.rules import chain, ruleset, table

TRAFFIC = [arriving(udp(V4, V4.far(1)))] * 300 + [arriving(udp(V4, V4.far(1), version=5), 2)] * 17


@pytest.fixture(scope="module")
def fwd():
    with fwd_router() as router:
        yield router


class Terminal:
    def __init__(self, socket):
        self.socket = socket

    def tmux(self, *words):
        return run("tmux", "-u", "-f", "/dev/null", "-S", self.socket, *words)

    def shows(self, *patterns):
        def matching():
            screen = self.tmux("capture-pane", "-p")
            return all(re.search(pattern, screen, re.MULTILINE) for pattern in patterns) and screen

        try:
            return wait_for(f"the screen to show {patterns}", matching)
        except LabError as error:
            raise LabError(f"{error}\n{self.tmux('capture-pane', '-p')}") from None


@contextmanager
def top(fwd, tmp_path, locale="C.UTF-8"):
    terminal = Terminal(tmp_path / "tmux")
    terminal.tmux("new-session", "-d", "-x", "120", "-y", "40",
                  "unset LINES COLUMNS;"  # which Python may have set, and curses would obey
                  f"LC_ALL={locale} {FWDCTL} --socket {fwd.daemon.socket} top -d 0.2;"
                  "echo status $?; stty -a; exec cat")
    try:
        terminal.shows(r"^em2 +up")
        yield terminal
    finally:
        terminal.tmux("kill-server")


def test_it_shows_ports_losses_and_settings_and_quits_cleanly(fwd, tmp_path):
    with top(fwd, tmp_path) as terminal:
        fwd.exchange(TRAFFIC)
        total = fwd.port_stats(2)["drops"]["bad_version"]
        fwd.daemon.ask("set", "burst", "48")
        terminal.shows(rf"^em2 +dropped +bad_version +\d+ +{total}$", r"^em0 +up .*█", "burst 48",
                       r"^0 +\d+ +\[.*\] +\d+%", r"\d+ IPv4 and \d+ IPv6 routes")
        terminal.tmux("send-keys", "q")
        assert "kpps" not in terminal.shows("status 0", " icanon", " echo ")


def test_it_follows_the_size_of_the_terminal_and_keeps_to_ascii_where_it_must(fwd, tmp_path):
    with top(fwd, tmp_path, locale="C") as terminal:
        fwd.exchange(TRAFFIC)
        assert terminal.shows(r"^em0 +up .*#").isascii()
        for columns, lines, pattern in ((10, 3, r"\Afwd.*\n.*\nq quits\n\Z"), (1, 1, r"\A.?\n\Z"),
                                        (80, 24, r"drop/s\nem0 .*\nem1 .*\nem2 ")):
            terminal.tmux("resize-window", "-x", str(columns), "-y", str(lines))
            terminal.shows(pattern)
        terminal.tmux("send-keys", "q")
        terminal.shows("status 0")


def test_it_names_the_rules_at_work_and_counts_flows(fwd, tmp_path):
    def shows_both():
        fwd.exchange(TRAFFIC[:50])
        screen = terminal.tmux("capture-pane", "-p")
        return all(re.search(rf'^{what} +\d+ +rule \d+ of inet filter forward \("audit"\)', screen,
                             re.MULTILINE) for what in ("punted", "counted"))

    with top(fwd, tmp_path) as terminal:
        with ruleset(fwd, table(chain("forward", 'counter log comment "audit"'))):
            wait_for("the rule to be shown", shows_both)
        with ruleset(fwd, table(chain("forward", "ct state established accept"))):
            fwd.exchange(TRAFFIC[:1])
            terminal.shows(r"^flows: 1 of at most \d+")


def test_it_says_when_fwd_is_unreachable_and_recovers(fwd, tmp_path):
    with top(fwd, tmp_path) as terminal:
        with fwd.daemon.paused():
            assert "kpps" not in terminal.shows("UNREACHABLE", str(fwd.daemon.socket))
        assert "UNREACHABLE" not in terminal.shows(r"^em2 +up")


def test_its_rates_add_up_to_what_was_sent(fwd):
    with background(fwd, "--json", "top", "-d", "0.05") as lines:
        lines.stdout.readline()
        fwd.exchange(TRAFFIC)
        received = dropped = 0
        for _ in range(600):
            rates = json.loads(lines.stdout.readline())
            first, _, last = rates["ports"]
            received += first["received"] * rates["seconds"]
            dropped += last["drops"].get("bad_version", 0) * rates["seconds"]
            if received > 299.5 and dropped > 16.5:
                break
    assert (received, dropped) == (pytest.approx(300), pytest.approx(17))
