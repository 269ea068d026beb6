"""Usage: try_release.py MODEL FOLDER... Tries the installed package, and the programs in each folder."""

import json
import re
import subprocess
import sys
import urllib.request
from pathlib import Path

QUESTION = "What is the capital of France?"


def expect(wanted: str, text: str) -> None:
    if wanted not in text:
        sys.exit(f"expected {wanted!r} in {text!r}")


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True).stdout


def try_package(model: str) -> None:
    generate = f"import frit; print(frit.Model.load({model!r}).generate('The capital of France is', max_tokens=8))"
    expect("Paris", output(sys.executable, "-c", generate))
    expect("rms_norm", output(sys.executable, "-m", "frit", "ops"))


def try_server(frit: Path, model: str) -> None:
    with subprocess.Popen([frit, "serve", model, "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            for line in server.stderr or []:
                if address := re.search(r"http://127\.0\.0\.1:\d+", line):
                    break
                print(line, end="")
            else:
                sys.exit("the server did not start")
            body = {"messages": [{"role": "user", "content": QUESTION}], "max_tokens": 12, "temperature": 0}
            with urllib.request.urlopen(f"{address[0]}/v1/chat/completions", json.dumps(body).encode()) as response:
                expect("Paris", json.load(response)["choices"][0]["message"]["content"])
        finally:
            server.terminate()


def try_programs(folder: Path, model: str) -> None:
    expect("Paris", output(folder / "frit", "run", model, QUESTION, "-n", "12", "--temperature", "0"))
    try_server(folder / "frit", model)
    # A plugin begins by naming its encoding.
    expect("msgpack", output(folder / "nu_plugin_frit", "--stdio"))
    print(output(folder / "frit", "devices"))


if __name__ == "__main__":
    try_package(sys.argv[1])
    for each in sys.argv[2:]:
        print(f"== Trying {each}", flush=True)
        try_programs(Path(each), sys.argv[1])
