"""DLPack with PyTorch, and frit.torch. PyTorch is optional, so these are skipped where it is absent."""

import runpy
from pathlib import Path

import pytest

import frit

torch = pytest.importorskip("torch")
frit_torch = pytest.importorskip("frit.torch")


@pytest.fixture
def on(device):
    if not device.id.startswith(("cpu", "cuda")):
        pytest.skip(f"PyTorch has no {device.id}")
    return torch.device(device.id)


@pytest.fixture
def gpu(on):
    if on.type == "cpu":
        pytest.skip("it takes a GPU")
    return on


@pytest.mark.parametrize(
    "name", ["bool", "uint8", "int64", "float16", "bfloat16", "float64", "float8_e4m3fn", "float8_e5m2"]
)
def test_dlpack_shares_memory_both_ways(on, name):
    theirs = torch.zeros(4, 6, dtype=getattr(torch, name), device=on)
    ours = frit.from_dlpack(theirs.T[1::2])
    ours[...] = 1
    back = torch.from_dlpack(ours)
    assert (back.data_ptr(), back.dtype, back.stride()) == (theirs[0, 1:].data_ptr(), theirs.dtype, (2, 6))
    assert theirs.tolist() == [[0, 1] * 3] * 4


def test_dlpack_orders_the_streams(gpu, device):
    side = torch.cuda.Stream()
    for _ in range(3):
        with torch.cuda.stream(side):
            theirs = torch.zeros(1 << 20, device=gpu)
            torch.cuda._sleep(50_000_000)
            theirs += 1
            assert frit.sum(frit.from_dlpack(theirs)).item() == 1 << 20
        ours = frit.zeros(1 << 27, device=device)
        for _ in range(50):
            ours += 1
        with torch.cuda.stream(side):
            assert torch.from_dlpack(ours)[-1000:].sum().item() == 50_000


def test_memory_is_not_reused_while_the_other_library_still_reads_it(gpu, device):
    shared = torch.from_dlpack(frit.ones(1 << 20, device=device))
    torch.cuda._sleep(50_000_000)
    total = shared.sum()
    del shared
    frit.zeros(1 << 20, device=device)
    assert total.item() == 1 << 20


def calls(on, tokens=5):
    def normal(*shape):
        return torch.randn(shape, device=on)

    def cache():
        return normal(2, 2, 16, 16)

    x, w, table = normal(1, tokens, 64), normal(64), torch.tensor([[1, 0]], device=on)
    positions = torch.arange(tokens, device=on)[None]
    return {
        "silu_mul": (x, w), "add_relu": (w, x), "gelu": (x,), "bias_gelu": (x, w), "softmax": (x.mT,),
        "rms_norm": (x, w), "add_rms_norm": (x, x, w), "layer_norm": (x, w, w), "rope": (x.view(tokens, 4, 16),),
        "attention": (normal(1, 4, tokens, 16), normal(1, 2, 7, 16), normal(1, 2, 7, 32)),
        "paged_attention": (x.view(1, tokens, 4, 16), cache(), cache(), table, positions),
        "write_cache": (normal(1, tokens, 2, 16), cache(), table, positions),
        "sample": (x,), "linear": (x, normal(24, 64)), "linear_add": (x, normal(64, 64), x),
        "norm_gate_up": (x, w, normal(24, 64), normal(24, 64)), "norm_linear": (x, w, normal(24, 64)),
        "norm_qkv_rope": (x, w, normal(64, 64), normal(32, 64), normal(32, 64), cache(), cache(), table, positions,
                          normal(8)),
    }  # fmt: skip


@pytest.mark.parametrize("name", frit_torch._torch_ops.__all__)
def test_each_operator_agrees_with_frit_eagerly_and_when_traced_with_symbolic_shapes(on, name):
    function, arguments = getattr(frit_torch, name), calls(on)[name]
    ours = [frit.asarray(each) for each in arguments]

    def with_arguments(result, arguments):
        return [*(result if isinstance(result, tuple) else [] if result is None else [result]), *arguments]

    frit.seed(0)
    expected = [torch.from_dlpack(each) for each in with_arguments(getattr(frit, name)(*ours), ours)]
    for variant in (function, torch.compile(function, fullgraph=True, dynamic=True, backend="aot_eager")):
        copies = [each.clone() for each in arguments]
        frit.seed(0)
        torch.testing.assert_close(with_arguments(variant(*copies), copies), expected)


