"""The studies of what traffic that is not plain costs, beside the same traffic when it is."""

from statistics import harmonic_mean, median

from bench.result import Cell, Result, Target, median_ratio
from bench.session import Session
from lab.daemon import BUILD
from lab.namespace import run

KEPT = 0.7
TOPOLOGY_KEPT = 0.85
PLAIN_FOR = {"dual": ("small4", "small6"), "bad4": ("small4",), "ecmp4": ("full4",),
             "strict4": ("full4",)}


def in_memory(session: Session) -> dict[str, tuple[list[float], list[float]]]:
    """Mpps of tagged and of padded frames, each beside those of plain ones."""
    lines = run("taskset", "--cpu-list", str(session.options.cpus[-1]),
                BUILD / "tests/bench/path/path-bench", str(session.options.rounds)).splitlines()
    plain, tagged, padded = ([1000 / float(line.split()[column]) for line in lines]
                             for column in range(3))
    return {"VLANs, in memory": (tagged, plain), "padded, in memory": (padded, plain)}


def blends(session: Session) -> Result:
    names = dict.fromkeys(name for mix, plain in PLAIN_FOR.items() for name in (*plain, mix))
    rates = session.capacities({name: session.program("fwd", session.workload(name))
                                for name in names})
    pairs = {mix: (rates[mix], [harmonic_mean(turn)
                                for turn in zip(*(rates[name] for name in plain))])
             for mix, plain in PLAIN_FOR.items()} | in_memory(session)
    result = Result("Mixed traffic against plain",
                    "Mpps of fwd. The last two rows time the stages with no driver around them, "
                    "which makes their difference look larger", rounds=dict(rates))
    for name, (mixed, plain) in pairs.items():
        kept = median_ratio(mixed, plain)
        result.rows.append({"traffic": name, "plain": median(plain), "mixed": median(mixed),
                            "kept": kept})
        result.targets.append(Target(f"{name} keeps {KEPT:.0%}", f"{kept:.0%}", kept >= KEPT))
    return result


def topologies(session: Session) -> Result:
    rates: dict[tuple[str, str], list[float]] = {}
    for line in run("taskset", "--cpu-list", str(session.options.cpus[-1]),
                    BUILD / "tests/bench/topology/topology-bench",
                    str(session.options.rounds)).splitlines():
        family, mpps, setup = line.split(maxsplit=2)
        rates.setdefault((setup, family), []).append(float(mpps))
    result = Result("Bonds, VRFs, ip rules and macvlans against plain",
                    "Mpps of one worker between two ports in memory, with 16 routes in each table, "
                    "and the share of the plain rate", has_own_ports=True,
                    turns=f"{session.options.rounds} interleaved rounds")
    for setup in dict.fromkeys(setup for setup, _ in rates):
        row: dict[str, Cell] = {"with": setup}
        for family in ("IPv4", "IPv6"):
            kept = median_ratio(rates[setup, family], rates["plain", family])
            row |= {family: median(rates[setup, family]), f"{family} kept": kept}
            result.rounds[f"{setup} {family}"] = rates[setup, family]
            if setup in ("a bond", "a VRF", "eight rules"):
                result.targets.append(Target(f"{family} with {setup} keeps {TOPOLOGY_KEPT:.0%}",
                                             f"{kept:.0%}", kept >= TOPOLOGY_KEPT))
        result.rows.append(row)
    return result
