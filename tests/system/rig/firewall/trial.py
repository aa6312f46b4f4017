"""One ruleset and its packets, through plain Linux and through fwd."""

import os
import random
import re
from contextlib import suppress
from dataclasses import dataclass, replace

from lab.waiting import LabError

from rig.firewall import iptables, nft_tables
from rig.firewall.counters import assert_same_counters, linux_counters, rule_counters
from rig.firewall.packets import SETUP, Packet, Values, number_of, source_mac, traffic
from rig.firewall.ruleset import DOORSTEP, Line, Ruleset, load, weighted
from rig.frames import comparable
from rig.pair import assert_same
from rig.plan import FAMILIES
from rig.routers import TWINS, kernel_is_before

# It also stops what Linux sends when it pleases: listener reports, redirects, and the errors for
# fragments that have waited in vain.
FRESH_START = Line("nft", """flush ruleset
    table inet quiet { chain output {
        type filter hook output priority 0;
        ip6 daddr ff02::16 drop; icmpv6 type nd-redirect drop
        icmp type time-exceeded icmp code 1 drop; icmpv6 type time-exceeded icmpv6 code 1 drop
    }; }""")

# The packets that may be punted wherever a ruleset has such a rule. docs/firewall.md lists them.
EXCUSES = {
    "": Packet.is_linuxs_to_judge,
    "tables-nft": Packet.is_cut_short,
    r"fib daddr (\. iif type|oif)|--limit-iface-in": Packet.is_local,
    r"fib .* type|addrtype": Packet.has_ipv6_address_of_unknown_type,
}


def seeds(usual):
    first, _, last = os.environ.get("FWD_SEEDS", "").partition("-")
    return range(int(first), int(last or first) + 1) if first else usual


def prepare(router, translated=list):
    """Left to offload, a veth would send Linux's own segments with their checksums unfilled."""
    router.ip(*translated(SETUP))
    for twin in TWINS:
        router.inside.run("ethtool", "--offload", twin, "tx", "off")


