"""Opens a page in the browser of whoever ran sudo."""

import os
import pwd
import shutil
import subprocess
from pathlib import Path


def open_page(url: str) -> None:
    """Does nothing without a desktop. The browser is the user's, and outlives the lab."""
    if not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")) \
            or not shutil.which("xdg-open"):
        return
    user = pwd.getpwuid(int(os.environ.get("SUDO_UID", os.getuid())))
    environment = {**os.environ, "HOME": user.pw_dir, "USER": user.pw_name,
                   "LOGNAME": user.pw_name}
    # sudo has dropped this, by which a browser finds the session and its own open window.
    if (runtime := Path("/run/user", str(user.pw_uid))).is_dir():
        environment["XDG_RUNTIME_DIR"] = str(runtime)
    subprocess.run(["setsid", "--fork", "setpriv", f"--reuid={user.pw_uid}",
                    f"--regid={user.pw_gid}", "--init-groups", "xdg-open", url],
                   env=environment, cwd="/", check=False, stdin=subprocess.DEVNULL,
                   stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
