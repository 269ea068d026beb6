"""Operators as the emitters see them."""

from dataclasses import dataclass, field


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
    since: int = 1  # the version of its operator that added it
    optional_since: int = 1  # the version before which an optional attribute always had a value

    @property
    def is_tensor(self) -> bool:
        return self.kind in ("input", "updated", "output")

    @property
    def required(self) -> bool:
        return not self.optional and self.default is None

    @property
    def default_text(self) -> str:
        if isinstance(self.default, bool):
            return str(self.default).lower()
        return "" if self.default is None else str(self.default)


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
    in_torch: bool  # frit.torch offers it
    c_api: str  # public, inner or custom
    uses: list[str]  # what its decomposition and its kernels plan
    communicates: bool
    is_built: bool = True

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

    @property
    def versions(self) -> list[int]:
        return sorted({version for each in self.fields for version in (each.since, each.optional_since)})

    def index(self, name: str) -> int:
        return [each.name for each in self.fields].index(name)


@dataclass
class Family:
    name: str
    declared: list[Operator]
    headers: dict[str, str]  # the hand-written C header of each inner or custom operator

    @property
    def operators(self) -> list[Operator]:
        return [op for op in self.declared if op.is_built]


def operators_of(families: list[Family]) -> list[Operator]:
    return [op for family in families for op in family.operators]
