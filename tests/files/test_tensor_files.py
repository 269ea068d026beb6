import json
import resource
import signal
import struct

import gguf
import ml_dtypes
import numpy as np
import pytest
import safetensors
from safetensors.numpy import load_file, save_file

import frit
from support import blocks, gguf_export, program
from support.tensors import BF16, normal, scattered

ARRAYS = {
    "scalar": np.array(2.5),
    "empty": np.zeros((2, 0, 3), np.float32),
    "odd bytes": np.arange(3, dtype=np.uint8),
    "fläg": np.array([True, False]),
    "half": normal((3, 5), np.float16),
    "brain": normal(184, BF16),
    "wide": np.array([2**63 - 1, -5]),
}


def assert_same(tensors, arrays):
    assert tensors.keys() == arrays.keys()
    for name, array in arrays.items():
        np.testing.assert_array_equal(np.asarray(tensors[name]), array, strict=True)


def test_safetensors_go_both_ways(device, tmp_path):
    save_file(ARRAYS, tmp_path / "theirs.bin")
    tensors = frit.load(tmp_path / "theirs.bin", device)
    assert_same(tensors, ARRAYS)
    frit.save(tmp_path / "nôtre fichier.SafeTensors", tensors | {"half": scattered(device, ARRAYS["half"])})
    assert_same(load_file(tmp_path / "nôtre fichier.SafeTensors"), ARRAYS)


@pytest.mark.parametrize(("arrays", "metadata"), [({"x": np.ones(2)}, {}), ({}, {"by": "mé"}), ({}, {})])
def test_empty_parts_round_trip(tmp_path, arrays, metadata):
    path = tmp_path / "x.safetensors"
    frit.save(path, arrays, metadata=metadata)
    with safetensors.safe_open(path, "np") as file:
        assert (file.keys(), file.metadata() or {}) == (list(arrays), metadata)
    assert_same(frit.load(path), arrays)
    if arrays or metadata:  # The package's own writer makes invalid JSON of two empty parts.
        save_file(arrays, path, metadata)
        assert_same(frit.load(path), arrays)