@dataclass
class Trial:
    lines: list
    packets: list
    changes: list
    later_packets: list  # come after the changes
    is_kernel_old: bool = kernel_is_before(7, 3)

    @classmethod
    def of_seed(cls, seed, has_slow_rules=False, interfaces=TWINS, packets=512, longest_run=2200):
        chance = random.Random(seed)
        ruleset, values = Ruleset(), Values(chance)
        slow_share = 0.12 * has_slow_rules
        devices = sorted({*TWINS, *interfaces})
        unused = [(family, name) for family in FAMILIES for name in iptables.BUILT_IN]
        chance.shuffle(unused)
        iptables_share = chance.choice((0, 0.3, 0.7))
        for number in range(chance.randint(2, 6)):
            if chance.random() < iptables_share:
                table = iptables.Table(ruleset, values, *unused.pop(), interfaces, slow_share)
            else:
                table = nft_tables.Table(ruleset, values, f"t{number}", interfaces, devices,
                                         slow_share)
            for _ in range(chance.randint(1, 3)):
                first_aim = len(ruleset.aims)
                run = weighted(chance, {0: 30, chance.randint(40, 140): 6, 300: 1,
                                        chance.randint(1000, 2200): 0.4})
                table.add_base_chain(min(run, longest_run))
                # Or a long run would get nearly all the packets.
                aims = ruleset.aims[first_aim:]
                ruleset.aims[first_aim:] = chance.sample(aims, min(len(aims), 80))
        return cls(ruleset.lines, traffic(values, ruleset.aims, packets), ruleset.changes,
                   traffic(values, ruleset.aims, packets // 2))

    def __str__(self):
        return "\n".join(map(repr, self.lines + self.packets + self.changes + self.later_packets))

    def _steps(self):
        later = [(self.changes, self.later_packets)] * bool(self.later_packets)
        return [([FRESH_START, *self.lines], self.packets), *later]

    def _on(self, router):
        for lines, packets in self._steps():
            load(router, lines)
            yield router.exchange([packet.frame() for packet in packets], True)

    def check(self, linux, fwds):
        """`fwds` are routers by name."""
        try:
            self._run(linux, fwds)
        except AssertionError as error:
            culprit = str(error).partition(":")[0]
            differs = culprit in fwds
            small, its_error = self._shrunk(linux, {culprit: fwds[culprit]} if differs else fwds,
                                            only_compare=differs)
            raise AssertionError(f"{error}\n\nShrunk to:\n{small}\n{its_error}" if its_error else
                                 f"{error}\n\nNo part of the trial fails.") from None

    def _run(self, linux, fwds, only_compare=False):
        wanted = list(self._on(linux))
        counted = linux_counters(linux)
        punted = [set(), set()]
        for name, fwd in fwds.items():
            try:
                fwd.listen()
                for step, seen in enumerate(self._on(fwd)):
                    assert_same(f"fwd differs from Linux; it counted {dict(fwd.reasons)}",
                                map(comparable, seen), map(comparable, wanted[step]))
                    punted[step] |= self._in_need_of_cause(fwd, self._steps()[step][1])
                assert_same_counters(counted, fwd)
            except AssertionError as error:
                raise AssertionError(f"{name}: {error}") from None
        if not only_compare:
            self._assert_only_linux_could(linux, punted)

    def _in_need_of_cause(self, fwd, packets):
        """Those that reached Linux behind fwd, but for the kinds that always may."""
        numbers = set(map(number_of, fwd.heard()))
        text = "\n".join(map(repr, self.lines))
        excuses = [excuse for rule, excuse in EXCUSES.items() if re.search(rule, text)]
        excuses += [Packet.is_local] * fwd.xdp + [Packet.is_later_fragment] * self.is_kernel_old
        return {packet for packet in packets
                if packet.number in numbers and not any(excuse(packet) for excuse in excuses)}

    def _assert_only_linux_could(self, linux, punted):
        """Every punted packet must be one that the ruleset lets through to Linux's own work.

        Plain Linux tells. It gets those packets again, and the ruleset with a doorstep in place
        of each thing that only Linux can do. All of them must end on a doorstep.
        """
        arrived = 0
        for (lines, _), packets in zip(self._steps(), punted):
            needy = [source_mac(packet.number).hex(":") for packet in packets
                     if packet.needs_linux_after_prerouting()]
            load(linux, [*lines, _last_chains(needy)], to_doorstep=True)
            linux.exchange([packet.frame() for packet in packets])
            before, arrived = arrived, sum(
                count for (_, _, chain, _), (count, _) in rule_counters(linux).items()
                if chain == DOORSTEP)
            assert arrived - before == len(packets), \
                f"of {len(packets)} punted packets, only {arrived - before} needed Linux"

    def _shrunk(self, linux, fwds, only_compare, attempts=400):
        """Returns a part of a failing trial that still fails, and its error."""
        best, last_error = self, None

        def fails(trial):
            nonlocal attempts, last_error
            attempts -= 1
            with suppress(LabError):  # a line is gone that another needs
                try:
                    trial._run(linux, fwds, only_compare)
                except AssertionError as error:
                    last_error = error
                    return True
            return False

        for name in ("later_packets", "packets", "changes", "lines", "lines"):
            size = len(getattr(best, name))
            while size and attempts > 0:
                end = len(getattr(best, name))
                while end > 0 and attempts > 0:
                    items, start = getattr(best, name), max(end - size, 0)
                    kept = [item for item in items[start:end] if _is_essential(item)]
                    trial = replace(best, **{name: items[:start] + kept + items[end:]})
                    if trial != best and fails(trial):
                        best = trial
                    end = start
                size //= 2
        return best, last_error


def _is_essential(item):
    """Without these lines a trial would fail for another reason."""
    return isinstance(item, Line) and (DOORSTEP in item.words or "0x88b5" in item.words
                                       or item.words.startswith("add table"))


def _last_chains(needy_macs):
    return Line("nft", f"""table inet last {{
        set needy {{ type ether_addr; }}
        chain {DOORSTEP} {{ }}
        chain prerouting {{ type filter hook prerouting priority 1000; }}
        chain input {{ type filter hook input priority 1000; }}
    }}
    add rule inet last {DOORSTEP} counter drop
    add rule inet last prerouting ether saddr @needy jump {DOORSTEP}
    add rule inet last input jump {DOORSTEP}
    flush set inet last needy
    add element inet last needy {{ {', '.join(['00:00:00:00:00:00', *needy_macs])} }}""")
