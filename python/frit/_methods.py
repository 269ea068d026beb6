"""The methods of `Tensor` that NumPy's arrays have. `_core` passes each call on to the function of that name."""

from collections.abc import Sequence
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from . import _core, _ops
from ._core import Tensor
from ._data_types import DTypeLike
from ._inspection import API_VERSIONS
from ._ops import all, any, argmax, argmin, argsort, clip, copy, max, mean, min, prod, round, sum
from ._sets import nonzero

__all__ = ["all", "any", "argmax", "argmin", "argsort", "clip", "copy", "max", "mean", "min", "nonzero", "prod"]
__all__ += ["cumprod", "cumsum", "flatten", "ravel", "round", "squeeze", "std", "sum", "transpose", "var"]

_Axes = int | Sequence[int] | None


def _correction(ddof: float, correction: float) -> float:
    if ddof and correction:
        raise ValueError("ddof is NumPy's name for correction: give only one of them")
    return ddof or correction


def var(x: Tensor, axis: _Axes = None, *, ddof: float = 0, correction: float = 0, keepdims: bool = False) -> Tensor:
    return _ops.var(x, axis, correction=_correction(ddof, correction), keepdims=keepdims)


def std(x: Tensor, axis: _Axes = None, *, ddof: float = 0, correction: float = 0, keepdims: bool = False) -> Tensor:
    return _ops.std(x, axis, correction=_correction(ddof, correction), keepdims=keepdims)


def cumsum(x: Tensor, axis: int | None = None, *, dtype: DTypeLike | None = None) -> Tensor:
    return _ops.cumulative_sum(ravel(x) if axis is None else x, axis, dtype=dtype)


def cumprod(x: Tensor, axis: int | None = None, *, dtype: DTypeLike | None = None) -> Tensor:
    return _ops.cumulative_prod(ravel(x) if axis is None else x, axis, dtype=dtype)


def ravel(x: Tensor) -> Tensor:
    return _core.reshape(x, x.size)


def flatten(x: Tensor) -> Tensor:
    return _core.reshape(x, x.size, copy=True)


def squeeze(x: Tensor, axis: _Axes = None) -> Tensor:
    return _core.squeeze(x, [i for i, extent in enumerate(x.shape) if extent == 1] if axis is None else axis)


def transpose(x: Tensor, *axes: Any) -> Tensor:
    return _core.permute_dims(x, axes[0] if len(axes) == 1 else axes) if axes else x.T


def __array_namespace__(x: Tensor, *, api_version: str | None = None) -> ModuleType:
    if api_version not in (None, *API_VERSIONS):
        raise ValueError(f"api_version is {api_version!r}, expected one of {', '.join(API_VERSIONS)}")
    return import_module("frit")


def __array_function__(x: Tensor, function: Any, types: Any, arguments: Any, options: dict[str, Any]) -> Any:
    """NumPy's functions work on the host. Some would call the method of their name, with options that it lacks."""
    if function.__name__ in (*__all__, "amax", "amin", "around"):
        arguments = [np.asarray(each) if isinstance(each, Tensor) else each for each in arguments[:1]] + [
            *arguments[1:]
        ]
    return function.__wrapped__(*arguments, **options)
