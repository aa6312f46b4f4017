"""The machine under the benchmark: its description, its clocks and its hugepages."""

import ctypes
import os
import platform
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from bench.programs import CPUS
from lab.daemon import FWD, TOP
from lab.namespace import LIBC, run
from lab.napi import threads
from lab.process import Process

HUGEPAGES = Path("/sys/kernel/mm/hugepages/hugepages-2048kB")


def commit() -> str:
    """The last that changed more than documents, so that writing figures does not outdate them."""
    def git(*words: str) -> str:
        return run("git", "-c", f"safe.directory={TOP}", "-C", TOP, *words,
                   "--", ":!docs", ":!*.md", check=False).strip()

    return (git("log", "-1", "--format=%h")
            + "-dirty" * bool(git("status", "--porcelain", "--untracked-files=no")))


def describe(fwd: Path) -> dict[str, str]:
    cpu = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    source = commit() if fwd == FWD and (TOP / ".git").exists() else ""
    return {
        "processor": f"{cpu['model name']} (family {cpu['cpu family']}, model {cpu['model']})",
        "cpus": f"{len(CPUS)}{' virtual' if 'hypervisor' in cpu['flags'].split() else ''} CPUs",
        "kernel": f"Linux {platform.release()}",
        "dpdk": f"DPDK {run('pkg-config', '--modversion', 'libdpdk').strip()}",
        "fwd": f"{run(fwd, '--version').strip()} {source}".strip(),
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


def thread_state(thread: int) -> str:
    """As `ps` shows it: R for one that runs or is ready to."""
    return Path(f"/proc/{thread}/stat").read_text().rpartition(") ")[2][0]


class ThreadSeconds(NamedTuple):
    running: float
    queued: float


def ready_threads(process: Process) -> set[int]:
    ready = set()
    for thread in threads(process.pid):
        with suppress(FileNotFoundError, ProcessLookupError):  # it has ended
            if thread_state(thread) == "R":
                ready.add(thread)
    return ready


def seconds_by_thread(process: Process) -> dict[int, ThreadSeconds]:
    found = {}
    for thread in threads(process.pid):
        with suppress(FileNotFoundError, ProcessLookupError):
            running, queued, _ = Path(f"/proc/{thread}/schedstat").read_text().split()
            found[thread] = ThreadSeconds(int(running) / 1e9, int(queued) / 1e9)
    return found


class ProcessorSeconds(NamedTuple):
    user: float  # sampled at each tick
    idle: float
    stolen: float  # in which the hypervisor kept the CPU from this machine


def processor_seconds(cpu: int | str = "") -> ProcessorSeconds:
    """Of one CPU, or of all together."""
    line, = re.findall(rf"^cpu{cpu} (.*)", Path("/proc/stat").read_text(), re.MULTILINE)
    seconds = [int(ticks) / os.sysconf("SC_CLK_TCK") for ticks in line.split()]
    return ProcessorSeconds(seconds[0] + seconds[1], seconds[3] + seconds[4], seconds[7])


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
