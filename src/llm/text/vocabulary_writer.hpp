#pragma once

#include "io/formats/gguf_writer.hpp"
#include "llm/text/vocabulary.hpp"

namespace frit::llm {

/// Writes a tokenizer as GGUF's metadata. The list of tokens is padded to the model's `rows`.
void write_vocabulary(Vocabulary vocabulary, int64_t rows, io::GgufWriter& out);

}  // namespace frit::llm
