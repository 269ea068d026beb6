import numpy as np
import pytest

import frit
from support import blocks, reference
from support.tensors import BF16, assert_close, each_float, normal, put, relative_error, run, scattered, wide


def routed(logits, k, scoring="softmax", renormalize=True, bias=None, groups=1, top_groups=1):
    ranks = logits = wide(logits)
    scores = reference.softmax(logits) if scoring == "softmax" else reference.sigmoid(logits)
    if bias is not None or groups > 1:
        ranks = (scores + (0 if bias is None else bias)).reshape(*logits.shape[:-1], groups, -1)
        places = np.argsort(np.argsort(-np.sort(ranks)[..., -2:].sum(-1), kind="stable"))
        ranks = np.where(places[..., None] < top_groups, ranks, -np.inf).reshape(logits.shape)
    ids = np.argsort(-ranks, axis=-1, kind="stable")[..., :k]
    gates = np.take_along_axis(scores, ids, -1)
    return gates / gates.sum(-1, keepdims=True) if renormalize else gates, ids


def grouped(x, weights, counts, bias=None):
    y = np.zeros((len(x), weights.shape[1]))
    for expert, (count, end) in enumerate(zip(counts, np.cumsum(counts))):
        y[end - count : end] = wide(x[end - count : end]) @ weights[expert].T + (
            0 if bias is None else wide(bias[expert])
        )
    return y


@each_float
@pytest.mark.parametrize(("shape", "k"), [((19, 8), 2), ((2, 3, 111), 7), ((5,), 5), ((0, 4), 1)])
@pytest.mark.parametrize("options", [{}, {"renormalize": False}, {"scoring": "sigmoid"}])
def test_route(device, path, dtype, shape, k, options):
    logits = np.round(normal(shape) * 2).astype(dtype)  # Many are equal.
    gates, ids = frit.moe_route(put(device, logits), k, **options)
    expected_gates, expected_ids = routed(logits, k, **options)
    np.testing.assert_array_equal(ids.numpy(), np.int32(expected_ids), strict=True)
    assert_close(gates.numpy(), expected_gates, f32_steps=64)


def test_route_gives_distinct_experts_whatever_the_logits(device, path):
    logits = np.float32([[np.nan, 1, np.nan, np.inf], [-np.inf] * 4, [0, -0.0, 0, -np.inf]])
    assert frit.moe_route(put(device, logits), 3)[1].numpy().tolist() == [[0, 2, 3], [0, 1, 2], [0, 1, 2]]


@pytest.mark.parametrize(
    ("shape", "k", "has_bias", "options"),
    [
        ((19, 256), 8, True, {"scoring": "sigmoid", "groups": 8, "top_groups": 4}),
        ((2, 3, 111), 7, True, {"renormalize": False, "groups": 37, "top_groups": 3}),
        ((5, 512), 10, True, {"scoring": "sigmoid", "renormalize": False, "groups": 4, "top_groups": 4}),
        ((6,), 2, False, {"groups": 3}),
        ((7, 128), 8, False, {}),
    ],
)
def test_route_with_a_bias_groups_and_scales(device, path, shape, k, has_bias, options):
    logits, expert_scale = normal(shape, scale=1), normal(shape[-1], BF16, seed=1)
    # Every biased score is negative, so an expert that is ruled out cannot pass as a score of 0.
    bias = normal(shape[-1], scale=0.05, seed=2) - 2 if has_bias else None
    keywords = {"bias": put(device, bias), "expert_scale": scattered(device, expert_scale), "scale": 2.5}
    gates, ids = frit.moe_route(put(device, logits), k, **keywords, **options)
    expected_gates, expected_ids = routed(logits, k, bias=bias, **options)
    np.testing.assert_array_equal(ids.numpy(), np.int32(expected_ids), strict=True)
    assert_close(gates.numpy(), expected_gates * 2.5 * wide(expert_scale)[expected_ids], f32_steps=64)


def test_route_keeps_to_the_best_groups_whatever_the_scores(device, path):
    logits = put(device, np.float32([[0] * 6, [5, 5, 0, 0, 0, np.nan], [0, 0, 1, 1, 1, 1]]))
    for bias, expected in [(0, [[0, 1], [5, 4], [2, 3]]), (-np.inf, [[0, 1], [5, 4], [0, 1]])]:
        ids = frit.moe_route(logits, 2, scoring="sigmoid", groups=3, bias=put(device, np.full(6, bias, np.float32)))[1]
        assert ids.numpy().tolist() == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": 5}, "groups is 5, expected a divisor of the 12 experts"),
        ({"groups": 0}, "groups is 0"),
        ({"groups": 3, "top_groups": 4}, "top_groups is 4, expected 1 to the 3 groups"),
        ({"groups": 12, "top_groups": 4}, "a group has 1 expert"),
        ({"groups": 6}, "k is 3, but the top groups have only 2 experts"),
        ({"bias": np.zeros(11, np.float32)}, r"bias has shape \[11\], expected \[12\]"),
    ],
)
def test_route_refuses_groups_that_do_not_fit(options, message):
    with pytest.raises(ValueError, match=message):
        frit.moe_route(frit.zeros((2, 12)), 3, **options)


