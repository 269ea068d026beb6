"""What NumPy's users type beyond the array API standard, against NumPy."""

import numpy as np
import pytest

import frit
from support import arrays
from support.arrays import ELEMENTS, REALS, assert_near, assert_same, cases, pick, values
from support.tensors import BF16, FLOATS, assert_close, normal, put, wide

NUMPY_DTYPES = [dtype for dtype in ELEMENTS if dtype != BF16]


def few(device, name):
    return cases(name, 5 if "software" in device.features else 40)


@pytest.mark.parametrize(
    "source",
    [
        *(f"x.{name}({axis})" for name in ["sum", "prod", "min", "max", "any", "all"] for axis in ["", "0", "(0, 2)"]),
        *(f"x.{name}({axis})" for name in ["argmin", "argmax", "cumsum", "cumprod"] for axis in ["", "1"]),
        *["x.mean(0)", "x.mean(axis=-1, keepdims=True)", "x.var(0, ddof=1)", "x.std(0)", "x.sum(dtype=np.float64)"],
        *["x.argsort(0)", "x.nonzero()[1]", "x.clip(0, 1)", "x.round()", "x.copy()", "x.flatten()", "x.T.ravel()"],
        *["x[:1].squeeze()", "x[:1, :1].squeeze(1)", "x.transpose()", "x.transpose(1, 0, 2)", "x.transpose((2, 0, 1))"],
        *["xp.sum(x, 1)", "xp.sort(x, 0)", "xp.concat([x, x], 2)", "xp.take(x, [1], 1)", "xp.flip(x, 0)"],
        *[
            "xp.roll(x, 1, 2)",
            "xp.repeat(x, 2, 0)",
            "xp.diff(x, 2, 2)",
            "xp.diff(x, prepend=np.float32(0))",
            "xp.diff(x > 0)",
        ],
        *["xp.split(x, 2)[1]", "xp.split(x, [1, 9], -1)[1]", "xp.split(x, [3, 1], 2)[2]", "xp.outer(x[0], x[1, 0])"],
        *["xp.diag(x[0])", "xp.diag(x[0], -1)", "xp.diag(x[0], 9)", "xp.diag(x[0, 0], 2)", "xp.median(x, 2)"],
    ],
)
def test_a_line_gives_what_it_does_in_numpy(device, source):
    array = np.float32(np.arange(16).reshape(2, 2, 4) * 5 % 3 - 1 + np.arange(2)[:, None, None] * 4)
    assert_same(
        eval(source, {"np": np, "xp": frit, "x": put(device, array)}), eval(source, {"np": np, "xp": np, "x": array})
    )


def test_numpys_own_functions_still_work_on_the_host(device):
    array = np.float32([[1, 2], [4, 3]])
    x = put(device, array)
    for function in (np.sum, np.mean, np.std, np.amax, np.argmax, np.all, np.cumsum, np.round, np.transpose, np.shape):
        assert repr(function(x)) == repr(function(array))
    assert np.concatenate([x, x]).shape == (4, 2)


@pytest.mark.parametrize(
    ("given", "dtype"),
    [
        *[(np.float16, frit.float16), (np.dtype("u4"), frit.uint32), (BF16, frit.bfloat16), (np.bool_, frit.bool)],
        *[(bool, frit.bool), (int, frit.int64), (float, frit.float64)],
        *[("int8", frit.int8), ("bfloat16", frit.bfloat16), ("bf16", frit.bfloat16), ("<f4", frit.float32)],
    ],
)
def test_other_spellings_of_a_dtype_serve_everywhere(given, dtype):
    x = frit.ones(2, device="cpu")
    made = [x.astype(given), frit.astype(x, given), frit.zeros_like(x, dtype=given), frit.asarray([1], dtype=given)]
    assert all(each.dtype is dtype for each in [*made, frit.ones(1, dtype=given), frit.empty(1, dtype=given)])
    assert frit.result_type(given) is dtype
    assert dtype == given and given == dtype and frit.q8_0 != given and {dtype: 1}[dtype]
    assert np.zeros(1, dtype).dtype.name == dtype.name


def test_a_model_takes_them_too(llama_gguf):
    model = frit.Model.load(llama_gguf, "cpu", dtype="float32")
    sessions = [frit.Session(model, 64, cache_dtype=each) for each in (np.float16, frit.float16, "float32")]
    for session in sessions:
        session.append([1, 2, 3])
    halves, same, wider = (session.logits().tolist() for session in sessions)
    assert halves == same != wider


@pytest.mark.parametrize("given", ["i8", "floaty", complex, object, 3])
def test_what_is_no_dtype_is_refused_and_equals_none(given):
    assert frit.int8 != given and frit.int64 != given and frit.float64 != None  # noqa: E711
    for make in (frit.zeros, frit.empty, frit.asarray, lambda _, dtype: frit.ones(1).astype(dtype)):
        with pytest.raises(TypeError, match=r"dtype is .*, expected a dtype such as frit\.float32"):
            make(1, dtype=given)


