"""Who gets in, the limits, and what clients that misbehave can cost."""

import json
import signal

import pytest

from support import program
from support.scripted_model import ENDLESS, GREET
from support.server import CHAT, chat, events, read_response, serving, wait_until

HELLO = "Hello, wörld 🦊"


def content(response):
    return json.loads(response.read())["choices"][0]["message"]["content"]


def test_a_key_is_needed_for_all_but_the_page_and_health(server):
    for key in None, "Bearer", "Bearer firs", "Bearer firstfirst", "Basic first":
        for request in ["/v1/models"], ["/metrics"], ["/nothing"], [CHAT, chat(GREET)]:
            assert "API key" in server.refusal(*request, status=401, Authorization=key)
    assert server.call("/health", Authorization=None) == {"status": "ok"}
    assert "<title>frit</title>" in server.send("/", Authorization=None).text
    assert server.call("/v1/models", Authorization=None, x_api_key="second") == server.call("/v1/models")


def test_prefixes_are_not_shared_between_keys(server):
    def cached(key):
        usage = server.call(CHAT, chat("A secret. " * 30 + GREET), Authorization=f"Bearer {key}")["usage"]
        return usage["prompt_tokens_details"]["cached_tokens"] / usage["prompt_tokens"]

    assert cached("first") < 0.1 < 0.9 < cached("first")
    assert cached("second") == 0


def test_a_foreign_host_or_origin_is_refused(server):
    for host in "evil.test", "localhost.evil.test:80", "127.0.0.1.evil.test", "192.0.2.1":
        assert "--allow-host" in server.refusal("/", status=403, Host=host, Origin=f"http://{host}")
    for origin in "https://evil.test", "null", "http://127.0.0.1:1", "https://app.test.evil.test":
        response = server.send(CHAT, chat(GREET), status=403, Origin=origin)
        assert ("--allow-origin" in response.text, response.headers["Access-Control-Allow-Origin"]) == (True, None)
    for host in "LOCALHOST:80", "[::1]:80", "frit.test":
        assert server.call("/health", Host=host, Origin=f"http://{host}") == {"status": "ok"}


def test_an_allowed_origin_gets_cors_headers(server):
    asking = {"Origin": "https://app.test", "Access_Control_Request_Headers": "authorization", "Authorization": None}
    headers = server.send(CHAT, None, "OPTIONS", **asking).headers
    assert (headers["Access-Control-Allow-Headers"], "POST" in headers["Access-Control-Allow-Methods"]) == (
        "authorization",
        True,
    )
    response = server.send(CHAT, chat(GREET, stream=True), Origin="https://app.test")
    assert (
        response.headers["Access-Control-Allow-Origin"] == headers["Access-Control-Allow-Origin"] == "https://app.test"
    )


