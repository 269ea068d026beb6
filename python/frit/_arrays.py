"""Between tensors and Python's or NumPy's values."""

from array import ArrayType
from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeAlias, cast

import numpy as np
import numpy.typing as npt

from . import _core
from ._core import Device, DType, Stream, Tensor
from ._data_types import ML_DTYPES, DTypeLike, as_dtype, numpy_dtype
from ._dtypes import BLOCK_FORMATS
from ._exchange import SupportsDLPack, from_dlpack

TensorLike: TypeAlias = Tensor | npt.ArrayLike

_copy = _core.Operator("copy")
_concat = _core.Operator("concat")
# NumPy's functions that stand behind Python's operators, and frit's names for them.
_OPERATORS = {"power": "pow", "left_shift": "bitwise_left_shift", "right_shift": "bitwise_right_shift"} | {
    name: name
    for names in (
        ["add", "subtract", "multiply", "divide", "floor_divide", "remainder", "matmul"],
        ["bitwise_and", "bitwise_or", "bitwise_xor", "equal", "not_equal"],
        ["less", "less_equal", "greater", "greater_equal"],
    )
    for name in names
}


def _is_plain_python(value: object, kind: Any = int | float) -> bool:
    if isinstance(value, list | tuple):
        return all(_is_plain_python(each, kind) for each in value)
    return isinstance(value, kind) and not isinstance(value, np.generic)


def _is_block(tensor: Tensor) -> bool:
    return tensor.dtype in BLOCK_FORMATS


def _host_array(value: npt.ArrayLike, real: DType | None) -> npt.NDArray[Any]:
    """Python's floats stay float64 only if `real` asks for some dtype, and its integers must fit an integer one."""
    array = np.frombuffer(value, np.uint8) if isinstance(value, bytes) else np.asarray(value)
    if real is not None and "int" in real.name and _is_plain_python(value, int):
        try:
            return np.asarray(value, real.name)
        except OverflowError as error:
            raise ValueError(str(error)) from None
    if array.dtype.name not in DType.__members__:
        raise TypeError(f"cannot make a tensor from {type(value).__name__} with elements of type {array.dtype}")
    return array.astype(np.float32) if real is None and array.dtype == np.float64 and _is_plain_python(value) else array


def _upload(array: npt.NDArray[Any], device: Device | str | None) -> Tensor:
    native = array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
    raw = np.ascontiguousarray(native).reshape(-1).view(np.uint8)
    return _core.from_host(raw, array.shape, DType[array.dtype.name], device)


def asarray(
    obj: TensorLike, /, *, dtype: DTypeLike | None = None, device: Device | str | None = None, copy: bool | None = None
) -> Tensor:
    """A tensor with the values of an array of any library, nested lists, a number or bytes.

    Python's floats become float32. A tensor that already has the dtype and the device is returned as it is, and all
    else is copied. `copy=True` copies that too, and `copy=False` shares an array's memory or raises ValueError.
    """
    dtype = None if dtype is None else as_dtype(dtype)
    if copy is False and isinstance(obj, ArrayType | bytearray | memoryview):
        obj = np.asarray(obj)
    if isinstance(obj, Tensor):
        source = obj
    elif hasattr(obj, "__dlpack__") and (copy is False or not isinstance(obj, np.ndarray)):
        source, copy = from_dlpack(cast(SupportsDLPack, obj)), copy is not False
    elif copy is False:
        raise ValueError(f"asarray: a {type(obj).__name__} becomes a tensor only by a copy")
    else:
        source, copy = _upload(_host_array(obj, dtype), device), None
    moves = device is not None and source.device != Device(str(device))
    converts = dtype is not None and dtype != source.dtype
    if copy is False and (moves or converts):
        raise ValueError(f"asarray: {source.dtype.name} on {source.device} needs a copy to change its dtype or device")
    if copy and not moves and not converts:
        copied: Tensor = _copy(source, None)
        return copied
    moved = source.to(device) if moves and device is not None else source
    return moved.astype(dtype) if converts and dtype is not None else moved


