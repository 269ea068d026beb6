"""Reads the `ops.toml` of an operator family."""

import tomllib
from pathlib import Path
from typing import Any

from . import validation
from .dtypes import DTYPE_SETS
from .model import DeclarationError, Family, Field, Operator

ATTRIBUTE_KINDS = {
    "bool": "boolean",
    "int": "integer",
    "float": "real",
    "scalar": "scalar",
    "ints": "ints",
    "pairs": "pairs",
    "dtype": "dtype",
    "device": "device",
    "choice": "choice",
    "group": "group",
}
ATTRIBUTE_KEYS = {"type": str, "default": object, "optional": bool, "positional": bool, "choices": [str]}
OPERATOR_KEYS = {
    **dict.fromkeys(["doc", "like", "principal", "rule", "promote", "class"], str),
    **{key: {"*": str} for key in ("inputs", "outputs")},
    **{key: [str] for key in ("updates", "keywords", "numbers", "uses")},
    **{key: {"*": [str]} for key in ("types", "in_place")},
    "attrs": {"*": ATTRIBUTE_KEYS},
    **{key: {"*": int} for key in ("since", "optional_since")},
    **dict.fromkeys(["primitive", "local", "torch"], bool),
}
# These describe one operator's own history and code, so `like` does not pass them on.
OWN_KEYS = ("since", "optional_since", "class", "uses")


class TypeVariables:
    """The first tensor declared with a variable fixes its dtype, and later ones follow that tensor."""

    def __init__(self, declared: dict[str, list[str]]) -> None:
        self.declared = declared
        self.leaders: dict[str, Field] = {}

    def leader(self, name: str, variable: str) -> str:
        if self.leaders[variable].optional:
            raise DeclarationError(f"{name}: {self.leaders[variable].name} fixes {variable}, but may be left out")
        return self.leaders[variable].name

    def tensor(self, name: str, kind: str, written: str) -> Field:
        if kind == "output" and written.endswith(("?", "*")):
            raise DeclarationError(f"{name}: an output cannot be optional or a list")
        kind = "inputs" if written.endswith("*") else kind
        tensor = Field(name, kind, optional=written.endswith("?"), positional=kind != "output")
        variable = written[:-1] if written.endswith(("?", "*")) else written
        if variable in self.leaders:
            tensor.same_dtype_as = self.leader(name, variable)
            return tensor
        for member in self.declared.get(variable, [variable]):
            if member in self.leaders:
                tensor.same_dtype_as = self.leader(name, member)
            elif member in DTYPE_SETS:
                tensor.dtypes += DTYPE_SETS[member]
            else:
                raise DeclarationError(f"{name}: unknown dtype or type variable '{member}'")
        if variable in self.declared and tensor.same_dtype_as is None:
            if not tensor.dtypes:
                raise DeclarationError(f"{name}: {variable} has no dtypes")
            self.leaders[variable] = tensor
            tensor.same_dtype_as = name if kind == "inputs" else None
        return tensor


def read_attribute(name: str, table: dict[str, Any]) -> Field:
    written = "choice" if "choices" in table else table.get("type")
    if written not in ATTRIBUTE_KINDS:
        raise DeclarationError(f"{name}: type is {written!r}, expected one of {', '.join(ATTRIBUTE_KINDS)}")
    return Field(
        name,
        ATTRIBUTE_KINDS[written],
        optional=table.get("optional", False) or written in ("device", "group"),
        positional=table.get("positional", False),
        default=table.get("default", next(iter(table.get("choices", [])), None)),
        choices=table.get("choices", []),
    )


def promote(tensors: list[Field], principal: Field) -> None:
    """The tensors that would have had the principal's dtype may each have their own, and the inputs may be numbers."""
    for tensor in tensors:
        if tensor is principal or tensor.same_dtype_as == principal.name:
            tensor.dtypes, tensor.same_dtype_as = principal.dtypes, None
            tensor.takes_number = tensor.kind == "input"


def one_of(table: dict[str, Any], key: str, *allowed: str) -> str:
    chosen: str = table.get(key, allowed[0])
    if chosen not in allowed:
        raise DeclarationError(f"{key} is '{chosen}', expected {' or '.join(map(repr, allowed))}")
    return chosen