def test_a_renamed_function_names_its_successor():
    for old, advice in frit._renamed._NAMES.items():
        assert hasattr(np, old) and all(hasattr(frit, new.strip(",")) for new in advice.split() if new != "or")
    with pytest.raises(AttributeError, match="for NumPy's concatenate, use concat"):
        frit.concatenate  # noqa: B018


@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("ij,jk->ik", [(2, 3), (3, 4)]),
        ("ba,Ab", [(2, 3), (4, 2)]),
        ("ij,ij->i", [(2, 3), (2, 3)]),
        ("i,j", [(2,), (3,)]),
        ("i,i", [(0,), (0,)]),
        ("iji->j", [(3, 2, 3)]),
        ("iijj->ji", [(2, 2, 3, 3)]),
        ("ijk->kj", [(2, 3, 4)]),
        ("...qd, ...kd -> ...qk", [(2, 1, 3, 4), (5, 2, 4)]),
        ("i...j,j", [(2, 3, 4), (1,)]),
        ("ab,cd,bc,->da", [(2, 3), (4, 5), (3, 4), ()]),
        ("ai,bi,ci->c", [(2, 3), (4, 3), (5, 3)]),
    ],
)
def test_einsum_follows_numpy(device, subscripts, shapes):
    rng = np.random.default_rng(0)
    for dtype in [np.float32] if "software" in device.features else [np.float32, np.int16, bool]:
        operands = [np.asarray(rng.integers(0, 3, shape)).astype(dtype) for shape in shapes]
        tensors = [arrays.laid_out(rng, device, x) for x in operands]
        assert_same(frit.einsum(subscripts, *tensors), np.einsum(subscripts, *operands))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("einsum('ij,jk', x)", "has 2 operands, but 1 were given"),
        ("einsum('ijk', x)", "does not label the axes of shape"),
        ("einsum('i1', x)", "is not letters"),
        ("einsum('ii', x)", r"'i' has the extents \[2, 3\] in one operand"),
        ("einsum('ij,jk', x, x)", "'j' has the extents 3 and 2"),
        ("einsum('ij->k', x)", "one that no operand has"),
        ("einsum('...j->j', x)", "lacks the operands' ellipsis"),
        ("tensordot(x, x, 1)", "differ from"),
        ("vecdot(x, x[:, :1])", "expected one extent on axis -1"),
        ("split(x, 2, 1)", "has no 2 equal parts"),
        ("moveaxis(x, (0, -2), (0, 1))", "name one twice"),
        ("roll(x, (1, 2))", "expected one number"),
        ("tile(x, -1)", "expected counts of 0 or more"),
        ("diff(x, append=x.T)", "differs from"),
        ("quantile(x, [0.5, 50])", "expected 0 to 1"),
        ("quantile(x[:0], 0.5)", "axis 0 has no elements"),
        ("histogram(x, [2, 1])", "must ascend"),
        ("histogram(x, 2, (0, inf))", "expected two finite numbers"),
        ("bincount([1, -1])", "index -1 is out of range"),
        ("randint(3, 3, 1)", "expected low to be the smaller"),
        ("randint(0, 257, 1, dtype=uint8)", "256 does not fit u8"),
    ],
)
def test_a_wrong_call_names_its_cause(source, message):
    with pytest.raises(ValueError, match=message):
        eval(source, vars(frit) | {"x": frit.ones((2, 3))})
        frit.Stream.current().synchronize()


def test_isclose_and_nan_to_num_follow_numpy(device):
    for rng in few(device, "isclose"):
        dtype = pick(rng, NUMPY_DTYPES + REALS[:1] * 8)
        a = values(rng, (3, 50), dtype, 0.3)
        b = np.where(rng.random(50) < 0.5, a, a * pick(rng, [1 + 3e-6, 1 + 3e-5, -1.0, 1.2])).astype(dtype)
        options = pick(rng, [{}, {"equal_nan": True}, {"rtol": 0.25, "atol": 0}, {"rtol": 0, "atol": 1.5}])
        x, y = put(device, a, b)
        if dtype != np.float16:  # NumPy's tolerance would underflow.
            assert_same(frit.isclose(x, y, **options), np.isclose(wide(a), wide(b), **options))
            assert frit.allclose(x, x, **options) is np.allclose(a, a, **options)
        for fills in ({}, {"nan": 7.0, "posinf": 8, "neginf": -9.5}):
            assert_same(frit.nan_to_num(x, **fills), np.nan_to_num(a, **fills))
    assert frit.allclose(frit.full(2, 0.1, dtype=frit.float16, device=device), 0.1)
    assert frit.nan_to_num(frit.full((), np.inf, dtype=BF16, device=device)).item() == frit.finfo(BF16).max


def test_log_softmax_keeps_what_softmax_would_lose(device):
    for dtype in REALS:
        array = (normal((3, 19), scale=40) + [[0], [1000], [-1000]]).astype(dtype)  # noqa: RUF005
        for axis in (0, -1):
            shifted = wide(array).astype(np.longdouble) - wide(array).max(axis, keepdims=True)
            exact = shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))
            assert_near(frit.log_softmax(put(device, array), axis), exact, dtype, size=np.abs(exact) + 1)


