"""Graphs join their operators into fewer launches, and give the bits that the operators give one by one."""

import numpy as np
import pytest

import frit
from support.random_programs import DTYPES, Program, program_inputs
from support.tensors import BF16, assert_close, normal, put, wide


def assert_same_bits(actual, expected, note=""):
    """A NaN may have any sign and payload."""
    for i, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        ours, theirs = ours.numpy(), theirs.numpy()
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), f"tensor {i} {note}"
        bits = f"u{ours.itemsize}"
        differs = (ours.view(bits) != theirs.view(bits)) & ~((ours != ours) & (theirs != theirs))
        assert not differs.any(), f"tensor {i} has {ours[differs][:4]}, not {theirs[differs][:4]} {note}"


def assert_fuses_exactly(device, function, arrays, note=""):
    """Runs it three ways on copies of the arrays, and compares the results and the copies. Gives the launches."""
    eager, compiled, replayed = ([frit.asarray(each, device=device) for each in arrays] for _ in range(3))
    expected = [*function(*eager), *eager]
    fused = frit.compile(function)
    launches = fused.launches(*(frit.zeros_like(each) for each in eager))
    assert_same_bits([*fused(*compiled), *compiled], expected, f"compiled {note} {launches}")
    with frit.Graph(device) as graph:
        results = function(*replayed)
    graph.replay()
    assert_same_bits([*results, *replayed], expected, f"in a graph {note} {graph.launches()}")
    return launches


def is_software(device):
    return "software" in device.features


def chain(a, b):
    return [frit.tanh(a * 0.5 + b) * frit.exp(-a * a) + 1]


def softmax(x):
    powers = frit.exp(x - frit.max(x, axis=-1, keepdims=True))
    return [powers / frit.sum(powers, axis=-1, keepdims=True)]


@pytest.mark.parametrize("dtypes", DTYPES)
def test_random_programs_give_the_bits_that_they_give_unfused(device, dtypes):
    shapes = [(19, 111), (3, 5, 64), (2, 2500), (300, 3), (2, 3, 2, 17)]
    choices, joined = {}, 0
    if is_software(device):
        if dtypes in ("f64", "mixed"):
            pytest.skip("the interpreter of f64 takes software Vulkan ten seconds to compile")
        # Each function and reduction that runs alone is another shader to compile.
        choices = {"unary": "negative exp", "binary": "add multiply", "reductions": "sum max"}
    for seed in range(8 if is_software(device) else 100):
        arrays = program_inputs(seed, shapes[seed % len(shapes)], DTYPES[dtypes])
        launches = assert_fuses_exactly(device, Program(seed, DTYPES[dtypes], **choices), arrays, f"of seed {seed}")
        joined += any(" " in each for each in launches)
    assert joined > (2 if is_software(device) else 40)


@pytest.mark.parametrize("dtypes", DTYPES)
def test_large_random_programs_do_too(device, dtypes):
    if is_software(device):
        pytest.skip("each large chain is a shader of its own")
    shapes = [(512, 1024), (3, 100_003), (5, 70, 1028)]
    for seed in range(3 if device.id == "cpu" else 9):
        arrays = program_inputs(seed, shapes[seed % len(shapes)], DTYPES[dtypes])
        assert_fuses_exactly(device, Program(seed, DTYPES[dtypes]), arrays, f"of seed {seed}")


def test_every_elementwise_function_has_its_own_bits_in_a_chain(device):
    if is_software(device):
        pytest.skip("each function alone is a shader of its own")
    steps = [lambda x, y, z: frit.gelu(x, approximate="tanh"), lambda x, y, z: frit.bias_gelu(x, y[0])]
    for each in frit.describe_operators()["operators"]:
        takes_reals = all("f32" in field["dtypes"] or field["same_dtype_as"] for field in each["inputs"])
        if each["family"] in ("elementwise", "activation") and takes_reals:
            steps.append(lambda *inputs, each=each: getattr(frit, each["name"])(*inputs[: len(each["inputs"])]))
    assert len(steps) > 45
    for dtype in (np.float32, np.float64, np.float16):
        a, b = normal((8, 1024), dtype), normal((8, 1024), dtype, seed=1)
        a[0, :6] = b[0, 3:9] = [0, -0.0, np.inf, -np.inf, np.nan, 6e4]
        assert_fuses_exactly(device, lambda a, b: [step(a * 1.1, b, a) + b for step in steps], [a, b], str(dtype))


@pytest.mark.parametrize("shape", [(19, 111), (256, 1024)], ids=str)
def test_a_chain_of_eight_steps_is_one_launch(device, shape):
    a, b = normal(shape, scale=1), normal(shape, seed=1)
    launches = assert_fuses_exactly(device, chain, [a, b])
    assert launches == ["multiply add tanh negative multiply exp multiply add"]
    expected = np.tanh(wide(a) * 0.5 + b) * np.exp(-wide(a) * a) + 1
    assert_close(frit.compile(chain)(*put(device, a, b))[0].numpy(), expected, size=2)


