"""Hub URLs and revisions, and `frit pull`, `list` and `rm`. huggingface_hub judges the cache that they leave."""

import fcntl
import json

import pytest
from huggingface_hub import scan_cache_dir, try_to_load_from_cache

import frit
from support import gguf_export, program, tekken_files
from support.mock_hub import COMMIT, NAME, WEIGHTS, etag_of

Q4, Q8 = "tiny é-Q4_K_M.gguf", "tiny-Q8_0.gguf"


@pytest.fixture
def gguf_hub(hub, llama_gguf):
    hub.publish({Q4: llama_gguf.read_bytes(), Q8: llama_gguf.read_bytes() + bytes(32), "config.json": b"{}"})
    return hub


def listed():
    return [each["name"] for each in json.loads(program.run("list", "--json")[0])]


def scanned(hub):
    """For each commit, its references and its files. The cache must be sound, and have no blob to spare."""
    scan = scan_cache_dir(hub.cache.parent)
    assert not scan.warnings
    revisions = [each for repository in scan.repos for each in repository.revisions]
    assert {file.blob_path for each in revisions for file in each.files} == set(hub.cache.parent.glob("*/blobs/*"))
    return {each.commit_hash: (set(each.refs), {file.file_name for file in each.files}) for each in revisions}


@pytest.mark.parametrize(
    "name",
    [
        f"hf.co/{NAME}",
        f"https://huggingface.co/{NAME}/",
        f"https://www.huggingface.co/{NAME}/tree/main?library=x#top",
        f"HUB/{NAME}/blob/{COMMIT}/{WEIGHTS}",
        f"{NAME}@{COMMIT}",
    ],
)
def test_a_model_may_be_named_by_url_or_commit(hub, name):
    assert frit.Model.load(name.replace("HUB", hub.url)).architecture == "gpt2"
    assert scanned(hub) == {COMMIT: (set() if COMMIT in name else {"main"}, set(hub.files))}


@pytest.mark.parametrize(
    ("name", "file"),
    [
        (f"hf.co/{NAME}:q8_0", Q8),
        (f"{NAME}@main:q8_0", Q8),
        (f"{NAME}:q8_0@main", Q8),
        (f"https://hf.co/{NAME}?show_file_info={Q8}", Q8),
        (f"https://huggingface.co/{NAME}/resolve/main/tiny%20%C3%A9-Q4_K_M.gguf?download=true", Q4),
    ],
)
def test_a_url_may_pick_a_gguf_file(gguf_hub, name, file):
    assert json.loads(program.run("inspect", name, "--json")[0])["format"] == "GGUF v3"
    assert gguf_hub.downloaded() == {file}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (f"http://127.0.0.1/{NAME}", "not a URL of the hub"),
        (f"https://huggingface.co/datasets/{NAME}", "not the URL of a model"),
        (f"hf.co/{NAME}/tree/main/onnx", "folder within a repository"),
        (f"hf.co/{NAME}/tree/%2E%2E%2Fup", "not the name of a branch"),
        (f"{NAME}@../../up", "not the name of a branch"),
        (f"{NAME}@", "not the name of a branch"),
        ("..", "not a hub name"),
    ],
)
def test_a_name_of_no_model_is_explained(hub, name, message):
    for command in ("pull", "rm"):
        assert message in program.run(command, name, status=1)[1]
    assert not hub.requests


@pytest.mark.parametrize("revision", ["v1.0", "refs/pr/1", "a#b"])
def test_a_revision_is_cached_beside_main(hub, revision):
    hub.branches[revision] = COMMIT
    hub.publish(hub.files | {"config.json": hub.files["config.json"] + b" "})
    for name in (f"{NAME}@{revision}", NAME):
        frit.Model.load(name)
    assert f"/{COMMIT}/" in try_to_load_from_cache(NAME, WEIGHTS, hub.cache.parent, revision=revision)
    assert listed() == [NAME, f"{NAME}@{revision}"]
    hub.requests.clear()
    frit.Model.load(f"{NAME}@{revision}")
    assert not hub.requests
    program.run("rm", "--yes", f"{NAME}@{revision}")
    assert scanned(hub) == {hub.main: ({"main"}, set(hub.files))}


@pytest.mark.parametrize("path", ["models/x@2.gguf", "data/x.npy"])
def test_a_mistyped_path_is_not_sent_to_the_hub(hub, path):
    assert f"{path}: there is no such file" in program.run("inspect", path, status=1)[1]
    assert not hub.requests


def test_an_unknown_revision_is_named(hub):
    assert f"{NAME}@v9: the hub has no such revision" in program.run("pull", f"{NAME}@v9", status=1)[1]


