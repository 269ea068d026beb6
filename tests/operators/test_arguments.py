"""Calls that must fail, and the message of each."""

import inspect

import numpy as np
import pytest

import frit
from support import blocks
from support.arrays import ELEMENTS, pick
from support.tensors import put


def z(*shape, dtype=frit.float32):
    return frit.zeros(shape, dtype=dtype)


def ints(*shape):
    return z(*shape, dtype=frit.int32)


def q4(rows, columns):
    return blocks.weight("cpu", "q4_k", (rows, columns))[0]


X = z(4, 8)
CACHE = z(2, 1, 4, 8)
REFUSALS = [
    (lambda: frit.add_rms_norm(z(2, 4096), z(2, 4096), z(4095)), ValueError,
     "add_rms_norm: weight has shape [4095], expected [4096] (the last axis of x)"),
    (lambda: frit.rms_norm(ints(4)), TypeError, "rms_norm: x has dtype i32, expected f16, bf16, f32 or f64"),
    (lambda: frit.rms_norm(X, z(8, dtype=frit.int32)), TypeError, "weight has dtype i32, expected f16"),
    (lambda: frit.rms_norm(z()), ValueError, "x has shape [], expected [..., width]"),
    (lambda: frit.rms_norm(X, eps=float("nan")), ValueError, "eps is nan"),
    (lambda: frit.rms_norm(X, eps="small"), TypeError, "rms_norm: eps is 'small', expected a number"),
    (lambda: frit.rms_norm(None), TypeError, "x is None, expected a tensor"),
    (lambda: frit.silu_mul(X, z(3)), ValueError, "up has shape [3], which does not broadcast with [4, 8]"),
    (lambda: frit.gelu(X, approximate="fast"), ValueError, "approximate is 'fast', expected 'none' or 'tanh'"),
    (lambda: frit.softmax(X, axis=2**32), ValueError, "axis 4294967296 is out of range"),
    (lambda: frit.sum(X, axis=(0, -2)), ValueError, "names an axis twice"),
    (lambda: frit.exp(X, out=z(8, 4)), ValueError, "output y has shape [8, 4], expected [4, 8]"),
    (lambda: frit.exp(X, out=ints(4, 8)), TypeError, "output y has dtype i32, expected f32"),
    (lambda: frit.exp(X[1:], out=X[:-1]), ValueError, "y overlaps x in memory without being the same view"),
    (lambda: frit.exp(X, out=frit.broadcast_to(z(8), (4, 8))), ValueError, "it is broadcast along axis 0"),
    (lambda: frit.linear(X, z(8, 8), out=X), ValueError, "y overlaps x in memory"),
    (lambda: frit.linear(X, q4(8, 256)), ValueError, "weight has shape [8, 256], expected [8, 8]"),
    (lambda: frit.matmul(X, X), ValueError, "the inner extents differ"),
    (lambda: frit.pack(q4(8, 256), out=q4(8, 256)), ValueError, "packed is read-only"),
    (lambda: frit.from_blocks(bytes(143), frit.q4_k, (256,)), ValueError, "has 143 bytes, expected 144"),
    (lambda: frit.from_blocks(bytes(144), frit.q4_k, (100,)), ValueError, "must be a multiple of 256"),
    (lambda: frit.quantize(z(256), frit.q2_k), TypeError, "q2_k, expected q4_0, q5_0, q5_1, q8_0, q4_k, q5_k, q6_k or"),
    (lambda: frit.astype(X, frit.q8_0), ValueError, "multiple of 32"),
    (lambda: frit.rope(z(2, 1, 7)), ValueError, "the rotary width is 7"),
    (lambda: frit.rope(z(2, 1, 8), ints(3)), ValueError, "positions has shape [3], which does not broadcast to [2]"),
    (lambda: frit.rope(z(2, 1, 8), cos=z(2, 4)), ValueError, "cos and sin must be given together"),
    (lambda: frit.attention(z(1, 3, 2, 8), z(1, 2, 2, 8), z(1, 2, 2, 8)), ValueError, "3 heads, expected a multiple"),
    (lambda: frit.attention(X, X, X), ValueError, "expected [batch, heads, tokens, dim]"),
    (lambda: frit.attention(CACHE, CACHE, CACHE, window=0), ValueError, "window is 0"),
    (lambda: frit.paged_attention(z(1, 1, 1, 8), CACHE, CACHE, ints(2, 2), ints(1, 1)), ValueError, "each sequence"),
    (lambda: frit.take(X, [4], axis=0).numpy(), ValueError, "take: index 4 is out of range"),
    (lambda: frit.sample(X, top_p=2), ValueError, "top_p is 2, expected 0 to 1"),
    (lambda: frit.zeros((2, -1)), ValueError, "negative extent"),
    (lambda: frit.zeros((2**40, 2**40)), ValueError, "overflows"),
    (lambda: frit.zeros([1] * 9), ValueError, "rank 9 is above the limit of 8"),
    (lambda: frit.zeros(2**55), MemoryError, "zeros: cpu is out of memory"),
    (lambda: frit.zeros(1, device="tpu"), ValueError, "unknown device 'tpu'"),
    (lambda: frit.zeros(1, device="cuda:99"), RuntimeError, "device 'cuda:99'"),
    (lambda: frit.zeros(1, device="vulkan:99"), RuntimeError, "device 'vulkan:99'"),
    (lambda: frit.zeros(1, device="D99"), RuntimeError, "device 'd99' does not exist: Vulkan has no such discrete GPU"),
    (lambda: frit.asarray(["text"]), TypeError, "cannot make a tensor"),
    (lambda: frit.reshape(X, (5, -1)), ValueError, "cannot reshape [4, 8] to [5, -1]"),
    (lambda: X[4], IndexError, "index 4 is out of range"),
    (lambda: X + z(3), ValueError, "add: x2 has shape [3], which does not broadcast with [4, 8]"),
    (lambda: X & X, TypeError, "bitwise_and: it is not defined for f32"),
    (lambda: (X > 0) - (X > 0), TypeError, "subtract: it is not defined for bool"),
    (lambda: X + q4(8, 256), TypeError, "x2 has dtype q4_k"),
    (lambda: frit.add(X, "1"), TypeError, "x2 is '1', expected a tensor or a number"),
    (lambda: ints(2).__setitem__(0, 2**40), ValueError, "the number 1099511627776 does not fit i32"),
    (lambda: X.__setitem__(0, z(3)), ValueError, "value has shape [3], which does not broadcast to [8]"),
    (lambda: X[z(4)], IndexError, "an index has dtype float32"),
    (lambda: X[z(3) > 0], IndexError, "a mask has shape [3], but its axes have [4]"),
    (lambda: frit.full(2, 300, dtype=frit.uint8), ValueError, "full: the number 300 does not fit u8"),
    (lambda: frit.asarray([300], dtype=frit.uint8), ValueError, "300 out of bounds for uint8"),
    (lambda: frit.uniform(2, low=-3e38, high=3e38), ValueError, "expected a finite range in f32"),
    (lambda: X[[0, 1], [0, 1, 0]], IndexError, "shapes [2] and [3] do not broadcast"),
    (lambda: frit.load("no such file"), FileNotFoundError, "no such file: cannot open"),
    (lambda: frit.concat([]), ValueError, "arrays is empty"),
    (lambda: frit.concat([X, z(4, 7)]), ValueError, "[4, 8] and [4, 7], which differ outside axis 0"),
    (lambda: frit.concat([X, X], out=frit.concat([X, X])[:7]), ValueError, "output y has shape [7, 8]"),
    (lambda: frit.concat([X[:2], X[2:]], out=X), ValueError, "y overlaps arrays in memory"),
    (lambda: frit.stack([X, z(8)]), ValueError, "expected one shape"),
    (lambda: frit.concat([frit.broadcast_to(z(1), 2**60)] * 2), ValueError, "concat: the size"),
    (lambda: frit.repeat(X, 2**60), ValueError, "repeat: the size 32 x 1152921504606846976 overflows"),
    (lambda: frit.pad(X, 2**62), ValueError, "pad: the size"),
    (lambda: frit.pad(X, -1), ValueError, "pad_width has -1 in it"),
    (lambda: frit.pad(X, [(1, 1)] * 3), ValueError, "a pair for each axis"),
    (lambda: frit.eye(2**40), ValueError, "eye: the size"),
    (lambda: frit.broadcast_to(z(1), (2**40, 1)) + frit.broadcast_to(z(1), 2**40), ValueError, "add: the size"),
    (lambda: frit.squeeze(X, axis=0), ValueError, "its extent is not 1"),
    (lambda: frit.reshape(X.T, -1, copy=False), ValueError, "without a copy"),
    (lambda: frit.top_k(X, 9), ValueError, "k is 9, expected 0 to 8"),
    (lambda: frit.sort(frit.broadcast_to(z(1), 2**31)), ValueError, "above the limit of 2^31 - 1"),
    (lambda: frit.uniform(2, low=1, high=0), ValueError, "expected a finite range"),
    (lambda: frit.matmul(X, X.T, dtype=frit.float16), TypeError, "expected f32 or one that holds all its values"),
    (lambda: frit.asarray([1], copy=False), ValueError, "only by a copy"),
    (lambda: frit.save("x.npy", {"a": X}), TypeError, "a .npy file holds one tensor"),
    (lambda: frit.save("x.npz", X), TypeError, "a .npz file holds named tensors"),
]  # fmt: skip


