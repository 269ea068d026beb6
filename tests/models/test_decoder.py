import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import frit
from support import gguf_export, tiny_models
from support.sessions import stepwise_logits
from support.tensors import relative_error
from support.tiny_models import IDS, KEPT_ROWS

each_architecture = pytest.mark.parametrize("architecture", tiny_models.CONFIGS)


@each_architecture
def test_a_folder_gives_the_logits_of_transformers(device, path, folders, recorded, architecture):
    if "software" in device.features and path == "decomposed" and architecture != "gpt2":
        pytest.skip("one decomposed model is enough for software Vulkan")
    model = frit.Model.load(folders[architecture], device)
    assert relative_error(model.logits(IDS).numpy()[KEPT_ROWS], recorded[architecture]) < 1e-4
    assert relative_error(stepwise_logits(model, IDS[:3], 1), recorded[architecture][:3]) < 1e-4
    assert relative_error(stepwise_logits(model, IDS, 529)[-1], recorded[architecture][-1]) < 1e-4


@each_architecture
def test_a_converted_file_gives_them_too(device, folders, recorded, tmp_path, architecture):
    frit.convert(folders[architecture], tmp_path / "model.gguf", quant="f32")
    model = frit.Model.load(tmp_path / "model.gguf", device)
    rows = KEPT_ROWS[:4] if "software" in device.features else KEPT_ROWS
    assert relative_error(model.logits(IDS[: rows[-1] + 1]).numpy()[rows], recorded[architecture][: len(rows)]) < 1e-4


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
@pytest.mark.parametrize(("kind", "tolerance"), [("f32", 1e-4), ("f16", 5e-3), ("bf16", 4e-2), ("q8_0", 6e-2)])
def test_gguf_gives_them_to_the_precision_of_its_weights(
    device, folders, recorded, tmp_path, architecture, kind, tolerance
):
    model = frit.Model.load(gguf_export.export(folders[architecture], tmp_path / "model.gguf", kind), device)
    assert relative_error(model.logits(IDS).numpy()[KEPT_ROWS], recorded[architecture]) < tolerance
    assert relative_error(stepwise_logits(model, IDS[:513], 512), recorded[architecture][-3:-1]) < tolerance


@pytest.mark.parametrize("architecture", ["smollm3", "granite", "phi3"])
def test_gguf_of_another_writer_gives_them(folders, recorded, tmp_path, architecture):
    model = frit.Model.load(gguf_export.export(folders[architecture], tmp_path / "model.gguf"), "cpu")
    assert relative_error(model.logits(IDS).numpy()[KEPT_ROWS], recorded[architecture]) < 1e-4


@pytest.mark.parametrize(("kind", "tolerance"), [("f32", 1e-4), ("q8_0", 6e-2)])
def test_experts_load_from_gguf(device, folders, recorded, tmp_path, kind, tolerance):
    model = frit.Model.load(gguf_export.export(folders["mixtral"], tmp_path / "model.gguf", kind), device)
    # Rounding the weights can turn a close choice of experts, and with it a whole row.
    errors = sorted(map(relative_error, model.logits(IDS).numpy()[KEPT_ROWS], recorded["mixtral"]))
    assert errors[-1 if kind == "f32" else len(errors) // 2] < tolerance


def test_rewinding_forgets_tokens(device, folders, recorded):
    session = frit.Session(frit.Model.load(folders["llama"], device))
    session.append([*IDS[:18], 5, 6, 7])
    session.rewind(3)
    assert session.tokens == IDS[:18]
    assert relative_error(session.logits().numpy(), recorded["llama"][3]) < 1e-4
    session.rewind(16)
    session.append(IDS[2:3])
    assert relative_error(session.logits().numpy(), recorded["llama"][2]) < 1e-4


def test_a_refused_call_leaves_the_session_as_it_was(device, folders, recorded):
    model = frit.Model.load(folders["llama"], device)
    session = frit.Session(model, context=20)
    for call, message in [
        (session.logits, "the session has no tokens"),
        (lambda: session.append(IDS[:21]), "the prompt makes 21 tokens, but the context holds 20"),
        (lambda: session.append([1, 400]), "token 400 is out of range"),
        (lambda: session.rewind(1), "cannot take back 1 tokens"),
        (lambda: session.generate("a", top_p=7), "top_p is 7"),
        (lambda: model.logits([0] * 601), "the prompt has 601 tokens"),
        (lambda: frit.Session(model, context=601), "the context is 601 tokens"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert model.logits([]).shape == (0, 400)
    session.append(IDS[:18])
    assert relative_error(session.logits().numpy(), recorded["llama"][3]) < 1e-4


@pytest.mark.usefixtures("no_garbage")
def test_a_session_survives_running_out_of_memory(device, folders, recorded):
    session = frit.Session(frit.Model.load(folders["llama"], device))
    session.append(IDS[:2])
    before = device.memory()
    device.set_memory_limit(before["in_use"] + 600_000)
    try:
        with pytest.raises(MemoryError):
            session.append(IDS[2:])
        with pytest.raises(MemoryError):
            frit.Model.load(folders["llama"], device, dtype=frit.float16)
    finally:
        device.set_memory_limit(before["limit"])
    session.append(IDS[2:3])
    assert relative_error(session.logits().numpy(), recorded["llama"][2]) < 1e-4


def test_threads_share_a_model(device, folders):
    model = frit.Model.load(folders["llama"], device)
    with ThreadPoolExecutor(4) as threads:
        results = threads.map(lambda _: stepwise_logits(model, IDS[:30], 20).tobytes(), range(8))
    assert set(results) == {stepwise_logits(model, IDS[:30], 20).tobytes()}


def test_perplexity_scores_the_second_half_of_each_window(device, folders):
    model = frit.Model.load(folders["gpt2"], device)
    text = "the quick brown fox and 123 of a kind... " * 3
    ids = model.tokenizer.encode(text)
    surprises = []
    for window in np.reshape(ids[: len(ids) // 16 * 16], (-1, 16)):
        logits = model.logits(window.tolist()).numpy().astype(float)
        surprises += [np.log(np.exp(logits[i]).sum()) - logits[i, window[i + 1]] for i in range(8, 15)]
    assert model.perplexity(text, window=16) == pytest.approx(np.exp(np.mean(surprises)), rel=1e-5)


def test_real_weights_give_the_logits_of_the_cpu(device):
    files = sorted(Path(os.environ.get("FRIT_TEST_MODELS", "no folder")).glob("*.gguf"))
    if device.id == "cpu" or not files:
        pytest.skip("it takes a GPU, and GGUF files in the folder FRIT_TEST_MODELS")
    for file in files:
        ours, cpu = (frit.Model.load(file, each) for each in (device, "cpu"))
        errors = [
            relative_error(ours.logits(IDS[:100]).numpy(), cpu.logits(IDS[:100]).numpy()),
            relative_error(*(stepwise_logits(each, IDS[:40], 20) for each in (ours, cpu))),
        ]
        print(f"{file.name}: relative error {errors[0]:.1e} over a prompt, and {errors[1]:.1e} decoding")
        quantised = any(tensor.dtype.name.startswith("q") for tensor in frit.load(file, "cpu").values())
        assert max(errors) < (2e-2 if quantised else 1e-3)
