"""What only Vulkan has: its loader, its optional features and its use of a file's pages."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import frit
from support import program
from support.tensors import BF16, normal, put, wide

pytestmark = pytest.mark.parametrize("device", ["vulkan"], indirect=True)


@pytest.fixture
def faulty(device, tmp_path):
    """Runs Python over a loader whose `fault(name)` can be switched on. Returns what it prints."""
    (tmp_path / "libvulkan.so.1").symlink_to(program.FOLDER / "libfaulty_vulkan_loader.so")
    real = next(word for word in Path("/proc/self/maps").read_text().split() if "/libvulkan.so" in word)
    lead = """
        import os, numpy as np, frit
        def fault(name): os.environ["VULKAN_FAULT"] = name
        def attempt(action):
            try: action()
            except Exception as error: print(f"{type(error).__name__}: {error}")
    """

    def run(code):
        variables = os.environ | {"LD_LIBRARY_PATH": str(tmp_path), "VULKAN_LOADER": real}
        command = [sys.executable, "-c", textwrap.dedent(lead) + textwrap.dedent(code)]
        return subprocess.run(command, env=variables, check=True, stdout=subprocess.PIPE, text=True).stdout

    return run


def test_a_missing_loader_or_driver_is_named(device, tmp_path):
    (tmp_path / "libvulkan.so.1").touch()
    assert "the Vulkan loader could not be opened" in program.run("devices", LD_LIBRARY_PATH=tmp_path)[0]
    no_driver = dict.fromkeys(["VK_DRIVER_FILES", "VK_ICD_FILENAMES"], tmp_path / "none.json")
    assert "no Vulkan driver" in program.run("bench", "ops", "--device", "vulkan:0", status=1, **no_driver)[1]


@pytest.mark.parametrize(("name", "message"), [("vulkan:99", "the last one is"), ("d99", "no such discrete GPU")])
def test_a_wrong_name_is_refused(device, name, message):
    with pytest.raises(RuntimeError, match=message):
        frit.Device(name)


def test_a_device_that_may_flush_subnormals_can_be_refused(device):
    assert frit.Device("auto", needs_subnormals=True).keeps_subnormals
    if device.keeps_subnormals:
        pytest.skip("this device keeps them")
    with pytest.raises(RuntimeError, match="may flush subnormals"):
        frit.Device(device.id, needs_subnormals=True)
    assert "may flush" in program.run("bench", "ops", "--device", device.id, "--needs-subnormals", status=1)[1]


def test_f64_is_refused_before_any_transfer_where_there_is_none(faulty):
    printed = faulty("""
        fault("no f64")
        attempt(lambda: frit.asarray(np.ones(3), device="vulkan"))
        print(frit.Device("vulkan").memory()["peak"], frit.sum(frit.linspace(0, 4, 5, device="vulkan")).numpy())
    """).splitlines()
    assert printed[0].startswith("TypeError")
    assert "has no f64" in printed[0]
    assert printed[1] == "0 10.0"


def test_exhausted_memory_leaves_the_device_usable(faulty):
    printed = faulty("""
        x = frit.ones(4, device="vulkan")
        fault("full")
        attempt(lambda: frit.ones(1 << 26, device="vulkan"))
        fault("")
        print((x + x).numpy())
    """).splitlines()
    assert printed[0].startswith("MemoryError")
    assert printed[1] == "[2. 2. 2. 2.]"


def test_a_lost_device_is_an_error_and_the_process_ends_cleanly(faulty):
    printed = faulty("""
        x = frit.ones(4, device="vulkan")
        fault("lost")
        attempt(x.numpy)
    """)
    assert printed.startswith("RuntimeError")
    assert "the device was lost" in printed


def test_plain_shaders_and_staging_serve_a_device_without_extensions(faulty, tmp_path):
    np.save(tmp_path / "x.npy", normal((20, 512)))
    printed = faulty(f"""
        fault("no extensions")
        x = frit.load({str(tmp_path / "x.npy")!r}, device="vulkan", shared=True)
        weight = frit.quantize(x, frit.q4_k)
        for rows in (x[:1], x):
            exact = rows.numpy() @ frit.dequantize(weight).numpy().T
            print(np.linalg.norm(frit.linear(rows, weight).numpy() - exact) / np.linalg.norm(exact) < 2e-2)
        print(x.device.file_traffic())
    """)
    assert printed.splitlines() == ["True", "True", "{'direct': 0, 'staged': 40960}"]


@pytest.mark.parametrize(
    ("faults", "vector_bits", "uses_subgroups"),
    [
        ("idle lanes", 128, True),
        ("idle lanes", 512, True),
        ("idle lanes, no extensions, subgroups of 128", 256, False),
        ("single lanes", 128, False),
    ],
)
def test_shaders_are_right_with_any_subgroups(faulty, faults, vector_bits, uses_subgroups):
    """lavapipe's subgroups have a lane for each 32 bits of its vectors."""
    features, wrong = faulty(f"""
        import runpy, sys
        fault({faults!r})
        os.environ["LP_NATIVE_VECTOR_WIDTH"] = "{vector_bits}"
        sys.path.append({str(Path(__file__).parents[1])!r})
        runpy.run_path({str(Path(__file__).with_name("use_subgroups.py"))!r})
    """).splitlines()
    assert wrong == "[]"
    assert ("(unused), driver" not in features) == uses_subgroups


