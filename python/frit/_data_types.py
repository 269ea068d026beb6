"""What stands for a dtype, and the array API standard's questions about dtypes."""

from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from . import _core
from ._core import DType, Tensor
from ._dtypes import BLOCK_FORMATS

DTypeLike: TypeAlias = DType | str | type | np.dtype[Any]

ML_DTYPES = (DType.bfloat16, DType.float8_e4m3fn, DType.float8_e5m2)
_SIGNED = {DType.int8, DType.int16, DType.int32, DType.int64}
_UNSIGNED = {DType.uint8, DType.uint16, DType.uint32, DType.uint64}
_REALS = {DType.float16, DType.float32, DType.float64, *ML_DTYPES}
_KINDS = {
    "bool": {DType.bool},
    "signed integer": _SIGNED,
    "unsigned integer": _UNSIGNED,
    "integral": _SIGNED | _UNSIGNED,
    "real floating": _REALS,
    "complex floating": set(),
    "numeric": _SIGNED | _UNSIGNED | _REALS,
}
# These have 8 bits in frit's C and Nushell, and 8 bytes in NumPy.
_AMBIGUOUS_NAMES = ("i8", "u8")


def find_dtype(value: object) -> DType | None:
    """frit's dtype for one of NumPy's, for `bool`, `int` or `float` as NumPy takes them, or for a name."""
    if isinstance(value, DType):
        return value
    if isinstance(value, str):
        if value in _AMBIGUOUS_NAMES:
            return None
        with suppress(ValueError):
            return DType.__members__.get(value) or _core.parse_dtype(value)
    if isinstance(value, str | type | np.dtype):
        with suppress(TypeError, ValueError, SyntaxError):
            return DType.__members__.get(np.dtype(value).name)
    return None


def as_dtype(value: object) -> DType:
    dtype = find_dtype(value)
    if dtype is None:
        raise TypeError(f"dtype is {value!r}, expected a dtype such as frit.float32, numpy.int8 or 'float16'")
    return dtype


def numpy_dtype(dtype: DType) -> np.dtype[Any]:
    if dtype in BLOCK_FORMATS:
        raise TypeError(f"NumPy has no dtype for {dtype.name}: call dequantize or to_blocks first")
    if dtype in ML_DTYPES:
        import ml_dtypes  # noqa: F401  Importing it teaches NumPy the name.
    return np.dtype(dtype.name)


def _dtype_of(value: DTypeLike | Tensor) -> DType:
    return value.dtype if isinstance(value, Tensor) else as_dtype(value)


def isdtype(dtype: DTypeLike, kind: DTypeLike | tuple[DTypeLike, ...]) -> bool:
    """Whether `dtype` is of a kind, or of one of several.

    A kind is a dtype, "bool", "signed integer", "unsigned integer", "integral", "real floating", "complex floating" or
    "numeric".
    """
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if not isinstance(kind, str):
        return as_dtype(dtype) is as_dtype(kind)
    if kind not in _KINDS:
        raise ValueError(f"isdtype: kind is {kind!r}, expected a dtype or one of {', '.join(map(repr, _KINDS))}")
    return as_dtype(dtype) in _KINDS[kind]


def can_cast(from_: DTypeLike | Tensor, to: DTypeLike, /) -> bool:
    """Whether promotion takes the first dtype, or that of a tensor, to the second."""
    return _core.result_type(_dtype_of(from_), as_dtype(to)) is as_dtype(to)


class FloatInfo(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


class IntegerInfo(NamedTuple):
    bits: int
    max: int
    min: int
    dtype: DType


def finfo(type: DTypeLike | Tensor, /) -> FloatInfo:
    """The limits of a float dtype, or of a tensor's: `bits`, `eps`, `max`, `min` and `smallest_normal`."""
    import ml_dtypes

    dtype = _dtype_of(type)
    if dtype not in _REALS:
        raise ValueError(f"finfo: {dtype.name} is not a float dtype")
    limits = ml_dtypes.finfo(numpy_dtype(dtype))  # type: ignore[no-untyped-call]
    extremes = map(float, (limits.eps, limits.max, limits.min, limits.smallest_normal))
    return FloatInfo._make((limits.bits, *extremes, dtype))


def iinfo(type: DTypeLike | Tensor, /) -> IntegerInfo:
    """The limits of an integer dtype, or of a tensor's: `bits`, `max` and `min`."""
    dtype = _dtype_of(type)
    if not isdtype(dtype, "integral"):
        raise ValueError(f"iinfo: {dtype.name} is not an integer dtype")
    limits = np.iinfo(numpy_dtype(dtype))
    return IntegerInfo(limits.bits, limits.max, limits.min, dtype)
