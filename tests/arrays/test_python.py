"""Python's protocols: operators, numbers, repr, buffers, DLPack, graphs and threads."""

import copy
import ctypes
import gc
import io
import operator
import pickle
import sys
import threading
import weakref

import numpy as np
import pytest

import frit
from support.arrays import ELEMENTS, assert_same, values
from support.tensors import BF16, put

NUMPY_DTYPES = [dtype for dtype in ELEMENTS if dtype != BF16]
BINARY = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and_", "or_", "xor"]


@pytest.mark.parametrize("name", [*BINARY, "eq", "ne", "lt", "le", "gt", "ge"])
def test_operators_take_tensors_arrays_lists_and_numbers_on_either_side(device, name):
    function, a, b = getattr(operator, name), np.array([[7, 2], [3, 4]]), np.array([[1, 2], [5, 3]])
    for other in (put(device, b), b, b.tolist(), *([] if name == "matmul" else [3, np.int64(3)])):
        assert_same(function(put(device, a), other), function(a, np.asarray(other)))
        assert_same(function(other, put(device, a)), function(np.asarray(other), a))


@pytest.mark.parametrize("name", BINARY)
def test_in_place_operators_write_through_views(device, name):
    function, array = (
        getattr(operator, "i" + name.rstrip("_")),
        np.array([[7, 2], [3, 4]], float if name == "truediv" else int),
    )
    x = put(device, array)
    view = x.T
    assert function(view, put(device, array)) is view
    function(array.T, array.copy())
    assert_same(x, array)


def test_in_place_operators_narrow_only_within_a_kind(device):
    x, counts = frit.ones(2, dtype=frit.float16, device=device), frit.ones(2, dtype=frit.int32, device=device)
    x += frit.ones(2, dtype=frit.float64, device=device)
    assert_same(x, np.float16([2, 2]))
    with pytest.raises(TypeError, match="divide: the result is f64, which cannot be stored in place in i32"):
        counts /= 2
    with pytest.raises(ValueError, match=r"output y has shape \[2\], expected \[3, 2\]"):
        counts += frit.ones((3, 2), dtype=frit.int32, device=device)
    assert counts.tolist() == [1, 1]


def test_a_tensor_acts_as_a_number_and_a_sequence(device):
    x = put(device, np.array([[1, -2], [3, 4]]))
    assert [(-x).tolist(), abs(x).tolist(), (~x).tolist(), (+x).tolist()] == [
        [[-1, 2], [-3, -4]],
        [[1, 2], [3, 4]],
        [[-2, 1], [-4, -5]],
        x.tolist(),
    ]
    assert (len(x), [row.tolist() for row in x], "abcd"[x[1, 0]], f"{x[0, 1] / 3:.2f}") == (2, x.tolist(), "d", "-0.67")
    assert (int(x[1, 1]), float(x[0, 0]), bool(x[0, :1]), frit.full((), 2**64 - 1, device=device).item()) == (
        4,
        1.0,
        True,
        2**64 - 1,
    )
    assert (x == None, x != "text") == (False, True)  # noqa: E711
    with pytest.raises(ValueError, match="is not one number or truth value"):
        bool(x)
    with pytest.raises(TypeError, match="rank 0 has no length"):
        iter(x[0, 0])


def test_numpy_adds_a_tensor_in_place_and_takes_it_in_its_functions(device):
    array, x = np.ones(3, np.float32), frit.ones(2, device=device)
    view = array[:2]
    view -= x
    assert array.tolist() == [0, 0, 1]
    assert isinstance(np.cbrt(x), np.ndarray) and 1 in x[None] and 2 not in x[None]


def test_python_values_lose_nothing_on_their_way_in(device):
    x = frit.asarray([2**63 + 1, 1], dtype=frit.uint64, device=device)
    assert x.tolist() == [2**63 + 1, 1]
    x[:] = [16777217.0, 3]
    x[frit.argmin(x)] = 9
    assert (x.tolist(), (x * [0.5, 0.1]).tolist()) == ([16777217, 9], [8388608.5, 0.9])
    assert frit.arange(2**63 - 2, 2**63 + 1, dtype=frit.uint64, device=device).tolist()[-1] == 2**63
    assert (frit.full(1, 2**63 - 1, device=device) < 2**63).item()
    assert (frit.zeros(1, dtype=frit.float64, device=device) + [0.1]).item() == 0.1  # noqa: RUF005


def test_repr_shows_values_as_numpy_does(device):
    where = f"device='{device.id}')"
    assert (
        repr(frit.asarray([[1.5, 2], [3, 4]], dtype=frit.bfloat16, device=device))
        == f"Tensor([[1.5, 2. ],\n        [3. , 4. ]], dtype=bfloat16, {where}"
    )
    huge = frit.broadcast_to(frit.arange(10**4, device=device), (10**8, 10**4))
    shown = np.array2string(np.broadcast_to(np.arange(10**4), huge.shape), separator=", ", prefix="Tensor(")
    assert repr(huge) == f"Tensor({shown}, shape=(100000000, 10000), dtype=int64, {where}"
    assert repr(frit.quantize(frit.ones(32, device=device), frit.q8_0)) == f"Tensor(shape=(32,), dtype=q8_0, {where}"