def as_operand(value: npt.ArrayLike, beside: Tensor | None) -> Tensor:
    """Host values go to the device of the tensor beside them. Python's floats are float32 only beside narrow ones."""
    if beside is None or (hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)):
        return asarray(value)
    narrow = beside.dtype in (DType.float16, DType.float32, *ML_DTYPES)
    return _upload(_host_array(value, None if narrow else DType.float64), beside.device)


def as_tensors(*values: TensorLike) -> list[Tensor]:
    """As the operands of one operator: host values go beside the first tensor."""
    first = next((value for value in values if isinstance(value, Tensor)), None)
    return [value if isinstance(value, Tensor) else as_operand(value, first) for value in values]


def to_numpy(tensor: Tensor) -> npt.NDArray[Any]:
    array = np.empty(tensor.shape, numpy_dtype(tensor.dtype))
    _core.read_into(tensor, array.reshape(-1).view(np.uint8))
    return array


def as_numpy(tensor: Tensor, dtype: npt.DTypeLike | None, copy: bool | None) -> npt.NDArray[Any]:
    """NumPy comes here when the buffer protocol cannot serve it."""
    if copy is False:
        Stream.current(tensor.device).synchronize()
        raise ValueError(f"{tensor.dtype.name} on {tensor.device} becomes a NumPy array only by a copy")
    return np.asarray(to_numpy(tensor), dtype)


def call_ufunc(ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
    """`array + tensor` stays with the tensor. `array += tensor` and NumPy's other functions work on the host."""
    if method == "__call__" and not options and ufunc.__name__ in _OPERATORS:
        return getattr(import_module("frit"), _OPERATORS[ufunc.__name__])(*inputs)
    if any(isinstance(each, Tensor) for each in options.get("out", ())):
        return NotImplemented

    def on_host(value: Any) -> Any:
        return np.asarray(value) if isinstance(value, Tensor) else value

    return getattr(ufunc, method)(*map(on_host, inputs), **{name: on_host(each) for name, each in options.items()})


def _readable(tensor: Tensor) -> npt.NDArray[Any]:
    return to_numpy(tensor.astype(DType.float32) if tensor.dtype in ML_DTYPES else tensor)


def to_list(tensor: Tensor) -> Any:
    return _readable(tensor).tolist()


def _rebuild(raw: npt.NDArray[np.uint8], shape: tuple[int, ...], dtype: str, device: str) -> Tensor:
    return _core.from_host(raw, shape, DType[dtype], device)


def reduce(tensor: Tensor) -> tuple[Callable[..., Tensor], tuple[Any, ...]]:
    """For `pickle` and `copy`."""
    raw = np.empty(tensor.nbytes, np.uint8)
    _core.read_into(tensor, raw)
    return _rebuild, (raw, tensor.shape, tensor.dtype.name, tensor.device.id)


def _corners(tensor: Tensor, edge: int) -> Tensor:
    """The entries that a summary shows, and one more on each long axis so that NumPy still marks the gap."""
    for axis, extent in enumerate(tensor.shape):
        if extent > 2 * edge + 1:
            before = (slice(None),) * axis
            tensor = _concat([tensor[*before, : edge + 1], tensor[*before, extent - edge :]], axis, None)
    return tensor


def describe(tensor: Tensor) -> str:
    """The values as NumPy's print options have them. Of a large tensor, only those shown leave the device."""
    details = f"dtype={tensor.dtype.name}, device='{tensor.device}'{', packed=True' if tensor.is_packed else ''}"
    if _is_block(tensor) or tensor.size == 0 or Stream.current(tensor.device).is_capturing:
        return f"Tensor(shape={tensor.shape}, {details})"
    options = np.get_printoptions()
    large = tensor.size > options["threshold"]
    values = _readable(_corners(tensor, options["edgeitems"]) if large else tensor)
    text = np.array2string(values, separator=", ", prefix="Tensor(", threshold=0 if large else None)
    return f"Tensor({text}, {f'shape={tensor.shape}, ' if large else ''}{details})"
