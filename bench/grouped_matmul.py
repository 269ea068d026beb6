"""Times grouped_matmul beside one dense product with as many rows, for even counts and for random ones."""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial

import numpy as np

import frit


def milliseconds(device: frit.Device, works: list[Callable[[], object]], repeats: int) -> list[float]:
    """The works take turns, so that a device which slows as it warms treats them alike."""
    stream = frit.Stream.current(device)
    rounds: list[list[float]] = [[] for _ in works]
    for _ in range(8):
        for work, times in zip(works, rounds, strict=True):
            stream.synchronize()
            start = time.perf_counter()
            for _ in range(repeats):
                work()
            stream.synchronize()
            times.append(1e3 * (time.perf_counter() - start) / repeats)
    return [statistics.median(times[1:]) for times in rounds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    for name, usual in {"experts": 8, "inputs": 4096, "outputs": 14336, "rows": 8192, "repeats": 10}.items():
        parser.add_argument(f"--{name}", type=int, default=usual)
    parser.add_argument("--quantised", action="store_true", help="q4_k weights in place of bf16")
    given = parser.parse_args()
    device = frit.Device(given.device)
    x = frit.randn((given.rows, given.inputs), dtype=frit.bfloat16, device=device)
    weights = frit.randn((given.experts * given.outputs, given.inputs), seed=1, dtype=frit.bfloat16, device=device)
    if given.quantised:
        weights = frit.pack(frit.quantize(weights, frit.q4_k))
    first, last = weights[: given.outputs], weights[-given.outputs :]
    tokens = np.arange(given.rows)
    for name, ids in {
        "even": tokens % given.experts,
        "random": np.random.default_rng(0).choice(given.experts, given.rows),
    }.items():
        numbers = np.bincount(ids, minlength=given.experts)
        counts = frit.asarray(numbers, device=device)
        y = frit.grouped_matmul(x, weights, counts)
        tail = slice(given.rows - numbers[-1], None)
        error = frit.vector_norm((y[tail] - frit.linear(x[tail], last)).astype(frit.float32))
        assert float(error) <= 2e-2 * float(frit.vector_norm(y[tail].astype(frit.float32)))
        grouped, dense = milliseconds(
            device,
            [partial(frit.grouped_matmul, x, weights, counts, out=y), partial(frit.linear, x, first, out=y)],
            given.repeats,
        )
        rate = 2e-9 * given.rows * given.inputs * given.outputs / grouped
        print(f"{name} counts: {grouped:.3f} ms, {rate:.0f} TFLOP/s; dense {dense:.3f} ms; {dense / grouped:.0%}")


main()