def test_quantile_interpolates_as_numpy_does(device):
    for rng in few(device, "quantile"):
        dtype = pick(rng, [np.dtype(np.int16), np.dtype(np.float32), np.dtype(np.float64)])
        array = values(rng, tuple(rng.integers(1, 9, 3)), dtype, 0)
        if dtype.kind == "f" and rng.random() < 0.3:
            array[0, 0, 0] = np.nan
        q = pick(rng, [0, 1, 0.3, [0.25, 0.5, 1], [[0.125], [0.75]]])
        options = {"axis": pick(rng, [None, 1, (2, 0)]), "keepdims": bool(rng.integers(2))}
        actual = frit.quantile(arrays.laid_out(rng, device, array), q, **options)
        assert_near(actual, np.quantile(wide(array), q, **options), np.result_type(dtype, 0.5), size=16)
    x, q = put(device, np.float32([-np.inf, 1, 2, np.inf, np.inf]), np.float32([0.125, 0.375, 0.875, 1.5, np.nan]))
    assert_same(frit.quantile(x, q), np.float32([-np.inf, 1.5, np.inf, np.nan, np.nan]))


def test_bincount_and_histogram_follow_numpy(device):
    for rng in few(device, "histogram"):
        labels = rng.integers(0, 9, pick(rng, [0, 1, 300]), pick(rng, [np.uint8, np.int64]))
        weights, least = rng.integers(0, 5, labels.size).astype(float), pick(rng, [0, 20])
        assert_same(frit.bincount(put(device, labels), minlength=least), np.bincount(labels, minlength=least))
        assert_same(
            frit.bincount(*put(device, labels, weights), length=9), np.bincount(labels, weights, 9).astype(float)
        )
        array = pick(rng, [labels, rng.standard_normal(labels.size) * 4, np.float32(labels / 2)])
        bins = pick(rng, [{"bins": 8}, {"bins": 4, "range": (1, 5)}, {"bins": [-1, 0, 0.5, 0.5, 4]}])
        for more in ({}, {"weights": weights}, {"density": True}):
            counts, edges = frit.histogram(put(device, array), **bins, **more)
            expected = np.histogram(array, **bins, **more)
            np.testing.assert_allclose(edges.numpy(), expected[1], rtol=0, atol=1e-14)
            np.testing.assert_allclose(counts.numpy(), expected[0], rtol=1e-6 if "density" in more else 0)
    assert frit.histogram(put(device, np.float32([np.nan, np.inf, 1])), 2, (0, 1))[0].tolist() == [0, 1]


def test_a_long_running_product_is_within_its_roundings(device):
    array = np.random.default_rng(0).uniform(0.9, 1.1, (1027, 1)).astype(np.float32)
    assert_near(frit.cumulative_prod(put(device, array), 0), np.cumprod(wide(array), 0), array.dtype, steps=64)


@pytest.mark.parametrize(("low", "high"), [(0, 1), (-3, 4), (5, 2**40 + 4), (-(2**63), 2**62)])
def test_randint_is_the_whole_part_of_its_range_times_uniform_digits(device, low, high):
    digits = -(-((high - low).bit_length() + 32) // 24)
    fractions = frit.uniform((500, digits), high=2**24, seed=7, device="cpu").tolist()
    numerators = [sum(int(digit) << 24 * i for i, digit in enumerate(each)) for each in fractions]
    expected = [low + (each * (high - low) >> 24 * digits) for each in numerators]
    assert frit.randint(low, high, (2, 250), seed=7, device=device).ravel().tolist() == expected


def test_random_integers_are_even_and_fresh(device):
    counts = np.bincount(frit.randint(0, 6, 1800, dtype=np.uint8, seed=0, device=device).numpy())
    assert len(counts) == 6 and ((counts - 300) ** 2 / 300).sum() < 20.5  # One in 1,000 of fair dice are beyond.
    orders = [frit.permutation(40, device=device).tolist() for _ in range(2)]
    assert orders[0] != orders[1] and sorted(orders[0]) == list(range(40))
    rows = frit.arange(80, device=device).reshape(40, 2)
    assert (frit.permutation(rows, seed=3)[:, 0] // 2).tolist() == frit.permutation(40, seed=3, device="cpu").tolist()


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_norms_take_a_weight_of_any_float_dtype(device, dtype):
    array = normal((3, 40), dtype)
    for own in REALS:
        weight = normal(40, own, seed=1)
        x, w = put(device, array, weight)
        scaled = wide(array) / np.sqrt((wide(array) ** 2).mean(-1, keepdims=True) + 1e-6) * wide(weight)
        assert_close(frit.rms_norm(x, w).numpy(), scaled)
        assert_close(frit.add_rms_norm(x, frit.zeros_like(x), w)[0].numpy(), scaled)
        centred = (wide(array) - wide(array).mean(-1, keepdims=True)) / np.sqrt(
            wide(array).var(-1, keepdims=True) + 1e-5
        )
        assert_close(frit.layer_norm(x, w, w).numpy(), (centred + 1) * wide(weight), size=4 * np.abs(wide(weight)))
