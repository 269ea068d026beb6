"""Measures an Engine under several loads. Each is named on the command line, and prints a line or a few."""

import argparse
import random
import resource
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import frit

Options = dict[str, Any]
ENDLESS: Options = {"ignore_end_tokens": True}
PERSON = {
    "name": {"type": "string"},
    "age": {"type": "integer", "minimum": 0, "maximum": 120},
    "role": {"enum": ["author", "editor", "reader"]},
    "active": {"type": "boolean"},
}
PEOPLE = {"type": "array", "minItems": 100, "items": {"type": "object", "properties": PERSON, "required": [*PERSON]}}
PASSAGE = (
    "The harbour froze early that year, and the ferry stayed at its berth from November until the thaw. Twice a week a "
    "sledge crossed the ice with flour, lamp oil and the post. The children of the island went to school in the net "
    "loft, where the keeper of the light taught them sums and the names of the stars. When the ice broke in April, the "
    "whole village stood on the quay to watch the first boat come round the point."
)


class Loads:
    def __init__(self, given: argparse.Namespace) -> None:
        self.given = given
        self.model = frit.Model.load(given.model, given.device)
        self.chance = random.Random(0)

    def engine(self, **options: Any) -> frit.Engine:
        cache_dtype = getattr(frit, self.given.cache_dtype) if self.given.cache_dtype else None
        return frit.Engine(self.model, cache_dtype=cache_dtype, step_tokens=self.given.step_tokens, **options)

    def tokens(self, count: int) -> list[int]:
        return [self.chance.randrange(1000, 30_000) for _ in range(count)]

    def rate(self, engine: frit.Engine, requests: int, prompt: int, **options: Any) -> float:
        """Generated tokens a second, from the first submission to the last answer."""
        prompts = [self.tokens(prompt) for _ in range(requests)]
        began = time.perf_counter()
        answers = [each.result() for each in [engine.submit(ids, **options) for ids in prompts]]
        return sum(each.usage.generated_tokens for each in answers) / (time.perf_counter() - began)

    def medians(self, *runs: Callable[[], float]) -> list[float]:
        """They take turns, and the first round is a warm-up."""
        rounds = [[run() for run in runs] for _ in range(self.given.rounds + 1)]
        return [statistics.median(column[1:]) for column in zip(*rounds, strict=True)]

    def stream(self) -> None:
        """One answer of 128 tokens."""
        engine = self.engine()
        [rate] = self.medians(lambda: self.rate(engine, 1, 1, max_tokens=128, **ENDLESS))
        print(f"one stream: {rate:,.1f} tokens/s")

    def saturated(self) -> None:
        """Many requests at once, of 1,000 tokens in and 1,000 out, on a new engine."""
        rate = self.rate(self.engine(), self.given.requests, 1000, max_tokens=1000, **ENDLESS)
        print(f"{self.given.requests} requests of 1,000 in and 1,000 out: {rate:,.0f} output tokens/s")

    def arrival(self) -> None:
        """What a prompt of 8,192 tokens does to 16 answers that are under way."""
        engine = self.engine(background=False)
        streams = [engine.submit(self.tokens(256), **ENDLESS) for _ in range(16)]

        def step() -> float:
            began = time.perf_counter()
            engine.step()
            return 1000 * (time.perf_counter() - began)

        usual = statistics.median([step() for _ in range(40)])
        for cache in "growing", "grown":
            late, gaps = engine.submit(self.tokens(8192), max_tokens=1), []
            while not late.is_ready:
                gaps.append(step())
            print(f"between tokens: {usual:.1f} ms, and at most {max(gaps):.1f} beside a long prompt ({cache} cache)")
        assert all(each.is_ready for each in streams)

    def drafts(self) -> None:
        """The cost of checking drafts. The answer repeats one token, so all are right."""
        engines = self.engine(), self.engine(draft="lookup")

        def step_time(engine: frit.Engine) -> float:
            before = engine.stats.steps
            usage = engine.submit([7] * 8, max_tokens=480, logit_bias={7: 1000}, **ENDLESS).result().usage
            return usage.decode_seconds / (engine.stats.steps - before - 1)

        plain, drafted = self.medians(lambda: step_time(engines[0]), lambda: step_time(engines[1]))
        stats = engines[1].stats
        print(f"a step with {stats.drafted_tokens / stats.steps:.1f} drafts takes {drafted / plain:.2f} steps")

    def schema(self) -> None:
        """The cost of a JSON schema. Quotes are made likely, so that a model with random weights ends its strings."""
        engine = self.engine()
        options: Options = {
            "max_tokens": 256,
            "temperature": 1,
            "logit_bias": {self.model.tokenizer.encode('"')[0]: 10},
        }

        def compare(requests: int) -> None:
            free, held = self.medians(
                lambda: self.rate(engine, requests, 16, **options, **ENDLESS),
                lambda: self.rate(engine, requests, 16, json_schema=PEOPLE, **options),
            )
            print(
                f"{requests} at once: {free:,.0f} tokens/s, and {held:,.0f} with a schema ({free / held - 1:+.1%} time)"
            )

        for requests in 1, 16, 64:
            compare(requests)

    def reproducible(self) -> None:
        """Its cost, for requests of 1,000 tokens in and 200 out."""
        engines = self.engine(), self.engine(reproducible=True)

        def compare(requests: int) -> None:
            usual, same = self.medians(
                lambda: self.rate(engines[0], requests, 1000, max_tokens=200, **ENDLESS),
                lambda: self.rate(engines[1], requests, 1000, max_tokens=200, **ENDLESS),
            )
            print(f"{requests} at once: {usual:,.0f} tokens/s, and {same:,.0f} reproducibly (time {usual / same:.2f})")

        for requests in 1, 16, 64:
            compare(requests)

    def copying(self) -> None:
        """A chat model copies a passage with and without drafts, and then gets a second turn."""
        chat = [{"role": "user", "content": f"Repeat this text exactly.\n\n{PASSAGE}"}]
        engines = self.engine(), self.engine(draft="lookup")

        def rate(engine: frit.Engine) -> float:
            usage = engine.submit(chat, max_tokens=90).result().usage
            return (usage.generated_tokens - 1) / usage.decode_seconds

        plain, drafted = self.medians(lambda: rate(engines[0]), lambda: rate(engines[1]))
        print(f"copying: {plain:.1f} tokens/s, and {drafted:.1f} with lookup ({drafted / plain:.2f} times)")
        chat.append({"role": "assistant", "content": engines[0].submit(chat, max_tokens=90).result().text})
        usage = engines[0].submit([*chat, {"role": "user", "content": "Thanks."}], max_tokens=1).result().usage
        print(f"a second turn reads {usage.prompt_tokens - usage.cached_tokens} of its {usage.prompt_tokens} tokens")

    def words(self) -> None:
        """Time and the process's peak memory for one-word answers. It needs a process of its own."""
        for count in 64, 100, 1000:
            chats = [
                [{"role": "user", "content": f"{number}: is that even? Say yes or no."}] for number in range(count)
            ]
            began = time.perf_counter()
            self.model.generate(chats, max_tokens=2)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
            print(f"{count} one-word answers: {time.perf_counter() - began:.1f} s, peak {peak:.0f} MB")


def main(names: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("loads", nargs="+", choices=names)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--requests", type=int, default=256)
    parser.add_argument("--step-tokens", type=int, default=1024)
    parser.add_argument("--cache-dtype", help="such as float8_e4m3fn")
    loads = Loads(parser.parse_args())
    for name in loads.given.loads:
        getattr(loads, name)()


if __name__ == "__main__":
    main(["stream", "saturated", "arrival", "drafts", "schema", "reproducible", "copying", "words"])
