"""Files of tensors."""

import os
import warnings
from collections.abc import Mapping
from typing import Any

from . import _core
from ._arrays import TensorLike, asarray
from ._core import Device, Tensor


class PartialTensors(dict[str, Tensor]):
    """The tensors of a file that also has some of types that frit cannot read. `unreadable` has the reason for each."""

    def __init__(self, tensors: Mapping[str, Tensor], unreadable: Mapping[str, str]) -> None:
        super().__init__(tensors)
        self.unreadable = dict(unreadable)

    def __missing__(self, name: str) -> Tensor:
        if name in self.unreadable:
            raise TypeError(self.unreadable[name])
        raise KeyError(name)

    def get(self, name: str, default: Any = None, /) -> Any:
        return self[name] if name in self or name in self.unreadable else default


def load(path: str | os.PathLike[str], device: Device | str | None = None, *, shared: bool = False) -> Any:
    """The tensor of an NPY file, or a dict of the tensors of an NPZ, safetensors or GGUF file.

    With `shared`, nothing is copied: the tensors are read-only views of a mapping of the file. A GPU whose
    driver refuses the mapping gets a copy, which is not read-only.

    A tensor whose type frit cannot read is left out with a warning, and asking for it raises a TypeError.
    """
    contents, unreadable = _core.load(path, device, shared)
    if isinstance(contents, Tensor) or not unreadable:
        return contents
    reasons = {name: f"{os.fspath(path)}: {reason}" for name, reason in unreadable.items()}
    total = len(contents) + len(reasons)
    warnings.warn(f"{next(iter(reasons.values()))} ({len(reasons)} of {total} tensors are left out)", stacklevel=2)
    return PartialTensors(contents, reasons)


def save(
    path: str | os.PathLike[str],
    value: TensorLike | Mapping[str, TensorLike],
    overwrite: bool = False,
    *,
    metadata: Mapping[str, str] | None = None,
    compress: bool = False,
) -> None:
    """Write a tensor to a .npy file, or a dict of them to a .npz or .safetensors file.

    If that fails or is interrupted, what was at `path` is untouched.
    `metadata` is for safetensors, and `compress` for NPZ.
    """

    def tensor(each: TensorLike) -> Tensor:
        return each if isinstance(each, Tensor) else asarray(each, device="cpu")

    if isinstance(value, Mapping) and not all(isinstance(name, str) for name in value):
        raise TypeError("save: the names of tensors must be strings")
    contents = {name: tensor(each) for name, each in value.items()} if isinstance(value, Mapping) else tensor(value)
    _core.save(path, contents, overwrite, dict(metadata or {}), compress)
