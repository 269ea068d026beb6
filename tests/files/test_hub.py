"""Downloads from a hub that works: the cache, the environment, and which file a name picks."""

import hashlib
import sys

import pytest
from huggingface_hub import scan_cache_dir, try_to_load_from_cache

import frit
from support import commands, gguf_export
from support.mock_hub import LISTING, NAME, WEIGHTS


def hub_library(code):
    """Runs in its own process, because huggingface_hub reads the environment as it is imported."""
    quiet = {"HF_HUB_DISABLE_PROGRESS_BARS": 1, "HF_HUB_DISABLE_TELEMETRY": 1, "HF_HUB_DISABLE_XET": 1}
    return commands.run(sys.executable, "-c", f"from huggingface_hub import hf_hub_download\n{code}", **quiet)


def test_a_download_fills_the_standard_cache_and_is_not_repeated(hub):
    heard = []
    frit.Model.load(NAME, progress=lambda *report: heard.append(report))
    size = len(hub.files[WEIGHTS])
    assert ("downloading model.safetensors", size, size) in heard
    assert try_to_load_from_cache(NAME, WEIGHTS, hub.cache.parent) == str(hub.cached(WEIGHTS))
    assert hub.cached(WEIGHTS).resolve().name == hashlib.sha256(hub.files[WEIGHTS]).hexdigest()
    scan = scan_cache_dir(hub.cache.parent)
    assert (scan.warnings, scan.size_on_disk) == ([], sum(map(len, hub.files.values())))
    assert {each.file for each in hub.requests} == {LISTING, *hub.files}
    hub.requests.clear()
    assert frit.Model.load(NAME).generate("the", max_tokens=8)
    assert not hub.requests


def test_frit_and_huggingface_hub_use_each_others_downloads(hub):
    frit.Tokenizer.load(NAME)
    hub.requests.clear()
    hub_library(f"for file in {list(hub.files)}: hf_hub_download('{NAME}', file)")
    assert hub.downloaded() == {WEIGHTS}
    hub.requests.clear()
    assert frit.Model.load(NAME).generate("the", max_tokens=8)
    assert not hub.requests


def test_a_model_that_huggingface_hub_cached_costs_one_request(hub):
    hub_library(f"for file in {list(hub.files)}: hf_hub_download('{NAME}', file)")
    hub.requests.clear()
    for _ in range(2):
        assert frit.Model.load(NAME).generate("the", max_tokens=8)
    assert [each.file for each in hub.requests] == [LISTING]


def test_a_mirror_that_lists_no_files_is_asked_about_each_only_once(hub):
    hub.lists = False
    frit.Model.load(NAME)
    hub.requests.clear()
    assert frit.Model.load(NAME).generate("the", max_tokens=8)
    assert not hub.requests


@pytest.mark.parametrize("digest", [hashlib.sha1, hashlib.md5])
def test_a_mirror_may_have_its_own_etags(hub, digest):
    hub.etag = lambda _, body: digest(body).hexdigest()
    frit.Model.load(NAME)
    assert hub.cached(WEIGHTS).read_bytes() == hub.files[WEIGHTS]


def test_all_of_a_models_files_come_from_one_commit(hub):
    frit.Tokenizer.load(NAME)
    weights, path = hub.files[WEIGHTS], hub.cached(WEIGHTS)
    hub.publish(hub.files | {WEIGHTS: b"newer"})
    frit.Model.load(NAME)
    assert path.read_bytes() == weights


def test_offline_uses_only_the_cache(hub, monkeypatch):
    frit.Tokenizer.load(NAME)
    hub.requests.clear()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert frit.Tokenizer.load(NAME).encode("a")
    with pytest.raises(OSError, match=r"model\.safetensors is not in the cache at .*HF_HUB_OFFLINE is set"):
        frit.Model.load(NAME)
    for name in ("owner/other", "owner/other:q4_0"):
        with pytest.raises(OSError, match="HF_HUB_OFFLINE is set"):
            frit.Model.load(name)
    assert not hub.requests


@pytest.mark.parametrize(
    ("variable", "value"),
    [("HF_HOME", "~/hf"), ("HF_HOME", "$HOME/hf"), ("HF_HUB_CACHE", "~/hf/hub"), ("HF_HUB_CACHE", "${HOME}/hf/hub")],
)
def test_the_caches_path_is_expanded(hub, tmp_path, monkeypatch, variable, value):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv(variable, value)
    frit.Tokenizer.load(NAME)
    assert [each.name for each in tmp_path.iterdir()] == ["home"]
    assert try_to_load_from_cache(NAME, "tokenizer.json", tmp_path / "home/hf/hub")


