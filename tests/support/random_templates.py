"""Seeded Jinja templates. Expressions are drawn by their type, so that most templates render."""

import random
import re

VARIABLES = {
    "word": " Straße, ΣΟΦΟΣ\t'a'\n中-文🦊 ",
    "count": 3,
    "numbers": [3, -1, 20, 3],
    "people": [{"name": "bo", "age": 7}, {"name": "Al", "age": 30, "pet": None}, {"name": "al", "age": 7}],
    "table": {"b": 1.5, "A": [True, None], 'c"': {"d": "é"}},
}

# In these, <s> is a string, <i> an integer, <f> a float, <b> a truth, <l> a list of integers, <w> a list of strings,
# <d> a dict and <a> any of them. The first few of each have nothing to fill in.
LEAVES = {
    "s": [
        "word",
        "'a'",
        "''",
        "', '",
        '"it\'s"',
        r"'\n\x41\u00e9\\'",
        "'a b  a' 'ab'",
        "' '",
        "'12'",
        "'-2.50'",
        "'<&>'",
        "'(www.a.org), <i >me@b.io</i > well-known&hellip;&#65'",
    ],
    "i": ["count", "0", "1", "2", "-1", "-3", "7", "1_0", "0x1f"],
    "f": ["0.5", "-2.25", "1e-5", "1e16", "2.675", "100.0"],
    "b": ["true", "False", "missing is defined"],
    "l": ["numbers", "[]", "[1, 2, 3,]"],
    "w": ["['b', 'A', 'a']", "[word]"],
    "d": ["table", "{}", "people[0]", "people.1"],
    "a": ["none", "missing", "people", "()"],
}
BRANCHES = {
    "s": """<s> + <s> ; <a> ~ <a> ; <s> * <i> ; <s>[<i>:] ; <s>[:<i>] ; <s>[::-1] ; <s>[<i>:<i>:2] ; <a>|string
        ; <s>|trim ; <s>|upper ; <s>|lower ; <s>|title ; <s>|capitalize ; <s>|replace(<s>, <s>)
        ; <s>|replace(<s>, <s>, <i>) ; <s>|e ; <s>|indent(2) ; <s>|indent(<s>, true, blank=true) ; <s>|center(<i>)
        ; <s>|reverse ; <s>|truncate(7, <b>, '.', 0) ; <l>|join(<s>) ; <s>.join(<w>)
        ; people|join('/', attribute='name') ; <d>|tojson ; <s>|tojson(<b>) ; <d>|tojson(indent=<i>, sort_keys=<b>)
        ; <l>|tojson(separators=(';', '=')) ; <s>.strip() ; <s>.lstrip(<s>) ; <s>.rstrip(<s>) ; <s>.title()
        ; <s>.zfill(<i>) ; <s>.ljust(<i>, 'é') ; <s>.rjust(<i>) ; <s>.removeprefix(<s>) ; <s>.removesuffix(<s>)
        ; '{}-{!r}{{}}'.format(<a>, <a>) ; '{1:>6}|{0:03d}|{k:.2f}'.format(<i>, <s>, k=<f>)
        ; '%s %r %5d%%' % (<a>, <a>, <i>) ; '%-4s|%+.1f'|format(<s>, <f>) ; '%(k)s' % {'k': <a>}
        ; missing|default(<s>) ; <s>|d(<s>, true) ; <s> if <b> else <s> ; (<s>|safe + <s>) ~ '' ; <s> or <s>
        ; <a>|pprint ; [<a>, people, <s> * 9]|pprint ; <a>|striptags ; <a>|urlencode ; <d>|urlencode ; <d>|xmlattr(<b>)
        ; <a>|urlize ; <s>|urlize(<i>, <b>, <s>, <s>) ; <s>|wordwrap(<i>) ; <s>|wordwrap(7, <b>, <s>, <b>)
        ; <f>|filesizeformat(<b>) ; <i>|filesizeformat ; [<s>]|random ; lipsum(<i>, false, 0, 1)
        ; <s>.swapcase() ; <s>.casefold() ; <s>.replace(' ', '\t').expandtabs(<i>) ; '{k}!'.format_map({'k': <a>})
        ; <s>.translate({97: <s>, 32: none, 49: 233})""",
    "i": """<i> + <i> ; <i> - <i> * <i> ; <i> // <i> ; <i> % <i> ; <i> ** 2 ; -<i> ; <s>|length ; <l>|count
        ; <d>|length ; <l>|sum ; <i>|abs ; <s>|int ; (<f> % 99)|int ; <s>|int(<i>, 16) ; <s>.find(<s>)
        ; <s>.rfind(<s>, <i>) ; <s>.count(<s>) ; <s>.find(<s>, <i>, <i>) ; <l>.count(<i>) ; <s>|wordcount
        ; people|sum(attribute='age') ; <b> + <i>""",
    "f": "<i> / <i> ; <f> * <f> ; <f> - <i> ; <f> % <i> ; <f>|round(2) ; <f>|round(1, 'floor') ; <s>|float ; <f>|abs",
    "b": """<a> == <a> ; <a> != <a> ; <i> < <i> <= <i> ; <s> >= <s> ; <l> > <l> ; <s> in <s> ; <i> not in <l>
        ; <s> in <d> ; not <a> ; <b> and <b> or <b> ; not <b> and <b> ; <a> is string ; <a> is mapping
        ; <a> is iterable ; <a> is sequence ; <a> is not none ; <a> is number ; <a> is integer ; <a> is boolean
        ; <a> is float ; <a> is true ; <a> is undefined ; <i> is odd ; <i> is divisibleby 3 ; <i> is gt(<i>)
        ; <i> is in <l> ; <s> is lower ; <s>.startswith(<s>) ; <s>.endswith((<s>, <s>)) ; <s>.isdigit()
        ; <s>.isalpha() ; <s>.isspace() ; <s>.isupper() ; <d>.items is defined ; <s>.istitle()
        ; <s>.isprintable() ; <s>.isidentifier()""",
    "l": """[<i>, <i>] ; <l> + <l> ; <l> * 2 ; <l>[<i>:] ; <l>[<i>:<i>:<i>] ; range(<i>)|list
        ; range(<i>, <i>, <i>)|list ; <l>|sort(reverse=<b>) ; <l>|unique|list ; <l>|reverse|list
        ; <l>|select('odd')|list ; <l>|reject('<', <i>)|list ; <l>|select|list ; <w>|map('length')|list
        ; people|map(attribute='age')|list""",
    "w": """[<s>, <s>] ; <s>.split() ; <s>.split(<s>) ; <s>.split(none, <i>) ; <s>.rsplit(<s>, 1)
        ; <s>.rsplit(maxsplit=<i>) ; <s>.splitlines(<b>) ; <s>.partition(<s>)|list ; <s>.rpartition(<s>)|list
        ; <s>|list ; <w>|sort ; <w>|unique|list ; <w>|sort(case_sensitive=true) ; <d>.keys()|list
        ; <w>|map('replace', <s>, <s>)|list ; people|selectattr('age', 'eq', 7)|map(attribute='name')|list
        ; people|map(attribute='pet', default='x')|map('string')|list""",
    "d": "{<s>: <a>, 'k': <i>} ; dict(<d>, k=<a>) ; {'x': {'y': <l>}} ; people|sort(attribute='age,name')|first",
    "a": """<s> ; <i> ; <f> ; <b> ; <l> ; <w> ; <d> ; <s> ; <i> ; <s>[<i>] ; <l>[<i>] ; <d>[<s>] ; <d>.b
        ; <d>.get(<s>, <a>) ; <l>|first ; <w>|last ; <l>|min ; <w>|max ; (<a>, <a>) ; (<a>,) ; <a> if <a>
        ; <a> and <a> ; <d>|dictsort ; <d>|items|list ; <d>.values()|list ; <l>|batch(2, 0)|list ; <l>|slice(3)|list
        ; people|rejectattr('pet', 'defined')|list ; people|groupby('name')|map('list')|list""",
}
# In these, <B> is a body, and <L> the body of a loop.
STATEMENTS = """{{ <a> }} ; {{ <s> }} ; {{ <s> }} ; {{ <a> }} ; {# note #} ; {% set count = <i> %}
    ; {% set word, x = <s>, <a> %} ; {% if <b> %}<B>{% endif %}
    ; {% if <a> %}<B>{% elif <b> %}<B>{% else %}<B>{% endif %} ; {{ x }}{{ ns.total }}
    ; {% for count in <l> %}<L>{% endfor %} ; {% for word in <w> if <b> %}<L>{% else %}<B>{% endfor %}
    ; {% for word, x in <d>.items() %}<L>{% endfor %} ; {% set ns.total = ns.total + <i> %}
    ; {% set word %}<B>{% endset %} ; {% set word | trim | upper %}<B>{% endset %}
    ; {% filter lower %}<B>{% endfilter %} ; {% with count = <i> %}<B>{% endwith %}
    ; {% macro m(word, count=<i>) %}<B>{% endmacro %}{{ m(<s>) }}{{ m(count=1, word=<s>)|length }}
    ; {% macro twice() %}{{ caller(1) }}{{ caller(<i>) }}{% endmacro %}{% call(count) twice() %}<B>{% endcall %}
    ; {% generation %}<B>{% endgeneration %} ; {% raw %} {{ raw }} {% endraw %}"""
