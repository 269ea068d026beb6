"""Writes everything that follows from operator declarations, for frit itself or for an operator package."""

import argparse
import sys
from pathlib import Path

from . import dtypes, emit_c, emit_cpp, emit_package, emit_python, emit_reference, emit_torch, tailoring, validation
from .declarations import read_families
from .model import DeclarationError, Family, operators_of

BANNER = "/* Generated from the declarations of operators and dtypes. Edit those, not this. */\n"
CODE_FOLDERS = ("include", "private", "src")


def shared_files(families: list[Family], vendor: str) -> dict[str, str]:
    files = {
        f"include/{vendor}/ops.h": emit_c.master_header(families, vendor),
        "operators.md": emit_reference.reference(families, vendor),
    }
    for family in families:
        written = [op.name for op in family.operators if op.name in family.headers]
        files |= {f"include/{vendor}/ops/{name}.h": family.headers[name] for name in written}
    return files


def library_files(families: list[Family], backends: list[Path]) -> dict[str, str]:
    unneeded = [path for backend in backends for path in tailoring.unneeded_sources(families, backend)]
    files = {
        "include/frit/dtype_table.h": dtypes.c_header(),
        "include/frit/dtype_table.hpp": dtypes.cpp_header(),
        "private/args/dtypes.hpp": dtypes.private_header(),
        "private/args/dtypes.glsl": dtypes.glsl(),
        "include/frit/ops.hpp": emit_cpp.master_header(families),
        "include/frit/extension/ops.hpp": emit_package.built_in_structs(families),
        "private/args/functions.hpp": emit_cpp.function_table(families),
        "private/args/functions.glsl": emit_cpp.glsl_functions(families),
        "src/schema_table.cpp": emit_cpp.schema_table(families),
        "built_in.txt": "".join(f"{op.name}\n" for op in operators_of(families)),
        "unneeded_sources.txt": "".join(f"{path}\n" for path in unneeded),
    }
    for family in families:
        files[f"include/frit/ops/{family.name}.hpp"] = emit_cpp.public_header(family)
        files[f"private/args/{family.name}.hpp"] = emit_cpp.family_header(family)
        files[f"src/{family.name}.cpp"] = emit_cpp.source(family) + emit_c.source(family)
        files |= {f"private/args/ops/{op.name}.hpp": emit_cpp.argument_header(op) for op in family.declared}
    for op in operators_of(families):
        if op.c_api != "custom":
            files[f"{'include' if op.c_api == 'public' else 'private'}/{emit_c.header_path(op, 'frit')}"] = (
                emit_c.header(op)
            )
    return files | shared_files(families, "frit")


def package_files(families: list[Family], vendor: str, needs: str) -> dict[str, str]:
    files = {
        f"include/{vendor}/ops.hpp": emit_package.cpp_header(families, vendor),
        f"private/{vendor}/args.hpp": emit_package.own_structs(families, vendor),
        "src/package.cpp": emit_package.source(families, vendor, needs),
    }
    for op in operators_of(families):
        if op.c_api != "custom":
            files[f"include/{emit_c.header_path(op, vendor)}"] = emit_package.c_header(op, vendor)
    return files | shared_files(families, vendor)


def write_if_changed(path: Path, text: str) -> None:
    """An untouched file keeps its time, so only the family that was edited is rebuilt."""
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def write_all(output: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        write_if_changed(output / name, BANNER + text if name.startswith(CODE_FOLDERS) else text)
    for path in [path for folder in CODE_FOLDERS for path in (output / folder).rglob("*") if path.is_file()]:
        if path.relative_to(output).as_posix() not in files:
            path.unlink()


def generate(arguments: argparse.Namespace) -> None:
    families = read_families(arguments.declarations)
    if arguments.vendor is not None:
        validation.check_name(arguments.vendor, f"the vendor '{arguments.vendor}': ")
        built_in = arguments.built_in.read_text(encoding="utf-8").split()
        for path, family in zip(arguments.declarations, families, strict=True):
            validation.check_for_package(path, family, built_in)
        write_all(arguments.output, package_files(families, arguments.vendor, arguments.needs))
        return
    tailoring.choose(families, arguments.declarations, arguments.only.replace(",", " ").lower().split())
    write_all(arguments.output, library_files(families, arguments.backend))
    if arguments.python:
        write_if_changed(arguments.python / "_dtypes.py", dtypes.python_module())
        write_if_changed(arguments.python / "_ops.py", emit_python.module(families))
        write_if_changed(arguments.python / "_torch_ops.py", emit_torch.module(families))


def main() -> None:
    parser = argparse.ArgumentParser("opgen", description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("declarations", type=Path, nargs="*", help="the ops.toml of each family")
    parser.add_argument("--python", type=Path, help="the folder of the Python package")
    parser.add_argument("--only", default="", help="the operators to build, if not all")
    parser.add_argument("--backend", type=Path, action="append", default=[], help="a folder of kernels to thin out")
    parser.add_argument("--vendor", help="generate an operator package of this name")
    parser.add_argument("--needs", help="the oldest version of frit that the package works with")
    parser.add_argument("--built-in", type=Path, help="the list of that frit's operators")
    try:
        generate(parser.parse_args())
    except DeclarationError as error:
        sys.exit(f"error: {error}")


main()
