"""Shows how cost grows: a prompt's memory, the time to tokenize, and a command's time to its first token."""

import argparse
import json
import random
import statistics
import string
import subprocess
import time
import timeit
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from model_rates import output_of

import frit

PROGRAM = Path(frit.__file__).parents[2] / "bin/frit"
ROUNDS = 5


def memory(model: str, device: str) -> Iterator[str]:
    for tokens in (2048, 4096, 8192, 16384, 32768):
        options = ["-p", tokens, "-n", 0, "--rounds", 1, "--device", device, "--json"]
        report = json.loads(output_of(PROGRAM, "bench", "model", model, *options))
        peak, weights, cache = (report[f"{each}_bytes"] / 1e6 for each in ("peak_memory", "weight", "cache"))
        yield f"{tokens:,} tokens: {peak:,.0f} MB, with {cache:,.0f} of cache and {peak - weights - cache:,.0f} of work"


def tokenizing(model: str, _device: str) -> Iterator[str]:
    """Random words never repeat, and a single long one is the worst case for merging."""
    tokenizer = frit.Tokenizer.load(model)
    for kind, alphabet in {
        "random words": string.ascii_lowercase + "     ",
        "one word": string.ascii_lowercase,
    }.items():
        text = "".join(random.Random(0).choices(alphabet, k=10**7))
        short, long = (
            statistics.median(timeit.repeat(partial(tokenizer.encode, text[:size]), number=1, repeat=ROUNDS))
            for size in (10**6, 10**7)
        )
        yield f"{kind}: 1 MB in {short:.3f} s, 10 MB in {long:.3f} s, {long / short:.1f} times as long"


def first_token(model: str, device: str) -> Iterator[str]:
    def seconds() -> float:
        command = [str(PROGRAM), "run", model, "-p", "Why is the sky blue?", "-n", "8", "--device", device]
        start = time.perf_counter()
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        ) as process:
            if process.stdout is None or not process.stdout.read(1):
                raise SystemExit(process.communicate()[1].decode())
            waited = time.perf_counter() - start
            process.communicate()
        return waited

    rounds = [seconds() for _ in range(ROUNDS + 1)][1:]
    yield f"the first token comes after {statistics.median(rounds):.3f} s ({min(rounds):.3f} to {max(rounds):.3f})"


def main() -> None:
    parts = {"memory": memory, "tokenizing": tokenizing, "first-token": first_token}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("model")
    parser.add_argument("--device", default="cpu")
    given = parser.parse_args()
    for line in parts[given.part](given.model, given.device):
        print(line, flush=True)


main()
