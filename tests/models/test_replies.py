"""Reasoning and tool calls. The probe parses each reply whole and cut at every byte, and fails if that matters."""

import json
import random
import re

import pytest

import frit
from support import jinja_reference, trained_tokenizers
from support.byte_pairs import added_token
from support.chat_templates import published_templates
from support.random_schemas import random_schema
from support.reply_styles import ADDED, CONTROL, STYLES
from support.text_probe import probe

jsonschema = pytest.importorskip("jsonschema")

MEMBERS = {
    "city": {"type": "string"},
    "code": {"anyOf": [{"type": "string"}, {"type": "null"}]},
    "days": {"type": "integer", "minimum": 1},
    "exact": {"type": "boolean"},
    "more": {"type": "object"},
}
SCHEMA = {"type": "object", "properties": MEMBERS, "required": ["city"]}
TOOLS = [
    {"type": "function", "function": {"name": "get.weather", "description": "Rain?", "parameters": SCHEMA}},
    {"type": "function", "function": {"name": "now", "description": "Time?", "parameters": {"properties": {}}}},
]
STRICT = [{"type": "function", "function": tool["function"] | {"strict": True}} for tool in TOOLS]
# The city has what would end a call, a string or a list elsewhere.
CITY = 'Tromsø\n "it\'s" \\ </tool_call> }] 日本'
ARGUMENTS = {"city": CITY, "code": "12", "days": 3, "exact": True, "more": {"a": [1.5, "x", False], "b": {}}}
QUESTION = [{"role": "user", "content": "Rain? <think>"}]
each_style = pytest.mark.parametrize("style", STYLES.values(), ids=list(STYLES))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    content = trained_tokenizers.byte_level([r"\s+"])
    markers = enumerate(CONTROL + ADDED, len(content["model"]["vocab"]))
    added = [added_token(text, id=number, special=text in CONTROL) for number, text in markers]
    path = tmp_path_factory.mktemp("replies") / "tokenizer.json"
    path.write_text(json.dumps(content | {"added_tokens": content["added_tokens"] + added}))
    return path


@pytest.fixture(scope="module")
def ask(path):
    with probe(path) as ask:
        yield lambda template, tools=TOOLS, messages=QUESTION, **request: ask(
            template=template, tools=json.dumps(tools), messages=json.dumps(messages), ends=[2], **request
        )


@pytest.fixture(scope="module")
def parse(ask):
    def parse(template, reply, form="reply", **request):
        result = ask(template, **{form: reply}, **request)
        ids = {call[0] for call in result["calls"]}
        assert len(ids) == len(result["calls"]) and all(re.fullmatch(r"[A-Za-z0-9]{9}", each) for each in ids)
        return result["reasoning"], result["text"], [(name, json.loads(text)) for _, name, text in result["calls"]]

    return parse


@pytest.fixture(scope="module")
def walk(path, ask, parse):
    """What comes of random replies that the constraint allows."""
    tokenizer = frit.Tokenizer.load(path)

    def walk(template, walks=8, **request):
        finished = [ids for ids in ask(template, walks=walks, **request)["walks"] if ids is not None]
        assert finished
        return [parse(template, tokenizer.decode(ids), "whole", **request) for ids in finished]

    return walk


@each_style
def test_reasoning_text_and_calls_come_apart(parse, style):
    thought = "Is 1 < 2?\n\nYes." if style.thought else ""
    opening = style.thought.format(thought)
    assert parse(style.template(), opening + style.answer.format("Ja <b> [x] é")) == (thought, "Ja <b> [x] é", [])
    calls = [("get.weather", ARGUMENTS), ("now", {})]
    for call in calls:
        assert parse(style.template(), opening + style.call(*call)) == (thought, "", [call])
    if style.separator is not None:
        reply = opening + "Let me see.\n" + style.separator.join(style.call(*call) for call in calls) + "\n"
        assert parse(style.template(), reply) == (thought, "Let me see.", calls)


@each_style
def test_a_call_that_is_cut_short_or_unknown_is_text_without_markers(parse, style):
    whole = style.call("get.weather", {"city": "Oslo", "days": 31})
    for reply in (whole[: whole.index("Oslo") + 4], whole.replace("get.weather", "other")):
        _, text, calls = parse(style.template(), reply)
        assert "Oslo" in text and not calls
        assert not any(marker in text for marker in CONTROL + ADDED)


@each_style
def test_cuts_do_not_matter_in_damaged_replies(parse, style):
    chance = random.Random(0)
    parts = re.split(r"(?=[<\[{ ])", style.thought.format("a b") + style.call("get.weather", ARGUMENTS) + " c")
    for _ in range(25):
        reply = "".join(chance.choice(parts) if chance.random() < 0.1 else part for part in parts)
        assert all(name == "get.weather" for name, _ in parse(style.template(), reply)[2])


@pytest.mark.parametrize(
    ("style", "reply", "expected"),
    [
        ("hermes", " plain \n", ("", " plain \n", [])),
        ("hermes", "<think>cut short", ("cut short", "", [])),
        ("hermes", "a <tool", ("", "a <tool", [])),
        ("hermes", '<tool_call>{"name": "now", "arguments": "{}"}', ("", "", [("now", {})])),
        ("hermes", '<tool_call>oops<tool_call>{"name": "now"}</tool_call> ok', ("", "oops ok", [("now", {})])),
        ("llama", '{"name": "now"} is JSON', ("", '{"name": "now"} is JSON', [])),
        ("llama", "<|python_tag|>" + "; ".join(['{"name": "now", "parameters": {}}'] * 2), ("", "", [("now", {})] * 2)),
        ("mistral", "[TOOL_CALLS]now[CALL_ID]abc[ARGS]{}Done.", ("", "Done.", [("now", {})])),
        (
            "lfm2",
            '<|tool_call_start|>[now(), now(a=(None,), b="\\d\\x41")]<|tool_call_end|>Wait.',
            ("", "Wait.", [("now", {}), ("now", {"a": [None], "b": "\\dA"})]),
        ),
        (
            "harmony",
            "<|channel|>commentary<|message|>Wait.<|end|><|start|>assistant to=functions.now<|channel|>commentary json"
            "<|message|>{}<|call|>",
            ("", "Wait.", [("now", {})]),
        ),
    ],
)
def test_variants(parse, style, reply, expected):
    assert parse(STYLES[style].template(), reply) == expected


