"""Runs the check_*.py files, and the command line, on several ranks."""

import json
import sys
from pathlib import Path

import pytest

import frit
from support import program
from support.cached_models import SMOLLM, cached_folder
from support.launcher import LINKS, launch

HERE = Path(__file__).parent
OPERATORS = ["collectives", "tensor_parallel", "expert_parallel"]
FRIT = program.FOLDER / "frit"


def check(ranks, device, names, *options, **how):
    files = [HERE / f"check_{name}.py" for name in names]
    chosen = ["-k", device.id.split(":")[0], "-p", "no:cacheprovider", *options]
    output, _ = launch(ranks, sys.executable, "-m", "pytest", "-qx", *chosen, *files, **how)
    assert output.count(" passed") == ranks, output


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_operators_equal_the_dense_computation(device, ranks, link):
    if device.id != "cpu" and (ranks, link) != (2, "shared memory"):
        pytest.skip("a GPU's tensors take the same links as the CPU's")
    check(ranks, device, OPERATORS, link=link)


@pytest.mark.parametrize("ranks", [2, 3])
def test_split_models_give_the_logits_of_transformers(device, ranks):
    if device.id.startswith("vulkan") and ranks == 3:
        pytest.skip("two ranks are enough for software Vulkan")
    check(ranks, device, ["models"], "-m", "not network")


@pytest.mark.parametrize("ranks", [1, 2, 4])
def test_nccl_on_as_many_cuda_devices(ranks):
    if sum(each.id.startswith("cuda") for each in frit.devices()) < ranks:
        pytest.skip(f"NCCL needs {ranks} CUDA devices")
    check(ranks, frit.Device("cuda"), [*OPERATORS, "models", "nccl"], "-m", "not network", FRIT_TEST_TRANSPORT="nccl")


def test_groups_split_and_fail_clearly():
    check(3, frit.Device("cpu"), ["groups"])


@pytest.mark.network
def test_the_demo_model_gives_the_same_tokens_on_two_ranks():
    cached_folder(SMOLLM)
    check(2, frit.Device("cpu"), ["models"], "-m", "network")


def test_without_a_launcher_the_world_is_one_rank_and_mpi_is_not_loaded():
    assert (frit.Group.world().rank, frit.Group.world().size) == (0, 1)
    assert frit.all_reduce(frit.asarray([1.0, 2.0])).tolist() == [1, 2]
    assert "libfrit-mpi" not in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize(
    ("architecture", "flags"),
    [("llama", ["--tensor-parallel"]), ("mixtral", ["--expert-parallel"]), ("qwen3_moe", ["--tensor-parallel"])],
)
def test_a_chat_on_two_ranks_prints_once_what_one_process_prints(folders, architecture, flags):
    command = ["run", folders[architecture], "-n", "12", "--raw", "--device", "cpu"]
    turns = "\ufeffHéllo\r\n\nand again\n"
    output, remarks = launch(2, FRIT, *command, *flags, stdin=turns)
    assert output == program.run(*command, stdin=turns.encode())[0].replace("\r\n", "\n").replace("\r", "\n")
    assert remarks.count("as one of 2 ranks over mpi") == 1


def test_ranks_share_a_random_seed_and_standard_input(folders):
    command = [
        "run",
        folders["llama"],
        "-f",
        "-",
        "-n",
        "200",
        "--temperature",
        "1.5",
        "--stop",
        "e",
        "--device",
        "cpu",
    ]
    assert "generated" in launch(2, FRIT, *command, "--tensor-parallel", stdin="Once", FRIT_TIMEOUT="20")[1]


def test_each_rank_holds_about_half_of_the_weights(folders):
    command = ["bench", "model", folders["llama"], "-p", "4", "-n", "2", "--json", "--device", "cpu"]
    whole, half = program.run(*command)[0], launch(2, FRIT, *command, "--tensor-parallel")[0]
    assert 0.5 <= json.loads(half)["weight_bytes"] / json.loads(whole)["weight_bytes"] < 0.51


def test_a_dense_model_has_no_experts_to_deal(folders):
    _, errors = launch(2, FRIT, "run", folders["llama"], "-p", "a", "--expert-parallel", fails=True)
    assert "it is not a mixture of experts" in errors


def test_a_c_program_adopts_its_own_communicator_only_on_the_thread_that_mpi_allows():
    output = launch(3, program.FOLDER / "frit_own_communicator")[0]
    assert (output.count("ok"), output.count("adoption refused")) == (3, 3), output
    # The odd rank is alone in its group, and sends nothing.
    assert output.count("use refused") >= 2, output
