import json

import pytest
from tokenizers import Tokenizer

import frit
from support import program, tiny_models
from support.chat_templates import CONVERSATIONS, SPECIAL_TOKENS, TEMPLATES


def write_model(folder, architecture, template):
    tiny_models.write_folder(folder, architecture)
    (folder / "tokenizer_config.json").write_text(json.dumps(SPECIAL_TOKENS | {"chat_template": template}))
    return folder


@pytest.mark.parametrize("name", TEMPLATES)
def test_each_format_gives_the_text_of_apply_chat_template(tmp_path, recorded, name):
    folder = write_model(tmp_path, *TEMPLATES[name])
    frit.convert(folder, tmp_path / "model.gguf")
    theirs = Tokenizer.from_file(str(folder / "tokenizer.json"))
    for ours in map(frit.Tokenizer.load, (folder, tmp_path / "model.gguf")):
        for messages, text in zip(CONVERSATIONS, recorded[f"template {name}"].tolist(), strict=True):
            assert ours.encode_chat(messages) == theirs.encode(text).ids, text


@pytest.mark.parametrize("name", ["llama2", "llama3", "mistral", "zephyr"])
def test_a_format_can_be_named_and_never_parses_a_message(tmp_path, recorded, name):
    ours = frit.Tokenizer.load(write_model(tmp_path, TEMPLATES[name][0], None))
    assert ours.encode_chat(CONVERSATIONS[2], chat_format=name) == ours.encode(str(recorded[f"template {name}"][2]))
    ids = [ours.encode_chat([{"role": "user", "content": text}], chat_format=name) for text in ("", "<|endoftext|>")]
    assert ids[0].count(0) == ids[1].count(0)


@pytest.mark.parametrize(
    "template",
    [
        "{{ '### Question: ' + messages[0].content }}",
        "{{ '<|user|>' + messages[0].content + '<|end|><|assistant|>' + eos_token }}",
        "{% set usual = 'You are Bob.' %}{{ '<|im_start|>system\n' + usual + '<|im_end|>' }}",
    ],
)
def test_an_unknown_template_is_quoted_and_can_be_overridden(tmp_path, template):
    folder = write_model(tmp_path, "llama", template)
    errors = program.run("run", folder, "-p", "hello", status=1)[1]
    assert "not recognised" in errors
    assert template[:20] in errors
    program.run("run", folder, "-p", "hello", "-n", 2, "--chat-format", "Zephyr")


def test_a_conversation_that_a_format_cannot_hold_is_refused(folders):
    model = frit.Model.load(folders["gpt2"])
    for options, message in [
        ({}, "no chat template"),
        ({"chat_format": "alpaca"}, "unknown chat format 'alpaca'"),
        ({"chat_format": "llama2"}, "has 'user' at turn 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.generate(CONVERSATIONS[0] * 2, **options)
