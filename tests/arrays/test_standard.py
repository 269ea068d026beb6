"""The array API standard 2024.12 against array-api-strict: its names, and its functions that are not elementwise."""

import array
import inspect
import itertools

import array_api_strict as strict
import numpy as np
import pytest
from array_api_strict import _elementwise_functions

import frit
from support.arrays import INTEGERS, cases, pick, values
from support.standard import BOOL, DTYPES, F32, F64, NUMERIC, actual_of, assert_agree, expected_of
from support.tensors import put

LATER_VERSIONS = {"broadcast_shapes", "isin"}
FUNCTIONS = {
    name for name in strict.__all__ if inspect.isfunction(getattr(strict, name, None)) and "strict" not in name
} - LATER_VERSIONS
KINDS = ["bool", "signed integer", "unsigned integer", "integral", "real floating", "complex floating", "numeric"]


class Draw:
    """The random parts of one call, round one array `x`."""

    def __init__(self, rng, dtypes=DTYPES, rank=0, extent=0, whole=False):
        """`rank` and `extent` are the least. With `whole`, sums and products are exact in any order."""
        self.rng, self.whole, self.dtype = rng, whole, pick(rng, dtypes)
        self.shape = tuple(pick(rng, [extent, 1, 2, 3, 3, 4, 5]) for _ in range(rng.integers(rank, 4)))
        self.x, self.rank = self.array(self.shape), len(self.shape)

    def array(self, shape, dtype=None):
        dtype = dtype or self.dtype
        return (
            np.asarray(self.rng.integers(-1, 3, shape)).astype(dtype) if self.whole else values(self.rng, shape, dtype)
        )

    def integer(self, low, high):
        return int(self.rng.integers(low, high))

    def integers(self, low, high, count):
        return tuple(self.integer(low, high) for _ in range(count))

    def flag(self):
        return bool(self.rng.integers(2))

    def axis(self, more=0):
        return self.integer(-self.rank - more, self.rank + more)

    def axes(self, count=None):
        chosen = self.rng.permutation(self.rank)[: self.integer(0, self.rank + 1) if count is None else count]
        return tuple(int(axis) - self.rank * self.flag() for axis in chosen)

    def any_axes(self):
        return pick(self.rng, [None, self.axes(), self.axis() if self.rank else None])

    def along(self, axis, extent):
        """The shape of `x`, but on one axis."""
        return tuple(extent if i == axis % self.rank else each for i, each in enumerate(self.shape))


def call(*arguments, **options):
    return arguments, options


def reduced(d, **options):
    return call(d.x, axis=d.any_axes(), keepdims=d.flag(), **options)


def running(d):
    return call(d.x, axis=d.axis(), include_initial=d.flag(), dtype=pick(d.rng, [None, d.dtype, F64]))


def clipped(d):
    low = np.abs(d.array(d.shape[-1:])) % 2
    return call(d.x, pick(d.rng, [None, 0, np.asarray(low)]), max=pick(d.rng, [None, 1]))


def joined(d):
    axis = d.axis()
    return call([d.x, d.array(d.along(axis, 2))], axis=pick(d.rng, [axis, None]))


def differenced(d):
    axis = d.axis()
    ends = {name: d.array(d.along(axis, d.integer(0, 3))) for name in ("prepend", "append") if d.flag()}
    return call(d.x, axis=axis, n=d.integer(bool(ends), 5), **ends)


def repeated(d):
    axis = d.axis()
    return call(d.x, pick(d.rng, [2, d.rng.integers(0, 3, d.shape[axis])]), axis=axis)


def rolled(d):
    axes = d.axes(d.integer(1, d.rank + 1))
    return pick(
        d.rng,
        [
            call(d.x, d.integer(-9, 9), axis=pick(d.rng, [None, axes])),
            call(d.x, d.integers(-9, 9, len(axes)), axis=axes),
        ],
    )


def searched(d):
    x1 = d.array(d.integer(0, 40))
    sorting = {"sorter": np.argsort(x1)} if d.flag() else {}
    return call(x1 if sorting else np.sort(x1), d.x, side=pick(d.rng, ["left", "right"]), **sorting)


def taken(d, shape_of):
    axis = d.axis()
    return call(d.x, d.rng.integers(-d.shape[axis], d.shape[axis], shape_of(axis)), axis=axis)


