"""The typed, documented Python function of each operator."""

import re
import textwrap

from .model import Family, Field, Operator, operators_of

TYPES = {
    "input": "TensorLike",
    "inputs": "Sequence[TensorLike]",
    "updated": "Tensor",
    "pairs": "int | Sequence[int] | Sequence[Sequence[int]]",
    "boolean": "bool",
    "integer": "int",
    "real": "float",
    "scalar": "bool | int | float",
    "ints": "int | Sequence[int]",
    "dtype": "DTypeLike",
    "device": "Device | str",
    "choice": "str",
    "group": "Group",
}
DTYPE_PREFIXES = {"f": "float", "bf": "bfloat", "i": "int", "u": "uint"}

PREAMBLE = '''"""The operators. Generated from their declarations."""

from collections.abc import Sequence
from typing import Literal

from . import _core
from ._arrays import TensorLike
from ._core import Device, DType, Group, Tensor
from ._data_types import DTypeLike
'''


def parameter(field: Field, *, typed: bool) -> str:
    annotation = f"Literal[{', '.join(map(repr, field.choices))}]" if field.choices else TYPES[field.kind]
    text = f"{field.name}: {annotation}{' | None' if field.optional else ''}" if typed else field.name
    if field.required:
        return text
    default = repr(field.default)
    if field.kind == "dtype" and field.default:
        name = re.sub(r"^(b?f|i|u)(?=\d)", lambda short: DTYPE_PREFIXES[short[0]], field.default_text)
        default = f"DType.{name}" if typed else name
    return f"{text} = {default}" if typed else f"{text}={default}"


def result_type(op: Operator) -> str:
    return {0: "None", 1: "Tensor"}.get(len(op.outputs), f"tuple[{', '.join(['Tensor'] * len(op.outputs))}]")


def parameters(op: Operator, *, typed: bool, out: bool = True, vendor: str = "frit") -> list[str]:
    """As in NumPy, frit's own operators also take an `axis` by position, if it is the first of the options."""
    first = [field for field in op.options if not field.is_tensor][:1]
    positionals = op.positionals + [field for field in first if field.name == "axis" and vendor == "frit"]
    keywords = [parameter(field, typed=typed) for field in op.options if field not in positionals]
    if op.outputs and out:
        keywords.append(f"out: {result_type(op)} | None = None" if typed else "out=None")
    return [parameter(field, typed=typed) for field in positionals] + (["*", *keywords] if keywords else [])


def definition(op: Operator, listed: list[str], call: str) -> str:
    lines = "".join(f"    {each},\n" for each in listed)
    text = re.sub(r'\\|"(?="|$)', r"\\\g<0>", op.doc)
    doc = textwrap.indent(f'"""{text}\n"""' if "\n" in text else f'"""{text}"""', "    ")
    body = f"    result: {result_type(op)} = {call}\n    return result" if op.outputs else f"    {call}"
    return f"\n\ndef {op.name}(\n{lines}) -> {result_type(op)}:\n{doc}\n{body}\n"


def function(op: Operator) -> str:
    values = ", ".join([field.name for field in op.arguments] + ["out" if op.outputs else "None"])
    # Calling the bound method is quicker than calling the object.
    handle = f'\n\n_{op.name} = _core.Operator("{op.name}").__call__\n'
    return handle + definition(op, parameters(op, typed=True), f"_{op.name}({values})")


def exports(operators: list[Operator]) -> str:
    return "\n__all__ = [\n" + "".join(f'    "{name}",\n' for name in sorted(op.name for op in operators)) + "]\n"


def module(families: list[Family]) -> str:
    operators = operators_of(families)
    return PREAMBLE + exports(operators) + "".join(map(function, operators))
