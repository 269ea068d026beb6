"""Runs the programs that were built beside the Python package."""

import os
import subprocess
from pathlib import Path

import frit

FOLDER = Path(frit.__file__).parents[2] / "bin"


def start(*arguments, program="frit", **environment):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    variables = os.environ | {"FRIT_DEVICE": "cpu"} | {name: str(value) for name, value in environment.items()}
    return subprocess.Popen([FOLDER / program, *map(str, arguments)], env=variables, **pipes)


def run(*arguments, stdin=b"", status=0, **options):
    """Its standard output and standard error."""
    process = start(*arguments, **options)
    output, errors = process.communicate(stdin, timeout=300)
    assert process.returncode == status, errors
    return output.decode(), errors.decode()
