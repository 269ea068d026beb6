"""Reads dtypes.toml, and writes each language's list of dtypes."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

KINDS = ("boolean", "unsigned_integer", "signed_integer", "real", "block")


@dataclass
class DType:
    name: str
    bytes: int
    number: int = -1
    kind: str = "block"
    values: int = 1
    alignment: int = 0
    gguf: int = -1
    python: str = ""

    def __post_init__(self) -> None:
        self.alignment = self.alignment or (2 if self.kind == "block" else self.bytes)
        self.python = self.python or self.name


def cpp_name(name: str) -> str:
    return "boolean" if name == "bool" else name


def read_sets(table: dict[str, list[str]]) -> dict[str, list[str]]:
    sets = {dtype.name: [dtype.name] for dtype in DTYPES}
    kinds = {kind: [dtype.name for dtype in DTYPES if dtype.kind == kind] for kind in KINDS}
    for name, members in table.items():
        sets[name] = [dtype for member in members for dtype in (kinds | sets)[member]]
    return sets


TABLE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
DTYPES = [DType(name, **row) for name, row in TABLE["dtypes"].items()]
UNREADABLE = [DType(name, **row) for name, row in TABLE["unreadable"].items()]
DTYPE_SETS = read_sets(TABLE["sets"])
BLOCKS = [dtype for dtype in DTYPES if dtype.kind == "block"]
if [dtype.number for dtype in DTYPES] != list(range(min(len(DTYPES), 64))):
    raise ValueError("dtypes.toml: the numbers must count up from 0, and a DTypeSet holds no more than 64")


def c_header() -> str:
    rows = "".join(f",\n  FRIT_{dtype.name.upper()} = {dtype.number}" for dtype in DTYPES)
    return f"""#ifndef FRIT_DTYPE_TABLE_H
#define FRIT_DTYPE_TABLE_H

/* The values of `frit_dtype`. The first is for where an operator's dtype is optional. */
enum {{
  FRIT_DTYPE_DEFAULT = -1{rows}
}};

#endif
"""


def cpp_header() -> str:
    rows = "".join(
        f'    {{"{d.name}", {d.bytes}, {d.values}, DType::{cpp_name(d.name)}, DTypeKind::{d.kind}, {d.alignment}, '
        f'"{d.python}"}},\n'
        for d in DTYPES
    )
    return f"""#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace frit {{

/// Element types, and block formats. The numbers are those of `frit_dtype` in C.
enum class DType : uint8_t {{ {", ".join(cpp_name(dtype.name) for dtype in DTYPES)} }};

enum class DTypeKind : uint8_t {{ {", ".join(KINDS)} }};

struct DTypeInfo {{
  std::string_view name;
  int bytes;   ///< of one element, or of one block
  int values;  ///< in one block; 1 for an element type
  DType dtype;
  DTypeKind kind;
  int alignment;  ///< in bytes
  std::string_view python_name;
}};

inline constexpr std::array<DTypeInfo, {len(DTYPES)}> kDTypes{{{{
{rows}}}}};

}}  // namespace frit
"""


def private_header() -> str:
    sets = "".join(
        f"inline constexpr DTypeSet k{name.title()}{{{', '.join(f'DType::{cpp_name(each)}' for each in members)}}};\n"
        for name, members in DTYPE_SETS.items()
        if name in ("floats", "elements", "storable", "caches", "blocks", "weights")
    )
    in_gguf = [dtype for dtype in DTYPES + UNREADABLE if dtype.gguf >= 0]
    gguf = "".join(f'    {{{d.gguf}, "{d.name}", {d.bytes}, {d.values}}},\n' for d in in_gguf)
    return f"""#pragma once

#include "frit/dtype.hpp"

/// `X(dtype, description)` for each block format.
#define FRIT_BLOCK_FORMATS(X) {" ".join(f"X({dtype.name}, {dtype.name.upper()})" for dtype in BLOCKS)}

namespace frit {{

{sets}
/// A type of GGUF's tensors, which frit may have no dtype for.
struct GgufType {{
  uint32_t number;
  std::string_view name;
  int bytes;
  int values;
}};

inline constexpr GgufType kGgufTypes[] = {{
{gguf}}};

}}  // namespace frit
"""


def glsl() -> str:
    def test(name: str, kind: str) -> str:
        mask = sum(1 << dtype.number for dtype in DTYPES if dtype.kind == kind)
        return f"bool is_{name}(uint dtype) {{ return (0x{mask:X}ul >> dtype & 1) != 0; }}\n"

    def of_blocks(field: str) -> str:
        """A table, as drivers are slow to inline a long switch."""
        table = ", ".join(str(getattr(dtype, field) if dtype in BLOCKS else 1) for dtype in DTYPES)
        return f"uint block_{field}(uint dtype) {{ return uint[]({table})[dtype]; }}\n"

    def width_bit(bit: int) -> str:
        mask = sum((each.bytes.bit_length() - 1 >> bit & 1) << each.number for each in DTYPES if each not in BLOCKS)
        return f"(uint(0x{mask:X}ul >> element) & 1) << {bit}"

    return (
        "".join(f"const uint k{d.name.upper() if d in BLOCKS else d.name.title()} = {d.number};\n" for d in DTYPES)
        + test("float", "real")
        + test("signed", "signed_integer")
        + test("block", "block")
        + f"uint bytes_of(uint element) {{ return 1u << ({width_bit(0)} | {width_bit(1)}); }}\n"
        + of_blocks("values")
        + of_blocks("bytes")
    )


def python_module() -> str:
    names = [dtype.python for dtype in DTYPES]
    rows = "".join(f"{name} = DType.{name}\n" for name in names)
    rows += f"\nBLOCK_FORMATS = ({', '.join(dtype.python for dtype in BLOCKS)})\n"
    return f'"""Generated from the table of dtypes."""\n\nfrom ._core import DType\n\n{rows}\n__all__ = {names}\n'
