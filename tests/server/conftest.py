import pytest

for package in "anthropic", "openai", "prometheus_client":
    pytest.importorskip(package)

from support import scripted_model, tiny_embedders  # noqa: E402
from support.server import serving  # noqa: E402


@pytest.fixture(scope="session")
def scripted(tmp_path_factory):
    return scripted_model.write(tmp_path_factory.mktemp("served") / "script")


@pytest.fixture(scope="session")
def embedders(scripted):
    files = tiny_embedders.EMBEDDERS | tiny_embedders.RERANKERS
    return [tiny_embedders.write_folder(scripted.with_name(name), files[name]) for name in ("bert", "bert reranker")]


@pytest.fixture(scope="session")
def server(scripted, folders, embedders):
    """With four models, and two keys."""
    names = ["--name", "script", "--name", "tiny/llama"]
    access = ["--api-key", "first", "--api-key", "second", "--allow-host", "frit.test"]
    access += ["--allow-origin", "https://app.test"]
    with serving(scripted, folders["llama"], *embedders, *names, *access, key="first") as running:
        yield running
