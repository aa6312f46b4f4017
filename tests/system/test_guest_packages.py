"""The guest's cache of packages, which the tests that run side by side share."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from guest import packages


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(packages, "CACHE", tmp_path / "cache")


def test_two_that_want_a_folder_at_once_fill_it_once():
    fills, rival = [], threading.Semaphore(0)

    def fill(root):
        fills.append(root)
        if len(fills) == 1:
            rival.acquire(timeout=0.5)
        rival.release()
        (root / "file").write_text("whole")

    with ThreadPoolExecutor(2) as pool:
        folders = list(pool.map(packages.cached, ["set"] * 2, [fill] * 2))
    assert len(fills) == 1
    assert [(folder / "file").read_text() for folder in folders] == ["whole"] * 2


def test_what_a_failed_download_left_is_not_used():
    def fail(root):
        (root / "half").touch()
        raise ConnectionError

    with pytest.raises(ConnectionError):
        packages.cached("set", fail)
    folder = packages.cached("set", lambda root: (root / "whole").touch())
    assert [path.name for path in folder.iterdir()] == ["whole"]
