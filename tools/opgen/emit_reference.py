"""The operator reference, in Markdown."""

from . import emit_python
from .declarations import ELEMENTS, Family, Field, Operator


def tensor_row(field: Field) -> str:
    dtypes = ["any element type"] if field.dtypes == ELEMENTS else field.dtypes
    allowed = ([f"that of `{field.same_dtype_as}`"] if field.same_dtype_as else []) + dtypes
    role = field.kind + (", optional" if field.optional else "") + (", or a number" if field.takes_number else "")
    if field.may_alias:
        role += (", may overlap " if field.kind == "updated" else ", may be ") + " or ".join(
            f"`{name}`" for name in field.may_alias
        )
    return f"| `{field.name}` | {role} | {', '.join(allowed)} |\n"


def section(op: Operator) -> str:
    signature = ", ".join(emit_python.parameters(op, typed=False))
    rows = "".join(tensor_row(field) for field in op.fields if field.is_tensor or field.kind == "inputs")
    return f"""
### {op.name}

`{op.name}({signature})`

{op.doc}

| tensor | role | dtypes |
| --- | --- | --- |
{rows}"""


def reference(families: list[Family]) -> str:
    return "# Operator reference\n" + "".join(
        f"\n## {family.name}\n" + "".join(map(section, family.operators)) for family in families
    )
