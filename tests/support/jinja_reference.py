"""Jinja2, set up as transformers does for chat templates, and conversations that reach most of a template."""

import json
from datetime import datetime

import jinja2.ext
import jinja2.sandbox


class Generation(jinja2.ext.Extension):
    tags = frozenset(["generation"])

    def parse(self, parser):
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return jinja2.nodes.FilterBlock(body, jinja2.nodes.Filter(None, "string", [], [], None, None), lineno=line)


def refuse(message):
    raise jinja2.TemplateError(message)


def to_json(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


ENVIRONMENT = jinja2.sandbox.ImmutableSandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=[Generation, "jinja2.ext.loopcontrols"], optimized=False
)
ENVIRONMENT.filters["tojson"] = to_json
ENVIRONMENT.globals.update(raise_exception=refuse, strftime_now=lambda form: datetime.now().strftime(form))


def render(template, messages, tools=None, **variables):
    usual = {"add_generation_prompt": True, "documents": None}
    return ENVIRONMENT.from_string(template).render(messages=messages, tools=tools, **usual | variables)


def tools(text='Ask the "sky" <b>météo</b>'):
    place = {"type": "string", "description": text}
    days = {"type": "array", "items": {"type": "integer"}, "description": "Which days"}
    unit = {"type": "string", "enum": ["C", "F"], "description": "Degrees"}
    parameters = {"type": "object", "properties": {"place": place, "days": days, "unit": unit}, "required": ["place"]}
    return [{"type": "function", "function": {"name": "weather", "description": text, "parameters": parameters}}]


def conversations(text='Zürich\'s "old" town'):
    """By name: the messages, and the tools."""
    system, asked = {"role": "system", "content": f"Be brief. {text}"}, {"role": "user", "content": f" {text}?\n"}
    answer = {"role": "assistant", "content": f"See {text}."}
    thought = {"reasoning_content": f"Hm, {text}.", "thinking": f"Hm, {text}."}
    function = {"name": "weather", "arguments": {"place": text, "days": [1, 2], "exact": True}}
    call = {
        "role": "assistant",
        "content": "",
        "tool_calls": [{"id": "call12345", "type": "function", "function": function}],
    }
    result = {"role": "tool", "tool_call_id": "call12345", "name": "weather", "content": json.dumps({"sun": text})}
    return {
        "one question": ([asked], None),
        "a chat": ([system, asked, answer, asked], None),
        "reasoning": ([asked, answer | thought, asked], None),
        "tools": ([system, asked], tools(text)),
        "a result": ([asked, call, result], tools(text)),
        "after a result": ([system, asked, call | thought, result, answer, asked], tools(text)),
    }
