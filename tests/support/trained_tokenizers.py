"""Small tokenizers of each kind, trained by the tokenizers package, in the form of tokenizer.json."""

import functools
import json
import re
import struct
import unicodedata

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as cuts

from . import texts
from .byte_pairs import CASED_PATTERN, CONTROL_TOKENS, WORDS_PATTERN

SPECIAL = [*CONTROL_TOKENS, "<unk>"]
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
# Too little for every character to get a token.
CORPUS = [re.sub(r"<\|\w+\|>|▁", " ", text) for text in texts.multilingual(40)]
SUFFIXED = CASED_PATTERN.replace("DIGITS", r"\p{N}{1,3}").replace("SUFFIX", "(?i:'s|'t|'re|'ve|'m|'ll|'d)?")
# The patterns in published files, by llama.cpp's names for them.
SPLITS = {
    "deepseek-v3": [
        r"\p{N}{1,3}",
        "[一-龥぀-ゟ゠-ヿ]+",
        r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|"""
        "[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+",
    ],
    "qwen35": [
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|"
        r"\s*[\r\n]+|\s+(?!\S)|\s+"
    ],
    "kimi-k2": [r"[\p{Han}]+|" + SUFFIXED.replace(r"\p{M}]", r"\p{M}&&[^\p{Han}]]").replace("/", "")],
    "bailingmoe": [
        r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+"
    ],
    "dbrx": [WORDS_PATTERN.replace("DIGITS", r"\p{N}{1,3}")],
    "gpt-4o": [SUFFIXED],
    "tiny_aya": [r"\d{1,3}(?=(?:\d{3})*\b)", SUFFIXED],
    "superbpe": [r"\p{N}+", r"(?=(\d{3})+(?!\d))"],
    "bloom": [" ?[^(\\s|.,!?…。，、\u0964\u06d4\u060c)]+"],
}


@functools.cache
def charsmap():
    """NFKC for the pieces of the texts, in SentencePiece's form. Each node of the trie has a block of 256 units."""
    characters = set("".join(texts.PIECES + texts.MORE_SCRIPTS))
    rules = {text: unicodedata.normalize("NFKC", text) for text in [*sorted(characters), "e\u0301", "ｶﾞ"]}
    rules |= {text: " " for text in sorted(characters) if text.isspace() or text == "▁"} | {"\x04": "", "\x7f": ""}
    rules = {old.encode(): new.encode() for old, new in rules.items() if old != new}
    nodes = sorted({old[:end] for old in rules for end in range(len(old) + 1)})
    blocks = {node: 256 * (number + 1) for number, node in enumerate(nodes)}
    units, replacements = [blocks[b""] << 10] + [0] * (256 * len(nodes) + 255), b""
    for node in nodes[1:]:
        at = blocks[node[:-1]] + node[-1]
        units[at] = (at ^ blocks[node]) << 10 | (node in rules) << 8 | node[-1]
        if node in rules:
            units[blocks[node]] = 1 << 31 | len(replacements)
            replacements += rules[node] + b"\0"
    return struct.pack(f"<{len(units) + 1}I", 4 * len(units), *units) + replacements


def train(model, trainer, corpus=CORPUS, **stages):
    tokenizer = Tokenizer(model)
    for name, stage in stages.items():
        setattr(tokenizer, name, stage)
    tokenizer.train_from_iterator(corpus, trainer(special_tokens=SPECIAL, show_progress=False))
    result = json.loads(tokenizer.to_str())
    if "merges" in result["model"]:
        result["model"]["merges"] = list(map(" ".join, result["model"]["merges"]))
    return result


def as_json(stage):
    return json.loads(stage.__getstate__())


def round_text(before, after):
    single = [*before, "$A", *after]
    return processors.TemplateProcessing(
        single, special_tokens=[(text, SPECIAL.index(text)) for text in before + after]
    )


@functools.cache
def uncut_bytes():
    """It is trained on whole texts, so its merges cross the places where a pre-tokenizer cuts."""
    trainer = functools.partial(trainers.BpeTrainer, vocab_size=2500, initial_alphabet=cuts.ByteLevel.alphabet())
    stage = cuts.ByteLevel(add_prefix_space=False, use_regex=False)
    return train(models.BPE(), trainer, texts.multilingual(150), pre_tokenizer=stage, decoder=decoders.ByteLevel())


def byte_level(patterns):
    stages = [cuts.Split(Regex(pattern), "isolated") for pattern in patterns]
    stages.append(cuts.ByteLevel(add_prefix_space=False, use_regex=False))
    return uncut_bytes() | {"pre_tokenizer": as_json(cuts.Sequence(stages))}


def word_pieces(normalizer, pre_tokenizer, post_processor, prefix="##", cleanup=True, longest=100):
    return train(
        models.WordPiece(unk_token="<unk>", max_input_chars_per_word=longest),
        functools.partial(trainers.WordPieceTrainer, vocab_size=600, continuing_subword_prefix=prefix),
        normalizer=normalizer,
        pre_tokenizer=pre_tokenizer,
        post_processor=post_processor,
        decoder=decoders.WordPiece(prefix, cleanup),
    )


def unigram(normalizer, pre_tokenizer, decoder, byte_fallback=False):
    result = train(
        models.Unigram(),
        functools.partial(trainers.UnigramTrainer, vocab_size=400, unk_token="<unk>"),
        normalizer=normalizer,
        pre_tokenizer=pre_tokenizer,
        post_processor=round_text([], ["<|endoftext|>"]),
        decoder=decoder,
    )
    # The package may misread the last digit of a longer number, which would decide between equal ways.
    tokens = [[text, round(score * 256) / 256] for text, score in result["model"]["vocab"]]
    result["model"] |= {
        "vocab": tokens + [[text, 0.0] for text in BYTES * byte_fallback],
        "byte_fallback": byte_fallback,
    }
    return result


def unmark():
    return decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])


