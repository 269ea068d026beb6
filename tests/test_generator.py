import subprocess
import sys
from pathlib import Path

import pytest

TOOLS = Path(__file__).parents[1] / "tools"
pytestmark = pytest.mark.skipif(not TOOLS.exists(), reason="a bundle has no generator")

DECLARATION = """
[scale]
doc = "Multiply by a number."
inputs = { x = "T" }
attrs.by = { type = "float", default = 2.0 }
outputs = { y = "T" }
types = { T = ["floats"] }
"""


def generate(folder, declaration):
    (folder / "family").mkdir(exist_ok=True)
    (folder / "family/ops.toml").write_text(declaration)
    command = [sys.executable, "-B", "-m", "opgen", folder / "out", folder / "out", folder / "family/ops.toml"]
    return subprocess.run(command, cwd=TOOLS, capture_output=True, text=True)


def test_one_declaration_gives_every_interface_and_is_written_once(tmp_path):
    assert generate(tmp_path, DECLARATION).returncode == 0
    expected = {
        "include/frit/ops/scale.h": "frit_status frit_scale_plan(",
        "include/frit/ops/family.hpp": "Tensor scale(const Tensor& x, const ScaleOptions& options = {})",
        "_ops.py": "by: float = 2.0",
        "operators.md": "`scale(x, *, by=2.0, out=None)`",
    }
    for name, text in expected.items():
        assert text in (tmp_path / "out" / name).read_text()
    times = {path: path.stat().st_mtime_ns for path in (tmp_path / "out").rglob("*")}
    generate(tmp_path, DECLARATION)
    assert times == {path: path.stat().st_mtime_ns for path in times}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('x = "T"', 'x = "U"', "scale: x: unknown dtype or type variable 'U'"),
        ('"float"', '"real"', "scale: by: type is 'real'"),
        (", default = 2.0", "", "scale: by: an attribute needs a default"),
        ("outputs", "results", "scale: unknown key 'results'"),
    ],
)
def test_a_faulty_declaration_is_located(tmp_path, old, new, message):
    result = generate(tmp_path, DECLARATION.replace(old, new))
    assert result.returncode == 1
    assert f"family/ops.toml: {message}" in result.stderr
