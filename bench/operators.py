"""Times array operators beside NumPy and PyTorch, in one process and through Python, each allocating its result."""

import argparse
import os
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

WIDTH = 4096
UNARY = "negative abs sign round floor exp log log1p sqrt rsqrt sin cos tan tanh erf sigmoid relu silu isnan isfinite"
BINARY = "add subtract multiply divide remainder floor_divide pow minimum maximum equal less"
REDUCTIONS = "sum prod mean var std min max argmin argmax vector_norm logsumexp nansum nanmean nanmax"

# A name, then the expression in frit, NumPy and PyTorch. `m` is the library, and None means that it has no such thing.
Case = tuple[str, str, str | None, str | None]


def same(name: str, expression: str) -> Case:
    return name, expression, expression, expression


def elementwise_cases() -> Iterator[Case]:
    for name in UNARY.split():
        in_numpy = None if name in ("rsqrt", "erf", "sigmoid", "relu", "silu") else f"m.{name}(x)"
        yield name, f"m.{name}(x)", in_numpy, f"m.{'nn.functional.' * (name == 'silu')}{name}(x)"
    for name in BINARY.split():
        yield name, f"m.{name}(x, y)", f"m.{name}(x, y)", f"m.{name.replace('equal', 'eq')}(x, y)"
    yield same("add a number", "x + 2")
    yield same("add a row", "x + y[0]")
    yield same("add a column", "x + y[:, :1]")
    yield same("add transposed", "square + square.T")
    yield same("add i32", "counts + counts")
    yield same("add u8", "octets + octets")
    yield same("clip", "m.clip(x, 0.8, 1.2)")
    yield same("where", "m.where(mask, x, y)")
    yield same("logical_and", "m.logical_and(mask, mask)")
    yield "astype i32", "x.astype(m.int32)", "x.astype(m.int32)", "x.to(m.int32)"
    yield "astype f16", "m.astype(x, m.float16)", "x.astype(m.float16)", "x.to(m.float16, copy=True)"


def reduction_cases() -> Iterator[Case]:
    in_torch = {"min": "amin", "max": "amax", "vector_norm": "linalg.vector_norm"}
    for label, axis in (("", None), (" of rows", 1), (" of columns", 0)):
        for name in REDUCTIONS.split():
            ours, dim = f"m.{name}(x, axis={axis})", (0, 1) if axis is None and name == "logsumexp" else axis
            numpys = None if name == "logsumexp" else ours.replace("vector", "linalg.vector")
            torchs = f"m.{in_torch.get(name, name)}(x{'' if dim is None else f', dim={dim}'})"
            yield name + label, ours, numpys, None if name == "nanmax" else torchs
        # Neither can stop early.
        yield same("any" + label, f"m.any(falses{'' if axis is None else f', axis={axis}'})")
        yield same("sum bool" + label, f"m.sum(mask, axis={axis})")
        if axis is not None:
            yield (
                "cumulative_sum" + label,
                f"m.cumulative_sum(x, axis={axis})",
                f"x.cumsum({axis})",
                f"x.cumsum({axis})",
            )


def other_cases() -> Iterator[Case]:
    yield "copy", "m.copy(x)", "x.copy()", "x.clone()"
    yield "copy transposed", "m.copy(x.T)", "x.T.copy()", "x.T.contiguous()"
    yield "flip", "m.copy(m.flip(x))", "m.flip(x).copy()", "x.flip(0, 1)"
    yield same("ones", "m.ones_like(x)")
    yield same("concat", "m.concat([x, y], axis=1)")
    yield same("stack", "m.stack([x, y])")
    yield same("tril", "m.tril(x)")
    yield same("eye", "m.eye(len(x), 4096, **like)")
    yield same("linspace", "m.linspace(0, 1, len(x) * 4096, **like)")
    yield "uniform", "m.uniform(x.shape, **like)", "rng.random(x.shape, x.dtype)", "m.rand_like(x)"
    yield "normal", "m.normal(x.shape, **like)", "rng.standard_normal(x.shape, x.dtype)", "m.randn_like(x)"
    yield "repeat", "m.repeat(x, 2, axis=0)", "m.repeat(x, 2, axis=0)", "x.repeat_interleave(2, 0)"
    yield "pad", "m.pad(x, 8)", "m.pad(x, 8)", "m.nn.functional.pad(x, [8] * 4)"
    yield "take", "m.take(x, rows, axis=0)", "m.take(x, rows, axis=0)", "x.index_select(0, rows)"
    yield "take_along_axis", "m.take_along_axis(x, places)", "m.take_along_axis(x, places, 1)", "x.gather(1, places)"
    yield same("sort rows", "m.sort(x[:512])")
    yield same("sort one row", "m.sort(x[:512].reshape(-1))")
    yield same("argsort rows", "m.argsort(x[:512], stable=True)")
    yield "top_k", "m.top_k(x, 8)", None, "m.topk(x, 8)"
    yield same("matmul", "left @ right")
    yield same("matmul transposed", "left @ right.T")
    yield same("matmul batched", "x.reshape(-1, 128, 128)[:256] @ y.reshape(-1, 128, 128)[:256]")
    yield same("matrix by vector", "x @ y[0]")
    yield same("vector by matrix", "y[0] @ square")
    yield "matmul i8", "m.matmul(small, small.T, dtype=m.int32)", None, "m._int_mm(small, small.T)"
    yield same("one small add", "tiny + tiny")


