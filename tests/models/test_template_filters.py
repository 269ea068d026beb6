"""The filters that parse or lay out text, against Jinja2 on seeded inputs that are made for each."""

import html.entities
import os
import random
import re

import pytest

import frit
from support import jinja_reference

ASKED = [{"role": "user", "content": "Hi"}]
PROSE = [*"a-- -é1_.,!'\"\n\t\xa0\\", " ", " ", "--", "well", "known", "x-y-z", "中文", "٣", "\r\n", "\x1f", "long" * 6]
HTML = [*"<>&;#xX \n\xa0é", "<b>", "<!--", "-->", "&#", "&#x", "&amp", "&not", "in", "&lt;", "1", "28", "d800", "fffe"]
STARTS = [
    "",
    "",
    "http://",
    "https://",
    "HTTP://",
    "httpſ://",
    "www.",
    "WWW.",
    "mailto:",
    "me@",
    "mailto:a@",
    "ftp:",
    "@",
]
HOSTS = [*"a.-%_:@é٣", "ab.", "ab.", "1.", "10.2.3.4", "[::1]", "[1:2:", "abcde", "f:", "]", "xn--", "b" * 62]
ENDS = ["", "", ".com", ".INFO", ".ınt", ".io", ".xn--p1ai", "org"]
PATHS = ["", "", "", ":80", ":123456", "/a_(b", "?a=<1&b", "#((", "/"]
PUNCTUATION = [*"()<>.,", "&lt;", "&gt;"]


def joined(rng, pieces, most):
    return "".join(rng.choices(pieces, k=rng.randint(0, most)))


def address(rng):
    middle = rng.choice(STARTS) + joined(rng, HOSTS, 3) + rng.choice(ENDS) + rng.choice(PATHS)
    return joined(rng, ["", "", "(", "<"], 2) + middle + joined(rng, PUNCTUATION, rng.choice([0, 4]))


def nested(rng, depth=3):
    kind = rng.randrange(5 if depth else 2)
    if kind < 2:
        return joined(rng, PROSE, rng.choice([3, 60])) if kind else rng.choice([None, True, -17, 2.5])
    items = [nested(rng, depth - 1) for _ in range(rng.randrange(5))]
    return items if kind == 2 else {joined(rng, PROSE, 3): each for each in items}


def wrapping(rng):
    options = [rng.randint(1, 14), rng.random() < 0.7, rng.choice([None, "<br>"]), rng.choice([True, True, False, 1])]
    return joined(rng, PROSE, 30), options


def links(rng):
    options = [rng.choice([None, 12, -3]), rng.random() < 0.5, rng.choice([None, "<a"]), rng.choice([None, "z me z"])]
    return rng.choice(" \n\xa0").join(address(rng) for _ in range(8)), [*options, rng.choice([None, ["ftp:", "a.://"]])]


def size(rng):
    number = rng.choice([1, -1, 0.99995, rng.uniform(0, 999)]) * rng.choice([1e3, 1024.0]) ** rng.randrange(11)
    return rng.choice([number, str(number), 1e24, "nan", "inf", -0.5]), [rng.random() < 0.5]


# By expression, what makes its `x` and its `options`.
INPUTS = {
    "x|wordwrap(*options)": wrapping,
    "x|urlize(*options)": links,
    "x|safe|urlize(*options)": links,
    "x|filesizeformat(*options)": size,
    "x|striptags": lambda rng: (joined(rng, HTML, 20), []),
    "(x.swapcase(), x.casefold(), x.expandtabs(*options), x.istitle(), x.isprintable(), x.isidentifier())|tojson": (
        lambda rng: (joined(rng, "aAΣßİǅﬁ_1٣\u0301 \t\n\xa0中", 4), [rng.randint(-1, 5)])
    ),
    "x|pprint": lambda rng: (nested(rng), []),
    "((x,), {2: x, none: (x, 1), 'a': x|string|safe, 1.5: ()})|pprint": lambda rng: (nested(rng, 1), []),
    "x|urlencode": lambda rng: (rng.choice([joined(rng, [*PROSE, *"/~+%"], 9), {"a /": nested(rng, 1), "é": 1}]), []),
    "x|xmlattr(*options)": lambda rng: ({joined(rng, "a<&é'", 3): nested(rng, 1) for _ in "ab"}, [rng.random() < 0.5]),
}


