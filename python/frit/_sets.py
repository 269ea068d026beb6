"""Functions whose results have a shape that depends on the data. Each waits for the device, to read one count."""

from typing import NamedTuple

from . import _ops
from ._arrays import TensorLike, asarray
from ._core import Device, DType, Tensor, empty, reshape


class UniqueAll(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCounts(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverse(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


def true_places(mask: Tensor) -> Tensor:
    """Where a boolean tensor is true, counted in row-major order."""
    flat = reshape(mask, mask.size)
    if flat.device != Device("cpu"):
        # A GPU's scatter would sort too, and by longer keys.
        return _ops.copy(_ops.argsort(flat, descending=True)[: int(_ops.sum(flat))])
    # Of the places with the same number of true ones before them, the last is true, and a scatter keeps the last.
    before = _ops.cumulative_sum(flat, include_initial=True)
    places = empty(int(before[-1]) + 1, dtype=DType.int64, device=flat.device)
    _ops.put_along_axis(places, before[:-1], _ops.arange(flat.size, device=flat.device))
    return places[:-1]


def nonzero(x: TensorLike, /) -> tuple[Tensor, ...]:
    """For each axis, the indices of the nonzero elements, in row-major order. It waits for the device."""
    x = asarray(x)
    if x.ndim == 0:
        raise ValueError("nonzero: x has rank 0, so it has no indices")
    places = true_places(x.astype(DType.bool))
    indices = []
    for extent in x.shape[:0:-1]:
        indices.append(places % extent)
        places //= extent
    return (places, *indices[::-1])


class _Runs:
    """The runs of equal elements in a sorted vector."""

    def __init__(self, ascending: Tensor) -> None:
        self.is_start = _ops.ones(ascending.size, dtype=DType.bool, device=ascending.device)
        _ops.not_equal(ascending[1:], ascending[:-1], out=self.is_start[1:])
        self.starts = true_places(self.is_start)
        self.values = _ops.take(ascending, self.starts)

    def counts(self) -> Tensor:
        return _ops.diff(self.starts, append=self.is_start.size)


def _runs_of(x: TensorLike) -> _Runs:
    tensor = asarray(x)
    return _Runs(_ops.sort(reshape(tensor, tensor.size)))


def unique_values(x: TensorLike, /) -> Tensor:
    """The distinct elements, in ascending order. Each NaN is distinct. It waits for the device."""
    return _runs_of(x).values


def unique_counts(x: TensorLike, /) -> UniqueCounts:
    """`unique_values`, and how often each occurs."""
    runs = _runs_of(x)
    return UniqueCounts(runs.values, runs.counts())


def unique_all(x: TensorLike, /) -> UniqueAll:
    """`unique_values`, where each first is in the flattened `x`, which of them each element is, and their counts."""
    x = asarray(x)
    flat = reshape(x, x.size)
    order = _ops.argsort(flat)
    runs = _Runs(_ops.take(flat, order))
    inverse = empty(x.size, dtype=DType.int64, device=x.device)
    _ops.put_along_axis(inverse, order, _ops.cumulative_sum(runs.is_start) - 1)
    return UniqueAll(runs.values, _ops.take(order, runs.starts), reshape(inverse, x.shape), runs.counts())


def unique_inverse(x: TensorLike, /) -> UniqueInverse:
    """`unique_values`, and for each element of `x` which of them it is."""
    found = unique_all(x)
    return UniqueInverse(found.values, found.inverse_indices)
