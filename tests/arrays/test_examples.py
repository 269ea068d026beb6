"""The examples that are written for the array API standard print the same with every library."""

import math
import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def printed(capsys, device):
    if "software" in device.features:
        pytest.skip("their large tensors need many shaders of their own")

    def run(name):
        main, texts = runpy.run_path(EXAMPLES / name)["main"], []
        for arguments in (["numpy"], ["array_api_strict"], ["frit", device.id]):
            main(*arguments)
            texts.append(capsys.readouterr().out)
        assert texts[0] == texts[1] == texts[2]
        return [line.split() for line in texts[2].splitlines()]

    return run


def test_kmeans_finds_the_three_clouds(printed):
    assert [words[0] for words in printed("kmeans.py")] == ["100", "200", "300"]


def test_monte_carlo_finds_pi_and_counts_every_batch(printed):
    (_, _, estimate, _, error), *bins = printed("monte_carlo.py")
    assert abs(float(estimate) - math.pi) < 3 * float(error) < 0.02
    assert sum(int(words[2]) for words in bins) == 250
