"""Time frit and llama.cpp on one GGUF file, one after the other, and print a Markdown table."""

import argparse
import importlib
import json
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any, NamedTuple

MEGABYTE = 1e6


class Rate(NamedTuple):
    median: float
    spread: float  # from the slowest round to the quickest, as a share of the median

    @staticmethod
    def of(samples: list[float]) -> "Rate":
        median = statistics.median(samples)
        return Rate(median, (max(samples) - min(samples)) / median)

    def __str__(self) -> str:
        return f"{self.median:,.1f} (spread {self.spread:.0%})"


def json_from(*command: object) -> Any:
    finished = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if finished.returncode != 0:
        raise SystemExit(f"{command[0]} failed:\n{finished.stderr[-2000:]}")
    return json.loads(finished.stdout)


def time_llama_bench(arguments: argparse.Namespace) -> tuple[str, dict[str, Rate]]:
    layers_on_gpu = 0 if arguments.device == "cpu" else 999
    tests = json_from(
        *(arguments.llama_bench, "-m", arguments.model, "-p", arguments.p, "-n", arguments.n, "-r", arguments.rounds),
        *("-t", arguments.threads, "-ngl", layers_on_gpu, "-fa", 1, "-o", "json"),
    )
    rates = {"prefill" if test["n_prompt"] else "decode": Rate.of(test["samples_ts"]) for test in tests}
    return f"llama.cpp {tests[0]['build_commit']}", rates


def time_llama_package(arguments: argparse.Namespace) -> tuple[str, dict[str, Rate]]:
    """pip builds llama-cpp-python for the local processor, which makes it the easiest fair peer on a CPU."""
    llama = importlib.import_module("llama_cpp")
    model = llama.Llama(
        str(arguments.model),
        n_ctx=max(arguments.p, arguments.n),
        n_threads=arguments.threads,
        n_threads_batch=arguments.threads,
        flash_attn=True,
        verbose=False,
    )

    def rate(pieces: list[list[int]]) -> float:
        model.reset()
        began = time.perf_counter()
        for piece in pieces:
            model.eval(piece)
        return sum(map(len, pieces)) / (time.perf_counter() - began)

    work = {"prefill": [list(range(arguments.p))], "decode": [[token] for token in range(arguments.n)]}
    rate([[0], [1, 2]])
    rates = {name: Rate.of([rate(pieces) for _ in range(arguments.rounds)]) for name, pieces in work.items()}
    return f"llama-cpp-python {llama.__version__}", rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--frit", default="build/bin/frit")
    parser.add_argument("--llama-bench", help="without it, the CPU peer is the llama-cpp-python package")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("-p", type=int, default=512, help="tokens in the prompt")
    parser.add_argument("-n", type=int, default=128, help="tokens to decode")
    arguments = parser.parse_args()

    if arguments.device != "cpu" and not arguments.llama_bench:
        parser.error("a GPU needs --llama-bench")
    peer, theirs = (time_llama_bench if arguments.llama_bench else time_llama_package)(arguments)
    ours = json_from(
        *(arguments.frit, "bench", "model", arguments.model, "-p", arguments.p, "-n", arguments.n, "--json"),
        *("--rounds", arguments.rounds, "--threads", arguments.threads, "--device", arguments.device),
    )
    print(f"{arguments.model.name} on {ours['device_name']}\n")
    print(f"| tokens a second | frit | {peer} | ratio |\n| --- | --- | --- | --- |")
    for work, their_rate in theirs.items():
        rate = Rate(ours[f"{work}_tokens_per_second"], ours[f"{work}_spread"])
        print(f"| {work} of {ours[f'{work}_tokens']} | {rate} | {their_rate} | {rate.median / their_rate.median:.2f} |")
    file_bytes, cache_bytes = arguments.model.stat().st_size, ours["cache_bytes"]
    print(
        f"\nPeak memory: {ours['peak_memory_bytes'] / MEGABYTE:,.0f} MB, "
        f"for a file of {file_bytes / MEGABYTE:,.0f} MB and a cache of {cache_bytes / MEGABYTE:,.0f} MB."
    )


if __name__ == "__main__":
    main()
