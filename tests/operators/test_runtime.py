"""Views, streams, graphs, memory and threads."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, basic_indices

import frit
from support import blocks, reference
from support.commands import forks_beside_busy_threads
from support.tensors import assert_close, normal, put


@given(st.data(), array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=6))
def test_views_and_reshapes_follow_numpy(device, data, shape):
    array = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    index = data.draw(basic_indices(shape, allow_newaxis=True, max_dims=6))
    axes = data.draw(st.permutations(range(array[index].ndim)))
    view, expected = frit.permute_dims(put(device, array)[index], axes), array[index].transpose(axes)
    np.testing.assert_array_equal(view.numpy(), expected, strict=True)
    other = data.draw(st.permutations([*expected.shape, 1]))
    np.testing.assert_array_equal(frit.reshape(view, other).numpy(), expected.reshape(other))


def test_a_graph_replays_on_the_values_of_the_moment(device, path):
    stream, weight = frit.Stream(device), normal((24, 24), scale=0.3)
    with stream:
        x, y = frit.zeros((12, 24), device=device), frit.zeros((12, 24), device=device)
        tensor = put(device, weight)
        graph = stream.capture(lambda: frit.softmax(frit.linear(frit.rms_norm(x), tensor), out=y))
        assert not y.numpy().any(), "capturing ran the operators"
        for seed in range(3):
            values = normal((12, 24), seed=seed)
            frit.copy(put(device, values), out=x)
            frit.full((12, 24), 9.0, device=device)  # It would take the graph's temporaries, were they free.
            graph.replay()
            assert_close(y.numpy(), reference.softmax(reference.rms_norm(values) @ weight.T), f32_steps=64)


def test_reading_during_capture_is_an_error_that_leaves_the_stream_usable(device):
    stream = frit.Stream(device)
    with stream:
        x = frit.ones(3, device=device)
        with pytest.raises(RuntimeError, match="cannot read to the host while the stream is capturing"):
            stream.capture(x.numpy)
        assert frit.add(x, x).numpy().tolist() == [2, 2, 2]


def test_capture_leaves_other_threads_alone(device):
    stream = frit.Stream(device)

    def compute():
        with stream:
            results.append(frit.ones(2, device=device).numpy().tolist())

    results = []
    with ThreadPoolExecutor(1) as other:
        stream.capture(lambda: other.submit(compute).result())
    assert results == [[1, 1]]


def test_an_ended_stream_leaves_its_memory_to_the_next(device):
    reserved = []
    for _ in range(3):
        with frit.Stream(device):
            frit.zeros(1 << 20, device=device)
        reserved.append(device.memory()["reserved"])
    assert reserved[2] <= reserved[0]


def test_one_stream_can_wait_for_another(device):
    first, second = frit.Stream(device), frit.Stream(device)
    with first:
        x = frit.zeros(1 << 20, device=device)
        one = frit.ones(1, device=device)
        for _ in range(50):
            frit.add(x, one, out=x)
    second.wait_for(first)
    with second:
        assert (x.numpy() == 50).all()


def test_a_tensor_may_be_freed_while_queued_work_still_reads_it(device):
    x = frit.ones(1 << 22, device=device)
    total = frit.sum(x)
    del x
    device.trim()
    frit.zeros(1 << 22, device=device)
    assert total.item() == 1 << 22


def test_large_strided_arrays_go_up_and_come_back(device):
    array = np.arange(3 * (5 << 20), dtype=np.int32).reshape(-1, 3)[::-1, 1]
    np.testing.assert_array_equal(put(device, array).numpy(), array)


@pytest.mark.usefixtures("no_garbage")
def test_exhausted_memory_leaves_the_device_usable(device):
    before = device.memory()
    device.set_memory_limit(before["in_use"] + (8 << 20))
    try:
        with pytest.raises(MemoryError, match=f"{device.id} is out of memory"):
            frit.zeros(4 << 20, device=device)
        for size in range(1 << 20, 3 << 19, 1 << 16):  # These fit only if cached blocks are given up.
            assert frit.ones(size, device=device)[-1].numpy() == 1
    finally:
        device.set_memory_limit(before["limit"])
    assert device.memory()["in_use"] <= before["in_use"]


def test_threads_that_share_a_device_get_the_same_bits(device):
    x, (weight, _) = put(device, normal((5, 512))), blocks.weight(device, "q4_k", (512, 512))

    def work(_):
        return frit.softmax(frit.linear(frit.rms_norm(x), weight)).numpy().tobytes()

    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(work, range(200))) == {work(0)}


def run_python(code, **environment):
    result = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True, timeout=120
    )
    return result.stdout + result.stderr


@forks_beside_busy_threads
def test_a_child_that_is_forked_while_other_threads_work_can_compute():
    code = """
import os, signal, threading, frit
frit.set_thread_count(3)
x = frit.ones(1 << 20)
def work():
    while True:
        x + x, frit.zeros(8, device="cpu"), x.device.trim()
for _ in range(2):
    threading.Thread(target=work, daemon=True).start()
results = set()
for _ in range(20):
    if os.fork() == 0:
        signal.alarm(20)
        os._exit(int(frit.sum(x + frit.ones(1, device="cpu"))) >> 20)
    results.add(os.waitstatus_to_exitcode(os.wait()[1]))
print(results, flush=True)
os._exit(0)
"""
    assert run_python(code, PYTHONWARNINGS="ignore") == "{2}\n"


def test_a_prompt_multiplies_on_the_cpu_when_a_small_signal_stack_rules_out_amx():
    code = """
import ctypes, frit
stack = ctypes.create_string_buffer(8192)
assert ctypes.CDLL(None).sigaltstack((ctypes.c_size_t * 3)(ctypes.addressof(stack), 0, len(stack)), None) == 0
x = frit.ones((64, 32), device="cpu")
print(round(float(frit.mean(frit.linear(x, frit.pack(frit.quantize(x, frit.q8_0)))))))
"""
    assert run_python(code) == "32\n"


def test_importing_frit_never_asks_for_torch():
    code = """
import sys
class Spy:
    def find_spec(self, name, *_):
        asked.add(name)
asked = set()
sys.meta_path.insert(0, Spy())
import frit
repr(frit.ones(2) + 1)
print("torch" in asked, "numpy" in asked)
"""
    assert run_python(code) == "False True\n"


def test_a_thread_may_end_inside_stream_blocks():
    code = """
import threading, frit
def suspended():
    with frit.Stream():
        yield
kept = []
for _ in range(20):
    thread = threading.Thread(target=lambda: [(kept.append(suspended()), next(kept[-1])) for _ in range(3)])
    thread.start()
    thread.join()
print(len(kept))
"""
    assert run_python(code) == "60\n"


def test_a_faulty_default_device_is_named():
    assert "FRIT_DEVICE: unknown device 'gpu'" in run_python("import frit; frit.ones(1)", FRIT_DEVICE="gpu")