IN_LOOPS = """{{ loop.index }}{{ loop.revindex0 }}{{ loop.first }}{{ loop.last }}
    ; {{ loop.previtem }}{{ loop.nextitem }} ; {{ loop.cycle('x', 'y') }}{{ loop.length }}{{ loop.changed(count) }}
    ; {% if <b> %}{% break %}{% endif %} ; {% if <b> %}{% continue %}{% endif %}"""
SPACING = ["", "", " ", "\n", "  ", " \n\t", "a", "\n b \n ", "\r\n", "é}"]


def choices(text):
    return re.split(r"\s+; ", text)


class Generator:
    def __init__(self, seed):
        self.rng = random.Random(seed)

    def fill(self, pattern, depth):
        def part(match):
            kind = match[1]
            if kind in "BL":
                return self.body(depth - 1, kind == "L")
            if depth <= 0 or (kind != "a" and self.rng.random() < 0.3):
                return f"({self.rng.choice(LEAVES[self.rng.choice('asif') if kind == 'a' else kind])})"
            return f"({self.fill(self.rng.choice(choices(BRANCHES[kind])), depth - 1)})"

        return re.sub("<([sifblwdaBL])>", part, pattern)

    def spaced(self, statement):
        """With white space round its tags, and signs that control it."""

        def tag(match):
            signs = ["", "", "-"] + ["+"] * (match[0] != "}}")
            sign, text = self.rng.choice(signs), self.rng.choice(SPACING)
            return text + match[0] + sign if match[0][0] == "{" else sign + match[0] + text

        if "raw" in statement:
            return statement.replace("{% raw", self.rng.choice(["{%- raw", " {% raw"]))
        return re.sub(r"\{[{%#](?= )|(?<= )[}%#]\}", tag, statement)

    def body(self, depth, in_loop=False):
        known = [each for each in choices(STATEMENTS) if depth > 0 or not re.search("<[BL]>", each)]
        known += choices(IN_LOOPS) * 2 * in_loop
        chosen = self.rng.choices(known, k=self.rng.randint(1, 3))
        return "".join(
            self.fill(self.spaced(each), max(depth, 0) + 1 if "<B" not in each and "<L" not in each else depth)
            for each in chosen
        )

    def template(self):
        # Jinja2 hides a variable from the blocks that come before a `set` of it, unless it has been read.
        return (
            "{% set ns, word, count = namespace(total=0), word, count %}"
            + self.body(2)
            + "{{ ns.total }}"
            + self.rng.choice(SPACING)
        )
