"""A router for each variant of the packet path, and for each other kind that is held to Linux."""

from contextlib import contextmanager
from pathlib import Path

from rig.pair import KINDS, fwd_router
from rig.routers import CPUS

VARIANTS = {"scalar": None, "baseline": None, "avx2": "avx2"}  # and the CPU flag that each needs
ROUTERS = [*VARIANTS, "2_workers", "xdp"]


def why_not(name):
    if (flag := VARIANTS.get(name)) and flag not in Path("/proc/cpuinfo").read_text().split():
        return f"this processor has no {flag}"
    if name in KINDS and KINDS[name]["workers"] > len(CPUS):
        return f"needs {KINDS[name]['workers']} CPUs"
    return None


@contextmanager
def variant_router(name, burst):
    kind = KINDS.get(name, KINDS["1_worker"])
    sections = {"poll": {"burst": burst}, "fwd": {"variant": name} if name in VARIANTS else {}}
    with fwd_router(sections=sections, **kind) as fwd:
        stats = fwd.stats()
        assert stats["variant"] == name or name in KINDS
        assert len(stats["workers"]) == kind["workers"]
        yield fwd
