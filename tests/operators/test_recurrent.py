"""causal_conv and gated_delta_rule, against a loop over the tokens in f64."""

from dataclasses import dataclass

import numpy as np
import pytest

import frit
from support import reference
from support.tensors import BF16, F32_EPS, assert_close, normal, put, run, scattered, wide

SLOTS = 9


@dataclass
class Runs:
    lengths: list[int]
    from_slots: list[int]
    stores: dict[int, int]  # the slot of each token that has one

    @property
    def tokens(self):
        return sum(self.lengths)

    def arrays(self, dtype=np.int32):
        to_slots = [self.stores.get(token, -1) for token in range(self.tokens)]
        return [np.array(each, dtype) for each in (np.cumsum([0, *self.lengths]), self.from_slots, to_slots)]

    def scan(self, states, step):
        """`step(state, token)` gives the next state and a result. This gives all results, and the slots afterwards."""
        after, results = wide(states), []
        for length, slot in zip(self.lengths, self.from_slots):
            state = wide(states[slot]) if slot >= 0 else np.zeros(states.shape[1:])
            for token in range(len(results), len(results) + length):
                state, result = step(state, token)
                results.append(result)
                if token in self.stores:
                    after[self.stores[token]] = state
        return np.array(results), after


RUNS = {
    "decode": Runs([1, 0, 1, 2], [2, 0, -1, 1], {0: 5, 1: 8, 2: 3, 3: 4}),
    "prompt": Runs([37], [1], {0: 3, 15: 4, 16: 5, 36: 8}),
    "mixed": Runs([0, 1, 19, 0, 4, 5, 1, 0], [0, 2, -1, 1, 1, 2, -1, -1], {0: 3, 7: 4, 19: 5, 21: 6, 28: 7, 29: 8}),
}


def column_slices(device, *arrays):
    """Each as some columns of one wider matrix, as a fused projection gives them."""
    flat = [each.reshape(len(each), -1) for each in arrays]
    whole, ends = put(device, np.concatenate([*flat, flat[0][:, :4]], 1)), np.cumsum([each.shape[1] for each in flat])
    return [frit.reshape(whole[:, end - x[0].size : end], x.shape) for x, end in zip(arrays, ends.tolist())]


class Convolution:
    def __init__(self, tokens, channels=40, taps=4, dtype=np.float32, has_bias=True, activation="silu"):
        self.x, self.weight = normal((tokens, channels), dtype, 1), normal((channels, taps), scale=0.5)
        self.bias = normal(channels, scale=1) if has_bias else None
        self.states, self.activation = normal((SLOTS, taps - 1, channels), scale=1), activation

    def __call__(self, states, indices, tokens=slice(None), layout=column_slices):
        device = states.device
        arguments = *layout(device, self.x[tokens]), put(device, self.weight), states, *put(device, *indices)
        return run(frit.causal_conv, *arguments, bias=put(device, self.bias), activation=self.activation)

    def check(self, runs, y, states):
        def step(state, token):
            window = np.concatenate([state, wide(self.x[token : token + 1])])
            terms = np.concatenate([window * self.weight.T, [0 * state[0] if self.bias is None else self.bias]])
            return window[1:], (terms.sum(0), np.abs(terms).sum(0))

        results, after = runs.scan(self.states, step)
        sums, sizes = results.swapaxes(0, 1)
        assert_close(y, reference.silu_mul(sums, 1) if self.activation == "silu" else sums, size=sizes)
        np.testing.assert_array_equal(states, after)


