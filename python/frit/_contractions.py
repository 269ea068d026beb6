"""`einsum` and `tensordot`, as matrix products of two operands at a time."""

import math
import re
import string
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

from . import _ops
from ._arrays import TensorLike, as_tensors
from ._core import DType, Tensor, permute_dims, reshape, result_type
from ._views import checked_axes, moveaxis

_TERM = re.compile(r"[A-Za-z]*(\.\.\.)?[A-Za-z]*")
# The axes that an ellipsis stands for get these labels, of which it takes the last.
_HIDDEN_LABELS = string.digits


class _Factor(NamedTuple):
    """A tensor with a label for each axis."""

    tensor: Tensor
    labels: str

    def extents(self, labels: Iterable[str]) -> list[int]:
        return [self.tensor.shape[self.labels.index(label)] for label in labels]

    def arranged(self, labels: str) -> Tensor:
        return permute_dims(self.tensor, [self.labels.index(label) for label in labels])

    def grouped(self, *groups: str) -> Tensor:
        """With one axis for each group of labels."""
        return reshape(self.arranged("".join(groups)), [math.prod(self.extents(group)) for group in groups])

    def diagonal(self) -> "_Factor":
        """With each label once."""
        for label in self.labels:
            axes = [axis for axis, each in enumerate(self.labels) if each == label]
            if len(axes) == 1:
                continue
            extents = {self.tensor.shape[axis] for axis in axes}
            if len(extents) > 1:
                raise ValueError(f"einsum: '{label}' has the extents {sorted(extents)} in one operand")
            steps = _ops.arange(extents.pop(), device=self.tensor.device)
            picked = moveaxis(self.tensor, axes, range(len(axes)))[(steps,) * len(axes)]
            return _Factor(picked, label + self.labels.replace(label, "")).diagonal()
        return self

    def without_broadcasts(self, extents: dict[str, int]) -> "_Factor":
        """Without the axes of extent 1 whose label has another extent elsewhere."""
        kept = "".join(label for label, extent in zip(self.labels, self.tensor.shape) if extent == extents[label])
        return _Factor(reshape(self.tensor, self.extents(kept)), kept)

    def summed(self, needed: str) -> "_Factor":
        """Over the axes whose labels are not needed."""
        axes = [axis for axis, label in enumerate(self.labels) if label not in needed]
        if not axes:
            return self
        x = self.tensor
        total = _ops.any(x, axes) if x.dtype is DType.bool else _ops.sum(x, axes, dtype=x.dtype)
        return _Factor(total, "".join(label for label in self.labels if label in needed))


def _product(a: _Factor, b: _Factor, needed: str) -> _Factor:
    """Summed over the labels that both have and that are not needed."""
    batch = "".join(label for label in a.labels if label in b.labels and label in needed)
    inner = "".join(label for label in a.labels if label in b.labels and label not in needed)
    rows = "".join(label for label in a.labels if label not in b.labels)
    columns = "".join(label for label in b.labels if label not in a.labels)
    left, right = a.grouped(batch, rows, inner), b.grouped(batch, inner, columns)
    if not inner:
        product = left * right
    elif batch and not rows and not columns and left.dtype is not DType.bool:
        product = _ops.vecdot(left, right.mT)
    else:
        product = left @ right
    return _Factor(reshape(product, a.extents(batch + rows) + b.extents(columns)), batch + rows + columns)


def _spelled_out(term: str, hidden: int) -> str:
    if not _TERM.fullmatch(term):
        raise ValueError(f"einsum: '{term}' is not letters with at most one ellipsis")
    return term.replace("...", _HIDDEN_LABELS[len(_HIDDEN_LABELS) - hidden :])


