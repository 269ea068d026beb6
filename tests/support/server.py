"""Starts `frit serve` on the loopback, and talks to it."""

import contextlib
import http.client
import json
import re
import socket
import time

import anthropic
import openai
from prometheus_client.parser import text_string_to_metric_families

from . import program

PATIENCE = 120
CHAT = "/v1/chat/completions"


def chat(content, **more):
    return {"messages": [{"role": "user", "content": content}]} | more


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def events(body):
    """The name and the data of each server-sent event."""
    assert body.endswith("\n\n")
    found = [re.fullmatch(r"(?:event: (.+)\n)?data: (.+)", each).groups() for each in body[:-2].split("\n\n")]
    return [(name, data if data == "[DONE]" else json.loads(data)) for name, data in found]


def read_response(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response


class Server:
    def __init__(self, process, key=""):
        self.process, self.key, self.log = process, key, ""
        self.port = int(self.await_line(r"listening on http://127\.0\.0\.1:(\d+)")[1])
        self.url = f"http://127.0.0.1:{self.port}"
        # A proxy in the environment must not get these requests.
        options = {"api_key": key or "none", "max_retries": 0, "timeout": PATIENCE}
        self.openai = openai.OpenAI(
            base_url=f"{self.url}/v1", http_client=openai.DefaultHttpxClient(trust_env=False), **options
        )
        self.anthropic = anthropic.Anthropic(
            base_url=self.url, http_client=anthropic.DefaultHttpxClient(trust_env=False), **options
        )

    def await_line(self, pattern):
        while not (found := re.search(pattern, self.log)):
            line = self.process.stderr.readline().decode()
            assert line, self.log
            self.log += line
        return found

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), PATIENCE)

    def encode(self, path, body=None, method=None, **headers):
        """A header that is None is left out."""
        data = b"" if body is None else body if isinstance(body, bytes) else json.dumps(body).encode()
        usual = {"Host": f"127.0.0.1:{self.port}", "Authorization": f"Bearer {self.key}", "Content_Length": len(data)}
        lines = [f"{method or ('GET' if body is None else 'POST')} {path} HTTP/1.1"]
        lines += [
            f"{name.replace('_', '-')}: {value}" for name, value in (usual | headers).items() if value is not None
        ]
        return "\r\n".join([*lines, "", ""]).encode() + data

    def begin(self, *request, **headers):
        """The connection, with the request sent."""
        connection = self.connect()
        connection.sendall(self.encode(*request, **headers))
        return connection

    def send(self, *request, status=200, **headers):
        """The response, with its `text`."""
        with self.begin(*request, **headers) as connection, read_response(connection) as response:
            response.text = response.read().decode()
        assert response.status == status, response.text
        return response

    def call(self, *request, **how):
        return json.loads(self.send(*request, **how).text)

    def refusal(self, *request, status=400, **headers):
        return self.call(*request, status=status, **headers)["error"]["message"]

    def stream(self, path, body):
        response = self.send(path, body | {"stream": True})
        assert response.headers.get_content_type() == "text/event-stream"
        return events(response.text)

    def template_input(self, path, body):
        """What the scripted model's template gets."""
        message = self.refusal(path, body | {"chat_template_kwargs": {"echo": True}})
        assert '{"messages"' in message, message
        return json.JSONDecoder().raw_decode(message, message.index('{"messages"'))[0]

    def metrics(self, *names, **labels):
        """For each name, the sum of the samples that have these labels. All are from one moment."""
        samples = [
            each for family in text_string_to_metric_families(self.send("/metrics").text) for each in family.samples
        ]
        chosen = [each for each in samples if labels.items() <= each.labels.items()]
        return [sum(each.value for each in chosen if each.name == f"frit_{name}") for name in names]

    def metric(self, name, **labels):
        return self.metrics(name, **labels)[0]

    def await_answers(self, running=0, waiting=0):
        wait_until(lambda: self.metrics("running_answers", "waiting_answers") == [running, waiting])

    def await_exit(self):
        self.log += self.process.communicate(timeout=PATIENCE)[1].decode()
        assert self.process.returncode == 0, self.log


@contextlib.contextmanager
def serving(*arguments, key="", **environment):
    with program.start("serve", *arguments, "--port", 0, "--threads", 1, **environment) as process:
        try:
            server = Server(process, key)
            yield server
            if process.returncode is None:
                process.terminate()
                server.await_exit()
        finally:
            process.kill()
