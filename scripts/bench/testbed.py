"""One program running on two ports, with the means to load it and to check its output."""

import math
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from bench.doubts import Absence
from bench.frames import PORTS
from bench.machine import cpu_seconds, processor_seconds, ready_threads, seconds_by_thread
from bench.panel import MISSED, RECEIVED, SENT, SILENCE, Counts, Offer, Panel
from bench.programs import CPUS, ProgramUnderTest, fwd_config, l3fwd_command, testpmd_command
from bench.whole_frames import WholeFrames
from lab.daemon import BUILD, Daemon
from lab.namespace import Namespace
from lab.process import Process
from lab.waiting import LabError, wait_for

SIMNIC = BUILD / "tests/bench/simnic/simnic.so"
NULL_PORTS = ["net_null0", "net_null1"]
LOADING_TIMEOUT = 300  # seconds, for a full table or for someone to start a generator
WARM_UP = 0.01
AUDIT = 0.1  # seconds at the start, in which every packet is inspected
CHATTER = 20  # the most frames of its own that a router sends in a turn
OPENING_PPS = 20_000  # on each port: few enough for Linux


class Here(Namespace):
    """The namespace that we were started in, where a user's own devices are."""

    def __init__(self) -> None:
        self.path = Path(f"/proc/{os.getpid()}/ns/net")


@dataclass
class Trial:
    steady: Counts  # after the warm-up, while the offer lasted
    whole: Counts  # from rest to rest
    cpu: float  # the share of one CPU that the program's process took meanwhile
    loss: float  # the share missed in the steady part, and of good packets that never came out


