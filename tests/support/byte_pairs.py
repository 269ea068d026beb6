"""A small byte-level BPE vocabulary, in the form of tokenizer.json."""

import itertools

CONTROL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
WORDS = " the| and| of|ing|tion|'s|'ll| a|aaaa|    |\n\n|123|20| 1|é|ж|日本| fox|...|user|system|assistant"


def spell(text):
    visible = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    hidden = [byte for byte in range(256) if byte not in visible]
    raw = text.encode() if isinstance(text, str) else text
    return "".join(chr(byte if byte in visible else 256 + hidden.index(byte)) for byte in raw)


def tokenizer_json(digits=False, ignore_merges=False):
    tokens = [*CONTROL_TOKENS, *spell(bytes(range(256)))]
    merges = []
    for word in map(spell, WORDS.split("|")):
        for left, right in zip(itertools.accumulate(word), word[1:]):
            if left + right not in tokens:
                tokens.append(left + right)
                merges.append(f"{left} {right}")
    tokens += [spell(" unmerged"), "<think>"]
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    added = [
        {"id": tokens.index(text), "content": text, "special": text in CONTROL_TOKENS} | flags
        for text in [*CONTROL_TOKENS, "<think>"]
    ]
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    with_digits = {"type": "Sequence", "pretokenizers": [{"type": "Digits", "individual_digits": True}, byte_level]}
    vocabulary = {token: number for number, token in enumerate(tokens)}
    return {
        "version": "1.0",
        "added_tokens": added,
        "normalizer": None,
        "pre_tokenizer": with_digits if digits else byte_level,
        "post_processor": None,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": merges, "ignore_merges": ignore_merges},
    }