@pytest.mark.parametrize("name", frit_torch._torch_ops.__all__)
@pytest.mark.parametrize("first", [5, 16], ids=["unlike other extents", "as long as a head"])
def test_a_new_token_count_needs_no_new_trace(on, name, first):
    function, traced = getattr(frit_torch, name), []

    def zeros_like_results(*arguments):
        """Their shapes come from the trace, and not from the operator as it runs."""
        result = function(*arguments)
        results = result if isinstance(result, tuple) else [arguments[0] if result is None else result]
        return [each.new_zeros(each.shape) for each in results]

    def backend(graph, inputs):
        traced.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    torch.compiler.reset()
    compiled = torch.compile(zeros_like_results, fullgraph=True, dynamic=True, backend=backend)
    counts = []
    for tokens in (first, 3, 11, 29):
        arguments = calls(on, tokens)[name]
        torch.testing.assert_close(compiled(*arguments), zeros_like_results(*arguments))
        counts.append(len(traced))
    # PyTorch takes extents that are equal in the first call to be always equal, until it sees otherwise.
    assert counts[-1] == counts[0 if first == 5 else 1] > 0


def test_unseeded_samples_differ_in_a_compiled_function(on):
    twice = torch.compile(lambda x: (frit_torch.sample(x), frit_torch.sample(x)), fullgraph=True, backend="aot_eager")
    logits = torch.zeros(16, 64, device=on)
    assert len({tuple(each.tolist()) for _ in range(2) for each in twice(logits)}) == 4


def test_unseeded_samples_differ_in_each_replay_of_a_cuda_graph(gpu):
    logits, graph, seen = torch.zeros(16, 64, device=gpu), torch.cuda.CUDAGraph(), set()
    frit_torch.sample(logits)
    with torch.cuda.graph(graph):
        fresh, seeded = frit_torch.sample(logits), frit_torch.sample(logits, seed=5)
    for _ in range(3):
        graph.replay()
        seen.add(tuple(fresh.tolist()))
        assert seeded.tolist() == frit_torch.sample(logits, seed=5).tolist()
    assert len(seen) == 3


def test_parameters_work_without_gradients_and_a_gradient_is_refused(on):
    x, weight = torch.randn(3, 64, device=on), torch.nn.Parameter(torch.randn(64, device=on))
    with torch.no_grad():
        torch.testing.assert_close(frit_torch.rms_norm(x, weight), torch.rms_norm(x, [64], weight, 1e-6))
    with pytest.raises(RuntimeError, match=r"frit\.torch\.rms_norm has no gradient"):
        frit_torch.rms_norm(x, weight).sum().backward()
    with pytest.raises(RuntimeError, match="has no gradient"):
        torch.func.jvp(frit_torch.gelu, (x,), (x,))


def test_what_would_give_stale_or_missing_values_is_refused():
    x = torch.ones(4)
    with pytest.raises(ValueError, match="on cpu and meta"):
        frit_torch.rms_norm(x, x.to("meta"))
    with pytest.raises(RuntimeError, match="cannot keep PyTorch's tensors alive"), frit.Graph("cpu"):
        frit_torch.gelu(x)


def test_a_write_by_pytorch_to_a_shared_load_leaves_the_file_alone(tmp_path):
    frit.save(tmp_path / "x.npy", frit.zeros(4))
    torch.from_dlpack(frit.load(tmp_path / "x.npy", shared=True)).add_(1)
    assert frit.load(tmp_path / "x.npy").tolist() == [0] * 4


def test_errors_name_their_cause(on):
    x = torch.ones(2, 1, 8, device=on)
    with pytest.raises(ValueError, match=r"silu_mul: up has shape \[3\]"):
        frit_torch.silu_mul(x, x[0, 0, :3])
    with pytest.raises(ValueError, match="rope: position 9 is out of range"):
        frit_torch.rope(x, torch.tensor([0, 9], device=on), cos=x[:, 0, :4], sin=x[:, 0, :4])
        frit_torch.synchronize()


def test_results_and_workspace_come_from_pytorchs_allocator(on, device):
    x = torch.randn(64, 256, device=on)
    before = device.memory()["in_use"]
    device.set_memory_limit(0)
    try:
        with frit.force_decompositions():
            y = frit_torch.softmax(x)
    finally:
        device.set_memory_limit(device.total_memory)
    torch.testing.assert_close(y, x.softmax(-1))
    assert device.memory()["in_use"] <= before


def test_the_llama_example_gets_the_same_logits(on):
    pytest.importorskip("transformers")
    example = runpy.run_path(Path(__file__).parents[2] / "examples/torch_llama.py")
    errors = example["compare"](example["random_model"]().to(on))
    assert list(errors) == ["eager", "torch.compile", *(["CUDA graph"] if on.type == "cuda" else [])]
    assert all(0 < error < 1e-5 for error in errors.values()), errors
