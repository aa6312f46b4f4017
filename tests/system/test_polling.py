"""Polling is changed while fwd runs, and fwd says what limits it."""

import json
import subprocess

import pytest
from lab.daemon import FWDCTL
from lab.waiting import PATIENCE, wait_for

from rig.frames import arriving, udp
from rig.pair import fwd_router
from rig.plan import V4

DEFAULTS = {"burst": 64, "hz": 0, "quota": 0, "idle": "sleep"}


def set_polling(fwd, *words):
    return subprocess.run([FWDCTL, "--socket", fwd.daemon.socket, "--json", "set", *words],
                          capture_output=True, text=True, timeout=PATIENCE)


def numbered(count):
    return [arriving(udp(V4, V4.far(1), size=64 + number)) for number in range(count)]


def test_every_setting_forwards_the_same_frames(fwd):
    frames = numbered(150)
    expected = fwd.exchange(frames)
    assert len(expected) == len(frames)
    polling = DEFAULTS
    for words, change in [
        (["burst", "1"], {"burst": 1}),
        (["burst=3", "HZ", "=", "2k"], {"burst": 3, "hz": 2000}),
        (["quota", "7", "burst", "512"], {"quota": 7, "burst": 512}),
        (["idle", "spin"], {"idle": "spin"}),
        (["hz", "0", "quota", "0", "idle", "sleep"], {"hz": 0, "quota": 0, "idle": "sleep"}),
    ]:
        polling = polling | change
        assert json.loads(set_polling(fwd, *words).stdout) == polling
        assert fwd.exchange(frames, at_once=True) == expected
    assert fwd.stats()["polling"] == polling


def test_a_bad_setting_changes_nothing(fwd):
    for words, hint in [(["hz", "100", "burst", "513"], "512"),
                        (["hz", "100", "brust", "4"], "burst"),
                        (["idle", "nap"], "spin"), (["hz", "100", "quota"], "value")]:
        result = set_polling(fwd, *words)
        assert (result.returncode, result.stdout) == (1, "")
        assert hint in result.stderr
    assert json.loads(set_polling(fwd).stdout) == DEFAULTS


@pytest.mark.parametrize("source", ["file", "set"])
def test_the_cap_is_diagnosed_and_can_be_lifted(source):
    poll = {"hz": 100, "quota": 2}
    with fwd_router(sections={"poll": poll if source == "file" else {}}) as fwd:
        if source == "set":
            set_polling(fwd, *(f"{key}={value}" for key, value in poll.items()))
        frames = numbered(100)

        def diagnosis():
            assert len(fwd.exchange(frames, at_once=True)) == len(frames)
            return fwd.stats()["diagnosis"]

        capped = wait_for("the cap to be named",
                          lambda: (found := diagnosis())["limit"] == "hz" and found)
        assert capped["text"].startswith("em0: capped by hz × quota at 0.2 kpps")
        assert fwd.stats()["workers"][0]["quota_hits"] >= len(frames) / 2
        set_polling(fwd, "idle", "spin")
        wait_for("the cap to go", lambda: diagnosis()["limit"] == "none")


def test_a_worker_counts_its_bursts_and_its_load(fwd):
    before = fwd.at_rest()["workers"][0]
    fwd.exchange(numbered(128), at_once=True)
    after = fwd.stats()["workers"][0]
    assert after["bursts"][6] - before["bursts"][6] >= 1
    assert after["busy_cycles"] > before["busy_cycles"]
    assert 0 <= after["load"] <= 1
