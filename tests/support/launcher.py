"""Starts several processes with mpirun, on this host alone."""

import os
import shutil
import subprocess
import tempfile

import pytest

LINKS = {
    "shared memory": ["--mca", "btl", "self,vader", "--mca", "btl_vader_single_copy_mechanism", "none"],
    "loopback": ["--mca", "btl", "self,tcp", "--mca", "btl_tcp_if_include", "lo"],
}
# Each mpirun makes and removes the same folder in TMPDIR, so one that starts as another starts or ends can fail.
OWN_FOLDER = tempfile.TemporaryDirectory(prefix="ranks-")


def start(ranks, *command, link="shared memory", text=True, **environment):
    if not shutil.which("mpirun"):
        pytest.skip("there is no mpirun")
    options = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--mca", "pml", "ob1", *LINKS[link]]
    options += ["--mca", "oob_tcp_if_include", "lo"]
    variables = os.environ | {"FRIT_TIMEOUT": "120", "FRIT_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    variables |= {"TMPDIR": OWN_FOLDER.name} | environment
    # A sanitizer's runtime is preloaded into the ranks, but not into mpirun.
    if preloaded := variables.pop("LD_PRELOAD", None):
        options += ["-x", f"LD_PRELOAD={preloaded}"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen(
        ["mpirun", "-n", str(ranks), *options, *map(str, command)], env=variables, text=text, **pipes
    )


def launch(ranks, *command, stdin="", fails=False, **how):
    """The standard output and standard error of all the ranks."""
    with start(ranks, *command, **how) as process:
        try:
            output, errors = process.communicate(stdin, timeout=900)
        finally:
            process.terminate()
    assert (process.returncode != 0) == fails, output[-6000:] + errors[-3000:]
    return output, errors
