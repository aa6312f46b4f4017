"""What worked with a release still works: its files, flags, JSON fields, metrics and pages."""

import pytest

from rig.promises import RELEASES, promises


@pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda path: path.name)
def test_it_keeps_every_promise_of_a_release(release, tmp_path):
    made = (release / "promises.txt").read_text().splitlines()
    kept = promises(release, tmp_path)
    # Of a field that was null, only its presence is promised.
    kept |= {f"{line.rpartition(' ')[0]} null" for line in kept}
    assert made
    assert [line for line in made if line not in kept] == []
