"""Reads and checks the `ops.toml` of an operator family."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

INTEGERS = ["u8", "u16", "u32", "u64", "i8", "i16", "i32", "i64"]
FLOATS = ["f16", "bf16", "f32"]
ELEMENTS = ["bool", *INTEGERS, *FLOATS, "f64"]
BLOCKS = ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "q2_k", "q3_k", "q4_k", "q5_k", "q6_k"]
DTYPE_SETS = {
    **{dtype: [dtype] for dtype in ELEMENTS + BLOCKS},
    "floats": FLOATS,
    "reals": [*FLOATS, "f64"],
    "integers": INTEGERS,
    "numbers": ELEMENTS[1:],
    "indices": ["i32", "i64"],
    "elements": ELEMENTS,
    "blocks": BLOCKS,
    "weights": FLOATS + BLOCKS,
}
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
}
OPERATOR_KEYS = {
    *("doc", "like", "inputs", "attrs", "outputs", "types"),
    *("updates", "keywords", "in_place", "principal", "primitive", "rule"),
    *("promote", "numbers", "torch"),
}


class DeclarationError(Exception):
    """A declaration that cannot be used."""


@dataclass
class Field:
    name: str
    kind: str  # a frit::FieldKind
    optional: bool = False
    positional: bool = False
    default: bool | int | float | str | None = None
    dtypes: list[str] = field(default_factory=list)
    same_dtype_as: str | None = None
    may_alias: list[str] = field(default_factory=list)
    choices: list[str] = field(default_factory=list)
    takes_number: bool = False

    @property
    def is_tensor(self) -> bool:
        return self.kind in ("input", "updated", "output")

    @property
    def required(self) -> bool:
        return not self.optional and self.default is None


@dataclass
class Operator:
    name: str
    doc: str
    arguments: list[Field]  # inputs, then attributes
    outputs: list[Field]
    principal: str
    primitive: bool
    elementwise: bool  # it uses the shared shape rule, and the backends' engines
    promotion: str  # a frit::Check::Promotion
    torch_shapes: dict[str, str] | None  # a Python expression for each output, if frit.torch offers it

    @property
    def struct(self) -> str:
        return self.name.title().replace("_", "")

    @property
    def fields(self) -> list[Field]:
        return self.arguments + self.outputs

    @property
    def positionals(self) -> list[Field]:
        return [argument for argument in self.arguments if argument.positional]

    @property
    def options(self) -> list[Field]:
        return [argument for argument in self.arguments if not argument.positional]

    def index(self, name: str) -> int:
        return [each.name for each in self.fields].index(name)


@dataclass
class Family:
    name: str
    operators: list[Operator]


class TypeVariables:
    """The first tensor declared with a variable fixes its dtype, and later ones follow that tensor."""

    def __init__(self, declared: dict[str, list[str]]) -> None:
        self.declared = declared
        self.leaders: dict[str, str] = {}

    def tensor(self, name: str, kind: str, written: str) -> Field:
        kind = "inputs" if written.endswith("*") else kind
        tensor = Field(name, kind, optional=written.endswith("?"), positional=kind != "output")
        variable = written.rstrip("?*")
        if variable in self.leaders:
            tensor.same_dtype_as = self.leaders[variable]
            return tensor
        for member in self.declared.get(variable, [variable]):
            if member in self.leaders:
                tensor.same_dtype_as = self.leaders[member]
            elif member in DTYPE_SETS:
                tensor.dtypes += DTYPE_SETS[member]
            else:
                raise DeclarationError(f"{name}: unknown dtype or type variable '{member}'")
        if variable in self.declared and tensor.same_dtype_as is None:
            self.leaders[variable] = name
        return tensor


def read_attribute(name: str, table: dict[str, Any]) -> Field:
    if unknown := set(table) - {"type", "default", "optional", "positional", "choices"}:
        raise DeclarationError(f"{name}: unknown key '{min(unknown)}'")
    written = "choice" if "choices" in table else table.get("type")
    if written not in ATTRIBUTE_KINDS:
        raise DeclarationError(f"{name}: type is {written!r}, expected one of {', '.join(ATTRIBUTE_KINDS)}")
    attribute = Field(
        name,
        ATTRIBUTE_KINDS[written],
        optional=table.get("optional", written == "device"),
        positional=table.get("positional", False),
        default=table["choices"][0] if written == "choice" else table.get("default"),
        choices=table.get("choices", []),
    )
    if attribute.required and not attribute.positional:
        raise DeclarationError(f"{name}: an attribute needs a default, or must be optional or positional")
    return attribute


def promote(tensors: list[Field], principal: Field) -> None:
    """The tensors that would have had the principal's dtype may each have their own, and the inputs may be numbers."""
    for tensor in tensors:
        if tensor is principal or tensor.same_dtype_as == principal.name:
            tensor.dtypes, tensor.same_dtype_as = principal.dtypes, None
            tensor.takes_number = tensor.kind == "input"


