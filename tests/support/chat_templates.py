"""A template for each chat format and its variants, with the tiny model whose tokenizer suits it."""

import os
from pathlib import Path

from .real_models import CONVERSATION
from .tiny_models import CHATML

SPECIAL_TOKENS = {"bos_token": "<|im_start|>", "eos_token": "<|endoftext|>"}
CONVERSATIONS = [
    CONVERSATION[:1],
    CONVERSATION,
    [{"role": "system", "content": " Rhyme. "}, *CONVERSATION],
    [CONVERSATION[0], {"role": "assistant", "content": "<think>\nHm.\n</think>\n\nHi."}, CONVERSATION[2]],
]

SPLIT = (
    "{% set given = messages[0].role == 'system' %}{% set system_message = messages[0].content if given else '' %}"
    "{% set turns = messages[1:] if given else messages %}"
)


def llama3(dated):
    header = "'<|start_header_id|>' + {} + '<|end_header_id|>\\n\\n'".format
    dates = "'Cutting Knowledge Date: December 2023\\nToday Date: 26 Jul 2024\\n\\n'"
    system = "{{ " + header("'system'") + " + " + dates + " + system_message|trim + '<|eot_id|>' }}"
    opening = SPLIT + system if dated else "{% set turns = messages %}"
    turn = header("turn.role") + " + turn.content|trim + '<|eot_id|>'"
    return (
        "{{ bos_token }}"
        + opening
        + "{% for turn in turns %}{{ "
        + turn
        + " }}{% endfor %}{{ "
        + header("'assistant'")
        + " }}"
    )


def instruct(start, user, assistant):
    either = "{% if message.role == 'user' %}{{ USER }}{% else %}{{ ASSISTANT }}{% endif %}"
    loop = "{% for message in turns %}" + either + "{% endfor %}"
    return SPLIT + start + loop.replace("USER", user).replace("ASSISTANT", assistant)


def mistral(opening, closing, with_system, assistant):
    user = f"{opening!r} + (system_message + '\\n\\n' if {with_system} else '') + message['content'] + {closing!r}"
    return instruct("{{ bos_token }}", user, assistant + " + eos_token")


LLAMA2_USER = (
    "(('<<SYS>>\\n' + system_message + '\\n<</SYS>>\\n\\n' if given and loop.first else '') + message.content)"
)
TEMPLATES = {
    "chatml": ("llama", CHATML),
    "chatml reasoning": (
        "qwen3",
        "{% for turn in messages %}{% set thought = turn.role == 'assistant' and '</think>' in turn.content %}"
        "{% set text = turn.content.split('</think>')[-1].lstrip('\\n') if thought else turn.content %}"
        "{{ '<|im_start|>' + turn.role + '\\n' + text + '<|im_end|>\\n' }}{% endfor %}"
        "{{ '<|im_start|>assistant\\n<think>\\n' }}",
    ),
    "llama3": ("llama3", llama3(dated=False)),
    "llama3 dated": ("llama3", llama3(dated=True)),
    "llama2": (
        "llama2",
        instruct(
            "",
            f"bos_token + '[INST] ' + {LLAMA2_USER}|trim + ' [/INST]'",
            "' ' + message.content|trim + ' ' + eos_token",
        ),
    ),
    "mistral": ("mistral", mistral("[INST] ", " [/INST]", "given and loop.first", "message['content']")),
    "mistral spaced": ("mistral", mistral(" [INST] ", " [/INST]", "given and loop.first", "' ' + message['content']")),
    "mistral v3": (
        "mistral",
        mistral("[INST] ", "[/INST]", "loop.last and system_message", "' ' + message['content']|trim"),
    ),
    "mistral tight": ("qwen2", mistral("[INST]", "[/INST]", "loop.last and system_message", "message['content']")),
    "zephyr": (
        "llama2",
        "{% set tags = {'system': '<|system|>', 'user': '<|user|>', 'assistant': '<|assistant|>'} %}"
        "{% for turn in messages %}{{ tags[turn.role] + '\\n' + turn.content + eos_token + '\\n' }}{% endfor %}"
        "{{ '<|assistant|>\\n' }}",
    ),
}

WITH_TOOLS = """
{%- macro signature(function) %}
{{ function.name }}({{ function.parameters.properties|join(', ') }}): {{ function|tojson(indent=1) }}
{% endmacro %}
{{- bos_token }}
{% for tool in tools or [] %}{{ signature(tool.function) }}{% endfor %}
{% for message in messages %}
<|{{ message.role }}|>{{ '(' ~ message.reasoning_content ~ ')' if message.reasoning_content }}{{ message.content|trim }}
  {%- for call in message.tool_calls %}[{{ call.id }} {{ call.function.arguments|tojson }}]{% endfor %}
  {{- eos_token if message.role == 'assistant' }}
{% endfor %}
{% if add_generation_prompt %}<|assistant|>{{ '()' if enable_thinking is false }}{% endif %}"""


def published_templates():
    """The files in the folder that FRIT_TEST_TEMPLATES names."""
    folder = os.environ.get("FRIT_TEST_TEMPLATES")
    return sorted(Path(folder).glob("*.jinja")) if folder else []
