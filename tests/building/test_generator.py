import sys

import pytest

from support.commands import run
from support.outside import ROOT

pytestmark = pytest.mark.skipif(not (ROOT / "tools").exists(), reason="a bundle has no generator")

DECLARATION = """
[scale]
doc = "Multiply by a number."
inputs = { x = "T" }
attrs.by = { type = "float", default = 2.0 }
outputs = { y = "T" }
types = { T = ["floats"] }
"""


def generate(folder, declaration, *options, fails=False):
    (folder / "family").mkdir(exist_ok=True)
    (folder / "family/ops.toml").write_bytes(declaration.encode())
    arguments = [folder / "out", folder / "family/ops.toml", "--python", folder / "out", *options]
    return run(sys.executable, "-B", "-m", "opgen", *arguments, fails=fails, PYTHONPATH=ROOT / "tools")


def test_one_declaration_gives_every_interface_and_is_written_once(tmp_path):
    generate(tmp_path, DECLARATION)
    expected = {
        "include/frit/ops/scale.h": "frit_status frit_scale_plan(",
        "include/frit/ops/family.hpp": "Tensor scale(const Tensor& x, const ScaleOptions& options = {})",
        "_ops.py": "by: float = 2.0",
        "operators.md": "`scale(x, *, by=2.0, out=None)`",
    }
    for name, text in expected.items():
        assert text in (tmp_path / "out" / name).read_text()
    times = {path: path.stat().st_mtime_ns for path in (tmp_path / "out").rglob("*")}
    generate(tmp_path, "\ufeff" + DECLARATION.replace("\n", "\r\n"))
    assert times == {path: path.stat().st_mtime_ns for path in times}
    generate(tmp_path, DECLARATION.replace("scale", "stretch"))
    assert not (tmp_path / "out/include/frit/ops/scale.h").exists()


@pytest.mark.parametrize(("kind", "is_generated"), [("inner", True), ("custom", False)])
def test_a_hand_written_header_joins_the_master_header(tmp_path, kind, is_generated):
    (tmp_path / "family").mkdir()
    (tmp_path / "family/scale.h").write_text("void by_hand(void);\n")
    generate(tmp_path, f'{DECLARATION}class = "{kind}"')
    assert "frit/ops/scale.h" in (tmp_path / "out/include/frit/ops.h").read_text()
    assert (tmp_path / "out/include/frit/ops/scale.h").read_text().endswith("*/\nvoid by_hand(void);\n")
    assert ("frit_scale_inner_plan" in (tmp_path / "out/src/family.cpp").read_text()) == is_generated


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('x = "T"', 'x = "U"', "scale: x: unknown dtype or type variable 'U'"),
        ('x = "T"', "x = 3", "scale: inputs: x: found 3, expected a string"),
        ('x = "T"', 'int = "T"', "scale: int: this name is reserved"),
        ('x = "T"', 'by = "T"', "scale: by: two fields have this name"),
        ('x = "T"', 'x = "T", w = "T?", z = "T"', "scale: z: it is required, so it cannot follow w"),
        ('x = "T"', 'x = "T?"', "scale: y: x fixes T, but may be left out"),
        ('x = "T"', 'x = "T*?"', "scale: x: unknown dtype or type variable 'T*'"),
        ('["floats"]', "[]", "scale: x: T has no dtypes"),
        ("2.0", "9" * 400, "scale: by: 9999"),
        ("[scale]", "[tensor]", "tensor: frit's headers use this name"),
        ('"float"', '"real"', "scale: by: type is 'real'"),
        ("2.0", '"two"', "scale: by: 'two' cannot be its default"),
        (", default = 2.0", "", "scale: by: an attribute needs a default"),
        ("default", "usual", "scale: attrs: by: unknown key 'usual'"),
        ("outputs", "results", "scale: unknown key 'results'"),
        ("[scale]", "[Scale]", "Scale: a name is words of lower-case letters"),
        ("[scale]", "[scale]\nsince.x = 2", "scale: x: since takes a version from 2 on, for a field that may be left"),
        ("[scale]", "[scale]\nsince.y = 2", "scale: since: there is no input or attribute called 'y'"),
        ("[scale]", '[scale]\nclass = "inner"', "scale: class: 'inner' needs a hand-written header"),
        ("[scale]", '[scale]\nuses = ["times"]', "scale: uses: there is no operator called 'times'"),
        ("[scale]", "[scale", "Expected ']'"),
    ],
)
def test_a_faulty_declaration_is_located(tmp_path, old, new, message):
    assert f"family/ops.toml: {message}" in generate(tmp_path, DECLARATION.replace(old, new), fails=True)


def test_an_unknown_operator_cannot_be_asked_for(tmp_path):
    assert "FRIT_OPS: there is no operator called 'scael'" in generate(
        tmp_path, DECLARATION, "--only=scael", fails=True
    )


def test_a_package_cannot_declare_one_of_frits_operators(tmp_path):
    (tmp_path / "built_in.txt").write_text("scale\n")
    options = ["--vendor=acme", "--needs=0.1", "--built-in", tmp_path / "built_in.txt"]
    assert "scale: frit has an operator of this name" in generate(tmp_path, DECLARATION, *options, fails=True)
