"""A child that is forked after its parent started Vulkan gets errors, and never hangs."""

import sys
import textwrap

import numpy as np
import pytest

from support.commands import run

pytestmark = pytest.mark.parametrize("device", ["vulkan"], indirect=True)

LEAD = """
import os, signal, sys, threading, warnings, numpy as np, frit
warnings.simplefilter("ignore")
def is_child():
    if os.fork() == 0:
        signal.alarm(20)
        return True
    status = os.waitstatus_to_exitcode(os.wait()[1])
    assert status == 0, f"the child ended with {status}"
    return False
def refused(action):
    try: action()
    except RuntimeError as error: return "forked" in str(error)
    return False
"""


def run_python(code):
    return run(sys.executable, "-c", LEAD + textwrap.dedent(code))


def test_a_child_is_refused_and_can_drop_what_it_inherited_and_exit(device, tmp_path):
    np.save(tmp_path / "x.npy", np.ones(1 << 18, np.float32))
    printed = run_python(f"""
        device = frit.Device("vulkan")
        x = frit.ones(4, device=device)
        mapped = frit.load({str(tmp_path / "x.npy")!r}, device=device, shared=True)
        stream = frit.Stream(device)
        with stream.capture() as graph:
            x += 1
        queued = x + x
        if is_child():
            def capture():
                with stream.capture(): frit.add(x, 1, out=x)
            actions = [x.numpy, mapped.numpy, lambda: x + x, lambda: frit.empty(1 << 20, device=device),
                       lambda: frit.asarray([1.0], device=device), lambda: frit.Stream(device), stream.synchronize,
                       lambda: stream.has_fault, graph.replay, capture]
            print([i for i, action in enumerate(actions) if not refused(action)], frit.sum(frit.ones(3)).numpy())
            del actions, x, mapped, stream, graph, queued
            device.trim()
            sys.exit()
        if is_child():
            sys.exit()
        graph.replay()
        print(queued.numpy(), x.numpy())
    """)
    assert printed.splitlines() == ["[] 3.0", "[2. 2. 2. 2.] [2. 2. 2. 2.]"]


def test_a_child_is_refused_if_its_parent_only_listed_the_devices(device):
    printed = run_python("""
        frit.devices()
        if is_child():
            print(refused(lambda: frit.ones(4, device="vulkan").numpy()))
    """)
    assert printed.split() == ["True"]


def test_a_child_that_is_forked_before_vulkan_starts_can_use_it(device):
    printed = run_python("""
        is_child()
        print(frit.ones(1, device="vulkan").numpy())
    """)
    assert printed.split() == ["[1.]", "[1.]"]


def test_a_child_is_refused_while_other_threads_hold_the_locks(device):
    printed = run_python("""
        x, done = frit.ones(1 << 16, device="vulkan"), threading.Event()
        kept = x + x
        def work():
            while not done.is_set(): (x + x).numpy(), x.device.trim()
        workers = [threading.Thread(target=work) for _ in range(2)]
        for worker in workers: worker.start()
        try:
            for _ in range(20):
                if is_child():
                    del kept
                    os._exit(0 if refused(lambda: x + x) and refused(x.numpy) else 1)
        finally:
            done.set()
        print(kept.numpy().sum())
    """)
    assert printed.split() == ["131072.0"]
