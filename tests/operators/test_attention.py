import ml_dtypes
import numpy as np
import pytest

import frit
from support import reference
from support.tensors import BF16, E4M3, F32_EPS, each_float, normal, put, run, scattered, wide

each_length = pytest.mark.parametrize("queries", [1, 70])


def inputs(dtype, queries, keys, heads=(4, 2), dim=64, value_dim=None, batch=2):
    q = normal((batch, heads[0], queries, dim), dtype, 1.5)
    k = normal((batch, heads[1], keys, dim), dtype, 1.5, seed=1)
    return q, k, normal((batch, heads[1], keys, value_dim or dim), dtype, 10, seed=2)


def bias_of(visible):
    return np.where(visible, 0, -np.inf)


def assert_attention(actual, q, k, v, bias, scale=None, **options):
    # The tensor cores round each weight to the dtype of the values, and a query too if its own is another.
    roundings = 1 if q.dtype == k.dtype else 8
    step = roundings * float(ml_dtypes.finfo(v.dtype).eps) + 64 * F32_EPS
    allowed = step * reference.attention(q, k, np.abs(wide(v)), bias, scale, **options)
    error = np.abs(wide(actual) - reference.attention(q, k, v, bias, scale, **options))
    assert (error <= allowed).all(), f"the error is {np.nanmax(error / allowed):.3g} times the tolerance"


@each_float
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(
    ("queries", "keys", "heads", "dim", "value_dim"),
    [
        (1, 1, (1, 1), 8, 8),
        (1, 1500, (4, 1), 128, 128),
        (1, 9000, (14, 2), 64, 128),
        (3, 300, (6, 2), 64, 64),
        (390, 520, (3, 1), 128, 128),
        (130, 130, (8, 2), 128, 128),
        (67, 201, (3, 3), 80, 48),
        (19, 10, (2, 1), 64, 64),
        (9, 33, (2, 2), 256, 256),
        (150, 330, (2, 1), 256, 256),
        (40, 90, (2, 1), 192, 128),
        (1, 700, (6, 2), 256, 256),
        (2, 100, (3, 3), 96, 80),
        (1, 300, (20, 1), 576, 512),
        (21, 70, (4, 1), 576, 512),
        (2, 40, (2, 2), 512, 512),
        (70, 200, (6, 2), 576, 512),
        (33, 130, (2, 1), 320, 288),
        (5, 19, (2, 1), 11, 7),
    ],
)
def test_attention_matches_its_formula(device, path, dtype, causal, queries, keys, heads, dim, value_dim):
    q, k, v = inputs(dtype, queries, keys, heads, dim, value_dim, batch=1 if queries == 1 else 2)
    visible = np.tri(queries, keys, keys - queries, bool) | (not causal)
    assert_attention(run(frit.attention, *put(device, q, k, v), causal=causal), q, k, v, bias_of(visible))


@each_float
@pytest.mark.parametrize(("queries", "keys", "dim"), [(1, 900, 64), (9, 5, 128), (70, 200, 128), (40, 70, 256)])
@pytest.mark.parametrize(("softcap", "has_sinks"), [(3.0, False), (None, True), (50.0, True)])
def test_a_soft_cap_and_sinks_change_the_softmax(device, path, dtype, queries, keys, dim, softcap, has_sinks):
    q, k, v = inputs(dtype, queries, keys, dim=dim)
    sinks = np.float32([-np.inf, -1, 0.5, 2]) if has_sinks else None
    actual = run(frit.attention, *put(device, q, k, v), causal=True, softcap=softcap, sinks=put(device, sinks))
    assert_attention(
        actual, q, k, v, bias_of(np.tri(queries, keys, keys - queries, bool)), softcap=softcap, sinks=sinks
    )


