"""The types of the `openai` package are generated from the published schema, and stand for it here."""

import json

import jsonschema
import pytest
from openai.types import Model
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from support import tiny_models
from support.scripted_model import CALL, ENDLESS, FAIL, GREET, WEATHER
from support.server import CHAT, chat, serving

TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": WEATHER}}]
RANDOM = {"model": "tiny/llama", "max_tokens": 12}


def complete(server, body):
    return ChatCompletion.model_validate(server.call(CHAT, body), strict=True)


def chunks(server, body):
    *data, end = [data for _, data in server.stream(CHAT, body)]
    assert end == "[DONE]"
    return [ChatCompletionChunk.model_validate(each, strict=True) for each in data]


def texts(server, **options):
    return [choice.message.content for choice in complete(server, chat("Hi", **RANDOM | options)).choices]


def test_models_are_listed_and_found_by_name(server):
    listed = [Model.model_validate(each, strict=True) for each in server.call("/v1/models")["data"]]
    assert [each.id for each in listed] == ["script", "tiny/llama", "bert", "bert reranker"]
    assert server.openai.models.retrieve("tiny/llama").max_model_len == 600
    error = server.call(CHAT, chat("Hi", model="gpt-4"), status=404)["error"]
    assert (error["code"], error["param"]) == ("model_not_found", "model")
    assert "'script', 'tiny/llama'" in error["message"]


def test_reasoning_comes_apart_from_the_content(server):
    answer = complete(server, chat(GREET))
    [choice] = answer.choices
    assert (choice.message.reasoning_content, choice.message.content) == ("A greeting.", "Hello, wörld 🦊")
    assert (choice.finish_reason, answer.model, answer.usage.completion_tokens) == ("stop", "script", 6)
    assert answer.usage.total_tokens == server.call("/tokenize", chat(GREET))["count"] + 6


@pytest.mark.parametrize("include_usage", [False, True])
def test_a_stream_adds_up_to_the_answer_and_ends_with_usage_only_if_asked(server, include_usage):
    streamed = chunks(server, chat(GREET, stream_options={"include_usage": include_usage}))
    assert len({each.id for each in streamed}) == 1
    if include_usage:
        last = streamed.pop()
        assert (last.choices, last.usage.completion_tokens) == ([], 6)
    assert all(len(each.choices) == 1 and each.usage is None for each in streamed)
    choices = [each.choices[0] for each in streamed]
    assert choices[0].delta.role == "assistant"
    assert "".join(each.delta.content or "" for each in choices) == "Hello, wörld 🦊"
    assert "".join(getattr(each.delta, "reasoning_content", "") for each in choices) == "A greeting."
    assert [each.finish_reason for each in choices] == [None] * (len(choices) - 1) + ["stop"]


@pytest.mark.parametrize(("is_parallel", "places"), [(True, ["Oslo", "Rome"]), (False, ["Oslo"])])
def test_calls_end_with_their_own_finish_reason_whole_or_streamed(server, is_parallel, places):
    body = chat(CALL, model="script", tools=TOOLS, parallel_tool_calls=is_parallel)
    assert chunks(server, body)[-1].choices[0].finish_reason == "tool_calls"
    with server.openai.chat.completions.stream(**body) as stream:
        streamed = stream.get_final_completion()
    for [choice] in complete(server, body).choices, streamed.choices:
        calls = choice.message.tool_calls
        assert (choice.finish_reason, choice.message.content) == ("tool_calls", "Looking.")
        assert [json.loads(call.function.arguments) for call in calls] == [{"place": each} for each in places]
        assert len({call.id for call in calls}) == len(places)


def test_tool_choice_forces_a_call_or_forbids_one(server):
    tools = [*TOOLS, {"type": "function", "function": {"name": "time"}}]
    forced = {"type": "function", "function": {"name": "time"}}
    # A message that is continued leaves no room for reasoning, in which this model would never end.
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Well."}]
    body = {"messages": messages, "tools": tools, "tool_choice": forced, "temperature": 0, "max_tokens": 200}
    [choice] = complete(server, body).choices
    assert ([call.function.name for call in choice.message.tool_calls], choice.message.content) == (["time"], None)
    [choice] = complete(server, chat(CALL, tools=tools, tool_choice="none", temperature=0, max_tokens=20)).choices
    assert choice.message.tool_calls is None


