"""How each program is started, and what its output has to show."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bench import l3fwd
from bench.frames import HOPS, PORTS, gateway, hop_mac, port_addresses, port_mac
from bench.panel import RECEIVED, SENT, Verdict
from bench.rulesets import Network, acl_route, exact_route
from bench.whole_frames import Flow
from bench.workload import Workload
from lab.daemon import FWD, Sections

CPUS = sorted(os.sched_getaffinity(0))


@dataclass(frozen=True)
class ProgramUnderTest:
    """A program and its settings. `name` is fwd, testpmd-MODE or l3fwd-LOOKUP."""

    name: str
    workload: Workload
    cpus: Sequence[int]  # a worker on each, with a queue of each port
    burst: int
    descriptors: int
    poll: Mapping[str, object] = field(default_factory=dict)  # more of fwd's [poll] section
    blackhole: bool = False  # fwd's routes all discard
    own_ports: bool = False  # each of fwd's ports has one receive queue, and so one worker
    binary: Path = FWD
    sections: Sections = field(default_factory=dict)  # more of fwd's config

    @property
    def kind(self) -> str:
        return self.name.partition("-")[0]

    @property
    def variant(self) -> str:
        return self.name.partition("-")[2]

    @property
    def duty(self) -> Verdict:
        return {"fwd": Verdict.REWRITTEN, "l3fwd": Verdict.ROUTED,
                "testpmd": Verdict.CROSSED}[self.kind]

    @property
    def handled(self) -> int:
        """The counter that shows its work."""
        return RECEIVED if self.blackhole else SENT

    @property
    def kept_share(self) -> float:
        """Of what it receives, how much it has to send on. Not all know a bad packet."""
        filters = self.kind == "fwd" or self.variant.startswith("acl")
        return 0 if self.blackhole else self.workload.good_share if filters else 1

    @property
    def route_room(self) -> int:
        """What l3fwd's tables are sized for."""
        return max(1 << 20 if self.workload.recipe.full else 1 << 16, 2 * self.workload.route_count)

    def mbufs(self, ports: int) -> int:
        return max(16384, 2 * ports * len(self.cpus) * (self.descriptors + 512))

    def megabytes(self, ports: int) -> int:
        """Enough of DPDK's memory for it."""
        if self.kind == "l3fwd":
            # Its tables take 1 MiB for about 800 routes of room; 750 leaves a margin.
            return 1024 if self.variant == "em" else 512 + self.route_room // 750
        return 128 + self.mbufs(ports) // 300


def is_pci(device: str) -> bool:
    return re.match(r"([0-9a-f]+:)?[0-9a-f]+:[0-9a-f]+\.\d(,|$)", device, re.I) is not None


def eal_options(lcores: Sequence[int], devices: Sequence[str], megabytes: int | None) -> list[str]:
    """With `megabytes`, that much ordinary memory stands in for hugepages."""
    return [
        "--lcores", ",".join(f"{lcore}@{cpu}" for lcore, cpu in enumerate(lcores)),
        "--no-telemetry",
        *(["--no-huge", "--no-shconf", "-m", str(megabytes)] if megabytes else ["--in-memory"]),
        *([] if any(map(is_pci, devices)) else ["--no-pci"]),
        *(f"--allow={device}" if is_pci(device) else f"--vdev={device}" for device in devices)]


def testpmd_command(program: ProgramUnderTest, devices: Sequence[str],
                    hugepages: bool) -> list[str]:
    workers, descriptors = len(program.cpus), program.descriptors
    mbufs = program.mbufs(len(devices))
    memory = None if hugepages else program.megabytes(len(devices))
    return ["dpdk-testpmd", *eal_options([CPUS[0], *program.cpus], devices, memory), "--",
            f"--forward-mode={program.variant}", f"--burst={program.burst}",
            f"--nb-cores={workers}", f"--rxq={workers}", f"--txq={workers}",
            f"--rxd={descriptors}", f"--txd={descriptors}", f"--total-num-mbufs={mbufs}",
            f"--mbcache={max(250, program.burst)}", "--no-flush-rx", "--no-mlockall",
            "--disable-link-check"]


