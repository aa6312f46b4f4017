"""How the measuring commands end."""

import sys
from collections.abc import Callable

from lab.waiting import LabError


def after_checking(parse: Callable[[], object]) -> int:
    """For a shell script: 0 for good options, 2 for bad, 3 after --help."""
    try:
        parse()
    except SystemExit as ending:
        return 2 if ending.code else 3
    return 0


def after_measuring(command: str, meets_targets: Callable[[], bool]) -> int:
    """0 if every target was met, 3 if one was missed, 1 if it could not run."""
    try:
        return 0 if meets_targets() else 3
    except (LabError, OSError) as error:
        print(f"{command}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