def test_the_template_gets_the_messages_the_tools_and_the_effort(server):
    call = {"id": "a", "type": "function", "function": {"name": "weather", "arguments": '{"place": "Oslo"}'}}
    messages = [
        {"role": "developer", "content": "Be brief."},
        {"role": "assistant", "content": "", "tool_calls": [call], "refusal": None},
        {"role": "tool", "content": "Rain", "tool_call_id": "a"},
    ]
    seen = server.template_input(CHAT, {"messages": messages, "tools": TOOLS, "reasoning_effort": "low"})
    assert [each["role"] for each in seen["messages"]] == ["system", "assistant", "tool"]
    assert seen["messages"][1]["tool_calls"][0]["function"]["arguments"] == {"place": "Oslo"}
    assert (seen["tools"], seen["thinking"], seen["effort"]) == (TOOLS, True, "low")
    assert server.template_input(CHAT, chat("Hi", reasoning_effort="none"))["thinking"] is False


def test_limits_and_stop_strings_end_an_answer(server):
    for limit in {"max_tokens": 3}, {"max_completion_tokens": 3.0}:
        [choice] = complete(server, chat(ENDLESS, **limit)).choices
        assert (choice.message.content, choice.finish_reason) == (" and on" * 3, "length")
    for stop in "wör", ["nothing", "wör"]:
        [choice] = complete(server, chat(GREET, stop=stop)).choices
        assert (choice.message.content, choice.finish_reason) == ("Hello, ", "stop")


def test_a_seed_repeats_a_sample_and_n_gives_several(server):
    several = texts(server, n=3, seed=5)
    assert len(set(several)) == 3
    assert several == [texts(server, seed=seed)[0] for seed in (5, 6, 7)]
    streamed = [each.choices[0] for each in chunks(server, chat("Hi", **RANDOM, n=3, seed=5))]
    assert several == ["".join(each.delta.content or "" for each in streamed if each.index == i) for i in range(3)]
    assert texts(server, ignore_eos=True) != texts(server, ignore_eos=True)


@pytest.mark.parametrize("narrow", [{"top_k": 1}, {"top_p": 0}, {"top_p": 1e-9}, {"min_p": 1}, {"temperature": 1e-40}])
def test_each_filter_can_leave_only_the_likeliest_token(server, narrow):
    assert texts(server, **narrow) == texts(server, temperature=0)


def test_biases_and_penalties_apply(server):
    [letter] = server.call("/tokenize", {"model": "tiny/llama", "content": "Q"})["tokens"]
    assert texts(server, logit_bias={letter: 100}) == ["Q" * 12]
    leaning = {"temperature": 0, "logit_bias": {letter: 6}}
    usual = texts(server, **leaning)[0].count("Q")
    for penalty in {"frequency_penalty": 2}, {"repetition_penalty": 50}:
        assert texts(server, **leaning, **penalty)[0].count("Q") < usual


def test_the_models_own_settings_are_the_defaults(tmp_path):
    folder = tiny_models.write_folder(tmp_path / "own", "llama")
    settings = {"do_sample": True, "top_k": 1, "max_new_tokens": 5}
    (folder / "generation_config.json").write_text(json.dumps(settings))
    beams = tiny_models.write_folder(tmp_path / "beams", "llama")
    (beams / "generation_config.json").write_text('{"num_beams": 4}')
    with serving(folder, beams) as server:
        greedy = complete(server, chat("Hi", model="beams", temperature=0, max_tokens=5))
        assert complete(server, chat("Hi", model="own")).choices == greedy.choices
        assert "num_beams = 4" in server.refusal(CHAT, chat("Hi", model="beams"))


