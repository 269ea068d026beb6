from pathlib import Path

import pytest

from support import program

FOLDER = Path("src/backends/vulkan")


@pytest.mark.parametrize("copy", ["linear/cooperative", "attention/attention_matrix_units"])
def test_the_copy_for_old_compilers_is_current(copy):
    fresh = program.FOLDER.parent / FOLDER / f"shaders/{Path(copy).name}_f32.spv"
    if not fresh.exists():
        pytest.skip("it takes a build folder whose glslc has cooperative matrices")
    kept = Path(__file__).parents[2] / FOLDER / f"{copy}.spv"
    assert kept.read_bytes() == fresh.read_bytes(), f"copy {fresh} to {kept}"
