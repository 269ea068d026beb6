import pytest

for package in "anthropic", "openai", "prometheus_client":
    pytest.importorskip(package)

from support import scripted_model  # noqa: E402
from support.server import serving  # noqa: E402


@pytest.fixture(scope="session")
def scripted(tmp_path_factory):
    return scripted_model.write(tmp_path_factory.mktemp("served") / "script")


@pytest.fixture(scope="session")
def server(scripted, folders):
    """With the models "script" and "tiny/llama", and two keys."""
    names = ["--name", "script", "--name", "tiny/llama"]
    access = ["--api-key", "first", "--api-key", "second", "--allow-host", "frit.test"]
    access += ["--allow-origin", "https://app.test"]
    with serving(scripted, folders["llama"], *names, *access, key="first") as running:
        yield running