def contracted(d):
    count = d.integer(0, d.rank + 1)
    if d.flag():
        return call(d.x, d.array((*d.shape[d.rank - count :], 2)), axes=count)
    axes = d.axes(count)
    return call(d.x, d.array((2, *(d.shape[axis] for axis in axes))), axes=(axes, tuple(range(1, count + 1))))


def moved(d):
    count = d.integer(0, d.rank + 1)
    return call(d.x, d.axes(count), d.axes(count)) if d.flag() else call(d.x, d.axis(), d.axis())


REAL, EXACT = {"dtypes": [F32, F64]}, {"dtypes": NUMERIC, "whole": True}
# Each name has the options of its `Draw`, and its arguments.
CALLS = {
    "arange": ({"dtypes": NUMERIC}, lambda d: call(d.integer(0, 9), d.integer(0, 40), d.integer(1, 4), dtype=d.dtype)),
    "asarray": ({"whole": True}, lambda d: call(pick(d.rng, [d.x, d.x.tolist()]), dtype=d.dtype)),
    "eye": ({}, lambda d: call(*d.integers(0, 5, d.integer(1, 3)), k=d.integer(-5, 6), dtype=d.dtype)),
    "full": ({}, lambda d: call(d.shape, d.dtype.type(3).item(), dtype=d.dtype)),
    "full_like": ({}, lambda d: call(d.x, d.dtype.type(3).item())),
    "linspace": (REAL, lambda d: call(-1.5, d.integer(-4, 9), d.integer(0, 9), dtype=d.dtype, endpoint=d.flag())),
    "meshgrid": ({"dtypes": NUMERIC}, lambda d: call(*map(d.array, d.shape), indexing=pick(d.rng, ["xy", "ij"]))),
    **dict.fromkeys(["ones", "zeros"], ({}, lambda d: call(d.shape, dtype=d.dtype))),
    **dict.fromkeys(["ones_like", "zeros_like"], ({}, lambda d: call(d.x, dtype=pick(d.rng, [None, F32])))),
    **dict.fromkeys(["tril", "triu"], ({"rank": 2}, lambda d: call(d.x, k=d.integer(-5, 6)))),
    "astype": ({"whole": True}, lambda d: call(np.asarray(abs(d.x)), pick(d.rng, [BOOL, F32, F64]), copy=d.flag())),
    "clip": (EXACT, clipped),
    "take": ({"rank": 1, "extent": 1}, lambda d: taken(d, lambda axis: 7)),
    "take_along_axis": ({"rank": 1, "extent": 1}, lambda d: taken(d, lambda axis: d.along(axis, 7))),
    "matmul": (EXACT | {"rank": 1}, lambda d: call(d.x, d.array(d.shape[-1:] + pick(d.rng, [(), (3,)])))),
    "matrix_transpose": ({"rank": 2}, lambda d: call(d.x)),
    "tensordot": (EXACT, contracted),
    "vecdot": (EXACT | {"rank": 1}, lambda d: call(d.x, d.array((2, *d.shape)), axis=d.integer(-d.rank, 0))),
    "broadcast_arrays": ({}, lambda d: call(d.x, d.array((2, *[1] * d.rank), F32))),
    "broadcast_to": ({}, lambda d: call(d.x, (2, *(3 if extent == 1 else extent for extent in d.shape)))),
    "concat": ({"rank": 1}, joined),
    "expand_dims": ({}, lambda d: call(d.x, axis=d.axis(1))),
    "flip": ({}, lambda d: call(d.x, axis=d.any_axes())),
    "moveaxis": ({"rank": 1}, moved),
    "permute_dims": ({}, lambda d: call(d.x, d.axes(d.rank))),
    "repeat": ({"rank": 1}, repeated),
    "reshape": ({"extent": 1}, lambda d: call(d.x, (-1, *d.shape[:1]), copy=pick(d.rng, [None, True]))),
    "roll": ({"rank": 1}, rolled),
    "squeeze": ({}, lambda d: call(d.x[None, ..., None], pick(d.rng, [0, -1, (0, -1)]))),
    "stack": ({}, lambda d: call((d.x, d.array(d.shape)), axis=d.axis(1))),
    "tile": ({}, lambda d: call(d.x, tuple(pick(d.rng, [0, 1, 2, 2, 3, 5]) for _ in range(d.integer(0, 4))))),
    "unstack": ({"rank": 1}, lambda d: call(d.x, axis=d.axis())),
    **dict.fromkeys(
        ["argmax", "argmin"],
        (
            {"dtypes": NUMERIC, "rank": 1, "extent": 1},
            lambda d: call(d.x, axis=pick(d.rng, [None, d.axis()]), keepdims=d.flag()),
        ),
    ),
    **dict.fromkeys(["all", "any", "count_nonzero"], ({}, reduced)),
    "nonzero": ({"rank": 1}, lambda d: call(d.x)),
    "searchsorted": ({"dtypes": NUMERIC, "rank": 1}, searched),
    "where": ({}, lambda d: call(d.array(d.shape, BOOL), d.x, pick(d.rng, [d.array(()), d.dtype.type(3).item()]))),
    **{f"unique_{part}": ({}, lambda d: call(d.x)) for part in ("all", "counts", "inverse", "values")},
    **dict.fromkeys(
        ["argsort", "sort"], ({"dtypes": NUMERIC, "rank": 1}, lambda d: call(d.x, axis=d.axis(), descending=d.flag()))
    ),
    **dict.fromkeys(["cumulative_sum", "cumulative_prod"], (EXACT | {"rank": 1}, running)),
    **dict.fromkeys(["max", "min"], ({"dtypes": NUMERIC, "extent": 1}, reduced)),
    "mean": (REAL | {"whole": True}, reduced),
    **dict.fromkeys(["std", "var"], (REAL | {"whole": True}, lambda d: reduced(d, correction=d.integer(0, 2)))),
    **dict.fromkeys(["prod", "sum"], (EXACT, lambda d: reduced(d, dtype=pick(d.rng, [None, d.dtype])))),
    "diff": ({"dtypes": NUMERIC, "rank": 1}, differenced),
}
# These give no values to compare, and have tests of their own below.
OTHERS = {"__array_namespace_info__", "can_cast", "empty", "empty_like", "finfo", "from_dlpack", "iinfo", "isdtype"}
OTHERS |= {"result_type"}


