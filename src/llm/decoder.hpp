// The forward pass, from public operators alone.
#pragma once

#include "frit/error.hpp"
#include "llm/weights.hpp"

namespace frit {

struct ModelState {
  llm::Architecture architecture;
  llm::Weights weights;
  ModelInfo info;
  Device device;
  std::optional<Tokenizer> tokenizer{};
  /// Why there is no tokenizer.
  std::optional<Error> tokenizer_error{};
};

namespace llm {

/// A prompt runs this many tokens at a time, which bounds its activations.
inline constexpr int64_t kChunkTokens = 512;

/// One sequence's keys and values, in every layer.
struct KvCache {
  KvCache(const ModelState& model, int64_t tokens, std::optional<DType> dtype);

  /// [layers, 2, pages, kv_heads, page_size, dim]
  Tensor pages;
  Tensor page_table;
};

void require_known_tokens(const ModelState& model, std::span<const Token> ids);

/// What the decoder reads, on the host: the ids, then their positions from `first` on.
std::vector<int32_t> decoder_input(std::span<const Token> ids, int64_t first);

/// Runs the tokens of `input`, which holds a `decoder_input`, and adds them to the cache. `logits` [n, vocabulary]
/// receives those of the last n tokens; n may be 0. `after_layer` may throw, to give up.
void run_decoder(const ModelState& model, const KvCache& cache, const Tensor& input, const Tensor& logits,
                 const std::function<void(int64_t layer)>& after_layer = {});

}  // namespace llm
}  // namespace frit
