"""What the benchmarks make of their measurements: spreads, doubts, and the manual's tables."""

import json
import random
import re

import pytest
from bench import doubts
from bench.doubts import Absence, Usage
from bench.ending import after_measuring
from bench.options import DEFAULT_BURST, DEFAULT_DESCRIPTORS, parse
from bench.pages import PART, UNKNOWN, Manual, Run, replace_part
from bench.report import departures
from bench.result import Result, Target, as_json, figures, markdown, median_ratio, read_table
from lab.daemon import FWD, TOP
from rig.manual import copy_manual, part

NEW = Run("fwd 9.9 abcdef0", "A new processor; 64 CPUs")


def ratios(these, those):
    return Result("Title", "Units", [{"workload": "small4", "a/b": median_ratio(these, those)}],
                  turns="some rounds")


def test_a_ratio_is_paired_and_has_its_spread():
    result = ratios([10, 22, 36, 52, 1400], [10, 20, 30, 40, 1000])
    assert read_table(figures(result)) == [{"workload": "small4", "a/b": "1.20 ±0.10"}]
    study = json.loads(json.dumps(as_json(result)))
    assert study["rows"][0]["a/b"] == pytest.approx(1.2)
    assert study["spreads"] == [{"a/b": pytest.approx(0.1)}]
    assert "±" not in figures(ratios([3], [2]))


@pytest.mark.parametrize("seed", range(20))
def test_a_speed_that_drifts_threefold_raises_no_doubt(seed):
    """It also jumps within some rounds, and every turn has noise of its own."""
    rng, speed = random.Random(seed), 1.0
    rates = {"fwd": [], "testpmd-io": []}
    for _ in range(21):
        for name, share in (("fwd", 0.6), ("testpmd-io", 1)):
            speed = rng.uniform(1, 3) if rng.random() < 0.2 else speed
            rates[name].append(speed * share * rng.gauss(1, 0.05))
    assert not doubts.about_spreads(ratios(*rates.values()))
    assert not doubts.about_rates("small4", rates, generator_limits=False)


def test_a_wide_spread_is_doubted_until_there_are_rounds_enough():
    doubt, = doubts.about_spreads(ratios([0.5, 1, 1.5] * 7, [1] * 21))
    assert "a/b of small4 is 1.00 ±0.50" in doubt
    assert not doubts.about_spreads(ratios([0.5, 1, 1.5] * 40, [1] * 120))


@pytest.mark.parametrize("rate, generator_limits, is_doubted", [
    (99, False, False), (101, False, True), (101, True, False), (158, True, True)])
def test_no_router_is_faster_than_testpmds_io_mode(rate, generator_limits, is_doubted):
    found = doubts.about_rates("small4", {"fwd": [rate], "testpmd-io": [100]}, generator_limits)
    assert ["impossible" in doubt for doubt in found] == [True] * is_doubted


def test_cpu_time_that_others_take_is_doubted():
    start = Usage(1000, 500, 400, 50)
    assert not doubts.about_machine(start, Usage(1100, 550, 405, 55))  # the kernel's threads
    assert not doubts.about_machine(start, Usage(1100, 505, 450, 55))  # a worker in step with ticks
    assert doubts.about_machine(start, Usage(1100, 550, 440, 70)) == [
        "other programs took 40% of the machine's CPU time",
        "the hypervisor took 20% of the machine's CPU time"]


@pytest.mark.parametrize("bad, cause", [(Absence(0.5, 0), "tasks"), (Absence(0, 0.2), "hyperv")])
def test_many_spoilt_trials_are_doubted_and_a_few_are_not(bad, cause):
    good = Absence(0.02, 0)
    assert not doubts.about_workers([("fwd", [good] * 16 + [bad] * 5), ("untried", [])])
    doubt, = doubts.about_workers([("fwd", [good] * 21), ("l3fwd", [good] * 11 + [bad] * 10)])
    assert doubt.startswith("l3fwd") and cause in doubt and "10 of 21" in doubt


