import json

import pytest
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import BaseModel, TypeAdapter

from support.scripted_model import CALL, ENDLESS, FAIL, GREET, WEATHER

PATH = "/v1/responses"
TOOLS = [{"type": "function", "name": "weather", "parameters": WEATHER, "strict": False}]
EVENT = TypeAdapter(ResponseStreamEvent)


def respond(server, body):
    return Response.model_validate(server.call(PATH, body))


def stream(server, body):
    named = server.stream(PATH, body)
    events = [EVENT.validate_python(data) for _, data in named]
    assert [(name, i) for i, (name, _) in enumerate(named)] == [(each.type, each.sequence_number) for each in events]
    return events


def test_reasoning_and_text_are_items_whole_or_streamed(server):
    with server.openai.responses.stream(model="script", input=GREET) as events:
        streamed = events.get_final_response()
    for response in respond(server, {"input": GREET}), streamed:
        assert [item.type for item in response.output] == ["reasoning", "message"]
        assert (response.output[0].content[0].text, response.output_text) == ("A greeting.", "Hello, wörld 🦊")
        assert (response.status, response.usage.output_tokens) == ("completed", 6)
        assert 0 < response.usage.output_tokens_details.reasoning_tokens <= 6


def test_events_come_in_the_published_order(server):
    events = stream(server, {"input": CALL, "tools": TOOLS})
    text = ["content_part.added", "output_text.delta", "output_text.done", "content_part.done"]
    call = ["function_call_arguments.delta", "function_call_arguments.done"]
    items = [name for inner in (text, call, call) for name in ("output_item.added", *inner, "output_item.done")]
    assert [each.type.removeprefix("response.") for each in events] == ["created", "in_progress", *items, "completed"]
    output = events[-1].response.output
    assert output == [each.item for each in events if each.type == "response.output_item.done"]
    assert [json.loads(each.arguments) for each in output[1:]] == [{"place": "Oslo"}, {"place": "Rome"}]
    deltas = [each.delta for each in stream(server, {"input": GREET}) if each.type == "response.reasoning_text.delta"]
    assert "".join(deltas) == "A greeting."


def test_output_can_be_sent_back_as_input(server):
    thought, _ = respond(server, {"input": GREET}).output
    text, call = respond(server, {"input": CALL, "tools": TOOLS, "parallel_tool_calls": False}).output
    items = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "input_text", "text": "Rain?"}]},
        *(each.model_dump() for each in (thought, text, call)),
        {"type": "function_call_output", "call_id": call.call_id, "output": "Yes"},
    ]
    body = {"instructions": "Be kind.", "input": items, "tools": TOOLS, "reasoning": {"effort": "high"}}
    seen = server.template_input(PATH, body)
    function = {"name": "weather", "arguments": {"place": "Oslo"}}
    assert seen["messages"] == [
        {"role": "system", "content": "Be kind.\n\nBe brief."},
        {"role": "user", "content": "Rain?"},
        {"role": "assistant", "content": "Looking.", "reasoning_content": "A greeting.", "thinking": "A greeting."}
        | {"tool_calls": [{"id": call.call_id, "type": "function", "function": function}]},
        {"role": "tool", "content": "Yes", "tool_call_id": call.call_id},
    ]
    assert seen["tools"] == [{"type": "function", "function": {"name": "weather", "parameters": WEATHER}}]
    assert seen["effort"] == "high"


def test_a_schema_is_enforced(server):
    class Verdict(BaseModel):
        guilty: bool

    response = server.openai.responses.parse(model="tiny/llama", input="Hi", text_format=Verdict, temperature=0)
    assert isinstance(response.output_parsed, Verdict)


def test_a_response_that_is_cut_short_or_fails_says_so(server):
    last = stream(server, {"input": ENDLESS, "max_output_tokens": 2})[-1]
    assert (last.type, last.response.incomplete_details.reason) == ("response.incomplete", "max_output_tokens")
    assert (last.response.output[0].status, last.response.output_text) == ("incomplete", " and on and on")
    last = stream(server, {"input": FAIL})[-1]
    assert (last.type, last.response.error.code) == ("response.failed", "server_error")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"previous_response_id": "resp_1"}, "frit stores nothing"),
        ({"background": True}, "background is supported only as false"),
        ({"truncation": "auto"}, "truncation is supported only as"),
        ({"include": ["message.output_text.logprobs"]}, "include is"),
        ({"tools": [{"type": "web_search"}]}, 'tools[0].type is "web_search"'),
        ({"input": [{"type": "item_reference", "id": "a"}]}, 'input[0].type is "item_reference"'),
        ({"input": [{"role": "user", "content": [{"type": "input_file"}]}]}, 'content[0].type is "input_file"'),
    ],
)
def test_what_needs_state_or_files_is_refused(server, change, cause):
    assert cause in server.refusal(PATH, {"input": GREET} | change)
