from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import frit
from support.tensors import relative_error
from support.tiny_models import IDS, KEPT_ROWS


@pytest.mark.parametrize("architecture", ["llama", "gpt2", "mistral", "mixtral"])
def test_sequences_of_different_lengths_each_get_the_logits_of_transformers(device, folders, recorded, architecture):
    expected = dict(zip(KEPT_ROWS, recorded[architecture]))
    batch = frit.Batch(frit.Model.load(folders[architecture], device), 5, context=520)
    batch.append(3, IDS[:255])
    assert relative_error(batch.append(0, IDS[:18]).numpy(), expected[17]) < 1e-4
    batch.rewind(0, 1)
    # Three rows are padded to four, and one of them then crosses into another page.
    for sequences in ([3, 0, 4], [4, 3], [4]):
        places = [batch.length(each) for each in sequences]
        logits = batch.step(sequences, [IDS[place] for place in places]).numpy()
        assert max(relative_error(row, expected[place]) for row, place in zip(logits, places, strict=True)) < 1e-4
    assert [batch.length(each) for each in range(5)] == [18, 0, 0, 257, 3]


def test_quantised_sequences_do_not_disturb_each_other(device, folders, tmp_path):
    frit.convert(folders["llama"], tmp_path / "model.gguf", quant="q4_k_m")
    model = frit.Model.load(tmp_path / "model.gguf", device)
    batch = frit.Batch(model, 19, context=32)
    for sequence in range(1, 19):
        batch.append(sequence, IDS[:sequence])
    assert relative_error(batch.step(list(range(19)), IDS[:19]).numpy(), model.logits(IDS[:19]).numpy()) < 2e-2


@pytest.mark.parametrize("options", [{}, {"temperature": 1, "repetition_penalty": 1.3, "seed": 4, "stop": "e"}])
def test_a_list_of_prompts_gives_what_each_gives_alone(device, folders, options):
    model = frit.Model.load(folders["llama"], device)
    prompts = ["the", "Héllo 🦊 " * 9, [{"role": "user", "content": "Hi"}], "a b"]
    alone = [model.generate(each, max_tokens=9, **options) for each in prompts]
    assert model.generate(prompts, max_tokens=9, **options) == alone
    assert len(set(alone)) > 1


def test_more_prompts_than_run_together_take_turns(folders):
    model = frit.Model.load(folders["gpt2"], "cpu")
    prompts = [f"{number} " * (1 + number % 5) for number in range(150)]
    options = {"max_tokens": 6, "temperature": 1, "seed": 0, "stop": "t"}
    assert model.generate(prompts, **options) == [model.generate(each, **options) for each in prompts]
    assert model.generate(prompts[:2], max_tokens=0) == ["", ""]
    assert model.generate([]) == []


def test_threads_generate_lists_from_one_model(device, folders):
    model = frit.Model.load(folders["llama"], device)
    with ThreadPoolExecutor(4) as threads:
        answers = list(threads.map(lambda _: model.generate(["a", "b c"], max_tokens=4), range(8)))
    assert answers == [model.generate(["a", "b c"], max_tokens=4)] * 8


def test_threads_take_turns_with_one_batch(folders):
    batch = frit.Batch(frit.Model.load(folders["llama"], "cpu"), 4, context=64)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda i: batch.step(list(range(1 + i % 4)), IDS[: 1 + i % 4]), range(40)))
    assert [batch.length(each) for each in range(4)] == [40, 30, 20, 10]


def test_a_refused_call_leaves_the_batch_as_it_was(folders):
    model = frit.Model.load(folders["llama"], "cpu")
    batch = frit.Batch(model, 2, context=3)
    batch.append(0, IDS[:3])
    for call, message in [
        (lambda: batch.step([1, 0], [5, 5]), "sequence 0 would have 4 tokens, but the context holds 3"),
        (lambda: batch.step([1, 1], [5, 5]), "sequence 1 is named twice"),
        (lambda: batch.step([2], [5]), "sequence 2 is out of range for a batch of 2"),
        (lambda: batch.step([1], [5, 5]), "2 tokens for 1 sequences"),
        (lambda: batch.append(1, [400]), "token 400 is out of range"),
        (lambda: batch.rewind(1, 1), "cannot take back 1 tokens"),
        (lambda: frit.Batch(model, 0), "there are 0 sequences"),
        (lambda: model.generate(["a", "🦊" * 600]), "prompt 1: the prompt makes .* tokens, but the context holds 600"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert (batch.length(0), batch.length(1)) == (3, 0)
    np.testing.assert_allclose(batch.step([1], IDS[:1]).numpy(), model.logits(IDS[:1]).numpy(), atol=1e-4)