def l3fwd_lookups(workload: Workload) -> list[str]:
    """The lookups worth trying. rte_lpm takes quadratic time to load a full table."""
    has_avx512 = "avx512dq" in Path("/proc/cpuinfo").read_text()
    lookup = workload.policy.l3fwd_lookup if workload.policy else "fib"
    return (["lpm"] * (lookup == "fib" and not workload.recipe.full) + [lookup]
            + [f"{lookup}512"] * (has_avx512 and lookup != "em"))


def l3fwd_rules(program: ProgramUnderTest, family: int) -> str:
    """l3fwd insists on a rule for each family, and on IPv6 addresses in full."""
    load, unused = program.workload, {4: "198.18.254.0/24", 6: "2001:db8:fffe::/48"}[family]
    if load.policy and load.policy.l3fwd_rules:
        network = Network.parse(unused)
        return (load.policy.l3fwd_rules if family in load.routes
                else exact_route(family, Flow(network.first, network.first, 1, 1), 0)
                if program.variant == "em" else acl_route(network, 0))
    return "".join(f"R{prefix.replace('::', ':0' * (9 - prefix.count(':')))} {hop % 2}\n"
                   for prefix, hop in load.routes.get(family, [(unused, 0)]))


def l3fwd_command(program: ProgramUnderTest, devices: Sequence[str], hugepages: bool,
                  folder: Path) -> list[str]:
    for family in (4, 6):
        (folder / f"rules{family}").write_text(l3fwd_rules(program, family))
    queues = ",".join(f"({port},{worker},{worker})"
                      for worker in range(len(program.cpus)) for port in PORTS)
    memory = None if hugepages else program.megabytes(len(devices))
    # Line-buffer its output, or its list of routes would come after an error and bury it.
    return [f"L3FWD_ROUTES={program.route_room}", "stdbuf", "-oL",
            str(l3fwd.build(program.burst)),
            *eal_options(program.cpus, devices, memory),
            *(["--force-max-simd-bitwidth=512"] if program.variant.endswith("512") else []), "--",
            "-p3", "-P", f"--config={queues}", f"--lookup={program.variant[:3]}",
            f"--rx-queue-size={program.descriptors}", f"--tx-queue-size={program.descriptors}",
            # Its exact-match lookup loads the rules of one family only.
            *(["--ipv6"] if program.variant == "em" and 6 in program.workload.routes else []),
            f"--rule_ipv4={folder}/rules4", f"--rule_ipv6={folder}/rules6"]


def via(gateways: list[str], hop: int, paths: int) -> str:
    if paths == 1:
        return f"via {gateways[hop]}"
    return " ".join(f"nexthop via {path}" for path in gateways[hop - hop % paths:][:paths])


def fwd_config(program: ProgramUnderTest, devices: Sequence[str], netns: str,
               folder: Path) -> Sections:
    """Also writes the route file, which fwd gives to Linux and then learns back by netlink."""
    with (folder / "routes").open("w") as file:
        for family, routes in program.workload.routes.items():
            gateways = [gateway(family, hop) for hop in range(HOPS)]
            file.writelines(f"neigh add {address} lladdr {hop_mac(hop)} dev em{hop % 2}\n"
                            for hop, address in enumerate(gateways))
            ways = [via(gateways, hop, program.workload.recipe.paths) for hop in range(HOPS)]
            file.writelines(f"blackhole {prefix}\n" if program.blackhole
                            else f"{prefix} {ways[hop]}\n" for prefix, hop in routes)
    return {
        "fwd": {"cpus": ",".join(map(str, program.cpus)), "netns": netns},
        "poll": {"burst": program.burst, **program.poll},
        **{f"port em{port}": {
            "device": devices[port], "mac": port_mac(port), "address": port_addresses(port),
            "rx_queues": 1 if program.own_ports else len(program.cpus),
            "rx_descriptors": program.descriptors,
            "tx_descriptors": program.descriptors} for port in PORTS},
        "routes": {"file": "routes"},
        **program.sections,
    }
