#pragma once

#include "llm/engine/sequence.hpp"
#include "llm/model_state.hpp"

namespace frit::llm {

/// The device's pages of every layer, as the mixers declare them.
class KvCache {
 public:
  /// Without a dtype it is f32 for an f32 model. Otherwise it is f16, which is finer than bf16, until that overflows.
  KvCache(const ModelState& model, std::optional<DType> dtype);

  /// Of one page in all layers.
  int64_t page_bytes() const;
  /// The pages keep what they hold. If this fails, only some layers have grown, which does no harm.
  void grow(int64_t pages);
  void copy_tokens(Page from, Page to, int64_t count) const;

  /// Whether an overflow of f16 may be why logits are not finite, and nobody asked for that dtype.
  bool can_widen() const { return dtype_ == DType::f16 && !is_dtype_chosen_; }
  /// It becomes a cache of bf16, which has the range of f32, and what it held is lost.
  void widen();
  /// The error for logits that are not finite.
  Error not_finite() const;

  /// For each layer, its mixer's caches: [pages, heads, page_size, dim].
  std::vector<std::vector<Tensor>> layers;
  /// Called before the tensors are replaced, so that whoever else holds them lets go.
  std::function<void()> before_change;

 private:
  DType dtype_;
  bool is_dtype_chosen_;
};

}  // namespace frit::llm
