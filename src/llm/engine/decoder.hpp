// The forward pass, from public operators alone.
#pragma once

#include "frit/stream.hpp"
#include "llm/engine/kv_cache.hpp"

namespace frit::llm {

/// Prefill runs this many tokens at a time, which bounds its activations.
inline constexpr int64_t kChunkTokens = 512;

void require_known_tokens(const ModelState& model, std::span<const Token> ids);

/// What the decoder reads, on the host: the ids, then their positions from `first` on.
std::vector<int32_t> decoder_input(std::span<const Token> ids, int64_t first);

struct DecoderOptions {
  /// Of the output layer, whose errors no later sum evens out: rounding it to bf16 adds 2% to GPT-2's perplexity.
  const char* precision = "high";
  /// It may throw, to give up.
  std::function<void(int64_t layer)> after_layer{};
};

/// Runs the tokens of `input`, which holds a `decoder_input`, and adds them to the cache. `logits` [n, vocabulary]
/// receives those of the last n tokens; n may be 0. With several sequences, each has one token and one row of logits.
void run_decoder(const ModelState& model, const KvCache& cache, const Tensor& input, const Tensor& logits,
                 const DecoderOptions& options = {});

/// Runs `ids` in chunks from position `length` on, which follows the chunks that are done. `logits` [1, vocabulary]
/// receives those of the last.
void prefill(const ModelState& model, const KvCache& cache, std::span<const Token> ids, int64_t& length,
             const Tensor& logits, const Progress& progress);

/// A copy on the current stream of what `source` has worked out. It is finished before `source` can overwrite it.
Tensor hand_over(const Tensor& result, const Stream& source);

}  // namespace frit::llm