def namespaces(device: str, dtype: str) -> list[dict[str, Any]]:
    """The same values for each library."""
    import numpy as np
    import torch

    import frit

    rows, side = (4096, 1024) if device == "cpu" else (32768, 4096)
    like: dict[str, Any] = {"dtype": frit.DType[dtype], "device": device}
    x, y = (frit.uniform((rows, WIDTH), low=0.5, high=1.5, seed=seed, **like) for seed in (0, 1))
    places = frit.uniform(x.shape, high=WIDTH, device=device).astype(frit.int64)
    left, right = (frit.normal((side, side), seed=seed, **like) for seed in (0, 1))
    ours = {
        "x": x, "y": y, "mask": x < y, "falses": x < 0, "square": x[:WIDTH], "left": left, "right": right,
        "places": places, "rows": frit.copy(places[:, 0]), "counts": places.astype(frit.int32),
        "octets": places.astype(frit.uint8), "small": (left * 30).astype(frit.int8), "tiny": x[0, :8],
    }  # fmt: skip
    torchs: dict[str, Any] = {name: torch.from_dlpack(each).clone() for name, each in ours.items()}
    torchs |= {"m": torch, "like": {"dtype": getattr(torch, dtype), "device": device}}
    numpys: dict[str, Any] = {}
    if device == "cpu" and dtype in ("float32", "float64"):
        numpys = {name: each.numpy() for name, each in ours.items()}
        numpys |= {"m": np, "like": {"dtype": dtype}, "rng": np.random.default_rng(0)}
    return [{**ours, "m": frit, "like": like}, numpys, torchs]


def time_call(call: Callable[[], object], wait: Callable[[], None], least_seconds: float) -> float:
    """The median of five rounds after a warm-up. A round repeats the call until it is long enough to time."""

    def seconds_for(repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        wait()
        return (time.perf_counter() - start) / repeats

    time.sleep(10 * least_seconds)  # The last library's threads stop spinning.
    seconds_for(1)
    repeats = 1 + int(least_seconds / seconds_for(2))
    return statistics.median(seconds_for(repeats) for _ in range(5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--threads", default=str(len(os.sched_getaffinity(0))))
    parser.add_argument("--only", nargs="*", default=[""], help="time the cases whose names start with one of these")
    arguments = parser.parse_args()
    # Each library reads these as it is imported.
    os.environ.update(dict.fromkeys(["FRIT_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], arguments.threads))
    spaces = namespaces(arguments.device, arguments.dtype)
    wait = (lambda: None) if arguments.device == "cpu" else spaces[2]["m"].cuda.synchronize
    print(f"{'microseconds':28}{'frit':>11}{'NumPy':>11}{'PyTorch':>11}  times the faster peer's speed")
    for name, *expressions in (*elementwise_cases(), *reduction_cases(), *other_cases()):
        if not name.startswith(tuple(arguments.only)):
            continue
        times = [
            time_call(eval(f"lambda: {expression}", space), wait, 0.003) if expression and space else float("nan")
            for expression, space in zip(expressions, spaces)
        ]
        if peers := [each for each in times[1:] if each == each]:
            columns = "".join(f"{each * 1e6:11.1f}" for each in times).replace("nan", "  -")
            print(f"{name:28}{columns}{min(peers) / times[0]:8.2f}", flush=True)


if __name__ == "__main__":
    main()
