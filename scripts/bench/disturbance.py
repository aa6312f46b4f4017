"""Studies of what the control side's work costs a saturated worker."""

import http.client
import itertools
import random
import socket
import time
from collections.abc import Callable
from dataclasses import replace
from statistics import median

from bench.frames import gateway
from bench.netlink import Netlink, route
from bench.panel import RECEIVED, SENT, Offer
from bench.result import Result, Target, median_ratio
from bench.session import Session
from bench.testbed import Testbed, Trial
from lab.network import DASHBOARD_PORT
from lab.waiting import LabError

PAGE_POLLS, CHANGES = 10, 10_000  # a second
CHANGES_AT_ONCE = 50


class Paced:
    """Stands in for a sleep, and does `action` meanwhile, `rate` times a second."""

    def __init__(self, action: Callable[[], object], rate: float) -> None:
        self._action, self._rate = action, rate
        self.count, self.seconds = 0, 0.0

    def __call__(self, seconds: float) -> None:
        start = time.monotonic()
        for turn in range(1, max(round(seconds * self._rate), 1) + 1):
            self._action()
            self.count += 1
            time.sleep(max(start + turn / self._rate - time.monotonic(), 0))
        self.seconds += time.monotonic() - start


def pairs(session: Session, testbed: Testbed, disturbance: Paced, seconds: float
          ) -> tuple[list[Trial], list[Trial]]:
    """Calm and disturbed trials, which take turns to go first."""
    trials: dict[bool, list[Trial]] = {False: [], True: []}
    with testbed.turn():
        for turn in range(2 * session.options.rounds):
            for disturbed in (turn % 2 == 0, turn % 2 == 1):
                trials[disturbed].append(testbed.trial(Offer(), seconds, disturbance) if disturbed
                                         else testbed.trial(Offer(), seconds))
    return trials[False], trials[True]


def compared(result: Result, calm: list[Trial], disturbed: list[Trial]) -> float:
    """Adds the row, and returns the share of the rate that is lost."""
    result.rounds = {name: [trial.steady.mpps() for trial in trials]
                     for name, trials in (("calm", calm), ("disturbed", disturbed))}
    kept = median_ratio(result.rounds["disturbed"], result.rounds["calm"], scale=100)
    result.rows.append({**{name: median(some) for name, some in result.rounds.items()},
                        "kept %": kept})
    return 1 - kept / 100


def watched(session: Session) -> Result:
    def poll() -> None:
        for path in ("/api/history", "/api/stats"):
            client.request("GET", path)
            response = client.getresponse()
            if not response.read() or response.status != 200:
                raise LabError(f"{path} gave status {response.status}")

    load, seconds = session.workload(), max(session.options.seconds, 1 / PAGE_POLLS)
    fwd = replace(session.program("fwd", load), sections={"dashboard": {}})
    with session.running({"fwd": fwd}) as testbeds:
        client = http.client.HTTPConnection("127.0.0.1")
        with testbeds["fwd"].namespace.entered():
            client.sock = socket.create_connection(("127.0.0.1", DASHBOARD_PORT))
        with client.sock:
            trials = pairs(session, testbeds["fwd"], Paced(poll, PAGE_POLLS), seconds)
    result = Result("Watched by the dashboard",
                    f"Mpps of {load.name}, with the page polled {PAGE_POLLS} times a second",
                    turns=f"{len(trials[0])} pairs of {seconds} s")
    cost = compared(result, *trials)
    result.targets.append(Target("it costs under 2%", f"{cost:.1%}", cost < 0.02))
    return result


def churn(session: Session) -> Result:
    """Routes move to and fro between two hops on different ports, and no other hop passes."""
    load = session.workload("full4", leeway=2)
    rng = random.Random(session.options.seed)
    moving = rng.sample(load.routes[4], min(len(load.routes[4]) // 2, 5 * CHANGES))
    requests = itertools.cycle([route(prefix, gateway(4, hop ^ flip))
                                for flip in (1, 0) for prefix, hop in moving])
    with session.running({"fwd": session.program("fwd", load)}) as testbeds, \
            Netlink(testbeds["fwd"].twins) as linux:
        changes = Paced(lambda: linux.apply(list(itertools.islice(requests, CHANGES_AT_ONCE))),
                        CHANGES / CHANGES_AT_ONCE)
        calm, disturbed = pairs(session, testbeds["fwd"], changes, session.options.seconds)
    rate = CHANGES_AT_ONCE * changes.count / changes.seconds
    lost = sum(max(trial.whole.total(RECEIVED) - trial.whole.total(SENT), 0) for trial in disturbed)
    inspected = sum(trial.whole.samples() for trial in disturbed)
    result = Result("Route churn", f"Mpps of full4, amid {rate:,.0f} changes a second. Each of "
                    f"{inspected:,} inspected packets took its old or its new next hop. "
                    f"{lost} packets were lost",
                    turns=f"{len(calm)} pairs of {session.options.seconds} s")
    cost = compared(result, calm, disturbed)
    result.targets = [Target("no packet is lost", f"{lost} were", lost == 0),
                      Target("forwarding slows by under 10%", f"{cost:.1%}", cost < 0.1)]
    return result
