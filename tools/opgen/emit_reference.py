"""The operator reference, in Markdown."""

from . import emit_c, emit_python
from .dtypes import DTYPE_SETS
from .model import Family, Field, Operator


def tensor_row(field: Field) -> str:
    dtypes = ["any element type"] if field.dtypes == DTYPE_SETS["elements"] else field.dtypes
    allowed = ([f"that of `{field.same_dtype_as}`"] if field.same_dtype_as else []) + dtypes
    role = field.kind + (", optional" if field.optional else "") + (", or a number" if field.takes_number else "")
    if field.may_alias:
        role += (", may overlap " if field.kind == "updated" else ", may be ") + " or ".join(
            f"`{name}`" for name in field.may_alias
        )
    return f"| `{field.name}` | {role} | {', '.join(allowed)} |\n"


def c_functions(op: Operator, vendor: str) -> str:
    header = f"`{vendor}/ops/{op.name}.h`"
    if op.c_api != "public":
        return f"In C: see {header}."
    return (
        f"In C, from {header}:\n\n```c\n"
        + "".join(f"{emit_c.prototype(op, v, vendor)};\n" for v in op.versions)
        + "```"
    )


def section(op: Operator, vendor: str) -> str:
    signature = ", ".join(emit_python.parameters(op, typed=False, vendor=vendor))
    rows = "".join(tensor_row(field) for field in op.fields if field.is_tensor or field.kind == "inputs")
    return f"""
### {op.name}

`{op.name}({signature})`

{op.doc}

| tensor | role | dtypes |
| --- | --- | --- |
{rows}
{c_functions(op, vendor)}
"""


def reference(families: list[Family], vendor: str) -> str:
    return "# Operator reference\n" + "".join(
        f"\n## {family.name}\n" + "".join(section(op, vendor) for op in family.operators)
        for family in families
        if family.operators
    )