def test_mistakes_in_the_flags_stop_it_from_starting(server, scripted):
    # The first is refused before any socket is opened.
    for flags, cause in [
        (["--host", "0.0.0.0"], "needs --api-key"),
        (["--api-key", ""], "an API key must be"),
        (["--port", server.port], "Address already in use"),
        (["--port", 0, scripted], "two models are called 'script'"),
        (["--port", 0, "--template-args", "{"], "template_args"),
    ]:
        assert cause in program.run("serve", scripted, *flags, status=1)[1]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        *[
            (each, "not valid JSON")
            for each in (b"", b"{", b"{'a': 1}", b'{"a": "\xff"}', b'{"a": "\\ud800"}', b"1e999")
        ],
        (b"[]", "not a JSON object"),
        (b"[" * 100_000, "64 levels of nesting"),
        (json.dumps(dict.fromkeys(range(1025))).encode(), "1024 members"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_malformed_json_is_a_400(server, body, cause):
    assert cause in server.refusal(CHAT, body)


def test_requests_that_are_misdirected_or_too_large_are_told_so(server):
    assert "must end in /v1" in server.refusal("/chat/completions", chat(GREET), status=404)
    assert "takes POST" in server.refusal(CHAT, status=405)
    assert "uncompressed" in server.refusal(CHAT, b"x", status=415, Content_Encoding="gzip")
    assert "16 MiB" in server.refusal(CHAT, b"", status=413, Content_Length=2**24 + 1)
    assert "16 MiB" in server.refusal(CHAT, b" " * (2**24 + 1), status=413)
    assert "16 MiB" in server.refusal(
        CHAT, b"1000001\r\n", status=413, Content_Length=None, Transfer_Encoding="chunked"
    )
    assert "32 KiB" in server.refusal("/", status=431, Cookie="x" * 100_000)
    assert "32 KiB" in server.refusal("/", status=431, **{f"X{i}": "x" * 30 for i in range(1000)})
    assert "not valid HTTP" in server.refusal("/ a b", status=400)
    assert server.call("/v1/messages", b"", status=413, Content_Length=2**30)["error"]["type"] == "request_too_large"


def test_a_connection_takes_requests_in_every_framing(server):
    body = json.dumps(chat(GREET)).encode()
    with server.connect() as connection:
        connection.sendall(server.encode(CHAT, b"\xef\xbb\xbf" + body))
        assert content(read_response(connection)) == HELLO
        chunks = b"".join(b"1\r\n%c\r\n" % byte for byte in body) + b"0\r\n\r\n"
        for byte in server.encode(f"{CHAT}?a=b", chunks, Content_Length=None, Transfer_Encoding="chunked"):
            connection.sendall(bytes([byte]))
        assert content(read_response(connection)) == HELLO
        connection.sendall(server.encode(CHAT, b"", Content_Length=len(body), Expect="100-continue"))
        assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        # The others come before the first is answered. In HTTP/1.0 a stream has no chunks.
        old = server.encode(CHAT, chat(GREET, stream=True)).replace(b"HTTP/1.1", b"HTTP/1.0")
        connection.sendall(body + server.encode("/health", None, "HEAD") + old)
        _, first, head, last = connection.makefile("rb").read().decode().split("HTTP/1.1 200 OK\r\n")
    assert (HELLO in first, head.endswith("\r\n\r\n")) == (True, True)
    assert events(last.partition("\r\n\r\n")[2])[-1] == (None, "[DONE]")


@pytest.mark.parametrize("streams", [False, True])
def test_a_client_that_leaves_stops_its_work_and_frees_its_place(scripted, streams):
    with serving(scripted, "--step-tokens", 2, "--max-requests", 2) as server:
        with server.begin(CHAT, chat(ENDLESS, stream=streams)):
            server.await_answers(running=1)
            with server.begin(CHAT, chat(GREET, stream=streams)):
                server.await_answers(running=1, waiting=1)
                assert server.send(CHAT, chat(GREET), status=429).headers["Retry-After"] == "1"
            server.await_answers(running=1)
        server.await_answers()
        assert server.metric("prompt_tokens_total") == server.call("/tokenize", chat(ENDLESS))["count"]
        assert server.metric("generated_tokens_total") < 100_000
        assert server.metric("responses_total", path=CHAT, status="429") == 1
        assert server.call(CHAT, chat(GREET))["choices"][0]["message"]["content"] == HELLO
        assert server.metric("cache_used_pages") == 0
        wait_until(lambda: server.metric("open_requests") == 0)


def test_slow_clients_are_dropped(scripted):
    with serving(scripted, "--client-timeout", 3) as server:
        unread = server.begin(CHAT, chat(ENDLESS, stream=True, n=16, logprobs=True, top_logprobs=20))
        with unread, server.connect() as silent, server.begin(CHAT, b"{", Content_Length=9) as halting:
            assert (read_response(halting).status, silent.recv(1)) == (408, b"")
            wait_until(lambda: server.metric("steps_total") > 0 and server.metric("open_requests") == 0)
            server.await_answers()


def test_connections_past_the_limit_get_429(scripted):
    with serving(scripted, "--max-connections", 2) as server, server.connect() as first, server.connect():
        assert "limit of 2 connections" in server.refusal("/health", status=429)
        first.sendall(server.encode(CHAT, chat(GREET)))
        assert content(read_response(first)) == HELLO


def test_sigterm_lets_answers_finish_and_no_prompt_is_logged(scripted):
    with serving(scripted, key="hidden", FRIT_API_KEY="hidden") as server, server.connect() as idle:
        assert "confidential" in server.refusal(CHAT, chat("confidential", chat_template_kwargs={"echo": True}))
        server.refusal("/metrics", status=401, Authorization=None)
        # Its last byte is held back, so it is surely under way at the signal.
        request = server.encode(CHAT, chat(f"confidential{ENDLESS}", max_tokens=300))
        with server.connect() as late, server.begin(CHAT, chat(ENDLESS, max_tokens=1000, stream=True)) as running:
            late.sendall(request[:-1])
            stream = read_response(running)
            server.process.terminate()
            assert idle.recv(1) == b""
            with pytest.raises(ConnectionRefusedError):
                server.connect()
            late.sendall(request[-1:])
            assert content(read_response(late)) == " and on" * 300
            assert stream.read().count(b" and on") == 1000
        server.await_exit()
    assert "confidential" not in server.log


def test_a_second_signal_drops_the_answers(scripted):
    with serving(scripted) as server, server.begin(CHAT, chat(ENDLESS)) as connection:
        server.await_answers(running=1)
        server.process.send_signal(signal.SIGINT)
        server.await_line("finishing the answers")
        server.process.send_signal(signal.SIGINT)
        assert connection.recv(1) == b""
        server.await_exit()


def test_metrics_count_tokens_and_times(server):
    names = "generated_tokens_total", "time_to_first_token_seconds_count", "request_duration_seconds_count"
    server.await_answers()
    before = [server.metric(name) for name in names]
    server.stream(CHAT, chat(GREET))
    server.await_answers()
    wait_until(lambda: [server.metric(name) - earlier for name, earlier in zip(names, before)] == [6, 1, 1])
    assert server.metric("request_duration_seconds_bucket", le="300") == server.metric(names[2])