class Testbed:
    """On the simulated NIC. The program is paused except during its turns."""

    __test__ = False  # or pytest would collect it, by its name

    can_offer = True

    def __init__(self, program: ProgramUnderTest, folder: Path, hugepages: bool) -> None:
        self.program, self.hugepages = program, hugepages
        self.folder = Path(tempfile.mkdtemp(dir=folder, prefix=""))
        self.panel = Panel(self.folder / "panel", watch_only=not self.can_offer)
        self.processes: list[Process] = []
        self.verified = 0
        self.absences: list[Absence] = []  # one for each trial
        self._running, self._paused = ExitStack(), ExitStack()

    def _environment(self, preload: bool) -> list[str]:
        simnic = [f"LD_PRELOAD={SIMNIC}", f"SIMNIC_PANEL={self.panel.path}",
                  f"SIMNIC_TRAFFIC={self.program.workload.file}"]
        return ["env", f"RUNTIME_DIRECTORY={self.folder}", *(simnic if preload else [])]

    def _start(self, namespace: Namespace, command: list[str], name: str) -> Process:
        self.processes.append(self._running.enter_context(
            Process(namespace, command, self.folder / f"{name}.log")))
        return self.processes[-1]

    def _start_program(self, namespace: Namespace, devices: list[str], preload: bool) -> None:
        program, launcher = self.program, self._environment(preload)
        if program.kind != "fwd":
            command = (testpmd_command(program, devices, self.hugepages)
                       if program.kind == "testpmd"
                       else l3fwd_command(program, devices, self.hugepages, self.folder))
            self._start(namespace, launcher + command, program.name)
            return
        self.namespace = namespace
        self.twins = twins = self._running.enter_context(Namespace("router"))
        self.fwd = Daemon(namespace, self.folder,
                          fwd_config(program, devices, twins.name, self.folder), launcher,
                          binary=program.binary)
        self._running.callback(self.fwd.stop)
        self.processes.append(self.fwd)
        wait_for("fwd to start", lambda: self._alive() and "fwd: ready" in self.fwd.log(),
                 LOADING_TIMEOUT)
        wait_for("fwd's links", lambda: "NO-CARRIER" not in twins.ip("link show"))
        twins.sysctl(program.workload.recipe.sysctls)
        if program.workload.policy:
            twins.run("nft", "--file", "-", stdin=program.workload.policy.ruleset)
        self.fwd.sync()

    def _connect(self) -> None:
        self._start_program(self._running.enter_context(Namespace("bench")), NULL_PORTS, True)

    def _alive(self) -> bool:
        for process in self.processes:
            process.check_alive()
        return True

    def feed(self, offer: Offer, port: int, count: int) -> Counts:
        """Keeps up the offer until `port` has received that many packets."""
        before = self.panel.read()
        self.panel.offer(offer)
        wait_for(f"{count} packets to arrive", lambda: self._alive()
                 and (self.panel.read() - before).total(RECEIVED, port) >= count, LOADING_TIMEOUT)
        self._come_to_rest()
        counts = self.panel.read() - before
        self._verify(counts)
        return counts

    def _open_connections(self, traffic: WholeFrames) -> None:
        """Goes through the traffic slowly, until all of it passes without Linux."""
        self.feed(Offer((OPENING_PPS, 0)), 0, traffic.per_port)
        for _ in range(10):
            self.fwd.sync()
            before = self.twins.forwarded()
            lap = self.feed(Offer((OPENING_PPS, OPENING_PPS)), 1, traffic.per_port)
            if self.twins.forwarded() == before and lap.total(SENT) >= lap.total(RECEIVED):
                return
        raise LabError(f"the connections of {self.program.workload.name} do not all reach "
                       f"{self.program.name}'s fast path")

    def start_silent(self) -> None:
        """For a study that has its own use for the first packets. The program is not paused."""
        self._connect()

    def start(self) -> None:
        self._connect()
        load = self.program.workload
        if self.program.kind == "fwd" and load.policy and load.policy.is_stateful:
            assert isinstance(load.traffic, WholeFrames)
            self._open_connections(load.traffic)
        counter, before = self.program.handled, self.panel.read()
        self.panel.offer(Offer((1e5, 1e5)))
        wait_for(f"{self.program.name} to forward on both ports",
                 lambda: self._alive() and all((self.panel.read() - before).total(counter, port)
                                               > 1000 for port in PORTS), LOADING_TIMEOUT)
        self._come_to_rest()
        self.trial(Offer(sample_every=1), AUDIT)
        self._pause()

    def stop(self) -> None:
        self.panel.offer(SILENCE)
        self._paused.close()
        self._running.close()
        self.processes.clear()

    def _pause(self) -> None:
        for process in self.processes:
            self._paused.enter_context(process.paused())

    @contextmanager
    def turn(self) -> Iterator[None]:
        self._paused.close()
        yield
        self._pause()

    def _come_to_rest(self) -> None:
        def still() -> bool:
            before = self.panel.read()
            then, ready = seconds_by_thread(program), ready_threads(program)
            time.sleep(0.01)
            now, change = seconds_by_thread(program), self.panel.read() - before
            # A thread that is kept from its CPU is still too, but may have packets in hand.
            starved = any(now[thread].running == then[thread].running
                          for thread in ready & now.keys() & then.keys())
            return (self._alive() and not starved
                    and not any(map(change.total, (RECEIVED, MISSED, SENT))))

        program = self.processes[-1]
        self.panel.offer(SILENCE)
        wait_for(f"{self.program.name} to empty its rings", still)

    @contextmanager
    def _noting_absence(self) -> Iterator[None]:
        """The thread that runs most is taken for a worker."""
        def stolen() -> float:
            return sum(processor_seconds(cpu).stolen for cpu in self.program.cpus)

        before, taken, began = seconds_by_thread(self.processes[-1]), stolen(), time.monotonic()
        yield
        after, seconds = seconds_by_thread(self.processes[-1]), time.monotonic() - began
        _, queued = max((after[thread].running - before[thread].running,
                         after[thread].queued - before[thread].queued)
                        for thread in before.keys() & after.keys())
        self.absences.append(Absence(queued / seconds,
                                     (stolen() - taken) / len(self.program.cpus) / seconds))

    def trial(self, offer: Offer, seconds: float,
              meanwhile: Callable[[float], None] = time.sleep) -> Trial:
        """Call it during a turn. Raises LabError if any sampled packet was forwarded wrongly."""
        start = self.panel.read()
        with self._noting_absence():
            self.panel.offer(offer)
            time.sleep(WARM_UP)
            warm, used = self.panel.read(), cpu_seconds(self.processes[-1])
            meanwhile(seconds)
            # Wait for a first packet: a busy machine may not run the program in a short turn.
            wait_for(f"{self.program.name} to handle a packet in its turn", lambda: self._alive()
                     and (self.panel.read() - warm).total(self.program.handled))
            steady, used = self.panel.read() - warm, cpu_seconds(self.processes[-1]) - used
        self._come_to_rest()
        whole = self.panel.read() - start
        self._verify(whole)
        self._check_kept(whole)
        vanished = self.program.kept_share * whole.total(RECEIVED) - whole.total(SENT)
        return Trial(steady, whole, used / steady.seconds,
                     steady.total(MISSED) / max(steady.offered, 1)
                     + max(vanished, 0) / max(whole.offered, 1))

    def set_polling(self, **settings: object) -> None:
        """For fwd, during a turn."""
        self.fwd.ask("set", *(str(word) for pair in settings.items() for word in pair))

    def _verify(self, counts: Counts) -> None:
        program, samples = self.program, counts.samples()
        self._alive()
        wrong = samples if program.blackhole else samples - counts.samples(program.duty)
        if wrong:
            raise LabError(f"{program.name} forwarded wrongly on {program.workload.name}: "
                           f"{wrong} of {samples} sampled packets were not "
                           f"{'discarded' if program.blackhole else program.duty.name}")
        self.verified += samples

    def _check_kept(self, counts: Counts) -> None:
        """With no transmit ring to fill, every good packet that was received has to come out."""
        received, sent = counts.total(RECEIVED), counts.total(SENT)
        share = self.program.kept_share
        # Bad packets are spread at random, so a part of the traffic has more of them or fewer.
        slack = 0.001 * received + 5 * math.sqrt(received * share * (1 - share))
        too_many = self.program.workload.policy and sent > share * received + slack + CHATTER
        if sent < share * received - slack or too_many:
            raise LabError(f"{self.program.name} received {received} packets of "
                           f"{self.program.workload.name} and sent "
                           f"{'as many as' if too_many else 'only'} {sent}")


