import json

import pytest
from tokenizers import Tokenizer

import frit
from support import gguf_export, texts, tiny_models
from support.byte_pairs import KINDS, tokenizer_json


def load_both(folder, content):
    path = folder / "tokenizer.json"
    path.write_text(json.dumps(content))
    return frit.Tokenizer.load(path), Tokenizer.from_file(str(path))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("strips", [False, True])
def test_ids_and_text_are_those_of_the_tokenizers_package(tmp_path, kind, strips):
    content = tokenizer_json(kind)
    content["added_tokens"][0]["lstrip"] = content["added_tokens"][2]["rstrip"] = strips
    ours, theirs = load_both(tmp_path, content)
    for text in texts.samples(300):
        ids = ours.encode(text)
        assert ids == theirs.encode(text).ids, repr(text)
        assert ours.decode(ids) == theirs.decode(ids, skip_special_tokens=False)
    assert (len(ours.encode(" unmerged")) == 1) == content["model"]["ignore_merges"]


@pytest.mark.parametrize("architecture", tiny_models.CONFIGS)
def test_gguf_metadata_gives_the_same_ids(folders, tmp_path, architecture):
    files = [tmp_path / "ours.gguf"]
    frit.convert(folders[architecture], files[0])
    if architecture in ("llama", "gpt2"):
        files.append(gguf_export.export(folders[architecture], tmp_path / "theirs.gguf"))
    theirs = Tokenizer.from_file(str(folders[architecture] / "tokenizer.json"))
    for ours in map(frit.Tokenizer.load, files):
        for text in texts.samples(100):
            assert ours.encode(text) == theirs.encode(text).ids, repr(text)


@pytest.mark.parametrize("architecture", ["gpt2", "qwen2", "llama2"])
@pytest.mark.parametrize("unit", ["a", " ", "日本", "\u0316\u0301", "<|im_"])
def test_a_very_long_word_is_tokenized(folders, architecture, unit):
    theirs = Tokenizer.from_file(str(folders[architecture] / "tokenizer.json"))
    text = unit * 20_000 + "x"
    assert frit.Tokenizer.load(folders[architecture]).encode(text) == theirs.encode(text).ids


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"pre_tokenizer": {"type": "UnicodeScripts"}}, "pre-tokenizer 'UnicodeScripts'"),
        ({"normalizer": {"type": "ByteLevel"}}, "normalizer 'ByteLevel'"),
        ({"model": {"type": "WordLevel"}}, "tokenizer 'WordLevel'"),
        ({"model": {"vocab": {"a": 9}, "merges": ["a b"]}}, "the merge 'a b'"),
        ({"model": {"vocab": {"a": 0, "b": 0}}}, "'a' and 'b' both have id 0"),
        ({"model": {"vocab": {"a": 1}}}, "would get id 1, which is that of 'a'"),
        ({"model": {"vocab": {"a": 2**40}}}, "a token has id"),
    ],
)
def test_what_is_not_supported_is_named(tmp_path, changes, message):
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer_json() | changes))
    with pytest.raises(ValueError, match=message):
        frit.Tokenizer.load(tmp_path)


def test_an_unknown_pre_tokenizer_stops_text_but_not_ids(folders, tmp_path):
    path = gguf_export.export(
        folders["gpt2"], tmp_path / "model.gguf", edit=lambda writer: writer.add_tokenizer_pre("soprano")
    )
    model = frit.Model.load(path)
    assert model.logits([1, 2]).shape == (2, 400)
    with pytest.raises(ValueError, match="pre-tokenizer 'soprano'"):
        model.generate("text")
