"""Writing through arrays of indices, against NumPy."""

import numpy as np
import pytest

import frit
from support import arrays
from support.arrays import ELEMENTS, INTEGERS, assert_same, cases, pick
from support.tensors import Guarded, put


def scatters(name, device, dtypes):
    """A target, indices that repeat, their values, an axis, and the key that does the same in NumPy."""
    for rng in cases(name, 8 if "software" in device.features else 60):
        shape = tuple(rng.integers(1, 6, rng.integers(1, 4)))
        axis, dtype, kind = int(rng.integers(len(shape))), pick(rng, dtypes), pick(rng, INTEGERS)
        spread = (*shape[:axis], pick(rng, [0, 1, 2, 7, 19]), *shape[axis + 1 :])
        own = [extent if i == axis else pick(rng, [1, extent]) for i, extent in enumerate(spread)]
        indices = rng.integers(-shape[axis] * (kind.kind == "i"), shape[axis], own).astype(kind)
        key = list(np.indices(spread, sparse=True))
        key[axis] = indices.astype(int)
        target, given = (
            np.asarray(rng.integers(0, 9, each)).astype(dtype) for each in (shape, arrays.broadcastable(rng, spread))
        )
        yield [arrays.laid_out(rng, device, x) for x in (target, indices, given)], axis, target, tuple(key), given


def test_put_along_axis_keeps_the_last_value_for_an_index(device):
    for tensors, axis, target, key, given in scatters("put", device, ELEMENTS):
        frit.put_along_axis(*tensors, axis)
        for *place, value in np.broadcast(*key, given):
            target[*place] = value
        assert_same(tensors[0], target)


def test_scatter_add_counts_every_value(device, path):
    for tensors, axis, target, key, given in scatters("add", device, ELEMENTS[1:]):
        np.add.at(target, key, given)
        output = Guarded(device, target.shape, target.dtype)
        assert_same(frit.scatter_add(*tensors, axis, out=output.tensor), target)
        output.result()
        assert_same(frit.scatter_add(*tensors, axis, out=tensors[0]), target)


def test_a_long_scatter_add_is_accurate_and_the_same_on_every_run(device, path):
    rng = np.random.default_rng(0)
    count = 2000 if "software" in device.features else 300_000
    labels, weights = rng.integers(0, 5, count), rng.random(count, np.float32)
    tensors = put(device, np.zeros(5, np.float32), labels, weights)
    runs = [frit.scatter_add(*tensors) for _ in range(3)]
    assert len({each.numpy().tobytes() for each in runs}) == 1
    arrays.assert_near(runs[0], np.bincount(labels, weights), weights.dtype)


def test_a_few_values_go_into_a_long_target(device):
    expected = np.zeros(1000, np.float32)
    np.add.at(expected, [7, -1, 7], 0.5)
    assert_same(frit.scatter_add(frit.zeros(1000, device=device), [7, -1, 7], 0.5), expected)


def test_indices_and_values_may_be_the_targets_own_memory(device):
    x = put(device, np.array([2, 3, 1, 0]))
    x[x] = x[::-1]
    assert x.tolist() == [2, 3, 0, 1]


@pytest.mark.parametrize("bad", [3, -4])
def test_an_index_out_of_range_is_reported_and_writes_nowhere(device, bad):
    room = frit.zeros((5, 3), device=device)
    x = room[1:4]
    for write in (
        lambda: x.__setitem__([bad], 1),
        lambda: x.__setitem__(([1], [bad]), 1),
        lambda: frit.scatter_add(x, [[bad], [bad]], 1, 0, out=x),
    ):
        with pytest.raises(ValueError, match=f"index {bad} is out of range"):
            write()
            frit.Stream.current(device).synchronize()
        assert not room.any()


def test_values_that_the_target_cannot_hold_are_refused():
    x = frit.zeros(3, dtype=frit.uint8, device="cpu")
    with pytest.raises(ValueError, match="the number 256 does not fit u8"):
        x[[0]] = 256
    with pytest.raises(TypeError, match="values are real numbers, which x of dtype u8 cannot hold"):
        frit.scatter_add(x, [0], 0.5)
    with pytest.raises(ValueError, match=r"cannot broadcast shape \[3\] to \[2\]"):
        x[[0, 1]] = [1, 2, 3]
