"""Small files in the form of Mistral's tekken.json."""

import base64
import random

from . import texts
from .byte_pairs import PATTERNS

CONTROLS = 24
SIZE = 700
VERSIONS = ["v3", "v13"]
TEXTS = [*texts.multilingual(30), "<s>[INST]a" + "a" * 20 + " abababbaab[/INST][THINK]</s><SPECIAL_23>"]


def content(version):
    """The ranks are in no order that training would give, and many tokens can be spelled in several ways."""
    rng, raw = random.Random(0), "".join(TEXTS).encode()
    found = [b"aaa", b"aa", b"aba", b"ab", b"ba", b"aaaaa", b" unmerged"]
    for at in rng.choices(range(len(raw) - 5), k=400):
        found += [raw[at : at + length] for length in rng.sample(range(2, 6), 3)]
    tokens = dict.fromkeys([*(bytes([byte]) for byte in range(256)), *found])
    for spelling in (b"<s>", b"</s>"):
        tokens.pop(spelling, None)
    vocab = [
        {"rank": rank, "token_bytes": base64.b64encode(token).decode(), "token_str": None}
        for rank, token in enumerate(tokens)
    ]
    config = {"pattern": PATTERNS["tekken"], "num_vocab_tokens": len(vocab), "version": version}
    file = {"config": config | {"default_vocab_size": SIZE, "default_num_special_tokens": CONTROLS}, "vocab": vocab}
    if version != "v3":
        file["special_tokens"] = [
            {"rank": rank, "token_str": text, "is_control": text != "[THINK]"}
            for rank, text in enumerate(["<unk>", "[THINK]", "</s>", "<s>", "[INST]", "[/INST]"])
        ]
    return file