class MemifTestbed(Testbed):
    """A testpmd on another CPU carries the simulated NIC's traffic to memif ports and back."""

    def _connect(self) -> None:
        program = self.program
        spare = [cpu for cpu in CPUS if cpu not in program.cpus]
        if not spare:
            raise LabError("the memif generator needs a CPU of its own\n  give fewer --cpus")
        ring = (program.descriptors - 1).bit_length()
        # Fit Linux's multicast reports in a buffer: DPDK 22.11's memif joins chained frames.
        buffer = max(512, 1 << (program.workload.frame_size - 1).bit_length())
        server, client = ([f"net_memif{port},role={role},socket={self.folder}/memif{port},"
                           f"socket-abstract=no,bsize={buffer},rsize={ring}" for port in PORTS]
                          for role in ("server", "client"))
        generator = replace(program, name="testpmd-io", cpus=spare[-1:], burst=32)
        namespace = self._running.enter_context(Namespace("bench"))
        self._start(namespace, [*self._environment(True), "stdbuf", "-oL",
                                *testpmd_command(generator, NULL_PORTS + server, self.hugepages),
                                "--portlist=0,2,1,3"], "generator").await_log("Press enter")
        self._start_program(namespace, client, False)

    def _check_kept(self, counts: Counts) -> None:
        """Loss is no fault here: a full memif ring drops packets."""


class WiredTestbed(Testbed):
    """On a user's ports, which only one program can have at a time, fed from outside."""

    can_offer = False

    def __init__(self, program: ProgramUnderTest, folder: Path, hugepages: bool,
                 devices: list[str]) -> None:
        super().__init__(program, folder, hugepages)
        self._devices = devices

    def _connect(self) -> None:
        self._start_program(Here(), self._devices, True)

    def start(self) -> None:
        """Each turn starts the program afresh."""

    @contextmanager
    def turn(self) -> Iterator[None]:
        super().start()
        yield
        self.stop()

    def _pause(self) -> None:
        pass

    def _come_to_rest(self) -> None:
        pass

    def _check_kept(self, counts: Counts) -> None:
        """Loss is no fault here: a full transmit ring drops packets."""
