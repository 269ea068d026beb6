"""How each family writes reasoning and calls: a small template with its markers, and a reply in its form."""

import json
from collections.abc import Callable
from typing import NamedTuple

CONTROL = ["<|python_tag|>", "[TOOL_CALLS]", "[ARGS]", "[THINK]", "[/THINK]", "<|tool_call|>", "<|tool_call_start|>"]
CONTROL += ["<|tool_call_end|>", "<|tool_call>", "<tool_call|>", '<|"|>', "<|channel>", "<channel|>"]
CONTROL += ["<|start|>", "<|end|>", "<|channel|>", "<|message|>", "<|constrain|>"]
ADDED = ["<think>", "</think>", "<tool_call>", "</tool_call>", "<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"]
ADDED += ["</parameter>", "\n</parameter>\n"]


class Style(NamedTuple):
    signs: str
    """What its template has, for frit to know it by."""
    call: Callable
    thought: str = ""
    answer: str = "{}"
    separator: str | None = ""
    """Between two calls. None if a reply has only one."""

    def template(self, opening=""):
        return "{# " + self.signs + " #}{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}>" + opening


def as_json(value):
    return json.dumps(value, ensure_ascii=False)


def bare(value):
    return value if isinstance(value, str) else as_json(value)


def gemma_value(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{gemma_value(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(gemma_value, value)) + "]"
    return f'<|"|>{value}<|"|>' if isinstance(value, str) else as_json(value)


def xml_call(name, arguments):
    parameters = "".join(f"<parameter={key}>\n{bare(value)}\n</parameter>\n" for key, value in arguments.items())
    return f"<tool_call>\n<function={name}>\n{parameters}</function>\n</tool_call>"


def glm_call(name, arguments):
    pairs = "".join(f"<arg_key>{key}</arg_key><arg_value>{bare(value)}</arg_value>" for key, value in arguments.items())
    return f"<tool_call>{name}{pairs}</tool_call>"


def python_call(name, arguments):
    keywords = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
    return f"<|tool_call_start|>[{name}({keywords})]<|tool_call_end|>"


def json_call(form, key="arguments"):
    return lambda name, arguments: form.format(as_json({"name": name, key: arguments}))


def harmony_call(name, arguments):
    return f"<|channel|>commentary to=functions.{name} <|constrain|>json<|message|>{as_json(arguments)}"


THINK = "<think>\n{}\n</think>\n\n"
STYLES = {
    "hermes": Style("<tool_call> </think>", json_call("<tool_call>\n{}\n</tool_call>"), THINK, separator="\n"),
    "xml": Style("<tool_call> <function= </think>", xml_call, THINK, separator="\n"),
    "glm": Style("<tool_call> <arg_key> </think>", glm_call, "<think>{}</think>"),
    "llama": Style('<|start_header_id|> "parameters": ', json_call("{}", "parameters"), separator=None),
    "mistral": Style(
        "[TOOL_CALLS] [ARGS] [THINK]",
        lambda name, arguments: f"[TOOL_CALLS]{name}[ARGS]{as_json(arguments)}",
        "[THINK]{}[/THINK]",
    ),
    "older mistral": Style("[TOOL_CALLS]", json_call("[TOOL_CALLS] [{}]"), separator=None),
    "granite": Style("<|tool_call|> <think></think>", json_call("<|tool_call|>[{}]"), THINK, separator=None),
    "lfm2": Style("List of tools: [", python_call, separator=None),
    "gemma": Style(
        "<|tool_call> <channel|>",
        lambda name, arguments: f"<|tool_call>call:{name}{gemma_value(arguments)}<tool_call|>",
        "<|channel>thought\n{}\n<channel|>",
    ),
    "harmony": Style(
        "<|channel|> <|message|>",
        harmony_call,
        "<|channel|>analysis<|message|>{}<|end|><|start|>assistant",
        "<|channel|>final<|message|>{}",
        separator=None,
    ),
}
