"""Bytes to text, against Python's codecs."""

import json
import random

import pytest

import frit
from support import program

# The bytes at the edges of UTF-8's ranges.
EDGES = bytes.fromhex("00 41 7f 80 8f 90 9f a0 bf c0 c1 c2 df e0 e1 ec ed ee ef f0 f1 f3 f4 f5 ff")


def test_broken_characters_decode_as_python_does(folders):
    tokenizer = frit.Tokenizer.load(folders["gpt2"])
    chooser = random.Random(0)
    for _ in range(5000):
        raw = bytes(chooser.choices(EDGES, k=chooser.randint(1, 6)))
        assert tokenizer.decode([3 + byte for byte in raw]) == raw.decode(errors="replace"), raw


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", ["", "日本 🦊 é\ufeff\r\n"])
def test_utf16_is_read_by_its_byte_order_mark(folders, encoding, text):
    output = program.run("tokenize", folders["gpt2"], "--file", "-", stdin=f"\ufeff{text}".encode(encoding))[0]
    assert json.loads(output) == frit.Tokenizer.load(folders["gpt2"]).encode(text)


@pytest.mark.parametrize("ending", [b"b", b"\x3d\xd8", b"\x3d\xd8b\0", b"\x00\xdc"])
def test_damaged_utf16_is_refused_at_its_byte(folders, ending):
    errors = program.run("tokenize", folders["gpt2"], "--file", "-", stdin=b"\xff\xfea\0" + ending, status=1)[1]
    assert "marked as UTF-16, but is cut off or damaged at byte 4" in errors
