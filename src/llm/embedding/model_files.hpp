// Embedding models and rerankers in a folder and in GGUF.
#pragma once

#include "llm/loading/family.hpp"
#include "llm/loading/stored_tensors.hpp"
#include "llm/text/vocabulary.hpp"

namespace frit::llm {

/// It comes after the family has described the model, and adds what a decoder needs for these tasks.
EmbeddingSettings describe_embedding(Source& source, Settings& settings, Architecture& model);

/// Writes what llama.cpp needs, and what only frit follows. The vocabulary has yet to be written, and may be changed.
void write_embedding(Description& model, std::span<const StoredRow> tensors, Vocabulary& vocabulary,
                     io::GgufWriter& out);

}  // namespace frit::llm