def test_the_token_goes_to_the_hub_alone(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_made_up")
    frit.Model.load(NAME)
    assert {(each.to_storage, each.token) for each in hub.requests} == {(False, "Bearer hf_made_up"), (True, None)}
    monkeypatch.setenv("HF_TOKEN", "two\r\nLines: here")
    with pytest.raises(ValueError, match="control character"):
        frit.Model.load("owner/other")


TOKEN_CHOICES = [
    ({}, "Bearer hf_usual"),
    ({"HF_TOKEN_PATH": "~/other"}, "Bearer hf_other"),
    ({"HF_TOKEN_PATH": "~/absent"}, None),
    ({"HF_TOKEN_PATH": "~/other", "HF_TOKEN": "hf_variable"}, "Bearer hf_variable"),
    ({"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}, None),
    ({"HF_HUB_DISABLE_IMPLICIT_TOKEN": "true", "HF_TOKEN": "hf_variable"}, None),
]


@pytest.mark.parametrize(("variables", "sent"), TOKEN_CHOICES, ids=["+".join(row[0]) for row in TOKEN_CHOICES])
def test_the_token_is_the_one_that_huggingface_hub_sends(hub, tmp_path, monkeypatch, variables, sent):
    (tmp_path / "token").write_text("hf_usual\n")
    (tmp_path / "other").write_text("hf_other\n")
    for name, value in (variables | {"HOME": str(tmp_path)}).items():
        monkeypatch.setenv(name, value)
    frit.Tokenizer.load(NAME)
    hub_library(f"hf_hub_download('{NAME}', 'config.json')")
    assert {each.token for each in hub.requests} == {sent}


def test_a_refusal_suggests_its_causes(hub):
    with pytest.raises(OSError, match=r"owner/private: .*HTTP 401.*HF_TOKEN"):
        frit.Model.load("owner/private")


@pytest.mark.parametrize("name", ["../up", "owner/na me", "owner/a?b=c", "a/b/c", "owner/x#y"])
def test_an_odd_name_never_reaches_a_url(hub, name):
    with pytest.raises(OSError, match="not a hub name"):
        frit.Model.load(name)
    assert not hub.requests


def test_an_odd_etag_never_reaches_a_path(hub):
    hub.etag = lambda *_: "../../elsewhere"
    with pytest.raises(OSError, match="no usable commit and etag"):
        frit.Model.load(NAME)
    assert not hub.cache.exists()


def test_a_name_can_pick_a_gguf_file_by_its_quantisation(hub, llama_gguf):
    hub.publish({"tiny-Q4_K_M.gguf": llama_gguf.read_bytes(), "tiny.IQ4_K_M.gguf": b"", "mmproj-Q4_K_M.gguf": b""})
    with pytest.raises(OSError, match=r"0 GGUF files have 'Q8_0'.*tiny-Q4_K_M\.gguf"):
        frit.Model.load(f"{NAME}:Q8_0")
    assert frit.Model.load(f"{NAME}:q4_k_m").architecture == "llama"
    hub.requests.clear()
    assert frit.Model.load(f"{NAME}:Q4_K_M").architecture == "llama"
    assert not hub.requests


def test_a_whole_file_is_preferred_to_its_parts_and_any_is_picked_by_name(hub, folders, llama_gguf, tmp_path):
    gguf_export.export(folders["llama"], tmp_path / "x-q4_k_m.gguf", split_max_tensors=12)
    parts = {path.name: path.read_bytes() for path in tmp_path.glob("*.gguf")}
    assert sorted(parts) == ["x-q4_k_m-00001-of-00002.gguf", "x-q4_k_m-00002-of-00002.gguf"]
    whole = {"x-q4_k_m.gguf": llama_gguf.read_bytes(), "old/y q8_0.gguf": llama_gguf.read_bytes() + bytes(32)}
    hub.publish(parts | whole)
    for wanted, files in [(min(parts), parts), ("q4_k_m", ["x-q4_k_m.gguf"]), ("y q8_0.gguf", ["old/y q8_0.gguf"])]:
        hub.requests.clear()
        assert frit.Model.load(f"{NAME}:{wanted}").architecture == "llama"
        assert hub.downloaded() == set(files)


def test_a_quantisation_added_after_the_first_download_is_fetched(hub, llama_gguf, tmp_path, folders):
    hub.publish({"x-f32.gguf": llama_gguf.read_bytes()})
    frit.Model.load(f"{NAME}:f32")
    frit.convert(folders["gpt2"], tmp_path / "new.gguf", quant="q8_0")
    hub.publish(hub.files | {"x-q8_0.gguf": (tmp_path / "new.gguf").read_bytes()})
    assert frit.Model.load(f"{NAME}:q8_0").architecture == "gpt2"
    hub.requests.clear()
    assert [frit.Model.load(f"{NAME}:{each}").architecture for each in ("f32", "q8_0")] == ["llama", "gpt2"]
    assert not hub.requests
    (repository,) = scan_cache_dir(hub.cache.parent).repos
    # huggingface_hub prunes a revision that has no reference.
    assert [bool(each.refs) for each in repository.revisions] == [True, True]


@pytest.mark.parametrize("file", ["../../x-Q4_0.gguf", "/x-Q4_0.gguf", "a?b-Q4_0.gguf"])
def test_a_listed_name_cannot_leave_the_cache(hub, file):
    hub.publish({file: b""})
    with pytest.raises(ValueError, match="not a plain file name"):
        frit.Model.load(f"{NAME}:Q4_0")
    assert len(hub.requests) == 1
