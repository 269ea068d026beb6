#pragma once

#include "llm/engine/sequence.hpp"
#include "llm/model_state.hpp"

namespace frit::llm {

/// Layers of one kind number their pages alike. A page of `recurrent` is a slot for one state.
enum class PageKind : uint8_t { full, window, recurrent };
inline constexpr std::array kPageKinds{PageKind::full, PageKind::window, PageKind::recurrent};

template <class T>
struct ByKind : std::array<T, kPageKinds.size()> {
  T& operator[](PageKind kind) { return this->at(static_cast<size_t>(kind)); }
  const T& operator[](PageKind kind) const { return this->at(static_cast<size_t>(kind)); }
};

/// The device's pages of every layer, as the mixers declare them.
class KvCache {
 public:
  struct Layer {
    PageKind kind;
    /// [pages, heads, page_size, dim], or [slots, ...].
    std::vector<Tensor> tensors{};
    /// It has none, and reads this layer's.
    std::optional<size_t> borrowed{};
  };

  /// Without a dtype it is f32 for an f32 model. Otherwise it is f16, which is finer than bf16, until that overflows.
  /// Windows get pages of their own if they are shorter than `context`.
  KvCache(const ModelState& model, std::optional<DType> dtype, int64_t context);

  /// Of one page in all layers of the kind, or in those of them that are on `device`.
  int64_t page_bytes(PageKind kind, std::optional<Device> device = {}) const;
  /// The pages keep what they hold. If this fails, only some layers have grown, which does no harm.
  void grow(PageKind kind, int64_t pages);
  void copy_tokens(PageKind kind, Page from, Page to, int64_t count) const;

  /// Whether an overflow of f16 may be why logits are not finite, and nobody asked for that dtype.
  bool can_widen() const { return dtype_ == DType::f16 && !is_dtype_chosen_; }
  /// It becomes a cache of bf16, which has the range of f32, and what it held is lost.
  void widen();
  /// The error for logits that are not finite.
  Error not_finite() const;

  std::vector<Layer> layers;
  /// The longest window, or 0 if there are no window pages.
  int64_t window = 0;
  bool is_recurrent = false;
  /// Called before the tensors are replaced, so that whoever else holds them lets go.
  std::function<void()> before_change;

 private:
  DType dtype_;
  bool is_dtype_chosen_;
};

}  // namespace frit::llm
