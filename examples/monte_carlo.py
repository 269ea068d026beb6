"""A Monte Carlo estimate of pi, written for the array API standard. Usage: monte_carlo.py [numpy | frit] [DEVICE]

The standard has neither random numbers nor histograms, so both are made here, on the device. Code that is only for frit
has `frit.uniform` and `frit.histogram`.
"""

import importlib
import sys
from typing import Any

BATCHES, POINTS = 250, 400


def uniform(xp: Any, count: int, device: str | None) -> Any:
    """From 0 to just below 1, by SplitMix64."""
    bits = xp.arange(1, count + 1, dtype=xp.uint64, device=device) * 0x9E3779B97F4A7C15
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB
    return xp.astype((bits ^ bits >> 31) >> 40, xp.float32) / 2**24


def histogram(values: Any, edges: Any) -> Any:
    """How many values lie from each edge to just below the next."""
    xp = values.__array_namespace__()
    return xp.diff(xp.searchsorted(xp.sort(values), edges))


def main(library: str = "frit", device: str | None = None) -> None:
    xp = importlib.import_module(library)
    x, y = xp.unstack(xp.reshape(uniform(xp, 2 * BATCHES * POINTS, device), (2, BATCHES, POINTS)))
    estimates = xp.astype(xp.count_nonzero(x * x + y * y < 1, axis=1), xp.float32) * (4 / POINTS)
    error = xp.std(estimates, correction=1) / BATCHES**0.5
    print(f"pi is {float(xp.mean(estimates)):.4f} +- {float(error):.4f}")
    edges = xp.linspace(2.845, 3.445, 13, dtype=xp.float32, device=device)
    for edge, count in zip(edges[:-1], histogram(estimates, edges), strict=True):
        print(f"from {float(edge):.3f}: {int(count):3} {'#' * int(count)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
