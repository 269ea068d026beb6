import numpy as np
import pytest

import frit
from support.tensors import assert_close, each_float, normal, put, run, scattered, wide


@each_float
@pytest.mark.parametrize("shape", [(), (0, 3), (19, 111), (523, 301)])
def test_all_reduce_sums_in_f32_and_gives_every_rank_the_same_bits(ranks, dtype, shape):
    parts = ranks.each(lambda rank: normal(shape, dtype, seed=rank))
    total = run(frit.all_reduce, ranks.own(parts), group=ranks.group)
    assert_close(total, sum(map(wide, parts)), size=sum(np.abs(wide(part)) for part in parts))
    everyones = frit.all_gather(put(ranks.device, total[None]), group=ranks.group).numpy()
    assert {each.tobytes() for each in everyones} == {total.tobytes()}


@pytest.mark.parametrize(("reduction", "fold"), [("sum", np.sum), ("max", np.max), ("min", np.min)])
@pytest.mark.parametrize("rows", [7, 9001])
def test_all_reduce_of_integers_in_place(ranks, reduction, fold, rows):
    parts = ranks.each(lambda rank: normal((rows, 5), np.int64, 1e15, rank))
    x = scattered(ranks.device, parts[ranks.rank])
    frit.all_reduce(x, reduction=reduction, group=ranks.group, out=x)
    np.testing.assert_array_equal(x.numpy(), fold(parts, axis=0))


@pytest.mark.parametrize(("shape", "axis"), [((7, 5), 0), ((1, 5), 0), ((3, 11, 2), -2)])
def test_reduce_scatter(ranks, shape, axis):
    parts = ranks.each(lambda rank: normal(shape, np.int32, 100, rank))
    mine = run(frit.reduce_scatter, ranks.own(parts), axis=axis, group=ranks.group)
    np.testing.assert_array_equal(mine, np.array_split(sum(parts), ranks.size, axis)[ranks.rank])


@pytest.mark.parametrize("axis", [0, 1])
def test_all_gather_of_uneven_parts_one_of_them_empty(ranks, axis):
    parts = ranks.each(lambda rank: np.moveaxis(normal((3 * abs(rank - 1), 5), np.float16, seed=rank), 0, axis))
    joined = run(frit.all_gather, ranks.own(parts), axis=axis, group=ranks.group)
    np.testing.assert_array_equal(joined, np.concatenate(parts, axis))


def test_all_to_all(ranks):
    parts = ranks.each(lambda rank: normal((3 * ranks.size, 5), seed=rank))
    mine = run(frit.all_to_all, scattered(ranks.device, parts[ranks.rank]), group=ranks.group)
    np.testing.assert_array_equal(mine, np.concatenate([np.split(part, ranks.size)[ranks.rank] for part in parts]))


def test_ragged_all_to_all_follows_the_counts_of_each_run(ranks):
    parts = ranks.each(lambda rank: normal((16, 3), seed=rank))
    counts = frit.zeros(ranks.size, dtype=frit.int64, device=ranks.device)
    x = ranks.own(parts)
    with frit.Stream.current(ranks.device).capture() as graph:
        rows, received = frit.ragged_all_to_all(x, counts, group=ranks.group)
    for seed in range(3):
        table = np.random.default_rng(seed).integers(0, 5, (ranks.size, ranks.size))
        counts[...] = ranks.own(table)
        graph.replay()
        pieces = [np.split(part, np.cumsum(row))[ranks.rank] for part, row in zip(parts, table)]
        expected = np.concatenate(pieces)
        np.testing.assert_array_equal(rows.numpy(), np.pad(expected, [(0, 16 * ranks.size - len(expected)), (0, 0)]))
        assert received.tolist() == table[:, ranks.rank].tolist()


@pytest.mark.parametrize(
    ("count", "room", "message"),
    [
        (9, None, "the counts call for .* rows from rank 0, which has 8"),
        (-1, None, "count 0 of rank 0 is negative"),
        (2**32 + 1, None, "count 0 of rank 0 is negative, or above"),
        (2, 1, "rows would come to rank 0, which has room for 1"),
    ],
)
def test_counts_that_do_not_fit_are_an_error_on_every_rank(ranks, count, room, message):
    counts = np.zeros((ranks.size, ranks.size), np.int64)
    counts[0, 0] = count
    with pytest.raises(ValueError, match=message):
        frit.ragged_all_to_all(frit.zeros(8, device=ranks.device), ranks.own(counts), max_rows=room, group=ranks.group)
    assert int(frit.barrier(device=ranks.device, group=ranks.group)) == ranks.size


def test_broadcast(ranks):
    parts = ranks.each(lambda rank: normal((4, 7), seed=rank))
    x = ranks.own(parts)
    np.testing.assert_array_equal(run(frit.broadcast, x, root=ranks.size - 1, group=ranks.group), parts[-1])
    frit.broadcast(x, group=ranks.group, out=x)
    np.testing.assert_array_equal(x.numpy(), parts[0])
