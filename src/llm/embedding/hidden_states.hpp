// One pass of a model over whole texts, which lie in a flat list with no padding.
#pragma once

#include "llm/embedding/inputs.hpp"

namespace frit::llm {

/// f32 [tokens, width], after the last norm. `groups` divides the inputs by length. A decoder's cache has
/// `cache_dtype`, or else its usual one.
Tensor hidden_states(const ModelState& model, std::span<const TokenizedInput* const> inputs,
                     std::span<const TextGroup> groups, std::optional<DType> cache_dtype);

}  // namespace frit::llm
