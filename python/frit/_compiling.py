"""`compile`: a function's operators as a fused graph, captured once for each kind of arguments."""

import enum
import functools
import operator
import threading
import types
import weakref
from collections.abc import Callable, Hashable, Iterator
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar

import numpy as np

from ._core import CapturedFunction, Device, Stream, Tensor

P = ParamSpec("P")
R = TypeVar("R")

_MOST_CAPTURES = 64
_CONSTANTS = (type(None), int, float, complex, str, bytes, slice, range, enum.Enum, np.generic, np.dtype, Device)
# Threads share a GPU's default stream, on which only one of them can capture at a time.
_capturing = threading.RLock()

# A value without its tensors: its type, and then what it holds, which for a tensor is nothing.
Outline = tuple[Any, ...]


def _outline(value: Any, tensors: list[Tensor], check: Callable[[Any], Hashable]) -> Outline:
    """Adds the tensors to the list. `check` sees every other leaf, and gives what tells it from an equal one."""
    kind = type(value)
    if kind is Tensor:
        tensors.append(value)
        return (kind,)
    if kind is dict:
        return kind, tuple([_outline(item, tensors, check) for item in value.items()])
    if kind is tuple or kind is list or (isinstance(value, tuple) and hasattr(kind, "_make")):
        return kind, tuple([_outline(each, tensors, check) for each in value])
    return kind, _Leaf(value, check(value))


class _Identity(weakref.ref[Any]):
    """The key of an object that equals only itself, such as a method's `self`. It lets the object be freed."""


class _Leaf:
    """A value that is compared by a key, as `==` would miss a NaN and take -0.0 for 0.0."""

    __slots__ = ("_value", "key")

    def __init__(self, value: Any, key: Hashable) -> None:
        self._value, self.key = None if isinstance(key, _Identity) else value, key

    @property
    def value(self) -> Any:
        return self.key() if isinstance(self.key, _Identity) else self._value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Leaf) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)


def _filled(outline: Outline, tensors: Iterator[Tensor]) -> Any:
    kind = outline[0]
    if kind is Tensor:
        return next(tensors)
    if isinstance(outline[1], _Leaf):
        return outline[1].value
    parts = [_filled(each, tensors) for each in outline[1]]
    return kind(*parts) if hasattr(kind, "_make") else kind(parts)


def _objects_in(outline: Outline) -> list[Any]:
    """The leaves that it does not keep alive."""
    if outline[0] is Tensor:
        return []
    if isinstance(outline[1], _Leaf):
        return [outline[1].value] if isinstance(outline[1].key, _Identity) else []
    return [each for part in outline[1] for each in _objects_in(part)]


def _argument_key(value: Any) -> Hashable:
    if isinstance(value, float | complex | slice | np.floating):
        return repr(value)
    try:
        hash(value)
    except TypeError:
        raise TypeError(
            f"compile: an argument of type {type(value).__name__} is not hashable, so a change to it would go "
            "unnoticed: pass tensors, numbers, or tuples, lists and dicts of them"
        ) from None
    kind: Any = type(value)
    return _Identity(value) if kind.__weakrefoffset__ and kind.__eq__ is object.__eq__ else value


def _check_unchanged(arguments: Any, outline: Outline, placeholders: list[Tensor]) -> None:
    """The function gets copies of the caller's lists and dicts, and a replay would not change those again."""
    tensors: list[Tensor] = []
    if _outline(arguments, tensors, _argument_key) != outline or any(map(operator.is_not, tensors, placeholders)):
        raise RuntimeError(
            "compile: the function changes a list or dict that it was given, which a replay would not repeat: write "
            "into the tensors, as `weights[name] -= step` does, or return the new ones"
        )


def _result_key(value: Any) -> Hashable:
    if not isinstance(value, _CONSTANTS):
        raise TypeError(
            f"compile: the function returns a {type(value).__name__}, which cannot be made anew for each call: return "
            "tensors, constants, or tuples, lists and dicts of them"
        )
    return None


class _Capture(NamedTuple):
    function: CapturedFunction
    result: Outline
    watchers: list[weakref.ref[Any]]


class Compiled(Generic[P, R]):
    """What `compile` gives. Call it as you would the function."""

    def __init__(self, function: Callable[P, R]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._captures: dict[tuple[Outline, bytes], _Capture] = {}

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        tensors: list[Tensor] = []
        outline = _outline((args, kwargs), tensors, _argument_key)
        # Inside another capture, the operators simply join that.
        if not Stream.current(tensors[0].device if tensors else None).is_capturing:
            capture = self._capture(outline, tensors)
            results = capture.function.run(tensors)
            if capture.function.is_stale():
                self._captures.pop((outline, CapturedFunction.signature(tensors)), None)
            if results is not None:
                result: R = _filled(capture.result, iter(results))
                return result
        return self._function(*args, **kwargs)

    def launches(self, /, *args: P.args, **kwargs: P.kwargs) -> list[str]:
        """The launches of a call with these arguments, as `Graph.launches` lists them. Nothing is run."""
        tensors: list[Tensor] = []
        return self._capture(_outline((args, kwargs), tensors, _argument_key), tensors).function.launches()

    def _capture(self, outline: Outline, tensors: list[Tensor]) -> _Capture:
        key = outline, CapturedFunction.signature(tensors)
        if (known := self._captures.get(key)) is not None:
            return known
        outlines: list[Outline] = []

        def body(placeholders: list[Tensor]) -> list[Tensor]:
            args, kwargs = _filled(outline, iter(placeholders))
            results: list[Tensor] = []
            outlines.append(_outline(self._function(*args, **kwargs), results, _result_key))
            _check_unchanged((args, kwargs), outline, placeholders)
            return results

        # A capture is of no use once an object among its arguments has gone.
        owner = weakref.ref(self)

        def forget(_: object) -> None:
            if (compiled := owner()) is not None:
                compiled._captures.pop(key, None)

        with _capturing:
            function = CapturedFunction(tensors, body)
            for oldest in list(self._captures)[: 1 - _MOST_CAPTURES]:
                self._captures.pop(oldest, None)
            watchers = [weakref.ref(each, forget) for each in _objects_in(outline)]
            return self._captures.setdefault(key, _Capture(function, outlines[0], watchers))


def compile(function: Callable[P, R], /) -> Compiled[P, R]:
    """Fuses a function's operators. Its results have the bits that they have without this.

    The function's own code runs once for each set of shapes, strides and dtypes, and for each value of its other
    arguments. Later calls replay the operators on their own tensors, and get new results. So it may not read a tensor's
    values, as `if`, `item` and a mask as an index do, or copy from the host: either is a RuntimeError.
    """
    if not callable(function):
        raise TypeError(f"compile: expected a function, not a {type(function).__name__}")
    return Compiled(function)
