"""The TCP experiments all run. What they measure is no test's business."""

import json
from dataclasses import replace

import pytest
from lab.daemon import TOP
from tcp_experiments.catalogue import EXPERIMENTS
from tcp_experiments.feed import Trial, from_feed, measure
from tcp_experiments.in_memory import busy_machine
from tcp_experiments.rounds import QUICK

from rig.routers import CPUS

pytestmark = [pytest.mark.slow,
              pytest.mark.skipif(len(CPUS) < 2, reason="the worker and the reader need a CPU each")]


@pytest.mark.parametrize("names", [pytest.param(["placement", "lro", "writes"], id="some"),
                                   pytest.param([], id="all", marks=pytest.mark.long)])
def test_each_fills_its_table_and_every_small_write_is_accounted_for(namespace, tmp_path, names):
    namespace.run(TOP / "scripts/tcp-experiments", *names, "--quick", "--output", tmp_path)
    results = json.loads((tmp_path / "results.json").read_text())["experiments"]
    assert list(results) == (names or list(EXPERIMENTS))
    assert all(result["rows"] and result["finding"] for result in results.values())
    assert [row["unaccounted"] for row in results["writes"]["rows"]] == [0] * 4


def test_a_short_trial_on_a_busy_machine_has_a_rate_to_divide_by():
    effort = replace(QUICK, feed_rounds=20, feed_milliseconds=1)
    trials = [Trial(method) for method in ("copy", "stream", "send")]
    with busy_machine():
        rates = measure(from_feed(effort, "", ""), trials, effort)
    assert all(min(rates[trial]) > 0 for trial in trials)
