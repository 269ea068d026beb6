"""NPY and NPZ files, to and from NumPy."""

import io
import json
import resource
import signal
import zipfile

import numpy as np
import pytest

import frit
from support import program
from support.arrays import ELEMENTS, assert_same, values
from support.tensors import BF16, put, scattered

SHAPES = [(), (184,), (2, 0, 3), (3, 5, 7)]


def samples():
    rng = np.random.default_rng(0)
    return {f"{dtype} {shape}": values(rng, shape, dtype) for dtype in ELEMENTS for shape in SHAPES}


def npy_bytes(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def with_header(text, data=b""):
    return b"\x93NUMPY\1\0" + len(text).to_bytes(2, "little") + text.encode() + data


def zipped(members, method=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_we_read_numpys_files_in_every_order(device, tmp_path, version):
    path = tmp_path / "données d'été.NPY"
    for array in samples().values():
        swapped = [] if array.dtype == BF16 else [array.astype(array.dtype.newbyteorder(">"))]
        for stored in (array, *swapped):
            for oriented, expected in ((stored, array), (stored.T, array.T)):
                path.write_bytes(npy_bytes(oriented, version))
                assert_same(frit.load(path, device), expected)


def test_numpy_reads_our_files(device, tmp_path):
    for array in samples().values():
        frit.save(tmp_path / "x.npy", scattered(device, array) if array.ndim else put(device, array), overwrite=True)
        loaded = np.load(tmp_path / "x.npy")
        assert loaded.dtype == ("V2" if array.dtype == BF16 else array.dtype)
        assert (loaded.shape, loaded.tobytes()) == (array.shape, array.tobytes())
        assert_same(frit.load(tmp_path / "x.npy"), array)


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("empty", [False, True])
def test_npz_goes_both_ways(device, tmp_path, compress, empty):
    arrays = {} if empty else samples() | {"layers/0/wéight.npy": np.eye(3, 4).T, "": np.zeros(100_000)}
    (np.savez_compressed if compress else np.savez)(tmp_path / "theirs.npz", **arrays)
    tensors = frit.load(tmp_path / "theirs.npz", device)
    frit.save(tmp_path / "ours.npz", tensors, compress=compress)
    assert ((tmp_path / "ours.npz").stat().st_size < 800_000) == (compress or empty)
    with np.load(tmp_path / "ours.npz") as again:
        assert set(tensors) == set(again) == set(arrays)
        for name, array in arrays.items():
            assert_same(tensors[name], array)
            assert_same(tensors[name], again[name].view(array.dtype))


def test_npz_may_be_big_endian_or_a_zipped_folder_and_is_inspected(tmp_path):
    array = np.arange(6).reshape(2, 3)
    members = {"data/": b"", "data/a.NPY": npy_bytes(array.astype(">i8").T), "__MACOSX/data/._a.npy": b"junk"}
    (tmp_path / "x.npz").write_bytes(zipped(members, zipfile.ZIP_DEFLATED))
    assert_same(frit.load(tmp_path / "x.npz")["data/a"], array.T)
    listed = json.loads(program.run("inspect", tmp_path / "x.npz", "--json")[0])["tensors"]
    assert listed == [{"name": "data/a", "dtype": "i64", "shape": [3, 2], "bytes": 48}]


def test_a_header_need_not_be_spelled_as_numpy_spells_it(tmp_path):
    (tmp_path / "x.npy").write_bytes(
        with_header('{"shape":(2L,1L),"fortran_order":False,"descr":"=i2"}\n', b"\1\0\2\0")
    )
    assert frit.load(tmp_path / "x.npy").tolist() == [[1], [2]]


@pytest.mark.parametrize("name", ["x.npy", "x.safetensors"])
def test_a_shared_load_is_a_read_only_view_of_the_file(tmp_path, name):
    array, path = np.arange(1 << 20, dtype=np.float32), tmp_path / name
    frit.save(path, array if name == "x.npy" else {"x": array})
    before, in_use = path.read_bytes(), frit.Device("cpu").memory()["in_use"]
    x = frit.load(path, shared=True)
    x = x if name == "x.npy" else x["x"]
    assert frit.Device("cpu").memory()["in_use"] <= in_use
    for write in (
        lambda: x.__iadd__(1),
        lambda: x.__setitem__(slice(2), 0),
        lambda: frit.exp(x, out=x),
        lambda: x.__setitem__(..., x),
    ):
        with pytest.raises(ValueError, match="is read-only"):
            write()
    assert path.read_bytes() == before
    frit.save(path, 1 if name == "x.npy" else {}, overwrite=True)  # The old file lives on while it is mapped.
    assert_same(x, array)


GOOD = npy_bytes(np.arange(100.0))
REFUSED = [
    (npy_bytes(np.array([{}])), TypeError, "an object array (dtype '|O')"),
    (npy_bytes(np.array(["text"])), TypeError, "a string array (dtype '<U4')"),
    (npy_bytes(np.array([b"text"])), TypeError, "a string array (dtype '|S4')"),
    (npy_bytes(np.zeros(2, "f4,i4")), TypeError, "a record array"),
    (npy_bytes(np.zeros(2, "V2")), TypeError, "a record array (dtype '|V2')"),
    (npy_bytes(np.zeros(2, complex)), TypeError, "a complex array"),
    (zipped({"names.npy": npy_bytes(np.array(["a"]))}), TypeError, "array names: this is a string array"),
    (GOOD[:-1], ValueError, "the file is cut off"),
    (GOOD[:40], ValueError, "its header ends at byte 128"),
    (GOOD.replace(b"\1\0", b"\4\0", 1), ValueError, "NPY version 4"),
    (b"\x93NUMPY\2\0\xff\xff\xff\x7f", ValueError, "above the limit of 1 MiB"),
    (npy_bytes(np.zeros((1,) * 9)), ValueError, "rank 9 is above the limit of 8"),
    (with_header("{'descr':'<f8','fortran_order':False,'shape':(4294967296,4294967296)}"), ValueError, "overflows"),
    (with_header("{'descr':'<f8','fortran_order':False,'shape':(-1,)}"), ValueError, "negative extent"),
    (with_header("{'descr':'<f8','shape':()}"), ValueError, "lacks 'fortran_order'"),
    (zipped({"a.npy": GOOD})[:-30], ValueError, "the zip archive is cut off or damaged"),
    (zipped({"a.npy": GOOD}).replace(GOOD[-8:], bytes(8)), ValueError, "array a: it is damaged: CRC error"),
    (zipped({"a.npy": GOOD.replace(b"(100,)", b"(999,)")}), ValueError, "it has 928 bytes, expected 8120"),
    (zipped({"a.npy": GOOD}, zipfile.ZIP_BZIP2), ValueError, "expected it stored or deflated"),
    (zipped({"archive/data.pkl": b""}), ValueError, "such as a PyTorch checkpoint"),
]


@pytest.mark.parametrize(("content", "kind", "message"), REFUSED, ids=[row[2] for row in REFUSED])
def test_what_cannot_be_read_is_named(tmp_path, content, kind, message):
    (tmp_path / "x.npy").write_bytes(content)
    with pytest.raises(kind) as caught:
        frit.load(tmp_path / "x.npy")
    assert str(caught.value).startswith(str(tmp_path / "x.npy")) and message in str(caught.value)


@pytest.mark.parametrize(
    ("content", "message"), [(npy_bytes(np.zeros(2, ">f4")), "big-endian"), (zipped({"a.npy": GOOD}), "NPZ")]
)
def test_a_shared_load_never_copies_in_silence(tmp_path, content, message):
    (tmp_path / "x").write_bytes(content)
    with pytest.raises(ValueError, match=f"{message}.* cannot be shared"):
        frit.load(tmp_path / "x", shared=True)


@pytest.mark.parametrize(("name", "compress"), [("x.npy", False), ("x.npz", False), ("x.npz", True)])
def test_a_failed_save_keeps_the_old_file(tmp_path, name, compress):
    path, array = tmp_path / name, np.random.default_rng(0).random(300_000)
    value = array if name == "x.npy" else {"a": array}
    path.write_bytes(b"old")
    with pytest.raises(OSError, match="the file exists"):
        frit.save(path, value)
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(OSError, match="cannot write the file: File too large"):
            frit.save(path, value, overwrite=True, compress=compress)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]


@pytest.mark.large
@pytest.mark.parametrize("name", ["x.npy", "x.npz"])
def test_files_may_pass_four_gibibytes(tmp_path, name):
    path, count = tmp_path / name, 2**29 + 100
    x = frit.arange(count, device="cpu")
    frit.save(path, x if name == "x.npy" else {"a": x, "b": x[-3:]})
    del x
    try:
        theirs = np.load(path, mmap_mode="r")
        assert (theirs if name == "x.npy" else theirs["b"])[-1] == count - 1
        ours = frit.load(path, "cpu")
        assert frit.sum(ours if name == "x.npy" else ours["a"]).item() == count * (count - 1) // 2
    finally:
        path.unlink()
