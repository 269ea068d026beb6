// One launch of a shader.
#pragma once

#include <cstring>

#include "core/integers.hpp"
#include "ops/staging.hpp"
#include "vulkan/runtime/runtime.hpp"

namespace frit::vulkan {

inline constexpr int kThreads = 256;
/// From this many elements on, a pipeline is compiled for the very dtypes. Smaller work shares one for all.
inline constexpr int64_t kLarge = 1 << 18;

/// The arguments are added in the order of the shader's block, which has the scalar layout: that of a C struct.
class Dispatch {
 public:
  Dispatch(const Run& run, std::string_view shader, DType lane = DType::f32);

  /// Each adds a `View`. The shader sees the dtype `as`, if that is given.
  Dispatch& reads(const Tensor& x, std::optional<DType> as = {}) { return view(x, as, false); }
  Dispatch& writes(const Tensor& x, std::optional<DType> as = {}) { return view(x, as, true); }

  template <class... Values>
  Dispatch& add(const Values&... values) {
    (append(values), ...);
    return *this;
  }
  Dispatch& add_faults() { return add(Target::current().faults); }
  /// Each as a `uint`.
  template <class... Values>
  Dispatch& add_words(Values... values) {
    return add(static_cast<uint32_t>(values)...);
  }
  /// A `Paging`. Without a table, each sequence has one page.
  Dispatch& add_paging(const Tensor& cache, const Tensor& table) {
    return reads(table)
        .add(table ? table.size(1) : 1, cache ? cache.size(2) : 0, cache ? cache.size(0) : 0)
        .add_faults();
  }
  /// The address of the device's counters.
  Dispatch& add_counters(bool used);

  /// For a shader that is much quicker to compile for the very dtypes than for all.
  Dispatch& specialised(bool wanted) {
    is_large_ = is_large_ || wanted;
    return *this;
  }
  /// For a shader with `CHOSEN_THREADS`.
  Dispatch& threads(int count) {
    variant_.constants[kThreadsConstant] = count;
    return *this;
  }

  template <class... Options>
  Dispatch& options(Options... values) {
    int next = kFirstOption;
    ((variant_.constants[next++] = static_cast<uint32_t>(values)), ...);
    return *this;
  }

  void launch(int64_t groups);
  void launch_threads(int64_t count) { launch(ceil_div(count, kThreads)); }

 private:
  Dispatch& view(const Tensor& x, std::optional<DType> as, bool written);

  void append(bool value) { append(uint32_t{value}); }
  template <class T>
  void append(const T& value) {
    static_assert(sizeof(T) % 4 == 0 && std::is_trivially_copyable_v<T>);
    size_ = round_up(size_, alignof(T));
    std::memcpy(arguments_.data() + size_, &value, sizeof value);
    size_ += sizeof value;
  }

  const Run& run_;
  Variant variant_;
  std::array<std::byte, kMaxArgumentBytes> arguments_;
  int64_t size_ = sizeof(int64_t);
  std::array<Access, kSoftwareConstant> accesses_{};
  size_t views_ = 0;
  size_t accessed_ = 0;
  bool is_large_ = false;
};

/// Whether a tensor, if it is there, has rows of whole `values` that start at multiples of 16 bytes.
inline bool is_aligned(const Tensor& x, int values = 8) {
  return !x || is_block(x.dtype()) || (x.size(-1) % values == 0 && ops::has_dense_rows(x, 16));
}

/// A weight's layout, as blocks.glsl numbers them.
inline uint32_t layout_of(const Tensor& weight) {
  return weight ? static_cast<uint32_t>(weight.dtype()) + (weight.is_packed() ? 32 : 0) : 0;
}

/// What a shader computes values of `dtype` in.
inline DType lane_of(DType dtype) { return is_float(dtype) ? result_type(dtype, DType::f32) : DType::i64; }

/// Whether runs of four elements are each one aligned access, given the bits of every place where a run may start.
inline bool fits_fours(DType dtype, int64_t step, uintptr_t starts) {
  return step == info(dtype).bytes && starts % std::min<int64_t>(4 * step, 16) == 0;
}

}  // namespace frit::vulkan
