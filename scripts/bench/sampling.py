"""What sFlow's sampling costs a saturated worker."""

import socket
from functools import partial
from statistics import median

from bench.result import Result, Target, median_ratio
from bench.session import Session
from bench.testbed import Testbed
from lab.daemon import config_text

RATE = 1000
OFF, STEADY, LIMITED = "off", f"1 in {RATE:,}", "the defaults"


class Reloader:
    """Changes one fwd by reload, so that all settings meet the same memory layout."""

    def __init__(self, testbed: Testbed, collector: socket.socket) -> None:
        self._testbed, self._config = testbed, testbed.fwd.config.read_text()
        sflow = {"collector": f"127.0.0.1:{collector.getsockname()[1]}", "rate": RATE}
        self.settings = {OFF: "", STEADY: config_text({"sflow": {**sflow, "max_samples": "1M"}}),
                         LIMITED: config_text({"sflow": sflow})}
        self.packets = dict.fromkeys(self.settings, 0)
        self.samples = dict.fromkeys(self.settings, 0)

    def _count(self, name: str, sign: int) -> None:
        stats = self._testbed.fwd.stats()
        self.packets[name] += sign * stats["totals"]["received"]
        self.samples[name] += sign * (stats["sampling"] or {"samples": 0})["samples"]

    def capacity(self, session: Session, name: str) -> float:
        self._testbed.fwd.config.write_text(self._config + self.settings[name])
        self._testbed.fwd.request("reload")
        self._count(name, -1)
        mpps = session.capacity(self._testbed)
        self._count(name, 1)
        return mpps


def sampling(session: Session) -> Result:
    load = session.workload()
    with session.running({"fwd": session.program("fwd", load)}) as testbeds, \
            testbeds["fwd"].namespace.open_socket(kind=socket.SOCK_DGRAM) as collector, \
            testbeds["fwd"].turn():
        collector.bind(("127.0.0.1", 0))
        fwd = Reloader(testbeds["fwd"], collector)
        rates = session.interleave({name: partial(fwd.capacity, session, name)
                                    for name in fwd.settings})
    kept = {name: median_ratio(some, rates[OFF], scale=100) for name, some in rates.items()}
    taken = {name: round(fwd.packets[name] / samples) if samples else None
             for name, samples in fwd.samples.items()}
    cost, achieved = 1 - kept[STEADY] / 100, taken[STEADY]
    return Result(
        "Sampling for sFlow", f"Mpps of {load.name}, with a collector on the loopback. "
        f"For {STEADY}, max_samples is raised, so that fwd does not back off",
        [{"sampling": name, "fwd": median(some), "kept %": kept[name],
          "packets a sample": taken[name]} for name, some in rates.items()],
        targets=[Target(f"sampling {STEADY} costs under 2%", f"{cost:.1%}", cost < 0.02),
                 Target("that many are sampled, to within 5%", f"1 in {achieved}",
                        achieved is not None and abs(achieved / RATE - 1) < 0.05)],
        rounds=rates)
