"""Tokenizers in files that the gguf package wrote."""

import json

import gguf
import pytest
from tokenizers import Tokenizer

import frit
from support import gguf_export, texts, tiny_models
from support import trained_tokenizers as trained
from support.byte_pairs import added_token, template_processor, tokenizer_json
from support.tokenizer_checks import assert_same, write_model


def load(path, content, keys, types=None):
    """The tokens of a tokenizer.json, with `keys` under tokenizer.ggml unless they have a prefix of their own."""
    tokens = sorted(content["model"]["vocab"], key=content["model"]["vocab"].get)
    kinds = {text: gguf.TokenType.BYTE for text in tokens if text.startswith("<0x")}
    for token in content["added_tokens"]:
        tokens += [token["content"]] * (token["content"] not in tokens)
        kinds[token["content"]] = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
    scores = [-float(number) for number in range(len(tokens))]
    usual = {"model": "gpt2" if "pre" in keys else "llama", "merges": content["model"]["merges"], "scores": scores}
    return load_tokens(path, tokens, kinds | (types or {}), usual | keys)


def load_tokens(path, tokens, kinds, keys):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.get(text, gguf.TokenType.NORMAL) for text in tokens])
    for key, value in keys.items():
        kind = gguf.GGUFValueType.ARRAY if isinstance(value, bytes) else gguf.GGUFValueType.get_type(value)
        writer.add_key_value(key if key.startswith("general") else f"tokenizer.ggml.{key}", value, kind)
    gguf_export.finish(writer)
    return frit.Tokenizer.load(path)


def assert_same_ids(ours, content):
    theirs = Tokenizer.from_str(json.dumps(content))
    for text in texts.multilingual(150):
        assert ours.encode(text, add_special=True) == theirs.encode(text).ids, repr(text)


@pytest.mark.parametrize(
    ("name", "kind"),
    [("refact", "smollm"), ("dbrx", "phi4"), ("smaug-bpe", "phi4"), ("tekken", "tekken"), ("gpt-4o", "gpt4o")],
)
def test_a_pre_tokenizer_is_known_by_its_name(tmp_path, name, kind):
    assert_same_ids(load(tmp_path / "a.gguf", tokenizer_json(kind), {"pre": name}), tokenizer_json(kind))


@pytest.mark.parametrize("name", trained.SPLITS)
def test_a_name_stands_for_the_splits_of_its_tokenizer_json(tmp_path, name):
    content = trained.byte_level(trained.SPLITS[name])
    assert_same_ids(load(tmp_path / "a.gguf", content, {"pre": name, "normalizer.nfc": False}), content)
    frit.convert(write_model(tmp_path, content), tmp_path / "ours.gguf")
    assert gguf.GGUFReader(tmp_path / "ours.gguf").fields["tokenizer.ggml.pre"].contents() == name


@pytest.mark.parametrize("keys", [{"model": "gemma4", "add_space_prefix": False}, {"pre": "sarvam-moe"}])
def test_listed_merges_may_be_spelled_with_space_marks(tmp_path, keys):
    content = trained.content("marked spaces")
    keys |= {"bos_token_id": 1, "add_bos_token": True}
    assert_same(load(tmp_path / "a.gguf", content, keys), content, texts.multilingual(150))


def test_a_name_may_also_cut_at_space_marks(tmp_path):
    content = trained.content("marked spaces")
    content["pre_tokenizer"] = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
    keys = {"pre": "mmbert", "bos_token_id": 1, "add_bos_token": True}
    assert_same_ids(load(tmp_path / "a.gguf", content, keys), content)


@pytest.mark.parametrize(("kind", "keys"), [("uncased", {}), ("cased", {"normalizer.lowercase": False})])
def test_word_pieces_are_read_as_the_converter_spells_them(tmp_path, kind, keys):
    content = trained.content(kind)
    tokens = sorted(content["model"]["vocab"], key=content["model"]["vocab"].get)
    tokens[4:] = [text[2:] if text.startswith("##") else "▁" + text for text in tokens[4:]]
    keys |= {"model": "bert", "pre": "bert-bge", "bos_token_id": 1, "seperator_token_id": 2, "unknown_token_id": 3}
    ours = load_tokens(tmp_path / "a.gguf", tokens, dict.fromkeys(tokens[:4], gguf.TokenType.CONTROL), keys)
    assert_same(ours, content, texts.multilingual(150))


def test_unigram_is_read_with_its_charsmap(tmp_path):
    content = trained.content("precompiled")
    tokens, scores = map(list, zip(*content["model"]["vocab"]))
    kinds = dict.fromkeys(tokens[:3], gguf.TokenType.CONTROL) | {"<unk>": gguf.TokenType.UNKNOWN}
    keys = {"model": "t5", "scores": scores, "precompiled_charsmap": trained.charsmap(), "eos_token_id": 0}
    keys |= {"add_space_prefix": True, "remove_extra_whitespaces": True}
    assert_same(load_tokens(tmp_path / "a.gguf", tokens, kinds, keys), content, texts.multilingual(150))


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
        {"shout": "yes"},
    ],
)
def test_any_other_key_is_refused_by_name(tmp_path, keys):
    with pytest.raises(ValueError, match=f"tokenizer.ggml.{next(iter(keys))} is not supported"):
        load(tmp_path / "a.gguf", tokenizer_json("legacy"), keys)


@pytest.mark.parametrize(
    ("spellings", "ends"),
    [
        (["</s>", "<|end|>"], [0, 1]),
        (["</s>", "<end_of_turn>", "<|tool_response>"], [1, 2]),
        (["<|end|>", "<|return|>", "<|call|>"], [1, 2]),
    ],
)
def test_some_spellings_end_a_text_only_in_some_vocabularies(tmp_path, spellings, ends):
    kinds = dict.fromkeys(spellings, gguf.TokenType.USER_DEFINED)
    tokenizer = load_tokens(
        tmp_path / "a.gguf", [*spellings, "a", "aa"], kinds, {"model": "gpt2", "pre": "gpt-2", "merges": ["a a"]}
    )
    assert tokenizer.end_tokens == ends


def test_an_end_token_that_the_file_does_not_name_is_known_by_its_spelling(tmp_path):
    folder = tiny_models.write_reciter(tmp_path, " the fox")  # Then it gives <|endoftext|>.
    (folder / "config.json").write_text(json.dumps(tiny_models.CONFIGS["llama"] | {"eos_token_id": 2}))
    model = frit.Model.load(gguf_export.export(folder, tmp_path / "model.gguf"))
    assert model.generate(" the", max_tokens=4) == " fox"
