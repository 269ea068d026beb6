"""Registers an operator with PyTorch. It then runs on PyTorch's memory and current stream."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch

from . import _core
from ._core import Device, DType, Stream, Tensor
from ._exchange import foreign_stream

Outputs = Callable[..., list[tuple[Sequence[int], torch.dtype]]]

_DTYPES = {getattr(torch, name): dtype for name, dtype in DType.__members__.items() if hasattr(torch, name)}
_streams: set[Stream] = set()


@cache
def _device(device: torch.device) -> Device:
    return Device(str(device))


def _borrowed(name: str, value: Any) -> Any:
    """It holds no reference: PyTorch's allocator keeps memory valid for the work already on the current stream."""
    if not isinstance(value, torch.Tensor):
        return value
    if value.dtype not in _DTYPES:
        raise TypeError(f"{name}: frit has no dtype for {value.dtype}")
    return _core.borrow(value.data_ptr(), value.shape, value.stride(), _DTYPES[value.dtype], _device(value.device))


def _current_stream(device: torch.device) -> Stream:
    if device.type == "cpu":
        return Stream.current("cpu")
    stream = foreign_stream(_device(device), torch.cuda.current_stream(device).cuda_stream)
    _streams.add(stream)
    return stream


def synchronize() -> None:
    """Wait for the CUDA streams that these operators ran on, and raise any fault that a kernel met."""
    for stream in list(_streams):
        stream.synchronize()


def _refuse_gradient(name: str) -> Callable[..., None]:
    def backward(*_: Any) -> None:
        raise RuntimeError(f"frit.torch.{name} has no gradient: call it under torch.no_grad() or inference_mode()")

    return backward


def define(name: str, schema: str, updated: list[str], outputs: Outputs) -> Callable[..., Any]:
    """Makes `torch.ops.frit.<name>`. Given the arguments, `outputs` gives the shape and dtype of each result."""
    operator = _core.Operator(name)

    def as_result(tensors: Sequence[torch.Tensor | Tensor]) -> Any:
        return tuple(tensors) if len(tensors) > 1 else tensors[0] if tensors else None

    def allocate(*arguments: Any) -> list[torch.Tensor]:
        return [arguments[0].new_empty(shape, dtype=dtype) for shape, dtype in outputs(*arguments)]

    def describe(*arguments: Any) -> Any:
        if len(devices := {str(each.device) for each in arguments if isinstance(each, torch.Tensor)}) > 1:
            raise ValueError(f"{name}: the tensors are on {' and '.join(sorted(devices))}, expected one device")
        return as_result(allocate(*arguments))

    def run(*arguments: Any) -> Any:
        if getattr(torch.autograd.forward_ad, "_current_level", -1) >= 0:
            _refuse_gradient(name)()
        device, values = arguments[0].device, [_borrowed(name, each) for each in arguments]
        try:
            results = allocate(*arguments)
        except (IndexError, RuntimeError, ZeroDivisionError):
            operator.plan(*values, None)  # If the shapes are at fault, frit's own check says how.
            raise
        plan = operator.plan(*values, as_result([_borrowed(name, each) for each in results]))
        workspace = (
            torch.empty(plan.workspace_bytes, dtype=torch.uint8, device=device) if plan.workspace_bytes else None
        )
        stream = _current_stream(device)
        if stream.is_capturing:
            raise RuntimeError(f"{name}: a frit.Graph cannot keep PyTorch's tensors alive: use torch.cuda.graph")
        plan.run(0 if workspace is None else workspace.data_ptr(), stream)
        if stream.has_fault:
            stream.synchronize()
        return as_result(results)

    defined = torch.library.custom_op(f"frit::{name}", run, mutates_args=updated, schema=schema)
    defined.register_fake(describe)
    if not updated:
        defined.register_autograd(_refuse_gradient(name))
    function: Callable[..., Any] = getattr(torch.ops.frit, name).default
    return function
