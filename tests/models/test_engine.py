import asyncio
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import frit
from support import fp8_models, reference, tiny_models
from support.commands import forks_beside_busy_threads
from support.random_schemas import random_schema
from support.real_models import CONVERSATION
from support.reply_styles import STYLES
from support.tensors import relative_error
from support.tiny_models import IDS, KEPT_ROWS

ENDLESS = {"ignore_end_tokens": True}


@pytest.fixture(scope="module")
def llama(folders):
    return frit.Model.load(folders["llama"], "cpu")


@pytest.fixture
def engine(llama):
    return frit.Engine(llama, reproducible=True)


def log_softmax(logits):
    return np.log(reference.softmax(logits.astype(float)))


def test_text_streams_and_the_result_has_it_all(tmp_path):
    engine = frit.Engine(frit.Model.load(tiny_models.write_reciter(tmp_path, "Ab🦊cd\nEf")))
    request = engine.submit("A")
    assert "".join(request) == request.result().text == "b🦊cd\nEf"
    assert (list(request), request.next_part(), request.result().finish) == ([], None, "end_of_text")
    assert (request.result().usage.prompt_tokens, request.result().usage.generated_tokens) == (1, 11)
    stopped = engine.submit("A", stop=["x", "\nE"]).result()
    assert (stopped.text, stopped.finish, stopped.stop) == ("b🦊cd", "stop_string", "\nE")
    assert engine.submit("A", context=3).result().finish == "context_full"
    assert "finish='stop_string'" in repr(stopped)


def test_threads_and_tasks_share_an_engine(llama, engine):
    prompts = [f"{number} " * number for number in range(1, 13)]
    alone = [frit.Engine(llama, reproducible=True).submit(each, max_tokens=9).result().text for each in prompts]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda each: "".join(engine.submit(each, max_tokens=9)), prompts)) == alone

    async def read(engine, prompt):
        return "".join([text async for text in engine.submit(prompt, max_tokens=9)])

    async def read_all(engine):
        return await asyncio.gather(*(read(engine, each) for each in prompts))

    assert asyncio.run(read_all(engine)) == alone
    assert asyncio.run(read_all(frit.Engine(llama, reproducible=True, background=False))) == alone


def test_cancelling_or_dropping_a_request_stops_its_work(llama):
    engine = frit.Engine(llama, background=False)
    kept, dropped = engine.submit(IDS[:5], n=2, **ENDLESS), engine.submit(IDS[:5], **ENDLESS)
    kept.next_part()
    kept.cancel()
    del dropped
    assert not engine.step()
    assert [(each.result().finish, len(each.result().tokens)) for each in kept.choices] == [("cancelled", 1)] * 2
    assert engine.stats.used_pages == 0


def test_the_counts_include_what_a_reader_has_received(engine):
    for count in range(1, 200):
        engine.submit(IDS[:2], max_tokens=1).result()
        stats = engine.stats
        assert (stats.generated_tokens, stats.running, stats.used_pages) == (count, 0, 0)


@forks_beside_busy_threads
def test_a_program_may_end_or_fork_while_its_engine_works(folders):
    script = """if True:
        import ctypes, os, sys, frit
        engine = frit.Engine(frit.Model.load(sys.argv[1], "cpu"))
        requests = [engine.submit([i] * 300, ignore_end_tokens=True) for i in range(200)]
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(requests))
        if os.fork() == 0:
            try:
                requests[-1].result()
            except RuntimeError as error:
                sys.exit(print(error))
        sys.exit(os.wait()[1])
    """
    done = subprocess.run([sys.executable, "-c", script, folders["llama"]], capture_output=True, text=True, timeout=60)
    assert (done.returncode, "forked" in done.stdout) == (0, True), done.stderr


def test_log_probabilities_are_those_of_transformers(device, folders, recorded):
    engine = frit.Engine(frit.Model.load(folders["llama"], device))
    answer = engine.submit(IDS, max_tokens=1, temperature=2, seed=0, logprobs=3, prompt_logprobs=True).result()
    every = answer.prompt_logprobs + answer.logprobs
    assert [each.token for each in every] == IDS[1:] + answer.tokens
    for row, expected in zip(KEPT_ROWS, log_softmax(recorded["llama"]), strict=True):
        best = np.argsort(-expected)[:3]
        assert every[row].logprob == pytest.approx(expected[every[row].token], abs=1e-3)
        np.testing.assert_allclose(every[row].alternatives, np.stack([best, expected[best]], 1), atol=1e-3)


