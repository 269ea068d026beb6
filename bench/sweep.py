"""Times products over formats, shapes and row counts, and attention over head sizes, as shares of a GPU's limits.

A cell's limit is the longer of two times: reading its bytes at the measured rate of memory, and doing its arithmetic at
the measured rate of a large bf16 product. Each cell is a graph of calls on weights that together exceed the cache.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import operator_rates

import frit

FORMATS = ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "q2_k", "q3_k", "q4_k", "q5_k", "q6_k", "float16", "bfloat16"]
FORMATS += ["iq4_nl", "iq4_xs", "iq3_s", "iq3_xxs", "iq2_s", "iq2_xs", "iq2_xxs", "iq1_s", "iq1_m", "mxfp4", "nvfp4"]
FORMATS += ["fp8_128"]
# Outputs by inputs: the feed-forward matrices of models of 8 and 70 billion parameters.
SHAPES = ["28672x4096", "4096x14336", "57344x8192"]
ROWS = [1, 2, 4, 8, 16, 17, 32, 64, 128, 256, 512, 2048]
# The dims of keys and values, and how many heads and key heads there are.
HEADS = [(64, 64, 64, 8), (128, 128, 32, 8), (256, 256, 16, 4), (512, 512, 16, 2), (576, 512, 16, 1)]
# Sequences, queries and keys.
LENGTHS = [(1, 1, 32768), (16, 1, 8192), (64, 1, 2048), (4, 1024, 1024), (4, 4096, 4096)]
BEYOND_CACHE = 200e6
# Large products lower a GPU's clocks. A pause before each format lets them recover for its small ones.
REST_SECONDS = 0.3


class Cell(NamedTuple):
    seconds: float
    bytes_read: float
    operations: float


class Line(NamedTuple):
    name: str
    cells: dict[str, Cell]


def seconds_each(device: frit.Device, calls: list[Callable[[], object]]) -> float:
    stream = frit.Stream.current(device)
    with stream.capture() as graph:
        for call in calls:
            call()
    return 1 / operator_rates.rates(len(calls), [graph.replay], stream.synchronize, repeats=4, rounds=3)[0].median


def random_weight(device: frit.Device, dtype: frit.DType, shape: tuple[int, int]) -> frit.Tensor:
    if dtype in (frit.float16, frit.bfloat16):
        return frit.randn(shape, dtype=dtype, device=device)
    if dtype == frit.fp8_128:
        return frit.pack(frit.quantize(frit.randn(shape, device=device), dtype))
    # Bytes below 32 make every scale small and finite. Those that index a codebook must reach all over it.
    limits = np.full(frit.empty((1, shape[1]), dtype=dtype).nbytes, 32, np.float32).reshape(shape[1] // 256, -1)
    if dtype.name[:3] in ("iq1", "iq2", "iq3"):
        limits[:, 2:-1] = 256
    shares = frit.uniform((shape[0], limits.size), device=device)
    raw = frit.astype(shares * frit.asarray(limits.ravel(), device=device), frit.uint8)
    return frit.pack(frit.from_blocks(raw, dtype, shape))


def products(device: frit.Device, given: argparse.Namespace) -> Iterator[Line]:
    for shape in given.shapes:
        outputs, inputs = map(int, shape.split("x"))
        for name in given.formats:
            make = partial(random_weight, device, getattr(frit, name), (outputs, inputs))
            weights = [make()]
            weights += [make() for _ in range(int(BEYOND_CACHE / weights[0].nbytes))]
            cells = {}
            frit.Stream.current(device).synchronize()
            time.sleep(REST_SECONDS)
            for rows in given.rows:
                x, y = frit.randn((rows, inputs), device=device), frit.empty((rows, outputs), device=device)
                calls: list[Callable[[], object]] = [
                    partial(frit.linear, x, each, precision="low", out=y) for each in weights
                ]
                seconds = seconds_each(device, calls * max(1, 8 // len(calls)))
                cells[str(rows)] = Cell(seconds, weights[0].nbytes + x.nbytes + y.nbytes, 2 * rows * outputs * inputs)
            yield Line(f"{name} {shape}", cells)


def attention(device: frit.Device) -> Iterator[Line]:
    normal = partial(frit.randn, dtype=frit.bfloat16, device=device)
    for dim, value_dim, heads, kv_heads in HEADS:
        cells = {}
        for sequences, queries, keys in LENGTHS:
            q = normal((sequences, heads, queries, dim))
            caches = [[normal((sequences, kv_heads, keys, each)) for each in (dim, value_dim)] for _ in range(4)]
            seconds = seconds_each(device, [partial(frit.attention, q, k, v, causal=True) for k, v in caches])
            operations = sequences * heads * queries * (2 * keys - queries + 1) * (dim + value_dim)
            cells[f"{sequences}x{queries}x{keys}"] = Cell(seconds, sum(each.nbytes for each in caches[0]), operations)
        yield Line(f"heads of {dim}", cells)


def draw(path: Path, title: str, tables: dict[str, dict[str, dict[str, float]]]) -> None:
    from matplotlib import pyplot

    heights = [len(table) + 2 for table in tables.values()]
    figure, panels = pyplot.subplots(
        len(tables), figsize=(9, 1 + sum(heights) / 4), height_ratios=heights, squeeze=False
    )
    for panel, (label, table) in zip(panels[:, 0], tables.items(), strict=True):
        shares = [list(line.values()) for line in table.values()]
        panel.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1.3)
        for y, line in enumerate(shares):
            for x, share in enumerate(line):
                panel.text(
                    x + 0.5,
                    y + 0.5,
                    f"{share:.0%}",
                    ha="center",
                    va="center",
                    fontsize=8,
                    color="white" if share > 0.8 else "black",
                )
        columns = list(next(iter(table.values())))
        panel.set_xticks([x + 0.5 for x in range(len(columns))], columns, fontsize=8)
        panel.set_yticks([y + 0.5 for y in range(len(table))], list(table), fontsize=8)
        panel.set(xlabel=label, ylim=(len(table), 0))
    figure.suptitle(title)
    figure.tight_layout()
    with pyplot.rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--formats", nargs="*", default=FORMATS)
    parser.add_argument("--shapes", nargs="*", default=SHAPES)
    parser.add_argument("--rows", nargs="*", type=int, default=ROWS)
    parser.add_argument("--no-attention", action="store_true")
    parser.add_argument("--plot", type=Path, help="an SVG file for the heat map")
    given = parser.parse_args()
    device = frit.Device(given.device)
    bytes_read, operations = (
        operator_rates.bytes_read_each_second(device),
        operator_rates.operations_each_second(device),
    )
    title = f"{device.name}: shares of {bytes_read / 1e9:,.0f} GB/s or {operations / 1e12:,.0f} TFLOP/s"
    print(f"{title}, and microseconds")
    parts = {
        "rows": products(device, given),
        "sequences x queries x keys": [] if given.no_attention else attention(device),
    }
    tables: dict[str, dict[str, dict[str, float]]] = {}
    for label, lines in parts.items():
        for name, cells in lines:
            if label not in tables:
                print(f"{label:26}", *(f"{column:>11}" for column in cells))
            shares = tables.setdefault(label, {})[name] = {
                column: max(cell.bytes_read / bytes_read, cell.operations / operations) / cell.seconds
                for column, cell in cells.items()
            }
            print(
                f"{name:26}",
                *(f"{shares[column]:4.0%} {cell.seconds * 1e6:6.1f}" for column, cell in cells.items()),
                flush=True,
            )
    if given.plot:
        draw(given.plot, title, tables)


if __name__ == "__main__":
    main()