@pytest.mark.parametrize("shape", [(19, 111), (2, 3, 70_000)], ids=str)
def test_a_softmax_by_hand_is_three_launches(device, shape):
    if is_software(device) and shape[-1] > 1000:
        pytest.skip("each large chain is a shader of its own")
    x = normal(shape)
    assert assert_fuses_exactly(device, softmax, [x]) == ["max", "subtract exp sum", "divide"]
    powers = np.exp(wide(x))
    assert_close(frit.compile(softmax)(put(device, x))[0].numpy(), powers / powers.sum(-1, keepdims=True), f32_steps=32)


def test_each_step_is_rounded_on_its_own(device):
    """A fused multiply-add would keep the product's last bits, and f32 between the steps would keep more."""
    for dtype in (np.float32, np.float16, BF16):
        a, b = normal(1000, dtype), normal(1000, dtype, seed=1)
        step = frit.compile(lambda a, b, c: a * b + c)
        assert step.launches(*put(device, a, b, a)) == ["multiply add"]
        assert not step(*put(device, a, b, -(a * b))).numpy().any()


def test_a_smaller_step_between_the_links_does_not_cut_a_chain(device):
    def step(x, weight):
        return [(x * 2 + x) * (weight + 1) + x]

    launches = assert_fuses_exactly(device, step, [normal((5, 16)), normal(16)])
    assert launches == ["add", "multiply add multiply add"]


def test_a_chain_that_is_too_long_is_cut(device):
    def step(*terms):
        total = terms[0]
        for i in range(100):
            total = total * 0.5 + terms[i % len(terms)]
        return [total]

    assert 1 < len(assert_fuses_exactly(device, step, [normal(40, seed=seed) for seed in range(11)])) < 25


def test_decompositions_fuse_too(device):
    def step(x):
        with frit.force_decompositions():
            return [frit.silu_mul(x, x) + frit.ones_like(x)]

    assert assert_fuses_exactly(device, step, [normal((4, 33))]) == ["silu_mul full add"]


def test_what_nobody_can_see_is_not_computed(device):
    x = put(device, normal(8))
    with frit.Graph(device) as graph:
        frit.sum(frit.exp(x))
        kept = -x
    assert graph.launches() == ["negative"]
    graph.replay()
    assert kept.tolist() == (-x.numpy()).tolist()


@pytest.mark.usefixtures("no_garbage")
def test_temporaries_take_no_memory_inside_a_chain_and_share_it_outside(device):
    x = put(device, normal((64, 1024)))

    def bytes_of_graph(step):
        before = device.memory()["in_use"]
        with frit.Graph(device) as graph:
            y = x
            for _ in range(10):
                y = step(y)
        used = device.memory()["in_use"] - before
        graph.replay()
        return used, y.numpy()

    used, y = bytes_of_graph(lambda y: y + y)
    assert used < 1.5 * x.nbytes
    np.testing.assert_array_equal(y, x.numpy() * 1024)
    used, y = bytes_of_graph(lambda y: frit.flip(y) + frit.flip(y))
    assert used < 4 * x.nbytes
    np.testing.assert_array_equal(y, x.numpy() * 1024)


def test_memory_that_two_tensors_borrow_is_written_before_it_is_read():
    array = np.arange(9, dtype=np.float32)
    head, tail = frit.from_dlpack(array[:-1]), frit.from_dlpack(array[1:])
    with frit.Graph("cpu") as graph:
        head *= 2
        total = head + tail
    graph.replay()
    assert total.tolist() == [2, 6, 10, 14, 18, 22, 26, 22]


def test_a_tensor_that_is_filled_outside_the_graph_keeps_its_values(device):
    other = frit.Stream(device)
    with frit.Stream(device):
        with frit.Graph() as graph:
            table = frit.empty(4, device=device)
            with other:
                table[...] = put(device, np.arange(4, dtype=np.float32))
            other.synchronize()
            y = table + table
            del table
            frit.sort(frit.full(4, 9.0, dtype=frit.float32, device=device))  # It would take the table's memory.
        graph.replay()
        graph.replay()
        assert y.tolist() == [0, 2, 4, 6]


def test_long_decompositions_fuse_exactly_too(device):
    """They scan in place, reuse their temporaries and read floats as integers."""
    if is_software(device):
        pytest.skip("each function alone is a shader of its own")

    def function(x, indices):
        y = x * 2
        y[indices[0]] = x[:7] + 1
        sums = frit.scatter_add(frit.zeros_like(x), indices, frit.cumulative_prod(x[:, :7], 1))
        places = frit.searchsorted(frit.sort(x[0]), y) + frit.randint(0, 2**50, x.shape, seed=1, device=device)
        counts, edges = frit.histogram(y)
        return [sums, places, counts, edges, frit.quantile(y, 0.3, 0), frit.nextafter(y, x) - y, frit.diff(y, 3)]

    assert_fuses_exactly(device, function, [normal((19, 111)), np.arange(19 * 7).reshape(19, 7) % 5])
