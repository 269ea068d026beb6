"""Models that are larger than their GPU."""

import contextlib

import pytest

import frit
from support import program
from support.family_models import recorded
from support.sessions import stepwise_logits
from support.tensors import relative_error
from support.tiny_models import IDS, KEPT_ROWS


@pytest.fixture
def gpu(device, request):
    if device.id == "cpu":
        pytest.skip("only a GPU offloads")
    request.getfixturevalue("no_garbage")
    return device


@contextlib.contextmanager
def budget(device, size):
    before = device.memory()
    device.set_memory_limit(before["in_use"] + int(size))
    try:
        yield
    finally:
        device.set_memory_limit(before["limit"])


def load_within(device, folder, size):
    with budget(device, size):
        return frit.Model.load(folder, device, offload=True, context=1)


def every_placement(device, folder):
    """A budget for each different one, as they come down from ample."""
    whole = frit.Model.load(folder, "cpu").weight_bytes
    sizes = [4 * whole * 0.88**step for step in range(32)]
    return {load_within(device, folder, size).placement.split(" (")[0].split(", as")[0]: size for size in sizes}


@pytest.mark.parametrize("name", ["qwen3_5", "qwen3_5_moe", "gemma4_e", "gpt_oss", "deepseek_v3"])
def test_the_logits_are_those_of_transformers_wherever_the_parts_are(gpu, family_folders, name):
    is_software = "software" in gpu.features
    if is_software and name != "qwen3_5_moe":
        pytest.skip("one family is enough for software Vulkan")
    whole, *split, none = every_placement(gpu, family_folders[name]).items()
    assert (whole[0], none[0]) == ("", "all of it is on the CPU")
    assert len(split) >= 3
    for _, size in [split[len(split) // 2]] if is_software else [*split, none]:
        model = None  # Its room would count against the next.
        model = load_within(gpu, family_folders[name], size)
        assert model.device.id == ("cpu" if size == none[1] else gpu.id)
        assert relative_error(model.logits(IDS).numpy()[KEPT_ROWS], recorded()[name]) < 1e-4, model.placement
        assert relative_error(stepwise_logits(model, IDS[:3], 1), recorded()[name][:3]) < 1e-4, model.placement
        assert relative_error(stepwise_logits(model, IDS, 510)[-1], recorded()[name][-1]) < 1e-4, model.placement


def test_experts_go_before_whole_layers(gpu, family_folders):
    parts = list(every_placement(gpu, family_folders["gpt_oss"]))
    all_experts = parts.index("the CPU has the embedding and the experts of 4 of 4 layers")
    assert any(
        "the experts of 2 of 4 layers" in each or "the experts of 3 of 4" in each for each in parts[:all_experts]
    )
    assert parts[all_experts + 1] == "the CPU has the embedding and 1 of 4 layers and the experts of 3 of 4 layers"


def test_a_second_model_leaves_the_first_the_room_for_its_cache(gpu, family_folders):
    least = every_placement(gpu, family_folders["gpt_oss"])[""]
    first = frit.Model.load(family_folders["ministral3"], gpu, offload=True, context=600)
    assert load_within(gpu, family_folders["gpt_oss"], least).placement
    del first
    assert not load_within(gpu, family_folders["gpt_oss"], least).placement


def test_a_named_device_offloads_only_if_asked(gpu, family_folders):
    with budget(gpu, 100_000), pytest.raises(MemoryError, match="out of memory"):
        frit.Model.load(family_folders["gpt_oss"], gpu)


def test_the_program_keeps_to_its_budget_and_says_what_is_where(gpu, family_folders):
    ask = ["run", family_folders["qwen3_5_moe"], "-p", "Hello", "--raw", "-n", "6", "--temp", "0", "-c", "64"]
    text, notes = program.run(*ask, "--device", gpu.id, "--gpu-memory", "1.2MB")
    assert text == program.run(*ask)[0] != ""
    assert f"and {gpu.id} the rest" in notes


def test_a_budget_needs_a_unit(family_folders):
    _, refusal = program.run("run", family_folders["lfm2"], "--gpu-memory", "8", status=2)
    assert "--gpu-memory" in refusal
    assert "unit" in refusal
