import os
import shutil
from pathlib import Path

import pytest

# Where scripts/setup unpacks the packages that would start a daemon if they were installed.
UNPACKED = ":".join(map(str, Path("/usr/local/lib/fwd-test").glob("*/usr/*bin")))


def program(name):
    """Returns its path, or skips the test."""
    return (shutil.which(name, path=f"{os.environ['PATH']}:{UNPACKED}")
            or pytest.skip(f"{name} is not installed: run sudo scripts/test --full"))
