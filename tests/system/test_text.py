"""Names and paths are taken as written, pasted syntax loads, and other encodings are refused."""

import gzip
import os
import subprocess

import pytest
from lab.daemon import FWD
from lab.waiting import PATIENCE

PORT = b"[port em0]\ndevice = net_null0\naddress = 198.18.0.1/24\n"
CONFIG = PORT + b"[routes]\nfile = routes.txt\n"
ROUTE = b"198.19.0.0/24 via 198.18.0.2\n"


def check(folder, config=CONFIG, routes=ROUTE):
    (folder / "fwd.conf").write_bytes(config)
    (folder / "routes.txt").write_bytes(routes)
    return subprocess.run([FWD, "--check", "--config", "fwd.conf"], cwd=folder, timeout=PATIENCE,
                          capture_output=True, text=True, errors="replace")


@pytest.mark.parametrize("quotes", ["{}", '"{}"', "“{}”", "‘{}’\u00a0# old"])
@pytest.mark.parametrize("name, lookalike", [
    ("Bob’s.txt", "Bob's.txt"), ("a“b”.txt", 'a"b".txt'), ("a\u00a0b.txt", "a b.txt"),
    ("a\u200bb.txt", "ab.txt"), ("a\tb.txt", "a b.txt"), ("a–b.txt", "a-b.txt")])
def test_the_named_file_is_opened_and_never_its_lookalike(tmp_path, name, lookalike, quotes):
    config = PORT + f"[routes]\nfile = {quotes.format(name)}\n".encode()
    (tmp_path / lookalike).write_bytes(ROUTE)
    assert f"fwd.conf:5: cannot read {name}: " in check(tmp_path, config).stderr
    (tmp_path / lookalike).write_bytes(b"nonsense\n")
    (tmp_path / name).write_bytes(ROUTE)
    assert check(tmp_path, config).returncode == 0


def test_pasted_syntax_and_latin_1_comments_load(tmp_path):
    config = ("\ufeff[port\u00a0“em0”]\ndevice\u00a0=\u00a0‘net_null0’\u200b\n[routes]\n"
              "route = “blackhole\u00a0198.19.1.0/24”\n").encode() + \
        b"# caf\xe9\nfile = routes.txt ; \xe9\n[poll]#\xe9\nhz = 5#\xe9\n"
    routes = "\ufeffblackhole\u2009198.19.2.0/24".encode() + b"#caf\xe9\n; \xff\n"
    result = check(tmp_path, config, routes)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_latin_1_name_opens_the_file_of_that_name_with_a_warning(tmp_path):
    (tmp_path / os.fsdecode(b"caf\xe9.txt")).write_bytes(ROUTE)
    result = check(tmp_path, PORT + b"[routes]\nfile = caf\xe9.txt\n")
    assert result.returncode == 0 and "fwd.conf:5: file is not UTF-8" in result.stderr


@pytest.mark.parametrize("files, place", [
    ({"config": CONFIG.decode().encode("utf-16")}, "fwd.conf:1"),
    ({"config": CONFIG.decode().encode("utf-32-be")}, "fwd.conf:1"),
    ({"config": PORT + b"mtu\xa0= 1500\n"}, "fwd.conf:4"),
    ({"config": PORT + b"address = \x93198.18.1.1/24\x94\n"}, "fwd.conf:4"),
    ({"config": PORT + b"[port \xe9m1]\n"}, "fwd.conf:4"),
    ({"config": PORT + b"[routes]\nfile = Bob\x92s.txt\n"}, "fwd.conf:5"),
    ({"routes": gzip.compress(ROUTE, mtime=0x0a0a0a0a)}, "routes.txt:1"),
    ({"routes": ROUTE + b"default\n nexthop via\xa0198.18.0.2\n"}, "routes.txt:3"),
], ids=["utf16", "utf32", "key", "value", "header", "path", "gzip", "nexthop"])
def test_what_is_not_utf_8_is_refused_by_file_and_line(tmp_path, files, place):
    result = check(tmp_path, **files)
    assert result.returncode == 1
    assert any(line.startswith(f"{place}: ") and "not UTF-8" in line
               for line in result.stderr.splitlines()), result.stderr