def test_inspect_takes_a_model_or_one_of_its_files(hub, folders):
    expected = program.run("inspect", folders["gpt2"] / WEIGHTS)[0]
    for name in (folders["gpt2"], NAME, f"hf.co/{NAME}/blob/main/{WEIGHTS}"):
        assert program.run("inspect", name)[0] == expected


def test_a_gguf_repository_gives_its_q4_k_m_and_says_so(gguf_hub):
    assert f"choosing {Q4}, as no quantisation was named" in program.run("run", NAME, "the", "-n", 1)[1]
    assert gguf_hub.downloaded() == {Q4}
    gguf_hub.requests.clear()
    assert frit.Tokenizer.load(NAME).encode("a")
    assert not gguf_hub.requests


def test_without_a_q4_k_m_only_a_single_file_is_chosen(hub, llama_gguf):
    hub.publish({Q8: llama_gguf.read_bytes(), "tiny-f16.gguf": b""})
    assert f"after the colon: {Q8} tiny-f16.gguf" in program.run("pull", NAME, status=1)[1]
    hub.publish({Q8: llama_gguf.read_bytes()})
    assert f"choosing {Q8}" in program.run("pull", NAME)[1]


def test_a_gguf_file_is_fetched_only_if_nothing_else_will_do(hub, llama_gguf):
    hub.publish(hub.files | {Q4: llama_gguf.read_bytes()})
    assert frit.Model.load(NAME).architecture == "gpt2"
    del hub.files[WEIGHTS]
    program.run("rm", "--yes", NAME)
    frit.Tokenizer.load(NAME)
    assert Q4 not in hub.downloaded()
    assert frit.Model.load(NAME).architecture == "llama"


@pytest.mark.parametrize("lists", [True, False])
def test_pull_fetches_all_that_a_run_needs(hub, lists):
    hub.lists = lists
    assert listed() == []
    assert program.run("pull", NAME)[0] == f"{hub.cached(WEIGHTS).parent}\n"
    hub.requests.clear()
    assert frit.Model.load(NAME).generate("the", max_tokens=8)
    assert not hub.requests
    (model,) = json.loads(program.run("list", "--json")[0])
    assert (model["commit"], model["bytes"]) == (COMMIT, scan_cache_dir(hub.cache.parent).size_on_disk)
    assert program.run("list")[0].splitlines()[1].split()[:2] == [NAME, COMMIT[:12]]


def test_pull_moves_to_the_latest_commit_once_it_is_whole(hub):
    program.run("pull", NAME)
    hub.publish(hub.files | {"config.json": hub.files["config.json"] + b" "})
    hub.faults["HEAD", WEIGHTS] = [(403, {})]
    program.run("pull", NAME, status=1)
    assert scanned(hub)[COMMIT][0] == {"main"}
    hub.requests.clear()
    program.run("pull", NAME)
    assert WEIGHTS not in hub.downloaded()
    assert listed() == [NAME, f"{NAME}@{COMMIT}"]
    program.run("rm", "--yes", f"{NAME}@{COMMIT[:12]}")
    assert scanned(hub) == {hub.main: ({"main"}, set(hub.files))}


def test_other_quantisations_outlast_a_pull_and_a_removal(gguf_hub):
    program.run("pull", f"{NAME}:Q8_0")
    first = gguf_hub.main
    gguf_hub.publish(gguf_hub.files)
    program.run("pull", NAME)
    assert listed() == [f"{NAME}:{Q4}", f"{NAME}:{Q8}"]
    program.run("rm", "--yes", f"{NAME}:q4_k_m")
    assert scanned(gguf_hub) == {first: ({f"frit/{first}"}, {Q8})}
    assert program.run("run", f"{NAME}:Q8_0", "the", "-n", 1, HF_HUB_OFFLINE=1)[0]


def test_rm_shows_what_it_will_delete_and_asks(hub):
    program.run("pull", NAME)
    for answer, message in [(b"", "--yes"), (b"\n", "nothing was deleted"), (b"no\n", "nothing was deleted")]:
        errors = program.run("rm", NAME, stdin=answer, status=1)[1]
        assert errors.startswith(f"{hub.cache}\nDelete these, and free ") and message in errors
    assert scanned(hub) == {COMMIT: ({"main"}, set(hub.files))}
    program.run("rm", f"hf.co/{NAME}", stdin=b"y\r\n", HF_HUB_CACHE=f"{hub.cache.parent}/")
    assert not hub.cache.exists()
    assert "is not in the cache" in program.run("rm", NAME, status=1)[1]


