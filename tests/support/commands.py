"""Runs other programs."""

import os
import subprocess


def run(*command, fails=False, **variables):
    """What it printed, on either stream."""
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    finished = subprocess.run(list(map(str, command)), env=environment, **pipes)
    assert (finished.returncode != 0) == fails, finished.stdout
    return finished.stdout