def test_an_answer_follows_its_response_format(server):
    schema = {"type": "object", "properties": {"z": {"type": "boolean"}, "a": {"enum": [1, 2]}}, "required": ["z", "a"]}
    form = {"type": "json_schema", "json_schema": {"name": "pair", "schema": schema, "strict": True}}
    for text in texts(server, response_format=form, max_tokens=300, n=4, seed=0):
        jsonschema.validate(json.loads(text), schema)
        assert list(json.loads(text)) == ["z", "a"]
    assert texts(server, response_format={"type": "json_object"}, seed=0)[0].lstrip().startswith("{")
    assert texts(server, regex="yes|no")[0] in ("yes", "no")
    assert texts(server, grammar='root ::= "ok"') == ["ok"]


def test_logprobs_have_the_bytes_of_the_text(server):
    [choice] = complete(server, chat("Hi", **RANDOM, temperature=0, logprobs=True, top_logprobs=3)).choices
    scores = choice.logprobs.content
    assert bytes(byte for each in scores for byte in each.bytes).decode(errors="replace") == choice.message.content
    for each in scores:
        assert [each.logprob, each.token] == [each.top_logprobs[0].logprob, each.top_logprobs[0].token]
        assert each.logprob >= each.top_logprobs[1].logprob >= each.top_logprobs[2].logprob


def test_a_failure_is_an_error_event_in_a_stream_and_a_status_otherwise(server):
    (_, first), (_, last) = server.stream(CHAT, chat(FAIL))
    assert first["choices"][0]["delta"]["content"] == "Fine so far"
    assert last["error"] == server.call(CHAT, chat(FAIL), status=500)["error"]
    assert last["error"]["type"] == "server_error"


IMAGE = [{"type": "image_url", "image_url": {"url": "file:///no/such/image.png"}}]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"messages": None}, "messages is missing"),
        ({"messages": []}, "no messages"),
        ({"messages": ["Hi"]}, "messages[0] is not an object"),
        ({"messages": [{"role": "robot", "content": ""}]}, 'messages[0].role is "robot"'),
        (chat(IMAGE), "only text is supported"),
        ({"chat_template": "{{ 1 }}"}, "chat_template is not a parameter"),
        ({"web_search_options": {}}, "web_search_options is not a parameter"),
        ({"stream_options": {"typo": 1}}, "stream_options.typo is not a parameter"),
        ({"modalities": ["audio"]}, "modalities is supported only as"),
        ({"temperature": "hot"}, 'temperature is "hot", expected a number'),
        ({"top_p": 1.5}, "top_p is 1.5, expected 0 to 1"),
        ({"max_tokens": 2**64 - 1}, "expected an integer"),
        ({"n": 257}, "n is 257, expected 1 to 256"),
        ({"stop": [1]}, "stop is [1]"),
        ({"stop": ["x"] * 65}, "limit of 64"),
        ({"logit_bias": {"cat": 1}}, "logit_bias.cat does not name a token"),
        ({"logit_bias": {"400": 1}}, "token 400"),
        ({"top_logprobs": 2}, "needs logprobs"),
        ({"tools": [{"type": "custom"}]}, 'tools[0].type is "custom"'),
        ({"tools": [{"type": "function", "function": {}}]}, "tools[0].function.name is missing"),
        ({"tool_choice": "required"}, "there are no tools"),
        ({"response_format": {"type": "json_schema"}}, "response_format.json_schema.schema is missing"),
        ({"response_format": {"type": "json_schema", "json_schema": {"schema": {"not": {}}}}}, "not"),
        ({"model": "tiny/llama", "tools": TOOLS}, "has no place for them"),
        ({"model": "tiny/llama", "reasoning_effort": "high"}, "no switch for reasoning"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(server, change, cause):
    assert cause in server.refusal(CHAT, chat(GREET, stream=True) | change)


def test_nulls_and_bookkeeping_are_accepted(server):
    harmless = {"user": "me", "store": False, "metadata": {"a": "b"}, "audio": None, "stop": None, "tools": []}
    assert complete(server, chat(GREET, **harmless)).choices[0].message.content == "Hello, wörld 🦊"


def test_a_prompt_past_the_context_has_the_code_that_agents_look_for(server):
    error = server.call(CHAT, chat("x" * 700, model="tiny/llama"), status=400)["error"]
    assert (error["code"], "600" in error["message"]) == ("context_length_exceeded", True)
