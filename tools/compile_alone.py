"""Usage: compile_alone.py BUILD. Checks that each source which a unity build merges also compiles by itself.

A plain `make` needs that, and so does a machine whose unity build merges other groups of sources.
"""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tidy import is_ours, sources_of


def compiles(entry: dict[str, str], source: Path) -> bool:
    compiler = shlex.split(entry["command"].rpartition(" -o ")[0])
    return subprocess.run([*compiler, "-fsyntax-only", source], cwd=entry["directory"]).returncode == 0


def main(build: Path) -> None:
    merged = [
        (entry, source)
        for entry in json.loads((build / "compile_commands.json").read_text())
        for source in filter(is_ours, sources_of(Path(entry["file"])))
        if source != Path(entry["file"]).resolve()
    ]
    if not merged:
        sys.exit(f"{build} is not a unity build")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failures = list(pool.map(compiles, *zip(*merged, strict=True))).count(False)
    if failures:
        sys.exit(f"{failures} of {len(merged)} sources do not compile alone")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
