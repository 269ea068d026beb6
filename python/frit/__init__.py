"""Tensor and fused transformer operators on the CPU and GPUs, and a language model runner built from them."""

from . import _core, _ops
from ._arrays import TensorLike, asarray, save
from ._core import (
    Device,
    DType,
    Generation,
    Graph,
    Model,
    Session,
    Stream,
    Tensor,
    Tokenizer,
    absent_backends,
    broadcast_to,
    convert,
    devices,
    empty,
    load,
    permute_dims,
    reshape,
    set_thread_count,
    thread_count,
)
from ._ops import *  # noqa: F403
from ._testing import force_decompositions

__version__ = _core.version()

bool = DType.bool
uint8 = DType.uint8
uint16 = DType.uint16
uint32 = DType.uint32
uint64 = DType.uint64
int8 = DType.int8
int16 = DType.int16
int32 = DType.int32
int64 = DType.int64
float16 = DType.float16
bfloat16 = DType.bfloat16
float32 = DType.float32
float64 = DType.float64
q4_0 = DType.q4_0
q4_1 = DType.q4_1
q5_0 = DType.q5_0
q5_1 = DType.q5_1
q8_0 = DType.q8_0
q2_k = DType.q2_k
q3_k = DType.q3_k
q4_k = DType.q4_k
q5_k = DType.q5_k
q6_k = DType.q6_k

__all__ = [
    "DType",
    "Device",
    "Generation",
    "Graph",
    "Model",
    "Session",
    "Stream",
    "Tensor",
    "TensorLike",
    "Tokenizer",
    "absent_backends",
    "asarray",
    "broadcast_to",
    "convert",
    "devices",
    "empty",
    "force_decompositions",
    "load",
    "permute_dims",
    "reshape",
    "save",
    "set_thread_count",
    "thread_count",
]
__all__ += _ops.__all__
