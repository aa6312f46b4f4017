"""fwd's tables follow Linux's routes."""

import random
from ipaddress import ip_network

import pytest

from rig.frames import Solicitation, arriving, udp, unfragmentable
from rig.pair import router_pair
from rig.plan import HOST, V4, V6, mac, neighbor
from rig.probes import Probe, answered, forwarded, lost
from rig.routers import CPUS

NET = 50


def via(family, port, verb="add", extra=""):
    return f"route {verb} {family.network(NET)} via {family.gateway(port)} {extra}"


def goes_to(family, port, **how):
    return forwarded(udp(family, family.far(NET)), port, **how)


def has_no_route(family):
    return answered(udp(family, family.far(NET)), "no route", "no_route")


def test_a_route_comes_and_goes(pair, family):
    pair.check(has_no_route(family))
    pair.ip(via(family, 1))
    pair.check(goes_to(family, 1))
    pair.ip(via(family, 1, "delete"))
    pair.check(has_no_route(family))


@pytest.mark.parametrize("order", [1, -1], ids=["best_first", "best_last"])
def test_the_next_metric_takes_over(pair, family, order):
    pair.ip(*[via(family, 1, extra="metric 20"), via(family, 2, extra="metric 32")][::order])
    pair.check(goes_to(family, 1))
    pair.ip(via(family, 1, "delete", "metric 20"))
    pair.check(goes_to(family, 2))
    pair.ip(via(family, 2, "delete", "metric 32"))
    pair.check(has_no_route(family))


def test_deleting_the_worse_metric_changes_nothing(pair, family):
    pair.ip(via(family, 1, extra="metric 20"), via(family, 2, extra="metric 32"),
            via(family, 2, "delete", "metric 32"))
    pair.check(goes_to(family, 1))


def test_a_replace_replaces(pair, family):
    pair.ip(via(family, 1), via(family, 2, "replace"))
    pair.check(goes_to(family, 2))
    pair.ip(f"route replace blackhole {family.network(NET)}")
    pair.check(lost(udp(family, family.far(NET)), "blackhole"))
    pair.ip(via(family, 1, "replace"))
    pair.check(goes_to(family, 1))
    pair.ip(via(family, 1, "delete"))
    pair.check(has_no_route(family))


def test_ipv4_routes_of_one_metric_keep_their_order(pair):
    pair.ip(via(V4, 1), via(V4, 2, "append"))
    pair.check(goes_to(V4, 1))
    pair.ip(via(V4, 0, "prepend"))
    pair.check(goes_to(V4, 0))
    pair.ip(f"route replace {V4.network(NET)} via {V4.near(2, HOST)}")
    pair.check(goes_to(V4, 2, mac=mac(2, HOST)))
    for port in (1, 2):
        pair.ip(f"route delete {V4.network(NET)}")
        pair.check(goes_to(V4, port))
    pair.ip(f"route delete {V4.network(NET)}")
    pair.check(has_no_route(V4))


def test_an_appended_ipv6_route_outlives_the_first(pair):
    pair.ip(via(V6, 1), via(V6, 2, "append"), via(V6, 1, "delete"))
    pair.check(goes_to(V6, 2))
    pair.ip(via(V6, 2, "delete"))
    pair.check(has_no_route(V6))


def test_a_cover_added_after_its_specifics(pair, family):
    host, other = family.far(NET, 7), family.far(NET, 8)
    cover = family.network(NET).supernet(4)
    pair.ip(f"route add {host} via {family.near(1, HOST)}", via(family, 1),
            f"route add {cover} via {family.gateway(2)}")
    pair.check(forwarded(udp(family, host), 1, mac(1, HOST)), forwarded(udp(family, other), 1),
               forwarded(udp(family, family.far(NET + 1)), 2))
    pair.ip(via(family, 1, "delete"))
    pair.check(forwarded(udp(family, host), 1, mac(1, HOST)), forwarded(udp(family, other), 2))


def test_a_route_to_the_last_address_and_then_a_default(pair):
    pair.ip(f"route add 255.255.255.255/32 via {V4.gateway(1)}")
    pair.check(has_no_route(V4))
    pair.ip(f"route add default via {V4.gateway(2)}")
    pair.check(goes_to(V4, 2), lost(udp(V4, "255.255.255.255"), "broadcast"))
    pair.ip("route delete default")
    pair.check(has_no_route(V4))


def test_a_route_in_another_table_is_not_followed(pair, family):
    pair.ip(via(family, 1, extra="table 1000"))
    pair.check(has_no_route(family))
    pair.ip(via(family, 2), via(family, 1, "delete", "table 1000"))
    pair.check(goes_to(family, 2))


def test_a_route_for_one_tos_leaves_the_others_alone(pair):
    pair.ip(via(V4, 1), via(V4, 2, extra="tos 0x10"))
    pair.check(goes_to(V4, 1, reason="slow_route"),
               forwarded(udp(V4, V4.far(NET), tos=0x10), 2, reason="slow_route"))
    pair.ip(via(V4, 2, "delete", "tos 0x10"))
    pair.check(forwarded(udp(V4, V4.far(NET), tos=0x10), 1))


