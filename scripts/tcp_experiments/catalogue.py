"""The ten experiments, and what each found on FreeBSD."""

from collections.abc import Callable
from typing import NamedTuple

from bench.result import Result
from tcp_experiments import accounting, cpu, in_memory, lro, tbench
from tcp_experiments.rounds import Effort


class Experiment(NamedTuple):
    about: str
    original: str
    run: Callable[[Effort], Result]


EXPERIMENTS = {
    "generic": Experiment(
        "stream against generic receive, with buffers of 64 KB to 1 MB",
        "Peaks 1.18× and 1.20× higher, at MTU 1500 and 9000 (Gallatin, 2007)",
        in_memory.stream_against_generic),
    "strain": Experiment(
        "the same with costly locks, and on a busy machine",
        "From 360 to 520 Mb/s under lock checking; a gain predicted under load (Oppermann, 2006)",
        in_memory.under_strain),
    "placement": Experiment(
        "the reader's CPU, and checksums in software or trusted",
        "Affinity and offload were each said to help", in_memory.placement),
    "buffer": Experiment(
        "throughput with a 1 MB buffer, as a share of the peak",
        "73% at MTU 1500 and 96% at 9000 (Gallatin, 2007)", in_memory.large_buffer),
    "lro": Experiment(
        "LRO on against off: reads, wake-ups, CPU and peak",
        "5.1× fewer reads, a third of the CPU, 10% less throughput (Kalchev, 2011)",
        lro.lro_against_none),
    "cpu": Experiment("the receiver's CPU for each byte, against Linux's", "", cpu.cpu_per_byte),
    "copy": Experiment("stream receive against merely copying the same mbufs", "",
                       in_memory.against_bare_copy),
    "tbench": Experiment("tbench with 1 to 20 clients, beside Linux's tbench_srv",
                         "Rose steadily to a plateau (Dillon, 2001)", tbench.tbench),
    "send": Experiment(
        "send by reference against copying send",
        "2.8× to 5.7× for the reworked send path (Oppermann, 2006)", in_memory.send_by_reference),
    "writes": Experiment(
        "5-byte and 1472-byte writes, by TCP and UDP",
        "Up to half the UDP was lost above the driver (Evans, 2008)", accounting.small_writes),
}
