"""How the measuring commands end."""

import sys
from collections.abc import Callable, Collection

from bench.result import Result
from lab.waiting import LabError


def after_checking(parse: Callable[[], object]) -> int:
    """For a shell script: 0 for good options, 2 for bad, 3 after --help."""
    try:
        parse()
    except SystemExit as ending:
        return 2 if ending.code else 3
    return 0


def after_measuring(command: str, measure: Callable[[], Collection[Result]]) -> int:
    """1 if it could not run, 4 if a result is in doubt, 3 if a target was missed, and else 0."""
    try:
        results = measure()
    except (LabError, OSError) as error:
        print(f"{command}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    if any(result.doubts for result in results):
        return 4
    return 0 if all(target.met for result in results for target in result.targets) else 3
