"""The arrays in the files of fixtures/format_1. Those files are never written again, so these must not change."""

from pathlib import Path

import ml_dtypes
import numpy as np

FOLDER = Path(__file__).parents[1] / "fixtures/format_1"
MATRIX = np.arange(-5, 7, dtype=np.float32).reshape(3, 4) / 8
ARRAYS = {
    "matrix": MATRIX,
    "scalar": np.array(2.5),
    "empty": np.zeros((2, 0, 3), np.float32),
    "fläg": np.array([True, False, True]),
    "half": MATRIX.astype(np.float16),
    "brain": MATRIX.astype(ml_dtypes.bfloat16),
    "bytes": np.uint8([0, 127, 255]),
    "wide": np.int64([2**63 - 1, -5]),
}
METADATA = {"written by": "frit 0.1"}
