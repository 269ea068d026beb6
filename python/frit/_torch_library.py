"""Registers an operator with PyTorch. It then runs on PyTorch's memory and current stream."""

import inspect
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch

from . import _core
from ._core import Device, DType, Stream, Tensor
from ._exchange import foreign_stream
from ._torch_shapes import Shapes, symbolic_shapes

_DTYPES = {getattr(torch, name): dtype for name, dtype in DType.__members__.items() if hasattr(torch, name)}
_TORCH_DTYPES = {ours: theirs for theirs, ours in _DTYPES.items()}
_streams: set[Stream] = set()


@cache
def _device(device: torch.device) -> Device:
    return Device(str(device))


def _dtype(name: str, value: torch.Tensor) -> DType:
    if value.dtype not in _DTYPES:
        raise TypeError(f"{name}: frit has no dtype for {value.dtype}")
    return _DTYPES[value.dtype]


def _borrowed(name: str, value: Any) -> Any:
    """It holds no reference: PyTorch's allocator keeps memory valid for the work already on the current stream."""
    if not isinstance(value, torch.Tensor):
        return value
    return _core.borrow(value.data_ptr(), value.shape, value.stride(), _dtype(name, value), _device(value.device))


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


def _with_replayable_draws(logits: torch.Tensor, counter: torch.Tensor | None, *rest: Any) -> tuple[Any, ...]:
    """The arguments of `sample`. PyTorch's CUDA graph would keep the seed that frit draws while it is captured, so the
    counter then comes from PyTorch's generator, which moves on at each replay."""
    if rest[-1] is None and logits.is_cuda and torch.cuda.is_current_stream_capturing():
        counter = torch.randint(2**62, logits.shape[:-1], device=logits.device)
    return logits, counter, *rest


def define(name: str, schema: str, updated: list[str]) -> Callable[..., Any]:
    """Makes `torch.ops.frit.<name>`."""
    operator = _core.Operator(name)

    def as_result(tensors: Sequence[torch.Tensor | Tensor]) -> Any:
        return tuple(tensors) if len(tensors) > 1 else tensors[0] if tensors else None

    def describe(*arguments: Any) -> Any:
        tensors = {i: each for i, each in enumerate(arguments) if isinstance(each, torch.Tensor)}
        if len(devices := {str(each.device) for each in tensors.values()}) > 1:
            raise ValueError(f"{name}: the tensors are on {' and '.join(sorted(devices))}, expected one device")
        values = [int(each) if isinstance(each, torch.SymInt) else each for each in arguments]
        dtypes: list[torch.dtype] = []

        def rule(shapes: Shapes) -> Shapes:
            for (i, tensor), shape in zip(tensors.items(), shapes, strict=True):
                values[i] = _core.described(shape, _dtype(name, tensor))
            outputs = operator.infer(*values, None)
            dtypes[:] = [_TORCH_DTYPES[each.dtype] for each in outputs]
            return [each.shape for each in outputs]

        shapes = symbolic_shapes(rule, [each.shape for each in tensors.values()])
        return as_result(
            [tensors[0].new_empty(shape, dtype=dtype) for shape, dtype in zip(shapes, dtypes, strict=True)]
        )

    def run(*arguments: Any) -> Any:
        if getattr(torch.autograd.forward_ad, "_current_level", -1) >= 0:
            _refuse_gradient(name)()
        if name == "sample":
            arguments = _with_replayable_draws(*arguments)
        device, values = arguments[0].device, [_borrowed(name, each) for each in arguments]
        outputs = operator.infer(*values, None)
        results = [arguments[0].new_empty(each.shape, dtype=_TORCH_DTYPES[each.dtype]) for each in outputs]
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

    # Without the tag, the compiler may fold a draw into a constant. Older versions of PyTorch take no tags here.
    is_tagged = name == "sample" and "tags" in inspect.signature(torch.library.custom_op).parameters
    options: dict[str, Any] = {"tags": [torch.Tag.nondeterministic_seeded]} if is_tagged else {}
    defined = torch.library.custom_op(f"frit::{name}", run, mutates_args=updated, schema=schema, **options)
    defined.register_fake(describe)
    if not updated:
        defined.register_autograd(_refuse_gradient(name))
    function: Callable[..., Any] = getattr(torch.ops.frit, name).default
    return function
