// The forward pass, from public operators alone.
#pragma once

#include "frit/error.hpp"
#include "frit/stream.hpp"
#include "llm/loading/weights.hpp"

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

/// The keys and values of some sequences, in every layer. Each has its own run of pages.
struct KvCache {
  KvCache(const ModelState& model, int64_t tokens, std::optional<DType> dtype, int64_t sequences = 1);

  /// `pages`, without memory.
  static Tensor describe(const ModelState& model, int64_t tokens, std::optional<DType> dtype, int64_t sequences);
  /// The same pages, for other sequences or in another order.
  KvCache with_table(const Tensor& table) const;

  /// [layers, 2, pages, kv_heads, page_size, dim]
  Tensor pages;
  Tensor page_table;
};

/// The context asked for, or the usual one.
int64_t checked_context(const ModelState& model, std::optional<int64_t> asked);
void require_known_tokens(const ModelState& model, std::span<const Token> ids);

/// What the decoder reads, on the host: the ids, then their positions from `first` on.
std::vector<int32_t> decoder_input(std::span<const Token> ids, int64_t first);

/// Runs the tokens of `input`, which holds a `decoder_input`, and adds them to the cache. `logits` [n, vocabulary]
/// receives those of the last n tokens; n may be 0. With several sequences, each has one token and one row of logits.
/// `after_layer` may throw, to give up.
void run_decoder(const ModelState& model, const KvCache& cache, const Tensor& input, const Tensor& logits,
                 const std::function<void(int64_t layer)>& after_layer = {});

/// Runs `ids` in chunks from position `length` on, which follows the chunks that are done. `logits` [1, vocabulary]
/// receives those of the last.
void read_prompt(const ModelState& model, const KvCache& cache, std::span<const Token> ids, int64_t& length,
                 const Tensor& logits, const Progress& progress);

/// A copy on the current stream of what `source` has worked out. It is finished before `source` can overwrite it.
Tensor hand_over(const Tensor& result, const Stream& source);

}  // namespace llm
}  // namespace frit