@pytest.mark.parametrize(("call", "kind", "message"), REFUSALS, ids=[row[2] for row in REFUSALS])
def test_a_faulty_call_says_what_is_wrong(call, kind, message):
    with pytest.raises(kind) as caught:
        call()
    assert message in str(caught.value)


def test_interleaved_views_do_not_count_as_overlapping(device):
    both = put(device, np.arange(32, dtype=np.float32).reshape(4, 8))
    frit.add(both[:, :4], both[:, 4:], out=both[:, :4])
    assert both[1].numpy().tolist() == [20, 22, 24, 26, 12, 13, 14, 15]
    with pytest.raises(ValueError, match="overlaps"):
        frit.exp(both[:, 3:7], out=both[:, :4])


def test_python_values_keep_their_meaning():
    assert not frit.less(frit.asarray(2.0), frit.asarray(1.0))
    assert [frit.asarray(x).dtype for x in ([1.0], np.float64(1), [np.ones(1)])] == [frit.float32, *[frit.float64] * 2]


def test_operands_must_share_a_device(device):
    if device.id == "cpu":
        pytest.skip("it takes two devices")
    with pytest.raises(ValueError, match=f"x2 is on cpu, but x1 is on {device.id}"):
        frit.add(put(device, np.float32([1])), z(1))


