"""Blows a real fwd's answers up to those of a large router on a bad day."""

from copy import deepcopy

PORTS = ["em0", "em1", "enp129s0f1np1", "uplink-transit2", "em4", "em5", "em6"]
WORKERS = 8
BIG = 87_654_321  # of everything, a second
OLD, NOW = "martian_source", "excess_first_reply"  # the largest sum, and the highest rate
DROPS = {NOW: BIG, "excess_icmp_error": BIG // 2, "tx_full": BIG // 3, "firewall": 20}
PUNTS = {"neighbor_discovery": BIG, "suspect_destination": BIG // 5, "local": 3}
CAUSE = "an interface in a namespace that fwd cannot read takes frames from uplink-transit2"
SLOW = {"slow_path": {"ipv4": CAUSE, "ipv6": None}, "slow_egress": None}
FAST = {"slow_path": {"ipv4": None, "ipv6": None}, "slow_egress": None}
SECONDS = 300


def reasons(second, ports=1):
    return {"drops": {OLD: BIG * 10**6, **{name: ports * second * rate // len(PORTS)
                                           for name, rate in DROPS.items()}},
            "punts": {name: ports * second * rate // len(PORTS) for name, rate in PUNTS.items()}}


def sample(second):
    count = second * BIG + second % 7 * BIG // 50
    counters = dict.fromkeys(("received", "sent", "missed", "dropped", "punted"), count)
    return {
        "uptime_seconds": second, **reasons(second, len(PORTS)),
        "ports": [{"name": name, **counters, "rx_bytes": 999 * count, "tx_bytes": 999 * count,
                   **reasons(second)} for name in PORTS],
        "workers": [{"load": 1 - number / 9, "bursts": [count] * 10} for number in range(WORKERS)],
        "services": [{"name": "echo", "bytes_received": 999 * count, "bytes_acked": 999 * count,
                      "bytes_read": BIG * second, "reads": second, "read_locks": second}],
        "flows": {"added": count, "removed": count}}


def history(_, url):
    first = int(url.partition("from=")[2] or 0)
    return {"run": 1, "next": SECONDS, "samples": list(map(sample, range(first, SECONDS)))}


def talkers(*names):
    return [{"name": name, "packets_per_second": BIG / rank, "bits_per_second": BIG * 999,
             "share": 0.5 / rank, "dropped_share": rank % 2} for rank, name in enumerate(names, 1)]


def stats(real, _):
    def with_reasons(counters, more):
        return {**counters, **more,
                **{kind: counters[kind] | more[kind] for kind in ("drops", "punts")}}

    big, last = deepcopy(real), sample(SECONDS - 1)
    rule = {"rate": BIG, "packets": BIG * 999, "punted": BIG * 999, "cause": "it uses reject"}
    rules = [{**rule, "name": f'rule {BIG + number} of inet firewalld filter_FORWARD_POLICIES_pre'
              ' ("what the auditors asked for in the spring")'} for number in range(20)]
    counts = dict.fromkeys(("received", "sent"), int(real["uptime_seconds"] * BIG))
    addresses = talkers("2001:db8:aaaa:bbbb:cccc:dddd:eeee:ffff", "198.18.200.200", "198.18.0.2")
    big["totals"] = with_reasons(real["totals"], reasons(SECONDS, len(PORTS)))
    big["ports"] = [with_reasons(real["ports"][0], port) for port in last["ports"]]
    big["ports"][1] |= {"loss": NOW, "bond": "bond0"}
    big["ports"][2] |= {"link": False, "state": "no_link"}
    big["ports"][3] |= SLOW
    big["workers"] = [{**real["workers"][0], **worker, "cpu": 120 + number,
                       "cycles_per_packet": BIG} for number, worker in enumerate(last["workers"])]
    big["diagnosis"] = {"limit": "punt", "text": f"em0 and 6 more: {BIG} punts a second of class "
                        f"transit are dropped; transit is left to Linux, because {CAUSE}"}
    big["notices"] = [f"uplink-transit2: IPv4 transit is left to Linux, because {CAUSE}"]
    big["tables"] = dict.fromkeys(real["tables"], BIG) | {
        "ip_rules": {"ipv4": BIG, "ipv6": BIG},
        "others": [{"table": table, "ipv4": BIG, "ipv6": BIG, "loaded": table == 100}
                   for table in (100, 4_000_000_000)]}
    big["mbufs"] = {"total": BIG, "in_use": BIG}
    big["flows"] |= {"tracking": True, **dict.fromkeys(("count", "ipv4", "ipv6", "limit"), BIG)}
    big["firewall"] |= {"rules": BIG, "elements": BIG, "busiest": rules, "punting": rules[:2]}
    big["talkers"] = {"seconds": 10, "samples": BIG, "sources": addresses,
                      "destinations": addresses, "ports": talkers("udp/65535", "icmp"),
                      "source_ports": []}
    big["bonds"] = [{"name": "bond0", "link": True, "mode": "802.3ad", **FAST, **counts,
                     "members": [{"port": PORTS[1], "state": "active"},
                                 {"port": PORTS[2], "state": "down"}]}]
    big["vlans"] = [{"name": f"bond0.{vlan}", "port": "bond0", "id": vlan, "link": vlan != 4030,
                     "vrf": "red", **FAST, **counts} for vlan in range(4001, 4031)]
    big["macvlans"] = [{"name": "vrrp.51", "lower": "em0", "link": True, **SLOW, **counts}]
    big["vrfs"] = [{"name": "red", "table": 100, "link": True, "interfaces": ["bond0.4001"]}]
    return big
