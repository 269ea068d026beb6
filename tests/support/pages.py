"""Reads the README and the docs."""

import re
from typing import NamedTuple

import pytest

from .outside import ROOT

PAGES = sorted(str(path.relative_to(ROOT)) for pattern in ("*.md", "docs/*.md") for path in ROOT.glob(pattern))
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)

needs_checkout = pytest.mark.skipif(not (ROOT / "src").exists(), reason="the docs refer to the source")


class Example(NamedTuple):
    page: str
    line: int
    language: str
    code: str

    def __str__(self):
        return f"{self.page}:{self.line}"


def examples(page):
    """Each block that names its language, or in a shell's block each line."""
    text = (ROOT / page).read_text()
    for block in FENCE.finditer(text):
        first, (language, code) = text.count("\n", 0, block.start(2)) + 1, block.groups()
        if language == "sh":
            yield from (Example(page, at, language, line) for at, line in enumerate(code.splitlines(), first) if line)
        elif language:
            yield Example(page, first, language, code)


def prose(path):
    return FENCE.sub("", path.read_text())
