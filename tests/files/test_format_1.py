"""Files that the first release wrote."""

import json
import pickle

import gguf
import numpy as np
import pytest
from tokenizers import Tokenizer

import frit
from support import program, tiny_models
from support.byte_pairs import tokenizer_json
from support.format_1 import ARRAYS, FOLDER, MATRIX, METADATA

MODEL = FOLDER / "gpt2-q8_0.gguf"


def assert_has_every_array(tensors):
    assert tensors.keys() == ARRAYS.keys()
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(np.asarray(tensors[name]), array, strict=True)


def test_an_npy_file_opens():
    np.testing.assert_array_equal(frit.load(FOLDER / "matrix.npy").numpy(), MATRIX, strict=True)


@pytest.mark.parametrize("name", ["stored.npz", "deflated.npz", "arrays.safetensors"])
def test_a_file_of_named_tensors_opens(name):
    assert_has_every_array(frit.load(FOLDER / name))


def test_the_metadata_of_a_safetensors_file_is_read():
    assert json.loads(program.run("inspect", FOLDER / "arrays.safetensors", "--json")[0])["metadata"] == METADATA


def test_pickled_tensors_open():
    assert_has_every_array(pickle.loads((FOLDER / "tensors.pickle").read_bytes()))


def test_a_converted_model_has_the_tensors_that_the_gguf_package_reads():
    ours, theirs = frit.load(MODEL, "cpu"), gguf.GGUFReader(MODEL).tensors
    assert sorted(ours) == sorted(each.name for each in theirs)
    assert len(ours) == len(tiny_models.weights("gpt2"))
    for each in theirs:
        tensor = ours[each.name]
        values = (frit.dequantize(tensor) if each.tensor_type.name == "Q8_0" else tensor.astype(frit.float32)).numpy()
        np.testing.assert_array_equal(values, gguf.dequantize(each.data, each.tensor_type), strict=True)


def test_a_converted_model_gives_the_logits_of_transformers(recorded):
    logits, expected = frit.Model.load(MODEL, "cpu").logits(tiny_models.IDS).numpy(), recorded["gpt2"]
    error = np.linalg.norm(logits[tiny_models.KEPT_ROWS] - expected) / np.linalg.norm(expected)
    # q8_0 rounds each weight and activation by about 0.5%, and 9 products follow one another.
    assert error < 0.005 * np.sqrt(2 * 9)


def test_a_converted_model_keeps_its_tokenizer():
    text = "the fox's 123 日本 🦊\n\n<think> and"
    ids = frit.Tokenizer.load(MODEL).encode(text)
    assert ids == Tokenizer.from_str(json.dumps(tokenizer_json("gpt2"))).encode(text).ids
    assert frit.Tokenizer.load(MODEL).decode(ids) == text
