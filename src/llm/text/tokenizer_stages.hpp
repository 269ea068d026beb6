// The parts of tokenizer.json that come before and after its model. A type or key that is not known is refused.
#pragma once

#include <initializer_list>
#include <string_view>

#include "llm/text/vocabulary.hpp"

namespace frit::llm {

/// "type" is always known.
void require_known_keys(const io::Json& part, std::string_view what, std::initializer_list<std::string_view> known);

/// Replaces whichever of the "normalizer", "pre_tokenizer" and "decoder" `stages` has, and keeps their JSON.
void set_stages(const io::Json& stages, Vocabulary& vocabulary);

/// The tokens have been read.
void read_post_processor(const io::Json& part, Vocabulary& vocabulary);

}  // namespace frit::llm
