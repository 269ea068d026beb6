"""Functions of the array API standard and of NumPy that only rearrange the arguments of an operator."""

from collections.abc import Sequence

import numpy as np

from . import _core, _ops
from ._arrays import TensorLike, asarray
from ._core import Device, Tensor
from ._data_types import DTypeLike, as_dtype


def empty_like(x: Tensor, /, *, dtype: DTypeLike | None = None, device: Device | str | None = None) -> Tensor:
    """An uninitialised tensor with the shape of `x`, and by default its dtype and device."""
    return _core.empty(x.shape, dtype=x.dtype if dtype is None else dtype, device=device or x.device)


def full_like(
    x: Tensor, /, fill_value: bool | int | float, *, dtype: DTypeLike | None = None, device: Device | str | None = None
) -> Tensor:
    """`empty_like`, with every element set to `fill_value`."""
    return _ops.full(x.shape, fill_value, out=empty_like(x, dtype=dtype, device=device))


def zeros_like(x: Tensor, /, *, dtype: DTypeLike | None = None, device: Device | str | None = None) -> Tensor:
    """`empty_like`, filled with zeros."""
    return full_like(x, 0, dtype=dtype, device=device)


def ones_like(x: Tensor, /, *, dtype: DTypeLike | None = None, device: Device | str | None = None) -> Tensor:
    """`empty_like`, filled with ones."""
    return full_like(x, 1, dtype=dtype, device=device)


def repeat(
    x: TensorLike, repeats: int | Sequence[int] | Tensor, axis: int | None = None, *, out: Tensor | None = None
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


def astype(
    x: TensorLike, dtype: DTypeLike, *, copy: bool = True, device: Device | str | None = None, out: Tensor | None = None
) -> Tensor:
    """`x` with its values converted to `dtype`, on `device`. With `copy=False` that may be `x` itself.

    From float to integer it truncates and saturates, and NaN gives 0. Between integers it wraps, as NumPy does.
    Beyond its largest value, float8_e4m3fn saturates at 448, and any other float becomes infinite.
    """
    if device is not None:
        x = asarray(x, device=device)
    if not copy and out is None and isinstance(x, Tensor) and x.dtype is as_dtype(dtype):
        return x
    return _ops.astype(x, dtype, out=out)


def positive(x: TensorLike, /) -> Tensor:
    """`+x`, which is a copy."""
    return _ops.copy(x)


def real(x: TensorLike, /) -> Tensor:
    """A copy, as frit has no complex numbers."""
    return _ops.copy(x)


def conj(x: TensorLike, /) -> Tensor:
    """A copy, as frit has no complex numbers."""
    return _ops.copy(x)


def imag(x: TensorLike, /) -> Tensor:
    """Zeros, as frit has no complex numbers."""
    return zeros_like(asarray(x))


def allclose(
    x1: TensorLike, x2: TensorLike, /, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds everywhere. It is Python's `bool`, so it waits for the device."""
    return bool(_ops.all(_ops.isclose(x1, x2, rtol=rtol, atol=atol, equal_nan=equal_nan)))


def permutation(x: int | TensorLike, /, *, seed: int | None = None, device: Device | str | None = None) -> Tensor:
    """The integers from 0 to just below `x`, or the entries of a tensor's first axis, in a random order."""
    if isinstance(x, int | np.integer):
        return _ops.permutation(int(x), seed=seed, device=device)
    tensor = asarray(x, device=device)
    return _ops.take(tensor, _ops.permutation(len(tensor), seed=seed, device=tensor.device), 0)
