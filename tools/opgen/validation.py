"""Refuses a declaration whose generated code would not compile, while its author can still be told why."""

import keyword
import math
import re
from pathlib import Path
from typing import Any

from .dtypes import DTYPES
from .model import DeclarationError, Family, Field, Operator

MAX_FIELDS = 32
C_WORDS = """
    alignas alignof asm auto bitand bitor bool case catch char compl concept const consteval constexpr constinit
    decltype default delete do double enum explicit export extern false float friend goto inline int long mutable
    namespace new noexcept nullptr operator private protected public register requires restrict short signed sizeof
    static struct switch template this throw true typedef typeid typename union unsigned using virtual void volatile xor
    const_cast dynamic_cast reinterpret_cast static_assert static_cast thread_local errno linux unix stdin stdout stderr
"""
# The generated functions and structs have these of their own.
OWN_WORDS = "arguments frit help is_built knows op options out plan result schema visit workspace_bytes"
# An operator's struct, or its header, would hide one of these.
TAKEN_BY_PACKAGES = """
    access call check device error error_kind field group kernel operators plan_builder run scalar schema shape
    signature stream tensor term
"""
INT64 = range(-(2**63), 2**63)
FORM_NAMES = {str: "a string", int: "an integer", bool: "true or false", list: "a list", dict: "a table"}
DEFAULT_TYPES: dict[str, list[type]] = {
    "boolean": [bool],
    "integer": [int],
    "real": [int, float],
    "scalar": [bool, int, float],
}


def check_form(value: Any, form: Any, where: str = "") -> None:
    """A form is a type, a list of one form, or a table of forms in which "*" stands for any key."""
    expected = form if isinstance(form, type) else type(form)
    if expected is not object and type(value) is not expected:
        raise DeclarationError(f"{where}found {value!r}, expected {FORM_NAMES[expected]}")
    if isinstance(form, list):
        for item in value:
            check_form(item, form[0], where)
    if isinstance(form, dict):
        for key, item in value.items():
            if key not in form and "*" not in form:
                raise DeclarationError(f"{where}unknown key '{key}'")
            check_form(item, form.get(key, form.get("*")), f"{where}{key}: ")


def check_name(name: str, where: str = "") -> None:
    if not re.fullmatch("[a-z][a-z0-9]*(_[a-z0-9]+)*", name):
        raise DeclarationError(f"{where}a name is words of lower-case letters and digits, joined by underscores")
    if keyword.iskeyword(name) or name in (C_WORDS + OWN_WORDS).split() or re.fullmatch(r"(size|u?int\d+)_t", name):
        raise DeclarationError(f"{where}this name is reserved in C, C++, Python or the generated code")


def check_default(field: Field) -> None:
    if field.kind == "choice":
        if field.optional or not field.choices or not all(re.fullmatch(r"\w+", each) for each in field.choices):
            raise DeclarationError(f"{field.name}: choices are one or more words, and one of them is the default")
        fits = field.default in field.choices
    elif field.kind == "dtype":
        fits = field.default in [dtype.name for dtype in DTYPES]
    else:
        fits = type(field.default) in DEFAULT_TYPES.get(field.kind, [])
        if isinstance(field.default, int | float):
            fits &= field.default in INT64 if isinstance(field.default, int) else math.isfinite(field.default)
    if field.default is not None and not fits:
        raise DeclarationError(f"{field.name}: {field.default!r} cannot be its default")
    if field.optional and field.default is not None and field.kind != "integer":
        raise DeclarationError(f"{field.name}: only an integer can be optional and have a default too")
    if field.required and not field.positional and field.kind != "output":
        remedy = (
            "a keyword must be optional" if field.is_tensor else "an attribute needs a default, or to be positional"
        )
        raise DeclarationError(f"{field.name}: {remedy}")


def check_order(op: Operator) -> None:
    """A call that was written for an earlier version must mean the same."""
    for before, field in zip(op.positionals, op.positionals[1:], strict=False):
        if field.required and not before.required:
            raise DeclarationError(f"{field.name}: it is required, so it cannot follow {before.name}, which is not")
        if field.since < before.since:
            raise DeclarationError(f"{before.name}: it came after {field.name}, so it must follow it or be a keyword")
    for field in op.arguments:
        if field.since not in range(1, 1000) or (field.since > 1 and field.required):
            raise DeclarationError(f"{field.name}: since takes a version from 2 on, for a field that may be left out")


def check_operator(op: Operator) -> None:
    check_name(op.name)
    if op.name in TAKEN_BY_PACKAGES.split():
        raise DeclarationError("frit's headers use this name")

    if not op.doc:
        raise DeclarationError("doc is missing")
    if len(op.fields) > MAX_FIELDS:
        raise DeclarationError(f"it has {len(op.fields)} fields, expected at most {MAX_FIELDS}")
    for place, field in enumerate(op.fields):
        check_name(field.name, f"{field.name}: ")
        if op.index(field.name) != place:
            raise DeclarationError(f"{field.name}: two fields have this name")
        check_default(field)
    check_order(op)
    principal = op.fields[op.index(op.principal)]
    if principal.optional or not principal.dtypes:
        raise DeclarationError(f"principal: {principal.name} must be required, and have dtypes of its own")
    if op.elementwise and (len(op.outputs) != 1 or any(field.kind == "inputs" for field in op.fields)):
        raise DeclarationError("rule: 'elementwise' takes one output, and no list")


def check_for_package(path: Path, family: Family, built_in: list[str]) -> None:
    for op in family.declared:
        if op.name in built_in:
            raise DeclarationError(f"{path}: {op.name}: frit has an operator of this name, which needs only a kernel")
        if op.in_torch or any(field.takes_number for field in op.fields):
            raise DeclarationError(f"{path}: {op.name}: torch, promote and numbers are only for frit's own operators")
        if any(field.optional_since > 1 for field in op.fields):
            raise DeclarationError(f"{path}: {op.name}: optional_since is only for frit's own operators")
