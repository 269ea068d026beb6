"""Writes src/kernels/formats/codebooks.inc from the `gguf` package, which holds the IQ formats' codebooks."""

import textwrap
from pathlib import Path

import numpy as np
import numpy.typing as npt
from gguf import quants

HEADING = """\
// The codebooks of the IQ formats, as block_formats.inl reads them. tools/codebooks.py writes this file.
// They are part of the formats, which Iwan Kawrakow designed for ggml, and come from its gguf package (MIT licence).
"""
# In the order of their offsets in codebooks.hpp.
FORMATS = [quants.IQ3_S, quants.IQ3_XXS, quants.IQ2_S, quants.IQ2_XS, quants.IQ2_XXS, quants.IQ1_S]


def as_words(entries: npt.NDArray[np.float32], levels: tuple[int | float, ...]) -> list[int]:
    """An entry of four values has them as bytes. One of eight has their levels' numbers as low, then high nibbles."""
    if entries.shape[1] == 8:
        numbers = np.searchsorted(levels, entries)
        entries = (numbers[:, :4] + 16 * numbers[:, 4:]).astype(np.float32)
    return [int(word) for word in entries.astype(np.uint8, order="C").view("<u4").ravel()]


def main() -> None:
    text = HEADING
    for each in FORMATS:
        each.init_grid()  # type: ignore[no-untyped-call]
        assert each.grid is not None
        words = as_words(each.grid.reshape(each.grid_shape), each.grid_map)
        text += f"// {each.__name__}\n" + textwrap.fill(" ".join(f"0x{word:08X}," for word in words), 120) + "\n"
    (Path(__file__).parents[1] / "src/kernels/formats/codebooks.inc").write_text(text)


if __name__ == "__main__":
    main()
