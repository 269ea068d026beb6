"""Seeded text that is hard to tokenize."""

import random

PIECES = [
    *"the and of a fox tion ing aaaaaaa unmerged Éléphant naïve жизнь 日本語 العربية हिन्दी ไทย".split(),  # noqa: SIM905
    *["'s", "'ll", "'S", "n't", "123", "2024", "٣٤", "½", "Ⅷ", "...", "?!", "<", "<|im", "_"],
    *[" ", " ", " ", "  ", "     ", "\n", "\n\n\n", "\r\n", "\t", "\xa0", "\u3000", "\u180e", "\u200b", "\x85", "\x1c"],
    *["▁", "a\u0323\u0307\u0301", "\u0307\u0323", "\u1112\u1161\u11ab", "\u212b", "\u0958", "\u017f"],
    *["🦊", "👩‍👩‍👧", "e\u0301", "\x00", "\x04", "\ufeff", "<|im_end|>", "<|endoftext|>", "<think>"],
]


MORE_SCRIPTS = [
    *"The HTTPServer camelCase DON'T İstanbul Straße ΟΔΟΣ Ǆǅ Tiếng Việt עִבְרִית বাংলা தமிழ் ქართული አማርኛ".split(),  # noqa: SIM905
    *"한국어 ひらがな ｶﾞﾀｶﾅ 漢字、 ，。 𠀀 ＡＢｃ１ ﬁn ﷺ ㍿ ① x² 1234567 १२३४ $9.50 a_b a-b (x) [y] ## `~ /".split(),  # noqa: SIM905
    *[" ", " ", "¿", "—", "…", " .", " ,", " do not", "\xad", "\u200c", "\u2028", "\ufffd", "\ue000", "\x7f", "\x0b"],
]


def samples(count, pieces=PIECES):
    chooser = random.Random(0)
    return ["", *("".join(chooser.choices(pieces, k=chooser.randint(1, 30))) for _ in range(count))]


def multilingual(count):
    return samples(count, PIECES + MORE_SCRIPTS)
