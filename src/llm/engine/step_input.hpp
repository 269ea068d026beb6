// A step's tokens and their places, as one list of integers for the device.
#pragma once

#include "llm/engine/kv_cache.hpp"

namespace frit::llm {

/// A sequence's next `tokens` that are not cached, followed by `drafts`.
struct Chunk {
  int64_t size() const { return tokens + std::ssize(drafts); }

  Sequence* sequence;
  int64_t tokens;
  /// How many of its last tokens need their logits.
  int64_t logits;
  std::span<const Token> drafts{};
  /// Each of its tokens attends alone.
  bool is_single = false;
};

struct DecoderInput {
  /// [tokens, 1]
  Tensor ids;
  TokenPlaces places;
  /// The tokens that need their logits, unless all do.
  Tensor wanted;
};

class StepInput {
 public:
  /// Padding brings the single tokens up to `singles`, those of the other chunks up to `chunked`, and the rows of
  /// logits up to `logits`. Single tokens have none if there are others.
  StepInput(const KvCache& cache, std::span<const Chunk> chunks, int64_t singles, int64_t chunked, int64_t logits);

  /// The parts of `values`, once they are on the device.
  DecoderInput view(const Tensor& on_device) const;
  /// Whether all tokens are single, and need their logits. The input's layout then follows from `tokens` and `pages`.
  bool is_decoding() const { return singles_ == tokens && wants_all_; }

  int64_t tokens;
  /// The width of the page table. There are few widths, so that steps share graphs.
  int64_t pages = 4;
  std::vector<int32_t> values;

 private:
  /// Each adds a part of `values`. The chunks are in the order of their rows.
  void add_page_tables(std::span<const Chunk> chunks, std::vector<Page> Sequence::*list);
  void add_runs(std::span<const Chunk> chunks);

  int64_t singles_;
  int64_t chunks_ = 0;
  int64_t logits_;
  bool wants_all_ = true;
  bool has_windows_;
  int64_t runs_ = 0;
};

}  // namespace frit::llm
