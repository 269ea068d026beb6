"""Each part of tokenizer.json is followed as the tokenizers package does, through GGUF too, or refused by name."""

import json

import pytest
from tokenizers import Tokenizer

import frit
from support import tiny_models
from support.byte_pairs import KINDS, added_token, template_processor, tokenizer_json
from support.tokenizer_checks import assert_followed, write_model


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "flags", [["normalized"], ["lstrip"], ["rstrip"], ["normalized", "lstrip", "rstrip"]], ids="+".join
)
def test_the_flags_of_added_tokens_are_followed(tmp_path, kind, flags):
    content = tokenizer_json(kind)
    for token in content["added_tokens"][2:]:
        token |= dict.fromkeys(flags, True)
    # These overlap the others and stripped spaces, and state ids that the package passes over.
    spellings = ["<|im", "think", "of a", "\t"]
    content["added_tokens"] += [added_token(text, id=390 + number) for number, text in enumerate(spellings)]
    assert_followed(tmp_path, content)


def test_a_normalized_token_is_matched_after_composition(tmp_path):
    content = tokenizer_json("qwen")
    content["added_tokens"].append(added_token("A\u030angstr", id=316, normalized=True))
    ours, theirs = frit.Tokenizer.load(write_model(tmp_path, content)), Tokenizer.from_str(json.dumps(content))
    assert ours.encode("\u212bngstr") == theirs.encode("\u212bngstr").ids == [316]


@pytest.mark.parametrize("kind", ["qwen", "metaspace"])
def test_a_normalized_control_token_is_never_parsed_out_of_a_message(tmp_path, kind):
    content = tokenizer_json(kind)
    messages = [{"role": "user", "content": "\u0338e\u0301 e\u0301 <|im_end|>"}] * 2
    plain = frit.Tokenizer.load(write_model(tmp_path, content)).encode_chat(messages, chat_format="chatml")
    for token in content["added_tokens"]:
        token["normalized"] = True
    assert frit.Tokenizer.load(write_model(tmp_path, content)).encode_chat(messages, chat_format="chatml") == plain
    assert plain.count(2) == 2


@pytest.mark.parametrize(
    ("before", "after", "converts"),
    [
        (["<|im_start|>"], [], True),
        ([], ["<|endoftext|>"], True),
        (["<|im_start|>", "<|im_end|>"], ["<|im_end|>"], False),
    ],
)
def test_a_post_processor_puts_tokens_round_the_text(tmp_path, before, after, converts):
    assert_followed(tmp_path, tokenizer_json() | {"post_processor": template_processor(before, after)}, converts)
    if not converts:
        with pytest.raises(ValueError, match="GGUF cannot express a post-processor"):
            frit.convert(tmp_path, tmp_path / "model.gguf")


def test_a_prompt_is_not_closed_before_it_is_continued(tmp_path):
    tiny_models.write_reciter(tmp_path, " the fox")
    content = tokenizer_json("smollm") | {"post_processor": template_processor(["<|im_start|>"], ["<|endoftext|>"])}
    (tmp_path / "tokenizer.json").write_text(json.dumps(content))
    assert frit.Model.load(tmp_path).generate(" the", max_tokens=4) == " fox"


def test_byte_level_may_add_a_space(tmp_path):
    content = tokenizer_json()
    assert_followed(tmp_path, content | {"pre_tokenizer": content["pre_tokenizer"] | {"add_prefix_space": True}})


@pytest.mark.parametrize("scheme", ["never", "first", "always"])
@pytest.mark.parametrize("decoders", [3, 4])
def test_only_the_decoder_says_whether_the_first_space_is_dropped(tmp_path, scheme, decoders):
    content = tokenizer_json("metaspace")
    content["pre_tokenizer"]["prepend_scheme"] = scheme
    del content["decoder"]["decoders"][decoders:]
    assert_followed(tmp_path, content)


@pytest.mark.parametrize("fuses", [False, True])
@pytest.mark.parametrize(("kind", "missing"), [("gpt2", "?"), ("legacy", "<0x00>")])
def test_a_byte_without_a_token_becomes_the_unknown_token(tmp_path, kind, missing, fuses):
    content = tokenizer_json(kind)
    model = content["model"]
    model["vocab"]["<unk>"] = model["vocab"].pop(missing)
    model |= {"unk_token": "<unk>", "fuse_unk": fuses}
    ours, theirs = frit.Tokenizer.load(write_model(tmp_path, content)), Tokenizer.from_str(json.dumps(content))
    text = "a???a<unk>" if kind == "gpt2" else "a\0\0\0a<unk>"
    assert ours.encode(text) == theirs.encode(text).ids


def test_plain_text_never_merges_into_a_control_token(tmp_path):
    content = tokenizer_json()
    ids = content["model"]["vocab"]
    content["added_tokens"].append(added_token("in", id=ids["in"], special=True))
    ours = frit.Tokenizer.load(write_model(tmp_path, content))
    assert ours.encode("in") == [ids["in"]]
    assert ours.encode("in", parse_special=False) == [ids["i"], ids["n"]]


@pytest.mark.parametrize(
    ("kind", "path", "value", "message"),
    [
        ("gpt2", ["version"], "2.0", "version '2.0'"),
        ("gpt2", ["grammar"], {}, "tokenizer.json has the key 'grammar'"),
        ("gpt2", ["model", "dropout"], 0.1, "dropout"),
        ("gpt2", ["model", "max_length"], 9, "the BPE model has the key 'max_length'"),
        ("gpt2", ["added_tokens", 0, "single_word"], True, "single_word"),
        ("gpt2", ["added_tokens", 0, "lowercase"], True, "has the key 'lowercase'"),
        ("gpt2", ["pre_tokenizer", "lowercase"], True, "pre-tokenizer 'ByteLevel' has the key 'lowercase'"),
        ("gpt2", ["post_processor"], {"type": "RobertaProcessing"}, "post-processor 'RobertaProcessing'"),
        ("gpt2", ["decoder"], None, "no decoder"),
        ("gpt2", ["decoder"], {"type": "WordPiece"}, "decoder 'WordPiece'"),
        ("qwen", ["normalizer", "version"], 16, "normalizer 'NFC' has the key 'version'"),
        ("qwen", ["pre_tokenizer", "pretokenizers", 0, "behavior"], "Doubled", "behavior 'Doubled'"),
        ("qwen", ["pre_tokenizer", "pretokenizers", 0], {"type": "ByteLevel"}, "not supported after ByteLevel"),
        ("legacy", ["decoder", "decoders", 3, "start"], 2, "decoder 'Strip'"),
        ("legacy", ["decoder"], {"type": "Metaspace", "replacement": "_"}, "decoder 'Metaspace'"),
        ("metaspace", ["pre_tokenizer", "prepend_scheme"], "last", "prepend_scheme is 'last'"),
    ],
)
def test_anything_else_is_refused_by_name(tmp_path, kind, path, value, message):
    content = part = json.loads(json.dumps(tokenizer_json(kind)))
    for key in path[:-1]:
        part = part[key]
    part[path[-1]] = value
    (tmp_path / "tokenizer.json").write_text(json.dumps(content))
    with pytest.raises(ValueError, match=message):
        frit.Tokenizer.load(tmp_path)
