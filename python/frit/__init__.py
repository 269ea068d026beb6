"""Tensor and fused transformer operators on the CPU and GPUs, and a language model runner built from them."""

import math
import typing

if typing.TYPE_CHECKING:
    # A type checker keeps the first meaning of a name, and the operators of these names have other signatures.
    from ._conveniences import permutation
    from ._statistics import bincount, histogram

from . import _core, _dtypes, _inspection, _ops, _schemas
from ._arrays import TensorLike, asarray
from ._compiling import Compiled, compile
from ._contractions import einsum, tensordot
from ._core import (
    Answer,
    Batch,
    Device,
    DType,
    Engine,
    EngineStats,
    Generation,
    Graph,
    Group,
    Logprob,
    Model,
    Request,
    Session,
    Stream,
    Tensor,
    Tokenizer,
    Usage,
    absent_backends,
    broadcast_to,
    convert,
    devices,
    empty,
    expand_dims,
    flip,
    matrix_transpose,
    permute_dims,
    reshape,
    result_type,
    seed,
    set_thread_count,
    squeeze,
    thread_count,
)
from ._data_types import DTypeLike, can_cast, finfo, iinfo, isdtype
from ._dtypes import *  # noqa: F403
from ._exchange import from_dlpack
from ._files import load, save
from ._inspection import __array_namespace_info__
from ._ops import *  # type: ignore[assignment]  # noqa: F403
from ._schemas import TensorSpec, describe_operators, find_operator, infer, load_packages
from ._sets import nonzero, unique_all, unique_counts, unique_inverse, unique_values
from ._testing import force_decompositions
from ._views import broadcast_arrays, meshgrid, moveaxis, split, unstack

# isort: split
# Some of these take the place of an operator, as the standard's or NumPy's function has further arguments.
from ._conveniences import (
    allclose,
    astype,
    conj,
    empty_like,
    full_like,
    imag,
    ones_like,
    permutation,
    positive,
    real,
    repeat,
    zeros_like,
)
from ._statistics import bincount, histogram, median, quantile

__version__ = _core.version()
__array_api_version__ = _inspection.API_VERSIONS[-1]

e, inf, nan, pi = math.e, math.inf, math.nan, math.pi
newaxis = None

__all__ = [
    "Answer",
    "Batch",
    "Compiled",
    "DType",
    "DTypeLike",
    "Device",
    "Engine",
    "EngineStats",
    "Generation",
    "Graph",
    "Group",
    "Logprob",
    "Model",
    "Request",
    "Session",
    "Stream",
    "Tensor",
    "TensorLike",
    "TensorSpec",
    "Tokenizer",
    "Usage",
    "__array_namespace_info__",
    "absent_backends",
    "allclose",
    "asarray",
    "astype",
    "bincount",
    "broadcast_arrays",
    "broadcast_to",
    "can_cast",
    "compile",
    "conj",
    "convert",
    "describe_operators",
    "devices",
    "einsum",
    "empty",
    "empty_like",
    "expand_dims",
    "find_operator",
    "finfo",
    "flip",
    "force_decompositions",
    "from_dlpack",
    "full_like",
    "histogram",
    "iinfo",
    "imag",
    "infer",
    "isdtype",
    "load",
    "load_packages",
    "matrix_transpose",
    "median",
    "meshgrid",
    "moveaxis",
    "nonzero",
    "ones_like",
    "permutation",
    "permute_dims",
    "positive",
    "quantile",
    "real",
    "repeat",
    "reshape",
    "result_type",
    "save",
    "seed",
    "set_thread_count",
    "split",
    "squeeze",
    "tensordot",
    "thread_count",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
    "unstack",
    "zeros_like",
]
__all__ += _dtypes.__all__
__all__ += _ops.__all__

# The operators of packages are attributes too. Type checkers see them through `find_operator`.
globals()["__getattr__"] = _schemas.package_attribute
