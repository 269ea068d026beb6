"""Seeded loads on an engine. Each request must give what it gives alone, to the last bit of its log-probabilities."""

import random

import numpy as np
import pytest

import frit
from support import family_models, tiny_models
from support.tiny_models import IDS

PAGE_TOKENS = 128


def random_requests(chance, count):
    """Prompts that share beginnings of many lengths."""
    stems = [IDS, IDS[:130] + IDS[::-1], IDS[7:]]
    for _ in range(count):
        own = [chance.randrange(400) for _ in range(chance.choice([0, 1, 20]))]
        prompt = chance.choice(stems)[: chance.choice([1, 30, 120, 127, 128, 129, 250, 300])] + own
        sampling = chance.choice([{}, {"temperature": 1, "top_p": 0.9}, {"temperature": 0.7, "frequency_penalty": 0.5}])
        limits = {"max_tokens": chance.choice([1, 9, 24]), "stop": chance.choice([None, "e"])}
        yield prompt, sampling | limits | {"seed": chance.randrange(3), "logprobs": 0}


def fingerprint(answer):
    return answer.text, answer.finish, [(each.token, each.logprob) for each in answer.logprobs]


def least_bytes(model, **settings):
    with pytest.raises(ValueError, match="a context of 384 tokens takes") as error:
        frit.Engine(model, context=384, cache_bytes=1, **settings)
    return int(str(error.value).split()[-1])


def run_load(model, seed, count, **settings):
    chance = random.Random(seed)
    engine = frit.Engine(
        model,
        context=384,
        cache_bytes=int(chance.choice([1, 1.7]) * least_bytes(model, **settings)),
        background=False,
        **settings,
    )
    pending, running = list(random_requests(chance, count)), []
    while engine.step() or pending:
        for prompt, options in [pending.pop() for _ in range(min(len(pending), chance.choice([0, 0, 1, 4])))]:
            running.append((engine.submit(prompt, **options), prompt, options))
        if running and chance.random() < 0.03:
            chance.choice(running)[0].cancel()
        assert engine.stats.steps < 200 * count, "a request starves"
    for request, prompt, options in running:
        answer = request.result()
        alone = frit.Engine(model, reproducible=settings.get("reproducible", False)).submit(prompt, **options).result()
        if answer.finish == "cancelled":
            assert fingerprint(answer)[2] == fingerprint(alone)[2][: len(answer.tokens)]
        else:
            assert fingerprint(answer) == fingerprint(alone)
    assert (engine.stats.running, engine.stats.waiting, engine.stats.used_pages) == (0, 0, 0)
    return engine.stats


@pytest.mark.parametrize(
    ("architecture", "quant"),
    [
        ("llama", "f32"),
        ("llama", "q4_k_m"),
        ("mistral", "bf16"),
        ("gpt2", "f16"),
        ("qwen3_moe", "q8_0"),
        ("qwen3_5", "q8_0"),
        ("gemma4_e", "f32"),
        ("glm4_moe_lite", "q8_0"),
        ("lfm2", "f32"),
    ],
)
def test_each_request_gives_what_it_gives_alone(device, folders, family_folders, tmp_path, architecture, quant):
    if "software" in device.features:
        pytest.skip("software Vulkan is too slow for a load")
    frit.convert((folders | family_folders)[architecture], tmp_path / "model.gguf", quant=quant)
    model = frit.Model.load(tmp_path / "model.gguf", device)
    always_is = device.id == "cpu" and "AMX" not in device.features
    loads = (
        [{"step_tokens": 7}, {"step_tokens": 100, "draft": "lookup"}, {"draft": model}]
        if always_is
        else [{}, {"draft": "lookup"}]
    )
    totals = [run_load(model, seed, 14, reproducible=not always_is, **settings) for seed, settings in enumerate(loads)]
    assert sum(each.cached_tokens for each in totals) > 0


def test_a_pool_that_is_too_small_sets_the_newest_aside(folders):
    model = frit.Model.load(folders["llama"], "cpu")
    engine = frit.Engine(model, cache_bytes=4 * PAGE_TOKENS * 2048, background=False, reproducible=True)
    options = {"max_tokens": 200, "ignore_end_tokens": True, "temperature": 1, "seed": 1}
    requests = [engine.submit(IDS[i : i + 100], **options) for i in range(3)]
    answers = [each.result().tokens for each in requests]
    assert (engine.context, engine.stats.used_pages) == (4 * PAGE_TOKENS, 0)
    assert engine.stats.preemptions > 0
    alone = frit.Engine(model, reproducible=True)
    assert answers == [alone.submit(IDS[i : i + 100], **options).result().tokens for i in range(3)]


def test_a_decode_step_of_a_few_has_the_same_bits_in_any_company(device, folders, tmp_path):
    frit.convert(folders["llama"], tmp_path / "model.gguf", quant="q4_k_m")
    batch = frit.Batch(frit.Model.load(tmp_path / "model.gguf", device), 16)
    for sequence in range(16):
        batch.append(sequence, IDS[: 520 if sequence == 9 else 1 + sequence])

    def step(sequences):
        logits = batch.step(sequences, [IDS[each] for each in sequences]).numpy()
        for each in sequences:
            batch.rewind(each, 1)
        return logits

    whole = step(list(range(16)))
    for sequences in [3], [9], [9], [9, 2, 15], list(range(9)):
        np.testing.assert_array_equal(step(sequences), whole[sequences])


