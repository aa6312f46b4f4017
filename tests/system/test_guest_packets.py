"""Every kind of packet, through the interfaces that only the guest's kernel has."""

from dataclasses import replace

import pytest

from rig.cases import SETUP
from rig.firewall.trial import Trial, prepare, seeds
from rig.plan import PORTS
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


@pytest.mark.long
@pytest.mark.parametrize("seed", seeds([0]))
def test_a_random_ruleset_among_vlans(guest_pair, seed):
    """Here netdev chains run on both a twin and its VLAN, and the kernel is an old one."""
    topology = TOPOLOGIES["between_vlans" if seed % 2 == 0 else "to_two_vlans_of_one_twin"]
    trial = Trial.of_seed(seed, interfaces=[topology.interface(port) for port in PORTS],
                          packets=192, longest_run=60)
    with topology.built_on(guest_pair):
        for router in guest_pair:
            prepare(router, topology.translated)
        replace(trial, is_kernel_old=True).check(guest_pair.linux, {"fwd": guest_pair.fwd})
        guest_pair.nft("flush ruleset")


def failures_alone(check, probes):
    """One batch is quick, but does not show which cases are at fault."""
    for case, probe in probes.items():
        try:
            check(probe)
        except AssertionError as error:
            yield f"{case}: {error}"
