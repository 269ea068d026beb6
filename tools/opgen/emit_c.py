"""The headers and entry points of C."""

from .declarations import Family, Field, Operator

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
    if field.kind in VALUE_TYPES:
        value = VALUE_TYPES[field.kind]
        return f"const {value}* {field.name}" if field.optional else f"{value} {field.name}"
    return f"frit_dtype {field.name}" if field.kind == "dtype" else f"const char* {field.name}"


def conversion(field: Field) -> str:
    name = field.name
    match field.kind:
        case "boolean":
            return name
        case "pairs":
            return f"pairs_from_c({name})"
        case "dtype" if field.optional:
            return f"{name} == FRIT_DTYPE_DEFAULT ? std::nullopt : std::optional(dtype_from_c({name}))"
        case "dtype":
            return f"dtype_from_c({name})"
        case "device":
            return f"{name} == nullptr ? std::nullopt : std::optional(frit::Device({name}))"
        case "choice":
            return f'{name} == nullptr ? "{field.default}" : {name}'
    return f"optional_from_c({name})" if field.optional and not field.is_tensor else f"from_c({name})"


def signature(op: Operator) -> str:
    listed = [*map(parameter, op.fields), "size_t* workspace_bytes", "frit_plan** plan"]
    return f"frit_status frit_{op.name}_plan(\n    " + ",\n    ".join(listed) + ")"


def guarded(guard: str, body: str) -> str:
    return f"#ifndef {guard}\n#define {guard}\n\n{body}\n#endif\n"


def header(op: Operator) -> str:
    nullable = [field.name for field in op.arguments if (field.optional and field.kind != "dtype") or field.choices]
    doc = op.doc + (f"\n\nMay be NULL: {', '.join(nullable)}." if nullable else "")
    lines = "".join(f" * {line}".rstrip() + "\n" for line in doc.splitlines())
    body = f"""#include "frit/runtime.h"

#ifdef __cplusplus
extern "C" {{
#endif

/*
{lines} */
FRIT_API {signature(op)};

#ifdef __cplusplus
}}
#endif
"""
    return guarded(f"FRIT_OPS_{op.name.upper()}_H", body)


def entry_point(op: Operator) -> str:
    return f"""{signature(op)} {{
  return guarded([&] {{
    frit::ops::{op.struct} op{{{", ".join(map(conversion, op.fields))}}};
    make_plan(op.schema, &op, workspace_bytes, plan);
  }});
}}
"""


def includes(operators: list[Operator]) -> str:
    return "".join(f'#include "frit/ops/{op.name}.h"\n' for op in operators)


def source(family: Family) -> str:
    """Follows the family's C++ source, in the same file."""
    entry_points = "\n".join(entry_point(op) for op in family.operators)
    return f'\n#include "core/c_bridge.hpp"\n{includes(family.operators)}\nusing namespace frit::c;\n\n{entry_points}'


def master_header(families: list[Family]) -> str:
    return guarded("FRIT_OPS_H", includes([op for family in families for op in family.operators]))
