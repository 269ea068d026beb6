"""Random walks over a constraint's masks, judged by the jsonschema package and by Python's regexes."""

import json
import random
import re

import pytest

import frit
from support import trained_tokenizers
from support.random_schemas import FORMATS, random_schema
from support.text_probe import probe

jsonschema = pytest.importorskip("jsonschema")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("constraints") / "tokenizer.json"
    path.write_text(json.dumps(trained_tokenizers.byte_level([r"\s+"])))
    return path


@pytest.fixture(scope="module")
def ask(path):
    with probe(path) as ask:
        yield lambda **request: ask(ends=[2, 0], **request)


@pytest.fixture(scope="module")
def answers(path, ask):
    tokenizer = frit.Tokenizer.load(path)

    def walk(walks, **constraint):
        finished = [ids for ids in ask(walks=walks, **constraint)["walks"] if ids is not None]
        assert finished
        assert all(token >= len(trained_tokenizers.SPECIAL) for ids in finished for token in ids)
        return [b"".join(map(tokenizer.token_bytes, ids)).decode() for ids in finished]

    return walk


def validator(schema):
    return jsonschema.Draft202012Validator(schema, format_checker=jsonschema.Draft202012Validator.FORMAT_CHECKER)


def test_every_answer_validates(answers):
    for seed in range(60):
        schema = random_schema(seed)
        for text in answers(6, json_schema=json.dumps(schema)):
            assert validator(schema).is_valid(json.loads(text)), (seed, text)


@pytest.mark.parametrize(
    "schema",
    [
        True,
        {"type": "object"},
        {"type": "array", "maxItems": 0},
        {"type": "string", "minLength": 130, "maxLength": 140},
        {"type": "string", "enum": ["a", "long", 3], "maxLength": 2},
        {"type": "object", "required": ["x"], "additionalProperties": {"type": "null"}},
        {"type": "object", "propertyNames": {"enum": ["p", "q"]}, "minProperties": 1},
        {"properties": {"a": False, "b": {}}, "anyOf": [{"required": ["a"]}, {"required": ["b"]}]},
        {"type": "array", "prefixItems": [{"const": 1}], "items": {"const": 2}, "minItems": 3, "maxItems": 4},
        {"type": "array", "prefixItems": [{"const": 1}, {"const": 2}, {"const": 3}], "maxItems": 2},
        {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 0.000003},
        {"type": "number", "minimum": -1e300, "maximum": -0.1234567},
        {"type": "integer", "exclusiveMinimum": -1.5, "exclusiveMaximum": 1},
        {"oneOf": [{"type": "object", "required": [name]} for name in "ab"]},
        *({"type": "string", "format": name} for name in FORMATS),
    ],
    ids=str,
)
def test_corners_validate(answers, schema):
    for text in answers(12, json_schema=json.dumps(schema)):
        validator(schema).validate(json.loads(text))


def test_valid_values_can_be_written_in_the_usual_layouts(ask):
    members = {
        "name": {"type": "string", "maxLength": 6},
        "when": {"type": "string", "format": "date"},
        "note": {"type": "string", "pattern": "needle"},
        "score": {"type": "number", "minimum": 0, "maximum": 1},
        "rest": {},
    }
    schema = {"type": "object", "properties": members, "required": ["name"]}
    values = [
        {"name": "six ok", "rest": 'é"\n😀'},
        {"name": "", "when": "2024-02-29", "note": "a needle here", "score": 0.75},
        {"name": "x", "rest": [1e-7, -3, {"k": [None, True, "\\"]}, []]},
    ]
    layouts = [{}, {"indent": 4}, {"separators": ",:", "ensure_ascii": False}]
    good = [json.dumps(value, **layout) for value in values for layout in layouts]
    bad = ["{}", '{"name": "seven!!"}', '{"name": "\t"}', '{"name": "<|im_start|>"}', "{" + " " * 99 + '"name": ""}']
    accepted = ask(json_schema=json.dumps(schema), texts=good + bad)["accepted"]
    assert accepted == [True] * len(good) + [False] * len(bad)


@pytest.mark.parametrize("regex", [r"\d{3}-[a-c]+", "(yes|no|)", r'^"[^"]{0,6}"$', ".{3}", r"[α-ω]\.(é|\n|\\){2}"])
def test_a_regex_matches_the_whole_answer(answers, regex):
    assert all(re.fullmatch(regex, text) for text in answers(20, regex=regex))


def random_regex(chance, depth):
    if depth == 0:
        return chance.choice(["a", "b", "é", "[ab]", r"\x63", r"\?", r"[\^c]"]) + chance.choice(["", "", "+", "?"])
    parts = [random_regex(chance, chance.randrange(depth)) for _ in range(chance.randint(1, 3))]
    repeat = chance.choice(["", "?", "??", "*", "+", "{2}", "{0,2}", "{1,3}?", "{2,}", "{0,}"])
    return chance.choice(["(", "(?:"]) + chance.choice(["", "", "|"]).join(parts) + ")" + repeat


