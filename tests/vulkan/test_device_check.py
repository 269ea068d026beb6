"""frit devices --check"""

import json

import gguf
import pytest

import frit
from support import program

SLOPPY = program.FOLDER.parent / "lib/test-packages/libfrit-ops-sloppy.so"


def check(*arguments, **options):
    return program.run("devices", "--check", *arguments, **options)


def checks_of(*arguments, **options):
    (device,) = json.loads(check("--json", *arguments, **options)[0])["devices"]
    return {each["name"]: each for each in device["checks"]}


def test_every_device_gives_the_known_answers(device):
    # A software device takes long to compile its shaders for every format.
    only = ["--only", "q4_k", "attention f16", "111", "rope", "sum", "argsort", "sample"]
    printed = check("--device", device.id, *(only if "software" in device.features else []))[0]
    assert printed.startswith(f"frit {frit.__version__}\n\n{device.id}: {device.name}\n{device.features}\n")
    assert printed.endswith("checks passed\n")
    assert "FAIL" not in printed
    assert "Validation" not in printed


def test_every_block_format_is_checked():
    formats = [each.name.lower() for each, (values, _) in gguf.GGML_QUANT_SIZES.items() if values > 1]
    expected = {name for name in formats if hasattr(frit, name)} | {"f16", "bf16", "f32", "fp8_128"}
    checks = checks_of("--device", "cpu", "--only", "1 row")
    assert {name.split()[1].rstrip(",") for name in checks} == expected
    assert all(0 < each["error"] <= each["tolerance"] for each in checks.values())


@pytest.mark.skipif(not SLOPPY.exists(), reason="the package is built with the Vulkan tests")
def test_wrong_answers_and_errors_fail_and_the_other_checks_still_run():
    arguments = ["--device", "cpu", "--only", "111", "rope", "sum"]
    printed, complaint = check(*arguments, FRIT_OPS_PATH=SLOPPY, status=1)
    lines = [" ".join(line.split()) for line in printed.splitlines()[4:]]
    assert [line.split()[0] for line in lines] == ["FAIL", "ok", "FAIL", "FAIL", "ok"]
    assert lines[0] == "FAIL rms_norm of 111 columns error 1.0e+00, tolerance 1.0e-05"
    assert lines[2] == "FAIL softmax of 111 columns error inf, tolerance 1.0e-05"
    assert "this kernel is broken" in lines[3]
    assert "3 of 5 checks failed" in complaint

    checks = checks_of(*arguments, FRIT_OPS_PATH=SLOPPY, status=1)
    assert [each["passed"] for each in checks.values()] == [False, True, False, False, True]
    assert "this kernel is broken" in checks["rope of 19 tokens"]["message"]


def test_wrong_options_are_refused():
    assert "no check has 'q9_9' in its name" in check("--only", "rope", "q9_9", status=1)[1]
    assert "unknown device 'gpu'" in check("--device", "gpu", status=1)[1]
    assert "requires --check" in program.run("devices", "--device", "cpu", status=2)[1]