def test_a_weight_too_large_to_convert_at_once_is_multiplied_in_parts(device):
    if "software" in device.features:
        pytest.skip("only matrix units convert their weights")
    weight = frit.quantize(frit.randn((16_640, 4096), device=device), frit.q8_0)
    x, residual = frit.randn((9, 4096), seed=1, device=device), frit.randn((9, 16_640), seed=2, device=device) * 50
    expected = x.numpy() @ frit.dequantize(weight).numpy().T + residual.numpy()
    np.testing.assert_allclose(frit.linear_add(x, weight, residual).numpy(), expected, atol=1)


def traffic_of(device, action):
    before = device.file_traffic()
    result = action()
    return result, {route: count - before[route] for route, count in device.file_traffic().items()}


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("order", ["C", "F"])
def test_files_go_both_ways_and_the_route_is_told(device, tmp_path, shared, order):
    x = np.asarray(normal((600, 501)), order=order)
    np.save(tmp_path / "x.npy", x)
    loaded, inward = traffic_of(device, lambda: frit.load(tmp_path / "x.npy", device=device, shared=shared))
    _, outward = traffic_of(device, lambda: frit.save(tmp_path / "y.npy", loaded + 1))
    np.testing.assert_array_equal(loaded.numpy(), x)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), x + 1)
    print(f"in: {inward}, out: {outward}")
    assert sorted(inward.values()) == sorted(outward.values()) == [0, x.nbytes]
    if "software" in device.features:
        assert inward["direct"] == outward["direct"] == x.nbytes
    frit.empty(1 << 25, device=device)  # A refused import can break later allocations.
    device.trim()
    if shared and inward["direct"]:
        with pytest.raises(ValueError, match="read-only"):
            frit.negative(loaded, out=loaded)


def test_a_tensor_may_be_dropped_while_queued_work_reads_it(device, tmp_path):
    x = normal((700, 500))
    np.save(tmp_path / "x.npy", x)
    results = []
    for shared in (False, True, False):
        results.append(frit.load(tmp_path / "x.npy", device=device, shared=shared) * 2)
        frit.zeros(x.shape, device=device)
        device.trim()
    for result in results:
        np.testing.assert_array_equal(result.numpy(), 2 * x)


@pytest.mark.parametrize("dtype", [np.dtype(np.float16), BF16], ids=str)
@pytest.mark.parametrize("name", ["exp", "sigmoid", "silu", "erf", "gelu"])
def test_large_16_bit_tensors_agree_with_small_ones_to_a_rounding(device, name, dtype):
    """Large ones take quicker formulas. Here are all 65,536 values, four times over."""
    values = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    small, large = (wide(getattr(frit, name)(put(device, x)).numpy()) for x in (values, np.tile(values, 4)))
    limits = ml_dtypes.finfo(dtype)
    least = max(float(limits.smallest_subnormal), 1e-30)
    np.testing.assert_allclose(large, np.tile(small, 4), rtol=float(limits.eps), atol=least)
