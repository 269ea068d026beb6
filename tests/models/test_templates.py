"""The Jinja interpreter, against Jinja2."""

import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import frit
from support import jinja_reference
from support.random_templates import VARIABLES, Generator

ASKED = [{"role": "user", "content": "Hi"}]


@pytest.fixture(scope="module")
def render(folders):
    tokenizer = frit.Tokenizer.load(folders["llama"])
    return lambda template: tokenizer.render_chat(ASKED, template_args=VARIABLES, chat_template=template)


def outcome(render, template):
    try:
        return render(template)
    except Exception:
        return None


def reference(template):
    return jinja_reference.render(template, ASKED, **VARIABLES)


def test_random_templates_give_the_text_of_jinja2(render):
    rendered = 0
    for seed in range(int(os.environ.get("FRIT_TEST_SEEDS", 600))):
        template = Generator(seed).template()
        expected = outcome(reference, template)
        rendered += expected is not None
        assert outcome(render, template) == expected, template
    assert rendered > 300


@pytest.mark.parametrize(
    "template",
    [
        "{{ 1 + 2 * 3 ** 2 ~ 4 if false else -2 ** 2 }} {{ 2 ** 3 ** 2 }} {{ -1|abs }} {{ 'a' + 1|string * 2 ~ 3 }}",
        "{{ not 1 == 2 }} {{ 1 in [1] == true }} {{ 1 is odd and 2 is not odd }}",
        "{{ 7 // -2 }} {{ -7.5 // 2 }} {{ 2 ** -1 }}",
        "{{ 1, 2 }} {{ {'a': {'b': 1}}['a'] }} {{ {1: 2, 1.0: 3, none: 4}|tojson }} {{ [[5, 6]].0.1 }} {{ '}}' }}",
        "{{ 0.1 + 0.2 }} {{ 1e15 }} {{ 1e-4 }} {{ 25|round(-1) }} {{ 2.5|round }} {{ 'x'|float(1) }}",
        "{% if []|select %}an iterator is true{% endif %} {{ none|map('upper')|list }} {{ table.items() is sequence }}",
        "{% for x in [[1, [2]], 3] recursive %}{{ loop.depth }}:{{ loop(x) if x is iterable else x }} {% endfor %}",
        "{% macro f(a, b=a) %}{{ a }}{{ b }}{{ varargs }}{{ kwargs }}{% endmacro %}"
        "{{ f(1) }}{{ f(*[1, 2, 3], **{'z': 4}) }}",
        "{% macro down(n) %}{{ n }}{{ down(n - 1) if n }}{% endmacro %}{{ down(40) }}",
        "{% macro late() %}{{ defined_later }}{% endmacro %}{% set defined_later = 1 %}{{ late() }}",
        "{% set c = cycler(1, 2) %}{% set j = joiner() %}"
        "{% for _ in 'abc' %}{{ j() }}{{ c.next() }}{{ c.current }}{% endfor %}",
        "{% set ns = namespace({'a': 1}, b=[2]) %}{% set ns.a %}x{% endset %}{{ ns }} {{ ns['b'] }} {{ ns|attr('a') }}",
        "{% set base = 'ab' ~ 'c' %}{% set one, two = base ~ 'd', base ~ 'e' %}{{ one }} {{ two }} {{ base + base }}",
        r"{{ ['\a\0\x7f\xa0\u200b\U0001f98a', '\'\"'] }} {{ '\b\f\x7f\U0001f98a'|tojson(true) }}",
        "{{ strftime_now('%Y %b') }} {{ {'items': 1}['items'] }} {{ none.x is defined }} {{ 'a'.nothing is defined }}",
        "{% for\u00a0é_1 in numbers %}{{ é_1\u00a0}}{% endfor %}",
        "  {% raw -%}  {% if %}  {% endraw %}\n{#- a -#}  b\n\n",
    ],
)
def test_corners_give_the_text_of_jinja2(render, template):
    assert render(template) == reference(template)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("\n\n{% include 'other' %}", "line 3: the tag 'include' is unknown"),
        ("a\n{{ word\n|shout }}", "line 3: there is no filter called 'shout'"),
        ("{{ word is purple }}", "line 1: there is no test called 'purple'"),
        ("{% if true %}\n{% endfor %}", "line 2: the tag 'endfor'"),
        ("{% for x in numbers %}\n", "the template ends, expected 'endfor'"),
        ("\n{{ 1 + }}", "line 2: found '}}', expected an expression"),
        ("{{ 'open }}", "a string is not closed"),
        ("\n{{ missing.name }}", "line 2: 'missing' is undefined"),
        ("{{ word + 1 }}", "a value is an integer, expected a string"),
        ("{{ numbers.append(1) }}", "may not change a list"),
        ("{{ word.__class__.__mro__ }}", "'__class__' is undefined"),
        ("\n{{ raise_exception('No ' ~ count) }}", "line 2: No 3"),
        ("{{ 2 ** 64 }}", "does not fit in 64 bits"),
        ("{% break %}", "outside a loop"),
    ],
)
def test_a_fault_is_an_error_with_its_line(render, template, message):
    with pytest.raises(ValueError, match=message):
        render(template)


def repeat(statement, start="1", times=100_000):
    return f"{{% set ns = namespace(x={start}) %}}{{% for _ in range({times}) %}}{statement}{{% endfor %}}"


