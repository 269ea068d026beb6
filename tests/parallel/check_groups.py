"""For three ranks."""

import time

import pytest

import frit


def test_groups_split_by_colour_in_the_order_of_their_keys(ranks):
    group = ranks.group.split(ranks.rank % 2, key=-ranks.rank)
    members = frit.all_gather(frit.asarray([ranks.rank], device=ranks.device), group=group).tolist()
    assert members == ([1] if ranks.rank == 1 else [2, 0])
    assert members[group.rank] == ranks.rank
    assert (ranks.group.local_rank, ranks.group.local_size) == (ranks.rank, 3)


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        (lambda: frit.all_reduce(frit.zeros(4)), r"rank 0 has \(.*f32 \[3\].*\), but rank 2 has \(.*f32 \[4\]"),
        (lambda: frit.all_reduce(frit.zeros(3, dtype=frit.float16)), r"rank 2 has \(.*f16 \[3\]"),
        (lambda: frit.all_reduce(frit.zeros(3), reduction="max"), r"rank 2 has \(.*max of"),
        (lambda: frit.all_gather(frit.zeros(3)), r"rank 2 has \(all_gather"),
    ],
)
def test_ranks_that_disagree_all_get_an_error_and_can_go_on(ranks, odd, message):
    with pytest.raises(ValueError, match=f"the ranks disagree: .*{message}"):
        odd() if ranks.rank == 2 else frit.all_reduce(frit.zeros(3))
    assert frit.all_reduce(frit.ones(2)).tolist() == [3, 3]


def test_a_rank_that_never_plans_times_the_others_out(ranks):
    group = ranks.group.split(0)
    if ranks.rank < 2:
        started = time.monotonic()
        with pytest.raises(RuntimeError, match=r"barrier: timed out after 0\.5 s waiting for rank 2"):
            frit.barrier(0.5, group=group)
        assert time.monotonic() - started >= 0.5
        with pytest.raises(RuntimeError, match="unusable"):
            frit.all_reduce(frit.ones(2), group=group)
        assert frit.all_reduce(frit.ones(2), group=group.without([2])).tolist() == [2, 2]
    assert int(frit.barrier()) == 3


def test_a_rank_that_never_runs_its_graph_times_the_others_out(ranks):
    group, x = ranks.group.split(0), frit.ones(10**6)
    with frit.Stream.current(ranks.device).capture() as graph:
        frit.all_reduce(x, group=group)
    group.timeout = 0.5
    if ranks.rank != 1:
        with pytest.raises(RuntimeError, match=r"timed out after 0\.5 s waiting for rank 1"):
            graph.replay()
    assert int(frit.barrier()) == 3


def test_a_group_made_again_does_not_get_the_messages_of_one_that_failed(ranks):
    failed, x = ranks.group.without([]), frit.full((1,), 100.0)
    with frit.Stream.current(ranks.device).capture() as graph:
        frit.all_reduce(x, group=failed)
    failed.timeout = 0.2
    if ranks.rank == 0:
        with pytest.raises(RuntimeError, match="timed out"):
            graph.replay()
    assert frit.all_reduce(frit.ones(1), group=ranks.group.without([])).tolist() == [3]


def test_an_argument_of_the_wrong_type_is_an_error_on_every_rank(ranks):
    with pytest.raises((TypeError, RuntimeError), match="x is None, expected a tensor"):
        frit.all_reduce(None if ranks.rank == 1 else frit.ones(1))
    assert frit.all_reduce(frit.ones(1)).tolist() == [3]


@pytest.mark.parametrize(
    ("odd", "error", "message"), [("gpt2", ValueError, "ranks disagree"), (None, OSError, "absent")]
)
def test_a_model_loads_on_all_ranks_or_on_none(ranks, folders, tmp_path, odd, error, message):
    source = folders["llama"] if ranks.rank != 1 else folders.get(odd, tmp_path / "absent.gguf")
    with pytest.raises(error, match=message):
        frit.Model.load(source, ranks.device, tensor_parallel=ranks.group)