@each_float
@pytest.mark.parametrize("counts", [[1, 0, 70, 3, 1], [2, 1], [0, 33, 0]], ids=str)
@pytest.mark.parametrize(("dim", "value_dim", "window"), [(64, 64, None), (128, 64, 50)])
def test_flat_tokens_each_see_their_own_sequence(device, path, dtype, counts, dim, value_dim, window):
    starts, pages = np.int32([0, *np.cumsum(counts)]), 2
    q, k, v = inputs(dtype, starts[-1], 128 * pages, (6, 2), dim, value_dim, len(counts))
    table = np.random.default_rng(0).permutation(len(counts) * pages).reshape(-1, pages)
    caches = [
        each.reshape(-1, 2, pages, 128, each.shape[-1]).swapaxes(1, 2).reshape(table.size, 2, 128, -1)
        for each in (k, v)
    ]
    positions = np.concatenate([np.arange(count) + 40 * s for s, count in enumerate(counts)])
    arrays = q[:1].swapaxes(1, 2), *(each[np.argsort(table.flat)] for each in caches), table, positions[None]
    actual = run(frit.paged_attention, *put(device, *arrays), starts=put(device, starts), window=window).swapaxes(1, 2)
    back = positions[:, None] - np.arange(128 * pages)
    bias = bias_of((back >= 0) & (back < (window or np.inf)))
    for s, own in enumerate(map(slice, starts, starts[1:])):
        assert_attention(actual[:, :, own], q[:1, :, own], k[s : s + 1], v[s : s + 1], bias[own])


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("starts", [[1, 2, 4], [0, 5, 4], [0, -1, 4], [0, 2, 3]], ids=str)
def test_starts_that_do_not_divide_the_tokens_are_an_error(device, path, dtype, starts):
    cache = np.zeros((2, 1, 16, 8), dtype)
    arrays = np.zeros((1, 4, 1, 8), dtype), cache, cache, np.int32([[0], [1]]), np.int32([[0, 1, 0, 1]])
    with pytest.raises(ValueError, match="paged_attention: a count, or a sum of counts, of"):
        frit.paged_attention(*put(device, *arrays), starts=put(device, np.int32(starts))).numpy()


@each_float
@each_length
@pytest.mark.parametrize("offset", [None, 0, -3])
def test_window_offset_and_lengths_hide_keys_whatever_they_hold(device, path, dtype, queries, offset):
    q, k, v = inputs(dtype, queries, 400, batch=3)
    lengths = np.array([400, 91, 0])
    length, key = lengths[:, None, None, None], np.arange(400)
    place = np.arange(queries)[:, None] + (length - queries if offset is None else offset)
    visible = (key <= place) & (key > place - 150) & (key < length)
    unseen = ~visible.any(2)[..., None]
    dirty = [np.where(unseen, dtype.type(junk), each) for each, junk in ((k, np.inf), (v, np.nan))]
    options = {"causal": True, "window": 150, "offset": offset, "scale": 0.2, "key_lengths": put(device, lengths)}
    assert_attention(run(frit.attention, *put(device, q, *dirty), **options), q, k, v, bias_of(visible), 0.2)


@each_float
@each_length
@pytest.mark.parametrize("additive", [False, True])
def test_a_mask_hides_keys_whatever_they_hold(device, path, dtype, queries, additive):
    q, k, v = inputs(dtype, queries, 150)
    visible = np.random.default_rng(0).random((2, 4, queries, 150)) < 0.6
    visible[..., [0, 70, 71, 149]] = False
    visible[1, 2, 0] = False
    bias = bias_of(visible) + (wide(normal(visible.shape, dtype)) if additive else 0)
    dirty_k, dirty_v = k.copy(), v.copy()
    dirty_k[:, :, [0, 70]], dirty_v[:, :, [70, 71, 149]] = np.nan, np.inf
    actual = run(frit.attention, *put(device, q, dirty_k, dirty_v, bias.astype(dtype) if additive else visible))
    assert (actual[1, 2, 0] == 0).all()
    assert_attention(actual, q, k, v, bias)


@each_length
def test_attention_takes_any_view_and_no_keys(device, path, queries):
    q, k, v = inputs(np.dtype(np.float16), queries, 40)
    mask = np.arange(40) % 3 > 0
    out = scattered(device, np.zeros_like(q))
    frit.attention(*(scattered(device, each) for each in (q, k, v, mask)), out=out)
    assert_attention(out.numpy(), q, k, v, bias_of(mask))
    assert (frit.attention(*put(device, q, k[:, :, :0], v[:, :, :0])).numpy() == 0).all()


