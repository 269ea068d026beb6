"""Talks to frit_text_probe, which drives constraints and the parser of replies without a model."""

import contextlib
import json

from . import program


@contextlib.contextmanager
def probe(tokenizer):
    """A function from a request to its answer, or a ValueError. The program must print nothing else."""
    with program.start(tokenizer, program="frit_text_probe") as process:

        def ask(**request):
            process.stdin.write(json.dumps(request).encode() + b"\n")
            process.stdin.flush()
            answer = json.loads(process.stdout.readline() or process.stderr.read())
            if "error" in answer:
                raise ValueError(answer["error"])
            return answer

        yield ask
        assert process.communicate() == (b"", b"")
