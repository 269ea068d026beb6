"""Each context costs a GPU hundreds of megabytes, so a process opens one only where it works."""

import pytest

import frit
from support.commands import run_python


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
@pytest.mark.parametrize("ordinal", [0, 1])
def test_only_the_gpu_in_use_gets_a_context(device, ordinal):
    count = sum(each.id.startswith("cuda") for each in frit.devices())
    if ordinal >= count:
        pytest.skip("it takes two CUDA devices")
    code = f"""
        import ctypes, threading, frit
        def show_contexts():
            driver, flags, active = ctypes.CDLL("libcuda.so.1"), ctypes.c_uint(), ctypes.c_int()
            opened = []
            for each in range({count}):
                assert driver.cuDevicePrimaryCtxGetState(each, ctypes.byref(flags), ctypes.byref(active)) == 0
                opened += [each] * active.value
            print(opened)
        def work():
            x = frit.ones((64, 64), device="cuda:{ordinal}")
            with frit.Stream(x.device), frit.Graph(x.device) as graph:
                x @ x
            graph.replay()
            (x @ x).numpy()
            x.device.trim()
        frit.devices()
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
        work()
        show_contexts()
    """
    assert run_python(code) == f"[{ordinal}]\n"