@each_length
def test_large_queries_do_not_overflow_an_f16_cache(device, path, queries):
    q, k, v = inputs(np.dtype(np.float16), queries, 80)
    q = q.astype(np.float32) * 1e6
    assert_attention(frit.attention(*put(device, q, k, v), scale=1e-7).numpy(), q, k, v, 0, 1e-7)


@each_length
def test_a_nan_that_is_attended_to_shows(device, path, queries):
    q, k, v = inputs(BF16, queries, 600, batch=1, heads=(2, 1))
    k[0, 0, 333, 5] = np.nan
    assert np.isnan(wide(frit.attention(*put(device, q, k, v)).numpy())).all()


@each_float
@pytest.mark.parametrize(
    ("tokens", "page_size", "window"), [(1, 16, None), (1, 256, 100), (45, 7, None), (45, 64, 20), (45, 128, None)]
)
def test_paged_attention_reads_what_write_cache_stored(device, path, dtype, tokens, page_size, window):
    lengths, pages = np.array([300, 50, 131]), -(-300 // page_size)
    q, k, v = inputs(dtype, tokens, 300, batch=3)
    q = q.astype(np.float32)
    table = np.random.default_rng(0).permutation(3 * pages).reshape(3, pages).astype(np.int32)
    table[np.arange(pages) * page_size >= lengths[:, None]] = -1
    written = np.where(np.arange(300) < lengths[:, None], np.arange(300), -1)
    caches = [put(device, np.full((3 * pages, 2, page_size, 64), np.nan, dtype)) for _ in range(2)]
    for cache, values in zip(caches, (k, v)):
        frit.write_cache(put(device, values.swapaxes(1, 2).astype(np.float32)), cache, *put(device, table, written))

    positions = lengths[:, None] - tokens + np.arange(tokens)
    positions[2, 0] = -1
    actual = run(
        frit.paged_attention, put(device, q.swapaxes(1, 2)), *caches, *put(device, table, positions), window=window
    )
    place = positions[:, None, :, None]
    visible = (np.arange(300) <= place) & (np.arange(300) > place - (window or 300))
    assert_attention(actual.swapaxes(1, 2), q, k, v, bias_of(visible))


@pytest.mark.parametrize("tokens", [1, 9, 150])
@pytest.mark.parametrize(
    ("page_size", "window", "dim", "value_dim"),
    [
        (256, None, 128, 128),
        (7, 100, 24, 20),
        (128, None, 64, 64),
        (16, 500, 80, 48),
        (64, None, 256, 192),
        (64, None, 576, 512),
        (128, None, 72, 40),
    ],
)
def test_paged_attention_reads_an_e4m3_cache(device, path, tokens, page_size, window, dim, value_dim):
    if "software" in device.features and (tokens > 9 or dim not in (128, 24) or path == "decomposed"):
        pytest.skip("two sizes through its kernel are enough for software Vulkan")
    lengths, pages = np.array([1500 if tokens == 1 else 300, 151]), -(-1500 // page_size)
    q, k, v = inputs(np.dtype(np.float16), tokens, lengths[0], (6, 2), dim, value_dim)
    table = np.random.default_rng(0).permutation(2 * pages).reshape(2, pages)
    keys = np.arange(lengths[0])
    written = put(device, table, np.where(keys < lengths[:, None], keys, -1))
    caches = [put(device, np.full((2 * pages, 2, page_size, each), np.nan, E4M3)) for each in (dim, value_dim)]
    for cache, values in zip(caches, (k, v)):
        frit.write_cache(put(device, values.swapaxes(1, 2)), cache, *written)
    positions = lengths[:, None] - tokens + np.arange(tokens)
    back = positions[:, None, :, None] - keys
    rounded = (each.astype(E4M3).astype(np.float16) for each in (k, v))
    actual = run(
        frit.paged_attention, put(device, q.swapaxes(1, 2)), *caches, *put(device, table, positions), window=window
    )
    assert_attention(actual.swapaxes(1, 2), q, *rounded, bias_of((back >= 0) & (back < (window or np.inf))))


def attend_in_pages(device, q, caches, table, positions, is_flat, **options):
    """For `q` [sequences, heads, tokens, dim], given as it is or as a flat list."""
    q, (sequences, tokens) = q.swapaxes(1, 2), positions.shape
    if is_flat:
        q, positions = q.reshape(1, -1, *q.shape[2:]), positions.reshape(1, -1)
        options["starts"] = put(device, np.arange(sequences + 1) * tokens)
    y = run(frit.paged_attention, put(device, q), *caches, *put(device, table, positions), **options)
    return y.reshape(sequences, tokens, *y.shape[2:]).swapaxes(1, 2)


@pytest.mark.parametrize(
    ("heads", "tokens", "is_flat"), [(20, 1, False), (128, 1, False), (20, 3, True), (20, 35, False), (128, 17, True)]
)
def test_latent_attention_takes_its_values_from_the_keys(device, path, heads, tokens, is_flat):
    if "software" in device.features and (heads * tokens > 20 or path == "decomposed"):
        pytest.skip("one size through its kernel is enough for software Vulkan")
    q, k, _ = inputs(np.dtype(np.float16), tokens, 256, (heads, 1), 576)
    cache, table = put(device, k.reshape(4, 1, 128, 576)), np.arange(4).reshape(2, 2)
    positions = np.array([[250], [131]]) - np.arange(tokens)[::-1]
    actual = attend_in_pages(device, q, (cache, cache[..., :512]), table, positions, is_flat, scale=0.02)
    assert_attention(actual, q, k, k[..., :512], bias_of(np.arange(256) <= positions[:, None, :, None]), 0.02)


@pytest.mark.parametrize("dtype", [np.dtype(np.float32), np.dtype(np.float16)], ids=str)
@pytest.mark.parametrize(("tokens", "is_flat"), [(1, False), (3, True), (45, False), (45, True)])
def test_the_pages_before_a_window_may_be_freed(device, path, dtype, tokens, is_flat):
    if "software" in device.features and (tokens > 3 or dtype == np.float32 or path == "decomposed"):
        pytest.skip("two sizes through its kernel are enough for software Vulkan")
    # The windows start on the first key of a page, on its last, and in between.
    window, firsts = 130, np.array([[256], [383], [149], [0]])
    q, k, v = inputs(dtype, tokens, 640, batch=4)
    positions = firsts + window - 1 + np.arange(tokens)
    is_freed = np.arange(5) < firsts // 128
    caches = [each.reshape(4, 2, 5, 128, 64).swapaxes(1, 2).reshape(20, 2, 128, 64).copy() for each in (k, v)]
    for cache in caches:
        cache[is_freed.ravel()] = np.nan
    table = np.where(is_freed, -1, np.arange(20).reshape(4, 5))
    actual = attend_in_pages(device, q, put(device, *caches), table, positions, is_flat, window=window)
    back = positions[:, None, :, None] - np.arange(640)
    assert_attention(actual, q, k, v, bias_of((back >= 0) & (back < window)))


@pytest.mark.parametrize("dim", [64, 256])
def test_the_keys_between_scattered_windows_may_hold_anything(device, dim):
    if "software" in device.features and dim > 64:
        pytest.skip("one size is enough for software Vulkan")
    window, positions = 20, np.r_[100:110, 600:610, -1, -1, 40, 560, 520, 30:60][None]
    q, k, v = inputs(np.dtype(np.float16), positions.size, 640, (3, 1), dim, batch=1)
    back = positions[:, None, :, None] - np.arange(640)
    visible = (back >= 0) & (back < window)
    is_seen = visible.any((0, 1, 2))
    caches = [np.where(is_seen[:, None], each, np.float16(np.nan)).reshape(5, 1, 128, dim) for each in (k, v)]
    table = np.arange(5)[None]
    actual = attend_in_pages(device, q, put(device, *caches), table, positions, False, window=window)
    assert_attention(actual, q, k, v, bias_of(visible))


@pytest.mark.parametrize(("dim", "value_dim"), [(64, 64), (128, 96), (256, 256), (576, 512)])
@pytest.mark.parametrize("is_flat", [False, True])
def test_prompts_of_more_tiles_than_a_gpu_takes_at_once(device, dim, value_dim, is_flat):
    if device.id == "cpu" or "software" in device.features:
        pytest.skip("it is for a GPU")
    q, k, v = inputs(np.dtype(np.float16), 250, 384, (28, 4), dim, value_dim, batch=3)
    q, positions = q.astype(np.float32), np.array([[0], [134], [60]]) + np.arange(250)
    caches = put(device, *(each.reshape(3, 4, 3, 128, -1).swapaxes(1, 2).reshape(9, 4, 128, -1) for each in (k, v)))
    table = np.full((3, 64), -1)
    table[:, :3] = np.arange(9).reshape(3, 3)
    actual = attend_in_pages(device, q, caches, table, positions, is_flat, softcap=30.0)
    assert_attention(actual, q, k, v, bias_of(np.arange(384) <= positions[:, None, :, None]), softcap=30.0)


def test_an_e4m3_cache_rounds_and_saturates_as_pytorch_does(device, recorded_float8):
    x, expected = recorded_float8["float8_e4m3fn inputs"], wide(recorded_float8["float8_e4m3fn codes"].view(E4M3))
    cache, zero = frit.zeros((1, 1, 1, len(x)), dtype=frit.float8_e4m3fn, device=device), put(device, np.int32([[0]]))
    frit.write_cache(put(device, x.reshape(cache.shape)), cache, zero, zero)
    np.testing.assert_array_equal(wide(cache.numpy()).ravel(), expected)
    # A query that sees one key gives its value.
    q, key = (frit.zeros((1, 1, 1, 16), dtype=each, device=device) for each in (frit.float32, cache.dtype))
    np.testing.assert_array_equal(
        frit.paged_attention(q, key, cache[..., :64], zero, zero).numpy().ravel(), expected[:64]
    )


@pytest.mark.parametrize("source", [np.dtype(np.float32), BF16], ids=str)
@pytest.mark.parametrize("dim", [7, 64])
def test_a_value_beyond_f16_is_cached_as_nan(device, source, dim):
    x = np.resize(np.float32([1, 65280, -65280, 65536, -1e5, 3e38, 0.5]), (1, 3, 2, dim)).astype(source)
    addressing = put(device, np.int32([[0]]), np.int32([[0, 1, 2]]))
    for dtype, expected in ((np.float16, np.where(np.abs(wide(x)) > 65504, np.nan, wide(x))), (np.float32, wide(x))):
        cache = put(device, np.zeros((1, 2, 3, dim), dtype))
        frit.write_cache(put(device, x), cache, *addressing)
        np.testing.assert_array_equal(wide(cache.numpy()), expected.swapaxes(1, 2))


@pytest.mark.parametrize("page_size", [24, 256])
def test_many_sequences_of_different_lengths_decode_together(device, page_size):
    lengths, pages = np.arange(20) * 37 + 1, 768 // page_size
    q, k, v = inputs(np.dtype(np.float16), 1, 768, heads=(8, 2), batch=20)
    visible = np.arange(768) < lengths[:, None, None, None]
    dirty = (np.where(visible.swapaxes(2, 3), each, np.float16(np.nan)) for each in (k, v))
    caches = [each.reshape(20, 2, pages, page_size, 64).swapaxes(1, 2).reshape(-1, 2, page_size, 64) for each in dirty]
    given = put(device, q.swapaxes(1, 2), *caches, np.arange(20 * pages).reshape(20, pages), lengths[:, None] - 1)
    assert_attention(run(frit.paged_attention, *given).swapaxes(1, 2), q, k, v, bias_of(visible))


@pytest.mark.parametrize("dtype", [np.dtype(np.float16), E4M3], ids=str)
def test_latent_attention_decodes_after_many_keys(device, dtype):
    keys = 128 if "software" in device.features else 12_800
    q, k, _ = inputs(np.dtype(np.float16), 1, keys, (20, 1), 576, batch=1)
    cache, table = put(device, k.astype(dtype).reshape(-1, 1, 128, 576)), np.arange(keys // 128)[None]
    actual = attend_in_pages(device, q, (cache, cache[..., :512]), table, np.array([[keys - 9]]), False, scale=0.1)
    k = k.astype(dtype).astype(np.float16)
    assert_attention(actual, q, k, k[..., :512], bias_of(np.arange(keys) <= keys - 9), 0.1)


@pytest.mark.parametrize("slope", [-0.7, 0.03, 0.7])
@pytest.mark.parametrize("start", [-300, 0])
def test_scores_may_rise_or_fall_along_a_prompt(device, slope, start):
    q, k, v = inputs(np.dtype(np.float16), 40, 400, (2, 1), batch=1)
    q[..., 0], k[..., 0] = 8, start + slope * np.arange(400)
    assert_attention(run(frit.attention, *put(device, q, k, v)), q, k, v, 0)


def test_a_long_sequence_of_wide_heads_decodes(device):
    q, k, v = inputs(np.dtype(np.float16), 1, 2560, heads=(12, 1), dim=128, batch=1)
    caches = [each.reshape(10, 1, 256, 128)[::-1].copy() for each in (k, v)]
    given = put(device, q.swapaxes(1, 2), *caches, 9 - np.arange(10)[None], np.array([[2500]]))
    assert_attention(run(frit.paged_attention, *given).swapaxes(1, 2), q, k, v, bias_of(np.arange(2560) <= 2500))


@pytest.mark.parametrize("late", ["table", "positions"])
def test_attention_sees_the_indices_that_the_operator_before_it_wrote(device, late):
    # With more sequences than a GPU has multiprocessors, attention starts while the slow `sample` still runs.
    count = 160
    q, k, v = inputs(np.dtype(np.float16), 1, 32, heads=(1, 1), batch=count)
    right = {"table": np.arange(count)[:, None], "positions": np.full((count, 1), 29)}
    indices = {name: put(device, each // 2 if name == late else each) for name, each in right.items()}
    logits = put(device, np.float32(right[late] == np.arange(4096)))
    given, y = put(device, q.swapaxes(1, 2), k, v), put(device, np.zeros_like(q.swapaxes(1, 2)))

    def work():
        frit.sample(logits, temperature=1, top_k=1, top_p=0.5, out=indices[late][:, 0])
        frit.paged_attention(*given, indices["table"], indices["positions"], out=y)

    frit.Stream.current(device).capture(work).replay()
    assert_attention(y.numpy().swapaxes(1, 2), q, k, v, bias_of(np.arange(32) <= 29))


@pytest.mark.parametrize("tokens", [1, 9])
@pytest.mark.parametrize(("page", "position", "message"), [(2, 0, "page 2"), (-1, 0, "page -1"), (0, 8, "position 8")])
def test_a_faulty_page_table_is_reported_and_damages_nothing(device, tokens, page, position, message):
    x, cache = put(device, np.ones((1, tokens, 1, 8), np.float16), np.zeros((2, 1, 8, 8), np.float16))
    addressing = put(device, np.int32([[page]]), np.full((1, tokens), position))
    with pytest.raises(ValueError, match=f"{message} is out of range"):
        frit.write_cache(x, cache, *addressing)
        frit.Stream.current(device).synchronize()
    with pytest.raises(ValueError, match=f"{message} is out of range"):
        frit.paged_attention(x, cache, cache, *addressing).numpy()
    assert not cache.numpy().any()


@pytest.mark.parametrize(("dtype", "window"), [(np.float16, None), (np.float32, 300)])
def test_a_token_of_a_few_has_the_same_bits_alone(device, dtype, window):
    q, caches = normal((16, 1, 6, 64)), [normal((40, 2, 128, 64), dtype, seed=i) for i in (1, 2)]
    caches, table = put(device, *caches), np.arange(64, dtype=np.int32) % 40
    positions = np.int32([0, 1, 63, 64, 127, 128, 255, 256, 384, 385, 511, 700, 701, 702, 1500, 5000])[:, None]

    def attend(rows, pages):
        places = put(device, np.tile(table[:pages], (len(q[rows]), 1)), positions[rows])
        return run(frit.paged_attention, put(device, q[rows]), *caches, *places, window=window)

    whole = attend(slice(16), 64)
    for rows, pages in [(slice(1), 1), (slice(9, 10), 4), (slice(3, 11), 4), (slice(14, 15), 16), (slice(15, 16), 64)]:
        np.testing.assert_array_equal(attend(rows, pages), whole[rows])
    if device.id == "cpu":
        places = put(device, table[None], positions.T)
        together = run(frit.paged_attention, put(device, q.swapaxes(0, 1)), *caches, *places, window=window)
        np.testing.assert_array_equal(together[0], whole[:, 0])
