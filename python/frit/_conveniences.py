"""Functions of the array API standard that only rearrange the arguments of an operator."""

from collections.abc import Sequence

import numpy as np

from . import _core, _ops
from ._arrays import TensorLike, asarray
from ._core import Device, DType, Tensor


def empty_like(x: Tensor, /, *, dtype: DType | None = None, device: Device | str | None = None) -> Tensor:
    """An uninitialised tensor with the shape of `x`, and by default its dtype and device."""
    return _core.empty(x.shape, dtype=x.dtype if dtype is None else dtype, device=device or x.device)


def full_like(
    x: Tensor, /, fill_value: bool | int | float, *, dtype: DType | None = None, device: Device | str | None = None
) -> Tensor:
    """`empty_like`, with every element set to `fill_value`."""
    return _ops.full(x.shape, fill_value, out=empty_like(x, dtype=dtype, device=device))


def zeros_like(x: Tensor, /, *, dtype: DType | None = None, device: Device | str | None = None) -> Tensor:
    """`empty_like`, filled with zeros."""
    return full_like(x, 0, dtype=dtype, device=device)


def ones_like(x: Tensor, /, *, dtype: DType | None = None, device: Device | str | None = None) -> Tensor:
    """`empty_like`, filled with ones."""
    return full_like(x, 1, dtype=dtype, device=device)


def repeat(
    x: TensorLike, repeats: int | Sequence[int] | Tensor, *, axis: int | None = None, out: Tensor | None = None
) -> Tensor:
    """Each entry along `axis`, or of the flattened tensor, `repeats` times in a row.

    `repeats` may have a count for each entry. That decides the shape, so a tensor of them is read to the host.
    """
    counts = np.asarray(repeats)
    if counts.dtype.kind not in "iu" and counts.size > 0:
        raise TypeError(f"repeat: repeats has elements of type {counts.dtype}, expected integers")
    if counts.size == 1:
        return _ops.repeat(x, counts.item(), axis=axis, out=out)
    tensor, axis = (_core.reshape(asarray(x), -1), 0) if axis is None else (asarray(x), axis)
    if not -tensor.ndim <= axis < tensor.ndim or counts.shape != (tensor.shape[axis],) or (counts < 0).any():
        raise ValueError(f"repeat: expected a count of 0 or more for each entry of axis {axis} of {list(tensor.shape)}")
    return _ops.take(tensor, np.repeat(np.arange(counts.size), counts.astype(np.int64)), axis=axis, out=out)