def test_scores_are_sums_of_log_probabilities(llama, recorded):
    expected = log_softmax(recorded["llama"])
    scores = llama.score(IDS[:256], [IDS[256:258], [7], []])
    assert scores == pytest.approx([expected[4, IDS[256]] + expected[5, IDS[257]], expected[4, 7], 0], abs=1e-3)
    context, whole = llama.tokenizer.encode("the quick"), llama.tokenizer.encode("the quick brown fox")
    assert llama.score("the quick", [" brown fox"]) == llama.score(context, [whole[len(context) :]])


@pytest.mark.parametrize("draft", [None, "lookup"])
def test_penalties_and_biases_follow_their_formulas(llama, draft):
    bias, prompt = {11: 6.0, 12: 5.5, 13: 5.0}, [11, 12, 13, 11, 12, 50]
    options = {"presence_penalty": 0.3, "frequency_penalty": 0.2, "repetition_penalty": 1.2, "logit_bias": bias}
    tokens = frit.Engine(llama, draft=draft).submit(prompt, max_tokens=60, **options, **ENDLESS).result().tokens
    for place, logits in enumerate(llama.logits(prompt + tokens[:-1]).numpy()[len(prompt) - 1 :]):
        seen, counts = prompt + tokens[:place], np.bincount(tokens[:place], minlength=400)
        logits[seen] = np.where(logits[seen] > 0, logits[seen] / 1.2, logits[seen] * 1.2)
        logits[list(bias)] += list(bias.values())
        assert tokens[place] == np.argmax(logits - 0.2 * counts - 0.3 * (counts > 0))
    assert 3 < len(set(tokens)) < 40


def test_several_answers_read_their_prompt_once(llama, engine):
    options = {"max_tokens": 6, "temperature": 1}
    answers = [each.result() for each in engine.submit(IDS[:200], n=3, seed=5, **options).choices]
    assert [each.usage.cached_tokens for each in answers] == [0, 199, 199]
    assert [each.text for each in answers] == [
        engine.submit(IDS[:200], seed=seed, **options).result().text for seed in (5, 6, 7)
    ]
    assert llama.generate("a", n=2, seed=5, **options) == [llama.generate("a", seed=seed, **options) for seed in (5, 6)]


def test_a_second_turn_reads_only_its_new_tokens(llama):
    engine = frit.Engine(llama, background=False)
    first = engine.submit(IDS[:140], max_tokens=9, **ENDLESS).result()
    second = IDS[:140] + first.tokens + IDS[:5]
    assert engine.submit(second, max_tokens=1).result().usage.cached_tokens == 148
    assert engine.submit([*second[:135], 0, 0], max_tokens=1).result().usage.cached_tokens == 135
    assert engine.submit(second, max_tokens=1, cache_scope="another user").result().usage.cached_tokens == 0


def test_drafts_save_steps_and_back_off_when_they_are_wrong(llama, folders):
    def run(draft, **options):
        engine = frit.Engine(llama, draft=draft, reproducible=True, background=False)
        return engine.submit(IDS[:20], max_tokens=120, seed=1, **options, **ENDLESS).result().tokens, engine.stats

    narrow = {"logit_bias": {11: 9.0}}
    tokens, stats = run("lookup", **narrow)
    assert (tokens, stats.steps < 30) == (run(None, **narrow)[0], True)
    tokens, stats = run(frit.Model.load(folders["mixtral"], "cpu"), temperature=1)
    assert (tokens, stats.drafted_tokens < 30) == (run(None, temperature=1)[0], True)


def test_a_draft_model_that_guesses_well_saves_steps(tmp_path):
    text = "Abcdefghijklmnopq0123456789"[::2].upper()
    folder = tiny_models.write_reciter(tmp_path / "small", text)
    tensors = frit.load(folder / "model.safetensors", "cpu")
    tensors = {name: each.numpy() for name, each in tensors.items()}
    for layer in range(2, 12):
        tensors |= {name.replace(".0.", f".{layer}."): each for name, each in tensors.items() if ".0." in name}
    large = frit.Model.load(tiny_models.write_folder(tmp_path / "large", "llama", tensors, num_hidden_layers=12), "cpu")
    engine = frit.Engine(large, draft=frit.Model.load(folder, "cpu"), background=False)
    for _ in range(2):
        assert engine.submit(text[0]).result().text == text[1:]
    assert engine.stats.steps < len(text)
    assert "".join(frit.Session(large, draft=frit.Model.load(folder, "cpu")).generate(text[0])) == text[1:]


