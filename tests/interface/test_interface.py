import re
import subprocess

import pytest
from interface import record


@pytest.fixture(scope="module")
def facts():
    if not (record.PACKAGE / "_core.pyi").exists() or not (record.BUILD / "generated").exists():
        pytest.skip("it takes a build folder without sanitizers")
    return record.current()


@pytest.mark.parametrize("language", ["c", "python"])
def test_nothing_recorded_is_removed_or_changed(facts, language):
    assert not record.recorded(language) - facts[language]
    assert not facts[language] - record.recorded(language), "record these additions: see tests/interface/record.py"


def test_the_library_exports_every_recorded_function(facts):
    listed = subprocess.run(["nm", "-D", "--defined-only", record.BUILD / "lib/libfrit.so"], capture_output=True).stdout
    declared = {match[1] for fact in facts["c"] if (match := re.match(r"(?!static)[\w* ]+ (frit_\w+)\(", fact))}
    declared.remove("frit_package_entry")
    assert "frit_rms_norm_plan" in declared
    assert not declared - set(listed.decode().replace("@@", " ").split())


@pytest.mark.parametrize(
    ("after", "is_kept"),
    [
        ("def f(x, w=None, *, eps=1, more=2): ...", True),
        ("def f(x, w=None, *, eps=2): ...", False),
        ("def f(x, w=None, *, eps=1, more): ...", False),
        ("def f(x, more=2, w=None, *, eps=1): ...", False),
    ],
)
def test_only_an_optional_addition_keeps_a_signature(after, is_kept):
    before = set(record.python_facts("def f(x, w=None, *, eps=1): ...", {"f"}))
    assert (before <= set(record.python_facts(after, {"f"}))) == is_kept


def test_c_facts_hold_values_and_prototypes():
    source = "typedef enum { A = 2, B } frit_e; frit_e frit_f(\n  const float* x);"
    assert set(record.c_facts(source)) == {"A = 2", "B = 3", "typedef enum frit_e", "frit_e frit_f(const float* x)"}
