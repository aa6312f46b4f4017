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
    forwarded, fast = Policy(seed, is_tame=True).check(pair)
    assert fast == forwarded > 0


def test_with_what_only_linux_can_decide_most_still_takes_the_fast_path(pair):
    counts = [Policy(1000 + seed, is_tame=False).check(pair) for seed in seeds(range(10))]
    forwarded, fast = map(sum, zip(*counts))
    assert fast > forwarded / 2