def read_operator(name: str, table: dict[str, Any]) -> Operator:
    if unknown := set(table) - OPERATOR_KEYS:
        raise DeclarationError(f"unknown key '{min(unknown)}'")
    if "doc" not in table:
        raise DeclarationError("doc is missing")
    types = TypeVariables(table.get("types", {}))
    inputs = [types.tensor(key, "input", written) for key, written in table.get("inputs", {}).items()]
    attributes = [read_attribute(key, value) for key, value in table.get("attrs", {}).items()]
    outputs = [types.tensor(key, "output", written) for key, written in table.get("outputs", {}).items()]
    tensors = {tensor.name: tensor for tensor in inputs + outputs}

    def named(key: str, tensor_name: str) -> Field:
        if tensor_name not in tensors:
            raise DeclarationError(f"{key}: there is no tensor called '{tensor_name}'")
        return tensors[tensor_name]

    for updated in table.get("updates", []):
        named("updates", updated).kind = "updated"
    for keyword in table.get("keywords", []):
        named("keywords", keyword).positional = False
    for output, aliases in table.get("in_place", {}).items():
        named("in_place", output).may_alias = [named("in_place", alias).name for alias in aliases]
    principal = named("principal", table.get("principal", next(iter(tensors), ""))).name
    for number in table.get("numbers", []):
        named("numbers", number).takes_number = True
    if table.get("rule", "elementwise") != "elementwise":
        raise DeclarationError(f"rule: the only shared rule is 'elementwise', not '{table['rule']}'")
    promotion = table.get("promote", "none")
    if promotion not in ("none", "same", "real"):
        raise DeclarationError(f"promote is '{promotion}', expected 'none', 'same' or 'real'")
    if promotion != "none":
        promote(list(tensors.values()), tensors[principal])
    if "torch" in table and set(table["torch"]) != {output.name for output in outputs}:
        raise DeclarationError("torch: expected a shape for each output")
    doc, primitive = table["doc"].strip(), table.get("primitive", False)
    return Operator(
        name, doc, inputs + attributes, outputs, principal, primitive, "rule" in table, promotion, table.get("torch")
    )


def read_family(path: Path) -> Family:
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except tomllib.TOMLDecodeError as error:
        raise DeclarationError(f"{path}: {error}") from None
    operators = []
    earlier: dict[str, dict[str, Any]] = {}
    for name, table in tables.items():
        try:
            if "like" in table and table["like"] not in earlier:
                raise DeclarationError(f"like: no earlier operator of this file is called '{table['like']}'")
            earlier[name] = earlier.get(table.get("like"), {}) | table
            operators.append(read_operator(name, earlier[name]))
        except DeclarationError as error:
            raise DeclarationError(f"{path}: {name}: {error}") from None
    return Family(path.parent.name, operators)
