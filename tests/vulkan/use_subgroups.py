"""Runs each shader that adds up over a subgroup, and prints the names of the results that are wrong."""

import numpy as np

import frit
from support import blocks, reference
from support.tensors import normal, put, wide

device = frit.Device("vulkan")
wrong = []


def compare(name, actual, expected, tolerance):
    if not np.linalg.norm(actual.numpy() - expected) <= tolerance * np.linalg.norm(expected):
        wrong.append(name)


def normed(x):
    return wide(x) / np.sqrt(np.mean(wide(x) ** 2, -1, keepdims=True) + 1e-6)


# 37 pairs of rows leave some warps of the last workgroup without one.
x, residual = normal((2, 1280)), normal((2, 73), seed=1)
dense, values = blocks.weight(device, "f32", (73, 1280))
compare("linear_add", frit.linear_add(put(device, x), dense, put(device, residual)), x @ values.T + residual, 1e-5)
packed, values = blocks.weight(device, "q8_0", (73, 1280))
ones = put(device, np.ones(1280, np.float32))
compare("norm_linear", frit.norm_linear(put(device, x), ones, packed), normed(x) @ values.T, 2e-2)
compare("rms_norm", frit.rms_norm(put(device, x)), normed(x), 1e-5)
for dim in (8, 128):
    q, k, v = normal((1, 2, 1, dim)), normal((1, 1, 300, dim), seed=1), normal((1, 1, 300, dim), seed=2)
    compare(f"attention {dim}", frit.attention(*put(device, q, k, v)), reference.attention(q, k, v, 0, None), 1e-5)
# From a state of zeros, one token with a beta of 1/2 gives half of its value, times the overlap of q and k.
q, v, zeros = normal((1, 1, 36)), normal((1, 1, 36), seed=1), np.zeros((1, 1), np.float32)
given = (
    q,
    q,
    v,
    zeros,
    zeros,
    zeros[0],
    zeros[0],
    np.zeros((1, 1, 36, 36), np.float32),
    *map(np.int32, ([0, 1], [-1], [0])),
)
compare("gated_delta_rule", frit.gated_delta_rule(*put(device, *given)), v / 2 / 6, 1e-5)
print(device.features, wrong, sep="\n")