def test_random_regexes_accept_what_python_does(ask):
    chance = random.Random(0)
    for _ in range(150):
        regex = random_regex(chance, 2) + random_regex(chance, 1)
        texts = ["".join(chance.choices("aabbcé?", k=chance.randrange(6))) for _ in range(100)]
        assert ask(regex=regex, texts=texts)["accepted"] == [bool(re.fullmatch(regex, text)) for text in texts], regex


def test_a_grammar_can_count(answers):
    texts = answers(30, grammar='root ::= "(" root ")" | "x"  # Balanced.')
    assert all(text == "(" * (len(text) // 2) + "x" + ")" * (len(text) // 2) for text in texts)
    assert len(set(texts)) > 2


def test_a_control_token_is_not_its_spelling(ask):
    assert ask(regex=".*", texts=["<|im_start|>", "<|im_start|"])["accepted"] == [False, True]


@pytest.mark.parametrize(
    ("keyword", "schema"),
    [
        ("multipleOf", {"type": "integer", "multipleOf": 3}),
        ("uniqueItems", {"type": "array", "uniqueItems": True}),
        ("contains", {"contains": {"const": 1}}),
        ("not", {"not": {"type": "null"}}),
        ("if", {"if": {"type": "null"}, "then": False}),
        ("oneOf", {"oneOf": [{"type": "integer"}, {"type": "number"}]}),
        ("maxLength", {"pattern": "^a+$", "maxLength": 3}),
        ("pattern", {"pattern": "^(?=a).$"}),
        ("pattern", {"pattern": '^"$'}),
        ("pattern", {"enum": ["a"], "pattern": "b"}),
        ("format", {"type": "string", "format": "regex"}),
        ("dependentRequired", {"dependentRequired": {"a": ["b"]}}),
        ("patternProperties", {"patternProperties": {"a": False}}),
        ("minProperties", {"minProperties": 2}),
        ("minimum", {"type": "number", "minimum": 1e-9, "maximum": 2e-9}),
        ("items", {"items": [{}]}),
        ("$ref", {"$ref": "other.json"}),
    ],
    ids=str,
)
def test_what_cannot_be_enforced_is_refused_by_name(ask, keyword, schema):
    with pytest.raises(
        ValueError, match=re.escape(f"json_schema: '{keyword}' at #/properties/a~1b cannot be enforced")
    ):
        ask(json_schema=json.dumps({"properties": {"a/b": schema}}))


def chain(count, link):
    links = {str(at): link({"$ref": f"#/$defs/{at + 1}"}) for at in range(count)}
    return json.dumps({"$ref": "#/$defs/0", "$defs": links | {str(count): {}}})


@pytest.mark.parametrize(
    ("kind", "text", "cause"),
    [
        ("json_schema", "{", "JSON"),
        ("json_schema", '{"type": "text"}', "#/type is not the name of a type"),
        ("json_schema", '{"$ref": "#/none"}', "not there"),
        ("json_schema", '{"$ref": "#"}', "without end"),
        ("json_schema", '{"type": "array", "items": {"$ref": "#"}, "minItems": 1}', "without end"),
        ("json_schema", '{"type": "object", "required": ["a"], "properties": {"a": false}}', "valid at #/properties/a"),
        ("json_schema", '{"items":' * 999 + "{}" + "}" * 999, "64"),
        ("json_schema", chain(999, lambda rest: {"items": rest}), "more than 100 deep"),
        ("json_schema", chain(999, lambda rest: rest), "more than 64 references"),
        ("json_schema", json.dumps({"allOf": [{"anyOf": [{}, {}]}] * 40}), "above the limit|more than the limit"),
        ("json_schema", json.dumps({"title": "x" * 2**20}), "above the limit"),
        ("regex", "(a", "regex: "),
        ("regex", r"(a)\1", "Backreference"),
        ("regex", "a(?!b).", "Lookahead"),
        ("regex", "(" * 9999 + ")" * 9999, "nested"),
        ("regex", "((a{99}){99}){99}", "above the limit"),
        ("grammar", "start ::= x", "root"),
        ("grammar", 'root ::= "a" | b\nb ::= "b" b', "the rule 'b' recurses without end"),
        ("grammar", "root ::= " + "(" * 9999, "nested"),
        ("grammar", "root ::= Token(99999)", "99999"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_or_huge_constraints_are_refused(ask, kind, text, cause):
    with pytest.raises(ValueError, match=cause):
        ask(**{kind: text})


def test_only_one_kind_can_be_given(ask):
    with pytest.raises(ValueError, match="only one of"):
        ask(regex="a", grammar='root ::= "a"')
