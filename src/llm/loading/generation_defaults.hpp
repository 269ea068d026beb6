// How a model's files say to sample from it: generation_config.json, or GGUF's `general.sampling` keys.
#pragma once

#include "frit/sampling.hpp"
#include "io/formats/gguf_writer.hpp"
#include "llm/loading/source.hpp"

namespace frit::llm {

GenerationDefaults read_generation_defaults(Source& source);
void write_generation_defaults(const GenerationDefaults& defaults, io::GgufWriter& out);

}  // namespace frit::llm
