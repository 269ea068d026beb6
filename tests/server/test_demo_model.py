"""The official clients, with a real model."""

import json
from typing import Literal

import numpy as np
import pytest
from pydantic import BaseModel

from support.cached_models import SMOLLM, cached_folder
from support.server import chat, serving
from support.tiny_embedders import REAL_EMBEDDERS, REAL_TEXTS

pytestmark = [pytest.mark.network, pytest.mark.xdist_group("demo server")]

# The demo model's own template has no place for tools.
TEMPLATE = """
{%- if tools %}<|im_start|>system
Call a tool as <tool_call>{"name": ..., "arguments": ...}</tool_call>.
{% for tool in tools %}{{ tool.function | tojson }}{% endfor %}<|im_end|>
{% endif %}
{%- for message in messages %}<|im_start|>{{ "user" if message.role == "tool" else message.role }}
{{ message.content }}
{%- for call in message.tool_calls or [] %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""
MINILM = REAL_EMBEDDERS[0]
CAPITAL = chat("What is the capital of France?", model=SMOLLM, max_tokens=12)
WEATHER = chat("What is the weather in Oslo?", model=SMOLLM, max_tokens=60)
PLACE = {"type": "object", "properties": {"city": {"enum": ["Oslo", "Rome"]}}, "required": ["city"]}
RESULT = "It is snowing in Oslo. Tell me what the weather is."
GREEDY = {"extra_body": {"temperature": 0}}


class Capital(BaseModel):
    city: Literal["Paris", "Tokyo"]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    for name in SMOLLM, MINILM:
        cached_folder(name)
    (template := tmp_path_factory.mktemp("demo") / "tools.jinja").write_text(TEMPLATE)
    with serving(MINILM, SMOLLM, "--chat-template", template) as server:
        yield server


def test_openai_chats_streams_and_follows_a_schema(demo):
    completions = demo.openai.chat.completions
    text = completions.create(**CAPITAL, **GREEDY).choices[0].message.content
    assert "Paris" in text
    chunks = completions.create(**CAPITAL, **GREEDY, stream=True)
    assert "".join(each.choices[0].delta.content or "" for each in chunks) == text
    parsed = completions.parse(**CAPITAL | {"max_tokens": 40}, **GREEDY, response_format=Capital)
    assert parsed.choices[0].message.parsed == Capital(city="Paris")


def test_openai_makes_a_round_of_tool_use(demo):
    tools = [{"type": "function", "function": {"name": "weather", "parameters": PLACE, "strict": True}}]
    create, forced = demo.openai.chat.completions.create, {"type": "function", "function": {"name": "weather"}}
    message = create(**WEATHER, **GREEDY, tools=tools, tool_choice=forced).choices[0].message
    [call] = message.tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == ("weather", {"city": "Oslo"})
    messages = [*WEATHER["messages"], message, {"role": "tool", "tool_call_id": call.id, "content": RESULT}]
    answer = create(model=SMOLLM, messages=messages, max_tokens=20, **GREEDY)
    assert "Oslo" in answer.choices[0].message.content


def test_openai_gets_the_embeddings_of_sentence_transformers(demo, recorded_embeddings):
    data = demo.openai.embeddings.create(model=MINILM, input=REAL_TEXTS[:-1]).data
    np.testing.assert_allclose([each.embedding for each in data], recorded_embeddings[MINILM][:-1], atol=1e-4)


def test_anthropic_chats_streams_and_follows_a_schema(demo):
    messages = demo.anthropic.messages
    [block] = messages.create(**CAPITAL, **GREEDY).content
    assert "Paris" in block.text
    with messages.stream(**CAPITAL, **GREEDY) as stream:
        assert "".join(stream.text_stream) == block.text
    parsed = messages.parse(**CAPITAL | {"max_tokens": 40}, **GREEDY, output_format=Capital)
    assert parsed.parsed_output == Capital(city="Paris")


def test_anthropic_makes_a_round_of_tool_use(demo):
    tools, create = [{"name": "weather", "input_schema": PLACE}], demo.anthropic.messages.create
    message = create(**WEATHER, **GREEDY, tools=tools, tool_choice={"type": "any", "disable_parallel_tool_use": True})
    [call] = message.content
    assert (message.stop_reason, call.name, call.input) == ("tool_use", "weather", {"city": "Oslo"})
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call.id, "content": RESULT}]}
    messages = [*WEATHER["messages"], {"role": "assistant", "content": message.content}, result]
    assert "Oslo" in create(model=SMOLLM, messages=messages, max_tokens=20, **GREEDY).content[0].text
