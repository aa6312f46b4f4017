"""Debian packages that the guest needs but this machine should not have installed.

Each set is downloaded once, and unpacked under the build folder.
"""

import fcntl
import re
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

from lab.daemon import BUILD
from lab.namespace import run
from lab.waiting import LabError

CACHE = BUILD / "guest"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def cached(name, fill):
    """A complete folder. If several want it at once, one has `fill` make it and the rest wait."""
    CACHE.mkdir(exist_ok=True)
    folder = CACHE / name
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                draft = Path(scratch, "root")
                draft.mkdir()
                fill(draft)
                draft.rename(folder)
            owner = BUILD.stat()
            run("chown", "--recursive", f"{owner.st_uid}:{owner.st_gid}", f"{CACHE}/")
    return folder


def _private_apt(folder, *options):
    """Options that give apt fresh lists of its own, and leave the machine's alone."""
    (folder / "lists/partial").mkdir(parents=True)
    options = [f"--option={option}" for option in (
        f"Dir::State::Lists={folder}/lists", f"Dir::Cache={folder}", "APT::Sandbox::User=root",
        *options)]
    run("apt-get", *options, "update")
    return options


def _unpack(apt, packages, root):
    run("env", "--chdir", root.parent, "apt-get", *apt, "download", *packages)
    for package in root.parent.glob("*.deb"):
        run("dpkg-deb", "--extract", package, root)


def kernel():
    """The root of Debian's kernel package, with its modules ready for modprobe."""
    return cached("kernel", _fetch_kernel)


def _fetch_kernel(root):
    apt = _private_apt(root.parent)
    version = re.search(r"Depends: linux-image-(\S+)",
                        run("apt-cache", *apt, "depends", "linux-image-amd64"))[1]
    _unpack(apt, [f"linux-image-{version}"], root)
    if not (root / "lib").exists():  # as on Debian 13
        (root / "lib").symlink_to("usr/lib")
    for unused in ("sound", "drivers/gpu", "drivers/media", "drivers/net/wireless"):
        shutil.rmtree(root / "lib/modules" / version / "kernel" / unused)
    run("depmod", "--basedir", root, version)


def unpacked_kernel():
    """The kernel as an ELF file. Left to unpack itself, it would take most of the boot's time."""
    packed = next(kernel().glob("boot/vmlinuz-*"))

    def unpack(root):
        image = packed.read_bytes()
        # By the x86 boot protocol. The payload's last four bytes are its size when unpacked.
        offset, length = struct.unpack_from("<II", image, 0x248)
        payload = image[(image[0x1f1] + 1) * 512 + offset:][:length - 4]
        # zstd also reads xz, which Debian 12 uses.
        subprocess.run(["zstd", "--decompress", "--quiet", "-o", root / "vmlinux"], input=payload,
                       check=True)

    return cached(packed.name, unpack) / "vmlinux"


def backported_qemu():
    """The command for bookworm-backports' QEMU, which unlike Debian 12's emulates igb."""
    folder = cached("qemu", _fetch_qemu)
    return ["env", f"LD_LIBRARY_PATH={folder}/usr/lib/x86_64-linux-gnu",
            f"QEMU_MODULE_DIR={folder}/usr/lib/x86_64-linux-gnu/qemu",
            folder / "usr/bin/qemu-system-x86_64",
            "-L", folder / "usr/share/qemu", "-L", "/usr/share/seabios"]


def _fetch_qemu(root):
    mirrors = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian",
                  "Codename: bookworm").split()
    if not mirrors:
        raise LabError("apt knows no mirror of Debian 12")
    sources, status = root.parent / "sources.list", root.parent / "status"
    sources.write_text("".join(f"deb [signed-by={KEYRING}] {mirrors[0]} {suite} main\n"
                               for suite in ("bookworm", "bookworm-backports")))
    status.touch()
    apt = _private_apt(root.parent, f"Dir::Etc::SourceList={sources}",
                       "Dir::Etc::SourceParts=-", f"Dir::State::Status={status}")
    plan = run("apt-get", *apt, "--simulate", "--no-install-recommends",
               "--target-release=bookworm-backports", "install", "qemu-system-x86")
    _unpack(apt, [f"{name}={version}" for name, version, source
                  in re.findall(r"^Inst (\S+) \((\S+) (.*)", plan, re.MULTILINE)
                  if _is_wanted(name, source)], root)


def _is_wanted(package, source):
    """QEMU itself, and those of its libraries that this machine lacks."""
    status = run("dpkg-query", "--show", "--showformat=${db:Status-Status}", package, check=False)
    return package.startswith("qemu") or (
        package.startswith("lib") and ("installed" not in status or "Backports" in source))
