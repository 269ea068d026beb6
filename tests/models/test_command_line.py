import json
import signal
import sys

import gguf
import pytest

import frit
from support import program, tiny_models
from support.commands import run
from support.outside import check_example


@pytest.fixture(scope="module")
def reciter(tmp_path_factory):
    """In a chat, its answer starts from the line break after "assistant"."""
    return tiny_models.write_reciter(tmp_path_factory.mktemp("reciter"), "A\nOk🦊")


def test_run_prints_only_the_text(device, reciter):
    output, errors = program.run("run", reciter, "-p", "hello", "--device", device)
    assert output == "Ok🦊\n"
    assert f"on {device.id}" in errors
    assert "tokens/s" in errors


def test_the_python_package_hands_over_to_the_program(reciter):
    assert "Ok🦊" in run(sys.executable, "-m", "frit", "run", reciter, "hello", FRIT_DEVICE="cpu")
    assert "absent.gguf" in run(sys.executable, "-m", "frit", "inspect", "./absent.gguf", fails=True)


def test_run_can_skip_the_chat_format_and_stop_early(reciter):
    assert program.run("run", reciter, "-p", "A", "--raw", "-n", 2)[0] == "\nO\n"
    assert program.run("run", "--stop", "k", reciter, "-p", "")[0] == "O\n"
    assert "the context is full" in program.run("run", reciter, "-p", "A", "--raw", "--context", 3)[1]


def test_each_line_of_input_is_a_turn(reciter):
    assert program.run("run", reciter, stdin=b"\xef\xbb\xbfone\r\n\r\ntwo")[0] == "Ok🦊\n" * 2


def test_a_prompt_may_come_from_a_file_or_a_pipe(reciter, tmp_path):
    (tmp_path / "prompt.txt").write_text("two\nlines, then A", encoding="utf-8-sig")
    for file in (tmp_path / "prompt.txt", "-"):
        assert program.run("run", reciter, "--raw", "--file", file, stdin=b"two\nlines, then A")[0] == "\nOk🦊\n"


def test_ctrl_c_stops_generation(tmp_path):
    folder = tiny_models.write_folder(tmp_path, "llama", eos_token_id=None, max_position_embeddings=100_000)
    process = program.start("run", folder, "-p", "the", "--raw", "--context", 100_000, "--temperature", 1)
    process.stdin.close()
    process.stdin = None
    process.stdout.read(1)
    process.send_signal(signal.SIGINT)
    assert b"interrupted" in process.communicate(timeout=60)[1]
    assert process.returncode == 130


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_tokenize_reads_text_as_it_was_saved(folders, tmp_path, encoding):
    text = "the 🦊 naïve\r\n"
    (tmp_path / "mon texte.TXT").write_bytes(text.encode(encoding))
    expected = frit.Tokenizer.load(folders["gpt2"]).encode(text)
    for file in (tmp_path / "mon texte.TXT", "-"):
        output, _ = program.run(
            "tokenize", folders["gpt2"], "--file", file, "--no-special", stdin=text.encode(encoding)
        )
        assert json.loads(output) == expected


def test_inspect_lists_a_file(llama_gguf):
    report = json.loads(program.run("inspect", llama_gguf, "--json")[0])
    assert (report["format"], report["metadata"]["llama.block_count"]) == ("GGUF v3", 2)
    assert {"name": "output.weight", "dtype": "f32", "shape": [400, 256], "bytes": 409_600} in report["tensors"]
    assert "[400 values]" in program.run("inspect", llama_gguf)[0]


def test_every_backend_is_listed_or_explained():
    hidden = {"CUDA_VISIBLE_DEVICES": "", "VK_DRIVER_FILES": "/none.json", "VK_ICD_FILENAMES": "/none.json"}
    report = json.loads(program.run("devices", "--json", **hidden)[0])
    assert [each["id"] for each in report["devices"]] == ["cpu"]
    assert [each["backend"] for each in report["absent"]] == ["cuda", "vulkan"]
    assert all(each["reason"] in program.run("devices", **hidden)[0] for each in report["absent"])


