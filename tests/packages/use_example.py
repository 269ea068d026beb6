"""Usage: use_example.py DEVICE. Checks the example package, which FRIT_OPS_PATH names.

It is a program of its own because the package replaces one of frit's kernels for as long as a process lives.
"""

import sys

import numpy as np

import frit

device = frit.Device(sys.argv[1])
backend = device.id.partition(":")[0]
(swish,) = frit.describe_operators("acme")["operators"]
assert swish["support"][backend] == {"kernel": ["f32"], "decomposed": ["f16", "bf16"], "unsupported": []}

values = np.random.default_rng(0).normal(0, 8, (319, 111)).astype(np.float32)
x = frit.asarray(values, device=device)


def check(got, given, beta, tolerance=2e-6):
    given = given.astype(np.float64)
    np.testing.assert_allclose(got.numpy(), given / (1 + np.exp(-beta * given)), rtol=4 * tolerance, atol=tolerance)


check(frit.swish(x), values, 1)
check(frit.swish(x.T, beta=0.5), values.T, 0.5)
check(frit.swish(x.astype(frit.float16), beta=2), values.astype(np.float16), 2, 1e-3)
with frit.force_decompositions():
    check(frit.swish(x), values, 1)

# In a graph, between two of frit's own kernels.
with frit.Stream(device) as stream:
    with stream.capture() as graph:
        y = frit.swish(x * 2) * 1
    for scale in (1, 0.25):
        x[...] = frit.asarray(values * scale, device=device)
        graph.replay()
        check(y, values * 2 * scale, 1)

wide = values.astype(np.float64)
expected = wide / np.sqrt((wide * wide).mean(-1, keepdims=True) + 1e-6) * values[0]
np.testing.assert_allclose(frit.rms_norm(wide, values[0]).numpy(), expected, rtol=1e-13)
# frit's decomposition needs workspace, and the package's kernel none.
assert frit._core.Operator("rms_norm").plan(frit.asarray(wide), None, 1e-6, None).workspace_bytes == 0
