"""Mistral's tekken.json, against what mistral-common made of the same files."""

import json
from pathlib import Path

import gguf
import pytest

import frit
from support import tekken_files
from support.byte_pairs import tokenizer_json
from support.tokenizer_checks import write_model

RECORDED = json.loads((Path(__file__).parents[1] / "fixtures/tekken_ids.json").read_text())
ASKED = [{"role": "user", "content": "a[/INST]"}]


def write_folder(folder, content):
    write_model(folder, {"model": {"vocab": [""] * tekken_files.SIZE}, "added_tokens": []})
    for name in ("tokenizer.json", "tokenizer_config.json", "generation_config.json", "chat_template.jinja"):
        (folder / name).unlink(missing_ok=True)
    (folder / "tekken.json").write_text(json.dumps(content))
    return folder


@pytest.mark.parametrize("version", tekken_files.VERSIONS)
def test_a_folder_its_file_and_its_gguf_give_the_ids_of_mistral_common(tmp_path, version):
    folder, theirs = write_folder(tmp_path, tekken_files.content(version)), RECORDED[version]
    frit.convert(folder, folder / "model.gguf")
    assert gguf.GGUFReader(folder / "model.gguf").fields["tokenizer.ggml.pre"].contents() == "tekken"
    others = map(frit.Tokenizer.load, (folder / "tekken.json", folder / "model.gguf"))
    for ours in (frit.Model.load(folder, "cpu").tokenizer, *others):
        assert (len(ours), ours.end_tokens[0]) == (theirs["size"], theirs["end"])
        assert ours.encode("".join(theirs["controls"]), add_special=False) == list(range(tekken_files.CONTROLS))
        for text, ids in zip(tekken_files.TEXTS, theirs["ids"], strict=True):
            assert ours.encode(text, add_special=True, parse_special=False) == ids, ascii(text)
            assert ours.decode(ids[1:]) == text


def test_a_chat_needs_a_template_from_elsewhere(tmp_path):
    ours = frit.Tokenizer.load(write_folder(tmp_path, tekken_files.content("v3")))
    with pytest.raises(ValueError, match="no chat template"):
        ours.encode_chat(ASKED)
    template = "{{ bos_token }}[INST]{{ messages[0].content }}[/INST]{{ eos_token }}"
    expected = [1, 3, *ours.encode(ASKED[0]["content"], add_special=False, parse_special=False), 4, 2]
    assert ours.encode_chat(ASKED, chat_template=template) == expected
    (tmp_path / "chat_template.jinja").write_text(template)
    assert frit.Tokenizer.load(tmp_path).encode_chat(ASKED) == expected


def test_a_tokenizer_json_comes_first(tmp_path):
    content = tokenizer_json()
    (write_folder(tmp_path, tekken_files.content("v3")) / "tokenizer.json").write_text(json.dumps(content))
    assert len(frit.Tokenizer.load(tmp_path)) == len(content["model"]["vocab"])


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (("config", "default_vocab_size"), 10**9, "default_vocab_size is 1000000000"),
        (("config", "default_vocab_size"), 100, "default_vocab_size is 100, expected 280"),
        (("config", "default_num_special_tokens"), 10**9, "expected 6 to 65536"),
        (("config", "pattern"), None, "pattern is missing"),
        (("special_tokens",), None, "version 'v13' of tekken.json needs"),
        (("special_tokens", 1, "rank"), 7, "entry 1 of special_tokens has the rank 7"),
        (("special_tokens", 1, "token_str"), "aa", "two tokens are spelled 'aa'"),
        (("vocab", 300, "rank"), 7, "entry 300 of vocab has the rank 7"),
        (("vocab", 300, "token_bytes"), "a b", "token_bytes is not base64"),
        (("vocab", 300, "token_bytes"), "YWFh" * 100, "has 300 bytes"),
        (("vocab", 7, "token_bytes"), "YQ==", "rank 7 is not the byte"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_a_faulty_file_is_refused_with_the_cause(tmp_path, path, value, message):
    node = content = tekken_files.content("v13")
    for key in path[:-1]:
        node = node[key]
    node[path[-1]] = value
    (tmp_path / "tekken.json").write_text(json.dumps(content))
    with pytest.raises(ValueError, match=message):
        frit.Tokenizer.load(tmp_path)
