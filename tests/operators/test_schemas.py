"""Operators as data."""

import inspect

import numpy as np
import pytest

import frit
from frit import TensorSpec

DESCRIBED = {each["name"]: each for each in frit.describe_operators("frit")["operators"]}


def spec(*shape, dtype=frit.float32):
    return TensorSpec(shape, dtype)


def test_each_description_gives_the_signature_of_the_generated_function():
    assert sorted(DESCRIBED) == frit._ops.__all__
    for name in DESCRIBED:
        pair = [
            inspect.signature(each).parameters.values() for each in (frit.find_operator(name), vars(frit._ops)[name])
        ]
        by_name, generated = ([(each.name, each.kind, each.default) for each in listed] for listed in pair)
        assert by_name == generated, name


def test_a_description_has_dtypes_versions_and_support():
    norm = DESCRIBED["rms_norm"]
    assert (norm["version"], norm["class"], norm["principal"]) == (1, "public", "x")
    assert [(each["dtypes"], each["same_dtype_as"]) for each in norm["inputs"]] == [
        (["f16", "bf16", "f32", "f64"], None),
        (["f16", "bf16", "f32", "f64"], None),
    ]
    assert norm["outputs"][0]["may_alias"] == ["x"]
    assert norm["support"]["cpu"] == {"kernel": ["f16", "bf16", "f32"], "decomposed": ["f64"], "unsupported": []}
    assert (DESCRIBED["pack"]["class"], DESCRIBED["from_blocks"]["class"]) == ("custom", "inner")


def test_shapes_are_inferred_without_data():
    huge = spec(2**20, 2**20, dtype=frit.bfloat16)
    assert frit.infer("add_rms_norm", huge, huge) == (huge, huge)
    assert frit.infer("linear", spec(7, 256), spec(9, 256, dtype=frit.q4_k)) == (spec(7, 9),)
    assert frit.infer("concat", [spec(2, 3), spec(2, 4)], axis=1) == (spec(2, 7),)
    assert frit.infer("top_k", np.zeros((3, 9), np.float32), 2) == (spec(3, 2), spec(3, 2, dtype=frit.int64))
    assert frit.infer("multiply", spec(3, dtype=frit.int8), 2) == (spec(3, dtype=frit.int8),)
    assert frit.infer("zeros", (2**50,)) == (spec(2**50),)
    with pytest.raises(ValueError, match="matmul: cannot multiply shapes"):
        frit.infer("matmul", spec(2, 3), spec(2, 3))


@pytest.mark.parametrize("shape", [(), (2,), (2, 2), (2, 2, 2, 2)])
def test_inferring_agrees_with_running_for_every_operator(shape):
    for name, described in DESCRIBED.items():
        required = [each for each in described["inputs"] if not each["optional"]]
        dtypes = [frit.float32 if "f32" in (each["dtypes"] or ["f32"]) else frit.int32 for each in required]
        outcomes = []
        for make, call in (
            (frit.zeros, frit.find_operator(name)),
            (lambda shape, dtype: TensorSpec(shape, dtype), lambda *given, name=name: frit.infer(name, *given)),
        ):
            try:
                given = [make(shape, dtype=dtype) for dtype in dtypes]
                results = call(
                    *([one] * 2 if each["name"] in ("arrays", "weights") else one for one, each in zip(given, required))
                )
                results = () if results is None else results if isinstance(results, tuple) else (results,)
                outcomes.append([(each.shape, each.dtype) for each in results])
            except (ValueError, TypeError) as error:
                outcomes.append(str(error))
        assert outcomes[0] == outcomes[1], name