@pytest.mark.parametrize("met, found, status", [(True, [], 0), (False, [], 3), (False, ["x"], 4)])
def test_the_exit_status_puts_a_doubt_before_a_target(met, found, status):
    result = ratios([1], [1])
    result.targets, result.doubts = [Target("claim", "figure", met)], found
    assert after_measuring("compare", lambda: [result]) == status
    assert ("MISSED" in markdown(result)) != met and "claim" not in figures(result)


def test_the_default_run_has_the_firewall_and_fwds_default_settings():
    assert parse([]).studies == ["versus", "firewall"]
    for narrower in ("--memif", "--workload small6", "--frame-size 128", f"--baseline {FWD}"):
        assert parse(narrower.split()).studies == ["versus"]
    reference = (TOP / "docs/configuration.md").read_text()
    assert f"| `burst` | {DEFAULT_BURST} |" in reference
    assert f"`tx_descriptors` | {DEFAULT_DESCRIPTORS} |" in reference
    assert departures(parse([]), hugepages=True) == []
    assert departures(parse(["--burst", "8"]), hugepages=False) == [
        "1024 descriptors, burst 8", "no hugepages"]


def test_refreshing_a_page_replaces_only_its_own_part():
    page = "a\n<!-- compare x -->{}<!-- end -->\n<!-- compare x-memif -->\nold\n<!-- end -->\n"
    assert replace_part(page.format("\nold\n"), "compare x", "\\1 new") == page.format("\\1 new")


@pytest.fixture
def top(tmp_path):
    return copy_manual(tmp_path)


def account(top):
    """What it says of the latest run, and the commit that it gives for each other study."""
    text = part(top / "docs/performance.md", "runs")
    return text.strip().splitlines()[0], {
        name: row["Commit"] for row in read_table(text)
        for names in re.findall(r"\[(.*?)\]", row["Studies"]) for name in names.split(", ")}


def publish_everything(top):
    for page in sorted((top / "docs").glob("*.md")):
        for marker, text in PART.findall(page.read_text()):
            Manual(top).publish(marker, text if text.strip() else "\nfigures\n", NEW)


def test_the_manual_has_only_figures_and_accounts_for_each_table(top):
    Manual(top).summarize()
    for page in ("README.md", "docs/performance.md"):
        assert (top / page).read_text() == (TOP / page).read_text(), "see bench/pages.py"
    assert UNKNOWN not in account(top)[1].values()
    for page in (TOP / "docs").glob("*.md"):
        assert not re.search(r"^- (Met|MISSED):|<summary>The run", page.read_text(), re.M), page


def test_a_table_keeps_its_commit_until_it_is_measured_again(top):
    publish_everything(top)
    assert account(top) == (f"Every study's figures are of {NEW.fwd}, on: {NEW.machine}.", {})
    assert "not all of the latest" not in part(top / "README.md", "headline")

    Manual(top).publish("compare burst", "\nnewer\n", NEW._replace(fwd="fwd 9.9 1234567"))
    latest, others = account(top)
    assert "1234567" in latest and latest.endswith("those of [burst](tuning.md).")
    assert "burst" not in others and others["versus"] == others["tbench"] == "9.9 abcdef0"
    assert "not all of the latest" in part(top / "README.md", "headline")

    page = top / "docs/tuning.md"
    page.write_text(page.read_text().replace("\nnewer\n", "\nedited\n"))
    Manual(top).summarize()
    assert account(top)[1]["burst"] == UNKNOWN


def test_the_headline_has_the_worst_ratio(top):
    for study, shares in {"versus": {"small4": 1, "small6": 0.9, "mixed": 0.7},
                          "firewall": {"acl6": 0.5, "nat4": 2}}.items():
        rows = [{"workload": name, "fwd": 9.0,
                 "fwd/l3fwd": median_ratio([mid - 0.1, mid + 0.1], [1, 1])}
                for name, mid in shares.items()]
        Manual(top).publish(f"compare {study}", "\n" + figures(Result("", "", rows)), NEW)
    assert [list(row.values()) for row in read_table(part(top / "README.md", "headline"))] == [
        ["IPv4, small table", "9.00", "1.00 ±0.05"],
        ["IPv6, 1,000 rules (the worst ratio of 5)", "9.00", "0.50 ±0.05"],
        ["NAT of 65,536 connections", "9.00", "2.00 ±0.05"]]
