"""Folders whose other files change what tokenizer.json says, for fixtures/record_tokenizers.py and the tests."""

import json

from . import tiny_models
from .byte_pairs import added_token, template_processor, tokenizer_json

TEXTS = ["the fox<tool> and <pad> <old> of", " a<|im_end|>the <|im_end|> fox , . <think> a", "<|im_start|>a <extra>"]
TEXTS += ["The  Été 日本 it ' s "]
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

LETTERS = "abcdefghijklmnopqrstuvwxyzTÉé<>|_,.'日本"
ENCODER_TOKENS = (
    {"unk_token": "<unk>", "pad_token": "<unk>", "mask_token": "<unk>"}
    | {role: "</s>" for role in ["eos_token", "sep_token"]}
    | {role: "<s>" for role in ["bos_token", "cls_token"]}
)
ENCODER = {
    "version": "1.0",
    "added_tokens": [added_token(text, id=number, special=True) for number, text in enumerate(["<s>", "</s>"])],
    "post_processor": {"type": "BertProcessing", "cls": ["<s>", 0], "sep": ["</s>", 1]},
}
PIECES = ["<s>", "</s>", "<pad>", "<unk>", "the", "fox", *LETTERS]
WORD_PIECES = ENCODER | {
    "normalizer": {"type": "BertNormalizer", "clean_text": True, "handle_chinese_chars": True, "lowercase": True},
    "pre_tokenizer": {"type": "BertPreTokenizer"},
    "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
    "model": {
        "type": "WordPiece",
        "vocab": {text: number for number, text in enumerate(PIECES + ["##" + letter for letter in LETTERS])},
        "unk_token": "<unk>",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 100,
    },
}
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"}
UNIGRAM = ENCODER | {
    "pre_tokenizer": METASPACE,
    "decoder": METASPACE,
    "model": {"type": "Unigram", "unk_id": 3, "vocab": [[text, -1.0] for text in [*PIECES, "▁", "▁the"]]},
}


def encoder(content, name, **settings):
    return "llama3", ENCODER_TOKENS | {"tokenizer_class": name} | settings, {"tokenizer.json": content}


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
    "lower case": encoder(WORD_PIECES, "BertTokenizer"),
    "no lower case": encoder(WORD_PIECES, "BertTokenizer", do_lower_case=False),
    "accents kept": encoder(WORD_PIECES, "MPNetTokenizer", strip_accents=False),
    "lower case in no class": encoder(WORD_PIECES, "PreTrainedTokenizerFast", do_lower_case=False),
    "clean up word pieces": encoder(WORD_PIECES, "BertTokenizer", clean_up_tokenization_spaces=True),
    "unigram": encoder(UNIGRAM, "XLMRobertaTokenizer", clean_up_tokenization_spaces=True),
    "unigram without a prefix": encoder(UNIGRAM, "XLMRobertaTokenizer", add_prefix_space=False),
    "unigram in no class": encoder(UNIGRAM, "PreTrainedTokenizerFast", add_prefix_space=False),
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
