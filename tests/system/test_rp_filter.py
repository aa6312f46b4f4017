"""Reverse path filtering happens on the fast path, with Linux's verdicts."""

import pytest

from rig.frames import udp
from rig.pair import xdp_only_if_long
from rig.plan import HOST, ROUTER, V4, V6
from rig.probes import forwarded, lost

pytestmark = xdp_only_if_long
STRICT, LOOSE = 1, 2


def coming_from(source):
    return udp(V4, V4.far(1), src=source)


def passes(source):
    return forwarded(coming_from(source), 1)


def is_filtered(source):
    return lost(coming_from(source), "rp_filter")


@pytest.mark.parametrize("scope", ["em0", "all"])
def test_strict_loose_and_off(own_pair, scope):
    elsewhere, nowhere = V4.far(2), V4.far(50)
    own_pair.sysctl({f"ipv4/conf/{scope}/rp_filter": STRICT})
    own_pair.check(passes(V4.new_source()), passes(V4.near(0, HOST)), passes(V4.near(0, 99)),
                   is_filtered(elsewhere), is_filtered(V4.near(2, HOST)), is_filtered(nowhere),
                   forwarded(udp(V6, V6.far(1), src=V6.far(50)), 1), at_once=True)
    own_pair.sysctl({f"ipv4/conf/{scope}/rp_filter": LOOSE})
    own_pair.check(passes(elsewhere), is_filtered(nowhere))
    own_pair.sysctl({f"ipv4/conf/{scope}/rp_filter": 0})
    own_pair.check(passes(nowhere))


@pytest.mark.parametrize("mode", [STRICT, LOOSE])
def test_a_source_behind_a_route_that_leads_nowhere_is_filtered(own_pair, mode):
    own_pair.sysctl({"ipv4/conf/em0/rp_filter": mode})
    own_pair.ip(f"route add default via {V4.gateway(0)}", f"route add blackhole {V4.network(50)}",
                f"route add unreachable {V4.network(51)}")
    own_pair.check(is_filtered(V4.far(50)), is_filtered(V4.far(51)), passes(V4.far(52)))


def test_any_of_equal_paths_back_will_do(own_pair):
    own_pair.sysctl({"ipv4/conf/em0/rp_filter": STRICT})
    own_pair.ip(*(f"route add {V4.network(net)} nexthop via {V4.gateway(2)} "
                  f"nexthop via {V4.gateway(port)}" for net, port in ((50, 0), (51, 1))))
    own_pair.check(*(probe for host in range(1, 9)
                     for probe in (passes(V4.far(50, host)), is_filtered(V4.far(51, host)))))


def test_what_is_for_the_router_is_filtered_too(own_pair):
    own_pair.sysctl({"ipv4/conf/em0/rp_filter": STRICT})
    own_pair.check(lost(udp(V4, V4.near(0, ROUTER), src=V4.far(2)), "rp_filter"))


def test_the_table_named_default_gives_a_way_back(own_pair):
    own_pair.sysctl({"ipv4/conf/em0/rp_filter": STRICT})
    route = f"{V4.network(50)} via {V4.gateway(0)} table default"
    own_pair.ip(f"route add {route}")
    own_pair.check(passes(V4.far(50)), passes(V4.near(0, HOST)), is_filtered(V4.far(51)))
    own_pair.ip(f"route delete {route}")
    own_pair.check(is_filtered(V4.far(50)))


def test_transit_by_the_table_named_default_is_on_the_fast_path(own_pair):
    own_pair.ip(f"route add {V4.network(50)} via {V4.gateway(2)} table default")
    own_pair.check(forwarded(udp(V4, V4.far(50)), 2))
