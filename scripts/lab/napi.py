"""Puts Linux's receive work for a veth in a thread, so that its CPU time can be told apart."""

from collections.abc import Iterable
from pathlib import Path

from lab.namespace import Namespace, run
from lab.waiting import LabError


def unique_name(namespace: Namespace) -> str:
    """For an interface there. Its name is all that tells its thread from the machine's others."""
    return "n" + namespace.name.split("-")[2]


def thread_napi(namespace: Namespace, interface: str, cpu: int) -> int:
    """Returns the thread's id."""
    namespace.run("ethtool", "--offload", interface, "gro", "on")
    run("ip", "netns", "exec", namespace.name, "tee", f"/sys/class/net/{interface}/threaded",
        stdin="1")
    for line in run("ps", "-e", "-o", "pid=,comm=").splitlines():
        pid, name = line.split(maxsplit=1)
        if name.startswith(f"napi/{interface}-"):
            run("taskset", "--cpu-list", "--pid", str(cpu), pid)
            return int(pid)
    raise LabError("Linux made no NAPI thread for a veth\n  use Linux 5.13 or later")


def threads(pid: int) -> list[int]:
    return [int(task.name) for task in Path(f"/proc/{pid}/task").iterdir()]


def thread_seconds(ids: Iterable[int]) -> float:
    return sum(int(Path(f"/proc/{thread}/schedstat").read_text().split()[0])
               for thread in ids) / 1e9
