"""Switches for checking operators."""

from collections.abc import Iterator
from contextlib import contextmanager

from . import _core


@contextmanager
def force_decompositions() -> Iterator[None]:
    """Inside the block, this thread runs every operator that has a decomposition through it, not through a kernel."""
    before = _core.force_decompositions(True)
    try:
        yield
    finally:
        _core.force_decompositions(before)
