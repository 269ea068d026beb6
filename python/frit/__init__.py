"""Tensor and fused transformer operators on the CPU and GPUs, and a language model runner built from them."""

import math

from . import _core, _dtypes, _ops, _schemas
from ._arrays import TensorLike, asarray
from ._compiling import Compiled, compile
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
from ._dtypes import *  # noqa: F403
from ._exchange import from_dlpack
from ._files import load, save
from ._ops import *  # noqa: F403
from ._schemas import TensorSpec, describe_operators, find_operator, infer, load_packages
from ._testing import force_decompositions

# isort: split
# This `repeat` takes the place of the operator's, and also takes a count for each entry.
from ._conveniences import empty_like, full_like, ones_like, repeat, zeros_like

__version__ = _core.version()

e, inf, nan, pi = math.e, math.inf, math.nan, math.pi
newaxis = None

__all__ = [
    "Answer",
    "Batch",
    "Compiled",
    "DType",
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
    "absent_backends",
    "asarray",
    "broadcast_to",
    "compile",
    "convert",
    "describe_operators",
    "devices",
    "empty",
    "empty_like",
    "expand_dims",
    "find_operator",
    "flip",
    "force_decompositions",
    "from_dlpack",
    "full_like",
    "infer",
    "load",
    "load_packages",
    "matrix_transpose",
    "ones_like",
    "permute_dims",
    "repeat",
    "reshape",
    "result_type",
    "save",
    "seed",
    "set_thread_count",
    "squeeze",
    "thread_count",
    "zeros_like",
]
__all__ += _dtypes.__all__
__all__ += _ops.__all__

# The operators of packages are attributes too. Type checkers see them through `find_operator`.
globals()["__getattr__"] = _schemas.package_attribute
