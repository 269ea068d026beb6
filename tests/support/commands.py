"""Runs other programs."""

import os
import subprocess
import sys
import textwrap

import pytest

forks_beside_busy_threads = pytest.mark.skipif(
    "libasan" in os.environ.get("LD_PRELOAD", ""),
    reason="AddressSanitizer's malloc hangs in a child that was forked while another thread held its lock",
)


def run(*command, fails=False, **variables):
    """What it printed, on either stream."""
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    finished = subprocess.run(list(map(str, command)), env=environment, **pipes)
    assert (finished.returncode != 0) == fails, finished.stdout
    return finished.stdout


def run_python(*parts, **how):
    """The same for a fresh interpreter, which runs these pieces of code in turn. Each may be indented."""
    return run(sys.executable, "-c", "\n".join(map(textwrap.dedent, parts)), **how)
