"""Puts streaming clients on an OpenAI-style /v1/completions, and prints throughput and latencies.

    serving.py --clients 64 256 -- frit serve model.gguf
    serving.py --clients 64 -- llama-server -m model.gguf -ngl 99 -np 64 -c 131072
    serving.py --url http://127.0.0.1:8080

A command after `--` is started with a free `--port`, and timed until /health answers. Prompts are random token ids and
answers have a fixed length, so the default load at 256 clients is that of `engine.py MODEL saturated`.
"""

import argparse
import asyncio
import contextlib
import http.client
import itertools
import json
import os
import random
import socket
import subprocess
import time
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

import numpy as np

Address = tuple[str, int]


class Stream(asyncio.Protocol):
    """One answer. While it comes, only the times are noted, so that hundreds of these cost little."""

    def __init__(self, request: bytes) -> None:
        self.request = request
        self.began = time.perf_counter()
        self.received: list[tuple[float, bytes]] = []
        self.ended = asyncio.Event()

    def connection_made(self, transport: Any) -> None:
        transport.write(self.request)

    def data_received(self, data: bytes) -> None:
        self.received.append((time.perf_counter(), data))

    def connection_lost(self, _: Exception | None) -> None:
        self.ended.set()

    def events(self) -> Iterator[tuple[float, Any]]:
        """Each comes at the time of its line's end. Servers do not cut an event between two of HTTP's chunks."""
        rest = b""
        for when, data in self.received:
            *lines, rest = (rest + data).split(b"\n")
            yield from ((when, json.loads(line[5:])) for line in lines if line.startswith(b"data: {"))

    def read(self) -> tuple[list[float], int]:
        """When each piece of the answer came, and how many tokens the server says it has."""
        events = list(self.events())
        counts = [event["usage"]["completion_tokens"] for _, event in events if event.get("usage")]
        if not counts:
            raise SystemExit(f"an answer has no usage: {b''.join(data for _, data in self.received)[-500:]!r}")
        choices = [(when, event["choices"][0]) for when, event in events if event.get("choices")]
        return [when for when, choice in choices if choice["text"]] or [choices[-1][0]], counts[-1]


class Load:
    def __init__(self, address: Address, given: argparse.Namespace) -> None:
        self.address, self.given = address, given
        self.chance = random.Random()

    def request(self, output: int) -> bytes:
        body = {"prompt": self.chance.choices(range(1000, 30_000), k=self.given.prompt), "max_tokens": output}
        body |= {"temperature": 0, "ignore_eos": True, "stream": True}
        more = {"stream_options": {"include_usage": True}} | ({"model": self.given.model} if self.given.model else {})
        data = json.dumps(body | more).encode()
        head = ["POST /v1/completions HTTP/1.1", "Host: {}:{}".format(*self.address), "Connection: close"]
        head += ["Content-Type: application/json", f"Content-Length: {len(data)}"]
        head += [f"Authorization: Bearer {key}"] if (key := os.environ.get("FRIT_API_KEY")) else []
        return "\r\n".join([*head, "", ""]).encode() + data

    async def ask(self, request: bytes) -> Stream:
        stream = Stream(request)
        await asyncio.get_running_loop().create_connection(lambda: stream, *self.address)
        await stream.ended.wait()
        return stream

    async def run(self, clients: int, rounds: int, output: int) -> list[Stream]:
        """Each client sends its next request as soon as its last is answered."""

        async def client(requests: list[bytes]) -> list[Stream]:
            return [await self.ask(request) for request in requests]

        plans = [[self.request(output) for _ in range(rounds)] for _ in range(clients)]
        return list(itertools.chain(*await asyncio.gather(*map(client, plans))))

    def measure(self, clients: int) -> None:
        if self.given.warm_up:
            asyncio.run(self.run(clients, 1, self.given.warm_up))
        before = time.process_time()
        streams = asyncio.run(self.run(clients, self.given.rounds, self.given.output))
        busy = time.process_time() - before
        seconds = max(each.received[-1][0] for each in streams) - min(each.began for each in streams)
        times, counts = zip(*(each.read() for each in streams), strict=True)
        first = [each[0] - stream.began for each, stream in zip(times, streams, strict=True)]
        gaps = np.concatenate([np.diff(each) for each in times])
        rate = sum(counts) / seconds
        print(f"{clients} clients, {len(streams)} requests in {seconds:.1f} s: {rate:,.0f} output tokens/s")
        print(f"  time to first token: {spread(first)}")
        print(f"  between tokens: {spread(gaps)}, with {sum(counts) / sum(map(len, times)):.2f} tokens an event")
        print(f"  this program used {busy / seconds:.0%} of a core", flush=True)


def spread(seconds: Any) -> str:
    if len(seconds) == 0:
        return "none"
    return "median {:,.1f} ms, 99th percentile {:,.1f} ms".format(*1000 * np.percentile(seconds, [50, 99]))


def is_ready(address: Address) -> bool:
    with contextlib.suppress(OSError), contextlib.closing(http.client.HTTPConnection(*address)) as connection:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False


@contextlib.contextmanager
def started(command: list[str]) -> Iterator[Address]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    began = time.perf_counter()
    with subprocess.Popen([*command, "--port", str(address[1])]) as server:
        try:
            while not is_ready(address):
                if server.poll() is not None:
                    raise SystemExit(f"the server ended with status {server.returncode}")
                time.sleep(0.01)
            print(f"ready in {time.perf_counter() - began:.2f} s", flush=True)
            yield address
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", nargs="*", help="starts the server")
    parser.add_argument("--url", type=urlsplit, help="of a server that is running, with its key in FRIT_API_KEY")
    parser.add_argument("--model", help="its name, for a server that wants one")
    parser.add_argument("--clients", type=int, nargs="+", default=[64, 256])
    parser.add_argument("--prompt", type=int, default=1000, help="tokens in a prompt")
    parser.add_argument("--output", type=int, default=1000, help="tokens in an answer")
    parser.add_argument("--rounds", type=int, default=1, help="requests from each client")
    parser.add_argument("--warm-up", type=int, default=0, help="tokens in each answer of an untimed round before")
    given = parser.parse_args()
    if bool(given.command) == bool(given.url):
        parser.error("give either --url or a command")
    with contextlib.ExitStack() as stack:
        address = (
            (given.url.hostname, given.url.port or 80) if given.url else stack.enter_context(started(given.command))
        )
        for clients in given.clients:
            Load(address, given).measure(clients)


if __name__ == "__main__":
    main()
