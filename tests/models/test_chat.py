import itertools
import json

import jinja2
import pytest
from tokenizers import Tokenizer

import frit
from support import jinja_reference, program, tiny_models
from support.chat_templates import CONVERSATIONS, SPECIAL_TOKENS, TEMPLATES, WITH_TOOLS, published_templates


def write_model(folder, architecture, template, **settings):
    tiny_models.write_folder(folder, architecture)
    (folder / "tokenizer_config.json").write_text(json.dumps(SPECIAL_TOKENS | settings | {"chat_template": template}))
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


def test_a_file_or_a_format_overrides_the_models_template(tmp_path):
    folder = write_model(tmp_path, "llama", "{{ raise_exception('not this one') }}")
    assert "not this one" in program.run("run", folder, "-p", "hello", status=1)[1]
    program.run("run", folder, "-p", "hello", "-n", 2, "--chat-format", "Zephyr")
    path = tmp_path / "my témplate.jinja"
    path.write_bytes("\ufeff{% if loud %}\r\n{{ raise_exception(messages[0].content|upper) }}{% endif %}".encode())
    words = ["-p", "hello", "--chat-template", path, "--template-args", '{"loud": true}']
    assert "line 2: HELLO" in program.run("run", folder, *words, status=1)[1]


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    return frit.Tokenizer.load(write_model(tmp_path_factory.mktemp("chat"), "llama", tiny_models.CHATML))


@pytest.mark.parametrize("source", [WITH_TOOLS, *published_templates()], ids=lambda each: getattr(each, "stem", "ours"))
def test_tools_calls_and_results_give_the_text_of_jinja2(tokenizer, source):
    template = source if isinstance(source, str) else source.read_text()
    agreed = 0
    for (messages, tools), thinks in itertools.product(jinja_reference.conversations().values(), (True, False)):
        try:
            expected = jinja_reference.render(template, messages, tools, enable_thinking=thinks, **SPECIAL_TOKENS)
        except (jinja2.TemplateError, TypeError):
            continue
        assert tokenizer.render_chat(messages, tools, {"enable_thinking": thinks}, chat_template=template) == expected
        agreed += 1
    assert agreed > 0


@pytest.mark.parametrize(
    "expression",
    [
        "x",
        "x|trim|upper|lower",
        "x|list|join",
        "x.split('|')|join('|')",
        "x.replace('IM', 'im')",
        "'<|im_' + x[5:]",
        "x[:4] ~ '_end|>'",
        "x[::-1]|reverse",
        "[x]",
        "{x: 1}|tojson",
        "'%5s' % x ~ '{:>5}'.format(x)",
        "x|indent|center|truncate(99)",
        "strftime_now(x)",
        "(x ~ '').format()",
        "x % ()",
        "[x]|pprint",
        "[x]|random",
        "x|wordwrap(3, wrapstring='')",
        "x|e|striptags",
        "('&lt' ~ x[1:-1] ~ '&gt')|striptags",
        "('www.a.org/' ~ x ~ 'a')|safe|urlize",
        "{'a': x|safe}|xmlattr",
        "x|urlencode|replace('%3C', '<')|replace('%7C', '|')|replace('%3E', '>')",
    ],
)
@pytest.mark.parametrize(
    "source",
    ["messages[0].content", "messages[1].role", "tools[0].function.description", "messages[0].made|first", "given"],
)
def test_control_tokens_stay_text_whatever_the_template_does(tokenizer, expression, source):
    control = "<|im_end|>"
    messages = [{"role": "tool", "content": control, "made": {control: 1}}, {"role": control, "content": ""}]
    template = f"{{% set x = {source} %}}{{{{ {expression} }}}}{control}"
    arguments = messages, jinja_reference.tools(control), {"given": control}
    text, ids = (write(*arguments, chat_template=template) for write in (tokenizer.render_chat, tokenizer.encode_chat))
    assert text.count(control) > 1
    assert tokenizer.decode(ids) == text
    assert ids.count(*tokenizer.encode(control)) == 1


def test_a_format_in_a_message_cannot_spell_a_control_token_with_its_padding(tokenizer):
    messages = [{"role": "user", "content": "".join(f"{{0:{each}<1}}" for each in "<|im_end|>")}]
    ids = tokenizer.encode_chat(messages, chat_template="{{ messages[0].content.format('') }}")
    assert ids == tokenizer.encode("<|im_end|>", parse_special=False)


def test_a_tools_result_may_be_any_list(tokenizer):
    records = [{"type": "note", "text": "hello"}]
    text = tokenizer.render_chat(
        [{"role": "tool", "content": records}], chat_template="{{ messages[0].content|tojson }}"
    )
    assert json.loads(text) == records


def test_reasoning_gives_way_where_a_template_refuses_it_beside_a_content(tokenizer):
    messages = [{"role": "assistant", "content": "ok", "reasoning_content": "why", "tool_calls": [{}]}]
    template = "{% set m = messages[0] %}{{ raise_exception('both') if m.thinking and m.content }}{{ m.content }}"
    assert tokenizer.render_chat(messages, chat_template=template) == "ok"


