"""Defaults that must never give a wrong answer in silence."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest

import frit
from support import gguf_export, tiny_models
from support.tensors import relative_error
from support.tiny_models import IDS


@pytest.mark.parametrize("kind", ["f32", "f16", "q8_0"])
def test_a_loaded_model_does_not_depend_on_its_file(device, folders, tmp_path, kind):
    path = gguf_export.export(folders["llama"], tmp_path / "model.gguf", kind)
    model = frit.Model.load(path, device)
    before = model.logits(IDS[:5]).numpy()
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))
    np.testing.assert_array_equal(model.logits(IDS[:5]).numpy(), before)
    os.truncate(path, 0)
    np.testing.assert_array_equal(model.logits(IDS[:5]).numpy(), before)


def test_a_shared_model_is_a_mapping_of_its_file(llama_gguf, recorded):
    def mappings():
        return Path("/proc/self/maps").read_text().count(llama_gguf.name)

    before = mappings()
    model = frit.Model.load(llama_gguf, "cpu", shared=True)
    assert mappings() > before
    assert relative_error(model.logits(IDS[:3]).numpy(), recorded["llama"][:3]) < 1e-4


@pytest.mark.parametrize("keeps_size", [False, True])
def test_a_file_that_changes_while_it_loads_is_an_error(folders, tmp_path, keeps_size):
    path = gguf_export.export(folders["llama"], tmp_path / "model.gguf")
    size = path.stat().st_size
    os.utime(path, (0, 0))

    def change(task, done, total):
        if 0 < done < total:
            os.truncate(path, size // 2)
            os.truncate(path, size if keeps_size else size // 2)

    with pytest.raises(OSError, match="while"):
        frit.Model.load(path, "cpu", progress=change)


@pytest.mark.parametrize("part", ["k", "v"])
def test_values_beyond_f16_give_the_right_logits(device, recorded, tmp_path, part):
    folder = tiny_models.write_folder(tmp_path, "llama", tiny_models.overflowing_weights(part))
    model = frit.Model.load(folder, device, dtype=frit.bfloat16)
    expected = recorded[f"overflow of {part}"]
    assert relative_error(model.logits(IDS[:20]).numpy()[-2:], expected) < 4e-2

    session = frit.Session(model, 32)
    session.append(IDS[:19])
    session.append(IDS[19:20])
    assert relative_error(session.logits().numpy(), expected[1]) < 4e-2
    batch = frit.Batch(model, 2, 32)
    assert relative_error(batch.append(1, IDS[:19]).numpy(), expected[0]) < 4e-2
    assert relative_error(batch.step([1], IDS[19:20]).numpy(), expected[1:]) < 4e-2

    for temperature in (0, 1):
        with pytest.raises(ValueError, match="overflow the f16 cache"):
            list(frit.Session(model, 32, cache_dtype=frit.float16).generate("the quick fox", temperature=temperature))


def test_no_token_is_drawn_from_nan(device, tmp_path):
    tensors = tiny_models.weights("llama")
    tensors["lm_head.weight"][7, 3] = np.nan
    model = frit.Model.load(tiny_models.write_folder(tmp_path, "llama", tensors), device)
    for prompts in ("the", ["the", "a"]):
        for temperature in (0, 1):
            with pytest.raises(ValueError, match="the logits are not finite"):
                model.generate(prompts, max_tokens=2, temperature=temperature)


@pytest.mark.parametrize(
    ("quant", "value", "message"),
    [("f16", 98304, "has a value beyond"), ("q8_0", 1e9, "has a value beyond"), ("q4_k_m", 1e12, "has a value beyond")]
    + [(quant, np.nan, "holds NaN") for quant in ("f16", "q8_0", "q4_0", "q4_k_m")],
)
def test_a_weight_that_a_format_cannot_hold_is_named(tmp_path, quant, value, message):
    name = "model.layers.1.mlp.up_proj.weight"
    tensors = tiny_models.weights("llama")
    tensors[name][5, 5] = value
    tiny_models.write_folder(tmp_path, "llama", tensors)
    with pytest.raises(ValueError, match=f"{name} {message}"):
        frit.convert(tmp_path, tmp_path / "model.gguf", quant=quant)
    assert not (tmp_path / "model.gguf").exists()
    with pytest.raises(ValueError, match=f"{name} {message}"):
        frit.Model.load(tmp_path, "cpu", dtype=frit.float16)


def test_the_default_cache_of_a_bf16_model_is_f16(folders):
    model = frit.Model.load(folders["llama"], "cpu", dtype=frit.bfloat16)

    def logits(cache_dtype):
        session = frit.Session(model, 64, cache_dtype=cache_dtype)
        session.append(IDS[:60])
        return session.logits().numpy()

    exact = logits(frit.float32)
    assert relative_error(logits(None), exact) < relative_error(logits(frit.bfloat16), exact) / 3


def test_samples_differ_unless_they_are_seeded(folders):
    model = frit.Model.load(folders["gpt2"], "cpu")

    def three(**options):
        return model.generate(["the"] * 3, max_tokens=16, temperature=1, **options)

    assert len({*three(), *three(), *(model.generate("the", max_tokens=16, temperature=1) for _ in range(2))}) == 8
    assert three(seed=5) == three(seed=5)
    runs = [(frit.seed(9), three()) for _ in range(2)]
    assert runs[0] == runs[1]


@pytest.mark.usefixtures("no_garbage")
def test_a_signal_ends_logits_before_they_are_done(tmp_path):
    class Interrupted(Exception):
        pass

    def interrupt(*_):
        # Only during the call is the cache there, beside the logits.
        if frit.Device("cpu").memory()["in_use"] - idle > 1.5 * 70 * len(IDS) * 400 * 4:
            raise Interrupted

    model = frit.Model.load(tiny_models.write_folder(tmp_path, "llama", max_position_embeddings=40_000), "cpu")
    idle = frit.Device("cpu").memory()["in_use"]
    previous = signal.signal(signal.SIGALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.1, 0.1)
        with pytest.raises(Interrupted):
            model.logits(IDS * 70)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def test_a_misspelt_keyword_is_named(folders):
    model = frit.Model.load(folders["gpt2"], "cpu")
    with pytest.raises(
        TypeError, match=r"^.{0,40}unexpected keyword argument 'temprature'. Did you mean 'temperature'.$"
    ):
        model.generate("the", temprature=1)
