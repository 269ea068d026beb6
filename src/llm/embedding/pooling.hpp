// From the hidden states of a text's tokens to one vector.
#pragma once

#include "frit/tensor.hpp"

namespace frit::llm {

enum class Pooling : uint8_t { cls, max, mean, mean_sqrt_len_tokens, weightedmean, lasttoken };

/// By sentence-transformers' name for it.
Pooling pooling_called(std::string_view name);

/// From `states` [texts, tokens, width] to [texts, width]. The first `skipped` tokens are left out.
Tensor pool(Pooling pooling, const Tensor& states, int64_t skipped);

}  // namespace frit::llm
