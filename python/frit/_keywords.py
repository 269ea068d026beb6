"""The error for a keyword that a function lacks. It names the keyword, and the nearest that the function has."""

import ast
import difflib
import inspect
import re
from collections.abc import Iterable
from typing import Any


def _keywords_of(function: Any) -> list[str] | None:
    """Those of all its overloads, or None if it takes any."""
    if not hasattr(function, "__nb_signature__"):
        parameters = inspect.signature(function).parameters.values()
        if any(each.kind is each.VAR_KEYWORD for each in parameters):
            return None
        return [each.name for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
    names = []
    for signature, *_ in function.__nb_signature__:
        # Nanobind writes a backslash and a number in place of each default.
        (definition,) = ast.parse(re.sub(r"\\=?\d+", "...", signature) + ": ...").body
        assert isinstance(definition, ast.FunctionDef)
        if definition.args.kwarg:
            return None
        names += [each.arg for each in definition.args.args + definition.args.kwonlyargs if each.arg != "self"]
    return list(dict.fromkeys(names))


def check(function: Any, given: Iterable[str]) -> None:
    """Raise TypeError if one of the keywords that were given is not the function's."""
    known = _keywords_of(function)
    if known is None:
        return
    for keyword in given:
        if keyword in known:
            continue
        if nearest := difflib.get_close_matches(keyword.lower(), known, n=1):
            advice = f"Did you mean '{nearest[0]}'?"
        else:
            advice = f"It takes {', '.join(known) or 'none'}."
        name = getattr(function, "__qualname__", function.__name__).removesuffix(".__init__")
        raise TypeError(f"{name}() got an unexpected keyword argument '{keyword}'. {advice}") from None
