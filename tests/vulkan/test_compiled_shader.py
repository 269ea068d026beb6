from pathlib import Path

import pytest

from support import program

FOLDER = Path("src/backends/vulkan")


def test_the_copy_for_old_compilers_is_current():
    fresh = program.FOLDER.parent / FOLDER / "shaders/cooperative_f32.spv"
    if not fresh.exists():
        pytest.skip("it takes a build folder whose glslc has cooperative matrices")
    kept = Path(__file__).parents[2] / FOLDER / "linear/cooperative.spv"
    assert kept.read_bytes() == fresh.read_bytes(), f"copy {fresh} to {kept}"
