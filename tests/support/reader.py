"""Follows a page's examples as its reader would, in the current folder."""

import contextlib
import os
import re
import shlex
from pathlib import Path

from . import launcher, program
from .commands import run
from .outside import ROOT

BUILD = program.FOLDER.parent
NU = max(ROOT.glob(".programs/nushell-*/bin/nu"), default=None)
USUAL_ADDRESS = "127.0.0.1:8080"
# An example in C is a few statements that use these variables. It prints only if a call fails.
C_PROGRAM = """
#include <frit/frit.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  float values[3][4] = {{1, 2, 3, 4}, {1, 1, 1, 1}};
  const int64_t width = 4;
  frit_tensor *x, *weight, *out;
  frit_stream* stream = NULL;
  frit_tensor_borrow(values[0], (frit_ints){&width, 1}, NULL, FRIT_F32, "cpu", &x);
  frit_tensor_borrow(values[1], (frit_ints){&width, 1}, NULL, FRIT_F32, "cpu", &weight);
  frit_tensor_borrow(values[2], (frit_ints){&width, 1}, NULL, FRIT_F32, "cpu", &out);
  %s
}
"""


class Reader(contextlib.ExitStack):
    """Python's variables, and servers, last from one example to the next."""

    def __init__(self):
        super().__init__()
        self.variables, self.address = {}, None

    def follow(self, example):
        print(example)
        getattr(self, f"run_{example.language}")(example)

    def with_own_server(self, code):
        """Whatever else listens on the usual port must not get the requests."""
        assert self.address or USUAL_ADDRESS not in code, "the page has started no server"
        return code.replace(USUAL_ADDRESS, self.address or "")

    def run_python(self, example):
        # A traceback then has the page's own line numbers.
        code = "\n" * (example.line - 1) + self.with_own_server(example.code)
        exec(compile(code, ROOT / example.page, "exec"), self.variables)

    def run_sh(self, example):
        line = on_cpu(example.code)
        if "frit serve" in line:
            return self.serve(shlex.split(line, comments=True))
        if found := re.fullmatch(r"mpirun -n (\d+) (.*)", line):
            return launcher.launch(int(found[1]), *shlex.split(found[2], comments=True))
        # A chat gets this as its one turn.
        run("bash", "-o", "pipefail", "-c", f"exec <<<Hello; {self.with_own_server(line)}")

    def serve(self, words):
        if words[:2] == ["mpirun", "-n"]:
            process = launcher.start(int(words[2]), *words[3:], "--port", 0, text=False)
        else:
            process = program.start(*words[1:], "--port", 0)
        self.enter_context(process)
        self.callback(process.terminate)
        log = ""
        while not (found := re.search(r"listening on http://(\S+:\d+)", log)):
            line = process.stderr.readline().decode()
            assert line, log
            log += line
        self.address = found[1]

    def run_nu(self, example):
        config = Path(os.environ["XDG_CONFIG_HOME"], "config.nu")
        config.touch()
        run(NU, "--config", config, "-c", on_cpu(example.code))

    def run_c(self, example):
        assert run(build("cc", "-std=c99", "example.c", C_PROGRAM % example.code)) == ""

    def run_cpp(self, example):
        run(build("c++", "-std=c++20", "example.cpp", example.code))


def on_cpu(code):
    """For the examples that name a GPU."""
    return re.sub(r"--device \S+", "--device cpu", code)


def build(compiler, standard, name, source):
    Path(name).write_text(source)
    includes = [f"-I{folder}" for folder in (ROOT / "include", BUILD / "generated/include", BUILD / "generated/config")]
    library = [f"-L{BUILD / 'lib'}", "-lfrit", f"-Wl,-rpath,{BUILD / 'lib'}"]
    run(compiler, standard, "-Wall", "-Werror", *includes, name, *library, "-o", "example")
    return "./example"
