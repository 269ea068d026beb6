"""The headers and entry points of C."""

from dataclasses import replace

from .model import Family, Field, Operator, operators_of

VALUE_TYPES = {
    "inputs": "frit_tensors",
    "boolean": "bool",
    "integer": "int64_t",
    "real": "double",
    "scalar": "frit_scalar",
    "ints": "frit_ints",
    "pairs": "frit_ints",
}


def parameter(field: Field) -> str:
    if field.is_tensor:
        return f"{'const ' if field.kind == 'input' else ''}frit_tensor* {field.name}"
    if field.kind == "group":
        return f"const frit_group* {field.name}"
    if field.kind in VALUE_TYPES:
        value = VALUE_TYPES[field.kind]
        return f"const {value}* {field.name}" if field.optional else f"{value} {field.name}"
    return f"frit_dtype {field.name}" if field.kind == "dtype" else f"const char* {field.name}"


def conversion(field: Field) -> str:
    name = field.name
    match field.kind:
        case "pairs" if field.optional:
            return f"{name} == nullptr ? std::nullopt : std::optional(pairs_from_c(*{name}))"
        case "pairs":
            return f"pairs_from_c({name})"
        case "dtype" if field.optional:
            return f"{name} == FRIT_DTYPE_DEFAULT ? std::nullopt : std::optional(dtype_from_c({name}))"
        case "dtype":
            return f"dtype_from_c({name})"
        case "device":
            return f"{name} == nullptr ? std::nullopt : std::optional(frit::Device({name}))"
        case "group":
            return f"from_c({name})"
        case "choice":
            return f'{name} == nullptr ? "{field.default}" : {name}'
    return f"optional_from_c({name})" if field.optional and not field.is_tensor else f"from_c({name})"


def fields_in(op: Operator, version: int) -> list[Field]:
    present = [field for field in op.fields if field.since <= version]
    return [replace(field, optional=False) if field.optional_since > version else field for field in present]


def changes_in(op: Operator, version: int) -> str:
    added = ", ".join(field.name for field in op.fields if field.since == version)
    relaxed = ", ".join(field.name for field in op.fields if field.optional_since == version)
    return " ".join([f"This adds {added}."] * bool(added) + [f"This lets {relaxed} be left out."] * bool(relaxed))


def prototype(op: Operator, version: int, vendor: str = "frit") -> str:
    name = f"{vendor}_{op.name}{'_inner' if op.c_api == 'inner' else ''}_plan{f'_v{version}' if version > 1 else ''}"
    listed = [*map(parameter, fields_in(op, version)), "size_t* workspace_bytes", "frit_plan** plan"]
    return f"frit_status {name}(\n    " + ",\n    ".join(listed) + ")"


def guarded(path: str, body: str) -> str:
    guard = path.upper().replace("/", "_").replace(".", "_")
    return f"#ifndef {guard}\n#define {guard}\n\n{body}\n#endif\n"


def comment(op: Operator, version: int) -> str:
    fields = fields_in(op, version)
    paragraphs = [op.doc if version == 1 else changes_in(op, version)]
    if nullable := [field.name for field in fields if (field.optional and field.kind != "dtype") or field.choices]:
        paragraphs.append(f"May be NULL: {', '.join(nullable)}.")
    text = "\n\n".join(paragraphs).replace("*/", "* /").replace("/*", "/ *")
    return "/*\n" + "".join(f" * {line}".rstrip() + "\n" for line in text.splitlines()) + " */\n"


def header_path(op: Operator, vendor: str) -> str:
    """Of the generated functions. An inner operator's hand-written header takes the public place."""
    return f"{vendor}/{'inner' if op.c_api == 'inner' else 'ops'}/{op.name}.h"


def header(op: Operator) -> str:
    export = "FRIT_API " if op.c_api == "public" else ""
    functions = "\n".join(f"{comment(op, version)}{export}{prototype(op, version)};\n" for version in op.versions)
    body = f'#include "frit/runtime.h"\n\nFRIT_BEGIN_C\n\n{functions}\nFRIT_END_C\n'
    return guarded(header_path(op, "frit"), body)


def entry_point(op: Operator, version: int) -> str:
    """A field that came later keeps its default."""
    values = ", ".join(f".{field.name} = {conversion(field)}" for field in fields_in(op, version))
    return f"""{prototype(op, version)} {{
  if (plan != nullptr) *plan = nullptr;
  return guarded([&] {{
    frit::ops::{op.struct} op{{{values}}};
    make_plan(op.schema, &op, workspace_bytes, plan);
  }});
}}
"""


def source(family: Family) -> str:
    """Follows the family's C++ source, in the same file."""
    operators = [op for op in family.operators if op.c_api != "custom"]
    includes = "".join(f'#include "{header_path(op, "frit")}"\n' for op in operators)
    entry_points = "\n".join(entry_point(op, version) for op in operators for version in op.versions)
    return f'\n#include "core/c_api/bridge.hpp"\n{includes}\nusing namespace frit::c;\n\n{entry_points}'


def master_header(families: list[Family], vendor: str) -> str:
    includes = "".join(f'#include "{vendor}/ops/{op.name}.h"\n' for op in operators_of(families))
    return guarded(f"{vendor}/ops.h", includes)
