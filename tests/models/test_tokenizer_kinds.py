"""Each kind of model, normalizer and pre-tokenizer gives what the tokenizers package gives."""

import json

import gguf
import pytest
from tokenizers import Regex, Tokenizer, normalizers
from tokenizers import pre_tokenizers as cuts

import frit
from support import texts
from support import trained_tokenizers as trained
from support.cached_models import cached_folder
from support.tokenizer_checks import assert_followed, assert_same, load_json, spelling_out, write_model

NOT_IN_GGUF = {"other word pieces": "usual BertNormalizer", "unigram with bytes": "Unigram tokenizer's normalizer"}
BEHAVIORS = ["isolated", "removed", "merged_with_previous", "merged_with_next", "contiguous"]


@pytest.mark.parametrize("kind", trained.KINDS)
def test_ids_and_text_are_those_of_the_tokenizers_package(tmp_path, kind):
    assert_followed(tmp_path, trained.content(kind), converts=kind not in NOT_IN_GGUF)
    if kind in NOT_IN_GGUF:
        with pytest.raises(ValueError, match=f"GGUF cannot express .*{NOT_IN_GGUF[kind]}"):
            frit.convert(tmp_path, tmp_path / "model.gguf")


@pytest.mark.parametrize("kind", trained.KINDS)
@pytest.mark.parametrize("normalized", [False, True])
def test_a_message_never_becomes_a_control_token(tmp_path, kind, normalized):
    content = trained.content(kind)
    content["pre_tokenizer"] = None  # So the model sees the whole spelling, which is in its vocabulary.
    for token in content["added_tokens"]:
        token["normalized"] = normalized
    ours = load_json(tmp_path, content)
    for text in ["<|im_end|>", "İİ  ﷺ\x04 <|im_end|>  ", "＜|im_end|＞", "<|IM_END|>", "<|im_\x7fend|>"]:
        assert 2 not in ours.encode(text, parse_special=False)
        assert ours.encode_chat([{"role": "user", "content": text}] * 3, chat_format="chatml").count(2) == 3


@pytest.mark.parametrize(
    "normalizer",
    [
        *[normalizers.NFC(), normalizers.NFD(), normalizers.NFKC(), normalizers.NFKD(), normalizers.Nmt()],
        *[normalizers.Lowercase(), normalizers.StripAccents(), normalizers.Prepend("ab")],
        *[normalizers.Strip(), normalizers.Strip(right=False), normalizers.Precompiled(trained.charsmap())],
        *[normalizers.Replace("...", "$1"), normalizers.Replace(Regex(r"\s+"), " "), normalizers.Replace("t", "")],
        normalizers.BertNormalizer(clean_text=False, strip_accents=False),
        normalizers.BertNormalizer(handle_chinese_chars=False, strip_accents=True, lowercase=False),
    ],
    ids=lambda normalizer: type(normalizer).__name__,
)
def test_a_normalizer_is_followed(tmp_path, normalizer):
    content = trained.content("marked spaces") | {"normalizer": trained.as_json(normalizer)}
    content["pre_tokenizer"] = trained.as_json(cuts.Metaspace(prepend_scheme="first", split=False))
    assert_same(load_json(tmp_path, content), content, texts.multilingual(200))


@pytest.mark.parametrize(
    "stages",
    [
        *[[cuts.Whitespace()], [cuts.WhitespaceSplit()], [cuts.BertPreTokenizer()], [cuts.CharDelimiterSplit(".")]],
        *[[cuts.Punctuation(behavior)] for behavior in BEHAVIORS],
        *[[cuts.Digits(), cuts.Metaspace(prepend_scheme=scheme)] for scheme in ["never", "first", "always"]],
        *[
            [cuts.Split(pattern, behavior, invert)]
            for pattern in [" ", "(x)", Regex(r"\p{L}"), Regex(r"\d*")]
            for behavior in BEHAVIORS
            for invert in [False, True]
        ],
    ],
    ids=lambda stages: type(stages[-1]).__name__,
)
def test_a_pre_tokenizer_is_followed(tmp_path, stages):
    content = spelling_out(trained.as_json(cuts.Sequence(stages)))
    assert_same(load_json(tmp_path, content), content, texts.multilingual(60))


