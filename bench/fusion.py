"""Times compiled functions beside the same ones uncompiled, in NumPy and under torch.compile. Each call allocates its
result. It also times a first call, which includes capturing or compiling."""

import argparse
import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from operators import time_call


def chain(m: Any, a: Any, b: Any) -> Any:
    return m.tanh(a * 0.5 + b) * m.exp(-a * a) + 1


def softmax(m: Any, a: Any, b: Any) -> Any:
    largest = getattr(m, "amax", m.max)
    powers = m.exp(a - largest(a, axis=-1, keepdims=True))
    return powers / m.sum(powers, axis=-1, keepdims=True)


def distances(m: Any, a: Any, b: Any) -> Any:
    return m.sum((a - b) * (a - b), axis=-1)


CASES = {each.__name__: each for each in (chain, softmax, distances)}


def time_once(call: Callable[[], object], wait: Callable[[], None]) -> float:
    wait()
    start = time.perf_counter()
    call()
    wait()
    return time.perf_counter() - start


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--side", type=int, default=8192)
    parser.add_argument("--threads", default=str(len(os.sched_getaffinity(0))))
    parser.add_argument("--only", nargs="*", choices=CASES, default=list(CASES))
    parser.add_argument(
        "--torch", nargs="*", choices=CASES, help="the cases for torch.compile: on CUDA the chain, and otherwise none"
    )
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    # Each library reads these as it is imported. Starting PyTorch's pool of compilers takes longer than one kernel.
    os.environ.update(dict.fromkeys(["FRIT_THREADS", "OMP_NUM_THREADS"], arguments.threads))
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    import numpy as np

    import frit

    device, dtype, side = frit.Device(arguments.device), frit.DType[arguments.dtype], arguments.side
    for_torch = ["chain"] * device.id.startswith("cuda") if arguments.torch is None else arguments.torch
    a, b = (frit.normal((side, side), seed=seed, dtype=dtype, device=device) for seed in (0, 1))
    wait = frit.Stream.current(device).synchronize
    print(f"{side} by {side} {arguments.dtype} on {device.name}, {arguments.threads} threads")
    for name in arguments.only:
        ours: Callable[..., frit.Tensor] = partial(CASES[name], frit)
        compiled = frit.compile(ours)
        first = time_once(partial(compiled, a, b), wait)
        seconds = time_call(partial(compiled, a, b), wait, 0.05)
        capture = time_once(partial(frit.compile(ours).launches, a, b), wait)
        small = time_once(partial(compiled, a[:64, :64], b[:64, :64]), wait)
        print(f"\n{name}: {compiled.launches(a, b)}")
        print(f"  {'frit.compile':14}{seconds * 1e3:10.3f} ms; the first call took {first * 1e3:.2f} ms, a capture "
              f"takes {capture * 1e3:.2f} ms, and a first call on 64 by 64 {small * 1e3:.2f} ms")  # fmt: skip
        if not frit.all(compiled(a, b) == ours(a, b)):
            raise SystemExit("the compiled result differs from the uncompiled one")

        peers = {"uncompiled": (partial(ours, a, b), wait)}
        if device.id == "cpu" and arguments.dtype != "bfloat16":
            peers["NumPy"] = partial(CASES[name], np, np.from_dlpack(a), np.from_dlpack(b)), wait
        if name in for_torch:
            import torch

            theirs = torch.compile(lambda a, b, name=name: CASES[name](torch, a, b), dynamic=False)
            torch_wait = wait if device.id == "cpu" else torch.cuda.synchronize
            peers["torch.compile"] = partial(theirs, torch.from_dlpack(a), torch.from_dlpack(b)), torch_wait
        for peer, (call, peer_wait) in peers.items():
            first, steady = time_once(call, peer_wait), time_call(call, peer_wait, 0.05)
            print(f"  {peer:14}{steady * 1e3:10.3f} ms; the first call took {first * 1e3:.2f} ms; "
                  f"frit.compile has {steady / seconds:.2f} times its speed", flush=True)  # fmt: skip


if __name__ == "__main__":
    main()
