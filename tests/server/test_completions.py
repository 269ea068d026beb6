import numpy as np
import pytest
from openai.types import Completion
from tokenizers import Tokenizer

from support import reference
from support.scripted_model import ENDLESS
from support.tiny_models import IDS, KEPT_ROWS

PATH = "/v1/completions"
RANDOM = {"model": "tiny/llama", "temperature": 0}


@pytest.fixture(scope="module")
def tokenizer(folders):
    return Tokenizer.from_file(str(folders["llama"] / "tokenizer.json"))


def test_sixteen_tokens_are_the_default(server):
    answer = Completion.model_validate(server.call(PATH, {"prompt": ENDLESS}), strict=True)
    assert (answer.choices[0].text, answer.choices[0].finish_reason) == (" and on" * 16, "length")
    assert (answer.usage.prompt_tokens, answer.usage.completion_tokens) == (1, 16)


@pytest.mark.parametrize("max_tokens", [0, 1])
def test_an_echo_has_the_logprobs_of_transformers(server, recorded, max_tokens):
    body = RANDOM | {"prompt": IDS, "echo": True, "logprobs": 1, "max_tokens": max_tokens}
    scores = server.call(PATH, body)["choices"][0]["logprobs"]
    assert {len(each) for each in scores.values()} == {len(IDS) + max_tokens}
    assert (scores["token_logprobs"][0], scores["top_logprobs"][0]) == (None, None)
    for row, expected in list(zip(KEPT_ROWS, np.log(reference.softmax(recorded["llama"]))))[:-1]:
        assert scores["token_logprobs"][row + 1] == pytest.approx(expected[IDS[row + 1]], abs=1e-3)
        assert max(scores["top_logprobs"][row + 1].values()) == pytest.approx(expected.max(), abs=1e-3)


def test_an_echo_scores_its_one_new_token_even_if_that_ends_the_text(server):
    body = RANDOM | {"prompt": IDS[:5], "echo": True, "logprobs": 1, "max_tokens": 1, "logit_bias": {0: 100}}
    [choice] = server.call(PATH, body)["choices"]
    assert (len(choice["logprobs"]["token_logprobs"]), choice["finish_reason"]) == (6, "stop")
    assert "<|endoftext|>" not in choice["text"]


def test_offsets_count_characters_and_broken_characters_are_spelt_out(server):
    body = {"prompt": f"é€{ENDLESS}", "echo": True, "logprobs": 0, "max_tokens": 2}
    [choice] = server.call(PATH, body)["choices"]
    assert choice["text"] == "é€~ and on and on"
    euro = [r"bytes:\xe2", r"bytes:\x82", r"bytes:\xac"]
    assert choice["logprobs"]["tokens"] == ["é", *euro, "~", " and on", " and on"]
    assert choice["logprobs"]["text_offset"] == [0, 1, 2, 2, 2, 3, 10]
    assert server.call(PATH, body | {"echo": False})["choices"][0]["logprobs"]["text_offset"] == [3, 10]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_each_prompt_of_a_list_gets_its_n_choices_whole_or_streamed(server, tokenizer):
    prompts = ["One", "Twö"]
    alone = [server.call(PATH, RANDOM | {"prompt": each})["choices"][0]["text"] for each in prompts]
    expected = [prompt + text for prompt, text in zip(prompts, alone) for _ in range(2)]
    ids = [tokenizer.encode(each).ids for each in prompts]
    for given in prompts, ids:
        answer = server.openai.completions.create(**RANDOM, prompt=given, n=2, echo=True)
        assert [(each.index, each.text) for each in answer.choices] == list(enumerate(expected))
        assert answer.usage.prompt_tokens == sum(map(len, ids))
    streamed = [""] * 4
    for chunk in server.openai.completions.create(**RANDOM, prompt=prompts, n=2, echo=True, stream=True):
        streamed[chunk.choices[0].index] += chunk.choices[0].text
    assert streamed == expected


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"prompt": None}, "prompt is missing"),
        *[
            ({"prompt": each}, "expected a text, a list of token ids")
            for each in ([], [-1], [1.5], [2**31], 7, {"a": ""})
        ],
        ({"prompt": [400]}, "400"),
        ({"prompt": ["a"] * 129, "n": 2}, "limit of 128"),
        ({"suffix": "end"}, "suffix is supported only as"),
        ({"best_of": 3}, "best_of is supported only as 1"),
    ],
)
def test_bad_completions_are_refused(server, change, cause):
    assert cause in server.refusal(PATH, {"prompt": "a"} | change)


def test_tokenize_agrees_with_the_tokenizers_package(server, tokenizer):
    text, model = "<|im_start|>the 日本 fox\r\n", {"model": "tiny/llama"}
    ids = tokenizer.encode(text).ids
    for key in "prompt", "content":
        assert server.call("/tokenize", model | {key: text}) == {"tokens": ids, "count": len(ids), "max_model_len": 600}
    assert server.call("/detokenize", model | {"tokens": ids})["prompt"] == text
    assert "a list of token ids" in server.refusal("/detokenize", {"tokens": "a"})
