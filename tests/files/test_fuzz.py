"""Damaged files are read or refused, and never crash, hang or exhaust memory.

Each test makes a few hundred seeded attempts, or goes on for FRIT_FUZZ_SECONDS. Run that under `make sanitize`.
"""

import base64
import copy
import io
import json
import os
import random
import time
import zipfile

import gguf
import numpy as np
import pytest

import frit
from support import tekken_files, texts, tiny_models, trained_tokenizers
from support.byte_pairs import KINDS, tokenizer_json
from support.chat_templates import CONVERSATIONS, TEMPLATES
from support.tokenizer_checks import write_model

ODD_VALUES = [None, True, -1, 0, 1, 3, 2**31, 2**63, 1e300, "", "▁", "a b", "<0x41>", "Sequence", [], [[]], {}]
TEXTS = texts.samples(20)


def damage_bytes(chooser, raw, limit):
    damaged = bytearray(raw)
    for _ in range(chooser.choice([1, 1, 2, 5])):
        # The sizes come first in a header and the tensors last, with the long vocabulary between them.
        at = chooser.choice([chooser.randrange(limit), chooser.randrange(-1500, 700) % limit])
        patch = chooser.choice([chooser.randbytes(1), b"\0", b"\1", b"9", b"\xff" * 4, chooser.randbytes(8)])
        damaged[at : at + len(patch)] = patch
    return damaged[: chooser.randrange(limit)] if chooser.random() < 0.05 else damaged


def damage_json(chooser, content):
    node = content = copy.deepcopy(content)
    while True:
        key = chooser.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not node[key] or not isinstance(node[key], dict | list) or chooser.random() < 0.15:
            break
        node = node[key]
    node[key] = chooser.choice(ODD_VALUES)
    if chooser.random() < 0.2:
        del node[key]
    return json.dumps(content).encode()


def fuzz(attempt):
    chooser, deadline = random.Random(0), time.monotonic() + float(os.environ.get("FRIT_FUZZ_SECONDS", 0))
    attempts = refused = 0
    while attempts < 200 or time.monotonic() < deadline:
        attempts += 1
        try:
            attempt(chooser)
        except (ValueError, TypeError, OSError):
            refused += 1
    print(f"{attempts} attempts, {refused} refused")
    assert 0 < refused < attempts


@pytest.fixture
def small_models(tmp_path):
    return [tiny_models.write_folder(tmp_path / name, name) for name in ("gpt2", "llama2", "qwen3")]


def test_gguf(small_models, tmp_path):
    originals, path = [], tmp_path / "model.gguf"
    for folder in small_models:
        frit.convert(folder, path, quant="q4_k_m", overwrite=True)
        originals.append((path.read_bytes(), int(gguf.GGUFReader(path).data_offset)))

    def attempt(chooser):
        path.write_bytes(damage_bytes(chooser, *chooser.choice(originals)))
        frit.Model.load(path).generate("the 🦊", max_tokens=2)

    fuzz(attempt)


@pytest.mark.filterwarnings("ignore:.*tensors are left out")
def test_safetensors(small_models):
    folder = small_models[0]
    raw = (folder / "model.safetensors").read_bytes()
    end = 8 + int.from_bytes(raw[:8], "little")

    def attempt(chooser):
        header = damage_json(chooser, json.loads(raw[8:end]))
        rewritten = len(header).to_bytes(8, "little") + header + raw[end:]
        (folder / "model.safetensors").write_bytes(chooser.choice([rewritten, damage_bytes(chooser, raw, end)]))
        frit.load(folder / "model.safetensors")
        frit.Model.load(folder).logits([1, 2])

    fuzz(attempt)


def test_tokenizer(tmp_path):
    originals = [*map(tokenizer_json, KINDS), *map(trained_tokenizers.content, trained_tokenizers.KINDS)]
    originals += map(tekken_files.content, tekken_files.VERSIONS)

    def attempt(chooser):
        content, (_, template) = chooser.choice(originals), chooser.choice(list(TEMPLATES.values()))
        raw = json.dumps(content).encode()
        damaged = chooser.choice([damage_json(chooser, content), damage_bytes(chooser, raw, len(raw))])
        (tmp_path / "tokenizer.json").write_bytes(damaged)
        (tmp_path / "chat_template.jinja").write_text(template[chooser.choice([0, chooser.randrange(len(template))]) :])
        tokenizer = frit.Tokenizer.load(tmp_path)
        tokenizer.decode(tokenizer.encode(chooser.choice(TEXTS), add_special=True))
        tokenizer.encode_chat(chooser.choice(CONVERSATIONS))

    fuzz(attempt)


def npy_samples():
    for array in (np.arange(60.0).reshape(3, 4, 5).T, np.array(7, ">i2"), np.zeros((2, 0), bool)):
        for version in ((1, 0), (2, 0)):
            file = io.BytesIO()
            np.lib.format.write_array(file, array, version)
            yield file.getvalue()


def test_npy(tmp_path):
    originals, path = list(npy_samples()), tmp_path / "x.npy"

    def attempt(chooser):
        path.write_bytes(damage_bytes(chooser, chooser.choice(originals), 128))
        frit.copy(frit.load(path, shared=chooser.random() < 0.5))

    fuzz(attempt)


def test_npz(tmp_path):
    originals, path = list(npy_samples()), tmp_path / "x.npz"

    def attempt(chooser):
        # Damage inside a member passes the archive's checksum, and so reaches the array's reader.
        inside, file = chooser.random() < 0.3, io.BytesIO()
        with zipfile.ZipFile(file, "w", chooser.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])) as archive:
            for i, raw in enumerate(chooser.sample(originals, 2)):
                with archive.open(f"{i}.npy", "w", force_zip64=chooser.random() < 0.5) as member:
                    member.write(damage_bytes(chooser, raw, 128) if inside else raw)
        path.write_bytes(file.getvalue() if inside else damage_bytes(chooser, file.getvalue(), file.tell()))
        for tensor in frit.load(path).values():
            frit.copy(tensor)

    fuzz(attempt)


def test_charsmap(tmp_path):
    content, raw = trained_tokenizers.content("precompiled"), trained_tokenizers.charsmap()

    def attempt(chooser):
        content["normalizer"]["precompiled_charsmap"] = base64.b64encode(damage_bytes(chooser, raw, len(raw))).decode()
        (tmp_path / "tokenizer.json").write_text(json.dumps(content))
        frit.Tokenizer.load(tmp_path).encode("".join(TEXTS))

    fuzz(attempt)


@pytest.mark.parametrize("kind", ["uncased", "precompiled", "marked spaces"])
def test_tokenizer_in_gguf(tmp_path, kind):
    path = tmp_path / "model.gguf"
    frit.convert(write_model(tmp_path, trained_tokenizers.content(kind)), path)
    raw, header = path.read_bytes(), int(gguf.GGUFReader(path).data_offset)

    def attempt(chooser):
        path.write_bytes(damage_bytes(chooser, raw, header))
        tokenizer = frit.Tokenizer.load(path)
        tokenizer.decode(tokenizer.encode(chooser.choice(TEXTS), add_special=True))

    fuzz(attempt)
