"""Where the random operators get their seeds. Two honest draws here are equal less than once in 2^40."""

import functools
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import frit
from support.commands import run_python

NAMES = ["uniform", "normal", "randn", "sample"]
each_random = pytest.mark.parametrize("name", NAMES)


def drawer(name, device):
    """A function that gives 16 random values."""
    if name == "sample":
        return functools.partial(frit.sample, frit.zeros((16, 64), device=device))
    return functools.partial(getattr(frit, name), 16, device=device)


def bits(tensor):
    return tensor.numpy().tobytes()


def test_two_unseeded_draws_estimate_pi(device):
    count = 100_000
    x, y = frit.uniform(count, device=device), frit.uniform(count, device=device)
    deviation = math.sqrt(math.pi * (4 - math.pi) / count)
    assert abs(4 * frit.mean(x**2 + y**2 < 1).item() - math.pi) < 7 * deviation


@each_random
def test_each_unseeded_call_draws_afresh(device, path, name):
    draw = drawer(name, device)
    assert len({bits(draw()) for _ in range(4)}) == 4


@pytest.mark.parametrize("name", NAMES[:3])
@pytest.mark.parametrize("dtype", [frit.float16, frit.bfloat16, frit.float64], ids=str)
def test_every_dtype_draws_afresh(device, name, dtype):
    draw = drawer(name, device)
    assert bits(draw(dtype=dtype)) != bits(draw(dtype=dtype))


@each_random
def test_each_replay_of_a_graph_draws_afresh_for_each_unseeded_operator(device, name):
    draw = drawer(name, device)
    with frit.Graph(device) as graph:
        first, seeded, second = draw(), draw(seed=5), draw()
    seen = set()
    for _ in range(3):
        graph.replay()
        seen |= {bits(first), bits(second)}
        assert bits(seeded) == bits(draw(seed=5))
    assert len(seen) == 6


def test_replays_that_are_enqueued_together_draw_afresh(device):
    rows = frit.zeros((20, 16), device=device)
    with frit.Graph(device) as graph:
        drawn = frit.uniform(16, device=device)
    for row in rows:
        graph.replay()
        frit.copy(drawn, out=row)
    assert len(np.unique(rows.numpy(), axis=0)) == 20


@each_random
def test_the_process_seed_repeats_calls_and_replays(device, name):
    draw = drawer(name, device)
    with frit.Graph(device) as graph:
        replayed = draw()

    def program(seed):
        frit.seed(seed)
        drawn = [bits(draw()), bits(draw())]
        graph.replay()
        return [*drawn, bits(replayed)]

    assert program(7) == program(7)
    assert len({*program(7), *program(8), *program(-7)}) == 9


def test_a_call_with_a_seed_neither_follows_nor_moves_the_process_seed(device):
    draw = drawer("uniform", device)
    frit.seed(1)
    seeded, after = bits(draw(seed=0)), bits(draw())
    frit.seed(1)
    assert bits(draw()) == after
    assert bits(draw(seed=0)) == seeded


def test_threads_never_draw_the_same_numbers(device):
    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(lambda _: bits(frit.uniform(16, device=device)), range(200)))) == 200


FAMILY = """
    def show():
        print(frit.uniform(4, device="cpu").numpy().tobytes().hex(), flush=True)
    for _ in range(2):
        if os.fork() == 0:
            show()
            os._exit(0)
        os.wait()
    show()
"""


@pytest.mark.parametrize(("start", "different"), [("", 6), ("frit.seed(3)", 3)])
def test_forked_children_draw_their_own_numbers_which_repeat_only_with_a_seed(start, different):
    first, second = (run_python("import os, frit", start, FAMILY, PYTHONWARNINGS="ignore").split() for _ in range(2))
    assert len(set(first)) == len(set(second)) == 3
    assert len({*first, *second}) == different
