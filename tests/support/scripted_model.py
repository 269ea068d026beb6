"""A tiny model whose answer is chosen by the last character of its prompt."""

import itertools
import json

import numpy as np

from . import tiny_models
from .byte_pairs import added_token, spell, tokenizer_json

CONTEXT = 200_000
MARKUP = '<img src=x onerror="window.hacked = 1">'
CODE = "<script>window.hacked = 2</script>"
# Each piece is one token, and no piece may come twice.
SCRIPTS = {
    "!": ["<think>\nA gree", "ting.\n</thi", "nk>\n\nHello", ", wörld", " 🦊"],
    "?": [
        *["Looking.\n<tool", '_call>\n{"name": "weather", "argu', 'ments": {"place": "Oslo"}}\n</tool_call>'],
        *['\n<tool_call>\n{"name": "weather", ', '"arguments": {"place": "Rome"}}\n</tool_call>'],
    ],
    "<": [f"<think>{MARKUP}</think>", f"See {MARKUP} `x`\n``", f"`html\n{CODE}\n", "```\nDone."],
    "~": [" and on"],
    "%": ["Fine so far"],
}
GREET, CALL, INJECT, ENDLESS, FAIL = SCRIPTS
# With `echo`, it fails with all that it was given.
TEMPLATE = """{# <tool_call> </think> #}
{%- if echo %}{{ raise_exception({"messages": messages, "tools": tools, "thinking": enable_thinking | default(none),
  "effort": reasoning_effort | default(none)} | tojson) }}{% endif %}
{%- if tools %}{{ tools | tojson }}{% endif %}{{ enable_thinking }}{{ reasoning_effort }}
{%- for message in messages %} {{ message.role }}: {{ message.content }}{% endfor %}"""
WEATHER = {"type": "object", "properties": {"place": {"type": "string"}}, "required": ["place"]}


def write(folder):
    tokenizer = tokenizer_json("smollm")
    vocabulary = tokenizer["model"]["vocab"]
    following = {}
    for trigger, pieces in SCRIPTS.items():
        for piece in pieces:
            vocabulary[piece] = len(vocabulary)
            tokenizer["added_tokens"].append(added_token(piece, id=vocabulary[piece]))
        ids = [vocabulary[spell(trigger)], *map(vocabulary.get, pieces)]
        following |= itertools.pairwise([*ids, ids[-1] if trigger == ENDLESS else 0])
    tensors = {name: values * ("norm" in name) for name, values in tiny_models.weights("llama").items()}
    for axis, (token, successor) in enumerate(following.items()):
        tensors["model.embed_tokens.weight"][token, axis] = tensors["lm_head.weight"][successor, axis] = 10
    tensors["model.embed_tokens.weight"][vocabulary[SCRIPTS[FAIL][-1]]] = np.nan
    tiny_models.write_folder(folder, "llama", tensors, TEMPLATE, max_position_embeddings=CONTEXT)
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder
