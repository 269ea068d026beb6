import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import launcher, program
from support.server import CHAT, Server, chat, read_response


def test_two_ranks_answer_as_one_process_does(server, folders):
    def text(server, body):
        return server.call(CHAT, body)["choices"][0]["message"]["content"]

    model = {"model": "tiny/llama"}
    bodies = [chat(f"Question\n{i}", **model, temperature=0, max_tokens=5 + i) for i in range(6)]
    command = [program.FOLDER / "frit", "serve", folders["llama"], "--name", "tiny/llama", "--tensor-parallel"]
    with launcher.start(2, *command, "--device", "cpu", "--port", 0, text=False) as process:
        try:
            split = Server(process)
            with split.begin(CHAT, chat("Go on", **model, ignore_eos=True, stream=True, n=4)) as leaving:
                read_response(leaving).close()
            assert "not valid JSON" in split.refusal(CHAT, b"\xff\n")
            with ThreadPoolExecutor(len(bodies)) as threads:
                assert list(threads.map(text, [split] * len(bodies), bodies)) == [text(server, each) for each in bodies]
            assert text(split, chat("A fresh seed", **model, regex="yes|no")) in ("yes", "no")
            split.await_answers()

            with split.begin(CHAT, chat("Last", **model, ignore_eos=True, max_tokens=100)) as last:
                split.call("/health")
                # Rank 0 comes last, as the others may be gone soon after its signal.
                for rank in reversed(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()):
                    os.kill(int(rank), signal.SIGTERM)
                assert json.loads(read_response(last).read())["usage"]["completion_tokens"] == 100
            split.await_exit()
        finally:
            process.terminate()
