"""NumPy's indexing by integer and boolean arrays, as calls of `take`, `put_along_axis` and `where`."""

import math
from typing import Any, NamedTuple

import numpy as np

from . import _ops
from ._arrays import as_operand, asarray
from ._core import DType, Tensor, broadcast_to, permute_dims, reshape
from ._sets import true_places

_ALL = slice(None)


def _is_mask(key: object) -> bool:
    return isinstance(key, Tensor) and key.dtype == DType.bool


def _number_or_array(value: Any) -> Any:
    """NumPy's scalars become Python's. Those need no copy from the host, which a graph could not capture."""
    return value.item() if isinstance(value, np.number | np.bool_) else value


def _spelled_out(x: Tensor, keys: tuple[Any, ...]) -> list[tuple[Any, int]]:
    """Each key, as a tensor unless it is a slice, None or an ellipsis, and the number of axes that it stands for."""
    keys = tuple(key if key is None or key is ... or isinstance(key, slice) else _array(x, key) for key in keys)
    spans = [key.ndim if _is_mask(key) else int(key is not None and key is not ...) for key in keys]
    if sum(spans) > x.ndim:
        raise IndexError(f"too many indices for shape {list(x.shape)}")
    return [(key, x.ndim - sum(spans) if key is ... else span) for key, span in zip(keys, spans)]


def _array(x: Tensor, key: Any) -> Tensor:
    if isinstance(key, str):
        raise TypeError("a tensor is not indexed by strings")
    if isinstance(number := _number_or_array(key), int):
        return _ops.full((), number, device=x.device)
    array = key if isinstance(key, Tensor) else as_operand(key, x)
    if "float" not in array.dtype.name:
        return array
    if array.size > 0:
        raise IndexError(f"an index has dtype {array.dtype.name}, expected integers or booleans")
    return array.astype(DType.int64)


def _check_mask(mask: Tensor, shape: tuple[int, ...]) -> None:
    if mask.shape != shape:
        raise IndexError(f"a mask has shape {list(mask.shape)}, but its axes have {list(shape)}")


def _flat_places(key: Tensor, shape: tuple[int, ...], alone: bool) -> Tensor:
    """The row-major places within `shape` that a key picks. Counting a mask's waits for the device."""
    if _is_mask(key):
        _check_mask(key, shape)
        return true_places(key)
    # Places that will be combined must count from the start. A GPU takes 0 for an index out of range, which gives -1.
    return key if alone else _ops.take(_ops.arange(1, shape[0] + 1, device=key.device), key) - 1


def _combined(outer: Tensor, inner: Tensor, count: int) -> Tensor:
    """Places in two groups of axes as places in both. The inner group has `count`, and -1 stays -1."""
    if any(a != b and 1 not in (a, b) for a, b in zip(outer.shape[::-1], inner.shape[::-1])):
        raise IndexError(f"index arrays of shapes {list(outer.shape)} and {list(inner.shape)} do not broadcast")
    return _ops.where(_ops.minimum(outer, inner) < 0, -1, outer * count + inner)


class _Selection(NamedTuple):
    """In the shape `extents`, `view` has the axes that arrays index as one `axis`. `places` are picked from that."""

    view: Tensor
    extents: list[int]
    axis: int
    places: Tensor


def _select(x: Tensor, parts: list[tuple[Any, int]]) -> _Selection:
    view = x[tuple(each for key, span in parts for each in ([_ALL] * span if isinstance(key, Tensor) else [key]))]
    arrays = [i for i, (key, _) in enumerate(parts) if isinstance(key, Tensor)]
    starts = [sum(1 if key is None else span for key, span in parts[:i]) for i in arrays]
    picked: list[int] = []
    places = None
    for i, start in zip(arrays, starts):
        key, span = parts[i]
        shape = view.shape[start : start + span]
        own = _flat_places(key, shape, len(arrays) == 1)
        places = own if places is None else _combined(places, own, math.prod(shape))
        picked += range(start, start + span)
    assert places is not None
    # The new axes stand where the arrays did if those are neighbours, and otherwise come first.
    axis = starts[0] if arrays[-1] - arrays[0] == len(arrays) - 1 else 0
    others = [each for each in range(view.ndim) if each not in picked]
    extents = [view.shape[each] for each in others]
    extents.insert(axis, math.prod(view.shape[each] for each in picked))
    if len(arrays) > 1:
        places = _ops.where(places < 0, extents[axis], places)
    return _Selection(permute_dims(view, others[:axis] + picked + others[axis:]), extents, axis, places)


def gather(x: Tensor, keys: tuple[Any, ...]) -> Tensor:
    view, extents, axis, places = _select(x, _spelled_out(x, keys))
    return _ops.take(reshape(view, extents), places, axis=axis)


def _values_for(x: Tensor, value: Any, rank: int) -> Tensor:
    """A tensor, without the leading axes of extent 1 that it has beyond `rank`."""
    given = value if isinstance(value, Tensor) else asarray(value, dtype=x.dtype, device=x.device)
    while given.ndim > rank and len(given) == 1:
        given = given[0]
    return given


def scatter(x: Tensor, keys: tuple[Any, ...], value: Any) -> None:
    parts, value = _spelled_out(x, keys), _number_or_array(value)
    if len(parts) == 1 and _is_mask(parts[0][0]):
        return _fill_mask(x, parts[0][0], value)
    view, extents, axis, places = _select(x, parts)
    before, after = extents[:axis], extents[axis + 1 :]
    if not isinstance(value, int | float):
        shape = [*before, *places.shape, *after]
        value = reshape(broadcast_to(_values_for(x, value, len(shape)), shape), [*before, places.size, *after])
    spread = reshape(places, [*[1] * len(before), places.size, *[1] * len(after)])
    try:
        target, is_copy = reshape(view, extents, copy=False), False
    except ValueError:
        target, is_copy = reshape(view, extents), True
    _ops.put_along_axis(target, spread, value, axis)
    if is_copy:
        view[...] = reshape(target, view.shape)


def _fill_mask(x: Tensor, mask: Tensor, value: Any) -> None:
    """It waits for the device only to check the count of a value for each place."""
    _check_mask(mask, x.shape[: mask.ndim])
    entry, given = x.shape[mask.ndim :], value
    if not isinstance(value, int | float):
        given = asarray(_values_for(x, value, len(entry) + 1), dtype=x.dtype, device=x.device)
    if isinstance(given, Tensor) and given.ndim > len(entry) and len(given) != 1:
        if len(given) != (count := int(_ops.sum(mask))):
            raise ValueError(f"cannot assign {len(given)} values to the {count} places that a mask picks")
        if count == 0:
            return
        # A picked place takes the value whose number is that of the picked places before it.
        numbers = _ops.cumulative_sum(reshape(mask, mask.size)) - 1
        filling = _ops.take(given, reshape(numbers, mask.shape), axis=0)
    else:
        filling = _ops.zeros(entry if isinstance(given, Tensor) else (), dtype=x.dtype, device=x.device)
        filling[...] = given
    _ops.where(_ops.copy(mask)[..., *[None] * len(entry)], filling, x, out=x)