@pytest.mark.parametrize("draft", [None, "lookup"])
def test_every_constrained_answer_that_finishes_validates(llama, draft):
    jsonschema = pytest.importorskip("jsonschema")
    engine = frit.Engine(llama, draft=draft)
    closing = {llama.tokenizer.encode(each)[0]: 4.0 for each in '"]},'} | {0: 4.0}
    options = {"temperature": 1, "max_tokens": 150, "logit_bias": closing}
    requests = [engine.submit("a", json_schema=random_schema(seed), seed=seed, **options) for seed in range(24)]
    finished = [
        (seed, each.result().text) for seed, each in enumerate(requests) if each.result().finish == "end_of_text"
    ]
    for seed, text in finished:
        jsonschema.validate(json.loads(text), random_schema(seed))
    assert len(finished) > 12


def test_a_regex_or_a_grammar_holds_the_answer(llama):
    assert re.fullmatch(r"\d{3}-é+x", llama.generate(CONVERSATION, regex=r"\d{3}-é{1,4}x"))
    assert llama.generate("a", grammar='root ::= "yes" | "no"', n=2, temperature=1)[1] in ("yes", "no")


@pytest.mark.parametrize("style", ["hermes", "xml"])
def test_reasoning_and_calls_are_told_from_the_text(llama, engine, style):
    schema = {"type": "object", "properties": {"days": {"enum": [1, 2]}}, "required": ["days"]}
    tools = [{"type": "function", "function": {"name": "rain", "parameters": schema}}]
    options = {"chat_template": STYLES[style].template("<think></think>"), "tools": tools, "max_tokens": 200}
    answer = engine.submit(CONVERSATION, tool_choice="rain", **options).result()
    [call] = answer.tool_calls
    assert (answer.text, answer.finish, call["function"]["name"]) == ("", "end_of_text", "rain")
    assert json.loads(call["function"]["arguments"]) in ({"days": 1}, {"days": 2})
    assert llama.generate(CONVERSATION, tool_choice="rain", **options).startswith("<tool_call>")
    answer = engine.submit(CONVERSATION, chat_template=STYLES[style].template("<think>"), max_tokens=9).result()
    assert (answer.text, answer.reasoning) == ("", llama.tokenizer.decode(answer.tokens).strip())


def test_an_8_bit_cache_takes_half_the_room_and_rounds_as_pytorch_does(device, folders, recorded_float8):
    model = frit.Model.load(folders["llama"], device)
    narrow, wide = (
        frit.Engine(model, cache_bytes=2**20, cache_dtype=each) for each in (frit.float8_e4m3fn, frit.float16)
    )
    assert narrow.stats.pages == 2 * wide.stats.pages
    session = frit.Session(model, cache_dtype=frit.float8_e4m3fn)
    for ids, expected in zip([fp8_models.IDS[:-1], fp8_models.IDS[-1:]], recorded_float8["e4m3 cache"], strict=True):
        session.append(ids)
        # A GPU also rounds the queries to 16 bits, and that sends a few keys to the other side of a tie.
        assert relative_error(session.logits().numpy(), expected) < (1e-3 if device.id == "cpu" else 2e-2)


def test_faulty_requests_are_refused_at_once(llama, engine, folders):
    for call, message in [
        (lambda: engine.submit(IDS * 2), "the prompt makes 1060 tokens, but the context holds 600"),
        (lambda: llama.generate("🦊" * 9, context=20), "the prompt makes 36 tokens, but the context holds 20"),
        (lambda: engine.submit([]), "the prompt has no tokens"),
        (lambda: engine.submit([400]), "token 400 is out of range"),
        (lambda: engine.submit("a", n=0), "n is 0"),
        (lambda: engine.submit("a", logprobs=101), "logprobs is 101"),
        (lambda: engine.submit("a", logit_bias={400: 1}), "logit_bias names token 400"),
        (lambda: engine.submit("a", presence_penalty=np.nan), "presence_penalty is nan"),
        (lambda: engine.submit("a", json_schema={"type": "array", "uniqueItems": True}), "uniqueItems"),
        (lambda: engine.submit("a", regex=""), "is empty"),
        (lambda: engine.submit("a", tool_choice="none"), "tool_choice needs a list of messages"),
        (lambda: engine.step(), "has a thread of its own"),
        (lambda: frit.Engine(llama, context=600, cache_bytes=10**6), "cache_bytes is 1000000, but a context of 600"),
        (lambda: frit.Engine(llama, draft="guess"), "expected 'lookup' or a Model"),
        (lambda: frit.Engine(llama, draft=frit.Model.load(folders["llama2"])), "another tokenizer"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
