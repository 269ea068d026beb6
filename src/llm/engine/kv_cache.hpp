#pragma once

#include "llm/model_state.hpp"

namespace frit::llm {

/// The state of some sequences in every layer, as the mixers declare it. Each sequence has its own run of pages.
class KvCache {
 public:
  /// Without a dtype it is f32 for an f32 model. Otherwise it is f16, which is finer than bf16, until that overflows.
  KvCache(const ModelState& model, int64_t context, std::optional<DType> dtype, int64_t sequences = 1);

  static size_t bytes_for(const ModelState& model, int64_t context);
  size_t bytes() const;
  /// The same pages, for other sequences or in another order.
  KvCache with_table(const Tensor& table) const;

  /// Call this when logits are not finite. If an overflow of f16 may be why, and nobody asked for that dtype, the cache
  /// becomes an empty one of bf16, which has the range of f32. Otherwise it fails.
  void widen_or_fail(const ModelState& model);

  int64_t context;
  /// For each layer, its mixer's caches: [pages, heads, page_size, dim].
  std::vector<std::vector<Tensor>> layers;
  Tensor page_table;

 private:
  void allocate(const ModelState& model);

  DType dtype_;
  bool is_dtype_chosen_;
};

/// The context asked for, or the usual one.
int64_t checked_context(const ModelState& model, std::optional<int64_t> asked);

}  // namespace frit::llm
