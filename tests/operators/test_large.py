"""Indices beyond 32 bits."""

import numpy as np
import pytest

import frit
from support import reference
from support.tensors import assert_close, normal, put

pytestmark = pytest.mark.large


@pytest.fixture(autouse=True)
def _needs_large_allocations(device):
    if device.id.startswith("vulkan"):
        pytest.skip("Vulkan drivers allocate at most 4 GiB at once")


def test_an_operator_reaches_past_two_billion_elements(device):
    x = frit.empty(2**31 + 64, dtype=frit.float16, device=device)
    rows = frit.reshape(x, (-1, 2**31 // 64 + 1))
    frit.copy(frit.broadcast_to(frit.ones(rows.shape[1], dtype=frit.float16, device=device), rows.shape), out=rows)
    frit.full(1, 3, out=x[-2:-1])
    frit.add_relu(x, x, out=x)
    assert x[-3:].numpy().tolist() == [2, 6, 2]
    assert frit.argmax(x).numpy() == 2**31 + 62


def test_rows_may_be_two_billion_elements_apart(device, path):
    values = normal((2, 64), np.float16)
    x = frit.empty((2, 2**31), dtype=frit.float16, device=device)[:, :64]
    frit.copy(put(device, values), out=x)
    product = values.astype(float) @ values.astype(float).T
    assert_close(frit.linear(x, x).numpy(), product, size=product.max())
    assert_close(frit.softmax(x).numpy(), reference.softmax(values))
    assert_close(frit.rms_norm(x, out=x).numpy(), reference.rms_norm(values))