def test_the_prompt_may_open_the_reasoning(parse):
    template = STYLES["xml"].template
    assert parse(template("<think>\n"), "Hm.\n</think>\n\nNo.") == ("Hm.", "No.", [])
    assert parse(template("<think>\n\n</think>\n\n"), "No.") == ("", "No.", [])
    continued = [*QUESTION, {"role": "assistant", "content": "<think>Let"}]
    assert parse(template(), " me</think>No.", messages=continued) == (" me", "No.", [])


def test_text_is_not_held_back_and_calls_need_tools(ask, parse):
    style = STYLES["hermes"]
    assert ask(style.template(), reply="one two <tool")["streamed"] == "one two"
    assert parse(style.template(), style.call("now", {}), tools=[]) == ("", style.call("now", {}), [])


@each_style
def test_tool_choice_and_strict_schemas_are_enforced(ask, style):
    opening = style.thought.format("Hm.")
    # Python's own spelling has single quotes, where the grammar has double ones.
    arguments = ARGUMENTS | {"city": "Oslo\n日本"}
    calls = [("get.weather", arguments), ("now", {}), ("get.weather", arguments | {"days": 0})]
    texts = [opening + style.call(*call).replace("'", '"') for call in calls] + [opening + style.answer.format("No.")]
    expected = {"auto": "yyny", "required": "yynn", "now": "nynn", "none": "nnny"}
    if style is STYLES["llama"]:
        del expected["none"]  # Its calls have no marker to forbid.
    for choice, pattern in expected.items():
        accepted = ask(style.template(), tools=STRICT, tool_choice=choice, texts=texts)["accepted"]
        assert accepted == [letter == "y" for letter in pattern], choice


@each_style
def test_every_forced_call_parses_and_validates(walk, style):
    for seed in range(4):
        value = random_schema(seed)
        schema = {"$defs": value.pop("$defs"), "properties": {"value": value} | MEMBERS, "required": ["value"]}
        tools = [{"name": "f", "parameters": schema, "strict": True}]
        for _, text, [(name, arguments)] in walk(style.template(), tools=tools, tool_choice="f"):
            assert (text, name) == ("", "f")
            jsonschema.validate(arguments, schema)


@each_style
def test_a_constraint_holds_for_the_answer_and_not_the_reasoning(ask, parse, walk, style):
    answer = '{"city": "<think> <tool_call>"}'
    reply = style.thought.format("Not JSON.") + style.answer.format(answer)
    request = {"json_schema": json.dumps(SCHEMA)}
    texts = [reply, style.answer.format(answer), style.call("now", {}), reply.replace("city", "town")]
    assert ask(style.template(), texts=texts, **request)["accepted"] == [True, True, True, False]
    assert parse(style.template(), reply, **request)[1:] == (answer, [])
    for _, text, _ in walk(style.template(), tools=[], grammar='root ::= " " [a-c]{3}'):
        assert re.fullmatch(" [a-c]{3}", text)


def test_only_a_strict_tool_is_refused_for_its_schema(ask, walk):
    template = STYLES["hermes"].template("</think>")
    tool = {"name": "f", "parameters": {"properties": {"n": {"multipleOf": 3}}, "required": ["n"]}}
    assert all(list(calls[0][1]) == ["n"] for _, _, calls in walk(template, tools=[tool], tool_choice="f"))
    with pytest.raises(ValueError, match="the tool f: 'multipleOf' at #/properties/n"):
        ask(template, tools=[tool | {"strict": True}])
    with pytest.raises(ValueError, match="tool_choice is 'other'"):
        ask(template, tool_choice="other")
    with pytest.raises(ValueError, match="no style"):
        ask("{{ messages[0].content }}", tool_choice="required")


PUBLISHED = [path for path in published_templates() if re.search("Qwen|Llama-3|istral|gemma-4|GLM|gpt-oss", path.stem)]


@pytest.mark.parametrize("template", PUBLISHED, ids=lambda path: path.stem)
def test_what_a_published_template_writes_is_parsed(parse, template):
    source = template.read_text()
    call = {"id": "a" * 9, "type": "function", "function": {"name": "get.weather", "arguments": ARGUMENTS}}
    messages = [{"role": "user", "content": "Rain?"}, {"role": "assistant", "content": "", "tool_calls": [call]}]
    written = jinja_reference.render(source, messages=messages, tools=TOOLS, eos_token="", add_generation_prompt=False)
    turn = re.split(r"assistant(?:\n|<\|end_header_id\|>|\|>|(?= to=))|\[/INST]|<\|turn>model", written)[-1]
    reply = re.sub(r"<\|(im_end|eot_id)\|>\s*$", "", turn)
    if "<think>" in source and "</think>" not in reply:
        reply = "</think>" + reply
    assert parse(source, reply, messages=messages[:1])[1:] == ("", [("get.weather", ARGUMENTS)])
