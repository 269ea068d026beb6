"""Regexes match as in the tokenizers package's Oniguruma, or are refused, and their work is bounded."""

import random
import re

import pytest

from support import texts
from support.tokenizer_checks import assert_same, load_json, spelling_out
from support.trained_tokenizers import SPLITS, byte_level

ATOMS = [
    *r"a t e 1 . \. \s \S \d \D \w \W \h \n \x20 \u65e5 \x{672c} \p{L} \P{L} \p{^N} \p{Han} \p{Lu} \p{Letter}".split(),  # noqa: SIM905
    *r"[a-f] [^\s\d] [\w-] [^\W\d] []a] [a[tn]] [\p{L}&&[^a-m]] [^\p{L}&&\p{Latin}] [+\-.] { } (?i:s|k) (?m:.)".split(),  # noqa: SIM905
]
ANCHORS = ["^", "$", r"\A", r"\z", r"\Z", r"\b", r"\B", "(?<=a)", r"(?<!\s)"]
REPEATS = ["?", "*", "+", "??", "+?", "?+", "++", "{2}", "{,2}", "{2,}", "{1,2}?", "{2}+", "{2}?"]


def split_by(pattern):
    return spelling_out({"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False})


def random_pattern(chooser, depth=0):
    def item():
        if chooser.random() < 0.1:
            return chooser.choice(ANCHORS)
        if depth < 2 and chooser.random() < 0.25:
            opening = chooser.choice(["(", "(?:", "(?>", "(?=", "(?!"])
            optional = opening == "(" and chooser.random() < 0.5
            return opening + random_pattern(chooser, depth + 1) + ")" + "?" * optional
        return chooser.choice(ATOMS) + chooser.choice(["", chooser.choice(REPEATS)])

    return "|".join("".join(item() for _ in range(chooser.randint(1, 3))) for _ in range(chooser.randint(1, 3)))


def test_seeded_patterns_match_as_in_oniguruma(tmp_path):
    chooser, samples = random.Random(0), texts.multilingual(12)
    for _ in range(200):
        pattern = random_pattern(chooser)
        print(pattern)
        assert_same(load_json(tmp_path, split_by(pattern)), split_by(pattern), samples)


@pytest.mark.parametrize(
    "pattern",
    [
        r"t(?i)H|a",
        r"(?i)t(?-i:h)e|(?<name>x)",
        r"\A\d|\G\d{2}",
        r"\p{N}{1,3}+",
        r"(?>\S+?)\p{Han}",
        r"(?:\p{L}\p{M}*)+",
    ],
)
def test_options_and_groups_are_those_of_oniguruma(tmp_path, pattern):
    assert_same(load_json(tmp_path, split_by(pattern)), split_by(pattern), texts.multilingual(150))


@pytest.mark.parametrize("name", ["deepseek-v3", "qwen35", "kimi-k2", "bailingmoe", "gpt-4o"])
def test_a_published_pattern_takes_long_runs(tmp_path, name):
    content = byte_level(SPLITS[name])
    runs = [unit * 30_000 + "." for unit in ["a", "A", " ", "\n ", "1", "日", "\u0301", "a."]]
    assert_same(load_json(tmp_path, content), content, runs)


@pytest.mark.parametrize("pattern", [r"(a+)+\d", r"(?:a|a){40}\d", r"(?:aa)*\d", r"(?=a*\d)|a", "a?" * 40 + r"a{40}\d"])
def test_a_pattern_that_is_not_linear_is_stopped(tmp_path, pattern):
    ours = load_json(tmp_path, split_by(pattern))
    with pytest.raises(ValueError, match=r"the pattern .* backtracks too much on this text"):
        ours.encode("a" * 100_000 + " 1")


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        (r"(a)\1", r"the escape \1 is not supported"),
        (r"\X", r"the escape \X is not supported"),
        (r"\xe9", r"an escape \x does not give a character"),
        ("(?~a)", "the group '(?~' is not supported"),
        ("(?x)a", "the group '(?x' is not supported"),
        ("(*ACCEPT)", "a quantifier has nothing to repeat"),
        ("[[:alpha:]]", "POSIX brackets"),
        ("(?i)ss", "'ss' is not supported under (?i)"),
        ("(?i)é", "letters beyond ASCII are not supported under (?i)"),
        (r"(?i)\p{Lu}", r"\p is not supported under (?i)"),
        (r"\p{InBasicLatin}", "unknown property"),
        ("(?<=a+)b", "lookbehind"),
        ("a{99999999999}", "a count is above the limit of 1024"),
        ("(a", "a group is not closed"),
        ("a)", "closes no group"),
        ("[a", "it ends too soon"),
        pytest.param("(" * 5000, "groups nest deeper than the limit of 32", id="deep"),
        pytest.param("a" * 9000, "longer than the limit of 8192 bytes", id="long"),
    ],
)
def test_other_syntax_is_refused_by_name(tmp_path, pattern, message):
    with pytest.raises(ValueError, match=f"the pattern .*{re.escape(message)}"):
        load_json(tmp_path, split_by(pattern))
