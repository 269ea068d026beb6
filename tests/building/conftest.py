import os
import shutil

import pytest

from support import program
from support.commands import run
from support.outside import ROOT, build

BUILD = program.FOLDER.parent


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """An installation of this build that has been moved."""
    if not (BUILD / "cmake_install.cmake").exists() or "LD_PRELOAD" in os.environ:
        pytest.skip("it takes a build folder without sanitizers")
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "déjà moved")


@pytest.fixture(scope="session")
def example_package(prefix, tmp_path_factory):
    """Where the example is installed, having been built outside the checkout against that installation."""
    folder = shutil.copytree(ROOT / "examples/package", tmp_path_factory.mktemp("vendor") / "mon paquet")
    with pytest.MonkeyPatch.context() as patch:
        # ccache then knows it again in the next run.
        patch.setenv("CCACHE_BASEDIR", str(tmp_path_factory.getbasetemp()))
        built = build(folder, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--install", built, "--prefix", folder.parent / "installed")
    return folder.parent / "installed"
