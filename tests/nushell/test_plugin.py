"""Runs the Nu scripts of this folder in each real `nu` that is installed, or in those of FRIT_TEST_NU."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import frit
from support import program

HERE = Path(__file__).parent
INSTALLED = sorted(HERE.parents[1].glob(".programs/nushell-*/bin/nu"))
SHELLS = [Path(path) for path in os.environ.get("FRIT_TEST_NU", "").split(":") if path] or INSTALLED


@pytest.fixture(params=SHELLS or [None], ids=lambda path: path.parents[1].name if path else "none")
def start_nu(request, device, llama_gguf, tmp_path):
    """Starts `nu` in an empty folder, with the plugin added as a user would add it."""
    if request.param is None:
        pytest.skip("there is no nu: install micromamba, or set FRIT_TEST_NU")
    config = tmp_path / "nushell/config.nu"
    config.parent.mkdir()
    config.write_text("$env.config.plugin_gc.default = {enabled: true, stop_after: 100ms}")
    shutil.copy(llama_gguf, tmp_path / "model.gguf")
    variables = os.environ | {"XDG_CONFIG_HOME": str(tmp_path), "FRIT_DEVICE": device.id}

    def start(*arguments, **more):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        command = [request.param, "--config", config, *arguments]
        return subprocess.Popen(command, env=variables | more, cwd=tmp_path, stdin=subprocess.DEVNULL, **pipes)

    finish(start("-c", f"plugin add '{program.FOLDER / 'nu_plugin_frit'}'"))
    return start


def finish(process):
    output = process.communicate(timeout=300)[0]
    print(output)
    assert process.returncode == 0, output


@pytest.mark.parametrize("script", ["matrix", "conversion", "lifetimes", "random"])
def test_script(start_nu, script):
    finish(start_nu(HERE / f"{script}.nu"))


def test_operators_and_every_example(start_nu):
    finish(start_nu(HERE / "operators.nu", OPERATORS=" ".join(frit._ops.__all__)))


def test_models_answer_as_in_python(start_nu, device, llama_gguf):
    model = frit.Model.load(llama_gguf, device)
    turns = [("system", "Brief"), ("user", "Hello"), ("assistant", "Hi"), ("user", "Again")]
    sampling = {"temperature": 1.5, "top_k": 30, "top_p": 0.9, "min_p": 0.05, "logit_bias": {70: 3}, "seed": 5}
    sampling |= {"repetition_penalty": 1.3, "presence_penalty": 0.5, "frequency_penalty": 0.25, "stop": ["zz", "qq"]}
    expected = {
        "texts": model.generate(["Once upon a time", "Red"], max_tokens=6),
        "chat": model.generate([{"role": r, "content": c} for r, c in turns], chat_format="chatml", max_tokens=6),
        "sampled": model.generate(["Red"], max_tokens=12, n=2, ignore_end_tokens=True, **sampling),
        "vectors": model.embed(["cat", "a dog"], pooling="mean", normalize=True, dimensions=4).tolist(),
    }
    finish(start_nu(HERE / "models.nu", EXPECTED=json.dumps(expected)))


def test_a_package_brings_commands(start_nu):
    lib = program.FOLDER.parent / "lib"
    path = {"FRIT_OPS_PATH": f"{lib}/packages:{lib}/test-packages/libfrit-ops-probe.so"}
    finish(start_nu("-c", f"plugin add '{program.FOLDER / 'nu_plugin_frit'}'", **path))
    calls = "[-4.0 6.0] | frit swish --beta 0 | is [-2.0 3.0]; [1.0] | frit total-of [[2.0] [4.0]] | is [7.0]"
    finish(start_nu("-c", f"use '{HERE}/checks.nu' *; {calls}", **path))


def test_the_benchmark_checks_its_results_and_runs(start_nu, device):
    finish(start_nu(HERE.parents[1] / "bench/nushell.nu", "--sizes", "8", "--device", device.id))


def test_ctrl_c_ends_a_command_that_waits_for_its_input(start_nu):
    process = start_nu("-c", "1.. | each {|i| if $i == 9 { print ready }; sleep 5ms; $i } | frit from-nu")
    assert process.stdout.readline() == "ready\n"
    process.send_signal(signal.SIGINT)
    # The plugin shares this pipe, so its end is the plugin's too.
    assert "interrupted" in process.communicate(timeout=60)[0].lower()


def cpu_seconds(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def test_ctrl_c_ends_a_command_that_computes(start_nu):
    source = """
        let a = frit identity 1024
        print (plugin list | where name == frit).0.pid
        $a | frit multiply $a ...(1..20000 | each { $a }) --multall
    """
    process = start_nu("-c", source, FRIT_DEVICE="cpu")
    plugin = int(process.stdout.readline())
    # The plugin is idle until Nu has made the arguments and sent the call.
    idle = cpu_seconds(plugin)
    while cpu_seconds(plugin) < idle + 0.5:
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.01)
    process.send_signal(signal.SIGINT)
    assert "interrupted" in process.communicate(timeout=60)[0].lower()
