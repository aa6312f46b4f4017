#!/usr/bin/env python3
"""usage: embed.py OUTPUT FILE...: writes the C source of the table that assets.h declares."""

import sys
from pathlib import Path

PATHS = {"index.html": "/"}
TYPES = {".css": "text/css", ".html": "text/html", ".js": "text/javascript",
         ".svg": "image/svg+xml"}


def row(file: Path) -> str:
    path = PATHS.get(file.name, f"/{file.name}")
    content = file.read_bytes()
    return (f'{{"{path}", "{TYPES[file.suffix]}; charset=utf-8", '
            f'(const unsigned char[]){{{",".join(map(str, content))}}}, {len(content)}}},\n')


if __name__ == "__main__":
    output, *files = map(Path, sys.argv[1:])
    output.write_text('#include "dashboard/assets.h"\n\n'
                      f'const struct asset assets[] = {{\n{"".join(map(row, files))}{{0}}}};\n')
