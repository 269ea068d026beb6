"""Programs outside the checkout, built against an installation that has been moved."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support import program, reference

BUILD = program.FOLDER.parent
EXAMPLE = Path(__file__).parents[1] / "examples/plan.c"


def run(*command, **variables):
    finished = subprocess.run(list(map(str, command)), env=os.environ | variables, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    if not (BUILD / "cmake_install.cmake").exists() or "LD_PRELOAD" in os.environ:
        pytest.skip("it takes a build folder without sanitizers")
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def assert_normalised(printed):
    np.testing.assert_allclose(np.float64(printed.split()), reference.rms_norm(np.arange(1.0, 5)), atol=1e-4)


def test_the_program_finds_its_library_and_modules(prefix):
    installed, built = run(prefix / "bin/frit", "devices"), program.run("devices")[0]
    assert installed.startswith("device")
    assert installed.count("built without") == built.count("built without")


def test_a_c99_program_builds_through_pkg_config(prefix, tmp_path):
    folder = next(prefix.rglob("frit.pc")).parent
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "frit", PKG_CONFIG_PATH=str(folder)))
    run("cc", "-std=c99", "-pedantic", "-Wall", "-Werror", EXAMPLE, *flags, "-o", tmp_path / "plan")
    assert_normalised(run(tmp_path / "plan", LD_LIBRARY_PATH=str(folder.parent)))


def test_a_c_project_builds_through_find_package(prefix, tmp_path):
    shutil.copy(EXAMPLE, tmp_path)
    (tmp_path / "CMakeLists.txt").write_text("""
        cmake_minimum_required(VERSION 3.25)
        project(outside C)
        find_package(frit 0.1 REQUIRED)
        add_executable(plan plan.c)
        target_link_libraries(plan PRIVATE frit::frit)
    """)
    run("cmake", "-S", tmp_path, "-B", tmp_path / "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path / "build")
    assert_normalised(run(tmp_path / "build/plan"))
