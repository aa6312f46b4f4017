"""Each limit on what fwd reads: input up to it loads, and more is refused, under a memory cap."""

import re
import subprocess

import pytest
from lab.daemon import FWD, is_sanitized

MIB = 1 << 20
PORT = "[port em0]\ndevice = net_null0\naddress = 198.18.0.1/15\n"
ROUTES = PORT + "[routes]\n"
ECHO = "[service echo]\ntype = echo\n"


def host(number):
    return f"2001:db8::1:{number >> 16:x}:{number & 0xffff:x}"


def repeat(head, line):
    return lambda count: head + "".join(f"{line(number)}\n" for number in range(count))


def check(folder, config, memory=256 * MIB, feeder=":"):
    """The sanitizers reserve more than any cap allows."""
    cap = [] if is_sanitized() else ["prlimit", f"--data={memory}"]
    (folder / "fwd.conf").write_text(config)
    (folder / "nothing.txt").write_text("# no routes\n")
    return subprocess.run(["sh", "-c", f'{feeder} | "$@"', "sh", *cap, FWD, "--check",
                           "--config", "fwd.conf"],
                          cwd=folder, capture_output=True, text=True, timeout=300)


def assert_refused(result, words):
    assert result.returncode == 1, result.stderr[-1000:]
    assert re.search(rf"^(fwd.conf|/dev/stdin):\d+: .*\b{words}\b", result.stderr, re.M), \
        result.stderr[-1000:]


LIMITS = {
    "ports": (32, repeat("", lambda n: f"[port em{n}]\ndevice = net_null{n}")),
    "headers": (65536, lambda count: PORT + "[routes]\n" * (count - 1)),
    "device": (4096, lambda size: "[port em0]\ndevice = " + "net_null0,x=".ljust(size, "y")),
    "addresses": (4096, repeat("[port em0]\ndevice = net_null0\n",
                               lambda n: f"address = {host(n)}/128")),
    "files": (4096, repeat(ROUTES, lambda n: "file = nothing.txt")),
    "neighbors": (262144, repeat(
        ROUTES, lambda n: f"neighbor = {host(n)} lladdr 02:00:00:00:00:02 dev em0")),
    "routes_to_a_prefix": (4096, repeat(
        ROUTES, lambda n: f"route = blackhole 198.19.0.0/24 metric {n}")),
    "next_hops": (256, lambda count: ROUTES + "route = default" + "".join(
        f" nexthop via 198.19.{n}.1" for n in range(count))),
    "services": (32, repeat(PORT, lambda n: f"[service s{n}]\ntype = echo\nlisten = *:{n + 1}")),
    "listen": (16, repeat(PORT + ECHO, lambda n: f"listen = 198.18.0.1:{n + 1}")),
    "allow": (1024, repeat(PORT + ECHO + "listen = *:7\n", lambda n: f"allow = {host(n)}")),
    "dashboard": (8, repeat(PORT + "[dashboard]\n", lambda n: f"listen = 127.0.0.1:{9180 + n}")),
    "collectors": (8, repeat(PORT + "[sflow]\n", lambda n: f"collector = 198.18.0.9:{n + 1}")),
    "sflow_rate": (16000000, (PORT + "[sflow]\nrate = {}\n").format),
    "max_samples": (1000000, (PORT + "[sflow]\nmax_samples = {}\n").format),
    "sflow_interval": (3600, (PORT + "[sflow]\ninterval = {}\n").format),
    "agentx": (107, lambda size: PORT + "[snmp]\nagentx = " + "/".ljust(size, "x")),
    "max_flows": (16000000, (PORT + "[fwd]\nmax_flows = {}\n").format),
}


@pytest.mark.parametrize("name", LIMITS)
def test_the_limit_loads_and_one_more_is_refused(tmp_path, name):
    limit, config = LIMITS[name]
    within = check(tmp_path, config(limit))
    assert within.returncode == 0, within.stderr[-1000:]
    assert_refused(check(tmp_path, config(limit + 1)), limit)


@pytest.mark.parametrize("feeder, limit", [
    ("yes | tr -d '\\n'", "1 MiB"),
    ("{ echo default; yes 'nexthop via 198.18.0.2'; }", "1 MiB"),
    ("yes \"# $(seq -s ' ' 200)\"", "1 GiB"),
], ids=["line", "route", "file"])
def test_endless_input_is_refused(tmp_path, feeder, limit):
    assert_refused(check(tmp_path, ROUTES + "file = /dev/stdin\n", feeder=feeder), limit)


@pytest.mark.long
def test_endless_routes_are_refused(tmp_path):
    feeder = ("""awk 'BEGIN { for (n = 0; ; n++) """
              """printf "blackhole 2001:db8::%x:%x\\n", n / 65536, n % 65536 }'""")
    result = check(tmp_path, ROUTES + "file = /dev/stdin\n", memory=2048 * MIB, feeder=feeder)
    assert_refused(result, 16777216)
    assert "/dev/stdin:16777217:" in result.stderr


def test_a_lack_of_memory_is_named(tmp_path):
    if is_sanitized():
        pytest.skip("the sanitizers cannot run under a memory cap")
    feeder = "yes 'neigh add 198.18.0.2 lladdr 02:00:00:00:00:02 dev em0'"
    result = check(tmp_path, ROUTES + "file = /dev/stdin\n", memory=16 * MIB, feeder=feeder)
    assert_refused(result, "out of memory")