def test_pickling_and_copying_give_an_independent_tensor(device):
    x = frit.normal((3, 5), dtype=frit.bfloat16, device=device).T
    expected = x.numpy()
    copies = [pickle.loads(pickle.dumps(x)), copy.deepcopy(x), frit.asarray(x, copy=True)]
    x[...] = 0
    for each in copies:
        assert each.device == device
        assert_same(each, expected)


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
@pytest.mark.parametrize("share", [np.asarray, np.from_dlpack, lambda x: np.asarray(memoryview(x))])
def test_numpy_sees_the_very_memory_of_a_cpu_view(dtype, share):
    array = values(np.random.default_rng(0), (4, 6), dtype)
    x = put("cpu", array)
    seen = share(x.T[::-2])
    np.testing.assert_array_equal(seen, array.T[::-2], strict=True)
    seen[...] = 1
    assert frit.all(x[:, 1::2] == 1)
    del x
    frit.zeros((4, 6), dtype=frit.DType[dtype.name], device="cpu")  # It would take the memory, were that free.
    assert seen.all()


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
@pytest.mark.parametrize("share", [frit.from_dlpack, lambda x: frit.asarray(x, copy=False)])
def test_a_tensor_shares_and_keeps_alive_an_arrays_memory(dtype, share):
    array = np.zeros((4, 6), dtype)
    alive, x = weakref.ref(array), share(array.T[::-2])
    x[...] = 1
    assert array.tolist() == [[0, 1] * 3] * 4
    del array
    assert alive() is not None
    del x
    gc.collect()
    assert alive() is None


def test_read_only_memory_stays_read_only_both_ways():
    array = np.arange(3.0)
    array.flags.writeable = False
    x = frit.from_dlpack(array)
    with pytest.raises(ValueError, match="is read-only"):
        x += 1
    assert not np.from_dlpack(x).flags.writeable and memoryview(x).readonly
    with pytest.raises(BufferError, match="read-only"):
        x.__dlpack__()
    assert not frit.from_dlpack(array, copy=True).is_read_only


def test_a_buffer_is_refused_where_it_would_mislead():
    x = frit.arange(6, dtype=frit.uint8, device="cpu").reshape(2, 3)
    file = io.BytesIO()
    file.write(x)
    assert file.getvalue() == bytes(range(6))
    with pytest.raises(BufferError, match="not contiguous"):
        file.write(x.T)
    with pytest.raises(BufferError, match="no format"):
        memoryview(x.astype(frit.bfloat16))


def test_dlpack_round_trips_on_any_device_and_copies_when_asked(device):
    x = frit.zeros(5, dtype=frit.bfloat16, device=device)
    if device.id.startswith("vulkan"):
        with pytest.raises(BufferError, match="cannot be shared through DLPack"):
            frit.from_dlpack(x)
        x[::2] = 1
    else:
        frit.from_dlpack(x[::2])[...] = 1
        frit.from_dlpack(x, copy=True)[...] = 2
    assert np.from_dlpack(x.astype(frit.int8), device="cpu").tolist() == [1, 0, 1, 0, 1]
    with pytest.raises(TypeError, match="no dtype for DLPack's type 5 of 128 bits"):
        frit.from_dlpack(np.ones(2, complex))


def dlpack_flags(capsule):
    """They follow the version, the manager and the deleter in a DLManagedTensorVersioned."""
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return ctypes.c_uint64.from_address(pointer_of(capsule, b"dltensor_versioned") + 24).value


def test_dlpack_flags_a_copy_and_only_a_copy(device):
    x, is_copied, on_cpu = frit.ones(3, device=device), 2, (1, 0)
    assert dlpack_flags(x.__dlpack__(max_version=(1, 0), dl_device=on_cpu, copy=True)) == is_copied
    assert dlpack_flags(x.__dlpack__(max_version=(1, 0), dl_device=on_cpu)) == (0 if device.id == "cpu" else is_copied)
    assert '"dltensor"' in repr(x.__dlpack__(dl_device=on_cpu, copy=True))


def test_a_with_block_records_a_graph(device):
    x = frit.zeros(3, device=device)
    with frit.Graph(device) as graph:
        x += 1
        total = frit.sum(frit.sort(x) * 2)
        assert repr(total).startswith("Tensor(shape=()")
    assert x.tolist() == [0, 0, 0]
    for step in (1, 2):
        graph.replay()
        assert total.item() == 6 * step


def test_an_error_inside_a_graph_block_ends_the_capture(device):
    with frit.Stream(device) as stream:
        with pytest.raises(ZeroDivisionError), stream.capture() as graph:
            raise ZeroDivisionError
        assert frit.ones(1, device=device).item() == 1
    with pytest.raises(RuntimeError, match="captured nothing"):
        graph.replay()


@pytest.mark.parametrize("work", [frit.sort, lambda x: x @ x], ids=["function", "operator"])
def test_other_threads_run_during_an_operator(work):
    x, ran, gate = frit.normal((700, 700), device="cpu"), [], threading.Lock()
    before = sys.getswitchinterval()
    gate.acquire()
    other = threading.Thread(target=lambda: ran.append(gate.acquire()))
    other.start()
    sys.setswitchinterval(1000)  # Now only a call that releases the GIL lets the other thread go on.
    try:
        gate.release()
        for _ in range(500):
            if not ran:
                work(x)
        assert ran
    finally:
        sys.setswitchinterval(before)
        other.join()


def test_every_public_function_is_documented():
    names = set(frit.__all__) - {"TensorLike", *frit.DType.__members__}
    assert [name for name in names if not getattr(frit, name).__doc__] == []
