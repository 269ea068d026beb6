"""Runs many small operators from several threads, and prints the memory in use as they go."""

import argparse
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import frit

OPERATORS_A_STEP = 5
STAGES = 10


def work(device: frit.Device, steps: int) -> None:
    x = frit.ones((4, 8), device=device)
    for step in range(steps):
        total = frit.sum(frit.concat([frit.exp(x * 0.0), x[: 1 + step % 4]]) + 1)
    if total.item() != 2 * 8 * (5 + (steps - 1) % 4):
        raise SystemExit(f"a wrong result: {total}")


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", type=frit.Device)
    parser.add_argument("--operators", default=10_000_000, type=int)
    parser.add_argument("--threads", default=8, type=int)
    arguments = parser.parse_args()
    steps, start = max(arguments.operators // (STAGES * arguments.threads * OPERATORS_A_STEP), 1), time.perf_counter()
    with ThreadPoolExecutor(arguments.threads) as threads:
        for stage in range(1, STAGES + 1):
            list(threads.map(work, [arguments.device] * arguments.threads, [steps] * arguments.threads))
            done, pool = stage * steps * arguments.threads * OPERATORS_A_STEP, arguments.device.memory()["reserved"]
            seconds = time.perf_counter() - start
            print(f"{done:>12,} operators, {seconds:5.1f} s: {resident_megabytes():.1f} MB resident, {pool} B pooled")


if __name__ == "__main__":
    main()
