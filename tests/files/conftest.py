import os

import pytest

from support.mock_hub import Hub


@pytest.fixture
def hub(folders, tmp_path, monkeypatch):
    """It serves a small GPT-2, and the cache starts empty."""
    hub = Hub(folders["gpt2"], tmp_path / "hub")
    for name in list(os.environ):
        if name.startswith(("HF_", "HUGGING", "TRANSFORMERS_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HF_ENDPOINT", f"{hub.url}/")
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    yield hub
    hub.close()
