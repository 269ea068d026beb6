// The forward pass, from public operators alone.
#pragma once

#include "llm/engine/kv_cache.hpp"
#include "llm/engine/step_input.hpp"

namespace frit::llm {

void require_known_tokens(const ModelState& model, std::span<const Token> ids);

/// f32 [tokens, 1, width]: the rows that `ids` [tokens, 1] names, of a matrix that has one for each token.
Tensor look_up(const ModelState& model, const Module& matrix, const Tensor& ids);

struct DecoderOptions {
  /// Whether the output layer keeps the precision that scoring needs: no later sum evens out its errors, and rounding
  /// it to bf16 adds 2% to GPT-2's perplexity. The quicker product is exact enough to pick tokens.
  bool is_exact = false;
  /// It may throw, to give up.
  std::function<void(int64_t layer)> after_layer{};
};

/// Runs the tokens, and adds them to the cache. Gives the residual stream of those that are wanted, before the last
/// norm.
Tensor run_layers(const ModelState& model, const KvCache& cache, int64_t context, const DecoderInput& input,
                  const DecoderOptions& options);
/// The same, and then the output layer. `logits` [n, vocabulary] receives those that are wanted; n may be 0.
void run_decoder(const ModelState& model, const KvCache& cache, int64_t context, const DecoderInput& input,
                 const Tensor& logits, const DecoderOptions& options);

}  // namespace frit::llm
