"""Waiting for a condition, and the error that the lab raises when something goes wrong."""

import os
import time
from collections.abc import Callable
from typing import TypeVar

# Seconds. Only a failure waits this long, so it can allow for a heavily loaded machine.
PATIENCE = float(os.environ.get("FWD_PATIENCE", 30))

Result = TypeVar("Result")


class LabError(Exception):
    pass


def wait_for(what: str, condition: Callable[[], Result | None],
             patience: float = PATIENCE) -> Result:
    """Returns the first true result of `condition`."""
    deadline = time.monotonic() + patience
    pause = 0.001
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise LabError(f"waited {patience:.0f} s in vain for {what}")
        time.sleep(pause)
        pause = min(2 * pause, 0.05)
    return result
