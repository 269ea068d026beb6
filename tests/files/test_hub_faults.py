"""Downloads when the hub, the network or the cache is at fault."""

import contextlib
import json
import shutil
import signal
import ssl
import threading

import pytest
from huggingface_hub import try_to_load_from_cache

import frit
from support import program, tiny_models
from support.commands import run
from support.mock_hub import LISTING, NAME, WEIGHTS, Request, etag_of

CUT = 100_000
CONFIG = "tokenizer_config.json"


def with_hole(body):
    return body[: CUT // 2] + bytes(4096) + body[CUT // 2 + 4096 :]


def has_whole_weights(hub):
    return hub.cached(WEIGHTS).read_bytes() == hub.files[WEIGHTS] and not list(hub.cache.glob("blobs/*.incomplete"))


def stall_once(hub):
    """The next download of the weights stops part of the way, and sets one event. It goes on at the other."""
    stalled, resume = threading.Event(), threading.Event()

    def send(write, body, first):
        hub.send_large = None
        write(body[first:CUT])
        stalled.set()
        resume.wait(60)
        with contextlib.suppress(ConnectionError):
            write(body[CUT:])

    hub.send_large = send
    return stalled, resume


@pytest.fixture
def chat_hub(hub):
    hub.files[CONFIG] = json.dumps({"chat_template": tiny_models.CHATML}).encode()
    return hub


def has_template(tokenizer):
    return "Be brief." in tokenizer.decode(tokenizer.encode_chat([{"role": "user", "content": "hi"}]))


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_download_leaves_no_file_and_resumes(hub, ranges):
    hub.send_large = lambda write, body, first: write(body[first:CUT])
    with pytest.raises(OSError, match=r"cannot get model\.safetensors"):
        frit.Model.load(NAME)
    assert not hub.cached(WEIGHTS).exists()
    hub.send_large, hub.ranges = None, ranges
    hub.requests.clear()
    frit.Model.load(NAME)
    assert Request("GET", WEIGHTS, True, None, f"bytes={CUT}-") in hub.requests
    assert has_whole_weights(hub)


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_an_interrupted_download_leaves_no_broken_file(hub, sent, status):
    stalled, resume = stall_once(hub)
    with program.start("run", NAME, "-p", "the") as process:
        process.stdin.close()
        assert stalled.wait(60)
        process.send_signal(sent)
        process.wait(60)
    resume.set()
    assert (process.returncode, hub.cached(WEIGHTS).exists()) == (status, False)
    program.run("run", NAME, "-p", "the", "-n", 1)
    assert has_whole_weights(hub)


def test_a_partial_file_with_a_hole_is_fetched_again(hub):
    partial = hub.cache / f"blobs/{etag_of(WEIGHTS, hub.files[WEIGHTS])}.incomplete"
    partial.parent.mkdir(parents=True)
    partial.write_bytes(with_hole(hub.files[WEIGHTS])[:CUT])
    frit.Model.load(NAME)
    assert has_whole_weights(hub)


def test_two_writers_whose_locks_do_not_exclude_leave_a_whole_file(hub):
    _, resume = stall_once(hub)

    def start_second_writer(task, done, _):
        if task == f"downloading {WEIGHTS}" and done == CUT and not resume.is_set():
            # The second writer then locks a different file from the first.
            shutil.rmtree(hub.cache.parent / ".locks")
            program.run("run", NAME, "-p", "the", "-n", 1)
            resume.set()

    frit.Model.load(NAME, progress=start_second_writer)
    assert resume.is_set() and has_whole_weights(hub)


def test_a_file_that_always_arrives_damaged_is_an_error(hub):
    hub.send_large = lambda write, body, first: write(with_hole(body)[first:])
    with pytest.raises(OSError, match=r"model\.safetensors was downloaded 3 times, and never had the size and hash"):
        frit.Model.load(NAME)
    assert not hub.cached(WEIGHTS).exists()


def test_a_file_that_is_damaged_in_the_cache_is_never_run(hub, monkeypatch):
    frit.Model.load(NAME)
    hub.cached(WEIGHTS).write_bytes(with_hole(hub.files[WEIGHTS]))
    with monkeypatch.context() as changes, pytest.raises(OSError, match=r"model\.safetensors is damaged in the cache"):
        changes.setenv("HF_HUB_OFFLINE", "1")
        frit.Model.load(NAME)
    frit.Model.load(NAME)
    assert has_whole_weights(hub)


@pytest.mark.parametrize("lists", [True, False])
def test_a_404_that_is_not_the_hubs_own_is_not_remembered(chat_hub, lists):
    chat_hub.lists = lists
    chat_hub.faults["HEAD", CONFIG] = [(404, {})]
    first = frit.Tokenizer.load(NAME)
    assert try_to_load_from_cache(NAME, CONFIG, chat_hub.cache.parent) in (None, str(chat_hub.cached(CONFIG)))
    assert has_template(frit.Tokenizer.load(NAME))
    # The list of files gives the 404 away at once.
    assert not lists or has_template(first)


def test_a_404_that_an_earlier_version_remembered_is_forgotten(chat_hub):
    frit.Tokenizer.load(NAME)
    shutil.rmtree(chat_hub.cache / ".frit", ignore_errors=True)
    chat_hub.cached(CONFIG).unlink()
    mark = chat_hub.cache / ".no_exist" / chat_hub.main / CONFIG
    mark.parent.mkdir(parents=True, exist_ok=True)
    mark.touch()
    assert has_template(frit.Tokenizer.load(NAME))
    assert not mark.exists()


@pytest.mark.parametrize("status", [408, 429, 503])
def test_a_busy_hub_is_asked_again(hub, llama_gguf, status):
    hub.publish({"x-f32.gguf": llama_gguf.read_bytes()})
    for request in [("GET", LISTING), ("HEAD", "x-f32.gguf"), ("GET", "x-f32.gguf")]:
        hub.faults[request] = [(status, {})]
    assert frit.Model.load(f"{NAME}:f32").architecture == "llama"
    assert not any(hub.faults.values())


@pytest.mark.parametrize("headers", [{"Retry-After": 500}, {"Retry-After": None}, {"RateLimit": '"api";r=0;t=500'}])
def test_the_pause_before_asking_again_can_be_cancelled(hub, headers):
    def cancel(task, *_):
        if task == "waiting to ask the hub again (HTTP 429)":
            raise KeyboardInterrupt

    hub.faults["HEAD", WEIGHTS] = [(429, headers)]
    with pytest.raises(KeyboardInterrupt):
        frit.Model.load(NAME, progress=cancel)
    assert [each.method for each in hub.requests if each.file == WEIGHTS] == ["HEAD"]


def test_a_pause_too_long_to_wait_out_is_an_error(hub):
    hub.faults["HEAD", WEIGHTS] = [(429, {"Retry-After": 7200})]
    with pytest.raises(OSError, match="HTTP 429: try again in 7200 seconds"):
        frit.Model.load(NAME)


@pytest.mark.parametrize("lists", [True, False])
def test_a_model_never_runs_without_a_template_that_the_hub_withholds(chat_hub, lists):
    chat_hub.lists = lists
    frit.Model.load(NAME)
    chat_hub.cached(CONFIG).unlink()
    chat_hub.down = 429
    with pytest.raises(OSError, match=r"HTTP 429 for tokenizer_config\.json"):
        frit.Model.load(NAME).generate("the", max_tokens=1)
    output, errors = program.run("run", NAME, "-p", "the", "-n", 1, status=1)
    assert not output and "HTTP 429" in errors


def test_a_cached_model_works_while_the_hub_is_down(hub):
    frit.Model.load(NAME)
    hub.down = 503
    assert frit.Model.load(NAME).generate("the", max_tokens=8)


def test_a_model_that_another_tool_cached_works_with_no_network(hub):
    frit.Model.load(NAME)
    shutil.rmtree(hub.cache / ".frit", ignore_errors=True)
    hub.close()
    assert frit.Model.load(NAME).generate("the", max_tokens=8)


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
def test_a_hub_is_trusted_only_once_its_certificate_is_named(hub, tmp_path, monkeypatch, variable):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    identity = ["-subj", "/CN=hub", "-addext", "subjectAltName=IP:127.0.0.1"]
    run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", *identity, "-keyout", key, "-out", certificate)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    hub.front.socket = context.wrap_socket(hub.front.socket, server_side=True)
    monkeypatch.setenv("HF_ENDPOINT", hub.url.replace("http:", "https:"))
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)

    with pytest.raises(OSError, match="the trusted certificates are those of /etc/"):
        frit.Tokenizer.load(NAME)
    assert not hub.requests
    monkeypatch.setenv(variable, str(certificate))
    assert frit.Tokenizer.load(NAME).encode("the")
