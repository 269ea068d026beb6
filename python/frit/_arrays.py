"""Between tensors and NumPy's arrays."""

import os
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from . import _core
from ._core import Device, DType, Tensor

TensorLike: TypeAlias = Tensor | npt.ArrayLike


def _is_plain_python(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain_python, value))
    return not isinstance(value, np.ndarray | np.generic)


def _host_array(value: npt.ArrayLike, dtype: DType | None) -> npt.NDArray[Any]:
    if isinstance(value, bytes):
        return np.frombuffer(value, np.uint8)
    array = np.asarray(value)
    if dtype is None and array.dtype == np.float64 and _is_plain_python(value):
        return array.astype(np.float32)
    return array.astype(array.dtype.newbyteorder("="), copy=False) if not array.dtype.isnative else array


def asarray(obj: TensorLike, /, *, dtype: DType | None = None, device: Device | str | None = None) -> Tensor:
    """A tensor with the values of an array, nested lists, a number or bytes. Python's floats become float32.

    A tensor that already has the dtype and the device is returned as it is. Everything else is copied.
    """
    if isinstance(obj, Tensor):
        tensor = obj if device is None else obj.to(device)
    else:
        array = _host_array(obj, dtype)
        if array.dtype.name not in DType.__members__:
            raise TypeError(f"cannot make a tensor from {type(obj).__name__} with elements of type {array.dtype}")
        raw = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        tensor = _core.from_host(raw, array.shape, DType[array.dtype.name], device)
    return tensor if dtype is None or dtype == tensor.dtype else tensor.astype(dtype)


def to_numpy(tensor: Tensor) -> npt.NDArray[Any]:
    if tensor.dtype.name.startswith("q"):
        raise TypeError(f"NumPy has no dtype for {tensor.dtype.name}: call dequantize or to_blocks first")
    if tensor.dtype == DType.bfloat16:
        import ml_dtypes  # noqa: F401  Importing it teaches NumPy the name.
    array = np.empty(tensor.shape, np.dtype(tensor.dtype.name))
    _core.read_into(tensor, array.reshape(-1).view(np.uint8))
    return array


def save(
    path: str | os.PathLike[str],
    value: Mapping[str, TensorLike],
    overwrite: bool = False,
    *,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Write named tensors to a .safetensors file. If that fails, what was at `path` is untouched."""
    if not isinstance(value, Mapping):
        raise TypeError(f"save: value is a {type(value).__name__}, expected a dict of tensors")
    tensors = {name: each if isinstance(each, Tensor) else asarray(each, device="cpu") for name, each in value.items()}
    _core.save(path, tensors, overwrite, dict(metadata or {}))
