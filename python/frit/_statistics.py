"""NumPy's forms of the operators that count and rank."""

import math
import operator
from collections.abc import Sequence

import numpy as np

from . import _ops
from ._arrays import TensorLike, as_tensors, asarray
from ._core import DType, Tensor, reshape, result_type
from ._data_types import isdtype


def quantile(
    x: TensorLike,
    q: TensorLike,
    axis: int | Sequence[int] | None = None,
    *,
    keepdims: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """The value that the share `q` of the elements over `axis` lie below, found by linear interpolation.

    The axes of `q` come first, and NaN wins. `q` must be from 0 to 1. In a tensor, which is not read, others give NaN.
    """
    if not isinstance(q, Tensor) and not np.all((np.asarray(q) >= 0) & (np.asarray(q) <= 1)):
        raise ValueError(f"quantile: q is {q!r}, expected 0 to 1")
    return _ops.quantile(x, q, axis, keepdims=keepdims, out=out)


def median(x: TensorLike, /, axis: int | Sequence[int] | None = None, *, keepdims: bool = False) -> Tensor:
    """`quantile` at 0.5."""
    return _ops.quantile(x, 0.5, axis, keepdims=keepdims)


def bincount(
    x: TensorLike, /, weights: TensorLike | None = None, minlength: int = 0, *, length: int | None = None
) -> Tensor:
    """How often each integer from 0 on is in the vector `x`, or else the sum of its `weights`.

    Without a `length`, the largest integer decides the shape, so it is read to the host.
    """
    x = asarray(x)
    if length is None:
        length = max(int(_ops.max(x)), 0) + 1 if x.size else 0
    integers = x.astype(DType.uint8) if x.dtype is DType.bool else x
    return _ops.bincount(integers, max(length, minlength), weights=weights)


def _even_edges(x: Tensor, count: int, limits: tuple[float, float] | None) -> Tensor:
    if count < 1:
        raise ValueError(f"histogram: bins is {count}, expected 1 or more")
    dtype = result_type(x, DType.float32) if isdtype(x.dtype, "real floating") else DType.float64
    if limits is None and x.size:
        least, most = (each.astype(dtype) for each in (_ops.min(x), _ops.max(x)))
        margin = (least == most).astype(dtype) / 2
        least, most = least - margin, most + margin
        edges = least + _ops.arange(count + 1, dtype=dtype, device=x.device) * ((most - least) / count)
        edges[-1] = most
        return edges
    low, high = map(float, (0, 1) if limits is None else limits)
    if not (low <= high and math.isfinite(high - low)):
        raise ValueError(f"histogram: range is {limits}, expected two finite numbers in ascending order")
    if low == high:
        low, high = low - 0.5, high + 0.5
    return _ops.linspace(low, high, count + 1, dtype=dtype, device=x.device)


def _weigh(x: Tensor, edges: Tensor, weights: Tensor) -> Tensor:
    if weights.shape != x.shape:
        raise ValueError(f"histogram: weights has shape {list(weights.shape)}, expected {list(x.shape)}")
    # The first and the last slot take what lies outside the edges.
    slots = _ops.where(x == edges[-1], edges.size - 1, _ops.searchsorted(edges, x, side="right"))
    return _ops.bincount(reshape(slots, x.size), edges.size + 1, weights=reshape(weights, x.size))[1:-1]


def histogram(
    x: TensorLike,
    /,
    bins: TensorLike = 10,
    range: tuple[float, float] | None = None,
    *,
    density: bool = False,
    weights: TensorLike | None = None,
) -> tuple[Tensor, Tensor]:
    """The count, or the sum of `weights`, in each bin, and the bins' edges. The last bin has both of its edges.

    `bins` is the ascending edges, or a number of equal bins over `range`. That is by default from the least element to
    the largest, which stay on the device: if one is not finite, the edges are NaN. With `density`, the area is 1.
    """
    x = asarray(x)
    if np.ndim(bins) == 0:
        edges = _even_edges(x, operator.index(bins), range)  # type: ignore[arg-type]
    elif isinstance(bins, Tensor) or np.all(np.asarray(bins)[:-1] <= np.asarray(bins)[1:]):
        edges = as_tensors(x, bins)[1]
    else:
        raise ValueError("histogram: the edges in bins must ascend")
    counts = _ops.histogram(x, edges) if weights is None else _weigh(x, edges, as_tensors(x, weights)[1])
    if density:
        totals = counts.astype(edges.dtype) if isdtype(edges.dtype, "real floating") else counts
        counts = totals / _ops.diff(edges) / _ops.sum(totals)
    return counts, edges
