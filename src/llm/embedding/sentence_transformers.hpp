// The files that sentence-transformers keeps beside a model.
#pragma once

#include "llm/embedding/settings.hpp"
#include "llm/loading/source.hpp"

namespace frit::llm {

/// All that they say, as one object. It is null if there is no modules.json, unless the model has a classifier.
Json gather_sentence_transformers(Source& source, bool has_classifier);

/// Whatever would change a result, and is not followed, is refused by name.
EmbeddingSettings read_sentence_transformers(const Json& files);

}  // namespace frit::llm
