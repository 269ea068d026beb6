import ctypes

import pytest

import frit


def shared_id(ranks):
    own = frit.asarray(list(frit.Group.new_id("nccl").encode()), dtype=frit.uint8, device="cpu")
    return bytes(frit.broadcast(own).tolist()).decode()


def count_ranks(ranks, group):
    assert group.transport(ranks.device) == "nccl"
    return frit.all_gather(frit.ones(1, device=ranks.device), group=group).tolist()


def test_ranks_join_by_an_id(ranks):
    group = frit.Group.join("nccl", shared_id(ranks), ranks.rank, ranks.size, ranks.device)
    assert count_ranks(ranks, group) == [1] * ranks.size


def test_a_callers_own_communicator_is_adopted(ranks):
    class Id(ctypes.Structure):
        _fields_ = [("internal", ctypes.c_ubyte * 128)]

    nccl, handle = ctypes.CDLL("libnccl.so.2"), ctypes.c_void_p()
    ctypes.CDLL("libcuda.so.1").cuCtxSetCurrent(primary_context(ranks.group.local_rank))
    name = Id.from_buffer_copy(bytes.fromhex(shared_id(ranks)))
    assert nccl.ncclCommInitRank(ctypes.byref(handle), ranks.size, name, ranks.rank) == 0
    assert count_ranks(ranks, frit.Group.adopt("nccl", handle.value)) == [1] * ranks.size
    assert nccl.ncclCommDestroy(handle) == 0


def primary_context(ordinal):
    context = ctypes.c_void_p()
    assert ctypes.CDLL("libcuda.so.1").cuDevicePrimaryCtxRetain(ctypes.byref(context), ordinal) == 0
    return context


def test_a_rank_that_never_joins_times_the_others_out(ranks, monkeypatch):
    name = shared_id(ranks)
    monkeypatch.setenv("FRIT_TIMEOUT", "2")
    with pytest.raises(RuntimeError, match="timed out after 2 s waiting for the other ranks to join"):
        frit.Group.join("nccl", name, ranks.rank, ranks.size + 1, ranks.device)
