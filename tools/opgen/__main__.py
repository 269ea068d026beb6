"""Usage: python -m opgen OUTPUT_FOLDER PYTHON_PACKAGE FAMILY/ops.toml..."""

import sys
from collections import Counter
from pathlib import Path

from . import emit_c, emit_cpp, emit_python, emit_reference, emit_torch
from .declarations import DeclarationError, Family, read_family

BANNER = "/* Generated from the operator declarations. Edit those, not this. */\n"


def native_files(families: list[Family]) -> dict[str, str]:
    files = {
        "include/frit/ops.h": emit_c.master_header(families),
        "include/frit/ops.hpp": emit_cpp.master_header(families),
        "private/args/functions.hpp": emit_cpp.function_table(families),
        "private/args/functions.glsl": emit_cpp.glsl_functions(families),
        "src/schema_table.cpp": emit_cpp.schema_table(families),
    }
    for family in families:
        files[f"include/frit/ops/{family.name}.hpp"] = emit_cpp.public_header(family)
        files[f"private/args/{family.name}.hpp"] = emit_cpp.arguments_header(family)
        files[f"src/{family.name}.cpp"] = emit_cpp.source(family) + emit_c.source(family)
        files |= {f"include/frit/ops/{op.name}.h": emit_c.header(op) for op in family.operators}
    return files


def write_if_changed(path: Path, text: str) -> None:
    """An untouched file keeps its time, so only the family that was edited is rebuilt."""
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def main() -> None:
    output, package, *declarations = map(Path, sys.argv[1:])
    try:
        families = [read_family(path) for path in declarations]
    except DeclarationError as error:
        sys.exit(f"error: {error}")
    for name, count in Counter(op.name for family in families for op in family.operators).items():
        if count > 1:
            sys.exit(f"error: {count} families declare '{name}'")
    for name, text in native_files(families).items():
        write_if_changed(output / name, BANNER + text)
    write_if_changed(output / "operators.md", emit_reference.reference(families))
    write_if_changed(package / "_ops.py", emit_python.module(families))
    write_if_changed(package / "_torch_ops.py", emit_torch.module(families))


main()
