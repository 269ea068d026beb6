"""Starts several processes with mpirun, on this host alone."""

import os
import shutil
import subprocess

import pytest

LINKS = {
    "shared memory": ["--mca", "btl", "self,vader", "--mca", "btl_vader_single_copy_mechanism", "none"],
    "loopback": ["--mca", "btl", "self,tcp", "--mca", "btl_tcp_if_include", "lo"],
}


def launch(ranks, *command, link="shared memory", stdin="", fails=False, **environment):
    """The standard output and standard error of all the ranks."""
    if not shutil.which("mpirun"):
        pytest.skip("there is no mpirun")
    options = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--mca", "pml", "ob1", *LINKS[link]]
    options += ["--mca", "oob_tcp_if_include", "lo"]
    variables = os.environ | {"FRIT_TIMEOUT": "120", "FRIT_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"} | environment
    # A sanitizer's runtime is preloaded into the ranks, but not into mpirun.
    if preloaded := variables.pop("LD_PRELOAD", None):
        options += ["-x", f"LD_PRELOAD={preloaded}"]
    done = subprocess.run(
        ["mpirun", "-n", str(ranks), *options, *map(str, command)],
        env=variables,
        input=stdin,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert (done.returncode != 0) == fails, done.stdout[-6000:] + done.stderr[-3000:]
    return done.stdout, done.stderr
