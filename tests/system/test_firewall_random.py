"""Random rulesets give the same frames and counters as on Linux, and Linux does not do the work.

FWD_SEEDS=100-399 tries those seeds in place of the usual few. A failure is shrunk to a few rules.
"""

from contextlib import ExitStack

import pytest

from rig.firewall.trial import Trial, prepare, seeds
from rig.routers import LinuxRouter
from rig.variants import ROUTERS, variant_router, why_not


@pytest.fixture(scope="module")
def linux():
    with LinuxRouter() as router:
        prepare(router)
        yield router


@pytest.fixture(scope="module")
def fwds():
    with ExitStack() as stack:
        routers = {name: stack.enter_context(variant_router(name, burst=64))
                   for name in ROUTERS if not why_not(name)}
        for router in routers.values():
            prepare(router)
        yield routers


# Seed 0 is all iptables, 5 all nft, and 18 has runs of over a thousand rules.
@pytest.mark.parametrize("seed", seeds([0, 2, 5, 18]))
def test_a_ruleset_that_is_wholly_fast(linux, fwds, seed):
    Trial.of_seed(seed).check(linux, fwds)


@pytest.mark.parametrize("seed", seeds([4, 11]))
def test_only_what_reaches_a_slow_rule_goes_to_linux(linux, fwds, seed):
    Trial.of_seed(seed, has_slow_rules=True).check(linux, fwds)
