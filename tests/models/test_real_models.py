"""Published models, against transformers' recorded results and against llama.cpp."""

import re
import shutil
import subprocess

import pytest
from tokenizers import Tokenizer

import frit
from support import gguf_export, program, real_models, texts
from support.cached_models import SMOLLM, cached_folder
from support.tensors import relative_error

pytestmark = pytest.mark.network
TEXT = "/usr/share/common-licenses/Apache-2.0"


@pytest.fixture(params=real_models.PROMPTS, scope="module")
def name(request):
    cached_folder(request.param)
    return request.param


def test_logits_and_greedy_tokens_are_those_of_transformers(device, name, recorded):
    slow = "software" in device.features
    if slow and name != SMOLLM:
        pytest.skip("one real model is enough for software Vulkan")
    model = frit.Model.load(name, device, dtype=frit.float32)
    ids = recorded[f"{name} ids"].tolist()
    rows = 3 if slow else len(ids)
    logits = model.logits(ids[:rows]).numpy()[:, real_models.KEPT_COLUMNS]
    error = relative_error(logits, recorded[f"{name} logits"][:rows])
    print(f"{name}: relative error {error:.1e}")
    assert error < 1e-3
    if not slow:
        session = frit.Session(model)
        list(session.generate(real_models.PROMPTS[name], max_tokens=real_models.GREEDY_TOKENS))
        assert session.tokens == ids


def test_the_default_cache_costs_a_bf16_model_little(recorded):
    cached_folder(SMOLLM)
    logits = frit.Model.load(SMOLLM, "cpu").logits(recorded[f"{SMOLLM} ids"].tolist()).numpy()[-1]
    error = abs(logits[real_models.KEPT_COLUMNS] - recorded[f"{SMOLLM} logits"][-1]).max()
    print(f"largest error of the last logits: {error:.4f}")
    assert error < 0.02


def test_ids_are_those_of_the_tokenizers_package(name):
    ours, theirs = frit.Tokenizer.load(name), Tokenizer.from_file(str(cached_folder(name) / "tokenizer.json"))
    for text in texts.samples(300):
        assert ours.encode(text) == theirs.encode(text).ids, repr(text)


def test_the_demo_model_chats(recorded):
    cached_folder(SMOLLM)
    assert frit.Tokenizer.load(SMOLLM).encode_chat(real_models.CONVERSATION) == recorded[f"{SMOLLM} chat"].tolist()
    assert "Paris" in program.run("run", SMOLLM, "-p", "What is the capital of France?")[0]


def llama_cpp_perplexity(model):
    command = ["llama-perplexity", "-m", model, "-f", TEXT, "-c", "512", "-b", "512"]
    log = subprocess.run(command, check=True, capture_output=True, text=True)
    return float(re.search(r"PPL = ([\d.]+)", log.stdout + log.stderr)[1])


@pytest.mark.skipif(not shutil.which("llama-quantize"), reason="llama.cpp's programs are not on the PATH")
def test_q4_k_m_perplexity_is_that_of_llama_cpp(name, tmp_path):
    halves = gguf_export.export(cached_folder(name), tmp_path / "f16.gguf", "f16")
    quantised, converted = tmp_path / "theirs.gguf", tmp_path / "ours.gguf"
    subprocess.run(["llama-quantize", halves, quantised, "Q4_K_M"], check=True, capture_output=True)
    program.run("convert", name, converted, "--quant", "q4_k_m")
    theirs, of_converted = llama_cpp_perplexity(quantised), llama_cpp_perplexity(converted)
    ours = float(program.run("perplexity", quantised, "--file", TEXT)[0].split()[-1])
    print(f"{name}: perplexity {theirs:.3f} in llama.cpp, {ours:.3f} in frit; {of_converted:.3f} for frit's own file")
    assert ours == pytest.approx(theirs, rel=0.02)
    assert of_converted == pytest.approx(theirs, rel=0.02)
