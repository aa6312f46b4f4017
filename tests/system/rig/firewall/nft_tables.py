"""Random tables in nft's language."""

from itertools import count

from rig.firewall.nft_matches import Matches
from rig.firewall.ruleset import DOORSTEP, Line, weighted
from rig.plan import FAMILIES, V4, V6

IP_HOOKS = ("prerouting", "prerouting", "input", "forward", "forward", "postrouting")
HOOKS = {"ip": IP_HOOKS, "ip6": IP_HOOKS, "inet": (*IP_HOOKS, "ingress"),
         "netdev": ("ingress", "egress")}
PRIORITIES = (-300, -150, -1, 0, 0, 0, 10)  # among them those of iptables' tables


class Table:
    """Adds itself to `ruleset`. `devices` may have netdev chains, `interfaces` have addresses."""

    def __init__(self, ruleset, values, name, interfaces, devices, slow_share):
        self.ruleset, self.values, self.chance = ruleset, values, values.chance
        self.interfaces, self.devices, self.slow_share = interfaces, devices, slow_share
        self.family = weighted(self.chance, {"inet": 4, "ip": 2, "ip6": 2, "netdev": 2})
        self.place = f"{self.family} {name}"
        self.families = {"ip": [V4], "ip6": [V6]}.get(self.family, FAMILIES)
        self.names = count()
        self.shared_chains = []
        self._declare("table", "")
        self._declare("chain", DOORSTEP)
        self._declare("rule", f"{DOORSTEP} counter drop")
        self._declare("counter", "named")
        self._declare("set", "written { type mark; flags dynamic; size 1000; }")

    def _declare(self, kind, words, slow_end=""):
        self.ruleset.lines.append(Line("nft", f"add {kind} {self.place} {words}", "", slow_end))

    def _change(self, verb, words):
        self.ruleset.changes.append(Line("nft", f"{verb} {self.place} {words}"))

    def named_set(self, key_type, has_intervals, keys, value_type, value):
        """Some of the elements come, and others go, with the ruleset's changes."""
        chance, name, kind = self.chance, f"s{next(self.names)}", "map" if value else "set"
        has_timeouts = chance.random() < 0.25
        flags = ", ".join(["interval"] * has_intervals + ["timeout"] * has_timeouts)
        self._declare(kind, f"{name} {{ type {key_type}{f' : {value_type}' if value else ''}; "
                            f"{f'flags {flags};' if flags else ''} }}")

        def elements(some):
            return "%s { %s }" % (name, ", ".join(
                key + " timeout 1h" * (has_timeouts and key != "*" and chance.random() < 0.7)
                + (f" : {value()}" if value else "") for key in some))

        chance.shuffle(keys)
        late = chance.randint(0, len(keys) // 2)
        self._declare("element", elements(keys[late:]))
        if chance.random() < 0.1 and "*" not in keys:
            self._change(f"flush {kind}", name)
        elif gone := [key for key in keys[late:] if key != "*" and chance.random() < 0.2][:5]:
            self._change("delete element", f"{name} {{ {', '.join(gone)} }}")
        if late:
            self._change("add element", elements(keys[:late]))
        return f"@{name}"

    def _matches(self, hook):
        chance = self.chance
        family = chance.choice([*self.families] * 2 + [None] * (len(self.families) > 1))
        protocol = chance.choice(("tcp", "udp", "th", "icmp" if family else "th", None, None))
        return Matches(self, hook, family, protocol)

    def _verdict(self, targets, drops=3):
        target = self.chance.choice(targets or [None])
        return weighted(self.chance, {"accept": 2, "drop": drops, "return": 1, "continue": 0.5,
                                      f"jump {target}": 5 * bool(target),
                                      f"goto {target}": 2 * bool(target)})

    def _effect(self, matches):
        chance, values = self.chance, self.values
        kind = weighted(chance, {"mark": 3, "bits": 2, "map": 1, "dscp": 3 * bool(matches.ip),
                                 "notrack": matches.hook == "prerouting"})
        if kind == "map":
            return "meta mark set %s map %s" % matches.lookup("mark", values.mark)
        return {"mark": f"meta mark set {values.mark()}", "notrack": "notrack",
                "dscp": f"{matches.ip} dscp set {values.dscp()}",
                "bits": "meta mark set meta mark " + chance.choice(
                    ("| 0x100", "& 0xffff", "^ 3", "<< 1", ">> 8", "& 0xff00 | 2"))}[kind]

    def _slow_end(self, hook):
        choices = ["log", "log counter drop", "quota 1000 mbytes counter accept",
                   "quota over 1000 mbytes drop", "numgen inc mod 1 0 counter",
                   "update @written { meta mark } meta mark @written counter"]
        if hook in ("input", "forward"):
            choices += ["reject"] * 3
        return self.chance.choice(choices)

    def _rule(self, chain, hook, targets):
        chance, matches = self.chance, self._matches(hook)
        parts = [matches.any() for _ in range(chance.choice((1, 1, 1, 2, 2, 3)))]
        self.ruleset.aims.append(matches.aim)
        if chance.random() < self.slow_share:
            self._declare("rule", f"{chain} {' '.join(parts)}", self._slow_end(hook))
            return
        counter = weighted(chance, {"counter": 8, "counter name named": 1, "": 1})
        place = chance.choice((len(parts), len(parts), chance.randint(0, len(parts))))
        parts.insert(place, counter)
        if chance.random() < 0.25:
            parts.append(self._effect(matches))
        # A broad rule that drops would leave few packets for the others.
        drops = 3 if len(parts) > 2 else 0.5
        if chance.random() < 0.15:
            parts.append("%s vmap %s" % matches.lookup(
                "verdict", lambda: self._verdict(targets, 0.5)))
        elif chance.random() < 0.55:
            parts.append(self._verdict(targets, drops))
        self._declare("rule", f"{chain} {' '.join(parts)}")

    def _five_tuple_rule(self, chain, hook, family, targets):
        chance = self.chance
        matches = Matches(self, hook, family, chance.choice(("tcp", "udp", "tcp", "udp", None)))
        forms = [matches.equal, matches.in_range, matches.in_prefix, matches.in_prefix]
        parts = [matches.equal(matches.address("saddr")) if chance.random() < 0.6 else
                 chance.choice(forms)(matches.address("saddr"))]
        if chance.random() < 0.9:
            parts.append(chance.choice(forms)(matches.address("daddr")))
        for name, share in (("sport", 0.5), ("dport", 0.9)):
            if matches.protocol and chance.random() < share:
                parts.append(chance.choice(forms[:1] * 2 + forms[:2])(matches.port(name)))
        if not matches.protocol:
            parts.append(f"meta l4proto {chance.choice((1, 50, 58, 132))}")
        if chance.random() < 0.05:
            parts.append(matches.any())
        self.ruleset.aims.append(matches.aim)
        if chance.random() < self.slow_share / 8:
            self._declare("rule", f"{chain} {' '.join(parts)}", self._slow_end(hook))
            return
        end = weighted(chance, {"accept": 8, "drop": 8, "": 2, self._verdict(targets): 2,
                                self._effect(matches) if chance.random() < 0.02 else "return": 1})
        self._declare("rule", f"{chain} {' '.join(parts)} {'counter ' * (chance.random() < 0.9)}"
                              f"{end}")

    def _fill(self, chain, hook, targets, run=0):
        for _ in range(self.chance.randint(0, 5)):
            self._rule(chain, hook, targets)
        family, is_mixed = self.chance.choice(self.families), self.chance.random() < 0.3
        for _ in range(run):
            self._five_tuple_rule(chain, hook, self.chance.choice(self.families) if is_mixed
                                  else family, targets)
        for _ in range(self.chance.randint(1, 3)):
            self._rule(chain, hook, targets)

    def _regular_chain(self, hook, targets, run=0):
        name = f"c{next(self.names)}"
        self._declare("chain", name)
        self._fill(name, hook, targets, run)
        return name

    def _attachment(self, hook):
        if hook not in ("ingress", "egress"):
            return ""
        if self.family == "inet" or self.chance.random() < 0.4:
            return f'device "{self.chance.choice(self.devices)}"'
        return "devices = { %s }" % ", ".join(self.chance.sample(self.devices, 2))

    def add_base_chain(self, run):
        """`run` is the length of a run of five-tuple rules, in it or in a chain that it calls."""
        chance, name = self.chance, f"b{next(self.names)}"
        hook = chance.choice(HOOKS[self.family])
        if chance.random() < 0.4:
            self.shared_chains.append(self._regular_chain(None, self.shared_chains))
        targets = list(self.shared_chains)
        for _ in range(chance.randint(0, 2)):
            targets.append(self._regular_chain(hook, targets))
        policy = weighted(chance, {"accept": 6, "drop": 1})
        self._declare("chain", f"{name} {{ type filter hook {hook} {self._attachment(hook)} "
                               f"priority {chance.choice(PRIORITIES)}; policy {policy}; }}")
        if hook == "egress":
            self._declare("rule", f"{name} meta protocol 0x88b5 accept")  # the rig's markers
        if run and chance.random() < 0.3:
            self._declare("rule", f"{name} jump {self._regular_chain(hook, targets, run)}")
            run = 0
        self._fill(name, hook, targets, run)
        if policy == "drop":
            self._declare("rule", f"{name} meta length > 50 counter accept")
        if chance.random() < 0.1 and hook != "egress":
            self._change("insert rule", f"{name} th dport < 100 counter accept")
