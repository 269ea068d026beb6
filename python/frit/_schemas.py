"""Operators by name: their descriptions, their output shapes, and the functions of those that packages bring."""

import functools
import inspect
import json
import os
from collections.abc import Callable
from typing import Any, NamedTuple

from . import _core, _keywords
from ._core import DType
from ._renamed import missing_attribute


class TensorSpec(NamedTuple):
    """A tensor's shape and dtype, with no data."""

    shape: tuple[int, ...]
    dtype: DType


def load_packages(path: str | os.PathLike[str]) -> list[str]:
    """Load an operator package, or those of a folder, and give their vendors. Each operator becomes `frit.<name>`."""
    return _core.load_packages(os.fspath(path))


def describe_operators(vendor: str | None = None) -> dict[str, Any]:
    """What `frit ops --describe` prints: every operator's fields, versions and support, or those of one vendor."""
    described: dict[str, Any] = json.loads(_core.describe_operators(vendor or ""))
    return described


def _parameter(field: dict[str, Any]) -> inspect.Parameter:
    default = field.get("default")
    if default is None and not field["optional"]:
        default = inspect.Parameter.empty
    elif default is not None and field["type"] == "dtype":
        default = _core.parse_dtype(default)
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD if field["positional"] else inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(field["name"], kind, default=default)


class _Operator:
    """One operator as a function, with the signature that a generated one would have."""

    def __init__(self, name: str) -> None:
        self.native = _core.Operator(name)
        operators = describe_operators(self.native.vendor)["operators"]
        described = next(each for each in operators if each["name"] == name.rpartition(".")[2])
        fields = described["inputs"] + described["attributes"]
        options = [field for field in described["attributes"] if not field["positional"]]
        if self.native.vendor == "frit" and options and options[0]["name"] == "axis":
            options[0]["positional"] = True
        parameters = sorted(map(_parameter, fields), key=lambda parameter: parameter.kind)
        if described["outputs"]:
            parameters.append(inspect.Parameter("out", inspect.Parameter.KEYWORD_ONLY, default=None))
        self._order = [field["name"] for field in fields] + ["out"]
        self.__name__, self.__doc__ = described["name"], described["doc"]
        self.__signature__ = inspect.Signature(parameters)

    def in_order(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> list[Any]:
        try:
            bound = self.__signature__.bind(*arguments, **keywords)
        except TypeError as error:
            _keywords.check(self, keywords)
            raise TypeError(f"{self.__name__}: {error}") from None
        bound.apply_defaults()
        return [bound.arguments.get(name) for name in self._order]

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.native(*self.in_order(arguments, keywords))

    def __repr__(self) -> str:
        return f"<frit operator {self.__name__}{self.__signature__}>"


_operator = functools.cache(_Operator)


def find_operator(name: str) -> Callable[..., Any]:
    """The operator called `name`. "acme.swish" is that vendor's, even if frit has since gained a `swish`."""
    return _operator(name)


def _described(value: Any) -> Any:
    if isinstance(value, TensorSpec):
        return _core.described(value.shape, value.dtype)
    return type(value)(map(_described, value)) if type(value) in (list, tuple) else value


def infer(name: str, /, *arguments: Any, **keywords: Any) -> tuple[TensorSpec, ...]:
    """Check a call of the operator, in which a `TensorSpec` may stand for any tensor, and describe each output."""
    operator = _operator(name)
    outputs = operator.native.infer(*map(_described, operator.in_order(arguments, keywords)))
    return tuple(TensorSpec(output.shape, output.dtype) for output in outputs)


def package_attribute(name: str) -> Callable[..., Any]:
    if not name.startswith("_") and name in _core.operator_names():
        return find_operator(name)
    raise missing_attribute(name)
