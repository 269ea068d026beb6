import numpy as np
import pytest

import frit
from support import reference
from support.tensors import Guarded, assert_close, each_float, normal, put, run, scattered, wide

each_shape = pytest.mark.parametrize(
    "shape", [(1,), (19, 111), (2, 3, 4096), (2, 16_384), (2, 262_144), (1, 20_001)], ids=str
)


@each_float
@each_shape
def test_rms_norm_matches_its_formula(device, path, dtype, shape):
    x, weight = normal(shape, dtype, 40), normal(shape[-1], np.float32, seed=1)
    for each in (None, weight, weight.astype(dtype)):
        assert_close(run(frit.rms_norm, *put(device, x, each), eps=1e-3), reference.rms_norm(x, each, 1e-3))


@each_float
@each_shape
def test_add_rms_norm_is_a_sum_then_a_norm(device, path, dtype, shape):
    x, residual, weight = normal(shape, dtype), normal(shape, dtype, 30, seed=1), normal(shape[-1], dtype, seed=2)
    tensors = put(device, x, residual, weight)
    outputs = [Guarded(device, shape, dtype) for _ in range(2)]
    frit.add_rms_norm(*tensors, out=tuple(output.tensor for output in outputs))
    total = wide(x) + wide(residual)
    assert_close(outputs[0].result(), reference.rms_norm(total, weight))
    assert_close(outputs[1].result(), total)

    frit.add_rms_norm(*tensors, out=tuple(tensors[:2]))
    for in_place, output in zip(tensors, outputs):
        np.testing.assert_array_equal(in_place.numpy(), output.result())


@pytest.mark.parametrize(
    ("dtype", "shape"), [(np.float32, (19, 111)), (np.float32, (2, 3, 3840)), (np.float16, (3, 64))]
)
def test_rms_norm_add_is_a_norm_then_a_sum(device, path, dtype, shape):
    x, residual, weight = normal(shape, dtype, 30), normal(shape, dtype, seed=1), normal(shape[-1], dtype, seed=2)
    normed, tensors = reference.rms_norm(x, weight), put(device, x, residual, weight)
    actual = run(frit.rms_norm_add, *tensors)
    assert_close(actual, normed + wide(residual), size=np.abs(normed) + np.abs(wide(residual)))
    np.testing.assert_array_equal(frit.rms_norm_add(*tensors, out=tensors[1]).numpy(), actual)


def test_a_row_has_the_same_bits_among_few_and_among_many(device):
    x, residual, weight = put(device, normal((300, 2816), scale=30), normal((300, 2816), seed=1), normal(2816, seed=2))
    for norm in (
        lambda rows: frit.rms_norm(x[rows], weight),
        lambda rows: frit.rms_norm_add(x[rows], residual[rows], weight),
    ):
        np.testing.assert_array_equal(norm(slice(3)).numpy(), norm(slice(300)).numpy()[:3])


@each_float
@each_shape
def test_layer_norm_survives_a_large_mean(device, path, dtype, shape):
    x = (normal(shape) + 100).astype(dtype)
    weight, bias = normal(shape[-1], dtype, seed=1), normal(shape[-1], dtype, seed=2)
    centred = wide(x) - wide(x).mean(-1, keepdims=True)
    expected = reference.rms_norm(centred, weight, 1e-5) + wide(bias)
    size = np.abs(wide(x) * wide(weight)) / 3 + np.abs(wide(bias))
    assert_close(run(frit.layer_norm, *put(device, x, weight, bias)), expected, size=size)


def test_f16_statistics_are_kept_in_f32(device, path):
    x, ones = put(device, np.full(64, 300, np.float16), np.ones(64, np.float16))
    assert (frit.rms_norm(x, ones).numpy() == 1).all()
    large = put(device, np.full(64, 60000, np.float16))
    y, total = frit.add_rms_norm(large, large, ones)
    assert (y.numpy() == 1).all()
    assert np.isinf(total.numpy()).all()


def test_norms_take_any_view(device, path):
    x, weight = normal((3, 5, 24)), normal(24, seed=1)
    out = scattered(device, np.zeros_like(x))
    frit.rms_norm(scattered(device, x), scattered(device, weight), out=out)
    assert_close(out.numpy(), reference.rms_norm(x, weight))
    repeated = frit.broadcast_to(put(device, x[0, 0]), (4, 24))
    assert_close(frit.rms_norm(repeated).numpy(), reference.rms_norm(np.tile(x[0, 0], (4, 1))))
    assert frit.layer_norm(put(device, x[:0])).shape == (0, 5, 24)


@each_float
@each_shape
@pytest.mark.parametrize("axis", [0, -1])
def test_softmax_matches_its_formula(device, path, dtype, shape, axis):
    x = (normal(shape) + 500).astype(dtype)
    assert_close(run(frit.softmax, put(device, x), axis=axis), reference.softmax(x, axis))


def test_softmax_treats_special_values_as_pytorch_does(device, path):
    x = np.float32([[0, -np.inf, 0], [-np.inf] * 3, [np.inf, 0, 1], [np.nan, 0, 1]])
    np.testing.assert_array_equal(frit.softmax(put(device, x)).numpy(), [[0.5, 0, 0.5], *[[np.nan] * 3] * 3])
