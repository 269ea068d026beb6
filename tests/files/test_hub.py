"""Downloads, from a hub that these tests run on this machine."""

import hashlib
import json
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import frit
from support import program

NAME = "owner/tiny"
COMMIT = "c0ffee" * 6 + "abcd"


class Handler(BaseHTTPRequestHandler):
    """As the real hub does, it sends the weights through a redirect to another host."""

    def log_message(self, *_):
        pass

    def answer(self, status, headers):
        self.send_response(status)
        for name, value in ({"Content-Length": 0} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()

    def do_GET(self):
        hub, file = self.server.hub, self.path.rpartition("/")[2]
        stored = self.server is hub.storage
        hub.requests.append((self.command, stored, self.headers["Authorization"], self.headers["Range"]))
        if hub.down:
            return self.answer(503, {})
        if self.path.startswith(f"/api/models/{NAME}/"):
            listing = json.dumps({"siblings": [{"rfilename": name} for name in hub.files]}).encode()
            self.answer(200, {"Content-Length": len(listing)})
            return self.wfile.write(listing)
        if not stored and not self.path.startswith(f"/{NAME}/resolve/"):
            return self.answer(401, {})
        if file not in hub.files:
            return self.answer(404, {"X-Repo-Commit": COMMIT})
        body = hub.files[file]
        etag = hub.etag or f'"{hashlib.sha256(body).hexdigest()}"'
        if file == "model.safetensors" and not stored:
            linked = {"X-Linked-Etag": etag, "X-Linked-Size": len(body), "X-Repo-Commit": COMMIT}
            return self.answer(302, linked | {"Location": f"http://127.0.0.1:{hub.storage.server_port}/{file}"})
        first = int(self.headers["Range"][6:-1]) if self.headers["Range"] and hub.ranges else 0
        headers = {"ETag": '"storage"'} if stored else {"ETag": etag, "X-Repo-Commit": COMMIT}
        if first:
            headers["Content-Range"] = f"bytes {first}-{len(body) - 1}/{len(body)}"
        self.answer(206 if first else 200, headers | {"Content-Length": len(body) - first})
        if self.command == "GET":
            self.wfile.write(body[first : hub.cut_at if stored else None])
            if stored and hub.stall:
                hub.stall.wait()
                hub.stall.wait()
        return None

    do_HEAD = do_GET


class Hub:
    def __init__(self, folder):
        self.files = {path.name: path.read_bytes() for path in folder.iterdir()}
        self.requests, self.cut_at, self.stall, self.etag, self.ranges = [], None, None, None, True
        self.down = False
        self.front, self.storage = (ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2))
        for server in (self.front, self.storage):
            server.hub = self
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()


@pytest.fixture
def hub(folders, tmp_path, monkeypatch):
    hub = Hub(folders["gpt2"])
    hub.cache = tmp_path / "hub/models--owner--tiny"
    hub.weights = hub.cache / "snapshots" / COMMIT / "model.safetensors"
    for name in ("HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.front.server_port}/")
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield hub
    for server in (hub.front, hub.storage):
        server.shutdown()
        server.server_close()


def test_a_download_fills_the_standard_cache_and_is_not_repeated(hub, tmp_path):
    from huggingface_hub import try_to_load_from_cache

    heard = []
    frit.Model.load(NAME, progress=lambda *report: heard.append(report))
    size = len(hub.files["model.safetensors"])
    assert ("downloading model.safetensors", size, size) in heard
    assert try_to_load_from_cache(NAME, "model.safetensors", tmp_path / "hub") == str(hub.weights)
    assert hub.weights.resolve().name == hashlib.sha256(hub.weights.read_bytes()).hexdigest()
    hub.requests.clear()
    assert frit.Model.load(NAME).generate("the", max_tokens=8)
    assert not hub.requests


