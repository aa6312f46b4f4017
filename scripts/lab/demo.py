"""The body of scripts/demo, and of the installed fwd-demo."""

import argparse
import math
import os
import signal
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass

from lab.daemon import FWDCTL
from lab.desktop import open_page
from lab.network import BOB, DASHBOARD_PORT, DIAGRAM, ROUTES, Network
from lab.relay import LOOPBACK, Relay
from lab.screen import Crossing, Reading, open_screen
from lab.waiting import LabError

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Ending:
    """Only notes a signal, so that none can cut short the building or clearing of the lab."""

    def __init__(self) -> None:
        self.asked = False
        for number in ENDING_SIGNALS:
            signal.signal(number, self._note)

    def _note(self, *_: object) -> None:
        self.asked = True

    def sleep_until(self, moment: float) -> None:
        while not self.asked and (left := moment - time.monotonic()) > 0:
            time.sleep(min(left, 0.1))


@dataclass
class Counts:
    time: float
    routed: int
    dropped: int


def count(network: Network) -> Counts:
    returned, now = network.generator.returned(), time.monotonic()
    totals = network.fwd.stats()["totals"]
    # What Linux itself sent is read last and left out, so `routed` never errs on the high side.
    return Counts(now, returned - totals["from_linux"], totals["dropped"])


def kpps(packets: int, seconds: float) -> float:
    return max(packets, 0) / seconds / 1000


def watch(network: Network, duration: float, ending: Ending) -> None:
    screen = open_screen()
    network.generator.start_traffic()
    first = last = count(network)
    crossed = False
    while True:
        crossings = [Crossing(str(bob), network.ping(bob), network.traceroute(bob)) for bob in BOB]
        crossed |= any(crossing.milliseconds is not None for crossing in crossings)
        ending.sleep_until(min(last.time + 1, first.time + duration))
        now = count(network)
        if not ending.asked:
            screen.show(Reading(now.time - first.time,
                                kpps(now.routed - last.routed, now.time - last.time),
                                kpps(now.dropped - last.dropped, now.time - last.time),
                                network.router.forwarded(), crossings))
        last = now
        if ending.asked or now.time >= first.time + duration:
            break

    routed, seconds = max(last.routed - first.routed, 0), last.time - first.time
    if last.routed <= 0:
        raise LabError(f"nothing was routed. fwd's counters:\n{network.fwd.ask('stats')}")
    print(f"\nfwd routed {routed:,} packets in {seconds:.1f} s: "
          f"{kpps(routed, seconds):,.0f} kpps over memif.")
    stats = network.fwd.stats()
    print(f"Its firewall dropped {stats['totals']['drops']['firewall']:,}, "
          f"and it carried {stats['flows']['count']:,} connections.")
    if not crossed and not ending.asked:
        raise LabError("no ping crossed the router")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "sudo fwd-demo", description="Drives fwd with testpmd while ping and traceroute cross it.")
    parser.add_argument("--duration", type=float, default=math.inf, metavar="SECONDS",
                        help="default: until Ctrl-C")
    parser.add_argument("--no-browser", action="store_true", help="do not open the dashboard")
    options = parser.parse_args()
    if not options.duration > 0:
        parser.error("--duration takes a number of seconds above 0")
    if os.geteuid() != 0:
        parser.error("it needs root, to make network namespaces")
    return options


def main() -> int:
    options = parse()
    ending = Ending()
    try:
        with ExitStack() as stack:
            network = Network(stack)
            relay = stack.enter_context(Relay(network.wires, DASHBOARD_PORT))
            url = f"http://{LOOPBACK}:{relay.port}/"
            print(f"\n{DIAGRAM}\n\n   The smallest IPv4 and IPv6 packets, to {2 * ROUTES} routes, "
                  f"through a stateful nftables\n   filter. IPv4 is masqueraded. To look inside:\n"
                  f"     sudo ip netns exec {network.router.name} nft list ruleset\n"
                  f"     sudo {FWDCTL} --socket {network.fwd.socket} flows\n\n"
                  f"   The dashboard: {url}\n", flush=True)
            if not options.no_browser:
                open_page(url)
            watch(network, options.duration, ending)
    except LabError as error:
        print(f"demo: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