def named(fields: list[Field], key: str, name: str, what: str) -> Field:
    for field in fields:
        if field.name == name:
            return field
    raise DeclarationError(f"{key}: there is no {what} called '{name}'")


def read_operator(name: str, table: dict[str, Any]) -> Operator:
    types = TypeVariables(table.get("types", {}))
    inputs = [types.tensor(key, "input", written) for key, written in table.get("inputs", {}).items()]
    attributes = [read_attribute(key, value) for key, value in table.get("attrs", {}).items()]
    outputs = [types.tensor(key, "output", written) for key, written in table.get("outputs", {}).items()]
    tensors = [field for field in inputs + outputs if field.is_tensor]
    for updated in table.get("updates", []):
        named([each for each in inputs if each.is_tensor], "updates", updated, "single input").kind = "updated"
    if not any(tensor.kind != "input" for tensor in tensors):
        raise DeclarationError("outputs: there is none, and no input is in `updates`")
    for keyword in table.get("keywords", []):
        named(inputs, "keywords", keyword, "input").positional = False
    for output, aliases in table.get("in_place", {}).items():
        aliased = [named(inputs, "in_place", alias, "input").name for alias in aliases]
        named(tensors, "in_place", output, "tensor").may_alias = aliased
    for number in table.get("numbers", []):
        named(inputs, "numbers", number, "input").takes_number = True
    for added, version in table.get("since", {}).items():
        named(inputs + attributes, "since", added, "input or attribute").since = version
    for relaxed, version in table.get("optional_since", {}).items():
        optional = [each for each in attributes if each.optional]
        named(optional, "optional_since", relaxed, "optional attribute").optional_since = version
    first = next((tensor for tensor in inputs + outputs if tensor.dtypes and not tensor.optional), tensors[0])
    principal = named(inputs + outputs, "principal", table.get("principal", first.name), "tensor")
    promotion = one_of(table, "promote", "none", "same", "real")
    if promotion != "none":
        promote(tensors, principal)
    return Operator(
        name,
        table.get("doc", "").strip(),
        inputs + attributes,
        outputs,
        principal.name,
        table.get("primitive", False),
        one_of(table, "rule", "own", "elementwise") == "elementwise",
        promotion,
        table.get("torch", False),
        one_of(table, "class", "public", "inner", "custom"),
        table.get("uses", []),
        any(field.kind == "group" for field in attributes) and not table.get("local", False),
    )


def read_header(folder: Path, op: Operator) -> str:
    path = folder / f"{op.name}.h"
    if not path.is_file():
        raise DeclarationError(f"class: '{op.c_api}' needs a hand-written header, and there is no {path}")
    return path.read_text(encoding="utf-8-sig")


def read_family(path: Path) -> Family:
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, OSError) as error:
        raise DeclarationError(f"{path}: {error}") from None
    family = Family(path.parent.name, [], {})
    earlier: dict[str, dict[str, Any]] = {}
    for name, table in tables.items():
        try:
            validation.check_form(table, OPERATOR_KEYS)
            if "like" in table and table["like"] not in earlier:
                raise DeclarationError(f"like: no earlier operator of this file is called '{table['like']}'")
            whole = earlier.get(table.get("like"), {}) | table
            earlier[name] = {key: value for key, value in whole.items() if key not in OWN_KEYS}
            op = read_operator(name, whole)
            validation.check_operator(op)
            family.declared.append(op)
            if op.c_api != "public":
                family.headers[name] = read_header(path.parent, op)
        except DeclarationError as error:
            raise DeclarationError(f"{path}: {name}: {error}") from None
    return family


def read_families(paths: list[Path]) -> list[Family]:
    families = [read_family(path) for path in paths]
    homes: dict[str, Path] = {}
    for path, family in zip(paths, families, strict=True):
        for op in family.declared:
            if op.struct in homes:
                raise DeclarationError(f"{path}: {op.name}: {homes[op.struct]} has an operator of this name already")
            homes[op.struct] = path
    return families