@pytest.mark.parametrize("name", frit._ops.__all__)
def test_random_arguments_give_a_result_or_an_error(device, name):
    """Nothing may crash or corrupt the device, least of all under the sanitizers."""
    rng = np.random.default_rng(list(name.encode()))
    operator = getattr(frit._ops, name)

    def anything(parameter):
        wanted = str(parameter.annotation)
        if "Tensor" in wanted:
            indices = parameter.name in ("ids", "indices", "positions", "page_table")
            shape = rng.choice([0, 1, 2, 8], rng.integers(0, 5), p=[0.1, 0.3, 0.5, 0.1])
            dtype = np.int32 if indices else pick(rng, [np.float32] * 30 + ELEMENTS)
            tensor = put(device, rng.integers(-1, 3, shape).astype(dtype))
            return [tensor, tensor.T] if "Sequence[Tensor" in wanted else tensor
        if "DType" in wanted:
            return rng.choice(list(frit.DType))
        return rng.integers(-1, 4, rng.integers(0, 3)).tolist() if "Sequence" in wanted else int(rng.integers(-2, 40))

    required = [each for each in inspect.signature(operator).parameters.values() if each.default is each.empty]
    for _ in range(100):
        try:
            operator(*map(anything, required))
            frit.Stream.current(device).synchronize()
        except (ValueError, TypeError) as error:
            assert str(error).startswith((name, "paged cache", "take")), error
    assert frit.ones(2, device=device).numpy().tolist() == [1, 1]
