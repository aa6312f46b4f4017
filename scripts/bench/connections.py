"""The study of new connections: each goes through Linux once, while others are on the fast path."""

import random
import time
from dataclasses import replace
from pathlib import Path

from bench import rulesets, workload
from bench.machine import helper_seconds, processor_seconds, resident_bytes, thread_seconds_named
from bench.panel import MISSED, RECEIVED, SENT, Counts, Offer
from bench.result import Cell, Result, Target
from bench.session import Session
from bench.testbed import OPENING_PPS, Testbed
from bench.workload import Workload
from lab.waiting import LabError, wait_for

ESTABLISHED, ESTABLISHED_PPS = 1024, 200_000
SPARE = 10_000  # new connections that may arrive before the offer is withdrawn
OFFERED, REQUIRED = 55_000, 50_000  # a second
CONNTRACK_MAX = Path("/proc/sys/net/netfilter/nf_conntrack_max")
RATE, CPU, MEMORY = "offloaded a second", "CPU for each, µs", "bytes for each"
NEW_LOST, OTHERS_LOST = "first packets lost", "established lost"
RING_FULL, KEPT_OFF = "of these, at a full ring", "worker kept off its CPU, ms"


def make_workload(session: Session, family: int, count: int) -> Workload:
    """Port 0 opens a connection with each packet. Port 1 has replies to the first few."""
    routes, packets = rulesets.masqueraded(
        family, rulesets.per_port(1, ESTABLISHED + count + SPARE),
        random.Random(session.options.seed))
    packets += [*map(rulesets.reply_to, packets[:ESTABLISHED])] * (len(packets) // ESTABLISHED)
    return workload.of_scenario(f"nat{family}", session.folder, rulesets.Scenario(
        routes, packets, rulesets.Policy(rulesets.GATEWAY)))


def offloaded(testbed: Testbed) -> int:
    return int(testbed.fwd.stats()["flows"]["count"])


def lost(counts: Counts, port: int) -> int:
    """Of the packets that were offered to it. Linux's own frames may hide one or two."""
    return max(counts.total(RECEIVED, port) + counts.total(MISSED, port)
               - counts.total(SENT, 1 - port), 0)


def kept_off(testbed: Testbed) -> float:
    """The seconds in which the worker could not run, for other tasks or for the hypervisor."""
    return (thread_seconds_named(testbed.fwd, "worker", 1)
            + processor_seconds(testbed.program.cpus[0]).stolen)


def establish(testbed: Testbed) -> None:
    def is_fast() -> bool:
        testbed.fwd.sync()
        before = testbed.twins.forwarded()
        testbed.feed(Offer((0, OPENING_PPS)), 1, ESTABLISHED)
        return testbed.twins.forwarded() == before

    # No entry may expire meanwhile.
    testbed.twins.sysctl({"netfilter/nf_conntrack_udp_timeout": 300})
    testbed.feed(Offer((OPENING_PPS, 0)), 0, ESTABLISHED)
    wait_for("connections to reach the fast path", is_fast)
    testbed.feed(Offer((0, ESTABLISHED_PPS)), 1, 16 * ESTABLISHED)  # touches the buffers


def measure(session: Session, load: Workload, count: int, pps: int) -> dict[str, float]:
    fwd = replace(session.program("fwd", load), cpus=session.options.cpus[-1:], descriptors=4096)
    with session.running({"fwd": fwd}, silent=True) as testbeds:
        testbed = testbeds["fwd"]
        establish(testbed)
        before, memory = offloaded(testbed), resident_bytes(testbed.fwd)
        used, began = helper_seconds(testbed.fwd), time.monotonic()
        waited = kept_off(testbed)
        counts = testbed.feed(Offer((pps, ESTABLISHED_PPS)), 0, count)
        waited = kept_off(testbed) - waited
        testbed.fwd.sync()
        seconds, used = time.monotonic() - began, helper_seconds(testbed.fwd) - used
        if (gained := offloaded(testbed) - before) <= 0:
            raise LabError("no new connection reached the fast path")
        row = {"connections": gained, "offered a second": pps, RATE: round(gained / seconds),
               NEW_LOST: lost(counts, 0), OTHERS_LOST: lost(counts, 1),
               RING_FULL: counts.total(MISSED, 1), KEPT_OFF: round(1000 * waited),
               CPU: 1e6 * used / gained,
               MEMORY: (resident_bytes(testbed.fwd) - memory) / gained}
    return row


def connections(session: Session) -> Result:
    most = max(int(250_000 * session.options.scale), 10)
    # The limit is the whole machine's, so it is not ours to raise. Without the module it is unset.
    if CONNTRACK_MAX.exists() and int(CONNTRACK_MAX.read_text()) < most + ESTABLISHED + SPARE:
        raise LabError(f"net.netfilter.nf_conntrack_max is too low for {most:,} connections\n"
                       f"  raise it to {most + ESTABLISHED + SPARE}, or give a lower --scale")
    load = make_workload(session, 4, most)
    few, many, faster = (measure(session, load, count, pps) for count, pps
                         in ((most // 10, OFFERED), (most, OFFERED), (most, 2 * REQUIRED)))
    ipv6 = measure(session, make_workload(session, 6, most), most, OFFERED)
    memory = max(many[MEMORY], ipv6[MEMORY])
    growth, losses = many[CPU] / few[CPU], many[NEW_LOST] + many[OTHERS_LOST]
    rows: list[dict[str, Cell]] = [{"workload": name} for name in ("nat4", "nat4", "nat4", "nat6")]
    for row, figures in zip(rows, (few, many, faster, ipv6)):
        row.update(figures)
    return Result(
        "New connections", "One-way UDP through masquerade, with 4,096 descriptors, while "
        f"{ESTABLISHED:,} established connections carry {ESTABLISHED_PPS // 1000} kpps. The CPU "
        "time is that of all threads but the worker, and includes Linux's forwarding. The ring "
        f"bridges {4096_000 // ESTABLISHED_PPS} ms in which the worker does not run",
        rows, turns="one run for each row",
        targets=[Target(f"{REQUIRED:,} connections a second reach the fast path",
                        f"{many[RATE]:,}", many[RATE] >= REQUIRED),
                 Target("no packet is lost at that rate", f"{losses:,} were", losses == 0),
                 Target("a connection takes at most 200 bytes of fwd's memory",
                        f"{memory:.0f}", memory <= 200),
                 Target("CPU time grows linearly, within a quarter",
                        f"{growth:.2f} times as much for each connection", growth <= 1.25)])
