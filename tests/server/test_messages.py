"""Anthropic's API."""

import anthropic
import pytest
from anthropic.types import ErrorResponse, Message, ModelInfo, RawMessageStreamEvent
from pydantic import TypeAdapter

from support.scripted_model import CALL, ENDLESS, FAIL, GREET, WEATHER
from support.server import chat

PATH = "/v1/messages"
TOOLS = [{"name": "weather", "description": "Looks out.", "input_schema": WEATHER}]
EVENT = TypeAdapter(RawMessageStreamEvent)


def ask(content, **more):
    return chat(content, model="script", max_tokens=50) | more


def whole_and_streamed(server, body):
    for name, data in server.stream(PATH, body):
        assert EVENT.validate_python(data).type == name
    with server.anthropic.messages.stream(**body) as stream:
        return Message.model_validate(server.call(PATH, body), strict=True), stream.get_final_message()


def test_thinking_and_text_are_blocks(server):
    tokens = server.anthropic.messages.count_tokens(model="script", **chat(GREET)).input_tokens
    for message in whole_and_streamed(server, ask(GREET)):
        thinking, text = message.content
        assert (thinking.thinking, text.text, message.stop_reason) == ("A greeting.", "Hello, wörld 🦊", "end_turn")
        usage = message.usage
        assert (usage.input_tokens + usage.cache_read_input_tokens, usage.output_tokens) == (tokens, 6)
    assert usage.cache_read_input_tokens > 0


@pytest.mark.parametrize(("is_serial", "places"), [(False, ["Oslo", "Rome"]), (True, ["Oslo"])])
def test_calls_are_tool_use_blocks(server, is_serial, places):
    choice = {"type": "auto", "disable_parallel_tool_use": is_serial}
    for message in whole_and_streamed(server, ask(CALL, tools=TOOLS, tool_choice=choice)):
        text, *calls = message.content
        assert (text.text, message.stop_reason) == ("Looking.", "tool_use")
        assert [(each.name, each.input) for each in calls] == [("weather", {"place": each}) for each in places]


def test_each_ending_has_its_stop_reason(server):
    for message in whole_and_streamed(server, ask(GREET, stop_sequences=["wör"])):
        assert (message.stop_reason, message.stop_sequence) == ("stop_sequence", "wör")
    assert server.call(PATH, ask(ENDLESS))["stop_reason"] == "max_tokens"
    full = ask("x" * 560, model="tiny/llama", ignore_eos=True)
    assert server.call(PATH, full)["stop_reason"] == "model_context_window_exceeded"
    assert server.stream(PATH, ask(FAIL))[-1][1]["error"]["type"] == "api_error"


def test_blocks_reach_the_template_as_messages(server):
    said = [
        {"type": "thinking", "thinking": "Hm.", "signature": ""},
        {"type": "tool_use", "id": "a", "name": "weather", "input": {"place": "Oslo"}},
    ]
    results = [
        {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "No line"}], "is_error": True},
        {"type": "text", "text": "Well?", "cache_control": {"type": "ephemeral"}},
    ]
    messages = [{"role": "assistant", "content": said}, {"role": "user", "content": results}]
    system = [{"type": "text", "text": "Be brief."}]
    seen = server.template_input(
        PATH, ask("", messages=messages, system=system, tools=TOOLS, thinking={"type": "disabled"})
    )
    call = {"id": "a", "type": "function", "function": {"name": "weather", "arguments": {"place": "Oslo"}}}
    assert seen["messages"] == [
        {"role": "system", "content": "Be brief."},
        {"role": "assistant", "content": "", "reasoning_content": "Hm.", "thinking": "Hm.", "tool_calls": [call]},
        {"role": "tool", "content": "Error: No line", "tool_call_id": "a"},
        {"role": "user", "content": "Well?"},
    ]
    assert seen["tools"][0]["function"] == {"name": "weather", "description": "Looks out.", "parameters": WEATHER}
    assert seen["thinking"] is False


def test_models_and_errors_have_anthropics_form(server):
    listed = server.call("/v1/models", anthropic_version="2023-06-01")["data"]
    assert [ModelInfo.model_validate(each).id for each in listed] == ["script", "tiny/llama", "bert", "bert reranker"]
    with pytest.raises(anthropic.AuthenticationError) as refused:
        server.anthropic.with_options(api_key="wrong").messages.create(**ask(GREET))
    assert ErrorResponse.model_validate(refused.value.body).error.type == "authentication_error"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"max_tokens": None}, "max_tokens is missing"),
        (chat([{"type": "image", "source": {}}]), 'messages[0].content[0].type is "image"'),
        ({"tools": [{"type": "bash_20250124", "name": "bash"}]}, 'tools[0].type is "bash_20250124"'),
        ({"thinking": {"type": "enabled", "budget_tokens": 10}}, "thinking.budget_tokens cannot be enforced"),
        ({"container": "a"}, "container is not a parameter"),
    ],
)
def test_what_cannot_be_honoured_is_refused_in_anthropics_form(server, change, cause):
    error = ErrorResponse.model_validate(server.call(PATH, ask(GREET) | change, status=400)).error
    assert (error.type, cause in error.message) == ("invalid_request_error", True), error
