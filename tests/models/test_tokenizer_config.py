"""The files beside tokenizer.json are followed as transformers does, through GGUF too, or refused by name."""

import json
from pathlib import Path

import pytest

import frit
from support import tiny_models
from support.tokenizer_folders import CASES, TEXTS, UNIGRAM, encoder, write

RECORDED = json.loads((Path(__file__).parents[1] / "fixtures/tokenizers.json").read_text())
HELLO = [{"role": "user", "content": "hello"}]
BRIEF, KIND = tiny_models.CHATML, tiny_models.CHATML.replace("brief", "kind")


def load_with_gguf(folder):
    frit.convert(folder, folder / "model.gguf")
    return map(frit.Tokenizer.load, [folder, folder / "model.gguf"])


@pytest.mark.parametrize("name", CASES)
def test_ids_and_text_are_those_of_auto_tokenizer(tmp_path, name):
    for ours in load_with_gguf(write(tmp_path, *CASES[name])):
        ids = [ours.encode(text, add_special=True) for text in TEXTS]
        assert {"ids": ids, "texts": list(map(ours.decode, ids))} == RECORDED[name]


@pytest.mark.parametrize(
    ("template", "files"),
    [
        (BRIEF, {"chat_template.jinja": KIND}),
        (BRIEF, {"chat_template.jinja": "\ufeff" + KIND.replace("\n", "\r\n")}),
        ([{"name": "default", "template": KIND}, {"name": "tool_use", "template": BRIEF}], {}),
        ({"default": KIND, "tool_use": BRIEF}, {}),
    ],
    ids=["file", "file from Windows", "list", "object"],
)
def test_the_template_file_wins_and_then_the_default(tmp_path, template, files):
    for ours in load_with_gguf(write(tmp_path, "llama", {"chat_template": template}, files)):
        assert ours.decode(ours.encode_chat(HELLO)).startswith("<|im_start|>system\nBe kind.<|im_end|>\n")


def test_templates_without_a_default_are_refused_by_name(tmp_path):
    for ours in load_with_gguf(write(tmp_path, "llama", {"chat_template": [{"name": "rag", "template": KIND}]}, {})):
        with pytest.raises(ValueError, match="named 'rag', but none named 'default'"):
            ours.encode_chat(HELLO)
        assert ours.decode(ours.encode_chat(HELLO, chat_format="chatml")).startswith("<|im_start|>user\nhello")


@pytest.mark.parametrize(
    "settings",
    [
        {"split_special_tokens": True},
        {"fast_tokenizer_files": ["tokenizer.4.0.0.json"]},
        {"fix_mistral_regex": True},
        {"clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output": True},
    ],
)
def test_what_is_not_followed_is_refused_by_name(tmp_path, settings):
    write(tmp_path, "mistral", settings | {"clean_up_tokenization_spaces": True}, {})
    with pytest.raises(ValueError, match=next(iter(settings))):
        frit.Tokenizer.load(tmp_path)


def test_sentinels_that_the_tokenizer_lacks_are_refused(tmp_path):
    with pytest.raises(ValueError, match="extra_ids is 3, but only 0 of them are added tokens"):
        frit.Tokenizer.load(write(tmp_path, *encoder(UNIGRAM, "T5Tokenizer", extra_ids=3)))


@pytest.mark.parametrize("last", range(4))
def test_each_of_four_end_tokens_ends_the_text(tmp_path, last):
    ends = "#$%&"
    tiny_models.write_reciter(tmp_path, f" the fox{ends[last]}!")
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": [3 + ord(end) for end in ends]}))
    frit.convert(tmp_path, tmp_path / "model.gguf")
    for source in (tmp_path, tmp_path / "model.gguf"):
        assert frit.Model.load(source).generate(" the", max_tokens=8) == " fox"


def test_an_id_that_only_pads_the_model_has_no_text(tmp_path):
    for ours in load_with_gguf(tiny_models.write_folder(tmp_path, "llama")):
        assert ours.decode([3 + ord("a"), tiny_models.VOCABULARY - 1, 3 + ord("b")]) == "ab"
        with pytest.raises(ValueError, match="token -1 is out of range"):
            ours.decode([-1])