def test_every_function_has_a_test():
    assert FUNCTIONS - set(CALLS) - OTHERS - set(vars(_elementwise_functions)) == set()


@pytest.mark.parametrize("name", CALLS)
def test_each_function_agrees_with_the_reference(device, name):
    drawing, make = CALLS[name]
    for rng in cases(name, 6 if "software" in device.features else 40):
        arguments, options = make(Draw(rng, **drawing))
        expected = expected_of(name, arguments, options)
        if name == "unique_values":  # The standard leaves their order open.
            expected = strict.asarray(np.sort(np.from_dlpack(expected)))
        placing = {"device": device} if "device" in inspect.signature(getattr(strict, name)).parameters else {}
        actual = actual_of(name, arguments, options | placing, rng, device)
        assert_agree(actual, expected, steps=8 if name in ("linspace", "mean", "std", "var") else 0, floor=1)


def test_every_signature_takes_what_the_references_does():
    for name in FUNCTIONS:
        function, wanted = getattr(frit, name), inspect.signature(getattr(strict, name)).parameters.values()
        if hasattr(function, "__nb_signature__"):
            assert all(f"{each.name}:" in function.__doc__ for each in wanted if each.kind == each.KEYWORD_ONLY), name
            continue
        ours = inspect.signature(function).parameters
        for place, each in enumerate(wanted):
            own = (
                ours[each.name]
                if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
                else [*ours.values()][place]
            )
            assert each.kind == each.KEYWORD_ONLY or list(ours).index(own.name) == place, (name, each)
            assert own.default == each.default or "UNDEF" in repr(each.default), (name, each)


def test_a_tensor_has_every_attribute_and_the_namespace_every_constant():
    x, internal = frit.ones(1), {"__annotations__", "__buffer__", "__slots__", "__weakref__"}
    wanted = {name for name in vars(type(strict.ones(1))) if name.startswith("__") or not name.startswith("_")}
    assert [name for name in wanted - internal if not hasattr(type(x), name)] == []
    assert x.__array_namespace__() is x.__array_namespace__(api_version=frit.__array_api_version__) is frit
    assert (frit.__array_api_version__, complex(x[0]), frit.newaxis) == ("2024.12", 1, None)
    np.testing.assert_array_equal(*([xp.e, xp.inf, xp.nan, xp.pi] for xp in (frit, strict)))
    with pytest.raises(ValueError, match=r"api_version is '2020\.10'"):
        x.__array_namespace__(api_version="2020.10")


