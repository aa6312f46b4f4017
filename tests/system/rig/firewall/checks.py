"""What the firewall's directed tests share."""

from rig.firewall.counters import assert_same_counters, linux_counters, listing
from rig.frames import udp
from rig.plan import V4
from rig.probes import lost


def chain(hook, *rules, policy="accept", priority=0, device="", table="t", name=""):
    """Text for nft that adds a base chain, which is named after its hook."""
    attachment = f"device {device}" if device else ""
    return (f"table {'netdev' if device else 'inet'} {table} {{ chain {name or hook} {{ "
            f"type filter hook {hook} {attachment} priority {priority}; policy {policy}; "
            f"{''.join(f'{rule}; ' for rule in rules)}}}; }}\n")


def iptables(routers, family, *commands):
    for router in routers:
        for command in commands:
            router.inside.run("iptables-nft" if family is V4 else "ip6tables-nft", *command.split())
        router.sync()


def transit(family, **fields):
    """From em0 to em1."""
    return udp(family, family.far(1), **fields)


def dropped(packet):
    return lost(packet, "firewall")


def dropped_on_input(pair, packet):
    """On an XDP port, what is for the router never comes to a worker."""
    return lost(packet, "local" if pair.fwd.xdp else "firewall")


def rules_of(fwd):
    return listing(fwd)["rules"]


def assert_counts_as_linux(pair):
    counted = linux_counters(pair.linux)
    assert any(packets for packets, _ in counted.values())
    assert_same_counters(counted, pair.fwd)


def status_of(fwd):
    return fwd.stats()["firewall"]
