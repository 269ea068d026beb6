"""A save or a conversion that does not finish leaves the folder as it was."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

LONG_SAVE = """
import signal, sys, numpy, frit
signal.signal(signal.SIGINT, signal.default_int_handler)
noise = frit.asarray(numpy.random.default_rng(0).random(1 << 17), device="cpu")
frit.save(sys.argv[1], {str(i): noise for i in range(200)}, overwrite=True, compress=True)
"""

# Passing the limit on a file's size kills the process in the middle of a write, with no chance to clean up.
KILLED = """
import resource, signal, sys, numpy, frit
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
"""
WRITERS = {
    "x.npy": "frit.save(sys.argv[1], numpy.ones(50_000), overwrite=True)",
    "x.npz": "frit.save(sys.argv[1], {'x': numpy.ones(50_000)}, overwrite=True)",
    "x.safetensors": "frit.save(sys.argv[1], {'x': numpy.ones(50_000)}, overwrite=True)",
    "x.gguf": "frit.convert(sys.argv[2], sys.argv[1], quant='f16', overwrite=True)",
}


def is_writing_in(process, folder):
    with contextlib.suppress(FileNotFoundError):
        files = Path(f"/proc/{process.pid}/fd").iterdir()
        return any(each.readlink().parent == folder and each.stat().st_size > 0 for each in files)
    return False


def test_ctrl_c_during_a_compressed_save_keeps_the_old_file(tmp_path):
    (tmp_path / "x.npz").write_bytes(b"old")
    with subprocess.Popen([sys.executable, "-c", LONG_SAVE, tmp_path / "x.npz"], stderr=subprocess.PIPE) as process:
        while not is_writing_in(process, tmp_path):
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.01)
        process.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in process.communicate()[1]
    assert [each.stat().st_size for each in tmp_path.iterdir()] == [len(b"old")]


@pytest.mark.parametrize("name", WRITERS)
def test_a_killed_writer_leaves_no_temporary_file(tmp_path, folders, name):
    try:
        os.close(os.open(tmp_path, os.O_TMPFILE | os.O_RDWR))
    except OSError:
        pytest.skip("this file system has no unnamed files")
    (tmp_path / name).write_bytes(b"old")
    finished = subprocess.run([sys.executable, "-c", KILLED + WRITERS[name], tmp_path / name, folders["gpt2"]])
    assert finished.returncode == -signal.SIGXFSZ
    assert [each.name for each in tmp_path.iterdir()] == [name]
    assert (tmp_path / name).read_bytes() == b"old"
