"""Times embedding on the CPU beside sentence-transformers, which must be installed. The two take turns."""

import argparse
import random
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch
from sentence_transformers import SentenceTransformer

import frit


def sentences(folder: Path, count: int) -> list[str]:
    text = " ".join(" ".join(path.read_text(errors="replace").split()) for path in sorted(folder.iterdir()))
    found = sorted({each for each in re.split(r"(?<=[.;:?!]) ", text) if 5 <= len(each.split()) <= 40})
    return random.Random(0).choices(found, k=count)


def seconds(work: Callable[[], object]) -> tuple[float, float]:
    """By the clock, and of all threads' processor time."""
    start, used = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - start, time.process_time() - used


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--texts", type=Path, default=Path("/usr/share/common-licenses"), help="a folder of text files")
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--threads", type=int, default=frit.thread_count())
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    frit.set_thread_count(arguments.threads)
    torch.set_num_threads(arguments.threads)
    texts = sentences(arguments.texts, arguments.count)
    ours, theirs = frit.Model.load(arguments.model, "cpu"), SentenceTransformer(arguments.model, device="cpu")
    error = abs(ours.embed(texts[:64], truncate=True).numpy() - theirs.encode(texts[:64])).max()
    tokens = sum(len(ours.tokenizer.encode(text, add_special=True)) for text in texts)
    print(f"{len(texts):,} sentences, {tokens:,} tokens, {arguments.threads} threads; largest difference {error:.1e}")
    rounds = [
        (*seconds(lambda: ours.embed(texts, truncate=True)), *seconds(lambda: theirs.encode(texts)))
        for _ in range(arguments.rounds)
    ]
    medians = [statistics.median(column) for column in zip(*rounds)]
    for clock, own, other in zip(("clock", "processor"), medians[:2], medians[2:]):
        print(f"{clock} time: frit {own:.2f} s, sentence-transformers {other:.2f} s, {other / own:.2f} times the speed")


if __name__ == "__main__":
    main()