class DeltaRule:
    def __init__(self, tokens, heads=(2, 4), dims=(32, 32), dtype=np.float32, gated=True, head_order="grouped"):
        shapes = [(heads[0], dims[0])] * 2 + [(heads[1], dims[1])] * 2 + [(heads[1],)] * 2
        self.inputs = [normal((tokens, *shape), dtype, 2, seed) for seed, shape in enumerate(shapes)]
        self.rate, self.a_bias = -np.geomspace(0.01, 2, heads[1], dtype=np.float32), normal(heads[1], scale=1)
        self.norm_weight = normal(dims[1], scale=1) if gated else None
        self.states, self.head_order = normal((SLOTS, heads[1], dims[1], dims[0]), scale=1), head_order

    def __call__(self, states, indices, tokens=slice(None), layout=column_slices):
        device = states.device
        q, k, v, gate, a, b = layout(device, *(each[tokens] for each in self.inputs))
        norm = {} if self.norm_weight is None else {"gate": gate, "norm_weight": put(device, self.norm_weight)}
        arguments = q, k, v, a, b, *put(device, self.rate, self.a_bias), states, *put(device, *indices)
        return run(frit.gated_delta_rule, *arguments, **norm, eps=1e-3, head_order=self.head_order)

    def check(self, runs, y, states):
        q, k, v, gate, a, b = map(wide, self.inputs)
        heads, key_heads = np.arange(v.shape[1]), q.shape[1]
        owners = heads % key_heads if self.head_order == "tiled" else heads // (len(heads) // key_heads)
        q, k = (x[:, owners] / np.sqrt((x * x).sum(-1, keepdims=True) + 1e-6)[:, owners] for x in (q, k))
        decay, beta = np.exp(self.rate * np.logaddexp(0, a + self.a_bias)), reference.sigmoid(b)

        def step(state, t):
            state = decay[t, :, None, None] * state
            delta = beta[t, :, None] * (v[t] - np.einsum("hvk,hk->hv", state, k[t]))
            state = state + np.einsum("hv,hk->hvk", delta, k[t])
            return state, (np.einsum("hvk,hk->hv", state, q[t]), np.einsum("hvk,hk->hv", np.abs(state), np.abs(q[t])))

        results, after = runs.scan(self.states, step)
        expected, sizes = results.swapaxes(0, 1) * q.shape[-1] ** -0.5
        sizes = sizes.max(-1, keepdims=True)
        if self.norm_weight is not None:
            factors = reference.silu_mul(gate, self.norm_weight) / np.sqrt((expected**2).mean(-1, keepdims=True) + 1e-3)
            expected, sizes = expected * factors, sizes * np.abs(factors)
        # A state keeps a rounding from each token that it has not forgotten.
        assert_close(y, expected, f32_steps=32, size=sizes)
        assert_close(states, after, f32_steps=32, size=np.abs(after).max((-1, -2), keepdims=True))
        untouched = sorted(set(range(SLOTS)) - set(runs.stores.values()))
        np.testing.assert_array_equal(states[untouched], self.states[untouched])


def call_and_check(device, problem, runs, index_dtype=np.int32, **options):
    states = put(device, problem.states)
    problem.check(runs, problem(states, runs.arrays(index_dtype), **options), states.numpy())


@pytest.fixture
def path(path, device):
    if "software" in device.features and path == "decomposed":
        pytest.skip("software Vulkan takes too long to compile the decompositions")
    return path


each_problem = pytest.mark.parametrize("kind", [Convolution, DeltaRule])


@pytest.mark.parametrize("case", RUNS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"channels": 1111, "taps": 3, "has_bias": False, "activation": "none"},
        {"channels": 7, "taps": 8},
        {"channels": 1, "taps": 2, "dtype": BF16},
    ],
    ids=str,
)
def test_causal_conv(device, path, case, options):
    call_and_check(device, Convolution(RUNS[case].tokens, **options), RUNS[case])


def test_causal_conv_of_a_long_and_wide_prompt(device):
    runs = Runs([3, 298, 1, 219], [0, 1, -1, 2], {2: 3, 4: 4, 300: 5, 301: 6, 520: 7})
    call_and_check(device, Convolution(runs.tokens, channels=2100 if "software" in device.features else 8200), runs)


@pytest.mark.parametrize("case", RUNS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"heads": (2, 6), "dims": (128, 128), "head_order": "tiled"},
        {"heads": (3, 3), "dims": (20, 100), "gated": False},
        {"heads": (1, 2), "dims": (24, 12), "dtype": np.float16},
    ],
    ids=str,
)
def test_gated_delta_rule(device, path, case, options):
    call_and_check(device, DeltaRule(RUNS[case].tokens, **options), RUNS[case])