def test_a_route_straight_to_a_link(pair, family):
    pair.ip(f"route add {family.network(NET)} dev em2", neighbor(family.far(NET), 2, mac(2, 77)))
    pair.check(goes_to(family, 2, mac=mac(2, 77)))


def test_a_gateway_declared_onlink(pair, family):
    gateway = family.far(99)
    pair.ip(f"route add {family.network(NET)} via {gateway} dev em1 onlink",
            neighbor(gateway, 1, mac(1, 77)))
    pair.check(goes_to(family, 1, mac=mac(1, 77)))


def test_a_neighbor_does_not_outrank_a_route(pair, family):
    host = family.near(1, HOST)
    pair.ip(f"route add {ip_network(host).supernet(2)} via {family.gateway(2)}")
    pair.check(forwarded(udp(family, host), 2))
    pair.ip(f"route delete {ip_network(host).supernet(2)}")
    pair.check(forwarded(udp(family, host), 1, mac(1, HOST)))


def test_one_link_local_gateway_on_two_ports_is_two_neighbors(pair, family):
    """For IPv4 these are `via inet6` routes, whose frames must keep IPv4's EtherType."""
    for port in (1, 2):
        pair.ip(neighbor("fe80::1", port, mac(port, 77)),
                f"route add {family.network(NET + port)} via inet6 fe80::1 dev em{port}")
    pair.check(*(forwarded(udp(family, family.far(NET + port)), port, mac(port, 77))
                 for port in (1, 2)))


def test_a_route_mtu_can_change(pair, family):
    packet = unfragmentable(family, family.far(NET), 1400)
    pair.ip(via(family, 1, extra="mtu 1399"))
    pair.check(answered(packet, "too big", "too_big", mtu=1399))
    pair.ip(via(family, 1, "replace", "mtu 1400"))
    pair.check(forwarded(packet, 1))


def test_a_throw_route_hides_its_cover(pair, family):
    pair.ip(via(family, 1), f"route add throw {family.far(NET)}")
    pair.check(has_no_route(family),
               forwarded(udp(family, family.far(NET, 8)), 1))


def test_a_link_local_destination_stays_on_its_link(pair):
    pair.ip(f"route add ::/0 via {V6.gateway(2)}", neighbor("fe80::2", 0, mac(0, 77)))
    pair.check(Probe(arriving(udp(V6, "fe80::2"), 1), [Solicitation(1, "fe80::2")], "local"))


class Model:
    """Random changes to overlapping routes, and a naive search for what each address should get."""

    def __init__(self, family, seed):
        self.family = family
        self.random = random.Random(seed)
        self.space = family.network(64).supernet(6)
        self.targets = [self.space[self.random.randrange(self.space.num_addresses)]]
        while len(self.targets) < 48:
            bit = self.random.randrange(self.space.max_prefixlen - self.space.prefixlen)
            relative = self.random.choice(self.targets)
            self.targets.append(type(relative)(int(relative) ^ 1 << bit))
        self.routes = {}

    def change(self):
        if len(self.routes) > self.random.randrange(120):
            key = self.random.choice(list(self.routes))
            return self._line("delete", key, self.routes.pop(key))
        length = self.random.randint(self.space.prefixlen, self.space.max_prefixlen)
        key = (ip_network((self.random.choice(self.targets), length), strict=False),
               self.random.choice((10, 20, 30)))
        if self.routes and self.random.random() < 0.3:
            key = (self.random.choice(list(self.routes))[0], key[1])
        self.routes[key] = self.random.choice((0, 1, 1, 2, 2, "blackhole", "prohibit"))
        return self._line("replace", key, self.routes[key])

    def _line(self, verb, key, action):
        if isinstance(action, str):
            return f"route {verb} {action} {key[0]} metric {key[1]}"
        return f"route {verb} {key[0]} metric {key[1]} via {self.family.gateway(action)}"

    def probe(self, target):
        packet = udp(self.family, str(target))
        best = max((key for key in self.routes if target in key[0]), default=None,
                   key=lambda key: (key[0].prefixlen, -key[1]))
        match self.routes.get(best):
            case None:
                return answered(packet, "no route", "no_route")
            case "blackhole":
                return lost(packet, "blackhole")
            case "prohibit":
                return answered(packet, "prohibited", "reject_route")
            case port:
                return forwarded(packet, port)


def churn(pair, family, seed, rounds):
    model = Model(family, seed)
    for _ in range(rounds):
        pair.ip(*(model.change() for _ in range(40)))
        pair.check(*map(model.probe, model.targets))


def test_random_churn(pair, family):
    churn(pair, family, seed=1, rounds=15)


@pytest.mark.long
def test_long_random_churn(family):
    """It tries the tables, which are the same for every kind of port."""
    with router_pair(workers=min(2, len(CPUS))) as pair:
        churn(pair, family, seed=2, rounds=200)