def test_offline_uses_only_the_cache(hub, monkeypatch):
    frit.Tokenizer.load(NAME)
    hub.requests.clear()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert frit.Tokenizer.load(NAME).encode("a")
    with pytest.raises(OSError, match=r"no model\.safetensors on the hub or in its cache"):
        frit.Model.load(NAME)
    with pytest.raises(OSError, match="HF_HUB_OFFLINE is set"):
        frit.Model.load("owner/other")
    assert not hub.requests


def test_the_token_goes_to_the_hub_alone(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_made_up")
    frit.Model.load(NAME)
    assert {(stored, token) for _, stored, token, _ in hub.requests} == {(False, "Bearer hf_made_up"), (True, None)}
    monkeypatch.setenv("HF_TOKEN", "two\r\nLines: here")
    with pytest.raises(ValueError, match="control character"):
        frit.Model.load("owner/other")


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_download_leaves_no_file_and_resumes(hub, ranges):
    hub.cut_at = 100_000
    with pytest.raises(OSError, match=r"cannot get model\.safetensors"):
        frit.Model.load(NAME)
    assert not hub.weights.exists()
    hub.cut_at, hub.ranges = None, ranges
    hub.requests.clear()
    frit.Model.load(NAME)
    assert ("GET", True, None, "bytes=100000-") in hub.requests
    assert hub.weights.read_bytes() == hub.files["model.safetensors"]
    assert not list(hub.cache.glob("blobs/*.incomplete"))


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_an_interrupted_download_leaves_no_broken_file(hub, sent, status):
    stall = threading.Barrier(2, timeout=60)
    hub.cut_at, hub.stall = 100_000, stall
    process = program.start("run", NAME, "-p", "the")
    stall.wait()
    process.send_signal(sent)
    process.communicate(timeout=60)
    hub.cut_at = hub.stall = None
    stall.wait()
    assert (process.returncode, hub.weights.exists()) == (status, False)
    program.run("run", NAME, "-p", "the", "-n", 1)
    assert hub.weights.read_bytes() == hub.files["model.safetensors"]


def test_a_refusal_suggests_its_causes(hub):
    with pytest.raises(OSError, match=r"owner/private: .*HTTP 401.*HF_TOKEN"):
        frit.Model.load("owner/private")


@pytest.mark.parametrize("name", ["../up", "owner/na me", "owner/a?b=c", "a/b/c", "owner/x#y"])
def test_an_odd_name_never_reaches_a_url(hub, name):
    with pytest.raises(OSError, match="not a hub name"):
        frit.Model.load(name)
    assert not hub.requests


def test_an_odd_etag_never_reaches_a_path(hub):
    hub.etag = '"../../elsewhere"'
    with pytest.raises(OSError, match="no usable commit and etag"):
        frit.Model.load(NAME)
    assert not hub.cache.exists()


def test_a_cached_model_works_while_the_hub_is_down(hub):
    frit.Model.load(NAME)
    for marker in hub.cache.glob(".no_exist/*/*"):
        marker.unlink()
    hub.down = True
    assert frit.Model.load(NAME).generate("the", max_tokens=8)


def test_a_name_can_pick_a_gguf_file_by_its_quantisation(hub, llama_gguf):
    hub.files = {"tiny-Q4_K_M.gguf": llama_gguf.read_bytes(), "tiny.IQ4_K_M.gguf": b"", "mmproj-Q4_K_M.gguf": b""}
    with pytest.raises(OSError, match=r"0 GGUF files have 'Q8_0'.*tiny-Q4_K_M\.gguf"):
        frit.Model.load(f"{NAME}:Q8_0")
    assert frit.Model.load(f"{NAME}:q4_k_m").architecture == "llama"
    hub.down = True
    assert frit.Model.load(f"{NAME}:Q4_K_M").architecture == "llama"


@pytest.mark.parametrize("file", ["../../x-Q4_0.gguf", "/x-Q4_0.gguf", "a?b-Q4_0.gguf"])
def test_a_listed_name_cannot_leave_the_cache(hub, file):
    hub.files = {file: b""}
    with pytest.raises(ValueError, match="not a plain file name"):
        frit.Model.load(f"{NAME}:Q4_0")
    assert len(hub.requests) == 1
