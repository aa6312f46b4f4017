import os
import shutil

import pytest

# Where scripts/setup unpacks Prometheus, as installing it would start a daemon.
UNPACKED = "/usr/local/lib/fwd-test/prometheus/usr/bin"


def program(name):
    """Returns its path, or skips the test."""
    return (shutil.which(name, path=f"{os.environ['PATH']}:{UNPACKED}")
            or pytest.skip(f"{name} is not installed: run sudo scripts/test --full"))