def test_ops_lists_every_operator_as_supported():
    report = json.loads(program.run("ops", "--json")[0])
    assert sorted(report) == sorted(frit._ops.__all__)
    assert (report["linear"]["cpu"]["q4_k"], report["zeros"]["cpu"]["f32"]) == ("kernel", "decomposed")
    assert "unsupported" not in program.run("ops")[0]


def test_bench_times_every_operator(device):
    if "software" in device.features:
        pytest.skip("timing every operator takes minutes on software Vulkan")
    report = json.loads(program.run("bench", "ops", "--rows", 32, "--device", device.id, "--json")[0])
    assert {row["operator"].split()[0] for row in report} == set(frit._ops.__all__)
    assert all(row["seconds"] > 0 and row["share_of_limit"] > 0 for row in report)


def test_bench_reports_both_rates(llama_gguf):
    report = json.loads(program.run("bench", "model", llama_gguf, "-p", 9, "-n", 3, "--threads", 1, "--json")[0])
    assert report["prefill_tokens_per_second"] > 0
    assert report["decode_tokens_per_second"] > 0
    assert (report["threads"], report["decode_tokens"]) == (1, 3)


def test_a_profile_counts_the_calls_and_bytes_of_each_operator(llama_gguf):
    words = ["-p", 9, "-n", 2, "--depth", 4, "--sequences", 3, "--rounds", 1, "--profile", "--json"]
    report = json.loads(program.run("bench", "model", llama_gguf, *words)[0])
    gates = [each for each in gguf.GGUFReader(llama_gguf).tensors if each.name.endswith("ffn_gate.weight")]
    for work, rows in [("prefill", 9 * (len(gates) - 1) + 1), ("decode", len(gates)), ("batch", 3 * len(gates))]:
        [row] = [each for each in report[f"{work}_profile"] if each["operator"].startswith("norm_gate_up")]
        assert row["calls"] == len(gates)
        assert row["gigaflops"] * row["seconds"] * 1e9 == pytest.approx(4 * rows * gates[0].n_elements)
        assert row["gigabytes_per_second"] * row["seconds"] * 1e9 > sum(2 * each.n_bytes for each in gates)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["run", "absent.gguf", "-p", "x"], 1, "absent.gguf: there is no such file"),
        (["run", "MODEL", "-p", "x" * 700], 1, "but the context holds 600"),
        (["run", "MODEL", "-p", "x", "--device", "cuda"], 1, "device 'cuda' is not available"),
        (["run", "MODEL", "-p", "x", "--threads", 0], 1, "the thread count is 0"),
        (["run", "MODEL", "-p", "x", "--temperature", -1], 1, "temperature is -1"),
        (["run", "MODEL", "-p", "x", "-n", "many"], 2, "max-tokens"),
        (["perplexity", "MODEL", "--file", "-"], 1, "the text is not UTF-8: byte 3 is 0xe9"),
        (["dance"], 2, "dance"),
    ],
)
def test_a_mistake_gets_a_message_and_a_status(llama_gguf, arguments, status, message):
    words = [llama_gguf if word == "MODEL" else word for word in arguments]
    output, errors = program.run(*words, stdin=b"caf\xe9 " * ("-" in words), status=status, CUDA_VISIBLE_DEVICES="")
    assert not output
    assert message in errors


def test_the_examples_run(reciter):
    assert program.run(reciter, "hello", program="example_embed")[0] == "Ok🦊\n"
    check_example(program.run(program="example_plan")[0])


@pytest.mark.parametrize("words", ["-ngl 99", "--n-gpu-layers 99", "-fa on", "-hf owner/name"])
def test_a_flag_that_only_llama_cpp_has_is_refused_by_name(folders, words):
    _, refusal = program.run("run", folders["llama"], "-p", "Hello", *words.split(), status=2)
    assert f"{words.split()[0]} is not one of this command's flags" in refusal
