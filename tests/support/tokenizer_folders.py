"""Folders whose other files change what tokenizer.json says, for fixtures/record_tokenizers.py and the tests."""

import json

from . import tiny_models
from .byte_pairs import added_token, template_processor, tokenizer_json

TEXTS = ["the fox<tool> and <pad> <old> of", " a<|im_end|>the <|im_end|> fox , . <think> a", "<|im_start|>a <extra>"]
ROLES = {"bos_token": "<|im_start|>", "eos_token": "<|endoftext|>", "unk_token": "<|endoftext|>"}
LLAMA = ROLES | {"tokenizer_class": "LlamaTokenizer"}
OLDER_FILES = {
    "special_tokens_map.json": {
        "pad_token": {"content": "<pad>", "lstrip": True},
        "additional_special_tokens": ["<extra>"],
    },
    "added_tokens.json": {"<tool>": 317, "<old>": 316},
}
LISTED = {"1000": added_token("<tool>", rstrip=True), "316": added_token("<old>", special=True)}

# The model, its tokenizer_config.json, and other files.
CASES = {
    "listed tokens": ("llama", {"added_tokens_decoder": LISTED}, {}),
    "listed flags": (
        "llama",
        {"added_tokens_decoder": {"2": added_token("<|im_end|>", special=True, lstrip=True)}},
        {},
    ),
    "named tokens": (
        "llama",
        {"pad_token": "<pad>", "tool_token": "<tool>", "additional_special_tokens": ["<extra>"]},
        {},
    ),
    "extra tokens": ("llama", {"extra_special_tokens": {"tool_token": "<tool>"}}, {}),
    "older files": ("llama", {}, OLDER_FILES),
    "older files beside a list": ("llama", {"added_tokens_decoder": {}}, OLDER_FILES),
    "legacy": ("llama2", LLAMA | {"legacy": True}, {}),
    "not legacy": ("llama2", LLAMA | {"legacy": False}, {}),
    "no prefix space": ("llama2", LLAMA | {"add_prefix_space": False}, {}),
    "legacy in mistral": ("mistral", LLAMA | {"legacy": True}, {}),
    "legacy in no class": ("llama2", {"legacy": False, "tokenizer_class": "PreTrainedTokenizerFast"}, {}),
    "prefix space": ("gpt2", {"add_prefix_space": True}, {}),
    "prefix space in no class": ("llama3", {"add_prefix_space": True}, {}),
    "add_bos_token": ("llama", ROLES | {"add_bos_token": True, "add_eos_token": True}, {}),
    "clean up": ("llama", {"clean_up_tokenization_spaces": True}, {}),
    "truncation and padding": (
        "llama",
        ROLES | {"add_bos_token": False},
        {
            "tokenizer.json": tokenizer_json("smollm")
            | {"post_processor": template_processor(["<|im_start|>"])}
            | {"truncation": {"direction": "Right", "max_length": 4, "strategy": "LongestFirst", "stride": 0}}
            | {
                "padding": {
                    "strategy": {"Fixed": 64},
                    "direction": "Left",
                    "pad_id": 0,
                    "pad_type_id": 0,
                    "pad_token": "<|endoftext|>",
                }
            }
        },
    ),
}


def write(folder, architecture, settings, files):
    tiny_models.write_folder(folder, architecture)
    for name, content in (files | {"tokenizer_config.json": settings}).items():
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder
