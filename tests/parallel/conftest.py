"""The check_*.py files run in every rank at once. Each rank makes all ranks' inputs, to work out what it should get."""

import os

import pytest

import frit
from support.tensors import put


class Ranks:
    def __init__(self, device):
        self.group, self.device = frit.Group.world(), device
        if os.environ.get("FRIT_TEST_TRANSPORT") == "nccl":
            self.device = frit.Device(f"cuda:{self.group.local_rank}")
            self.group = self.group.over("nccl", self.device)
        self.rank, self.size = self.group.rank, self.group.size

    def each(self, make):
        return [make(rank) for rank in range(self.size)]

    def own(self, arrays):
        return put(self.device, arrays[self.rank])


@pytest.fixture(scope="session")
def ranks(device):
    return Ranks(device)