def safetensors_bytes(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def entry(dtype="F32", shape=(1,), offsets=(0, 4)):
    return {"x": {"dtype": dtype, "shape": shape, "data_offsets": offsets}}


def test_misaligned_data_loads(tmp_path):
    (tmp_path / "x").write_bytes(safetensors_bytes(entry(offsets=(1, 5)), b"\0" + struct.pack("<f", 1.5)))
    assert frit.load(tmp_path / "x")["x"].numpy() == 1.5


def test_a_failed_save_keeps_the_old_file(tmp_path):
    path = tmp_path / "x.safetensors"
    frit.save(path, {"x": np.ones(2)})
    with pytest.raises(OSError, match="the file exists"):
        frit.save(path, {})
    # A limit on file size makes a write fall short, as a full disk does.
    before, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, before[1]))
    try:
        with pytest.raises(OSError, match="cannot write the file"):
            frit.save(path, {"x": np.ones(1 << 18)}, overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        signal.signal(signal.SIGXFSZ, handler)
    assert list(tmp_path.iterdir()) == [path]
    assert_same(frit.load(path), {"x": np.ones(2)})


@pytest.fixture
def small_gguf(tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "small.gguf", "test")
    writer.add_custom_alignment(64)
    writer.add_array("names", ["a", "b"])
    writer.add_tensor("blocks", blocks.random_blocks("q6_k", (2, 256)), raw_dtype=blocks.ggml_type("q6_k"))
    writer.add_tensor("last", normal((3, 5)))
    gguf_export.finish(writer)
    return tmp_path / "small.gguf"


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("padded", [False, True])
def test_gguf_loads_with_or_without_padding_at_its_end(device, small_gguf, version, padded):
    raw = small_gguf.read_bytes()
    small_gguf.write_bytes(raw[:4] + struct.pack("<I", version) + raw[8 : None if padded else -4])
    tensors = frit.load(small_gguf, device)
    np.testing.assert_array_equal(tensors["last"].numpy(), normal((3, 5)))
    np.testing.assert_array_equal(frit.to_blocks(tensors["blocks"]).numpy(), blocks.random_blocks("q6_k", (2, 256)))


def test_a_file_cut_anywhere_says_so(small_gguf, tmp_path):
    frit.save(tmp_path / "x.safetensors", ARRAYS)
    for raw in (small_gguf.read_bytes()[:-4], (tmp_path / "x.safetensors").read_bytes()):
        for length in range(1, len(raw), 3):
            (tmp_path / "cut").write_bytes(raw[:length])
            with pytest.raises(ValueError, match=r"cut: .*the file is cut off"):
                frit.load(tmp_path / "cut")


def write_with_unreadable_tensor(path):
    """Beside "odd", it has "plain", which is 0 to 2. Gives the type and the bytes of the first."""
    plain = np.arange(3, dtype=np.float32)
    if path.suffix == ".npz":
        np.savez(path, odd=np.ones(5, np.complex64), plain=plain)
        return "complex", 40
    if path.suffix == ".safetensors":
        save_file({"odd": np.ones(5, ml_dtypes.float8_e8m0fnu), "plain": plain}, path)
        return "f8_e8m0", 5
    kind = gguf.GGMLQuantizationType.TQ2_0
    odd = np.zeros((3, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
    writer = gguf.GGUFWriter(path, "test")
    writer.add_tensor("odd", odd, raw_dtype=kind)
    writer.add_tensor("plain", plain)
    gguf_export.finish(writer)
    return "tq2_0", odd.nbytes


@pytest.mark.parametrize("name", ["x.gguf", "x.safetensors", "x.npz"])
def test_a_tensor_of_an_unknown_type_does_not_keep_the_others_from_loading(tmp_path, name):
    kind, _ = write_with_unreadable_tensor(tmp_path / name)
    with pytest.warns(UserWarning, match=f"odd: .*{kind}.*1 of 2 tensors are left out"):
        tensors = frit.load(tmp_path / name)
    assert_same(tensors, {"plain": np.float32([0, 1, 2])})
    for ask in (tensors.__getitem__, tensors.get):
        with pytest.raises(TypeError, match=f"odd: .*{kind}"):
            ask("odd")
    with pytest.raises(KeyError):
        tensors["absent"]


@pytest.mark.parametrize("name", ["x.gguf", "x.safetensors", "x.npz"])
def test_inspect_gives_the_size_of_a_tensor_of_an_unknown_type(tmp_path, name):
    _, size = write_with_unreadable_tensor(tmp_path / name)
    listed = json.loads(program.run("inspect", tmp_path / name, "--json")[0])["tensors"]
    assert {each["name"]: each["bytes"] for each in listed} == {"odd": size, "plain": 12}


def gguf_with_value(value):
    return b"GGUF" + struct.pack("<IQQQ", 3, 0, 1, 1) + b"k" + value


IMPOSTORS = [
    (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n", "Git LFS pointer"),
    (b"\n<!DOCTYPE html><html>Not found</html>", "HTML"),
    (b"", "the file is empty"),
    (b"PK\3\4" + bytes(40), "zip archive"),
    (b"just some words", "not a GGUF, safetensors, NPY or NPZ file"),
    (b"GGUF\1\0\0\0" + bytes(40), "GGUF version 1"),
    (b"GGUF\0\0\0\3" + bytes(40), "big-endian"),
    (b"GGUF" + struct.pack("<IQQ", 3, 2**60, 0), "it lists 1152921504606846976 items"),
    (gguf_with_value(struct.pack("<I", 9) + struct.pack("<IQ", 9, 1) * 100), "nest deeper than the limit of 64"),
    (gguf_with_value(struct.pack("<I", 77)), "77 is no type of value"),
    (struct.pack("<Q", 2**40) + b"{}", "above the limit of 256 MiB"),
    (safetensors_bytes(b'{"a":' + b"[" * 100), "nests deeper than the limit of 64"),
    (safetensors_bytes(entry(shape=(2,)), bytes(8)), "it has 4 bytes, expected 8"),
    (safetensors_bytes(entry(shape=(2**40, 2**40))), "overflows"),
    (safetensors_bytes(entry("F8_E8M0", offsets=(0, 1)), bytes(1)), "type f8_e8m0, which frit cannot read"),
]


@pytest.mark.parametrize(("content", "message"), IMPOSTORS, ids=[message for _, message in IMPOSTORS])
def test_a_file_that_is_not_what_it_claims_says_what_it_is(tmp_path, content, message):
    (tmp_path / "model.gguf").write_bytes(content)
    with pytest.raises((ValueError, TypeError), match=f"model.gguf: .*{message}"):
        frit.load(tmp_path / "model.gguf")


def test_a_missing_file_or_a_folder_is_an_os_error(tmp_path):
    with pytest.raises(OSError, match="No such file"):
        frit.load(tmp_path / "absent")
    with pytest.raises(OSError, match="it is a folder"):
        frit.load(tmp_path)
    with pytest.raises(OSError, match=r"there is no config\.json in this folder"):
        frit.Model.load(tmp_path)
