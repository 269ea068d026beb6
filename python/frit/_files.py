"""Files of tensors."""

import os
from collections.abc import Mapping
from typing import Any

from . import _core
from ._arrays import TensorLike, asarray
from ._core import Device, Tensor


def load(path: str | os.PathLike[str], device: Device | str | None = None, *, shared: bool = False) -> Any:
    """The tensor of an NPY file, or a dict of the tensors of an NPZ, safetensors or GGUF file.

    With `shared`, nothing is copied: the tensors are read-only views of a mapping of the file. A GPU whose
    driver refuses the mapping gets a copy, which is not read-only.
    """
    return _core.load(path, device, shared)


def save(
    path: str | os.PathLike[str],
    value: TensorLike | Mapping[str, TensorLike],
    overwrite: bool = False,
    *,
    metadata: Mapping[str, str] | None = None,
    compress: bool = False,
) -> None:
    """Write a tensor to a .npy file, or a dict of them to a .npz or .safetensors file.

    If that fails, what was at `path` is untouched. `metadata` is for safetensors, and `compress` for NPZ.
    """

    def tensor(each: TensorLike) -> Tensor:
        return each if isinstance(each, Tensor) else asarray(each, device="cpu")

    if isinstance(value, Mapping) and not all(isinstance(name, str) for name in value):
        raise TypeError("save: the names of tensors must be strings")
    contents = {name: tensor(each) for name, each in value.items()} if isinstance(value, Mapping) else tensor(value)
    _core.save(path, contents, overwrite, dict(metadata or {}), compress)