def test_gated_delta_rule_takes_dims_that_fit_no_vector(device):
    call_and_check(device, DeltaRule(4, heads=(1, 2), dims=(131, 7)), RUNS["decode"])


@each_problem
def test_inputs_may_be_any_view_and_indices_i64(device, kind):
    def awkward(device, *arrays):
        return [scattered(device, each) for each in arrays]

    call_and_check(device, kind(RUNS["mixed"].tokens), RUNS["mixed"], np.int64, layout=awkward)


@each_problem
def test_states_may_be_any_view(device, kind):
    problem, runs = kind(4), RUNS["decode"]
    of_layers = put(device, np.stack([problem.states] * 2, 1))
    for states in (of_layers[:, 1], scattered(device, problem.states)):
        problem.check(runs, problem(states, runs.arrays()), states.numpy())
    np.testing.assert_array_equal(of_layers.numpy()[:, 0], problem.states)


@pytest.mark.parametrize(
    "problem", [Convolution(60, 1111), DeltaRule(60), DeltaRule(60, (1, 2), (128, 128))], ids=["conv", "32", "128"]
)
def test_a_token_has_the_same_bits_however_its_sequence_is_cut(device, problem):
    def read_in_pieces(lengths, others=()):
        """Each piece is a call, and comes after runs of `others` tokens."""
        states, results, done = put(device, problem.states), [], 0
        for i, length in enumerate(lengths):
            before = sum(others)
            runs = Runs([*others, length], [2] * len(others) + [i % 2], {before + length - 1: 1 - i % 2})
            tokens = np.r_[:before, done : done + length]
            results.append(problem(states, runs.arrays(), tokens)[before:])
            done += length
        return np.concatenate(results).tobytes(), states.numpy()[len(lengths) % 2].tobytes()

    whole = read_in_pieces([60])
    assert read_in_pieces([1, 1, 3, 8, 17, 1, 29]) == whole
    assert read_in_pieces([2, 33, 1, 4, 20], others=[1, 0, 11, 1]) == whole


@each_problem
def test_a_nan_stays_in_its_own_run(device, path, kind):
    problem, runs = kind(RUNS["mixed"].tokens), RUNS["mixed"]
    clean = problem(put(device, problem.states), runs.arrays())
    (problem.x if kind is Convolution else problem.inputs[1])[19] = np.nan
    problem.states[[0, -1]] = np.nan
    dirty = problem(put(device, problem.states), runs.arrays())
    assert np.isnan(dirty[19]).all()
    np.testing.assert_array_equal(np.delete(dirty, 19, 0), np.delete(clean, 19, 0))


def test_extreme_gates_keep_or_forget_the_whole_state(device):
    problem, runs = DeltaRule(2, gated=False), Runs([1, 1], [0, 0], {0: 1, 1: 2})
    problem.inputs[4][:], problem.inputs[5][:] = [[-200], [1e5]], -200
    states = put(device, problem.states)
    problem(states, runs.arrays())
    np.testing.assert_allclose(states.numpy()[1:3], [problem.states[0], 0 * problem.states[0]], F32_EPS, 1e-30)


def test_one_graph_serves_any_runs(device):
    problem = Convolution(4)
    x, weight, bias, states = put(device, problem.x, problem.weight, problem.bias, problem.states)
    indices = put(device, *Runs([4, 0, 0, 0], [-1] * 4, {}).arrays())
    with frit.Stream.current(device).capture() as graph:
        y = frit.causal_conv(x, weight, states, *indices, bias=bias, activation="silu")
    for tensor, values in zip(indices, RUNS["decode"].arrays()):
        tensor[...] = put(device, values)
    graph.replay()
    problem.check(RUNS["decode"], y.numpy(), states.numpy())


