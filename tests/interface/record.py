"""The C and Python interfaces as sets of facts, so that an addition adds lines and a break takes one away.

After an addition: PYTHONPATH=build/python .venv/bin/python tests/interface/record.py
"""

import ast
import re
import subprocess
from pathlib import Path

import frit

HERE = Path(__file__).parent
PACKAGE = Path(frit.__file__).parent
BUILD = PACKAGE.parents[1]
BRACES = r"\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\}"


def c_facts(source):
    """Prototypes, typedefs and the value of each constant. Parameters keep their names, so that a swap shows.

    The structs that may gain members at their end have a fact for each.
    """
    source = re.sub(r"__attribute__\(\(.*?\)\)\)", "", " ".join(source.split()))
    for members in re.findall(r"enum[^{;]*\{(.*?)\}", source):
        value = -1
        for member in filter(str.strip, members.split(",")):
            name, _, given = member.partition("=")
            value = int(given, 0) if given else value + 1
            yield f"{name.strip()} = {value}"
    source = re.sub(r"(enum[^{;]*)\{.*?\}", r"\1", re.sub(rf"\) {BRACES}", ");", source))
    for statement in re.findall(rf"(?:[^;{{]|{BRACES})+", source):
        statement = " ".join(statement.replace("( ", "(").split())
        if growing := re.fullmatch(r"typedef struct (frit_host|frit_\w+_options) \{(.*); \} \1", statement):
            yield from (f"{growing[1]} member {place}:{each}" for place, each in enumerate(growing[2].split(";")))
        elif "frit_" in statement:
            yield statement


def signature_facts(name, function):
    arguments = function.args
    positional = arguments.posonlyargs + arguments.args
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults
    named = list(zip(positional + arguments.kwonlyargs, defaults + arguments.kw_defaults, strict=True))
    yield f"{name} needs ({', '.join(each.arg for each, default in named if default is None)})"
    for place, (each, default) in enumerate(named):
        if default is not None:
            fact = f"{name} takes {each.arg}={ast.unparse(default)}"
            yield from (fact, f"{fact} at {place}") if each in positional else (fact,)


def python_facts(source, public, prefix=""):
    for node in (ast.parse(source) if isinstance(source, str) else source).body:
        name = getattr(node, "name", "_")
        if name in public if not prefix else not name.startswith("_") or name == "__init__":
            if isinstance(node, ast.ClassDef):
                yield from python_facts(node, public, f"{name}.")
            else:
                yield from signature_facts(prefix + name, node)


def current():
    headers = [
        f"-I{HERE.parents[1] / 'include'}",
        *(f"-I{BUILD / 'generated' / each}" for each in ("include", "config")),
    ]
    command = [
        "cc",
        "-E",
        "-P",
        "-std=c99",
        *headers,
        "-include",
        "frit/frit.h",
        "-include",
        "frit/package.h",
        "-x",
        "c",
        "/dev/null",
    ]
    c = set(c_facts(subprocess.run(command, check=True, capture_output=True, text=True).stdout))
    public = {name: value for name, value in vars(frit).items() if name[0] != "_" and type(value) is not type(frit)}
    python = set(public)
    for name, value in public.items():
        if isinstance(value, type) and value.__module__.startswith("frit"):
            python.update(f"{name}.{member}" for member in vars(value) if member[0] != "_")
    for path in [*PACKAGE.glob("*.py"), PACKAGE / "_core.pyi"]:
        # A function is judged where its public name comes from.
        module = "frit" if path.stem == "__init__" else f"frit.{path.stem}"
        own = {name for name, value in public.items() if getattr(value, "__module__", None) == module}
        python.update(python_facts(path.read_text(), own))
    return {"c": c, "python": python}


def recorded(language):
    return set((HERE / f"{language}.txt").read_text().splitlines())


if __name__ == "__main__":
    for language, facts in current().items():
        (HERE / f"{language}.txt").write_text("".join(f"{fact}\n" for fact in sorted(facts | recorded(language))))
