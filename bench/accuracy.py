"""Prints what each weight format, and the 8-bit KV cache, costs a real model's predictions in frit and in llama.cpp.

The cost is the mean KL divergence from the unquantised model in f32 on the CPU. llama-quantize writes each file, and
both programs decode it, four rows at a time. llama-imatrix and llama-quantize must be beside llama-perplexity.
"""

import shutil
import tempfile
from pathlib import Path

from divergence import WINDOWS, as_prompts, common_options, decoded, divergence, from_llama_cpp
from model_rates import output_of

import frit

FORMATS = [
    *("f16", "bf16", "q8_0", "q6_k", "q5_k_m", "q5_1", "q5_0", "q4_k_m", "q4_1", "q4_0", "iq4_nl", "iq4_xs", "q3_k_m"),
    *("iq3_s", "iq3_xxs", "q2_k", "iq2_m", "iq2_xs", "iq2_xxs", "iq1_m", "iq1_s"),
]


def main() -> None:
    parser = common_options(__doc__)
    parser.add_argument("model", help="a Hugging Face name or folder")
    parser.add_argument("--formats", nargs="*", default=FORMATS, help="by llama-quantize's names")
    parser.add_argument("--calibration", default="/usr/share/common-licenses/GPL-3", help="for the importance matrix")
    given = parser.parse_args()
    if not (found := shutil.which(given.llama_perplexity)):
        parser.error(f"there is no program {given.llama_perplexity}")
    programs = Path(found).parent
    with tempfile.TemporaryDirectory() as name:
        exact, file, matrix, logits = (Path(name, each) for each in ("f32.gguf", "q.gguf", "matrix.gguf", "logits"))
        frit.convert(given.model, exact, quant="f32")
        output_of(programs / "llama-imatrix", "-m", exact, "-f", given.calibration, "--chunks", 4, "-o", matrix)
        reference = None
        print("| | MB | frit | llama.cpp |\n| --- | --- | --- | --- |")
        for weights, cache in [*((each, None) for each in given.formats), ("f16", frit.float8_e4m3fn)]:
            output_of(programs / "llama-quantize", "--imatrix", matrix, exact, file, weights)
            options = ["-ctk", "q8_0", "-ctv", "q8_0"] if cache else []
            windows, theirs = from_llama_cpp(given, file, WINDOWS, logits, *options)
            if reference is None:
                reference = as_prompts(frit.Model.load(exact, "cpu"), windows)
            ours = decoded(frit.Model.load(file, given.device), windows, cache)
            costs = " | ".join(f"{divergence(reference, each):.2g}" for each in (ours, theirs))
            title = f"{weights}, 8-bit cache" if cache else weights
            print(f"| {title} | {file.stat().st_size / 1e6:.0f} | {costs} |", flush=True)


if __name__ == "__main__":
    main()
