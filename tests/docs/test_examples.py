"""Runs the examples of the README and the docs offline, with tiny models under the names of the real ones."""

import importlib.util
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import frit
from support import pages, program, scripted_model, tiny_embedders, tiny_models
from support.outside import ROOT
from support.reader import BUILD, NU, Reader

pytestmark = [pytest.mark.docs, pages.needs_checkout]

# Examples that match these are reported as skipped. Any other must run, or be an excerpt.
NOT_RUN = {
    r"^(make|\.ci/run)\b": "it builds or tests the checkout",
    r"^(tools/install-packages|pip|python3 -m venv|tar)\b": "it installs",
    r"^cmake |FRIT_OPS_PATH=\$PWD|^~/frit/": "it builds or uses an installation, as tests/building does",
    r"^frit pull ": "it downloads, as tests/files does from a mock hub",
    r"^frit devices --check *(#|$)": "it takes minutes on software Vulkan; tests/vulkan runs the checks",
    r"--transport nccl|bundle/check": "it needs GPUs",
    r"^python bench/compare.py": "it is a benchmark, and needs llama.cpp",
}
if not importlib.util.find_spec("torch"):
    NOT_RUN[r"import torch"] = "PyTorch is not installed"

# On these pages, an example in a compiled language is made of lines of these files, which the build compiles.
EXCERPTED = {
    "docs/add-a-model.md": ["src/llm/families/qwen2.cpp"],
    "docs/add-an-operator.md": [
        f"examples/package/{name}"
        for name in ("swish/ops.toml", "swish/swish.cpp", "CMakeLists.txt", "kernels/cpu.cpp")
    ],
}


def is_excerpt(example):
    return example.page in EXCERPTED and example.language in ("cpp", "toml", "cmake")


def why_not_run(example):
    if example.language == "nu" and not NU:
        return "there is no nu: install micromamba"
    return next((reason for pattern, reason in NOT_RUN.items() if re.search(pattern, example.code)), None)


def cases():
    """One for each page, and a skipped one for each example that is left out of it."""
    for page in pages.PAGES:
        examples = [each for each in pages.examples(page) if not is_excerpt(each)]
        if runnable := [each for each in examples if not why_not_run(each)]:
            yield pytest.param(runnable, id=page)
        for each in filter(why_not_run, examples):
            yield pytest.param([each], id=str(each), marks=pytest.mark.skip(reason=f"{each}: {why_not_run(each)}"))


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The files that the examples name, and a Hugging Face cache."""
    root = tmp_path_factory.mktemp("reader")

    def snapshot(name):
        repository, commit = root / "hub" / f"models--{name.replace('/', '--')}", "c0de" * 10
        (folder := repository / "snapshots" / commit).mkdir(parents=True)
        (repository / "refs").mkdir()
        (repository / "refs/main").write_text(commit)
        return folder

    # With so many end tokens, a random model's answers are short.
    brief = {"eos_token_id": [0, *range(370, tiny_models.VOCABULARY)], "max_position_embeddings": 4096}
    llama = tiny_models.write_folder(snapshot("HuggingFaceTB/SmolLM2-135M-Instruct"), "llama", **brief)
    frit.convert(llama, root / "model.gguf")
    shutil.copy(root / "model.gguf", snapshot("Qwen/Qwen3-8B-GGUF") / "Qwen3-8B-Q4_K_M.gguf")
    tiny_models.write_folder(snapshot("openai-community/gpt2"), "gpt2")
    tiny_models.write_folder(snapshot("Qwen/Qwen3-0.6B"), "llama", template=scripted_model.TEMPLATE, **brief)
    for name in tiny_embedders.REAL_EMBEDDERS:
        tiny_embedders.write_folder(snapshot(name), tiny_embedders.BERT)
    tiny_embedders.write_folder(snapshot(tiny_embedders.REAL_RERANKER), tiny_embedders.RERANKERS["bert reranker"])

    for name in "notes.txt", "lines.txt", "questions.txt":
        (root / name).write_text("Where is the fox?\nIt is in its den.\n")
    (root / "book.txt").write_text("A fox jumps over 20 dogs. " * 40)
    (root / "data.csv").write_text("a,b\n1,NA\n3,4\n")
    np.save(root / "x.npy", np.ones((2, 8), np.float32))
    return root


@pytest.fixture
def reader(home, tmp_path, monkeypatch):
    shutil.copytree(home, tmp_path, copy_function=os.link, dirs_exist_ok=True)
    (tmp_path / "build").symlink_to(BUILD)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / ".curlrc").write_text("fail-with-body\n")
    variables = dict.fromkeys(["HF_HOME", "XDG_CONFIG_HOME", "CURL_HOME"], tmp_path)
    variables |= {"HF_HUB_CACHE": tmp_path / "hub", "HF_HUB_OFFLINE": 1, "no_proxy": "*", "NO_PROXY": "*"}
    variables |= {"PATH": f"{program.FOLDER}:{Path(sys.executable).parent}:{os.environ['PATH']}"}
    variables |= {"PYTHONPATH": BUILD / "python", "FRIT_THREADS": 1}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(tmp_path)
    with Reader() as reader:
        yield reader


@pytest.mark.parametrize("examples", list(cases()))
def test_the_examples_run_in_order(examples, reader):
    for example in examples:
        reader.follow(example)


@pytest.mark.parametrize("example", [e for page in EXCERPTED for e in pages.examples(page) if is_excerpt(e)], ids=str)
def test_an_excerpt_has_the_lines_of_its_file_in_order(example):
    def is_in(file):
        remaining = iter((ROOT / file).read_text().splitlines())
        return all(
            line in remaining for line in example.code.splitlines() if line and not line.strip().startswith("//")
        )

    assert any(map(is_in, EXCERPTED[example.page]))
