"""Comparisons of a tokenizer with the tokenizers package."""

import json

from tokenizers import Tokenizer

import frit

from . import texts, tiny_models


def write_model(folder, content):
    """A model that can be converted, whose class takes tokenizer.json as it stands."""
    rows = max(tiny_models.VOCABULARY, len(content["model"]["vocab"]) + len(content["added_tokens"]))
    tensors = tiny_models.weights("gpt2")
    table = next(name for name in tensors if "wte" in name)
    tensors[table] = tensors[table].take(range(rows), axis=0, mode="wrap")
    tiny_models.write_folder(folder, "gpt2", tensors, tokenizer_class="TokenizersBackend", vocab_size=rows)
    (folder / "tokenizer.json").write_text(json.dumps(content))
    return folder


def assert_same(ours, content, samples):
    theirs = Tokenizer.from_str(json.dumps(content))
    for number, text in enumerate(samples):
        # The package's Unigram finds control tokens in plain text, which frit never does.
        parses = number % 3 != 0 or isinstance(content["model"]["vocab"], list)
        theirs.encode_special_tokens = not parses
        ids = ours.encode(text, add_special=number % 2 == 0, parse_special=parses)
        assert ids == theirs.encode(text, add_special_tokens=number % 2 == 0).ids, ascii(text)
        assert ours.decode(ids) == theirs.decode(ids, skip_special_tokens=False), ascii(text)


def assert_followed(folder, content, converts=True):
    sources = [write_model(folder, content)]
    if converts:
        sources.append(folder / "model.gguf")
        frit.convert(*sources)
    for ours in map(frit.Tokenizer.load, sources):
        assert_same(ours, content, texts.samples(75) + texts.multilingual(150))


def load_json(folder, content):
    (folder / "tokenizer.json").write_text(json.dumps(content))
    return frit.Tokenizer.load(folder / "tokenizer.json")


def spelling_out(pre_tokenizer, characters=texts.PIECES + texts.MORE_SCRIPTS):
    """A WordPiece with two tokens for each character, so that its ids show every cut."""
    letters = sorted(set("".join(characters)))
    tokens = ["<unk>", *letters, *("##" + letter for letter in letters)]
    model = {"type": "WordPiece", "vocab": {token: number for number, token in enumerate(tokens)}}
    model |= {"unk_token": "<unk>", "continuing_subword_prefix": "##", "max_input_chars_per_word": 10**6}
    decoder = {"type": "WordPiece", "prefix": "##", "cleanup": False}
    return {"version": "1.0", "added_tokens": [], "model": model, "pre_tokenizer": pre_tokenizer, "decoder": decoder}
