import inspect
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import frit
from support import program
from support.commands import run

EXAMPLE = program.FOLDER.parent / "lib/packages"
X = np.float32([[1, -2, 3], [4, 5, -6]])


def package(vendor):
    return program.FOLDER.parent / f"lib/test-packages/libfrit-ops-{vendor}.so"


@pytest.fixture(scope="module", autouse=True)
def _probe():
    assert frit.load_packages(package("probe")) == ["probe"]


def test_the_example_runs_through_its_kernel_and_its_decomposition(device):
    assert "Validation" not in run(
        sys.executable, Path(__file__).parent / "use_example.py", device.id, FRIT_OPS_PATH=EXAMPLE
    )


def test_every_kind_of_field_crosses_to_a_package(device):
    x = frit.asarray(X, device=device)
    total, y = frit.blend([x, x * 2], x, 0.5, axes=(1, 0), negate=True, dtype=frit.float16, gain=2)
    np.testing.assert_array_equal(total.numpy(), 4 * X)
    np.testing.assert_array_equal(y.numpy(), np.float16(-(8 * X.T + 0.5)), strict=True)
    np.testing.assert_array_equal(frit.blend([x], mode="Max")[1].numpy(), np.maximum(X, 0))
    np.testing.assert_array_equal(frit.find_operator("probe.last_sum")(x).numpy(), X.sum(-1))


def test_a_list_fixes_a_type_variable():
    np.testing.assert_array_equal(frit.total_of(np.float16(X), [X * 1e5, X]).numpy(), X * 100002, strict=True)


def test_a_package_function_has_a_signature_and_a_doc():
    assert str(inspect.signature(frit.last_sum)) == "(x, *, axis=-1, out=None)"
    assert frit.blend.__doc__.endswith("A backslash \\ and the end of a comment */ are only text.")
    assert not hasattr(frit, "blender")


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: frit.blend([X], X[0]), ValueError, r"blend: bias has shape \[3\], expected \[2, 3\] \(the shape of a"),
        (lambda: frit.blend([X], mode="max"), ValueError, "blend: mode is 'max', expected 'sum' or 'Max'"),
        (lambda: frit.blend([X], gian=1), TypeError, r"blend\(\) .* 'gian'\. Did you mean 'gain'\?"),
        (lambda: frit.last_sum(np.float32(1)), ValueError, r"last_sum: x has shape \[\], expected \[..., width\]"),
        (lambda: frit.last_sum(np.int32([1])), TypeError, "last_sum: x has dtype i32, expected f32"),
        (lambda: frit.last_sum(X, axis=2), ValueError, "last_sum: axis 2 is out of range"),
        (lambda: frit.misbehave(X), RuntimeError, "its shape rule does not state the output y"),
        (lambda: frit.misbehave(X, how="throws"), RuntimeError, "misbehave: on purpose"),
        (lambda: frit.misbehave(X, how="recurs"), RuntimeError, "it decomposes without end"),
        (lambda: frit.misbehave(X, how="throws_in_task"), ValueError, "misbehave: task 40 failed"),
        (lambda: frit.misbehave(X, how="wants_stream"), RuntimeError, "only a CUDA kernel has a stream"),
        (lambda: frit.misbehave(X, how="writes_input"), RuntimeError, "it writes to x, which its declaration does not"),
        (lambda: frit.total_of(X, [X, np.float16(X)]), TypeError, "rest has dtypes f32 and f16, expected one"),
        (lambda: frit.find_operator("other.blend"), ValueError, "name its package in FRIT_OPS_PATH"),
        (
            lambda: frit.load_packages(package("future")),
            RuntimeError,
            "future needs frit 99.1 or later, and this is 0.",
        ),
        (
            lambda: frit.load_packages(package("revised")),
            RuntimeError,
            "needs a newer frit: it was built for revision 99",
        ),
        (lambda: frit.load_packages(__file__), OSError, "test_packages.py: it cannot be loaded"),
        (lambda: frit.load_packages(frit._core.__file__), OSError, "it is a library, but not an operator package"),
        (lambda: frit.load_packages(Path(__file__).parent), OSError, r"the folder has no libfrit-ops-\*.so"),
        (lambda: frit.load_packages("nowhere"), OSError, "nowhere: there is no such file or folder"),
    ],
)
def test_refusals(call, kind, message):
    with pytest.raises(kind, match=message):
        call()


def test_a_package_loads_once_and_a_copy_of_it_is_refused(tmp_path):
    assert frit.load_packages(package("probe")) == ["probe"]
    with pytest.raises(ValueError, match="the vendor name is claimed both by package probe and by package probe"):
        frit.load_packages(shutil.copy(package("probe"), tmp_path))


def test_frit_ops_lists_packages(tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "mes opérateurs")
    assert "rms_norm on cpu for f64" in program.run("ops", FRIT_OPS_PATH=f":{folder}:")[0]
    listed = json.loads(program.run("ops", "--json", FRIT_OPS_PATH=folder)[0])
    assert listed["swish"]["cpu"] == {"f16": "decomposed", "bf16": "decomposed", "f32": "kernel"}
    assert listed["rms_norm"]["cpu"]["f64"] == "kernel"
    assert json.loads(program.run("ops", "--json")[0])["rms_norm"]["cpu"]["f64"] == "decomposed"


def test_two_packages_cannot_claim_one_name():
    errors = program.run("ops", FRIT_OPS_PATH=f"{EXAMPLE}:{package('rival')}", status=1)[1]
    assert "FRIT_OPS_PATH: " in errors
    assert "the operator name 'swish' is claimed both by package rival and by package acme" in errors
