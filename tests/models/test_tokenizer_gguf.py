"""Tokenizers in files that the gguf package wrote."""

import json

import gguf
import pytest
from tokenizers import Tokenizer

import frit
from support import gguf_export, texts, tiny_models
from support.byte_pairs import added_token, template_processor, tokenizer_json


def load(path, content, keys, types=None):
    """The tokens of a tokenizer.json, with `keys` under tokenizer.ggml unless they have a prefix of their own."""
    tokens = list(content["model"]["vocab"])
    kinds = {text: gguf.TokenType.BYTE for text in tokens if text.startswith("<0x")}
    for token in content["added_tokens"]:
        tokens += [token["content"]] * (token["content"] not in tokens)
        kinds[token["content"]] = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_token_list(tokens)
    writer.add_token_types([(kinds | (types or {})).get(text, gguf.TokenType.NORMAL) for text in tokens])
    writer.add_tokenizer_model("gpt2" if "pre" in keys else "llama")
    writer.add_token_merges(content["model"]["merges"])
    writer.add_token_scores([-float(number) for number in range(len(tokens))])
    for key, value in keys.items():
        writer.add_key_value(
            key if key.startswith("general") else f"tokenizer.ggml.{key}", value, gguf.GGUFValueType.get_type(value)
        )
    gguf_export.finish(writer)
    return frit.Tokenizer.load(path)


def assert_same_ids(ours, content):
    theirs = Tokenizer.from_str(json.dumps(content))
    for text in texts.samples(100):
        assert ours.encode(text, add_special=True) == theirs.encode(text).ids, repr(text)


@pytest.mark.parametrize(
    ("name", "kind"),
    [("refact", "smollm"), ("dbrx", "phi4"), ("smaug-bpe", "phi4"), ("tekken", "tekken"), ("gpt-4o", "gpt4o")],
)
def test_a_pre_tokenizer_is_known_by_its_name(tmp_path, name, kind):
    assert_same_ids(load(tmp_path / "a.gguf", tokenizer_json(kind), {"pre": name}), tokenizer_json(kind))


@pytest.mark.parametrize(
    ("kind", "keys", "changes"),
    [
        ("gpt2", {"pre": "gpt-2", "normalizer.nfc": True, "clean_spaces": True}, {"normalizer": {"type": "NFC"}}),
        (
            "gpt2",
            {"pre": "gpt-2", "eos_token_id": 2, "add_eos_token": True},
            {"post_processor": template_processor([], ["<|im_end|>"])},
        ),
        ("legacy", {"remove_extra_whitespaces": False}, {"post_processor": template_processor(["<|im_start|>"])}),
        ("metaspace", {"metaspace.prepend_scheme": "first", "add_bos_token": False}, {}),
    ],
)
def test_keys_that_change_ids_are_followed(tmp_path, kind, keys, changes):
    assert_same_ids(load(tmp_path / "a.gguf", tokenizer_json(kind), keys), tokenizer_json(kind) | changes)


def test_the_name_phi3_makes_tokens_strip_the_spaces_after_them(tmp_path):
    content = tokenizer_json("legacy")
    content["added_tokens"].append(added_token("<|end|>", id=340, special=True))
    for token in content["added_tokens"]:
        token["rstrip"] = token["content"] != "<|endoftext|>"
    assert_same_ids(load(tmp_path / "a.gguf", content, {"general.name": "Phi-3 Mini", "add_bos_token": False}), content)


def test_a_mistyped_end_token_is_a_control_token(tmp_path):
    types = {"<|im_end|>": gguf.TokenType.NORMAL}
    ours = load(tmp_path / "a.gguf", tokenizer_json(), {"pre": "gpt-2", "general.name": "Tuned"}, types)
    assert_same_ids(ours, tokenizer_json())
    assert 2 not in ours.encode("<|im_end|>", parse_special=False)


@pytest.mark.parametrize(
    "keys",
    [
        {"remove_extra_whitespaces": True},
        {"normalizer.lowercase": True},
        {"precompiled_charsmap": [1]},
        {"suppress_tokens": [5]},
        {"shout": "yes"},
    ],
)
def test_any_other_key_is_refused_by_name(tmp_path, keys):
    with pytest.raises(ValueError, match=f"tokenizer.ggml.{next(iter(keys))} is not supported"):
        load(tmp_path / "a.gguf", tokenizer_json("legacy"), keys)


def test_an_end_token_that_the_file_does_not_name_is_known_by_its_spelling(tmp_path):
    folder = tiny_models.write_reciter(tmp_path, " the fox")  # Then it gives <|endoftext|>.
    (folder / "config.json").write_text(json.dumps(tiny_models.CONFIGS["llama"] | {"eos_token_id": 2}))
    model = frit.Model.load(gguf_export.export(folder, tmp_path / "model.gguf"))
    assert model.generate(" the", max_tokens=4) == " fox"
