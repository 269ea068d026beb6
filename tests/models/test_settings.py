"""A setting in a model's files is followed, or refused by name."""

import json

import numpy as np
import pytest

import frit
from support import gguf_export, program, tiny_models
from support.sessions import stepwise_logits
from support.tensors import relative_error
from support.tiny_models import IDS, VARIANTS

NOT_IN_GGUF = {
    "qwen3_moe without renormalising": "norm_topk_prob",
    "llama with GELU": "hidden_act",
    "gpt2 scaled by layer": "scale_attn_by_inverse_layer_idx",
}


def variant(folder, name):
    architecture, changes = VARIANTS[name]
    return tiny_models.write_folder(folder, architecture, **changes)


@pytest.mark.parametrize("name", VARIANTS)
def test_a_setting_is_followed_in_a_folder_and_in_its_conversion(recorded, tmp_path, name):
    assert relative_error(recorded[VARIANTS[name][0]][-1], recorded[name]) > 2e-4
    sources = [variant(tmp_path, name)]
    if name in NOT_IN_GGUF:
        with pytest.raises(ValueError, match=f"GGUF cannot express {NOT_IN_GGUF[name]}"):
            frit.convert(tmp_path, tmp_path / "model.gguf")
    else:
        frit.convert(tmp_path, tmp_path / "model.gguf", quant="f32")
        sources.append(tmp_path / "model.gguf")
    for source in sources:
        assert relative_error(frit.Model.load(source, "cpu").logits(IDS).numpy()[-1], recorded[name]) < 1e-4


@pytest.mark.parametrize("name", ["llama with YaRN", "phi3 with LongRoPE", "llama with GELU"])
def test_decode_kernels_follow_it_too(device, recorded, tmp_path, name):
    model = frit.Model.load(variant(tmp_path, name), device)
    assert relative_error(stepwise_logits(model, IDS, 527)[-1], recorded[name]) < 1e-4


def test_longrope_has_other_factors_for_a_short_context(recorded, tmp_path):
    model = frit.Model.load(variant(tmp_path, "phi3 with LongRoPE"), "cpu")
    assert relative_error(model.logits(IDS[:100]).numpy()[-1], recorded["LongRoPE in a short context"]) < 1e-4


def test_mistral_has_a_window_by_default(recorded, tmp_path):
    model = frit.Model.load(tiny_models.write_folder(tmp_path, "mistral", **tiny_models.BEYOND_WINDOW), "cpu")
    assert relative_error(stepwise_logits(model, IDS * 9, len(IDS) * 9)[0], recorded["beyond the window"]) < 1e-4


def test_an_unknown_key_or_tensor_is_named(folders, tmp_path):
    edits = {
        "llama.final_logit_softcapping": lambda writer: writer.add_final_logit_softcapping(30.0),
        "blk.0.attn_sinks.weight": lambda writer: writer.add_tensor("blk.0.attn_sinks.weight", np.ones(4, np.float32)),
    }
    for name, edit in edits.items():
        with pytest.raises(ValueError, match=f"{name} is not supported"):
            frit.Model.load(gguf_export.export(folders["llama"], tmp_path / "model.gguf", edit=edit))
    extra = {"model.layers.1.self_attn.sinks": np.ones(4, np.float32)}
    with pytest.raises(ValueError, match=r"self_attn\.sinks is not supported"):
        frit.Model.load(tiny_models.write_folder(tmp_path, "llama", tiny_models.weights("llama") | extra))


@pytest.fixture(params=["folder", "gguf"])
def sampling_model(request, tmp_path):
    tiny_models.write_folder(tmp_path, "gpt2")
    settings = {"do_sample": True, "temperature": 1.5, "top_k": 40, "top_p": 0.75}
    (tmp_path / "generation_config.json").write_text(json.dumps(settings))
    if request.param == "folder":
        return tmp_path
    frit.convert(tmp_path, tmp_path / "model.gguf", quant="f32")
    return tmp_path / "model.gguf"


def test_the_command_samples_as_the_model_asks_and_the_library_stays_greedy(sampling_model):
    model = frit.Model.load(sampling_model, "cpu")
    assert model.generation_defaults == {"temperature": 1.5, "top_k": 40, "top_p": 0.75}
    greedy = model.generate("the", max_tokens=12)
    sampled = model.generate("the", max_tokens=12, seed=3, **model.generation_defaults)
    assert greedy == model.generate("the", max_tokens=12, temperature=0) != sampled

    output, errors = program.run("run", sampling_model, "-p", "the", "-n", 12, "--seed", 3)
    assert sampled in output
    assert "temperature 1.5" in errors
    assert greedy in program.run("run", sampling_model, "-p", "the", "-n", 12, "--temperature", 0)[0]


def test_piped_text_follows_the_prompt(folders):
    def answer(prompt, stdin):
        return program.run("run", folders["gpt2"], "-p", prompt, "-n", 8, stdin=stdin)[0]

    assert answer("the", b"quick fox") == answer("the\n\nquick fox", b"") != answer("the", b"")
