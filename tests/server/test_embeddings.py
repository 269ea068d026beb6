"""Against what sentence-transformers gave."""

import numpy as np
import pytest
from openai.types import CreateEmbeddingResponse
from tokenizers import Tokenizer

from support import reference
from support.server import CHAT, chat
from support.tiny_embedders import QUERY, TEXTS

EMBED, RERANK = "/v1/embeddings", "/v1/rerank"


def assert_vectors(response, expected):
    assert [each.index for each in response.data] == list(range(len(expected)))
    np.testing.assert_allclose([each.embedding for each in response.data], expected, atol=1e-4)


def test_vectors_come_as_numbers_and_in_base64(server, recorded_embeddings):
    expected = recorded_embeddings["bert"]
    plain = server.call(EMBED, {"input": TEXTS, "truncate": True})
    assert_vectors(CreateEmbeddingResponse.model_validate(plain, strict=True), expected)
    # The package asks for base64.
    assert_vectors(server.openai.embeddings.create(model="bert", input=TEXTS[:-1]), expected[:-1])


def test_tokens_and_fewer_dimensions(server, embedders, recorded_embeddings):
    ids = Tokenizer.from_file(str(embedders[0] / "tokenizer.json")).encode(TEXTS[0]).ids
    start = recorded_embeddings["bert"][:1, :8]
    for given in TEXTS[0], ids, [ids]:
        response = server.openai.embeddings.create(model="bert", input=given, dimensions=8)
        assert_vectors(response, start / np.linalg.norm(start))
        assert response.usage.prompt_tokens == len(ids)


def test_documents_come_best_first(server, recorded_embeddings):
    logits = recorded_embeddings["bert reranker"][0]
    order = np.argsort(-logits)
    body = {"query": QUERY, "documents": TEXTS, "truncate": True}
    results = server.call(RERANK, body)["results"]
    assert [(each["index"], each["document"]["text"]) for each in results] == [(i, TEXTS[i]) for i in order]
    assert [each["relevance_score"] for each in results] == pytest.approx(reference.sigmoid(logits[order]), abs=1e-4)
    body |= {"documents": [{"text": each} for each in TEXTS], "top_n": 1, "return_documents": False, "raw_scores": True}
    best = {"index": order[0], "relevance_score": pytest.approx(logits.max(), abs=1e-4)}
    assert server.call(RERANK, body)["results"] == [best]


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        (EMBED, {"input": TEXTS}, "60"),
        (EMBED, {"input": ["a"] * 2049}, "limit of 2048"),
        (EMBED, {"input": "a", "dimensions": 0}, "dimensions is 0"),
        (EMBED, {"input": "a", "prompt_name": "poem"}, "poem"),
        (EMBED, {"input": "a", "model": "script"}, "'script' cannot embed"),
        (RERANK, {"query": "a", "documents": []}, "a list of 1 to 2048 texts"),
        (RERANK, {"query": "a", "documents": ["a"], "rank_fields": ["b"]}, "rank_fields is not a parameter"),
        (RERANK, {"query": "a", "documents": ["a"], "model": "bert"}, "'bert' cannot rerank"),
        (CHAT, chat("Hi", model="bert"), "'bert' cannot generate"),
    ],
)
def test_bad_input_and_the_wrong_model_are_refused(server, path, body, cause):
    assert cause in server.refusal(path, body)
