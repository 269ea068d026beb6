"""The examples of the first release, commit 887b4be, build and run unchanged. Never edit the copies."""

import json
import runpy
import shutil

import numpy as np
import pytest
from tokenizers import Tokenizer

from support import reference, tiny_models
from support.byte_pairs import tokenizer_json
from support.commands import run
from support.outside import ROOT, build, check_example

COPIES = ROOT / "tests/fixtures/examples_0_1"


@pytest.fixture(scope="module")
def built(prefix, tmp_path_factory):
    """Their CMakeLists.txt expects to be part of frit's own project, for which this one stands in."""
    folder = tmp_path_factory.mktemp("first examples")
    shutil.copytree(COPIES, folder / "examples")
    (folder / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.25)
        project(first C CXX)
        find_package(frit 0.1 REQUIRED)
        find_program(CMAKE_CUDA_COMPILER nvcc HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES bin)
        if(CMAKE_CUDA_COMPILER)
          frit_enable_cuda()
          set(FRIT_HAS_CUDA ON)
        endif()
        add_subdirectory(examples)
    """)
    return build(folder, f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_CUDA_ARCHITECTURES=80")


def test_the_plan_example_runs(built):
    check_example(run(built / "examples/example_plan"))


def test_the_model_examples_run(built, tmp_path):
    model = tiny_models.write_reciter(tmp_path, "A\nOk🦊")
    assert run(built / "examples/example_embed", model, "hello", FRIT_DEVICE="cpu") == "Ok🦊\n"
    token = Tokenizer.from_str(json.dumps(tokenizer_json("smollm"))).token_to_id("A")
    assert run(built / "examples/example_generate", model, "A", FRIT_DEVICE="cpu") == f"{token}\n\nOk🦊"


@pytest.mark.parametrize("language", ["c", "cpp"])
def test_the_package_runs(built, language):
    printed = run(built / f"examples/example_swish_{language}", FRIT_OPS_PATH=built / "lib/packages")
    x = np.float64([-1, 0, 1])
    np.testing.assert_allclose(np.float64(printed.split()), x / (1 + np.exp(-2 * x)), atol=1e-4)


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_the_cuda_example_runs(device, built):
    printed = run(built / "examples/example_cuda_stream")
    np.testing.assert_allclose(np.float64(printed.split()), -reference.rms_norm(np.arange(1.0, 5)), atol=1e-4)


def test_the_torch_example_runs():
    pytest.importorskip("torch")
    pytest.importorskip("transformers")
    example = runpy.run_path(COPIES / "torch_llama.py")
    errors = example["compare"](example["random_model"]())
    assert errors and all(0 < error < 1e-5 for error in errors.values()), errors