def _parse(subscripts: str, tensors: list[Tensor]) -> tuple[list[str], str]:
    """The labels of each operand, and those of the result."""
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    written = inputs.split(",")
    if len(written) != len(tensors):
        raise ValueError(f"einsum: '{subscripts}' has {len(written)} operands, but {len(tensors)} were given")
    terms = [_spelled_out(term, max(x.ndim - len(term.replace("...", "")), 0)) for term, x in zip(written, tensors)]
    for term, labels, x in zip(written, terms, tensors):
        if len(labels) != x.ndim:
            raise ValueError(f"einsum: '{term}' does not label the axes of shape {list(x.shape)}")
    counts = Counter("".join(terms))
    hidden = sum(label in _HIDDEN_LABELS for label in counts)
    if not arrow:
        output = "..." + "".join(sorted(label for label in counts if label.isalpha() and counts[label] == 1))
    if hidden and "..." not in output:
        raise ValueError(f"einsum: the result '{output}' lacks the operands' ellipsis")
    result = _spelled_out(output, hidden)
    if len(set(result)) < len(result) or not set(result) <= set(counts):
        raise ValueError(f"einsum: the result '{output}' has a label twice, or one that no operand has")
    return terms, result


def _joint_extents(factors: list[_Factor]) -> dict[str, int]:
    extents: dict[str, int] = {}
    for factor in factors:
        for label, extent in zip(factor.labels, factor.tensor.shape):
            known = extents.get(label, 1)
            if known != extent and 1 not in (known, extent):
                name = "an axis of the ellipsis" if label in _HIDDEN_LABELS else f"'{label}'"
                raise ValueError(f"einsum: {name} has the extents {known} and {extent}")
            extents[label] = extent if known == 1 else known
    return extents


def einsum(subscripts: str, /, *operands: TensorLike) -> Tensor:
    """The sums of products that Einstein's notation describes, as in NumPy: "ij,jk->ik" is the matrix product.

    Of several operands, the pair that gives the smallest result goes first. One operand may give a view of itself.
    """
    tensors = as_tensors(*operands)
    terms, output = _parse(subscripts, tensors)
    dtype = result_type(*tensors)
    factors = [_Factor(x.astype(dtype), labels).diagonal() for x, labels in zip(tensors, terms)]
    extents = _joint_extents(factors)
    factors = [factor.without_broadcasts(extents) for factor in factors]

    def needed_beside(*chosen: int) -> str:
        return output + "".join(factor.labels for i, factor in enumerate(factors) if i not in chosen)

    def size_of_product(pair: tuple[int, int]) -> int:
        labels = set(factors[pair[0]].labels + factors[pair[1]].labels)
        return math.prod(extents[label] for label in labels if label in needed_beside(*pair))

    factors = [factor.summed(needed_beside(i)) for i, factor in enumerate(factors)]
    while len(factors) > 1:
        first, second = min(combinations(range(len(factors)), 2), key=size_of_product)
        factors[first] = _product(factors[first], factors[second], needed_beside(first, second))
        del factors[second]
    return factors[0].arranged(output)


def tensordot(x1: TensorLike, x2: TensorLike, /, axes: int | Sequence[int | Sequence[int]] = 2) -> Tensor:
    """The sums of products over the last `axes` axes of `x1` and the first of `x2`, or over two lists of axes."""
    a, b = as_tensors(x1, x2)
    if not isinstance(axes, Sequence):
        if axes < 0:
            raise ValueError(f"tensordot: axes is {axes}, expected 0 or more")
        axes = (range(-axes, 0), range(axes))
    of_a, of_b = (checked_axes("tensordot", each, x) for each, x in zip(axes, (a, b), strict=True))
    if [a.shape[axis] for axis in of_a] != [b.shape[axis] for axis in of_b]:
        raise ValueError(f"tensordot: axes {of_a} of shape {list(a.shape)} differ from {of_b} of {list(b.shape)}")
    left = string.ascii_lowercase[: a.ndim]
    shared = {theirs: left[ours] for ours, theirs in zip(of_a, of_b)}
    right = "".join(shared.get(axis, string.ascii_uppercase[axis]) for axis in range(b.ndim))
    return _product(_Factor(a, left), _Factor(b, right), "").tensor
