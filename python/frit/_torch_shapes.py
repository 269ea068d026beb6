"""The shapes of an operator's results while PyTorch traces, when an extent may be a symbol."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

Shapes = list[Sequence[Any]]
# It stands for an extent that depends on data, and so has no example.
_UNKNOWN_EXTENT = 7919


def symbolic_shapes(rule: Callable[[Shapes], Shapes], inputs: Shapes) -> Shapes:
    """Applies a shape rule, which takes only integers, to the example that is being traced.

    Each symbol is then doubled. The extents of the results that double with it are that symbol. If the rule refuses,
    or changes in another way, the symbol is fixed at its value, and PyTorch traces again for another.
    """
    unknown: dict[str, int] = {}

    def example(extent: Any) -> int:
        if not isinstance(extent, torch.SymInt):
            return int(extent)
        hint = extent.node.hint
        return unknown.setdefault(str(extent), _UNKNOWN_EXTENT + len(unknown)) if hint is None else int(hint)

    def results(doubled: int | None) -> Shapes:
        def value(extent: Any) -> int:
            return example(extent) * (2 if isinstance(extent, torch.SymInt) and example(extent) == doubled else 1)

        return rule([[value(extent) for extent in shape] for shape in inputs])

    symbols: dict[int, Any] = {}
    for extent in (extent for shape in inputs for extent in shape if isinstance(extent, torch.SymInt)):
        # Symbols with one example cannot be told apart, so the trace holds only while they are equal.
        torch._check(symbols.setdefault(example(extent), extent) == extent)

    usual = results(None)
    outputs = [list(shape) for shape in usual]
    for value, symbol in symbols.items():
        try:
            changed = [
                (index, axis, (before, after))
                for index, pair in enumerate(zip(usual, results(value), strict=True))
                for axis, (before, after) in enumerate(zip(*pair, strict=True))
                if before != after
            ]
        except ValueError:
            changed = None
        if changed is None or any(change != (value, 2 * value) for _, _, change in changed):
            torch._check(symbol == value)
            continue
        for index, axis, _ in changed:
            outputs[index][axis] = symbol
    return list(outputs)
