"""What a build that asks for some operators can leave out."""

import re
from pathlib import Path

from .model import DeclarationError, Family

# Tensors are read, written and staged through these.
ALWAYS = ["astype", "copy"]
# An engine's registration stands for the kernels of a whole family. Every fused projection uses `linear`.
ENGINES = {
    "Reduction": "reduction",
    "ChainFold": "reduction",
    "Source": "creation",
    "Attention": "attention",
    "Projection": "linear",
}


def choose(families: list[Family], paths: list[Path], wanted: list[str]) -> None:
    """Leaves out what `wanted` does not lead to, unless it is empty."""
    declared = {op.name: op for family in families for op in family.declared}
    for path, family in zip(paths, families, strict=True):
        for op in family.declared:
            if unknown := set(op.uses) - set(declared):
                raise DeclarationError(f"{path}: {op.name}: uses: there is no operator called '{min(unknown)}'")
    if unknown := set(wanted) - set(declared):
        raise DeclarationError(f"FRIT_OPS: there is no operator called '{min(unknown)}'")
    if not wanted:
        return
    for op in declared.values():
        op.is_built = False
    waiting = wanted + ALWAYS
    while waiting:
        op = declared[waiting.pop()]
        waiting += [] if op.is_built else op.uses
        op.is_built = True


def is_needed_itself(path: Path, text: str, families: list[Family]) -> bool:
    """A file of kernels is, if one of them is built. A file with a header of its own waits to be asked for."""
    built = {family.name for family in families if family.operators}
    structs = {op.struct for family in families for op in family.operators}
    engines = re.findall(r"\b(\w+)Registration \w+\(", text)
    kernels = re.findall(r"\bKernel<ops::(\w+)> ", text)
    if not engines and not kernels:
        return not path.with_suffix(".hpp").exists()
    return any(each not in ENGINES or ENGINES[each] in built for each in engines) or bool(structs & set(kernels))


def unneeded_sources(families: list[Family], backend: Path) -> list[Path]:
    files = [path for path in backend.rglob("*") if path.suffix in (".cpp", ".cu", ".hpp", ".cuh")]
    texts = {path: path.read_text(encoding="utf-8-sig") for path in files}
    sources = [path for path in files if path.suffix in (".cpp", ".cu")]
    waiting = [path for path in sources if is_needed_itself(path, texts[path], families)]
    needed = set()
    while waiting:
        path = waiting.pop()
        if path in texts and path not in needed:
            needed.add(path)
            for name in re.findall(r'#include "(.+)"', texts[path]):
                waiting += [
                    (backend.parent / name).with_suffix(suffix) for suffix in (Path(name).suffix, ".cpp", ".cu")
                ]
    return [path for path in sources if path not in needed]
