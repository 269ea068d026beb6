"""Writing GGUF, and reading weights that are spread over several files."""

import json

import gguf
import numpy as np
import pytest
from safetensors.numpy import save_file

import frit
from support import gguf_export, program, tiny_models
from support.tensors import BF16, relative_error
from support.tiny_models import IDS


def logits(source):
    return frit.Model.load(source).logits(IDS[:20]).numpy()


@pytest.mark.parametrize(
    ("quant", "kinds", "error"),
    [
        ("f16", ["F16"] * 4, 2**-11),
        ("bf16", ["BF16"] * 4, 2**-8),
        ("Q8_0", ["Q8_0"] * 4, 2**-7),
        ("q4_0", ["Q6_K", "Q4_0", "Q4_0", "Q4_0"], 2**-3),
        ("q4_k_m", ["Q6_K", "Q4_K", "Q5_0", "Q8_0"], 2**-3),  # The down projection's rows are 288 long.
        ("q5_k_m", ["Q6_K", "Q5_K", "Q5_1", "Q8_0"], 2**-4),
        ("q6_k", ["Q6_K", "Q6_K", "Q8_0", "Q8_0"], 2**-5),
    ],
)
def test_the_gguf_package_reads_what_convert_writes(folders, llama_gguf, tmp_path, quant, kinds, error):
    program.run("convert", folders["llama"], tmp_path / "modèle.gguf", "--quant", quant)
    ours = {tensor.name: tensor for tensor in gguf.GGUFReader(tmp_path / "modèle.gguf").tensors}
    theirs = {tensor.name: tensor.data for tensor in gguf.GGUFReader(llama_gguf).tensors}
    assert ours.keys() == theirs.keys()
    for name, tensor in ours.items():
        assert relative_error(gguf.dequantize(tensor.data, tensor.tensor_type), theirs[name]) < error, name
    parts = ["output", "blk.0.attn_q", "blk.0.ffn_down", "blk.1.ffn_down"]
    assert [ours[f"{part}.weight"].tensor_type.name for part in parts] == kinds


def contents(path):
    reader = gguf.GGUFReader(path)
    keys = {key: (field.types, field.contents()) for key, field in reader.fields.items() if not key.startswith("GGUF.")}
    return keys, {each.name: gguf.dequantize(each.data, each.tensor_type) for each in reader.tensors}


@pytest.mark.parametrize("architecture", ["llama3", "gpt2", "mixtral"])
def test_a_gguf_converts_with_all_its_keys_and_tensors(folders, tmp_path, architecture):
    def add_keys(writer):
        writer.add_uint64("general.downloads", 2**40)
        writer.add_array("general.tags", ["é", "b"])

    whole = gguf_export.export(folders[architecture], tmp_path / "whole.gguf", edit=add_keys)
    gguf_export.export(folders[architecture], tmp_path / "part.gguf", edit=add_keys, split_max_tensors=8)
    frit.convert(max(tmp_path.glob("part*")), tmp_path / "q8.gguf", quant="q8_0")
    frit.convert(tmp_path / "q8.gguf", tmp_path / "q8.gguf", quant="f16", overwrite=True)
    (keys, tensors), (their_keys, theirs) = contents(tmp_path / "q8.gguf"), contents(whole)
    assert keys.pop("general.file_type")[1] == gguf.LlamaFileType.MOSTLY_F16
    assert keys.pop("general.quantization_version")[1] == gguf.GGML_QUANT_VERSION
    assert keys == their_keys
    assert tensors.keys() == theirs.keys()
    assert 0 < max(relative_error(tensors[name], theirs[name]) for name in theirs) < 2**-7


def test_a_cancelled_conversion_leaves_the_old_file(folders, tmp_path):
    def cancel(task, done, total):
        if task == "converting" and done > total / 2:
            raise InterruptedError

    path = tmp_path / "model.gguf"
    path.write_text("old")
    with pytest.raises(OSError, match="the file exists"):
        frit.convert(folders["llama"], path)
    with pytest.raises(InterruptedError):
        frit.convert(folders["llama"], path, overwrite=True, progress=cancel)
    with pytest.raises(ValueError, match="unknown quantisation 'q3'"):
        frit.convert(folders["llama"], path, quant="q3")
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


@pytest.mark.parametrize("dtype", [np.dtype(np.float16), BF16], ids=str)
def test_a_sharded_folder_of_halves_loads(tmp_path, dtype):
    tensors = {name: values.astype(dtype) for name, values in tiny_models.weights("qwen2").items()}
    whole = tiny_models.write_folder(
        tmp_path / "whole", "qwen2", {name: x.astype(np.float32) for name, x in tensors.items()}
    )
    folder = tiny_models.write_folder(tmp_path / "sharded", "qwen2")
    (folder / "model.safetensors").unlink()
    places = {name: f"model-{i % 3}.safetensors" for i, name in enumerate(tensors)}
    for shard in set(places.values()):
        save_file({name: tensors[name] for name in places if places[name] == shard}, folder / shard)
    index = folder / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": places}))
    assert relative_error(frit.Model.load(folder, dtype=frit.float32).logits(IDS[:20]).numpy(), logits(whole)) < 1e-6

    (folder / "model-1.safetensors").unlink()
    with pytest.raises(OSError, match=r"there is no model-1\.safetensors"):
        frit.Model.load(folder)
    for outside in ("../whole/model.safetensors", str(whole / "model.safetensors")):
        index.write_text(json.dumps({"weight_map": {"x": outside}}))
        with pytest.raises(ValueError, match="not a file of the model's folder"):
            frit.Model.load(folder)


def test_a_split_gguf_loads_from_any_part(folders, llama_gguf, tmp_path):
    gguf_export.export(folders["llama"], tmp_path / "model.gguf", split_max_tensors=8)
    parts = sorted(tmp_path.iterdir())
    assert len(parts) == 3
    for part in parts:
        np.testing.assert_array_equal(logits(part), logits(llama_gguf))
    parts[1].unlink()
    with pytest.raises(OSError, match=f"there is no {parts[1].name}"):
        frit.Model.load(parts[0])


def test_an_unsupported_block_format_is_named(folders, tmp_path):
    def add_divisors(writer):
        writer.add_tensor("rope_freqs.weight", np.zeros(54, np.uint8), raw_dtype=gguf.GGMLQuantizationType.TQ1_0)

    with pytest.raises(TypeError, match="has type tq1_0"):
        frit.Model.load(gguf_export.export(folders["llama"], tmp_path / "model.gguf", edit=add_divisors))
