"""Faults that only a kernel can see. The CPU raises one from the call, and a GPU from its stream's next wait."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import frit
from support.tensors import put

ROWS = np.arange(1, 25, dtype=np.float32).reshape(3, 8)
HEADS = ROWS.reshape(1, 3, 1, 8)
CACHE = np.ones((2, 1, 4, 8), np.float32)
TABLE = np.ones((3, 4), np.float32)
POSITIONS = np.int32([[0, 1, 2]])
WEIGHT = np.ones((8, 8), np.float32)

# The operator, its arguments, and what the error says after the operator's name.
FAULTS = [
    ("take", [ROWS, [1, 9]], {"axis": 0}, "index 9 is out of range"),
    ("take_along_axis", [ROWS, [[1], [9], [0]]], {"axis": 1}, "index 9 is out of range"),
    ("embedding", [[1, 9], ROWS], {}, "id 9 is out of range"),
    ("rope", [HEADS, [0, 9, 1]], {"cos": TABLE, "sin": TABLE}, "position 9 is out of range"),
    ("attention", [CACHE, CACHE, CACHE], {"key_lengths": [2, 9]}, "key length 9 is out of range"),
    ("write_cache", [HEADS, CACHE, [[9]], POSITIONS], {}, "page 9 is out of range"),
    ("paged_attention", [HEADS, CACHE, CACHE, [[9]], POSITIONS], {}, "page 9 is out of range"),
    ("paged_attention", [HEADS, CACHE, CACHE, [[1]], [[0, 9, 1]]], {}, "position 9 is out of range"),
    (
        "norm_qkv_rope",
        [ROWS[None], ROWS[0], WEIGHT, WEIGHT, WEIGHT, CACHE, CACHE, [[9]], POSITIONS, TABLE[0]],
        {},
        "page 9 is out of range",
    ),
    ("moe_permute", [ROWS, [[0], [9], [1]], 2], {}, "expert id 9 is out of range"),
    ("moe_unpermute", [ROWS, [[9]]], {}, "row 9 is out of range"),
    ("grouped_matmul", [ROWS, WEIGHT[None], [9]], {}, "a count, or a sum of counts, of 9 is out of range"),
    ("sample", [np.float32([[0, 1], [0, np.nan]])], {}, "row 1 of the logits has NaN"),
]


@contextlib.contextmanager
def raises_fault(device, message):
    """Only a GPU is waited for."""
    with pytest.raises(ValueError, match=message):
        yield
        if device.id != "cpu":
            frit.Stream.current(device).synchronize()


@pytest.mark.parametrize(("name", "arguments", "options", "message"), FAULTS, ids=[each[0] for each in FAULTS])
def test_a_fault_is_raised_once_and_names_the_operator_that_was_called(device, path, name, arguments, options, message):
    def placed(value):
        return value if isinstance(value, int) else put(device, np.asarray(value))

    with raises_fault(device, f"^{name}: {message}"):
        getattr(frit, name)(*map(placed, arguments), **{key: placed(value) for key, value in options.items()})
        frit.exp(frit.ones(1, device=device))
    assert frit.ones(1, device=device).item() == 1


@pytest.mark.parametrize("dtype", [bool, np.int16, np.float32, np.int64], ids=lambda each: np.dtype(each).name)
@pytest.mark.parametrize("width", [1, 3, 64])
def test_what_a_gather_skips_is_zero(device, dtype, width):
    x, indices = put(device, np.ones((3, width), dtype), np.array([1, 9]))
    for gather, places in ((frit.take, indices), (frit.take_along_axis, indices[:, None])):
        out = put(device, np.ones((2, width), dtype))
        with raises_fault(device, "index 9"):
            gather(x, places, axis=0, out=out)
        assert out.tolist() == [[1] * width, [0] * width]


@pytest.mark.parametrize("kind", [None, frit.q8_0, frit.q4_k], ids=str)
def test_the_row_of_an_id_out_of_range_is_zero(device, kind):
    table, out = frit.ones((3, 256), device=device), frit.full((2, 256), 7.0, device=device)
    with raises_fault(device, "id -1"):
        frit.embedding(put(device, np.array([1, -1])), frit.quantize(table, kind) if kind else table, out=out)
    assert out.numpy()[0].all() and not out.numpy()[1].any()


def test_a_worker_threads_fault_is_not_lost(device):
    x = put(device, np.float32([1, 2, 3]))
    with pytest.raises(ValueError, match="take: index 9 is out of range"), ThreadPoolExecutor(1) as worker:
        worker.submit(lambda: x[[1, 9]]).result().numpy()


def test_the_fault_of_a_stream_that_has_ended_is_not_lost(device):
    x, indices = put(device, np.float32([1, 2, 3]), np.array([1, 9]))
    frit.Stream.current(device).synchronize()
    with pytest.raises(ValueError, match="take: index 9 is out of range"):
        with frit.Stream(device):
            taken = x[indices]
        taken.numpy()


def test_a_replay_names_the_operator_at_fault_and_the_next_one_is_clean(device):
    x, indices, ids = put(device, ROWS, np.array([1]), np.array([9]))
    with frit.Graph(device) as graph:
        total = frit.take(x, indices, axis=0) + frit.embedding(ids, x)
    with raises_fault(device, "^embedding: id 9"):
        graph.replay()
    ids[0] = 2
    graph.replay()
    np.testing.assert_array_equal(total.numpy()[0], ROWS[1] + ROWS[2])


def test_threads_that_share_a_cpu_stream_each_get_their_own_faults():
    x, stream = frit.ones(3, device="cpu"), frit.Stream("cpu")

    def count_errors(index):
        errors = 0
        with stream:
            for _ in range(1000):
                try:
                    x[[index]]
                except ValueError as error:
                    errors += 1 if f"index {index} " in str(error) else 1000
        return errors

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(count_errors, [0, 8, 1, 9])) == [0, 1000, 0, 1000]
