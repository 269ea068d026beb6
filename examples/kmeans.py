"""k-means, written for the array API standard. Usage: kmeans.py [numpy | frit] [DEVICE]"""

import importlib
import sys
from typing import Any

import numpy as np


def nearest(points: Any, centres: Any) -> tuple[Any, Any]:
    """For each point, which centre is the nearest, and the square of the distance to it."""
    xp = points.__array_namespace__()
    offsets = points[:, None, :] - centres[None, :, :]
    distances = xp.vecdot(offsets, offsets)
    return xp.argmin(distances, axis=1), xp.min(distances, axis=1)


def kmeans(points: Any, k: int, most_steps: int = 100) -> tuple[Any, Any]:
    """The centres, and each point's label. Each first centre is the point that is farthest from those before it."""
    xp = points.__array_namespace__()
    centres = points[:1, :]
    for _ in range(k - 1):
        farthest = xp.argmax(nearest(points, centres)[1], keepdims=True)
        centres = xp.concat([centres, xp.take(points, farthest, axis=0)])
    labels, _ = nearest(points, centres)
    for _ in range(most_steps):
        members = xp.astype(xp.arange(k, device=points.device)[:, None] == labels, points.dtype)
        sizes = xp.sum(members, axis=1, keepdims=True)
        centres = xp.where(sizes > 0, members @ points / xp.maximum(sizes, 1), centres)
        before, (labels, _) = labels, nearest(points, centres)
        if xp.all(labels == before):
            break
    return centres, labels


def main(library: str = "frit", device: str | None = None) -> None:
    xp = importlib.import_module(library)
    noise = np.random.default_rng(0).standard_normal((600, 2))
    clouds = np.repeat([[0, 0], [12, 0], [4, 10]], [100, 200, 300], axis=0) + noise
    centres, labels = kmeans(xp.asarray(clouds, dtype=xp.float32, device=device), 3)
    sizes = xp.unique_counts(labels).counts
    for i in xp.argsort(sizes):
        print(f"{int(sizes[i])} points round ({float(centres[i, 0]):.2f}, {float(centres[i, 1]):.2f})")


if __name__ == "__main__":
    main(*sys.argv[1:])
