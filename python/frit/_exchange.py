"""DLPack: sharing memory with other libraries, in the order of both sides' streams."""

from functools import cache
from typing import Any, Protocol

from . import _core
from ._core import Device, Stream, Tensor

_CPU, _CUDA, _CUDA_HOST, _CUDA_MANAGED = 1, 2, 3, 13
# What DLPack calls CUDA's legacy default stream, which is its handle too, and what it passes to ask for no ordering.
_DEFAULT_STREAM, _NO_STREAM = 1, -1
_VERSION = (1, 0)

_copy = _core.Operator("copy")


class SupportsDLPack(Protocol):
    def __dlpack__(self, *args: Any, **kwargs: Any) -> Any: ...


@cache
def foreign_stream(device: Device, handle: int) -> Stream:
    """Another library's CUDA stream. Making one allocates, so each is kept."""
    return Stream(device, handle=handle)


def dlpack_device(device: Device) -> tuple[int, int]:
    backend, _, index = device.id.partition(":")
    if backend not in ("cpu", "cuda"):
        raise BufferError(f"memory on {device} cannot be shared through DLPack: call to('cpu') first")
    return (_CUDA, int(index)) if backend == "cuda" else (_CPU, 0)


def _device_from(kind: int, index: int) -> Device:
    if kind not in (_CPU, _CUDA, _CUDA_HOST, _CUDA_MANAGED):
        raise BufferError(f"frit cannot use memory on DLPack's device type {int(kind)}")
    return Device("cpu" if kind in (_CPU, _CUDA_HOST) else f"cuda:{index}")


def to_dlpack(
    x: Tensor,
    *,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    device = x.device if dl_device is None else _device_from(*dl_device)
    if device != x.device and copy is False:
        raise BufferError(f"a tensor on {x.device} reaches {device} only by a copy")
    copies = device != x.device or copy
    if copies:
        x = x.to(device) if device != x.device else _copy(x, None)
    if x.is_read_only and (max_version is None or max_version < _VERSION):
        raise BufferError("the tensor is read-only, which DLPack before version 1 cannot say: copy it first")
    kind, index = dlpack_device(device)
    ours = Stream.current(device)
    exported = _core.export_tensor(x, kind, index)
    if kind == _CPU or ours.has_fault:
        ours.synchronize()
    elif stream != _NO_STREAM:
        foreign_stream(device, stream or _DEFAULT_STREAM).wait_for(ours)
    capsule = exported.__dlpack__(max_version=max_version)
    if copies:
        _core.mark_as_copied(capsule)
    return capsule


def from_dlpack(x: SupportsDLPack, /, *, device: Device | str | None = None, copy: bool | None = None) -> Tensor:
    """A tensor over the memory of another library's array. The current stream waits for the work that fills it.

    It is copied only if `copy` is true or `device` is another one.
    """
    where = getattr(x, "__dlpack_device__", None)
    if where is None:
        raise TypeError(f"from_dlpack: a {type(x).__name__} does not support DLPack")
    home = _device_from(*where())
    moves = device is not None and Device(str(device)) != home
    if moves and copy is False:
        raise ValueError(f"from_dlpack: an array on {home} reaches {device} only by a copy")
    stream = None if home == "cpu" else Stream.current(home).handle or _DEFAULT_STREAM
    try:
        capsule = x.__dlpack__(stream=stream, max_version=_VERSION)
    except TypeError:
        capsule = x.__dlpack__(stream=stream)
    tensor = _core.import_capsule(capsule, home)
    return tensor.to(str(device)) if moves else _copy(tensor, None) if copy else tensor
