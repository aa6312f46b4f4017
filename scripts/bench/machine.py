"""The machine under the benchmark: its description, its clocks and its hugepages."""

import ctypes
import os
import platform
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.programs import CPUS
from lab.daemon import FWD, TOP
from lab.namespace import LIBC, run
from lab.process import Process

HUGEPAGES = Path("/sys/kernel/mm/hugepages/hugepages-2048kB")


def describe(fwd: Path) -> dict[str, str]:
    cpu = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    commit = (run("git", "-c", f"safe.directory={TOP}", "-C", TOP, "describe", "--always",
                  "--dirty", check=False).strip() if fwd == FWD and (TOP / ".git").exists() else "")
    return {
        "processor": f"{cpu['model name']} (family {cpu['cpu family']}, model {cpu['model']})",
        "cpus": f"{len(CPUS)}{' virtual' if 'hypervisor' in cpu['flags'].split() else ''} CPUs",
        "kernel": f"Linux {platform.release()}",
        "dpdk": f"DPDK {run('pkg-config', '--modversion', 'libdpdk').strip()}",
        "fwd": f"{run(fwd, '--version').strip()} {commit}".strip(),
    }


def cpu_seconds(process: Process) -> float:
    """What all of its threads have used. For one that is running, it lags by up to a tick."""
    clock = ctypes.c_int()
    if LIBC.clock_getcpuclockid(process.pid, ctypes.byref(clock)):
        process.check_alive()
    return time.clock_gettime(clock.value)


def resident_bytes(process: Process) -> int:
    """Of its memory, without the files that it maps."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return 1024 * sum(map(int, re.findall(r"(?:RssAnon|HugetlbPages):\s*(\d+)", status)))


def helper_seconds(process: Process) -> float:
    """The CPU time of fwd's threads other than its workers, which poll whatever there is to do."""
    return sum(int((task / "schedstat").read_text().split()[0]) / 1e9
               for task in Path(f"/proc/{process.pid}/task").iterdir()
               if "worker" not in (task / "comm").read_text())


def thread_seconds_named(process: Process, name: str, column: int = 0) -> float:
    """How long those of its threads have run, or with column 1, have waited for their CPU."""
    return sum(int((task / "schedstat").read_text().split()[column]) / 1e9
               for task in Path(f"/proc/{process.pid}/task").iterdir()
               if name in (task / "comm").read_text())


def stolen_seconds(cpu: int) -> float:
    """For how long the hypervisor has kept the CPU from this machine."""
    ticks = re.findall(rf"^cpu{cpu}(?: \d+){{7}} (\d+)", Path("/proc/stat").read_text(), re.M)
    return int(ticks[0]) / os.sysconf("SC_CLK_TCK")


def _pages(name: str) -> int:
    return int((HUGEPAGES / name).read_text())


@contextmanager
def hugepages(mebibytes: int) -> Iterator[bool]:
    """Yields whether that much is free, after reserving what was lacking until the block ends."""
    wanted = mebibytes // 2
    if not wanted or not HUGEPAGES.exists():
        yield False
        return
    before, lacking = _pages("nr_hugepages"), wanted - _pages("free_hugepages")
    if lacking <= 0:
        yield True
        return
    try:
        try:
            (HUGEPAGES / "nr_hugepages").write_text(str(before + lacking))
        except OSError as error:
            print(f"compare: {error}", file=sys.stderr)
        if not (enough := _pages("free_hugepages") >= wanted):
            _restore(before)
        yield enough
    finally:
        _restore(before)


def _restore(count: int) -> None:
    if _pages("nr_hugepages") != count:
        (HUGEPAGES / "nr_hugepages").write_text(str(count))