@pytest.fixture(scope="module")
def render(folders):
    tokenizer = frit.Tokenizer.load(folders["llama"])
    return lambda template, **given: tokenizer.render_chat(ASKED, template_args=given, chat_template=template)


@pytest.mark.parametrize("expression", INPUTS)
def test_a_filter_gives_the_text_of_jinja2(render, expression):
    template = f"{{{{ {expression} }}}}"
    theirs = jinja_reference.ENVIRONMENT.from_string(template)
    for seed in range(int(os.environ.get("FRIT_TEST_SEEDS", 300))):
        x, options = INPUTS[expression](random.Random(seed))
        assert render(template, x=x, options=options) == theirs.render(x=x, options=options), (x, options)


def test_every_character_reference_is_read(render):
    numbers = [*range(300), 0xDFFF, 0xFDCF, 0xFDD0, 0xFDEF, 0x1FFFF, 0x10FFFD, 0x110000, 2**32 + 65, 10**30]
    x = "".join(f"&{name}z" for name in [*html.entities.html5, *(f"#{number}" for number in numbers)])
    assert render("{{ x|striptags }}", x=x) == jinja_reference.render("{{ x|striptags }}", ASKED, x=x)


def test_no_filter_test_or_function_of_jinja2_is_missing(render):
    theirs = jinja_reference.ENVIRONMENT
    missing = "{{ filters|reject('filter')|list + tests|reject('test')|list }}"
    assert render(missing, filters=[*theirs.filters, "shout"], tests=list(theirs.tests)) == "['shout']"
    assert [name for name in theirs.globals if render(f"{{{{ {name} is defined }}}}") != "True"] == []


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("'a'|wordwrap(0)", "the width is 0"),
        ("{'a b': 1}|xmlattr", "the attribute name 'a b'"),
        ("'a'|urlize(extra_schemes=['ftp'])", "'ftp' is not a scheme"),
        ("['abc']|urlencode", "has 3 items, expected 2"),
        ("'big'|filesizeformat", "expected a number of bytes"),
        ("{'a': 1}|random", "is a dict"),
        ("lipsum(min=5, max=5)", "not above its min"),
    ],
)
def test_what_jinja2_refuses_is_refused(render, expression, message):
    template = f"{{{{ {expression} }}}}"
    with pytest.raises((ValueError, KeyError, jinja_reference.jinja2.TemplateError)):
        jinja_reference.render(template, ASKED)
    with pytest.raises(ValueError, match=message):
        render(template)


def test_random_reaches_every_item_and_follows_the_seed(render):
    template = "{% for _ in range(100) %}{{ 'aé中'|random }}{{ [1, 2]|random }}{{ []|random }}{% endfor %}"
    frit.seed(0)
    first, second = render(template), render(template)
    frit.seed(0)
    assert render(template) == first != second
    assert set(first) == set("aé中12")


@pytest.mark.parametrize(("is_html", "form"), [(True, r"<p>W</p>(\n<p>W</p>){29}"), (False, r"W(\n\nW){29}")])
def test_lipsum_has_the_form_of_jinja2s(render, is_html, form):
    template = "{{ lipsum(30, is_html, 3, 5)|e }}"
    for text in (render(template, is_html=is_html), jinja_reference.render(template, ASKED, is_html=is_html)):
        assert re.fullmatch(form.replace("W", r"[A-Z][a-z]*([.,]? [A-Za-z]+){2,3}\."), text)


@pytest.mark.parametrize(
    ("expression", "piece"),
    [
        ("(x ~ 'a')|wordwrap(1)", "-"),
        ("('a ' ~ x ~ 'a')|wordwrap(1)", "\xa0"),
        ("x|striptags", "<!--"),
        ("x|striptags", "&abcdefgh"),
        ("('www.a.org/' ~ x ~ x|replace('(', ')'))|urlize", "("),
        ("x|urlize", "a@b."),
        ("[[[[[[[[[[[[[[[[[[[[x]]]]]]]]]]]]]]]]]]]]|pprint", "a "),
    ],
)
def test_a_long_input_stays_within_the_limits(render, expression, piece):
    """A cost that grew faster than the input would pass the limit of steps, or not end."""
    x = piece * (200_000 // len(piece))
    assert int(render(f"{{{{ ({expression})|length }}}}", x=x)) > 0
