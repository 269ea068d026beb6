import collections
import contextlib
import gc
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import frit
from support import arrays, family_models, gguf_export, tiny_models

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


# An operator then fails if it plans one that its declaration does not list, which a tailored build would lack.
os.environ["FRIT_CHECK_USES"] = "1"

# Where Vulkan's validation layer is installed it checks every test, and what it prints fails that test.
if Path("/usr/share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json").exists():
    os.environ.setdefault("VK_INSTANCE_LAYERS", "VK_LAYER_KHRONOS_validation")
    os.environ.setdefault("VK_LAYER_ENABLES", "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT")

# Compiling shaders takes most of the tests' time on lavapipe. This leaves out LLVM's optimisation passes.
os.environ.setdefault("GALLIVM_PERF", "nopt")


IS_SPARE = pytest.StashKey()


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The modules and the thousands of cases stay to the end, so the garbage collector need not keep visiting them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_itemcollected(item):
    """One worker takes all the tests that share builds, and one all that take gigabytes."""
    if item.path.parent.name == "building":
        item.add_marker(pytest.mark.xdist_group("building"))
    elif item.get_closest_marker("large"):
        item.add_marker(pytest.mark.xdist_group("large"))


def pytest_collection_modifyitems(items):
    """A decomposition is the same on every backend, and slow to compile on software Vulkan. Each test has one in five
    of its cases decomposed there."""
    counts = collections.Counter()
    for item in items:
        given = getattr(item, "callspec", None)
        if given and (given.params.get("device"), given.params.get("path")) == ("vulkan", "decomposed"):
            item.stash[IS_SPARE] = counts[item.function] % 5 != 0
            counts[item.function] += 1


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.passed and "Validation " in report.capstdout:
        report.outcome, report.longrepr = "failed", report.capstdout
    return report


@pytest.fixture(autouse=True)
def _subnormals_where_they_are_kept(request, monkeypatch):
    if "device" in request.fixturenames:
        monkeypatch.setattr(arrays, "WITH_SUBNORMALS", request.getfixturevalue("device").keeps_subnormals)


@pytest.fixture
def no_garbage():
    """For a test that counts memory: earlier tests leave tensors in cycles, which could be freed at any moment."""
    gc.collect()


@pytest.fixture(params=["cpu", "cuda", "vulkan"], scope="session")
def device(request):
    if request.param in (absent := frit.absent_backends()):
        # On a GPU host, a skipped test would hide a broken module.
        report = pytest.fail if os.environ.get("FRIT_TEST_NEEDS_GPU") else pytest.skip
        report(f"no {request.param} device: {absent[request.param]}")
    return frit.Device(request.param)


@pytest.fixture(params=["kernel", "decomposed"])
def path(request):
    """Runs the test through the backend's kernels, and again through the decompositions."""
    if request.node.stash.get(IS_SPARE, False) and "software" in request.getfixturevalue("device").features:
        pytest.skip("one decomposed case in five is enough for software Vulkan")
    with frit.force_decompositions() if request.param == "decomposed" else contextlib.nullcontext():
        yield request.param


@pytest.fixture(scope="session")
def recorded():
    """What transformers gave."""
    return np.load(Path(__file__).parent / "fixtures/transformers.npz")


@pytest.fixture(scope="session")
def recorded_float8():
    """What PyTorch and transformers gave with 8-bit floats."""
    return np.load(Path(__file__).parent / "fixtures/float8.npz")


@pytest.fixture(scope="session")
def recorded_embeddings():
    """What sentence-transformers gave."""
    return np.load(Path(__file__).parent / "fixtures/embeddings.npz")


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("modèles de test")
    return {name: tiny_models.write_folder(root / name, name) for name in tiny_models.CONFIGS}


@pytest.fixture(scope="session")
def llama_gguf(folders):
    return gguf_export.export(folders["llama"], folders["llama"].with_suffix(".GGUF"))


@pytest.fixture(scope="session")
def family_folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("families")
    return {name: family_models.write_folder(root / name, name) for name in family_models.CONFIGS}
