"""The manual's links lead somewhere, and fwd accepts the files that its tasks write."""

import re

import pytest
from bench.options import parse
from lab.daemon import FWD, TOP
from lab.namespace import run

from rig.manual import comparisons, written


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page):
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"(?m)^#+ (.*)", prose(page))}


def links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


def test_every_link_leads_to_a_file_and_a_heading():
    assert [(page.name, target.name, anchor)
            for page in (*TOP.glob("*.md"), *TOP.glob("docs/*.md"))
            for target, anchor in links(page)
            if not target.exists() or anchor and anchor not in anchors(target)] == []


def test_the_readme_leads_to_every_page():
    assert set(TOP.glob("docs/*.md")) <= {target for target, _ in links(TOP / "README.md")}


@pytest.mark.parametrize("page", ["border-router.md", "nat-gateway.md", "redundant-pair.md"])
def test_a_tasks_config_earns_no_warning(page, tmp_path):
    (tmp_path / "fwd.conf").write_text(written(page, "/etc/fwd/fwd.conf"))
    assert "warning" not in run(FWD, "--check", "--config", tmp_path / "fwd.conf")


def test_the_comparisons_are_of_the_studies_that_their_page_describes():
    assert [parse(arguments).studies for arguments in comparisons()] == [
        ["versus"], ["versus", "firewall"], ["frames"], ["versus"], ["versus"]]
