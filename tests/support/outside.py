"""Building programs outside the checkout."""

import shlex
from pathlib import Path

import numpy as np

from . import reference
from .commands import run

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/plan.c"


def build(source, *options):
    run("cmake", "-S", source, "-B", source / "build", "-G", "Ninja", *options)
    run("cmake", "--build", source / "build")
    return source / "build"


def compile_c99(source, prefix, output, *more):
    folder = next(prefix.rglob("frit.pc")).parent
    # pkg-config escapes each byte of a letter with an accent, so its flags are split as bytes.
    query = f"pkg-config --cflags --libs frit >{shlex.quote(str(output))}.flags"
    run("sh", "-c", query, PKG_CONFIG_PATH=folder)
    flags = [each.encode("latin1").decode() for each in shlex.split(Path(f"{output}.flags").read_text("latin1"))]
    run(
        "cc",
        "-std=c99",
        "-pedantic",
        "-Wall",
        "-Wextra",
        "-Werror",
        source,
        *more,
        *flags,
        f"-Wl,-rpath,{folder.parent}",
        "-o",
        output,
    )
    return output


def check_example(printed):
    x = np.float64([[1, 2, 3, 4], [-40, 30, -20, 10]])
    gate = reference.rms_norm(x)
    np.testing.assert_allclose(np.float64(printed.split()), (gate / (1 + np.exp(-gate)) * x).ravel(), atol=1e-4)
