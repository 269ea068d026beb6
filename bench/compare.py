"""Measures frit beside its peers on one device, and writes that device's table and plot into the docs."""

import argparse
import importlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import figures
import operator_rates
from model_rates import Limits, ModelRates

import frit

HERE = Path(__file__).parent


def model_rows(given: argparse.Namespace, backend: str, limits: Limits, folder: Path) -> Iterator[figures.Row]:
    def shaped(name: str) -> ModelRates:
        path = folder / f"{name}.gguf"
        subprocess.run([sys.executable, HERE / "shaped_model.py", name, path], check=True, stdout=sys.stderr)
        return ModelRates(given, name.upper(), path, limits)

    model = shaped("1b" if backend == "cpu" else "8b")
    yield from (model.decode(), model.prompt(512))
    if backend == "cuda":
        yield from (model.decode(depth=8192), model.prompt(4096), model.batch(16))
        model = shaped("1b")
        yield from (model.decode(), model.prompt(512))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--frit", default=Path(frit.__file__).parents[2] / "bin/frit")
    parser.add_argument("--llama-bench", help="without it, the CPU peer is the llama-cpp-python package")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--docs", type=Path, default=HERE.parent / "docs", help="the folder to write to")
    given = parser.parse_args()
    device = frit.Device(given.device)
    backend = device.id.split(":")[0]
    if backend != "cpu" and not given.llama_bench:
        parser.error("a GPU needs --llama-bench")
    frit.set_thread_count(given.threads)

    operations = operator_rates.operations_each_second(device) if backend == "cuda" else None
    limits = Limits(operator_rates.bytes_read_each_second(device), operations)
    device.trim()
    with tempfile.TemporaryDirectory() as folder:
        rows = list(model_rows(given, backend, limits, Path(folder)))
    title = f"{device.name}, " + (f"{given.threads} threads, {device.features}" if backend == "cpu" else device.id)
    method = f"{title}. It reads {limits.bytes_read / 1e9:,.0f} GB/s."
    if operations:
        rows += [*operator_rates.row_operators(), *operator_rates.attention(operations), operator_rates.small_call()]
        version = importlib.import_module("torch").__version__
        method += f" It multiplies bf16 at {operations / 1e12:,.0f} TFLOP/s. PyTorch is {version}."
    # Each instruction set has kernels of its own, and so figures of its own.
    name = device.features.lower().replace(" ", "-") if backend == "cpu" else backend
    text = f"{method}\n\n{figures.table(rows)}\n\n![The same figures, as shares of their limits](speed-{name}.svg)"
    print(text)
    figures.write_section(given.docs / "performance.md", name, text)
    figures.plot(
        given.docs / f"speed-{name}.svg", title, [row._replace(work=row.work.replace("`", "")) for row in rows]
    )


main()
