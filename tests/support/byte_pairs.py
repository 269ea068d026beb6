"""Small BPE vocabularies of each kind, in the form of tokenizer.json."""

import itertools

CONTROL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
KINDS = ["gpt2", "smollm", "llama3", "qwen", "phi4", "tekken", "gpt4o", "legacy", "metaspace"]
MARKERS = ["<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"]
WORDS_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|DIGITS| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
CASED_PATTERN = (
    rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+SUFFIX|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*SUFFIX|"
    r"DIGITS| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
PATTERNS = {
    "llama3": WORDS_PATTERN.replace("DIGITS", r"\p{N}{1,3}"),
    "phi4": WORDS_PATTERN.replace("DIGITS", r"\p{N}{1,3}"),
    "qwen": WORDS_PATTERN.replace("DIGITS", r"\p{N}"),
    "tekken": CASED_PATTERN.replace("DIGITS", r"\p{N}").replace("SUFFIX", ""),
    "gpt4o": CASED_PATTERN.replace("DIGITS", r"\p{N}{1,3}").replace("SUFFIX", "(?i:'s|'t|'re|'ve|'m|'ll|'d)?"),
}
WORDS = " the| and| of|ing|tion|'s|'ll| a|aaaa|    |\n\n|123|20| 1|é|ж|日本| fox|...|user|system|assistant"


def spell(text):
    visible = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    hidden = [byte for byte in range(256) if byte not in visible]
    raw = text.encode() if isinstance(text, str) else text
    return "".join(chr(byte if byte in visible else 256 + hidden.index(byte)) for byte in raw)


def byte_level_stages(kind):
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    stages = [{"type": "Digits", "individual_digits": True}] * (kind == "smollm") + [byte_level]
    if kind in PATTERNS:
        split = {"type": "Split", "pattern": {"Regex": PATTERNS[kind]}, "behavior": "Isolated", "invert": False}
        if kind in ("phi4", "gpt4o"):
            split |= {"behavior": "Removed", "invert": True}
        stages = [split, byte_level | {"use_regex": False}]
    return {
        "normalizer": {"type": "NFC"} if kind == "qwen" else None,
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": stages} if len(stages) > 1 else byte_level,
        "decoder": byte_level,
    }


def sentencepiece_stages(kind):
    def replace(old, new):
        return {"type": "Replace", "pattern": {"String": old}, "content": new}

    strip = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
    decoder = {"type": "Sequence", "decoders": [replace("▁", " "), {"type": "ByteFallback"}, {"type": "Fuse"}, strip]}
    if kind == "legacy":
        normalizers = [{"type": "Prepend", "prepend": "▁"}, replace(" ", "▁")]
        return {"normalizer": {"type": "Sequence", "normalizers": normalizers}, "decoder": decoder}
    metaspace = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}
    return {"pre_tokenizer": metaspace, "decoder": decoder}


def tokenizer_json(kind="gpt2"):
    sentencepiece = kind in ("legacy", "metaspace")
    written = (lambda text: text.replace(" ", "▁")) if sentencepiece else spell
    alphabet = spell(bytes(range(256)))
    if sentencepiece:
        alphabet = [*(f"<0x{byte:02X}>" for byte in range(256)), *sorted(set(written(WORDS)))]
    tokens, merges = [*CONTROL_TOKENS, *alphabet], []
    for word in map(written, WORDS.split("|")):
        for left, right in zip(itertools.accumulate(word), word[1:]):
            if left + right not in tokens:
                tokens.append(left + right)
                merges.append(f"{left} {right}")
    if (
        sentencepiece
    ):  # As in a file converted from SentencePiece, every way to spell a token from two others is listed.
        cuts = [(token[:cut], token[cut:]) for token in tokens for cut in range(1, len(token))]
        merges = [f"{left} {right}" for left, right in cuts if left in tokens and right in tokens]
    controls = CONTROL_TOKENS + MARKERS * (kind == "llama3")
    tokens += [written(" unmerged"), "<think>", *controls[3:]]
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    added = [
        {"id": tokens.index(text), "content": text, "special": text in controls} | flags
        for text in [*controls, "<think>"]
    ]
    model = {"type": "BPE", "vocab": {token: number for number, token in enumerate(tokens)}, "merges": merges}
    model |= {"ignore_merges": kind in ("llama3", "tekken"), "byte_fallback": sentencepiece}
    stages = sentencepiece_stages(kind) if sentencepiece else byte_level_stages(kind)
    return {"version": "1.0", "added_tokens": added, "model": model} | stages


def added_token(content, **flags):
    return (
        {"content": content}
        | dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
        | flags
    )


def template_processor(before=(), after=()):
    """A post-processor that puts control tokens round a text."""
    parts = {text: {"SpecialToken": {"id": text, "type_id": 0}} for text in CONTROL_TOKENS}
    single = [*map(parts.get, before), {"Sequence": {"id": "A", "type_id": 0}}, *map(parts.get, after)]
    tokens = {text: {"id": text, "ids": [number], "tokens": [text]} for number, text in enumerate(CONTROL_TOKENS)}
    pair = [*single, {"Sequence": {"id": "B", "type_id": 0}}]
    return {"type": "TemplateProcessing", "single": single, "pair": pair, "special_tokens": tokens}
