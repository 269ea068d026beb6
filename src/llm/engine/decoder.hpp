// The forward pass, from public operators alone.
#pragma once

#include "llm/engine/kv_cache.hpp"
#include "llm/engine/step_input.hpp"

namespace frit::llm {

void require_known_tokens(const ModelState& model, std::span<const Token> ids);

struct DecoderOptions {
  /// Whether the output layer keeps the precision that scoring needs: no later sum evens out its errors, and rounding
  /// it to bf16 adds 2% to GPT-2's perplexity. The quicker product is exact enough to pick tokens.
  bool is_exact = false;
  /// It may throw, to give up.
  std::function<void(int64_t layer)> after_layer{};
};

/// Runs the tokens, and adds them to the cache. `logits` [n, vocabulary] receives those that are wanted; n may be 0.
void run_decoder(const ModelState& model, const KvCache& cache, int64_t context, const DecoderInput& input,
                 const Tensor& logits, const DecoderOptions& options);

}  // namespace frit::llm
