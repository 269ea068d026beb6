"""Usage: tidy.py BUILD. Runs clang-tidy on our C and C++ sources.

Most of its time goes on the standard headers, so the sources of a layer or a program are checked as one file.
"""

import json
import os
import re
import sys
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FOLDERS = ("src", "apps", "python", "examples", "bench", "tests")


def is_ours(source: Path) -> bool:
    return source.suffix in (".c", ".cpp") and any(source.is_relative_to(ROOT / folder) for folder in FOLDERS)


def sources_of(file: Path) -> list[Path]:
    """The file, or those that CMake has merged into it."""
    names = re.findall(r'#include "(.+)"', file.read_text()) if file.parent.name == "Unity" else [file]
    return [Path(name).resolve() for name in names]


def can_merge(source: Path) -> bool:
    """Examples and test packages stand alone, and Highway includes a file again for each target."""
    alone = any(source.is_relative_to(ROOT / folder) for folder in ("examples", "tests/packages"))
    return source.suffix == ".cpp" and not alone and b"hwy/foreach_target.h" not in source.read_bytes()


def merged_commands(build: Path, output: Path) -> list[dict[str, str]]:
    groups: dict[tuple[str, str, Path | None], list[Path]] = defaultdict(list)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        for source in filter(is_ours, sources_of(Path(entry["file"]))):
            compiler = entry["command"].rpartition(" -o ")[0]
            groups[entry["directory"], compiler, None if can_merge(source) else source].append(source)
    commands = []
    for index, ((directory, compiler, _), sources) in enumerate(groups.items()):
        file = sources[0]
        if len(sources) > 1:
            file = output / f"{index}-{file.parent.name}.cpp"
            file.write_text("".join(f'#include "{each}"  // NOLINT(bugprone-suspicious-include)\n' for each in sources))
        commands.append({"directory": directory, "file": str(file), "command": f'{compiler} -c "{file}"'})
    return commands


def main(build: Path) -> None:
    output = build / "tidy"
    output.mkdir(exist_ok=True)
    if not (commands := merged_commands(build, output)):
        sys.exit(f"{build} compiles no source of {ROOT}")
    (output / "compile_commands.json").write_text(json.dumps(commands))
    # The build folder may lie outside the checkout.
    (output / ".clang-tidy").write_bytes((ROOT / ".clang-tidy").read_bytes())
    os.execvp("run-clang-tidy", ["run-clang-tidy", "-quiet", "-p", str(output)])


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
