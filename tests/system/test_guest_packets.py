"""Every kind of packet, through the interfaces that only the guest's kernel has."""

import pytest

from rig.cases import SETUP
from rig.topologies import TOPOLOGIES


@pytest.mark.parametrize("name", TOPOLOGIES)
def test_every_kind_of_packet(guest_pair, module_guest_pair, name):
    topology = TOPOLOGIES[name]
    probes = topology.probes()
    check = guest_pair.check if topology.is_fast else guest_pair.check_left_to_linux
    with topology.built_on(guest_pair):
        guest_pair.ip(*topology.translated(SETUP))
        try:
            check(*probes.values())
        except AssertionError as error:
            pytest.fail("\n".join([str(error), *failures_alone(check, probes)]), pytrace=False)
    if topology.leaves_traces:
        module_guest_pair.close()


def failures_alone(check, probes):
    """One batch is quick, but does not show which cases are at fault."""
    for case, probe in probes.items():
        try:
            check(probe)
        except AssertionError as error:
            yield f"{case}: {error}"
