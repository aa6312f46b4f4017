"""More frames than a ring holds."""

from rig.routers import arrivals
from rig.wire import transmit

BATCH = 500


def pour(router, frames):
    """Returns once fwd has dealt with all. Unlike exchange(), it adds no frame of its own.

    What comes out waits on the wires for the next exchange().
    """
    count = arrivals(router.stats())
    for first in range(0, len(frames), BATCH):
        batch = frames[first:first + BATCH]
        for port, data in batch:
            transmit(router.wire(port), data)
        count = arrivals(router.at_rest(count + len(batch)))
