import contextlib
import http.client
import json
import os
import random
import re
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.server import CHAT, chat, events, read_response, serving, wait_until

CLIENTS = 200
# FRIT_SOAK_ROUNDS makes it longer.
ROUNDS = int(os.environ.get("FRIT_SOAK_ROUNDS", 5))
QUESTIONS = [chat(f"{'Tell me. ' * (i % 4)}{i}", temperature=0, max_tokens=4 + i) for i in range(12)]
ODD_VALUES = [None, -1, 0, 2**63, 1e300, "", "\0", [], [[]], {}, {"type": []}, True, [{"type": "text"}]]
PARAMETERS = [
    "messages",
    "input",
    "prompt",
    "tools",
    "tool_choice",
    "stop",
    "n",
    "response_format",
    "logit_bias",
    "seed",
]
PARAMETERS += ["system", "text", "thinking", "reasoning", "logprobs", "regex", "grammar", "model", "stream_options"]
BODIES = {
    CHAT: chat("Hi", max_tokens=2),
    "/v1/messages": chat("Hi", max_tokens=2),
    "/v1/completions": {"prompt": "Hi", "max_tokens": 2},
    "/v1/responses": {"input": "Hi", "max_output_tokens": 2},
}


def answer(server, question, streams):
    if not streams:
        return server.call(CHAT, question)["choices"][0]["message"]["content"]
    chunks = [data for _, data in events(server.send(CHAT, question | {"stream": True}).text)[:-1]]
    return "".join(each["choices"][0]["delta"].get("content", "") for each in chunks)


def disconnect(server, chance):
    request = server.encode(CHAT, chat("Go on", ignore_eos=True, stream=chance.random() < 0.5))
    with server.connect() as connection:
        connection.sendall(request[: chance.choice([chance.randrange(len(request)), len(request)])])
        connection.settimeout(chance.random() / 20)
        with contextlib.suppress(TimeoutError, BlockingIOError):
            connection.recv(100)
        if chance.random() < 0.5:  # With a reset.
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def stall(server, chance):
    """The caller closes it."""
    request = server.encode(CHAT, QUESTIONS[0] | {"stream": True})
    connection = server.connect()
    connection.sendall(request[: chance.choice([chance.randrange(len(request)), len(request)])])
    return connection


def send_odd_value(server, chance):
    path, body = chance.choice(list(BODIES.items()))
    with server.begin(path, body | {chance.choice(PARAMETERS): chance.choice(ODD_VALUES)}) as connection:
        response = read_response(connection)
        assert response.status in (200, 400, 404), response.read()
        assert bool(json.loads(response.read()).get("error")) == (response.status != 200)


def send_damaged_bytes(server, chance):
    request = bytearray(server.encode(CHAT, QUESTIONS[0]))
    for _ in range(3):
        request[chance.randrange(len(request))] = chance.randrange(256)
    with server.connect() as connection, contextlib.suppress(TimeoutError, http.client.RemoteDisconnected):
        connection.sendall(request)
        connection.settimeout(0.1)
        assert read_response(connection).status < 500


def resident_megabytes(process):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1000


@pytest.mark.soak
def test_clients_that_misbehave_cost_no_memory_and_change_no_answer(folders):
    with serving(folders["llama"], "--reproducible", "--cache-bytes", 8_000_000) as server:
        alone = [answer(server, each, streams=False) for each in QUESTIONS]
        assert len(set(alone)) == len(alone)
        descriptors = Path(f"/proc/{server.process.pid}/fd")
        usual = len(list(descriptors.iterdir()))

        def client(seed):
            chance = random.Random(seed)
            if chance.random() < 0.6:
                return chance.choice([disconnect, stall, send_odd_value, send_damaged_bytes])(server, chance)
            number = chance.randrange(len(QUESTIONS))
            assert answer(server, QUESTIONS[number], chance.random() < 0.5) == alone[number]

        sizes = []
        with ThreadPoolExecutor(CLIENTS) as threads:
            for first in range(0, ROUNDS * CLIENTS, CLIENTS):
                for stalled in filter(None, list(threads.map(client, range(first, first + CLIENTS)))):
                    stalled.close()
                wait_until(lambda: server.metric("open_requests") == server.metric("cache_used_pages") == 0)
                sizes.append(resident_megabytes(server.process))
        wait_until(lambda: len(list(descriptors.iterdir())) <= usual)
    print("resident megabytes:", sizes)
    # AddressSanitizer keeps what is freed.
    assert "LD_PRELOAD" in os.environ or sizes[-1] < sizes[len(sizes) // 2] * 1.1 + 4