def test_questions_about_dtypes_get_the_references_answers():
    pairs = [(getattr(frit, dtype.name), getattr(strict, dtype.name)) for dtype in DTYPES]
    for ours, theirs in pairs:
        for kind in [*KINDS, ("bool", "real floating")]:
            assert frit.isdtype(ours, kind) == strict.isdtype(theirs, kind)
        limits = "finfo" if "float" in ours.name else "iinfo" if "int" in ours.name else None
        for given in [ours, frit.zeros(1, dtype=ours)] if limits else []:
            *numbers, dtype = getattr(frit, limits)(given)._asdict().items()
            reference = getattr(strict, limits)(theirs)
            assert dtype == ("dtype", ours)
            assert [(each, type(each)) for _, each in numbers] == [
                (getattr(reference, name), type(getattr(reference, name))) for name, _ in numbers
            ]
    for (a, strict_a), (b, strict_b) in itertools.product(pairs, repeat=2):
        assert frit.can_cast(a, b) == np.can_cast(a.name, b.name)
        assert frit.isdtype(a, b) == (a is b)
        if strict.can_cast(strict_a, strict_b):
            assert frit.result_type(a, frit.zeros(1, dtype=b), True if b is frit.bool else 1) is b
    assert frit.finfo(frit.bfloat16)[:2] == (16, 2**-7)
    for question, dtype in [(frit.finfo, frit.int8), (frit.iinfo, frit.bool), (frit.iinfo, frit.q8_0)]:
        with pytest.raises(ValueError, match=f"{dtype.name} is not a"):
            question(dtype)


def test_inspection_describes_what_calls_do(device):
    info, reference = frit.__array_namespace_info__(), strict.__array_namespace_info__()
    assert device in info.devices() and info.default_device() == frit.ones(1).device
    for kind in [None, *KINDS]:
        wanted = {name: getattr(frit, name) for name in reference.dtypes(kind=kind) if "complex" not in name}
        assert info.dtypes(device=device, kind=kind) == wanted
    made = {"real floating": frit.asarray(1.0), "integral": frit.asarray(1), "indexing": frit.argmax(frit.ones(1))}
    assert info.default_dtypes(device=device) == {kind: each.dtype for kind, each in made.items()}
    assert info.capabilities().keys() == reference.capabilities().keys()
    deepest = frit.empty_like(frit.empty([1] * info.capabilities()["max dimensions"], dtype=frit.int8, device=device))
    assert (deepest.dtype, deepest.device) == (frit.int8, device)
    with pytest.raises(ValueError):
        deepest[None]


def test_copies_are_made_and_avoided_as_asked(device):
    x = frit.zeros(2, device=device)
    assert frit.astype(x, x.dtype, copy=False) is x
    for copy in (frit.astype(x, x.dtype), x.astype(x.dtype, copy=True), frit.positive(x), frit.real(x), frit.conj(x)):
        copy += 1
    assert x.to_device("cpu", stream=frit.Stream.current(device)).tolist() == frit.imag(x + 1).tolist() == [0, 0]
    assert frit.astype(x, frit.int8, device="cpu").device == "cpu"
    buffer = array.array("i", [1, 2])
    frit.asarray(buffer, copy=False)[0] = 5
    assert list(buffer) == frit.from_dlpack(strict.asarray([5, 2])).tolist()


def test_shifts_are_operators_too(device):
    for dtype in INTEGERS[::3]:
        expected = np.array([1, 6, 100], dtype)
        x = put(device, expected)
        for each in (x, expected):
            each <<= 1
            each >>= (each >> 3 << 1) % 3
        assert (x.tolist(), (1 << x % 5).tolist()) == (expected.tolist(), (1 << expected % 5).tolist())


def test_the_special_cases_that_the_reference_leaves_to_numpy(device):
    x = put(device, np.float32([1, 2]))
    assert all(frit.isnan(spread(x, correction=c)) for spread in (frit.var, frit.std) for c in (2, 2.5))
    with pytest.raises(IndexError, match="cannot add axis 2"):
        frit.expand_dims(x, axis=2)
    with pytest.raises(ValueError, match="rank 0"):
        frit.nonzero(x[0])
