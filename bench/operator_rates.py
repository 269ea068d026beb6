"""Times the transformer operators beside PyTorch on CUDA. Each result is checked against PyTorch's first."""

import itertools
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from figures import Rate, Row

import frit

ROWS, WIDTH, HEAD = 32768, 4096, 128
Work = Callable[[], Any]


def rates(
    amount: float, works: list[Work], wait: Callable[[], object], repeats: int = 20, rounds: int = 9
) -> list[Rate]:
    """`amount` each second. The works take turns, so that a device which slows as it warms treats them alike."""
    samples: list[list[float]] = [[] for _ in works]
    for _ in range(rounds + 1):
        for work, kept in zip(works, samples, strict=True):
            wait()
            start = time.perf_counter()
            for _ in range(repeats):
                work()
            wait()
            kept.append(amount * repeats / (time.perf_counter() - start))
    return [Rate.of(each[1:]) for each in samples]


def bytes_read_each_second(device: frit.Device) -> float:
    """A Vulkan device cannot allocate quite 4 GiB at once."""
    x = frit.ones(2**30 - 2**24 if device.id != "cpu" else 2**28, device=device)
    wait = frit.Stream.current(device).synchronize
    return rates(4 * x.shape[0], [partial(frit.sum, x)], wait, repeats=3)[0].median


def operations_each_second(device: frit.Device) -> float:
    x = frit.randn((8192, 8192), dtype=frit.bfloat16, device=device)
    return rates(2 * 8192**3, [partial(frit.linear, x, x)], frit.Stream.current(device).synchronize, 5)[0].median


def require_same(ours: Work, theirs: Work) -> None:
    import torch

    mine, expected = (each[0] if isinstance(each, tuple) else each for each in (ours(), theirs()))
    assert (torch.from_dlpack(mine).reshape_as(expected) - expected).float().norm() < 1e-2 * expected.float().norm()


def row_operators() -> Iterator[Row]:
    import torch
    from torch.nn import functional

    def rotate(x: Any, cos: Any, sin: Any) -> Any:
        (a, b), cos, sin = x.float().chunk(2, -1), cos[:, None], sin[:, None]
        return torch.cat([a * cos - b * sin, b * cos + a * sin], -1).to(x.dtype)

    x, y = torch.randn(2, ROWS, WIDTH, dtype=torch.bfloat16, device="cuda")
    w, angles = x[0].clone(), torch.randn(ROWS, HEAD // 2, device="cuda")
    norm = partial(functional.rms_norm, normalized_shape=[WIDTH], eps=1e-6)
    # The tensors that each reads and writes, PyTorch's formula, and its arguments.
    cases: dict[str, tuple[int, Any, list[Any]]] = {
        "silu_mul": (3, lambda a, b: functional.silu(a) * b, [x, y]),
        "rms_norm": (2, lambda a, w: norm(a, weight=w), [x, w]),
        "add_rms_norm": (4, lambda a, b, w: (norm(a + b, weight=w), a + b), [x, y, w]),
        "rope": (2, rotate, [x.view(ROWS, -1, HEAD), angles.cos(), angles.sin()]),
        "add_relu": (3, lambda a, b: functional.relu(a + b), [x, y]),
        "bias_gelu": (2, lambda a, w: functional.gelu(a + w), [x, w]),
        "softmax": (2, lambda a: torch.softmax(a, -1), [x]),
    }
    for name, (passes, formula, tensors) in cases.items():
        own = [frit.from_dlpack(each) for each in tensors]
        ours = (
            partial(frit.rope, own[0], cos=own[1], sin=own[2]) if name == "rope" else partial(getattr(frit, name), *own)
        )
        theirs = partial(torch.compile(formula), *tensors)
        require_same(ours, theirs)
        mine, compiled, copy = rates(
            passes * x.nbytes / 1e9, [ours, theirs, partial(frit.copy, own[0])], torch.cuda.synchronize, 50
        )
        yield Row(f"`{name}`", "GB/s", mine, "torch.compile", compiled, copy.median * 2 / passes)


def beside_quicker_attention(work: str, unit: str, amount: float, limit: float, ours: Work, theirs: Work) -> Row:
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel

    rows = []
    for name, backend in ("flash", SDPBackend.FLASH_ATTENTION), ("cuDNN", SDPBackend.CUDNN_ATTENTION):
        with sdpa_kernel(backend):
            require_same(ours, theirs)
            mine, other = rates(amount, [ours, theirs], torch.cuda.synchronize, 10)
        rows.append(Row(work, unit, mine, f"PyTorch, {name}", other, limit))
    return max(rows, key=lambda row: row.theirs.median)


def attention(bytes_read: float, operations: float) -> Iterator[Row]:
    """Prompts are 4 sequences of 4,096 tokens, and a decode step 64 of 2,048. The limits are for each second."""
    import torch

    normal = partial(torch.randn, dtype=torch.bfloat16, device="cuda")
    for dim, is_prompt in itertools.product((64, 128, 256), (True, False)):
        sequences, queries, keys = (4, 4096, 4096) if is_prompt else (64, 1, 2048)
        heads = WIDTH // dim
        q, (k, v) = normal(sequences, heads, queries, dim), normal(2, sequences, heads // 4, keys, dim)
        ours = partial(frit.attention, *map(frit.from_dlpack, (q, k, v)), causal=is_prompt)
        theirs = partial(
            torch.nn.functional.scaled_dot_product_attention, q, k, v, is_causal=is_prompt, enable_gqa=True
        )
        work, unit, amount, limit = (
            ("prefill", "TFLOP/s", 2 * sequences * keys**2 * WIDTH / 1e12, operations / 1e12)
            if is_prompt
            else ("decode", "GB/s", 2 * k.nbytes / 1e9, bytes_read / 1e9)
        )
        yield beside_quicker_attention(f"`attention`, {work}, heads of {dim}", unit, amount, limit, ours, theirs)


def paged_attention(bytes_read: float) -> Iterator[Row]:
    """A decode step with heads of 128, over shuffled pages of 128 tokens. PyTorch has the same keys, without pages."""
    import torch

    heads = WIDTH // HEAD
    for sequences, keys in (64, 2048), (1, 65_536):
        q = torch.randn(sequences, heads, 1, HEAD, dtype=torch.bfloat16, device="cuda")
        k, v = torch.randn(2, sequences, heads // 4, keys, HEAD, dtype=torch.bfloat16, device="cuda")
        order = torch.randperm(sequences * keys // 128, device="cuda")
        caches = [each.unflatten(2, (-1, 128)).transpose(1, 2).flatten(0, 1)[order].contiguous() for each in (k, v)]
        places = order.argsort().view(sequences, -1), torch.full((sequences, 1), keys - 1, device="cuda")
        ours = partial(frit.paged_attention, *map(frit.from_dlpack, (q.transpose(1, 2), *caches, *places)))
        theirs = partial(torch.nn.functional.scaled_dot_product_attention, q, k, v, enable_gqa=True)
        work = f"`paged_attention`, {sequences} by {keys:,} keys"
        yield beside_quicker_attention(work, "GB/s", 2 * k.nbytes / 1e9, bytes_read / 1e9, ours, theirs)


def small_call() -> Row:
    import torch

    theirs = torch.ones(8, device="cuda")
    ours = frit.ones(8, device="cuda")
    mine, other = rates(1e-3, [lambda: ours + ours, lambda: theirs + theirs], torch.cuda.synchronize, 5000)
    return Row("a sum of 8 values, from Python", "calls/ms", mine, "PyTorch", other)
