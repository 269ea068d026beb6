import numpy as np
import pytest

import frit
from support import reference
from support.products import Operand, activations, assert_near, each_form, weight
from support.tensors import normal, put, wide

EXPERTS = 5
WIDTH = 64
# The second rank has no tokens.
TOKENS = [9, 0, 1, 6]
ROUTINGS = {
    "expert 3 has none": lambda rng, shape: rng.choice([0, 1, 2, 4], shape),
    "all choose one": lambda rng, shape: np.full(shape, 4),
}
each_chunking = pytest.mark.parametrize("chunks", [None, 3])
each_routing = pytest.mark.parametrize("routing", ROUTINGS)


def share(count, parts, index):
    return np.array_split(np.arange(count), parts)[index]


def padded(rows, count):
    return np.pad(rows, [(0, count - len(rows)), (0, 0)])


@pytest.fixture(params=[1, 2], ids=["experts only", "pairs share tensors"], scope="session")
def grid(ranks, request):
    """The expert group and the tensor group. Of three ranks, all share tensors."""
    side = request.param if ranks.size % request.param == 0 else ranks.size
    return ranks.group.split(ranks.rank % side), ranks.group.split(ranks.rank // side)


@each_form
@pytest.mark.parametrize(("split", "chunks"), [("capacity", None), ("capacity", 3), ("width", 2)])
def test_slots_go_to_their_owners_and_are_gathered(ranks, grid, form, split, chunks):
    experts, tensors = grid
    xs = [activations(form, (EXPERTS, 7, WIDTH), sender) for sender in range(experts.size)]
    own = share(EXPERTS, experts.size, experts.rank)
    w, bias = weight(form, (len(own), 8 + tensors.rank, WIDTH), ranks.rank), normal((len(own), 8 + tensors.rank))
    axis = 1 if split == "capacity" else 2
    parts = {
        name: np.array_split(each, tensors.size, axis)[tensors.rank] if axis < each.ndim else each
        for name, each in xs[experts.rank].arrays.items()
    }
    given = Operand(None, **parts, bias=bias).on(ranks.device) | w.on(ranks.device)
    y = frit.all_to_all_all_gather_batch_matmul(
        **given, activation="relu", split=split, chunks=chunks, group=experts, tensor_group=tensors
    )
    slots = np.concatenate([x.values[own] for x in xs], 1)
    assert_near(y, np.maximum(slots @ w.values.swapaxes(1, 2) + bias[:, None], 0), form)


@each_form
@pytest.mark.parametrize(("split", "chunks"), [("capacity", None), ("capacity", 3), ("width", 2)])
def test_slots_are_summed_and_return(ranks, grid, form, split, chunks):
    experts, tensors = grid

    def operands(owner, part):
        own, inputs = len(share(EXPERTS, experts.size, owner)), 32 * (1 + part % 2)
        seed = 10 * owner + part
        return activations(form, (own, experts.size * 7, inputs), seed), weight(form, (own, 11, inputs), seed)

    def products(owner):
        pairs = [operands(owner, part) for part in range(tensors.size)]
        return sum(x.values @ w.values.swapaxes(1, 2) for x, w in pairs)

    bias = normal((EXPERTS, 11))
    x, w = operands(experts.rank, tensors.rank)
    given = x.on(ranks.device) | w.on(ranks.device) | {"bias": put(ranks.device, bias[experts.share(EXPERTS)])}
    y = frit.batch_matmul_reduce_scatter_all_to_all(
        **given, split=split, chunks=chunks, group=experts, tensor_group=tensors
    )
    whole = np.concatenate([products(owner) for owner in range(experts.size)]) + bias[:, None]
    mine = np.split(whole, experts.size, 1)[experts.rank]
    assert_near(y, np.array_split(mine, tensors.size, 1 if split == "capacity" else 2)[tensors.rank], form)


def test_a_mistake_in_a_grid_reaches_every_rank(ranks, grid):
    groups = dict(zip(["group", "tensor_group"], grid))
    own = len(share(EXPERTS, grid[0].size, grid[0].rank))
    x, w, bias = put(ranks.device, normal((EXPERTS, 2, 4)), normal((own, 3, 4)), normal((own, 3)))
    with pytest.raises(ValueError, match=r"expected \[experts, capacity, width\]"):
        frit.all_to_all_all_gather_batch_matmul(x[0] if ranks.rank in (0, 3) else x, w, **groups)
    if grid[1].size > 1:
        x = put(ranks.device, normal((own, grid[0].size, 4)))
        with pytest.raises(ValueError, match="the ranks disagree"):
            frit.batch_matmul_reduce_scatter_all_to_all(x, w, bias if ranks.rank == 0 else None, **groups)


def sorted_choices(ranks, routing):
    ids = ranks.each(lambda rank: np.sort(ROUTINGS[routing](np.random.default_rng(rank), 3 * TOKENS[rank])))
    return ids, [np.bincount(each, minlength=EXPERTS) for each in ids]


def expert_weights(ranks, form):
    weights = ranks.each(lambda rank: weight(form, (len(share(EXPERTS, ranks.size, rank)), 16, WIDTH), rank))
    return weights[ranks.rank].on(ranks.device), np.concatenate([each.values for each in weights])


@each_form
@each_chunking
@each_routing
def test_ragged_rows_meet_their_experts(ranks, form, chunks, routing):
    ids, counts = sorted_choices(ranks, routing)
    xs = ranks.each(lambda rank: activations(form, (len(ids[rank]), WIDTH), rank))
    given, matrices = expert_weights(ranks, form)
    given |= xs[ranks.rank].on(ranks.device)
    y, received = frit.all_to_all_grouped_matmul(**given, counts=ranks.own(counts), chunks=chunks, group=ranks.group)
    own = share(EXPERTS, ranks.size, ranks.rank)
    rows = [x.values[chosen == expert] @ matrices[expert].T for expert in own for x, chosen in zip(xs, ids)]
    assert_near(y, padded(np.concatenate(rows), sum(map(len, ids))), form)
    assert received.tolist() == sum(counts)[own].tolist()


@each_form
@each_chunking
@each_routing
def test_ragged_products_return(ranks, form, chunks, routing):
    ids, counts = sorted_choices(ranks, routing)
    # All ranks' rows as their owners hold them, one owner after another.
    labels = np.array([(e, sender) for e in range(EXPERTS) for sender, n in enumerate(counts) for _ in range(n[e])])
    x = activations(form, (len(labels), WIDTH), 0)
    is_own = np.isin(labels[:, 0], share(EXPERTS, ranks.size, ranks.rank))
    given, matrices = expert_weights(ranks, form)
    given |= {name: put(ranks.device, each[is_own]) for name, each in x.arrays.items()}
    room = len(ids[ranks.rank]) + 2
    y = frit.grouped_matmul_all_to_all(
        **given, counts=ranks.own(counts), max_rows=room, chunks=chunks, group=ranks.group
    )
    products = np.einsum("ri,roi->ro", x.values, matrices[labels[:, 0]])
    assert_near(y, padded(products[labels[:, 1] == ranks.rank], room), form)


class Tokens:
    """Every rank's tokens and choices. Expert e multiplies a row by e + 1, and the shared expert by 100."""

    def __init__(self, ranks, routing="expert 3 has none", masked=None, dtype=np.float32):
        self.x = ranks.each(lambda rank: normal((TOKENS[rank], WIDTH), dtype, seed=rank))
        self.gates = ranks.each(lambda rank: normal((TOKENS[rank], 3), seed=rank))
        self.ids = ranks.each(lambda rank: ROUTINGS[routing](np.random.default_rng(rank), (TOKENS[rank], 3)))
        self.masks = [
            None if masked is None else (each > 0)[:, 0] if masked == "tokens" else each > 0 for each in self.gates
        ]
        self.active = [
            np.ones(ids.shape, bool) & (True if mask is None else mask[:, None] if mask.ndim == 1 else mask)
            for ids, mask in zip(self.ids, self.masks)
        ]
        self.ids = [np.where(active, ids, 99) for ids, active in zip(self.ids, self.active)]

    def dispatch(self, ranks, **options):
        given = [ranks.own(self.x), ranks.own(self.ids), EXPERTS]
        return frit.moe_dispatch(*given, mask=ranks.own(self.masks), group=ranks.group, **options)

    def rows_for(self, ranks, shared_ranks):
        """Those of each expert that this rank has, and what it multiplies them by."""
        dealing = ranks.size - shared_ranks
        if ranks.rank >= dealing:
            senders = range(ranks.rank - dealing, ranks.size, shared_ranks)
            return [np.concatenate([self.x[sender][self.active[sender].any(1)] for sender in senders])], [100]
        own = share(EXPERTS, dealing, ranks.rank)
        return [np.concatenate([x[np.nonzero(ids == e)[0]] for x, ids in zip(self.x, self.ids)]) for e in own], own + 1

    def combined(self, rank, shared_ranks=0):
        factors = (self.gates[rank] * (self.ids[rank] + 1) * self.active[rank]).sum(1)
        return wide(self.x[rank]) * (factors + 100 * (shared_ranks > 0) * self.active[rank].any(1))[:, None]


def through_experts(ranks, tokens, **options):
    rows, counts, route = tokens.dispatch(ranks, **options)
    expected, factors = tokens.rows_for(ranks, options.get("shared_ranks", 0))
    assert counts.tolist() == list(map(len, expected))
    expected = wide(padded(np.concatenate(expected), rows.shape[0]))
    step = np.abs(expected).max(1, keepdims=True) / 127 if options.get("quantize") else 0
    assert (np.abs(wide(rows.numpy()) - expected) <= 0.501 * step).all()
    scales = padded(np.repeat(factors, counts.tolist())[:, None], rows.shape[0])
    return rows * put(ranks.device, scales.astype(tokens.x[0].dtype)), route, ranks.own(tokens.gates)


@each_routing
@pytest.mark.parametrize("masked", [None, "tokens", "choices"])
@pytest.mark.parametrize("capacity", [None, 27])
@pytest.mark.parametrize("shared_ranks", [0, 1, 2])
def test_tokens_go_to_their_experts_and_return(ranks, routing, masked, capacity, shared_ranks):
    options = {"capacity": capacity, "shared_ranks": min(shared_ranks, ranks.size - 1)}
    tokens = Tokens(ranks, routing, masked)
    shared = ranks.own(tokens.x)
    frit.moe_combine(*through_experts(ranks, tokens, **options), shared, group=ranks.group, out=shared, **options)
    assert_near(shared, tokens.combined(ranks.rank, options["shared_ranks"]) + tokens.x[ranks.rank], "f32")


@pytest.mark.parametrize("capacity", [None, 27])
def test_rows_may_travel_as_i8(ranks, capacity):
    options, tokens = {"capacity": capacity, "quantize": True}, Tokens(ranks)
    y = frit.moe_combine(*through_experts(ranks, tokens, **options), group=ranks.group, **options)
    assert_near(y, tokens.combined(ranks.rank), "q8_0")


@pytest.mark.parametrize(("form", "dtype"), [("f32", np.float32), ("f16", np.float16)])
def test_combine_add_rms_norm(ranks, form, dtype):
    tokens = Tokens(ranks, dtype=dtype)
    residual, scale = normal(tokens.x[ranks.rank].shape, dtype), normal(WIDTH)
    given = *through_experts(ranks, tokens), *put(ranks.device, residual, scale)
    y, total = frit.moe_combine_add_rms_norm(*given, group=ranks.group)
    assert_near(total, tokens.combined(ranks.rank) + residual, form)
    assert_near(y, reference.rms_norm(total.numpy(), scale, 1e-6), form)


def test_an_overflow_is_an_error_on_every_rank(ranks):
    with pytest.raises(ValueError, match="moe_dispatch: one rank has 27 rows for another, above the capacity"):
        Tokens(ranks, "all choose one").dispatch(ranks, capacity=26)[0].numpy()


@pytest.mark.parametrize("options", [{}, {"capacity": 36}, {"shared_ranks": 1}])
def test_an_expert_out_of_range_is_an_error(ranks, options):
    tokens = Tokens(ranks)
    tokens.ids[0][4, 1] = EXPERTS
    options = {name: min(value, ranks.size - 1) if name == "shared_ranks" else value for name, value in options.items()}
    if ranks.rank == 0:
        with pytest.raises(ValueError, match="moe_dispatch: expert id 5 is out of range"):
            tokens.dispatch(ranks, **options)[0].numpy()
    else:
        assert np.isfinite(tokens.dispatch(ranks, **options)[0].numpy()).all()
    assert frit.all_reduce(frit.ones(1, device=ranks.device), group=ranks.group).item() == ranks.size


def test_ranks_may_be_left_out(ranks):
    if ranks.rank == 0 and ranks.size > 1:
        return
    group = ranks.group.without([0] if ranks.size > 1 else [])
    x, ids = put(ranks.device, normal((1, 4), seed=ranks.rank), np.array([[EXPERTS - 1]]))
    rows, counts, route = frit.moe_dispatch(x, ids, EXPERTS, group=group)
    assert counts.tolist()[-1] == (group.size if ranks.rank == ranks.size - 1 else 0)
    assert frit.moe_combine(rows, route, frit.ones((1, 1), device=ranks.device), group=group).tolist() == x.tolist()


@pytest.mark.parametrize("balance", ["rank", "token"])
def test_replicas_share_an_experts_load(ranks, balance):
    replicas = np.array([[0, 3, 5], [1, -1, -1], [2, 4, -1]])
    ids, gates, mask = np.random.default_rng(0).integers(0, 3, (11, 2)), normal((11, 2)), np.arange(11) != 4
    given = dict(zip(["gates", "mask"], put(ranks.device, gates, mask)))
    chosen, active = frit.moe_update_expert(
        *put(ranks.device, ids, replicas), **given, balance=balance, min_gate=0.5, group=ranks.group
    )
    turn = ranks.rank + (np.arange(11)[:, None] if balance == "token" else 0)
    expected = replicas[ids, turn % (replicas >= 0).sum(1)[ids]]
    np.testing.assert_array_equal(chosen.numpy(), np.where(mask[:, None], expected, -1))
    np.testing.assert_array_equal(active.numpy(), mask[:, None] & (gates >= 0.5))


def test_an_expert_without_a_replica_is_an_error(ranks):
    with pytest.raises(ValueError, match="expert id -1 is out of range"):
        frit.moe_update_expert(*put(ranks.device, np.array([[0]]), np.array([[-1]])), group=ranks.group)[0].numpy()
