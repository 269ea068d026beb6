"""Times frit and llama.cpp on one GGUF file, one after the other."""

import argparse
import importlib
import json
import subprocess
import time
from pathlib import Path
from typing import Any, NamedTuple

import gguf
from figures import Rate, Row

DECODED = 128


class Limits(NamedTuple):
    """Each second."""

    bytes_read: float
    operations: float | None


def json_from(*command: object) -> Any:
    finished = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if finished.returncode != 0:
        raise SystemExit(f"{command[0]} failed:\n{finished.stderr[-2000:]}")
    return json.loads(finished.stdout)


class ModelRates:
    def __init__(self, given: argparse.Namespace, name: str, path: Path, limits: Limits) -> None:
        self.given, self.name, self.path, self.limits = given, name, path, limits
        tensors = {each.name: each for each in gguf.GGUFReader(path).tensors}
        layers = [each for name, each in tensors.items() if name.startswith("blk.")]
        output = tensors.get("output.weight", tensors["token_embd.weight"])
        self.bytes_per_step = sum(int(each.n_bytes) for each in [*layers, output])
        self.layer_weights = sum(int(each.n_elements) for each in layers)
        self.cached_bytes = sum(4 * int(each.shape[1]) for each in layers if each.name.endswith("attn_k.weight"))

    def ours(self, work: str, *options: object) -> list[Rate]:
        """The rate of each of the words in `work`."""
        report = json_from(
            *(self.given.frit, "bench", "model", self.path, *options, "--json", "--rounds", self.given.rounds),
            *("--threads", self.given.threads, "--device", self.given.device),
        )
        return [Rate(report[f"{each}_tokens_per_second"], report[f"{each}_spread"]) for each in work.split()]

    def from_llama_bench(self, prompt: int, decoded: int, depth: int) -> tuple[str, Rate]:
        [test] = json_from(
            *(self.given.llama_bench, "-m", self.path, "-p", prompt, "-n", decoded, "-d", depth),
            *("-r", self.given.rounds, "-t", self.given.threads, "-ngl", 0 if self.given.device == "cpu" else 999),
            *("-fa", 1, "-o", "json"),
        )
        return f"llama.cpp {test['build_commit']}", Rate.of(test["samples_ts"])

    def from_llama_package(self, prompt: int, decoded: int, depth: int) -> tuple[str, Rate]:
        """pip builds llama-cpp-python for the local processor, which makes it the easiest fair peer on a CPU."""
        llama = importlib.import_module("llama_cpp")
        threads = dict.fromkeys(["n_threads", "n_threads_batch"], self.given.threads)
        model = llama.Llama(str(self.path), n_ctx=prompt + decoded + depth, flash_attn=True, verbose=False, **threads)

        def rate(pieces: list[list[int]]) -> float:
            model.reset()
            model.eval(list(range(depth)))
            began = time.perf_counter()
            for piece in pieces:
                model.eval(piece)
            return sum(map(len, pieces)) / (time.perf_counter() - began)

        pieces = [list(range(prompt))] if prompt else [[token] for token in range(decoded)]
        rates = [rate(pieces) for _ in range(self.given.rounds + 1)]
        return f"llama-cpp-python {llama.__version__}", Rate.of(rates[1:])

    def theirs(self, prompt: int = 0, decoded: int = 0, depth: int = 0) -> tuple[str, Rate]:
        return (self.from_llama_bench if self.given.llama_bench else self.from_llama_package)(prompt, decoded, depth)

    def prompt(self, tokens: int) -> Row:
        peer, [ours] = self.theirs(prompt=tokens), self.ours("prefill", "-p", tokens, "-n", 0)
        limit = self.limits.operations and self.limits.operations / (2 * self.layer_weights)
        return Row(f"{self.name} prompt of {tokens:,}", "tokens/s", ours, *peer, limit)

    def decode(self, depth: int = 0) -> Row:
        peer, [ours] = self.theirs(decoded=DECODED, depth=depth), self.ours("decode", "-p", 0, "--depth", depth)
        limit = self.limits.bytes_read / (self.bytes_per_step + depth * self.cached_bytes)
        return Row(f"{self.name} decoding" + (f" after {depth:,}" if depth else ""), "tokens/s", ours, *peer, limit)

    def batch(self, sequences: int) -> Row:
        alone, together = self.ours("decode batch", "-p", 0, "--sequences", sequences)
        steps = Rate(together.median / sequences, together.spread)
        limit = self.limits.bytes_read / self.bytes_per_step
        return Row(f"{self.name}, {sequences} sequences", "steps/s", steps, "frit, one sequence", alone, limit)
