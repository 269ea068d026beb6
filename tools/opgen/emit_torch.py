"""The `torch.library` operator and the Python function of each operator that frit.torch offers."""

import json

from . import emit_python
from .model import Family, Field, Operator, operators_of

SCHEMA_TYPES = {"input": "Tensor", "boolean": "bool", "integer": "int", "real": "float", "choice": "str"}

PREAMBLE = '''"""The operators on PyTorch's tensors. Generated from their declarations."""

from typing import Literal

import torch
from torch import Tensor

from ._torch_library import define
'''


def schema_parameter(op: Operator, field: Field) -> str:
    """As PyTorch's schemas write it. A letter names the memory that an operator writes to."""
    written = f"Tensor({chr(ord('a') + op.index(field.name))}!)"
    kind = written if field.kind == "updated" else SCHEMA_TYPES[field.kind]
    return f"{kind}{'?' if field.optional else ''} {field.name}"


def schema(op: Operator) -> str:
    results = "Tensor" if len(op.outputs) == 1 else f"({', '.join(['Tensor'] * len(op.outputs))})"
    return f"({', '.join(schema_parameter(op, field) for field in op.arguments)}) -> {results}"


def function(op: Operator) -> str:
    names = ", ".join(field.name for field in op.arguments)
    listed = [each.replace("TensorLike", "Tensor") for each in emit_python.parameters(op, typed=True, out=False)]
    return f"""

_{op.name} = define(
    "{op.name}",
    "{schema(op)}",
    {json.dumps([field.name for field in op.arguments if field.kind == "updated"])},
)
{emit_python.definition(op, listed, f"_{op.name}({names})")}"""


def module(families: list[Family]) -> str:
    offered = [op for op in operators_of(families) if op.in_torch]
    return PREAMBLE + emit_python.exports(offered) + "".join(map(function, offered))