GREEDY = {
    "loops": (repeat(repeat("")), "steps"),
    "a macro that calls itself": ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "deeper"),
    "a macro that branches": ("{% macro f(n) %}{{ f(n - 1) ~ f(n - 1) if n }}{% endmacro %}{{ f(50) }}", "steps"),
    "a string that doubles": (repeat("{% set ns.x = ns.x + ns.x %}", "'a'"), "MB"),
    "a long string": ("{{ 'a' * 10 ** 12 }}", "steps|MB"),
    "a long list": ("{{ [1] * 10 ** 12 }}", "MB"),
    "long output": (repeat("{{ ns.x }}", "'a' * 10000"), "MB"),
    "a deep list": (repeat("{% set ns.x = [ns.x] %}"), "deeper"),
    "a shared list": (repeat("{% set ns.x = [ns.x, ns.x] %}", times=60) + "{{ ns.x|tojson }}", "steps|MB"),
    "a chain of namespaces": (repeat("{% set ns.x = namespace(x=ns.x) %}", times=9999) + "{{ ns }}", "deeper"),
    "searches": (repeat("{{ ns.x.rfind(ns.x[1000:] + 'b') }}", "'a' * 100000"), "steps"),
    "brackets": ("{{ " + "(" * 100_000 + ")" * 100_000 + " }}", "deeper"),
    "a long sum": ("{{ " + "1+" * 100_000 + "1 }}", "deeper"),
    "blocks": ("{% if 1 %}" * 50_000, "deeper"),
    "long names": (repeat("{{ ''[ns.x] }}", "'a' * 1000 * 5000"), "steps"),
    "long formats": (repeat("{% set x = ns.x % 1 %}", "'%' ~ '-' * 1000 * 1000 ~ 'd'"), "steps"),
    "a long prompt": ("{{ 'a' * 1000 * 1000 }}", "writes 1000000 bytes"),
    "a long error": ("{{ raise_exception('é' * 1000 * 1000) }}", "line 1: é{500}$"),
    "a wide field": ("{{ '%999999999d' % 1 }}", "not supported"),
    "long filler": ("{{ lipsum(10 ** 12, min=10 ** 12, max=10 ** 13) }}", "steps|MB"),
    "a shared list, laid out": (repeat("{% set ns.x = [ns.x, ns.x] %}", times=60) + "{{ ns.x|pprint }}", "steps|MB"),
    "a wide margin": ("{{ {'a' * 100000: range(100000)|list}|pprint }}", "steps|MB"),
    "long line breaks": ("{{ ('a' * 100000)|wordwrap(1, wrapstring='b' * 100000) }}", "steps|MB"),
    "many schemes": ("{{ ('abcde ' * 50000)|urlize(extra_schemes=['ab:'] * 50000) }}", "steps"),
    "a long template": ("a" * 2_000_000, "limit"),
}


@pytest.mark.parametrize("name", GREEDY)
def test_a_template_that_would_not_end_is_refused(render, name):
    with pytest.raises(ValueError, match=GREEDY[name][1]):
        render(GREEDY[name][0])


@pytest.mark.parametrize("name", ["a macro that calls itself", "a chain of namespaces", "blocks", "brackets"])
def test_a_small_stack_does_not_overflow(render, name):
    usual = threading.stack_size(128 << 10)
    with ThreadPoolExecutor(1) as pool:
        error = pool.submit(render, GREEDY[name][0]).exception()
    threading.stack_size(usual)
    assert "deeper" in str(error)


def test_a_long_chat_may_be_gathered_in_one_string(folders):
    """Copying the string for each message would pass the limit of steps."""
    template = (
        "{% set ns = namespace(x='') %}{% for m in messages %}{% set ns.x = ns.x + m.content %}{% endfor %}{{ ns.x }}"
    )
    messages = [{"role": "user", "content": f"{i:20000}"} for i in range(2000)]
    text = frit.Tokenizer.load(folders["llama"]).render_chat(messages, chat_template=template)
    assert text == "".join(each["content"] for each in messages)


def test_a_damaged_template_renders_or_is_refused(render):
    deadline, outcomes = time.monotonic() + float(os.environ.get("FRIT_FUZZ_SECONDS", 0)), set()
    extremes = [
        "9223372036854775807",
        "(-9223372036854775807 - 1)",
        "1e308",
        "('nan'|float)",
        "ns",
        "loop",
        "é",
        "none",
    ]
    seed = 0
    while (seed := seed + 1) < 1500 or time.monotonic() < deadline:
        rng, template = random.Random(seed), Generator(seed).template()
        for _ in range(rng.randint(1, 3)):
            at, other = (rng.randrange(len(template)) for _ in range(2))
            if rng.random() < 0.6:
                leaf = rng.choice(["(0)", "(1)", "(2)", "(-1)", "(7)", "(count)", "(word)", "(numbers)", "('a')"])
                template = template.replace(leaf, f"({rng.choice(extremes)})")
            else:
                template = (
                    template[:at] + template[other : other + rng.randrange(12)] + template[at + rng.randrange(4) :]
                )
        try:
            outcomes.add(type(render(template + ".")))
        except ValueError:
            outcomes.add(ValueError)
    assert outcomes == {str, ValueError}
