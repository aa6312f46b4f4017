"""Runs studies of scripts/compare on the guest's kernel, for a machine without bonds or VRFs.

Memory comes out as on any machine. Times are those of an emulated CPU, and so only upper bounds.
"""

import shlex
import sys
from contextlib import suppress

from lab.daemon import BUILD, TOP
from lab.waiting import LabError

from guest.machine import Guest

TRIES = 6  # each as long as the guest's patience


def main():
    with Guest() as guest:
        job = guest.start(f"PYTHONPATH={TOP}/scripts FWD_BUILD={BUILD} FWD_PATIENCE=300 "
                          "exec /usr/bin/python3 -B -m bench.main --no-huge --output compare "
                          + shlex.join(sys.argv[1:]))
        for _ in range(TRIES - 1):
            with suppress(LabError):
                job.wait()
        status = job.wait()
        print(job.log())
        return status


if __name__ == "__main__":
    sys.exit(main())