@each_problem
@pytest.mark.parametrize("case", ["decode", "mixed"])
def test_faulty_indices_are_reported_and_damage_nothing(device, path, kind, case):
    runs = Runs(RUNS[case].lengths, RUNS[case].from_slots, {})
    problem = kind(runs.tokens)
    for which, place, value, message in [
        (0, 0, 1, "a count, or a sum of counts, of -?1 is out of range"),
        (0, 2, 1000, "a count, or a sum of counts, of -?[0-9]+ is out of range"),
        (0, -1, runs.tokens + 1, "a count, or a sum of counts, of 1 is out of range"),
        (1, 2, SLOTS, "index 9 is out of range"),
        (2, 2, -2, "index -2 is out of range"),
        (2, 0, 2**31 - 1, "index 2147483647 is out of range"),
    ]:
        indices, states = runs.arrays(), put(device, problem.states)
        indices[which][place] = value
        with pytest.raises(ValueError, match=f"(causal_conv|gated_delta_rule): {message}"):
            problem(states, indices)
        np.testing.assert_array_equal(states.numpy(), problem.states)


def test_no_tokens_change_nothing(device, path):
    indices, nothing = put(device, *Runs([0], [0], {}).arrays()), frit.zeros((0, 1, 4), device=device)
    states, one = frit.ones((1, 1, 4, 4), device=device), frit.ones(1, device=device)
    assert frit.causal_conv(nothing[:, 0], frit.copy(states[0, 0]), states[0, :, :3], *indices).numpy().shape == (0, 4)
    y = frit.gated_delta_rule(nothing, nothing, nothing, nothing[..., 0], nothing[..., 0], one, one, states, *indices)
    assert y.numpy().shape == (0, 1, 4)
    assert (states.numpy() == 1).all()


RUN_SHAPES = {"starts": (3,), "from_slots": (2,), "to_slots": (5,)}
SHAPES = {
    "causal_conv": {"x": (5, 6), "weight": (6, 4), "states": (3, 3, 6), **RUN_SHAPES},
    "gated_delta_rule": {
        **{"q": (5, 2, 8), "k": (5, 2, 8), "v": (5, 4, 12), "a": (5, 4), "b": (5, 4), "rate": (4,), "a_bias": (4,)},
        **{"states": (3, 4, 12, 8), **RUN_SHAPES},
    },
}


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("causal_conv", {"weight": (6, 9)}, "weight has 9 taps, expected 2 to 8"),
        ("causal_conv", {"weight": (5, 4)}, "weight has shape [5, 4], expected [6, 4]"),
        ("causal_conv", {"states": (3, 4, 6)}, "states has shape [3, 4, 6], expected [3, 3, 6]"),
        ("causal_conv", {"states": (0, 3, 6)}, "states has no slots"),
        ("causal_conv", {"bias": (5,)}, "bias has shape [5], expected [6]"),
        ("causal_conv", {"starts": (2,)}, "starts has shape [2], expected [3]"),
        ("causal_conv", {"starts": (1,), "from_slots": (0,)}, "there is no run for the 5 tokens"),
        ("gated_delta_rule", {"to_slots": (2,)}, "to_slots has shape [2], expected [5]"),
        ("gated_delta_rule", {"k": (5, 1, 8)}, "k has shape [5, 1, 8], expected [5, 2, 8]"),
        ("gated_delta_rule", {"v": (5, 3, 12)}, "v has 3 heads, expected a multiple of the 2 key heads"),
        ("gated_delta_rule", {"b": (5, 2)}, "b has shape [5, 2], expected [5, 4]"),
        ("gated_delta_rule", {"rate": (2,)}, "rate has shape [2], expected [4]"),
        ("gated_delta_rule", {"states": (3, 4, 8, 12)}, "expected [3, 4, 12, 8] ([slots, heads, value_dim, key_dim])"),
        ("gated_delta_rule", {"gate": (5, 4, 12)}, "gate and norm_weight go together"),
        ("gated_delta_rule", {"gate": (5, 4, 12), "norm_weight": (8,)}, "norm_weight has shape [8], expected [12]"),
    ],
)
def test_a_wrong_shape_is_named(name, changes, message):
    shapes = SHAPES[name] | changes
    given = {key: frit.zeros(shapes[key], dtype=frit.int32 if key in RUN_SHAPES else frit.float32) for key in shapes}
    with pytest.raises(ValueError) as caught:
        frit.find_operator(name)(**given)
    assert message in str(caught.value)
