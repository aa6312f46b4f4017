"""The Debian package, built as the manual says."""

import shutil

from lab.daemon import TOP
from lab.namespace import run


def build_package(folder):
    """Returns a fresh copy of the sources, with the package beside them and its build in them."""
    copy = folder / "fwd"
    for name in run("git", "-c", "safe.directory=*", "-C", TOP, "ls-files", "--cached", "--others",
                    "--exclude-standard").splitlines():
        if (TOP / name).exists():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(TOP / name, copy / name)
    run("env", "--chdir", copy, "--unset=CFLAGS", "--unset=CPPFLAGS",
        "DEB_BUILD_OPTIONS=noautodbgsym", "dpkg-buildpackage",
        "--build=binary", "--no-sign", patience=1200)
    return copy


def package(sources):
    return next(sources.parent.glob("fwd_*.deb"))