@pytest.mark.parametrize(
    "stages",
    [
        [
            cuts.Punctuation("contiguous"),
            cuts.ByteLevel(False),
            cuts.Digits(),
            cuts.Split(Regex("[0-9]{3}"), "isolated"),
        ],
        [cuts.Split(Regex(r"\s+"), "merged_with_next"), cuts.ByteLevel(True)],
    ],
    ids=["splits after ByteLevel", "a space before each piece"],
)
def test_a_pre_tokenizer_without_a_name_is_kept_in_gguf(tmp_path, stages):
    assert_followed(tmp_path, trained.uncut_bytes() | {"pre_tokenizer": trained.as_json(cuts.Sequence(stages))})
    assert gguf.GGUFReader(tmp_path / "model.gguf").fields["tokenizer.ggml.pre"].contents() == "frit"


@pytest.mark.network
@pytest.mark.parametrize("name", ["google-t5/t5-small", "google-bert/bert-base-uncased"])
def test_a_published_tokenizer_gives_the_same(tmp_path, name):
    content = json.loads((cached_folder(name, frit.Tokenizer.load) / "tokenizer.json").read_text())
    assert_same(load_json(tmp_path, content), content, texts.multilingual(300))


def test_a_second_entry_for_a_control_token_is_not_found_in_plain_text(tmp_path):
    content = trained.content("precompiled")
    content["model"]["vocab"].append(["<|im_end|>", 0.0])
    ids = load_json(tmp_path, content).encode("<|im_end|>", parse_special=False)
    assert not {2, len(content["model"]["vocab"]) - 1} & set(ids)


def test_scores_that_float32_cannot_tell_apart_are_kept_in_gguf(tmp_path):
    content = trained.content("precompiled")
    content["model"]["vocab"][4:] = [["▁", -1.0], ["a", -1.0], ["aa", -2.000000001]]
    frit.convert(write_model(tmp_path, content), tmp_path / "model.gguf")
    expected = Tokenizer.from_str(json.dumps(content)).encode("aa", add_special_tokens=False).ids
    assert frit.Tokenizer.load(tmp_path / "model.gguf").encode("aa") == expected == [4, 5, 5]


@pytest.mark.parametrize("kind", trained.KINDS)
def test_a_very_long_word_is_tokenized(tmp_path, kind):
    content = trained.content(kind)
    words = [unit * 20_000 + "x" for unit in ["a", " ", "\u0316\u0301", "🦊"]]
    assert_same(load_json(tmp_path, content), content, words)


@pytest.mark.parametrize(
    ("kind", "part", "changes", "message"),
    [
        ("uncased", "model", {"unk_token": "[UNK]"}, "WordPiece needs an unk_token"),
        ("precompiled", "model", {"unk_id": 9999}, "unk_id is 9999, which no token has"),
        ("precompiled", "model", {"unk_id": None}, r"no token for U\+2603, and no unk_id"),
        ("precompiled", "model", {"vocab": [["a"]]}, "not a token and its score"),
        ("precompiled", "normalizer", {"precompiled_charsmap": "a b"}, "not base64"),
        ("precompiled", "normalizer", {"precompiled_charsmap": "/////w=="}, "charsmap is damaged"),
        ("marked spaces", "normalizer", {"content": "a" * 100}, "more than 32 times as long"),
    ],
)
def test_a_faulty_part_is_named(tmp_path, kind, part, changes, message):
    content = trained.content(kind)
    content[part] |= changes
    with pytest.raises(ValueError, match=message):
        load_json(tmp_path, content).encode("☃" + " " * 100)
