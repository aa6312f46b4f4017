"""Each feature that docs/features.md leaves to Linux carries traffic behind fwd."""

from functools import partial

import pytest

from rig.pair import fwd_router
from rig.routers import FwdRouter
from rig.through_linux import Hosts


@pytest.fixture(scope="module")
def hosts(guest):
    guest.run("modprobe --all mpls_router mpls_iptunnel")
    with fwd_router(partial(guest.call, FwdRouter)) as fwd:
        yield guest.call(Hosts, fwd)


@pytest.mark.long
@pytest.mark.parametrize("feature", ["vxlan", "gre", "ip_in_ip", "wireguard", "ipsec", "mpls",
                                     "multicast_routing", "bridge"])
def test_it_works_through_linux(hosts, feature):
    punted, sent_on_the_fast_path = hosts.carries(feature)
    assert punted > 0 == sent_on_the_fast_path