def test_a_long_prompt_does_not_stop_the_others(folders):
    engine = frit.Engine(frit.Model.load(folders["llama"], "cpu"), step_tokens=50, background=False)
    stream = engine.submit(IDS[:3], ignore_end_tokens=True)
    stream.next_part()
    late, steps = engine.submit(IDS[9:499], max_tokens=1), 0
    while not late.is_ready:
        engine.step()
        steps += 1
        assert len(stream.next_part().tokens) == 1
    assert steps == 10


def test_one_requests_error_ends_that_request_only(device, tmp_path):
    tensors = tiny_models.weights("llama")
    tensors["model.embed_tokens.weight"][399] = np.nan
    model = frit.Model.load(tiny_models.write_folder(tmp_path, "llama", tensors), device)
    engine = frit.Engine(model, background=False)
    options = {"max_tokens": 3, "logit_bias": {399: -np.inf}}
    broken, sound = engine.submit([5, 399], **options), engine.submit([5, 6], **options)
    banned = engine.submit([5], logit_bias=dict.fromkeys(range(400), -np.inf))
    with pytest.raises(ValueError, match="the logits are not finite"):
        list(broken)
    with pytest.raises(ValueError, match="logit_bias bans every token"):
        banned.result()
    assert sound.result().tokens == frit.Engine(model).submit([5, 6], **options).result().tokens
    assert engine.stats.used_pages == 0


@pytest.mark.usefixtures("no_garbage")
def test_an_engine_survives_running_out_of_memory(folders):
    device, model = frit.Device("cpu"), frit.Model.load(folders["llama"], "cpu")
    engine, before = frit.Engine(model, background=False), device.memory()
    device.set_memory_limit(before["in_use"] + 200_000)
    try:
        with pytest.raises(MemoryError):
            engine.submit(IDS).result()
    finally:
        device.set_memory_limit(before["limit"])
    assert engine.submit("the", max_tokens=5).result().text == model.generate("the", max_tokens=5)


def test_an_overflow_of_f16_starts_every_answer_over(tmp_path):
    folder = tiny_models.write_folder(tmp_path, "llama", tiny_models.overflowing_weights("v"))
    model = frit.Model.load(folder, "cpu", dtype=frit.bfloat16)

    def answers(**settings):
        engine = frit.Engine(model, step_tokens=64, reproducible=True, **settings)
        return [each.result().tokens for each in [engine.submit(IDS[:n], max_tokens=4) for n in (200, 140, 3)]]

    assert answers() == answers(cache_dtype=frit.bfloat16)


@pytest.mark.parametrize("name", ["qwen3_5", "gemma3", "lfm2"])
def test_layers_that_forget_still_read_only_what_is_new(family_folders, name):
    """The next turn leaves out the long answer, as a template does with reasoning."""
    model = frit.Model.load(family_folders[name], "cpu")
    engine = frit.Engine(model, step_tokens=16, background=False, reproducible=True)
    system = {"role": "system", "content": "the quick brown fox " * 5}
    first = [system, {"role": "user", "content": "and 123 of a kind"}]
    second = [*first, {"role": "assistant", "content": "so"}, {"role": "user", "content": "more"}]
    usage = engine.submit(first, max_tokens=400, ignore_end_tokens=True).result().usage
    header = len(model.tokenizer.encode("<|im_start|>assistant\n"))
    for chat, least in [(second, usage.prompt_tokens - header), ([system, second[-1]], 64)]:
        answer = engine.submit(chat, max_tokens=4, logprobs=0).result()
        assert answer.usage.cached_tokens >= least
        assert fingerprint(answer) == fingerprint(
            frit.Engine(model, step_tokens=16, reproducible=True).submit(chat, max_tokens=4, logprobs=0).result()
        )


def test_a_layer_with_a_window_holds_only_that(tmp_path):
    model = frit.Model.load(tiny_models.write_folder(tmp_path, "mistral", max_position_embeddings=5000), "cpu")
    engine = frit.Engine(model, step_tokens=128, background=False)
    engine.submit(IDS * 9, max_tokens=1).result()
    assert engine.stats.cache_bytes <= 8 * PAGE_TOKENS * 2048


def test_long_prompts_leave_room_for_the_states_of_later_answers(tmp_path):
    config = family_models.CONFIGS["qwen3_5"] | {"max_position_embeddings": 4096}
    model = frit.Model.load(family_models.write_folder(tmp_path, "qwen3_5", config=config), "cpu")
    engine = frit.Engine(model, cache_bytes=4 << 20, background=False)
    for request in [engine.submit([i, *IDS * 6], max_tokens=1) for i in range(3)]:
        request.result()
    requests = [engine.submit([i], max_tokens=9, ignore_end_tokens=True) for i in range(24)]
    requests[0].next_part()
    # A quarter of the bytes holds twelve states, of which an answer takes two.
    assert engine.stats.running >= 6
