"""A keyword that a function lacks is named, in one line."""

import pytest

import frit

X = frit.ones(2, device="cpu")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: frit.rms_norm(X, epps=1), r"rms_norm\(\).* 'epps'"),
        (lambda: frit.asarray([1], devise="cpu"), r"asarray\(\).* 'devise'"),
        (lambda: frit.find_operator("softmax")(X, axes=0), r"softmax\(\).* 'axes'"),
        (lambda: frit.flip(X, axes=0), r"flip\(\).* 'axes'\. Did you mean 'axis'\?"),
        (lambda: X.to(devise="cpu"), r"Tensor\.to\(\).* 'devise'\. Did you mean 'device'\?"),
        (lambda: frit.Stream("cpu", handel=0), r"Stream\(\).* 'handel'\. Did you mean 'handle'\?"),
        (lambda: frit.Model.load("absent", devise="cpu"), r"load\(\).* 'devise'\. Did you mean 'device'\?"),
        (lambda: frit.set_thread_count(workers=1), r"set_thread_count\(\).* 'workers'\. It takes count\."),
        (lambda: frit.devices(kind="cpu"), r"devices\(\).* 'kind'\. It takes none\."),
    ],
)
def test_a_misspelt_keyword_is_named(call, message):
    with pytest.raises(TypeError, match=message) as caught:
        call()
    assert "\n" not in str(caught.value)


def test_a_known_keyword_of_the_wrong_type_is_not_called_unknown():
    with pytest.raises(TypeError, match="incompatible function arguments"):
        frit.Stream("cpu", handle="first")
