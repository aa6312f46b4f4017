"""A ruleset's counters as Linux and as fwd give them, by family, table, chain and handle."""

import json
import re

IPTABLES_TABLES = ("raw", "mangle", "filter")


def _key(entry, handle):
    return entry["family"], entry["table"], entry.get("chain"), handle


def _counts(counter):
    return counter["packets"], counter["bytes"]


def rule_counters(router):
    """Of the rules that have one of their own, and of named counters."""
    counters = {}
    for entry in json.loads(router.inside.run("nft", "--json", "list", "ruleset"))["nftables"]:
        if named := entry.get("counter"):
            counters[_key(named, named["handle"])] = _counts(named)
        rule = entry.get("rule", {})
        for part in rule.get("expr", []):
            if isinstance(part.get("counter"), dict):
                counters[_key(rule, rule["handle"])] = _counts(part["counter"])
    return counters


def linux_counters(router):
    """Also of the policies of iptables' chains, which nft does not show."""
    counters = rule_counters(router)
    for family in {family for family, table, _, _ in counters if table in IPTABLES_TABLES}:
        chains = {key[1:3] for key in counters if key[0] == family}
        for part in router.inside.run(f"{family}tables-nft-save", "--counters").split("\n*")[1:]:
            table = part.split()[0]
            for chain, packets, size in re.findall(r"^:(\w+) \w+ \[(\d+):(\d+)\]", part, re.M):
                if (table, chain) in chains:  # it also lists chains that were never made
                    counters[family, table, chain, "policy"] = int(packets), int(size)
    return counters


def listing(fwd):
    return json.loads(fwd.daemon.ask("--json", "firewall"))


def assert_same_counters(linux_counted, fwd):
    listed = listing(fwd)
    counted = {_key(entry, "policy" if kind == "policies" else entry["handle"]): _counts(entry)
               for kind in ("rules", "policies", "counters") for entry in listed[kind]}
    wrong = [f"  {key}: {counted.get(key)} for Linux's {wanted}"
             for key, wanted in linux_counted.items() if counted.get(key) != wanted]
    assert not wrong, "\n".join(["fwd's counters differ from Linux's", *wrong[:8]])
