"""`frit.compile`: when it captures, what a call may pass and return, and what it refuses."""

import collections
import concurrent.futures
import dataclasses
from functools import partial

import numpy as np
import pytest

import frit
from support.tensors import normal, put


def test_it_captures_once_for_each_layout_and_constant(device):
    seen = []

    @frit.compile
    def scale(x, by):
        """Its own text."""
        seen.append(x.shape)
        return x * by + x

    arrays = [normal((4, 6), seed=seed) for seed in range(3)]
    results = [scale(put(device, each), 2) for each in arrays]
    assert len(seen) == 1
    for result, array in zip(results, arrays):
        np.testing.assert_array_equal(result.numpy(), array * 2 + array)
    x = put(device, arrays[0])
    for view, array in [(x.T, arrays[0].T), (x[:2], arrays[0][:2]), (x[1:3], arrays[0][1:3])]:
        np.testing.assert_array_equal(scale(view, 2).numpy(), array * 2 + array)
    np.testing.assert_array_equal(scale(x, by=3).numpy(), arrays[0] * 3 + arrays[0])
    assert len(seen) == 5
    assert (scale.__name__, scale.__doc__) == ("scale", "Its own text.")


def test_constants_that_are_equal_but_differ_are_told_apart():
    times = frit.compile(lambda x, by: x * by)
    ones = frit.ones(1, dtype=frit.int32, device="cpu")
    assert [str(times(ones, by).item()) for by in (0.0, -0.0, 1, 1.0)] == ["0.0", "-0.0", "1", "1.0"]


def test_arguments_and_results_may_be_nested_and_results_may_be_views(device):
    Pair = collections.namedtuple("Pair", "left right")
    table = put(device, np.float32([7, 8]))

    @frit.compile
    def step(pair, *, more):
        total = pair.left + more["terms"][0]
        return {"views": Pair(total[1:], pair.right[1:]), "rest": [total, table, len(total), None]}

    room = put(device, np.arange(256, dtype=np.float32))
    for start in (0, 64, 128):
        left, right, term = (room[start + i : start + i + 3] for i in (0, 4, 8))
        result = step(Pair(left, right), more={"terms": [term]})
        total, same_table, *constants = result["rest"]
        assert total.tolist() == [2 * start + 8, 2 * start + 10, 2 * start + 12]
        assert (same_table.tolist(), constants) == ([7, 8], [3, None])
        result["views"].left[0] = result["views"].right[0] = -1
        assert total[1].item() == right[1].item() == -1


@pytest.mark.usefixtures("no_garbage")
def test_it_reads_and_writes_what_it_closes_over_but_keeps_no_argument(device):
    total = frit.zeros(1000, device=device)

    @frit.compile
    def accumulate(x):
        total[...] += x * x

    before = device.memory()["in_use"]
    for value in (2.0, 3.0):
        accumulate(frit.full(1000, value, dtype=frit.float32, device=device))
    assert device.memory()["in_use"] == before
    accumulate(total)
    assert set(total.tolist()) == {13 + 13 * 13}


def test_a_tensor_that_is_both_argument_and_global_stays_two_things(device):
    first, second = put(device, np.float32([1, 2]), np.float32([10, 20]))
    step = frit.compile(lambda x: x + first)
    assert [step(first).tolist(), step(second).tolist()] == [[2, 4], [11, 22]]


def test_arguments_that_come_to_overlap_behave_as_they_do_uncompiled(device):
    @frit.compile
    def step(x, y):
        x += x
        return x + y

    x, y = put(device, np.float32([1, 2]), np.float32([10, 20]))
    assert step(x, y).tolist() == [12, 24]
    assert step(x, x).tolist() == [8, 16]
    assert step(y, x).tolist() == [24, 48]


def test_an_assignment_is_captured_even_if_its_sides_are_one_tensor_then(device):
    @frit.compile
    def store(target, value):
        target[...] = value

    x, y, z = put(device, np.float32([1, 2]), np.float32([3, 4]), np.float32([5, 6]))
    for target, value in [(x, x), (x, y)]:
        store(target, value)
    assert x.tolist() == [3, 4]
    store_in_x = frit.compile(lambda value: store(x, value))
    for value in (x, z):
        store_in_x(value)
    assert x.tolist() == [5, 6]


def test_adding_to_a_slice_is_one_launch(device):
    @frit.compile
    def count(x):
        x[1:] += 1

    assert count.launches(frit.zeros(4, dtype=frit.int32, device=device)) == ["add"]


def test_what_the_function_keeps_is_filled(device):
    kept = []

    @frit.compile
    def step(x):
        kept.extend([x, x + x, x * x])
        return kept[-1]

    first = step(put(device, np.float32([3])))
    assert [each.item() for each in kept] == [3, 6, 9]
    assert step(put(device, np.float32([5]))).item() == 25
    assert [each.item() for each in (*kept, first)] == [3, 6, 9, 5, 10, 25, 9]


def test_random_numbers_are_those_of_uncompiled_calls(device):
    def noisy(x):
        return x + frit.uniform(x.shape, device=device) * frit.uniform(x.shape, device=device)

    def draws(function):
        frit.seed(3)
        return [function(frit.zeros(5, device=device)).tolist() for _ in range(3)]

    assert draws(frit.compile(noisy)) == draws(noisy)