def marked_spaces():
    """Spaces are marked but none is put in front, and its split finds none left."""
    result = train(
        models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True),
        functools.partial(trainers.BpeTrainer, vocab_size=500),
        normalizer=normalizers.Replace(" ", "▁"),
        pre_tokenizer=cuts.Split(" ", "merged_with_previous"),
        post_processor=round_text(["<|im_start|>"], []),
        decoder=unmark(),
    )
    ids = result["model"]["vocab"]
    ids |= {text: len(ids) + number for number, text in enumerate(BYTES)}
    # As in a file converted from SentencePiece, every way to spell a token from two others is listed.
    halves = [(token[:cut], token[cut:]) for token in ids if token not in SPECIAL + BYTES for cut in range(len(token))]
    result["model"]["merges"] = [f"{left} {right}" for left, right in halves if left in ids and right in ids]
    return result


ENDS = ("<|im_end|>", 2), ("<|im_start|>", 1)
KINDS = {
    "marked spaces": marked_spaces,
    "uncased": lambda: word_pieces(
        normalizers.BertNormalizer(), cuts.BertPreTokenizer(), processors.BertProcessing(*ENDS)
    ),
    "cased": lambda: word_pieces(
        normalizers.BertNormalizer(lowercase=False), cuts.BertPreTokenizer(), processors.RobertaProcessing(*ENDS)
    ),
    "other word pieces": lambda: word_pieces(
        normalizers.Sequence([normalizers.NFD(), normalizers.Lowercase(), normalizers.StripAccents()]),
        cuts.Whitespace(),
        processors.BertProcessing(*ENDS),
        prefix="@@",
        cleanup=False,
        longest=12,
    ),
    "precompiled": lambda: unigram(
        normalizers.Precompiled(charsmap()),
        cuts.Sequence([cuts.WhitespaceSplit(), cuts.Metaspace()]),
        decoders.Metaspace(),
    ),
    "stripped": lambda: unigram(
        normalizers.Sequence(
            [
                normalizers.Precompiled(charsmap()),
                normalizers.Strip(left=False),
                normalizers.Replace(Regex(" {2,}"), "▁"),
            ]
        ),
        cuts.Metaspace(prepend_scheme="first"),
        decoders.Metaspace(prepend_scheme="first"),
    ),
    "unigram with bytes": lambda: unigram(
        normalizers.NFKC(), cuts.Metaspace(prepend_scheme="never", split=False), unmark(), byte_fallback=True
    ),
}


@functools.cache
def trained_text(kind):
    return json.dumps(KINDS[kind]())


def content(kind):
    return json.loads(trained_text(kind))
