#pragma once

#include "frit/stream.hpp"
#include "llm/engine/decoder.hpp"
#include "llm/engine/page_pool.hpp"

namespace frit::llm {

/// Runs a model on chunks of sequences, with one pool of pages and one stream. That stream must be current.
class Runner {
 public:
  /// With `fixed_prompt_tokens`, a token meets the same kernels in any step: chunks that are not single are padded to
  /// that many tokens. The caller then keeps the two kinds apart, and asks for no more than `kIndependentRows` logits.
  Runner(Model shared_model, const CacheOptions& options, int64_t fixed_prompt_tokens = 0);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  /// The next `tokens` of a sequence, as the kind of chunk that is the quicker.
  Chunk chunk(Sequence& sequence, int64_t tokens, int64_t logits, std::span<const Token> drafts = {}) const;
  /// The sequences have reserved their pages. Gives the logits in the chunks' order, which last until the next call.
  /// The caller then has the pool advance the sequences.
  Tensor run(std::span<const Chunk> chunks, const DecoderOptions& options);
  /// Reads all that a sequence has not cached, and at least its last token. Gives the logits [1, vocabulary] after
  /// that. If `every_token` is given, it receives those after each token instead.
  Tensor read(Sequence& sequence, const Progress& progress, const Tensor& every_token = {});
  /// For logits that are not finite: widens the cache, after which these sequences have nothing cached, or fails.
  void widen_or_fail(std::span<Sequence> sequences);

  Model model;
  Stream stream;
  PagePool pool;

 private:
  /// The tokens and the width of the page table, and whether the logits are exact.
  using GraphKey = std::tuple<int64_t, int64_t, bool>;
  struct DecodeGraph {
    Tensor input;
    Graph graph;
    int64_t last_use;
  };

  int64_t padded_singles(int64_t count) const;
  Tensor logits_for(int64_t rows);
  bool replay(const StepInput& input, const Tensor& logits, bool is_exact);

  int64_t fixed_prompt_tokens_;
  Tensor logits_;
  std::map<GraphKey, DecodeGraph> graphs_;
  GraphKey last_key_;
  int64_t replays_ = 0;
};

/// A copy on the current stream of what `source` has worked out. It is finished before `source` can overwrite it.
Tensor hand_over(const Tensor& result, const Stream& source);

}  // namespace frit::llm