def test_methods_and_calls_inside_other_captures_work(device):
    class Layer:
        def __init__(self, weight):
            self.weight = weight

        @frit.compile
        def apply(self, x):
            return x * self.weight

    layers, x = [Layer(2), Layer(3)], put(device, np.float32([1, 2]))
    both = frit.compile(lambda x: layers[0].apply(x) + layers[1].apply(x))
    assert both.launches(x) == ["multiply multiply add"]
    assert [layers[0].apply(x).tolist(), layers[1].apply(x).tolist(), both(x).tolist()] == [[2, 4], [3, 6], [5, 10]]


@pytest.mark.usefixtures("no_garbage")
def test_a_compiled_method_lets_its_object_and_the_weights_go(device):
    class Layer:
        def __init__(self, value):
            self.weight = frit.full(1000, value, dtype=frit.float32, device=device)

        @frit.compile
        def apply(self, x):
            return x * self.weight

    x = frit.ones(1, device=device)
    before = device.memory()["in_use"]
    assert [Layer(value).apply(x)[0].item() for value in (2, 3, 4)] == [2, 3, 4]
    assert device.memory()["in_use"] == before


def test_state_that_is_assigned_anew_is_followed(device):
    class Counter:
        def __init__(self):
            self.total, self.weight = put(device, np.float32([0]), np.float32([1]))

        @frit.compile
        def add(self, x):
            before, self.total = self.total, self.total + frit.sum(x) * self.weight
            return before

        @frit.compile
        def weigh(self, x):
            return x * self.weight

        @frit.compile
        def swap(self, x):
            before, self.total = self.total, x
            return before + 0

    counter = Counter()
    totals = [counter.add(frit.ones(size, device=device)) for size in (1, 2, 2, 2, 1)]
    assert [each.item() for each in totals] == [0, 1, 3, 5, 7]
    for look in counter.weigh, partial(Counter.weigh.launches, counter):
        look(counter.total)
        counter.weight = counter.weight * 3
        assert counter.weigh(counter.total).item() == 8 * counter.weight.item()
        counter.weight = counter.weight * 2
        counter.weigh(counter.total)
    values = put(device, *np.float32([[1], [2], [3], [4]]))
    assert [counter.swap(each).item() for each in values] == [8, 1, 2, 3]


def test_only_the_latest_captures_are_kept():
    seen, x = [], frit.ones(1, device="cpu")
    note = frit.compile(lambda x, number: seen.append(number))
    for number in [*range(65), 1, 0]:
        note(x, number)
    assert seen == [*range(65), 0]


def test_the_tensors_in_a_dict_may_be_written_but_not_replaced(device):
    @frit.compile
    def descend(weights, step):
        weights["w"] -= step

    weights, step = {"w": frit.zeros(2, device=device)}, frit.ones(2, device=device)
    for change in (lambda w, s: w.update(w=w["w"] - s), lambda w, s: w.update(count=1), lambda w, s: w.clear()):
        with pytest.raises(RuntimeError, match="changes a list or dict that it was given"):
            frit.compile(change)(weights, step)
    descend(weights, step)
    descend(weights, step)
    assert weights["w"].tolist() == [-2, -2]


def test_numbers_beside_index_tensors_need_no_copy_from_the_host(device):
    def step(x, rows):
        x[x > 4] = np.float32(-1)
        x[rows, np.int64(0)] = np.float32(9)
        return x[rows, -1]

    array, rows = np.arange(6, dtype=np.float32).reshape(3, 2), np.array([2, 0])
    x = put(device, array)
    assert frit.compile(step)(x, put(device, rows)).tolist() == step(array, rows).tolist()
    assert x.tolist() == array.tolist()


def test_threads_share_a_compiled_function(device):
    step = frit.compile(lambda x: frit.flip(x + x) + x)

    def work(value):
        x = frit.full(5000, value, dtype=frit.float32, device=device)
        return {each for _ in range(20) for each in step(x)[::999].tolist()}

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [{0}, {3}, {6}, {9}]


@pytest.mark.parametrize(
    ("function", "action"),
    [
        (lambda x: x if frit.sum(x) > 0 else -x, "read to the host"),
        (lambda x: x * x[0].item(), "read to the host"),
        (lambda x: x[x > 0], "read to the host"),
        (lambda x: frit.asarray(np.asarray(x)), "read to the host"),
        (lambda x: x + np.ones(3, np.float32), "copy from the host"),
    ],
    ids=["branch", "item", "mask", "numpy", "upload"],
)
def test_values_cannot_reach_or_leave_the_host(device, function, action):
    x = frit.ones(3, device=device)
    with pytest.raises(RuntimeError, match=f"cannot {action} in a compiled function, .* `where` instead of branching"):
        frit.compile(function)(x)
    assert (x + x).tolist() == [2, 2, 2]


def test_what_a_replay_would_miss_is_refused():
    x = frit.ones(3, device="cpu")

    def on_another_stream(x):
        with frit.Stream("cpu"):
            return x + x

    with pytest.raises(RuntimeError, match="add: it goes to a stream on cpu, but a compiled function runs on the curr"):
        frit.compile(on_another_stream)(x)
    with pytest.raises(TypeError, match="an argument of type ndarray is not hashable"):
        frit.compile(lambda x, y: x)(x, np.ones(3))
    with pytest.raises(TypeError, match="an argument of type Weights is not hashable"):
        frit.compile(lambda x, y: x)(x, dataclasses.make_dataclass("Weights", ["w"], frozen=True)(x))
    with pytest.raises(TypeError, match="the function returns a deque"):
        frit.compile(lambda x: collections.deque([x]))(x)
    with pytest.raises(ValueError, match="add: x2 has shape"):
        frit.compile(lambda x: x + x[:2])(x)
    assert not frit.Stream.current("cpu").is_capturing
