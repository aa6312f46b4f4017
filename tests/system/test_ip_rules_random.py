"""Random ip rules, tables, marks and rp_filter, held to Linux. FWD_SEEDS=0-99 gives more."""

import pytest

from rig.firewall.trial import seeds
from rig.pair import router_pair
from rig.policies import Policy


@pytest.fixture(scope="module")
def pair():
    with router_pair() as pair:
        yield pair


@pytest.mark.parametrize("seed", seeds(range(10)))
def test_the_fast_path_alone_forwards_as_linux_does(pair, seed):
    forwarded, by_linux = Policy(seed, is_tame=True).check(pair)
    assert forwarded > 0 == by_linux


def test_with_what_only_linux_can_decide_most_still_takes_the_fast_path(pair):
    counts = [Policy(1000 + seed, is_tame=False).check(pair) for seed in seeds(range(10))]
    forwarded, by_linux = map(sum, zip(*counts))
    assert by_linux < forwarded / 2
