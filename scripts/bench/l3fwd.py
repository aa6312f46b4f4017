"""Builds DPDK's l3fwd example for this processor, with its packet path's code unchanged."""

import hashlib
import re
import shutil
import sys
import tempfile
from pathlib import Path

from lab.daemon import BUILD
from lab.namespace import run
from lab.waiting import LabError

EXAMPLES = Path("/usr/share/dpdk/examples")
FLAGS = ["-O3", "-march=native", "-fno-strict-aliasing", "-DALLOW_EXPERIMENTAL_API"]
ROOM = 'atoi(getenv("L3FWD_ROUTES"))'


def changes(burst: int) -> list[tuple[str, str, str]]:
    """The edits to its source: each is a file, a pattern and its replacement."""
    return [
        ("l3fwd.h", r"(#define MAX_PKT_BURST +)32", rf"\g<1>{burst}"),
        # Room for a full table.
        ("l3fwd_fib.c", r"max_routes = \(1 << 16\)[^;]*", f"max_routes = {ROOM}"),
        ("l3fwd_fib.c", r"trie.num_tbl8 = \(1 << 15\)", f"trie.num_tbl8 = {ROOM} / 2"),
        # It should start on a port that lacks checksum offload, RSS or packet types.
        ("main.c", r"if \(dev_info.max_rx_queues == 1\)",
         "local_port_conf.rxmode.offloads = port_conf.rxmode.offloads &= dev_info.rx_offload_capa;"
         "if (nb_rx_queue == 1 || dev_info.flow_type_rss_offloads == 0)"),
        ("main.c", r"if \(parse_ptype\) \{", "if (!l3fwd_lkp.check_ptype(portid)) {"),
    ]


def build(burst: int) -> Path:
    if not (EXAMPLES / "l3fwd").is_dir():
        raise LabError("l3fwd's source is missing\n  install it with: apt-get install dpdk-doc")
    dpdk = run("pkg-config", "--cflags", "--libs", "libdpdk").split()
    recipe = (changes(burst), FLAGS, run("pkg-config", "--modversion", "libdpdk"),
              run("cc", "-march=native", "-Q", "--help=target"))
    binary = BUILD / f"l3fwd-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:8]}"
    if binary.exists():
        return binary
    print(f"compare: building l3fwd for a burst of {burst}", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        source = Path(shutil.copytree(EXAMPLES / "l3fwd", Path(folder, "source")))
        for name, pattern, replacement in changes(burst):
            text, count = re.subn(pattern, replacement, (source / name).read_text())
            if count == 0:
                raise LabError(f"l3fwd's {name} is not as in DPDK 22.11: it lacks {pattern}")
            (source / name).write_text(text)
        run("cc", *(path for path in source.glob("*.c") if "route_parse" not in path.name),
            f"-I{EXAMPLES / 'common'}", *dpdk, *FLAGS, "-o", source / "l3fwd")
        (source / "l3fwd").rename(binary)
    return binary