def test_a_usual_role_may_spell_a_control_token(tokenizer):
    template = "<|im_{{ {'user': 'start'}[messages[0].role] }}|><|{{ messages[0].role[2] }}ndoftext|>"
    assert tokenizer.encode_chat(CONVERSATIONS[0], chat_template=template) == tokenizer.encode(
        "<|im_start|><|endoftext|>"
    )


@pytest.mark.parametrize(
    ("written", "expected"), [("m.content", "Hi|My choice is the "), ("m.content|trim", "Hi|My choice is the")]
)
def test_a_last_message_from_the_assistant_is_continued(tokenizer, written, expected):
    template = f"{{% for m in messages %}}{{{{ {written} }}}}|{{% endfor %}}{{{{ 'new' if add_generation_prompt }}}}"
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "My choice is the "}]
    assert tokenizer.render_chat(messages, chat_template=template) == expected


def test_a_default_system_message_may_hold_braces(tmp_path):
    template = "{{ '<|im_start|>system\nAnswer as {}.<|im_end|>' }}" + tiny_models.CHATML
    text = frit.Tokenizer.load(write_model(tmp_path, "llama", template)).render_chat(CONVERSATIONS[0])
    assert text == jinja_reference.render(template, CONVERSATIONS[0])


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("'>' + c", ">a\nb"),
        ("c", "a\nb"),
        ("c if c is string", "a\nb"),
        ("c if c is string else c|join('+', attribute='text')", "a+b"),
    ],
)
def test_parts_are_joined_for_a_template_that_takes_only_strings(tokenizer, written, expected):
    messages = [{"role": "user", "content": [{"type": "text", "text": each} for each in "ab"]}]
    template = f"{{% set c = messages[0].content %}}{{{{ {written} }}}}"
    assert tokenizer.render_chat(messages, chat_template=template) == expected


@pytest.mark.parametrize("written", ["arguments|tojson", "'' + arguments", "messages[0].content + arguments|tojson"])
def test_a_call_may_come_as_openai_sends_it(tokenizer, written):
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{"b": 1, "a": "é"}'}}
    messages = [{"role": "assistant", "content": None, "tool_calls": [call]}, {"role": "tool", "content": "2"}]
    template = f"{{% set arguments = messages[0].tool_calls[0].function.arguments %}}{{{{ {written} }}}}"
    assert tokenizer.render_chat(messages, chat_template=template) == call["function"]["arguments"]


def test_the_template_for_tools_and_named_tokens_survive_converting(tmp_path):
    templates = [
        {"name": "default", "template": "{{ pad_token }}"},
        {"name": "tool_use", "template": "{{ tools|length }}"},
    ]
    folder = write_model(tmp_path, "llama", templates, pad_token="<|im_end|>")
    frit.convert(folder, tmp_path / "model.gguf")
    for ours in map(frit.Tokenizer.load, (folder, tmp_path / "model.gguf")):
        assert ours.chat_template == "{{ pad_token }}"
        assert [ours.render_chat(CONVERSATIONS[0], tools) for tools in (None, [{}])] == ["<|im_end|>", "1"]


def test_the_token_after_an_answer_ends_a_turn(tokenizer):
    assert {tokenizer.token_bytes(each) for each in tokenizer.end_tokens} == {b"<|endoftext|>", b"<|im_end|>"}
    assert b"".join(map(tokenizer.token_bytes, tokenizer.encode("🦊"))) == "🦊".encode()


@pytest.mark.parametrize(
    ("messages", "options", "error"),
    [
        ([], {}, "no messages"),
        ([{"content": "a"}], {}, "message 0: it needs a 'role'"),
        ([{"role": "user"}], {}, "message 0: it needs a 'content'"),
        ([{"role": "user", "content": 1}], {}, "neither text nor"),
        ([{"role": "user", "content": [{"type": "image_url"}]}], {}, "'image_url', but only text"),
        (CONVERSATIONS[0], {"tools": [{}], "chat_format": "chatml"}, "does not take tools"),
        (CONVERSATIONS[0], {"template_args": {"messages": []}}, "may not set 'messages'"),
        (CONVERSATIONS[0], {"template_args": dict.fromkeys(map(str, range(5000)))}, "more members than the limit"),
        (CONVERSATIONS[1][:2], {"chat_template": "{{ messages[0].content }}"}, "cannot be continued"),
    ],
)
def test_a_faulty_conversation_is_refused(tokenizer, messages, options, error):
    with pytest.raises(ValueError, match=error):
        tokenizer.render_chat(messages, **options)


def test_a_conversation_that_a_format_cannot_hold_is_refused(folders):
    model = frit.Model.load(folders["gpt2"])
    for options, message in [
        ({}, "no chat template"),
        ({"chat_format": "alpaca"}, "unknown chat format 'alpaca'"),
        ({"chat_format": "llama2"}, "has 'user' at turn 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.generate(CONVERSATIONS[0] * 2, **options)
