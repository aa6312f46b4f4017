"""Everything at once, for a few seconds or for as long as scripts/soak says."""

import os
import random
import re
import socket
import threading
import time
from collections import Counter
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from ipaddress import ip_network
from pathlib import Path

import pytest
from lab.daemon import is_sanitized
from lab.waiting import PATIENCE, wait_for

from rig.control import answer
from rig.heap import Heap
from rig.hosts import HOST
from rig.plan import FAMILIES, V4
from rig.reload import reload
from rig.served import DISCARD, ECHO, ServingRouter, assert_same, converse, service
from rig.soaked import SoakedGateway, carry

SECONDS = int(os.environ.get("FWD_SOAK_SECONDS", 8))
STEPS = 12  # of each activity in each round, at least
# Seconds between steps. These send all traffic through Linux for a moment, and so come less often.
PAUSES = {"load_ruleset": 0.2, "fail_over": 0.2}
# What a round may add. One block that is lost at each step is more than this.
GROWTH = {"blocks": STEPS // 2, "heap KiB": 256, "mapped KiB": 2048}


class Activities:
    """Each is one step, which a thread of its own repeats."""

    def __init__(self, gateway):
        self.gateway, self.router = gateway, gateway.router

    def terminated(self, rng):
        data = rng.randbytes(rng.randrange(1, 1 << 20))
        assert_same(converse(self.router.connect(ECHO, rng.choice(FAMILIES)), data), data)

    def transit(self, rng):
        family = rng.choice(FAMILIES)
        carry(self.router, family, (family.near(1, HOST), 0), rng.randbytes(rng.randrange(1 << 20)))

    def translated(self, rng):
        self.gateway.connect(rng.choice(FAMILIES), rng.randbytes(rng.randrange(1 << 18)))
        if rng.random() < 0.2:
            self.gateway.forget_connections()

    def datagrams(self, rng):
        self.gateway.send_datagrams(rng.choice(FAMILIES), rng)

    def load_ruleset(self, rng):
        self.gateway.load_ruleset(rng)

    def change_sets(self, rng):
        self.gateway.change_sets(rng)

    def fail_over(self, rng):
        self.gateway.become_backup(removes_macvlan=rng.random() < 0.3)
        self.gateway.become_master()

    def scatter(self, rng):
        """Into the routes that come and go, and the link that flaps."""
        family = rng.choice(FAMILIES)
        with self.router.client(family, socket.SOCK_DGRAM) as sender:
            for _ in range(100):
                sender.sendto(b"", (family.far(rng.randrange(20, 60), rng.randrange(256)), 9))

    def churn(self, rng):
        lines = []
        for family in rng.choices(FAMILIES, k=200):
            prefix = rng.choice([family.network(net := rng.randrange(20, 60)),
                                 family.far(net, rng.randrange(8))])
            lines.append(rng.choice([f"route replace {prefix} via {family.gateway(2)}",
                                     f"route replace blackhole {prefix}", f"route del {prefix}"]))
        self.router.inside.run("ip", "-force", "-batch", "-", stdin="\n".join(lines), check=False)

    def flap(self, _):
        for plugged in (False, True):
            self.router.set_cable(2, plugged)

    def reload(self, rng):
        extra = {"service_discard": service("discard", DISCARD, rcvbuf=f"{rng.choice((64, 96))}K"),
                 "routes": {"route": f"blackhole {V4.network(rng.randrange(70, 80))}"},
                 "poll": {"burst": rng.choice((1, 7, 64, 512))}}
        reload(self.router, **dict(rng.sample(sorted(extra.items()), rng.randrange(4))))

    def capture(self, _):
        self.router.daemon.ask("capture", "--count", "200", "--duration", "1", "--write",
                               str(self.router.folder / "soak.pcapng"))


def holdings(router):
    stats = router.stats()
    return {"mbufs": stats["mbufs"]["in_use"], "next hops": stats["tables"]["next_hops"],
            "connections": stats["flows"]["count"],
            "threads": len(os.listdir(f"/proc/{router.daemon.pid}/task")),
            "descriptors": len(os.listdir(f"/proc/{router.daemon.pid}/fd"))}


def memory(router, heap):
    """Resident memory is no measure, as it grows for minutes while buffers are first touched."""
    blocks, size = heap.in_use()
    status = Path(f"/proc/{router.daemon.pid}/status").read_text()
    return Counter({"blocks": blocks, "heap KiB": size >> 10,
                    "mapped KiB": int(re.search(r"VmData:\s*(\d+)", status)[1])})


def run_all(gateway, seed):
    """Returns how often each activity ran."""
    def repeat(name):
        rng, pause = random.Random(f"{name} {seed}"), PAUSES.get(name, 0.05)
        while not failed.wait(pause) and (steps[name] < STEPS or time.monotonic() < end):
            getattr(activities, name)(rng)
            steps[name] += 1

    activities, failed, steps = Activities(gateway), threading.Event(), Counter()
    names = [name for name in vars(Activities) if not name.startswith("_")]
    end = time.monotonic() + SECONDS / 2
    with ThreadPoolExecutor(len(names)) as pool:
        threads = [pool.submit(repeat, name) for name in names]
        try:
            wait(threads, return_when=FIRST_EXCEPTION)
        finally:
            failed.set()
    for thread in threads:
        thread.result()
    return steps


def soak(gateway, seed):
    """Ends with the routes and rules that it began with, and has given back all that it took."""
    def holds_no_more():
        now = holdings(router)
        return now["mbufs"] == before["mbufs"] and all(now[key] <= before[key] for key in now)

    router = gateway.router
    for family in FAMILIES:
        for host, port in ((router.west, 1), (router.east, 0)):
            host.run("ping", "-c", "1", "-w", f"{PATIENCE:.0f}", family.near(port, HOST))
    # Or scatter() would earn ICMP errors, whose socket Linux shares among all namespaces.
    router.ip(*(f"route add blackhole {ip_network(family.network(0)).supernet(6)}"
                for family in FAMILIES))
    before, start = holdings(router), time.monotonic()
    steps = run_all(gateway, seed)
    gateway.reset()
    reload(router)
    assert answer(router, "verify")["differences"] == 0
    router.reset()
    router.await_release()
    wait_for(f"fwd to hold no more than {before}", holds_no_more)
    totals = router.at_rest()["totals"]
    print(f"\n{time.monotonic() - start:.0f} s, {totals['received']:,} packets, {dict(steps)}")
    assert totals["sent"] > 0 and totals["consumed"] > 0 and totals["drops"]["blackhole"] > 0
    gateway.check()


def test_the_books_balance_after_everything_at_once(tmp_path):
    services = {"echo": service("echo", ECHO)}
    if is_sanitized():  # ASan has a malloc of its own, and makes fwd's exit fail after a leak
        with ServingRouter(services) as router:
            soak(SoakedGateway(router), seed=1)
        return
    heap = Heap(tmp_path)
    with ServingRouter(services, launcher=heap.launcher) as router:
        gateway = SoakedGateway(router)
        soak(gateway, seed=1)  # in which arrays and caches reach their size
        held = [memory(router, heap)]
        assert held[0]["blocks"] > 0
        # A round may end with a dozen blocks more or fewer than the last. A leak adds to every one.
        for seed in (2, 3, 4):
            soak(gateway, seed)
            held.append(memory(router, heap))
            grown = held[-1] - held[-2]
            print(f"memory has grown by {dict(grown)}")
            if all(grown[key] <= GROWTH[key] for key in grown):
                return
        pytest.fail(f"fwd held more after each round: {list(map(dict, held))}")
