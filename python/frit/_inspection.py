"""The array API standard's inspection API."""

from . import _core
from ._core import Device, DType, Stream
from ._data_types import isdtype

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12")
_MAX_RANK = 8
_STANDARD_DTYPES = ["bool", *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)), "float32"]


def _has_float64(device: Device) -> bool:
    try:
        Device(device.id, needs_f64=True)
    except TypeError:
        return False
    return True


class __array_namespace_info__:
    """What frit offers of the array API standard. It has no complex numbers."""

    def capabilities(self) -> dict[str, bool | int]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": _MAX_RANK}

    def default_device(self) -> Device:
        return Stream.current().device

    def devices(self) -> list[Device]:
        return _core.devices()

    def default_dtypes(self, *, device: Device | str | None = None) -> dict[str, DType]:
        """They are the same on every device."""
        return {"real floating": DType.float32, "integral": DType.int64, "indexing": DType.int64}

    def dtypes(
        self, *, device: Device | str | None = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, DType]:
        """Those of the standard's that the device has."""
        has_float64 = _has_float64(self.default_device() if device is None else Device(str(device)))
        names = [*_STANDARD_DTYPES, "float64"] if has_float64 else _STANDARD_DTYPES
        return {name: DType[name] for name in names if kind is None or isdtype(name, kind)}
