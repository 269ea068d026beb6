"""Times each fused operator beside its product and its collective. Start it with `mpirun -n 2`."""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial

import frit

Work = Callable[[], object]
EXPERTS = 8


def milliseconds(device: frit.Device, works: list[Work], rounds: int) -> list[float]:
    """The medians of the slowest rank's times. The works take turns, so that a noisy machine treats them alike."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(rounds + 1):
        for work, kept in zip(works, times, strict=True):
            frit.barrier(device=device)
            start = time.perf_counter()
            work()
            frit.Stream.current(device).synchronize()
            kept.append(1e3 * (time.perf_counter() - start))
    slowest = frit.all_reduce(frit.asarray(times, device="cpu"), reduction="max").numpy()
    return [statistics.median(each[1:]) for each in slowest]


def cases(
    group: frit.Group, draw: Callable[..., frit.Tensor], rows: int, width: int
) -> Iterator[tuple[str, Work, Work, Work]]:
    """Each fused operator, its product, and its collective."""
    x, w, scale = draw((rows, width)), draw((width, width)), draw((width,))
    own, product = x[group.share(rows)], partial(frit.linear, x, w)
    gather, scatter = partial(frit.all_gather, own, group=group), partial(frit.reduce_scatter, x, group=group)
    reduce, swap = partial(frit.all_reduce, x, group=group), partial(frit.all_to_all, x, group=group)

    def fused(name: str, *arguments: object, **options: object) -> tuple[str, Work]:
        return name, partial(getattr(frit, name), *arguments, group=group, **options)

    yield *fused("all_gather_matmul", own, w), product, gather
    yield *fused("matmul_reduce_scatter", x, w), product, scatter
    yield *fused("matmul_all_reduce", x, w), product, reduce
    yield (
        *fused("matmul_all_reduce_add_rms_norm", x, w, x, scale),
        product,
        lambda: frit.add_rms_norm(reduce(), x, scale),
    )

    experts = draw((EXPERTS // group.size, width, width))
    slots = frit.reshape(x, (EXPERTS, -1, width))
    arrived = frit.reshape(x, (experts.shape[0], -1, width))
    counts = frit.full((EXPERTS,), rows // EXPERTS, device=x.device)
    received = frit.full((experts.shape[0],), arrived.shape[1], device=x.device)
    product = partial(frit.grouped_matmul, x, experts, received)
    yield *fused("all_to_all_all_gather_batch_matmul", slots, experts), product, swap
    yield *fused("batch_matmul_reduce_scatter_all_to_all", arrived, experts), product, swap
    each = frit.full((group.size,), rows // group.size, device=x.device)
    ragged = partial(frit.ragged_all_to_all, x, each, max_rows=rows, group=group)
    yield *fused("all_to_all_grouped_matmul", x, experts, counts, max_rows=rows), product, ragged
    yield *fused("grouped_matmul_all_to_all", x, experts, counts, max_rows=rows), product, ragged


def run_all(*works: Work) -> None:
    for work in works:
        work()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", default="float32")
    for name, usual in {"rows": 2048, "width": 1024, "rounds": 21}.items():
        parser.add_argument(f"--{name}", type=int, default=usual)
    given = parser.parse_args()
    device, group = frit.Device(given.device), frit.Group.world()
    draw = partial(frit.randn, dtype=getattr(frit, given.dtype), device=device)
    for name, fused, product, collective in cases(group, draw, given.rows, given.width):
        works: list[Work] = [fused, partial(run_all, product, collective), product, collective]
        together, in_turn, *parts = milliseconds(device, works, given.rounds)
        if group.rank == 0:
            print(
                f"{name:39} fused {together:6.2f} ms; product {parts[0]:6.2f}, collective {parts[1]:6.2f}, "
                f"one after the other {in_turn:6.2f}; ratio {together / in_turn:.2f}"
            )


main()
