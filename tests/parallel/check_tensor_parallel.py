import numpy as np
import pytest

import frit
from support import reference
from support.products import activations, assert_near, each_form, weight
from support.tensors import normal, put, scattered

each_chunking = pytest.mark.parametrize("chunks", [None, 3])


@each_form
@each_chunking
def test_all_gather_matmul_of_uneven_rows(ranks, form, chunks):
    xs = ranks.each(lambda rank: activations(form, ([7, 0, 2, 5][rank], 2, 64), rank))
    w, bias = weight(form, (9 + ranks.rank, 64), ranks.rank), normal(9 + ranks.rank)
    given = xs[ranks.rank].on(ranks.device) | w.on(ranks.device)
    whole = np.concatenate([x.arrays["x"] for x in xs])
    gathered = scattered(ranks.device, np.zeros_like(whole))
    y = frit.all_gather_matmul(
        **given, bias=put(ranks.device, bias), gathered=gathered, chunks=chunks, group=ranks.group
    )
    assert_near(y, np.concatenate([x.values for x in xs]) @ w.values.T + bias, form)
    np.testing.assert_array_equal(gathered.numpy(), whole)


def summed_product(ranks, form, rows, outputs=23):
    """This rank's arguments, and the whole sum. The ranks have different numbers of inputs."""
    xs = ranks.each(lambda rank: activations(form, (*rows, 32 * (1 + rank % 2)), rank))
    ws = ranks.each(lambda rank: weight(form, (outputs, 32 * (1 + rank % 2)), rank))
    bias = normal(outputs)
    given = xs[ranks.rank].on(ranks.device) | ws[ranks.rank].on(ranks.device)
    given |= {"bias": put(ranks.device, bias), "group": ranks.group}
    return given, sum(x.values @ w.values.T for x, w in zip(xs, ws)) + bias


@each_form
@each_chunking
@pytest.mark.parametrize("rows", [(19,), (1, 3)])
def test_matmul_reduce_scatter(ranks, form, chunks, rows):
    given, total = summed_product(ranks, form, rows)
    assert_near(frit.matmul_reduce_scatter(**given, chunks=chunks), np.array_split(total, ranks.size)[ranks.rank], form)


@each_form
@pytest.mark.parametrize(("rows", "outputs", "chunks"), [((), 23, None), ((2, 5), 23, 3), ((1031,), 130, 3)])
def test_matmul_all_reduce_gives_every_rank_the_same_bits(ranks, form, rows, outputs, chunks):
    given, total = summed_product(ranks, form, rows, outputs)
    y = frit.matmul_all_reduce(**given, chunks=chunks)
    assert_near(y, total, form)
    assert len({each.tobytes() for each in frit.all_gather(y[None], group=ranks.group).numpy()}) == 1
    residual = normal(total.shape, y.numpy().dtype)
    x = scattered(ranks.device, residual)
    frit.matmul_all_reduce(**given, residual=x, chunks=chunks, out=x)
    assert_near(x, total + residual.astype(float), form)


@pytest.mark.parametrize("form", ["f32", "i8 both"])
def test_the_sum_of_the_norm_may_overwrite_the_residual(ranks, form):
    given, total = summed_product(ranks, form, (19,))
    residual, scale = normal(total.shape), normal(23)
    x, y = put(ranks.device, residual, 0 * residual)
    frit.matmul_all_reduce_add_rms_norm(**given, residual=x, norm_weight=put(ranks.device, scale), out=(y, x))
    assert_near(x, total + residual, form)
    assert_near(y, reference.rms_norm(total + residual, scale, 1e-6), form)


def test_a_rank_may_have_no_inputs(ranks):
    x, w, bias = normal((3, 1)), normal((5, 1)), normal(5)
    mine = slice(0, 1 if ranks.rank == ranks.size - 1 else 0)
    given = put(ranks.device, x[:, mine], w[:, mine], None, bias)
    assert_near(frit.matmul_all_reduce(*given, group=ranks.group), x @ w.T + bias, "f32")


def test_f16_parts_may_be_larger_than_f16_holds(ranks):
    signs = [1, -1, 0, 0] if ranks.size > 1 else [0]
    x, w = put(ranks.device, np.full((2, 8), 300 * signs[ranks.rank], np.float16), np.full((3, 8), 300, np.float16))
    assert frit.matmul_all_reduce(x, w, group=ranks.group).tolist() == [[0] * 3] * 2


def test_a_graph_of_them_replays_on_new_values(ranks):
    given, total = summed_product(ranks, "f32", (40,))
    given.pop("bias")
    with frit.Stream.current(ranks.device).capture() as graph:
        y = frit.matmul_all_reduce(**given, chunks=4)
    for factor in (2, 4):
        given["x"] *= 2
        graph.replay()
        assert_near(y, factor * (total - normal(23)), "f32")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"chunks": 0}, "chunks is 0, expected 1 to 64"),
        ({"x": np.zeros((2, 8), np.int8)}, "x has dtype i8, so it needs x_scale"),
        ({"weight_scale": np.ones(3, np.float32)}, "weight has dtype f32, so it takes no weight_scale"),
        ({"zero_point": np.ones(3, np.float32)}, "zero_point is only for an i8 weight"),
        ({"weight": np.zeros((3, 8), np.int8), "weight_scale": np.ones((3, 3), np.float32)}, "has 3 groups"),
        ({"weight": np.zeros((3, 7), np.float32)}, r"weight has shape \[3, 7\], expected \[3, 8\]"),
    ],
)
def test_a_mistake_on_the_last_rank_is_an_error_on_all(ranks, changes, message):
    given = {"x": normal((2, 8)), "weight": normal((3, 8))} | (changes if ranks.rank == ranks.size - 1 else {})
    given = {name: put(ranks.device, each) if isinstance(each, np.ndarray) else each for name, each in given.items()}
    with pytest.raises(ValueError, match=message):
        frit.matmul_all_reduce(**given, group=ranks.group)
