"""Views, and lists of views, that follow from those of `_core`."""

import operator
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import numpy as np

from . import _ops
from ._arrays import TensorLike, as_tensors
from ._core import Tensor, broadcast_to, permute_dims, reshape


def checked_axes(subject: str, axes: int | Sequence[int], x: Tensor) -> list[int]:
    """Distinct axes of `x`, counted from the start."""
    given = [operator.index(axis) for axis in (axes if isinstance(axes, Sequence) else [axes])]
    for axis in given:
        if not -x.ndim <= axis < x.ndim:
            raise ValueError(f"{subject}: axis {axis} is out of range for shape {list(x.shape)}")
    checked = [axis % x.ndim for axis in given]
    if len(set(checked)) < len(checked):
        raise ValueError(f"{subject}: the axes {given} name one twice")
    return checked


def moveaxis(x: Tensor, source: int | Sequence[int], destination: int | Sequence[int], /) -> Tensor:
    """A view with the axes `source` at the places `destination`, and the others in their order."""
    sources, destinations = (checked_axes("moveaxis", axes, x) for axes in (source, destination))
    if len(sources) != len(destinations):
        raise ValueError(f"moveaxis: there are {len(sources)} sources and {len(destinations)} destinations")
    moved = dict(zip(destinations, sources))
    others = (axis for axis in range(x.ndim) if axis not in sources)
    return permute_dims(x, [moved[place] if place in moved else next(others) for place in range(x.ndim)])


def unstack(x: Tensor, /, axis: int = 0) -> tuple[Tensor, ...]:
    """A view of each entry of `axis`."""
    return tuple(moveaxis(x, checked_axes("unstack", axis, x), 0))


def split(x: Tensor, /, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Tensor]:
    """Views of the parts of `axis`: a number of equal ones, or those between some indices."""
    (axis,) = checked_axes("split", axis, x)
    extent = x.shape[axis]
    if np.ndim(indices_or_sections) > 0:
        cuts = list(indices_or_sections)  # type: ignore[arg-type]
    else:
        count = operator.index(indices_or_sections)  # type: ignore[arg-type]
        if count < 1 or extent % count:
            raise ValueError(f"split: axis {axis} of shape {list(x.shape)} has no {count} equal parts")
        cuts = [extent // count * part for part in range(1, count)]
    return [x[*[slice(None)] * axis, start:stop] for start, stop in pairwise([0, *cuts, extent])]


def broadcast_arrays(*arrays: TensorLike) -> list[Tensor]:
    """Views that all have the shape which these broadcast to."""
    tensors = as_tensors(*arrays)
    shape = np.broadcast_shapes(*(each.shape for each in tensors))
    return [broadcast_to(each, shape) for each in tensors]


def meshgrid(*arrays: TensorLike, indexing: Literal["xy", "ij"] = "xy") -> list[Tensor]:
    """For each vector, its coordinate at every point of the grid that they span. "xy" swaps the first two axes."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing is {indexing!r}, expected 'xy' or 'ij'")
    places = list(range(len(arrays)))
    if indexing == "xy":
        places[:2] = places[:2][::-1]
    lines = [
        reshape(each, [each.size if axis == place else 1 for axis in range(len(arrays))])
        for each, place in zip(as_tensors(*arrays), places)
    ]
    return [_ops.copy(each) for each in broadcast_arrays(*lines)]