CHOICES = {
    "even": np.random.default_rng(0).integers(0, 5, (301, 3)),
    "one expert": np.full((19, 1), 3, np.int32),
    "an expert with none": np.int32([[4, 0], [0, 4], [2, 2]]),
    "no tokens": np.zeros((0, 2), np.int32),
}


@pytest.mark.parametrize(("dtype", "width"), [(np.float32, 111), (BF16, 64)])
@pytest.mark.parametrize("masked", [None, "tokens", "choices"])
@pytest.mark.parametrize("case", CHOICES)
def test_permute_and_back(device, path, dtype, width, masked, case):
    ids = CHOICES[case].copy()
    x = normal((len(ids), width), dtype)
    mask = masked and normal(ids.shape[: 1 + (masked == "choices")]) > -1
    counted = np.broadcast_to(True if mask is None else mask.reshape(len(ids), *mask.shape[1:] or [1]), ids.shape)
    ids[~counted] = 99
    rows, counts, route = frit.moe_permute(*put(device, x, ids), 5, mask=put(device, mask))
    order = np.argsort(ids.ravel(), kind="stable")
    np.testing.assert_array_equal(counts.numpy(), np.bincount(ids[counted], minlength=5))
    np.testing.assert_array_equal(route.numpy(), np.where(counted, np.argsort(order).reshape(ids.shape), -1))
    np.testing.assert_array_equal(wide(rows.numpy()), wide(x)[order // ids.shape[1]] * counted.ravel()[order, None])

    gates, shared = np.where(counted, normal(ids.shape), np.float32("nan")), normal(x.shape, dtype, seed=1)
    terms = np.nan_to_num(wide(gates))[..., None] * wide(x)[:, None]
    y = run(frit.moe_unpermute, rows, route, *put(device, gates, shared))
    assert_close(y, wide(shared) + terms.sum(1), size=np.abs(wide(shared)) + np.abs(terms).sum(1))


def test_awkward_views_and_working_in_place(device, path):
    x, ids = normal((7, 16)), np.int32(normal((7, 2)) > 0)
    rows, _, route = frit.moe_permute(scattered(device, x), scattered(device, ids), 2)
    total = scattered(device, x)
    frit.moe_unpermute(rows, route, None, total, out=total)
    assert_close(total.numpy(), 3 * wide(x))


@each_float
@pytest.mark.parametrize(
    ("counts", "rows", "outputs", "inputs"),
    [
        ([1, 0, 2], 3, 19, 111),
        ([5, 0, 1, 9], 17, 72, 64),
        ([0, 300, 41], 350, 263, 200),
        ([0, 0], 20, 8, 8),
        ([2], 2, 3, 0),
    ],
)
def test_dense_grouped_matmul(device, path, dtype, counts, rows, outputs, inputs):
    x, weights = normal((rows, inputs), dtype), normal((len(counts), outputs, inputs), dtype, 1)
    x[sum(counts) :] = np.nan
    for bias in (None, normal((len(counts), outputs))):
        y = run(frit.grouped_matmul, *put(device, x, weights, np.int32(counts), bias))
        size = grouped(np.abs(x), np.abs(wide(weights)), counts, None if bias is None else np.abs(bias))
        assert_close(y, grouped(x, wide(weights), counts, bias), size=size)


@blocks.each_weight
@pytest.mark.parametrize("counts", [[1, 0, 1], [70, 0, 33]])
@pytest.mark.parametrize("packed", [False, True])
def test_grouped_matmul_in_each_format(device, kind, counts, packed):
    weight, values = blocks.weight(device, kind, (3 * 24, 512), packed=packed)
    x = normal((sum(counts) + 1, 512))
    y = run(
        frit.grouped_matmul,
        put(device, x),
        weight if packed else frit.reshape(weight, (3, 24, 512)),
        put(device, np.int64(counts)),
    )
    assert relative_error(y, grouped(x, values.reshape(3, 24, 512), counts)) < (1e-5 if kind in blocks.DENSE else 2e-2)


@pytest.mark.parametrize(("kind", "outputs", "inputs"), [("q8_0", 24, 192), ("q4_k", 200, 512), ("f32", 13, 40)])
@pytest.mark.parametrize("tokens", [1, 3, 20, 150])
def test_head_linear_gives_each_head_its_own_weight(device, kind, outputs, inputs, tokens):
    weight, values = blocks.weight(device, kind, (3 * outputs, inputs), packed=kind != "f32")
    x, out = normal((tokens, 3, inputs + 64)), frit.zeros((tokens, 3, outputs + 8), device=device)
    frit.head_linear(put(device, x)[..., :inputs], weight, out=out[..., :outputs])
    expected = np.einsum("thi,hoi->tho", wide(x[..., :inputs]), values.reshape(3, outputs, inputs))
    assert relative_error(out.numpy()[..., :outputs], expected) < (1e-5 if kind == "f32" else 2e-2)
    assert not out.numpy()[..., outputs:].any()


def mixture(device, kinds, experts, width, hidden):
    """Three weights, and their values."""
    shapes = [(hidden, width), (hidden, width), (width, hidden)]
    made = [
        blocks.weight(device, kind, (experts * n, k), seed) for seed, (kind, (n, k)) in enumerate(zip(kinds, shapes))
    ]
    return [tensor for tensor, _ in made], [values.reshape(experts, -1, values.shape[1]) for _, values in made]


def mixed(h, ids, gates, values):
    y = np.zeros(h.shape)
    for expert, (gate, up, down) in enumerate(zip(*values)):
        tokens, places = np.nonzero(ids == expert)
        y[tokens] += gates[tokens, places, None] * (reference.silu_mul(h[tokens] @ gate.T, h[tokens] @ up.T) @ down.T)
    return y


@pytest.mark.parametrize(
    ("kinds", "width", "hidden", "error"),
    [
        (("q4_k", "q4_k", "q6_k"), 512, 256, 2e-2),
        (("q8_0", "q8_0", "q5_0"), 96, 288, 2e-2),
        (("q4_0", "q8_0", "q4_1"), 256, 160, 2e-2),
        (("bf16",) * 3, 264, 72, 1e-2),
        (("f32",) * 3, 24, 20, 1e-5),
    ],
    ids=["K", "blocks of 32", "mixed", "bf16", "f32"],
)
@pytest.mark.parametrize(("tokens", "experts", "k"), [(1, 4, 3), (2, 32, 2), (7, 8, 3), (45, 6, 2), (150, 3, 2)])
def test_experts_add_their_gated_results_to_the_residual(device, path, kinds, width, hidden, error, tokens, experts, k):
    weights, values = mixture(device, kinds, experts, width, hidden)
    x, norm = normal((tokens, width), scale=300), normal(width, scale=0.1)
    gates, ids = routed(normal((tokens, experts), scale=1) + np.linspace(0, 2, experts), k)
    choices = put(device, ids, gates.astype(np.float32))
    expected = mixed(reference.rms_norm(x, norm), ids, gates, values)
    options = {"norm_weight": put(device, norm), "precision": "low"}
    assert relative_error(run(frit.moe_experts, put(device, x), *choices, *weights, **options), expected) < error
    stream = put(device, x)
    frit.moe_experts(stream, *choices, *weights, residual=stream, out=stream, **options)
    assert relative_error(stream.numpy(), expected + x) < error


@pytest.mark.parametrize(("tokens", "experts", "k"), [(1, 4, 3), (2, 32, 2), (7, 8, 3), (45, 6, 2), (150, 3, 2)])
def test_experts_take_fp8_weights(device, tokens, experts, k):
    """With many rows for each expert, all three products may round their inputs to e4m3."""
    weights, values = mixture(device, ["fp8_128"] * 3, experts, 384, 128)
    x, (gates, ids) = normal((tokens, 384), scale=0.1), routed(normal((tokens, experts), scale=1), k)
    actual = run(frit.moe_experts, *put(device, x, ids, gates.astype(np.float32)), *weights, precision="low")
    assert relative_error(actual, mixed(wide(x), ids, gates, values)) < (2**-4 if tokens == 150 else 1e-2)


@pytest.mark.parametrize(("kind", "width", "hidden", "error"), [("mxfp4", 96, 288, 2e-2), ("f32", 24, 20, 1e-5)])
@pytest.mark.parametrize(("tokens", "experts", "k"), [(1, 5, 4), (2, 32, 2), (7, 8, 3), (150, 3, 2)])
def test_experts_add_their_own_biases(device, path, kind, width, hidden, error, tokens, experts, k):
    if "software" in device.features and (kind != "f32" or tokens > 2 or path == "decomposed"):
        pytest.skip("its mat-vec with one format is enough for software Vulkan")
    weights, values = mixture(device, [kind] * 3, experts, width, hidden)
    gates, ids = routed(normal((tokens, experts), scale=1), k)
    # Each bias is about as large as its product, so that a wrong one shows.
    x = normal((tokens, width), scale=1 / np.sqrt(width) / values[0].std())
    biases = {
        "gate_bias": normal((experts, hidden), scale=1),
        "up_bias": normal((experts, hidden), BF16, 1, seed=1),
        "down_bias": normal((experts, width), scale=np.sqrt(hidden) * values[2].std(), seed=2),
    }
    for given in (biases, {"up_bias": biases["up_bias"]}, {"gate_bias": biases["gate_bias"]}):
        added = [wide(given[name])[ids] if name in given else 0 for name in biases]
        gate, up = (np.einsum("tkhw,tw->tkh", values[i][ids], wide(x)) + added[i] for i in range(2))
        gate, up = np.minimum(gate, 3), np.clip(up, -3, 3)
        down = np.einsum("tkwh,tkh->tkw", values[2][ids], gate * reference.sigmoid(1.702 * gate) * (up + 1)) + added[2]
        keywords = {name: put(device, bias) for name, bias in given.items()}
        arguments = *put(device, x, ids, gates.astype(np.float32)), *weights
        y = run(frit.moe_experts, *arguments, **keywords, activation="clamped_swiglu", limit=3, precision="low")
        assert relative_error(y, np.einsum("tk,tkw->tw", gates, down)) < error
    with pytest.raises(ValueError, match=r"down_bias has shape .* \(\[experts, width\]\)"):
        frit.moe_experts(*arguments, down_bias=keywords["gate_bias"])


@pytest.mark.parametrize("tokens", [1, 5, 60])
def test_an_expert_that_is_out_of_range_is_an_error(device, tokens):
    weights, _ = mixture(device, ["q8_0"] * 3, 3, 64, 32)
    ids = np.tile(np.int32([0, 2]), (tokens, 1))
    ids[-1, 1] = 3
    with pytest.raises(ValueError, match="moe_experts: expert id 3 is out of range"):
        frit.moe_experts(*put(device, normal((tokens, 64)), ids, normal((tokens, 2))), *weights).numpy()


def test_one_graph_serves_any_routing(device):
    weights, logits = normal((4, 16, 16), scale=1), put(device, normal((9, 4)))
    x, experts = put(device, normal((9, 16)), weights)

    with frit.Stream.current(device).capture() as graph:
        gates, ids = frit.moe_route(logits, 2)
        rows, counts, route = frit.moe_permute(x, ids, 4)
        y = frit.moe_unpermute(frit.grouped_matmul(rows, experts, counts), route, gates)
    for values in (normal((9, 4), seed=1), np.tile(np.float32([0, 3, 1, 0]), (9, 1))):
        logits[...] = put(device, values)
        graph.replay()
        expected_gates, chosen = routed(values, 2)
        expected = np.einsum("tk,tkoi,ti->to", expected_gates, wide(weights)[chosen], wide(x.numpy()))
        assert relative_error(y.numpy(), expected) < 1e-5


def test_what_only_a_kernel_can_see_is_reported(device, path):
    x, weights = put(device, normal((2, 8)), normal((2, 8, 8)))
    for call, message in [
        (lambda: frit.moe_permute(x, [[0], [2]], 2)[0], "expert id 2 is out of range"),
        (lambda: frit.moe_permute(x, [[-1], [0]], 2)[0], "expert id -1 is out of range"),
        (lambda: frit.moe_unpermute(x, [[-2]]), "moe_unpermute: row -2 is out of range"),
        (lambda: frit.grouped_matmul(x, weights, [2, 1]), "grouped_matmul: a count, or a sum of counts, of 3 is out"),
        (lambda: frit.grouped_matmul(x, weights, [1, -1]), "grouped_matmul: a count, or a sum of counts, of -1 is out"),
        (lambda: frit.grouped_matmul(x, weights, [1, 0, 1]), r"weight has shape \[2, 8, 8\], expected \[3, 8, 8\]"),
        (lambda: frit.moe_route(x, 9), "moe_route: k is 9, expected 1 to the 8 experts"),
    ]:
        with pytest.raises(ValueError, match=message):
            call().numpy()