@pytest.mark.parametrize("hard_links", [0, 1])
def test_rm_takes_every_part_of_one_quantisation(gguf_hub, folders, tmp_path, hard_links):
    gguf_export.export(folders["llama"], tmp_path / "x-f32.gguf", split_max_tensors=12)
    gguf_hub.files.update({path.name: path.read_bytes() for path in tmp_path.glob("*.gguf")})
    for quantisation in ("f32", "q8_0"):
        program.run("pull", f"{NAME}:{quantisation}", HF_HUB_DISABLE_SYMLINKS=hard_links)
    assert listed() == [f"{NAME}:{Q8}", f"{NAME}:x-f32-00001-of-00002.gguf"]
    assert "2 GGUF files" in program.run("rm", "--yes", f"{NAME}:", status=1)[1]
    program.run("rm", "--yes", f"{NAME}:f32")
    assert [each.name for each in gguf_hub.cached(Q8).parent.iterdir()] == [Q8]
    assert [each.name for each in (gguf_hub.cache / "blobs").iterdir()] == [etag_of(Q8, gguf_hub.files[Q8])]


def test_rm_of_a_tag_keeps_the_commit_that_main_is_at(hub):
    hub.branches["v1"] = COMMIT
    for name in (NAME, f"{NAME}@v1"):
        program.run("pull", name)
    program.run("rm", "--yes", f"{NAME}@v1")
    assert scanned(hub) == {COMMIT: ({"main"}, set(hub.files))}


@pytest.mark.parametrize("moved", [".", "blobs", "snapshots"])
def test_rm_follows_no_link_out_of_the_cache(gguf_hub, tmp_path, moved):
    for quantisation in ("q4_k_m", "q8_0"):
        program.run("pull", f"{NAME}:{quantisation}")
    outside = (gguf_hub.cache / moved).rename(tmp_path / "outside")
    (gguf_hub.cache / moved).symlink_to(outside)
    before = set(outside.rglob("*"))
    assert "behind a link" in program.run("rm", "--yes", f"{NAME}:q8_0", status=1)[1]
    program.run("rm", "--yes", NAME)
    assert set(outside.rglob("*")) == before
    assert not list(gguf_hub.cache.parent.glob("models--*"))


def test_rm_spares_a_blob_that_another_repository_links_to(hub):
    program.run("pull", NAME)
    (other := hub.cache.parent / "models--owner--other/snapshots" / COMMIT).mkdir(parents=True)
    (other / WEIGHTS).symlink_to(hub.cached(WEIGHTS).resolve())
    assert f"{other / WEIGHTS} still uses" in program.run("rm", "--yes", NAME, status=1)[1]
    program.run("rm", "--yes", "owner/other")
    assert scanned(hub) == {COMMIT: ({"main"}, set(hub.files))}


def test_a_shared_blob_goes_with_its_last_repository(hub):
    root, digest = hub.cache.parent, "ab" * 32
    (shared := root / "blobs/ab" / digest).parent.mkdir(parents=True)
    (root / "blobs/.huggingface-shared-blobs").write_text("1\n")
    shared.write_bytes(bytes(5000))
    shared.with_suffix(".refs").write_text("models--owner--a/blobs/etag\nmodels--owner--b/blobs/etag\n")
    for folder in (root / "models--owner--a", root / "models--owner--b"):
        for link, target in [("blobs/etag", f"../../blobs/ab/{digest}"), (f"snapshots/{COMMIT}/w", "../../blobs/etag")]:
            (folder / link).parent.mkdir(parents=True)
            (folder / link).symlink_to(target)
    assert "freed 0.0 kB" in program.run("rm", "--yes", "owner/a")[1]
    assert (scan_cache_dir(root).warnings, scan_cache_dir(root).size_on_disk) == ([], 5000)
    assert "freed 5.1 kB" in program.run("rm", "--yes", "owner/b")[1]
    assert not list(shared.parent.iterdir())


def test_rm_leaves_a_model_that_is_being_downloaded(hub):
    program.run("pull", NAME)
    (hub.cache / "blobs/next.incomplete").write_bytes(b"half")
    assert "unfinished" in program.run("list")[0]
    with next((hub.cache.parent / ".locks" / hub.cache.name).iterdir()).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "another process is downloading" in program.run("rm", "--yes", NAME, status=1)[1]
    with program.start("rm", NAME) as process:
        process.stderr.readline()
        (hub.cache / "blobs/next.incomplete").write_bytes(b"a little more")
        assert b"the cache changed meanwhile" in process.communicate(b"y\n")[1]
    assert hub.cached(WEIGHTS).exists()


def test_pull_takes_a_tekken_json_where_there_is_no_tokenizer_json(hub):
    files = {name: body for name, body in hub.files.items() if name != "tokenizer.json"}
    hub.publish(files | {"tekken.json": json.dumps(tekken_files.content("v3")).encode()})
    program.run("pull", NAME)
    hub.requests.clear()
    assert frit.Tokenizer.load(NAME).encode("[INST]", add_special=False) == [3]
    assert hub.requests == []
