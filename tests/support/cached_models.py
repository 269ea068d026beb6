"""Published models in the hub's cache."""

import os
from pathlib import Path

import pytest

import frit

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


def cached_folder(name, load=lambda name: frit.Model.load(name, "cpu")):
    try:
        load(name)
    except OSError as error:
        pytest.skip(f"the model cannot be had: {error}")
    home = Path(os.environ.get("HF_HOME", Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")) / "huggingface"))
    root = Path(os.environ.get("HF_HUB_CACHE", home / "hub")).expanduser() / f"models--{name.replace('/', '--')}"
    return root / "snapshots" / (root / "refs/main").read_text()
