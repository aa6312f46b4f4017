"""Puts Linux's receive work for a veth in a thread, so that its CPU time can be told apart."""

import os
from collections.abc import Iterable
from pathlib import Path

from lab.namespace import Namespace, run
from lab.waiting import LabError


def unique_name(namespace: Namespace) -> str:
    """For an interface there. It tells its thread from those of tests that run meanwhile."""
    return "n" + namespace.name.split("-")[2]


class NoNapiThread(LabError):
    pass


def _napi_threads(interface: str) -> set[int]:
    return {int(pid) for pid, name in (line.split(maxsplit=1) for line
                                       in run("ps", "-e", "-o", "pid=,comm=").splitlines())
            if name.startswith(f"napi/{interface}-")}


def thread_napi(namespace: Namespace, interface: str, cpu: int) -> int:
    """Returns the thread's id."""
    others = _napi_threads(interface)
    namespace.run("ethtool", "--offload", interface, "gro", "on")
    run("ip", "netns", "exec", namespace.name, "tee", f"/sys/class/net/{interface}/threaded",
        stdin="1")
    for thread in sorted(_napi_threads(interface) - others):
        os.sched_setaffinity(thread, [cpu])
        return thread
    raise NoNapiThread("no NAPI thread is to be seen for a veth\n"
                       "  use Linux 5.13 or later, and no container that hides its threads")


def threads(pid: int) -> list[int]:
    return [int(task.name) for task in Path(f"/proc/{pid}/task").iterdir()]


def thread_seconds(ids: Iterable[int]) -> float:
    return sum(int(Path(f"/proc/{thread}/schedstat").read_text().split()[0])
               for thread in ids) / 1e9
