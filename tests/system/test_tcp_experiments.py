"""The TCP experiments all run. What they measure is no test's business."""

import json

import pytest
from lab.daemon import TOP
from tcp_experiments.catalogue import EXPERIMENTS

from rig.routers import CPUS


@pytest.mark.slow
@pytest.mark.skipif(len(CPUS) < 2, reason="the worker and the reader need a CPU each")
def test_each_fills_its_table_and_every_small_write_is_accounted_for(namespace, tmp_path):
    namespace.run(TOP / "scripts/tcp-experiments", "--quick", "--output", tmp_path)
    results = json.loads((tmp_path / "results.json").read_text())["experiments"]
    assert list(results) == list(EXPERIMENTS)
    assert all(result["rows"] for result in results.values())
    assert [row["unaccounted"] for row in results["writes"]["rows"]] == [0] * 4
