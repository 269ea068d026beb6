"""Measures how far frit's and llama.cpp's predictions from one quantised GGUF file are from those made in f32.

The reference is the same file's weights, widened to f32 and run on the CPU. So the divergence is that of the programs'
arithmetic alone, without the much larger one that quantising the weights brings to both.
"""

import argparse
import tempfile
from pathlib import Path

import gguf
import numpy as np
from model_rates import output_of
from numpy.typing import NDArray

import frit

WINDOWS, WINDOW = 4, 256
# llama-perplexity stores no log-probability that is further below a row's largest.
RANGE = 16


def widen(source: Path, target: Path) -> None:
    reader = gguf.GGUFReader(source)
    writer = gguf.GGUFWriter(target, reader.fields["general.architecture"].contents())
    for key, field in reader.fields.items():
        if not key.startswith(("GGUF.", "general.")):
            writer.add_key_value(key, field.contents(), field.types[0], field.types[-1])
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, gguf.dequantize(tensor.data, tensor.tensor_type))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def from_llama_cpp(
    given: argparse.Namespace, model: Path, rows: int, file: Path, *options: str
) -> tuple[list[list[int]], NDArray[np.float32]]:
    """Its windows of tokens, and the logits of the second half of each, but for a constant in each row."""
    layers = 0 if given.device == "cpu" else 999
    output_of(
        *(given.llama_perplexity, "-m", model, "-f", given.text, "-ngl", layers, "-fa", 1, "--chunks", WINDOWS),
        *("-c", WINDOW, "-b", WINDOW, "-ub", rows, "--save-all-logits", file, *options),
    )
    _, vocabulary, windows = np.fromfile(file, np.int32, 3, offset=8).tolist()
    tokens = np.fromfile(file, np.int32, windows * WINDOW, offset=20)
    stored = np.fromfile(file, np.uint16, offset=20 + tokens.nbytes).reshape(-1, vocabulary + vocabulary % 2 + 4)
    scales = stored[:, :2].copy().view(np.float32)
    # It begins each window with the model's BOS, if that adds one, but saves the tokens from before.
    start = frit.Tokenizer.load(model).encode("", add_special=True)[:1]
    return [start + each[len(start) :] for each in tokens.reshape(windows, WINDOW).tolist()], scales * stored[
        :, 4 : 4 + vocabulary
    ]


def as_prompts(model: frit.Model, windows: list[list[int]]) -> NDArray[np.float32]:
    return np.concatenate([model.logits(each).numpy()[WINDOW // 2 : -1] for each in windows])


def decoded(model: frit.Model, windows: list[list[int]], cache: frit.DType | None = None) -> NDArray[np.float32]:
    """The windows go together. Up to 16 rows have the bits that they have alone."""
    batch = frit.Batch(model, len(windows), context=WINDOW, cache_dtype=cache)
    steps = [batch.step(range(len(windows)), tokens).numpy() for tokens in zip(*windows)]
    return np.concatenate(np.stack(steps[WINDOW // 2 : -1], axis=1))


def divergence(reference: NDArray[np.float32], other: NDArray[np.float32]) -> float:
    def log_softmax(logits: NDArray[np.float32]) -> NDArray[np.float64]:
        below_top = np.maximum(logits - logits.max(1, keepdims=True), -RANGE).astype(np.float64)
        return np.asarray(below_top - np.log(np.exp(below_top).sum(1, keepdims=True)))

    expected = log_softmax(reference)
    return float((np.exp(expected) * (expected - log_softmax(other))).sum(1).mean())


def common_options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--llama-perplexity", default="llama-perplexity")
    parser.add_argument("--text", default="/usr/share/common-licenses/Apache-2.0")
    return parser


def main() -> None:
    parser = common_options(__doc__)
    parser.add_argument("model", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        widen(given.model, folder / "f32.gguf")
        exact, model = frit.Model.load(folder / "f32.gguf", "cpu"), frit.Model.load(given.model, given.device)
        for work, rows, run in ("prompt", WINDOW, as_prompts), ("decode", 1, decoded):
            windows, theirs = from_llama_cpp(given, given.model, rows, folder / "logits")
            reference = as_prompts(exact, windows)
            ours = divergence(reference, run(model, windows))
            print(f"{work}: mean KL divergence {ours:.2e} in frit, {divergence(reference, theirs):.2e} in llama.cpp")


if __name__ == "__main__":
    main()
