import numpy as np
import pytest

import frit
from support import reference
from support.tensors import each_float, normal, put, run, wide

DRAWS = 2000


def probabilities(logits, history, temperature=1, top_k=0, top_p=1, min_p=0, repetition_penalty=1):
    """By sorting, in the order in which transformers applies its processors."""
    scores = wide(logits)
    scores[history] *= np.where(scores[history] > 0, 1 / repetition_penalty, repetition_penalty)
    scores /= temperature
    if top_k:
        scores[scores < np.sort(scores)[-top_k]] = -np.inf
    ranked = np.sort(scores)[::-1]
    needed = np.searchsorted(np.cumsum(reference.softmax(ranked)), top_p)
    scores[scores < ranked[min(needed, len(ranked) - 1)]] = -np.inf
    scores[np.exp(scores - scores.max()) < min_p] = -np.inf
    return reference.softmax(scores)


def draw(device, logits, history=None, count=DRAWS, **options):
    rows = frit.broadcast_to(put(device, logits), (count, len(logits)))
    return run(frit.sample, rows, history=put(device, history), **{"seed": 0} | options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"temperature": 0.5},
        {"top_k": 5},
        {"top_p": 0.7},
        {"top_p": 0},
        {"min_p": 0.2},
        {"repetition_penalty": 3},
        {"temperature": 2, "top_k": 20, "top_p": 0.9, "min_p": 0.3, "repetition_penalty": 1.3},
    ],
    ids=str,
)
def test_tokens_come_with_their_probabilities(device, options):
    logits = normal(50, scale=1.5)
    history = np.array([logits.argmax(), logits.argmin(), logits.argmax(), 7])
    expected = probabilities(logits, history, **options) * DRAWS
    counts = np.bincount(draw(device, logits, np.append(history, [-1, 50]), **options), minlength=50)
    assert not counts[expected == 0].any()
    assert (np.abs(counts - expected) <= 4.5 * np.sqrt(expected) + 1).all()


@each_float
@pytest.mark.parametrize("vocabulary", [32_000, 256_000])
def test_top_k_keeps_the_largest_of_a_large_vocabulary(device, dtype, vocabulary):
    logits = (normal(vocabulary, scale=1) - 20).astype(dtype)
    best = [3, vocabulary // 2, vocabulary - 1]
    logits[best] = -12
    assert set(draw(device, logits, count=40, top_k=3, temperature=50)) == set(best)


def test_the_draw_follows_seed_and_counter_on_every_device(device):
    logits = np.zeros(5000, np.float32)

    def tokens(where, seed, counter):
        return draw(where, logits, count=8, seed=seed, counter=put(where, np.int32(counter))).tolist()

    assert tokens(device, 1, 5) == tokens(frit.Device("cpu"), 1, 5)
    assert len({tuple(tokens(device, *key)) for key in [(1, 5), (2, 5), (1, 6)]}) == 3


def test_zero_temperature_picks_the_first_largest_after_the_penalty(device):
    logits = np.float32([1, 4, -np.inf, 3, 3])
    assert set(draw(device, logits, count=4, temperature=0)) == {1}
    assert set(draw(device, logits, np.int32([1]), count=4, temperature=0, repetition_penalty=2)) == {3}


def test_minus_infinity_is_never_drawn_and_infinity_always(device):
    assert set(draw(device, np.float32([-np.inf, 0, -np.inf, 0]), count=100)) == {1, 3}
    assert set(draw(device, np.float32([0, np.inf, 50]), count=20)) == {1}


@each_float
@pytest.mark.parametrize("options", [{"temperature": 0}, {}, {"top_k": 3, "top_p": 0.5}], ids=str)
@pytest.mark.parametrize("vocabulary", [5, 40_001])
def test_a_row_with_nan_or_nothing_finite_is_refused(device, dtype, options, vocabulary):
    logits = normal((3, vocabulary), dtype)
    logits[2, -1] = np.nan
    with pytest.raises(ValueError, match="sample: row 2 of the logits has NaN"):
        frit.sample(put(device, logits), **options).numpy()
    logits[1] = -np.inf
    with pytest.raises(ValueError, match="sample: row 1 of the logits has no finite value"):
        frit.sample(put(device, logits[:2]), **options).numpy()


def test_each_row_follows_its_own_settings_seed_penalties_and_mask(device):
    logits, allowed = normal(70, scale=1.5), np.arange(70) % 3 != 0
    history, bias = np.array([logits.argmax(), 7, 3]), np.array([-1, 2.5, 9], np.float32)
    kinds = [(0.5, 0, 1, 0, 1), (2, 20, 0.9, 0.1, 1.5)]
    rows = 2 * DRAWS
    penalties = [np.stack([np.full(3, kind[4]), bias], 1) for kind in kinds]
    tokens = run(
        frit.sample,
        frit.broadcast_to(put(device, logits), (rows, 70)),
        settings=put(device, np.float32([kind[:4] for kind in kinds] * DRAWS)),
        seeds=put(device, np.arange(rows)),
        history=put(device, np.tile(history, (rows, 1))),
        penalties=put(device, np.float32(penalties * DRAWS)),
        mask=put(device, np.packbits(np.pad(allowed, (0, 26)), bitorder="little").view(np.int32)),
    )
    for first, (*settings, penalty) in enumerate(kinds):
        scores = np.where(allowed, logits, -np.inf)
        scores[history] = scores[history] * np.where(scores[history] > 0, 1 / penalty, penalty) + bias
        expected = probabilities(scores, [], *settings) * DRAWS
        counts = np.bincount(tokens[first::2], minlength=70)
        assert not counts[expected == 0].any()
        assert (np.abs(counts - expected) <= 4.5 * np.sqrt(expected) + 1).all()


def test_a_row_with_its_own_seed_draws_as_a_first_row_does(device):
    logits = normal((5, 40_000))
    tokens = run(frit.sample, put(device, logits), seeds=put(device, np.arange(5)), top_p=0.9)
    assert tokens.tolist() == [run(frit.sample, put(device, logits[i]), seed=i, top_p=0.9) for i in range(5)]


def test_a_row_that_allows_no_draw_spoils_no_other(device):
    logits = np.float32([[0, 1, np.nan], [0, 2, 1], [0, 2, 1]])
    mask = np.int32([[7], [0], [5]])
    tokens = run(frit.sample, put(device, logits), mask=put(device, mask), temperature=0, strict=False)
    assert tokens.tolist() == [-1, -1, 2]
